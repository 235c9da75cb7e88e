"""Pictures for the browser. Gradio is given files, since it would write an image without its profile and its mark."""

import uuid
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
from PIL import Image

from facesmith.photo.frame import Frame
from facesmith.photo.io import mark_edited, write_photo

_SHOWN_SIDE, _THUMBNAIL_SIDE = 1400, 320


def save(image: Image.Image, name: str) -> str:
    """Straight into Gradio's cache, where it expires along with the uploads."""
    write_photo(image, path := Path(gr.utils.get_upload_folder()) / uuid.uuid4().hex / name)
    return str(path)


def show(image: Image.Image) -> str:
    """A copy that is small enough for a screen."""
    shrink = -(-max(image.size) // _SHOWN_SIDE)
    small = mark_edited(image.reduce(shrink), image.info.get("icc_profile"))
    return save(small, "view.png" if image.mode == "RGBA" else "view.jpg")


def show_faces(frames: list[Frame], image: Image.Image) -> list[str]:
    """Thumbnails of the faces alone."""
    pixels, profile = np.asarray(image), image.info.get("icc_profile")
    crops = (frame.cut(pixels, _THUMBNAIL_SIDE, (-0.05, -0.1, 1.05, 1)) for frame in frames)
    return [show(mark_edited(Image.fromarray(crop), profile)) for crop in crops]


def compare(frames: list[Frame], before: Image.Image, after: Image.Image) -> dict[str, Any]:
    """The divider starts just left of the faces, so that the whole edit shows wherever they are."""
    left = min(frame.centre.real - 0.35 * frame.size for frame in frames) / after.width
    return dict(gr.update(value=(show(before), show(after)), slider_position=100 * float(np.clip(left, 0.05, 0.95))))


def download(image: Image.Image, source: str) -> str:
    """At full size: JPEG if the source's name ends in a camera's format, and lossless for the rest."""
    lossy = source.lower().endswith((".jpg", ".jpeg", ".heic", ".heif")) and image.mode == "RGB"
    return save(image, "facesmith.jpg" if lossy else "facesmith.png")
