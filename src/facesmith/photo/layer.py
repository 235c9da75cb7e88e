"""A change worked out on the aligned face, and how it is laid on the photo at the photo's own size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from facesmith.photo.fields import scaled
from facesmith.photo.frame import Box, Frame
from facesmith.photo.io import Photo

_STRIP_PIXELS = 1 << 20  # bounds the floats held at once, whatever the photo's size


@dataclass(frozen=True)
class Layer:
    """new(x) = (1 - cover(x)) · old(x + flow(x)) + paint(x), over `box`. Where all are zero, new is old exactly."""

    box: Box
    paint: np.ndarray
    """(height, width, 3), in sRGB from 0 to 1."""
    cover: np.ndarray | None = None
    flow: np.ndarray | None = None
    """(rows, columns, 2) at any size, in fractions of the crop."""


def lay(photo: Photo, frame: Frame, layers: Sequence[Layer]) -> Photo:
    pixels = photo.pixels.copy() if layers else photo.pixels
    for layer in layers:
        rows, columns = frame.bounds(layer.box, pixels.shape)
        own = pixels[rows, columns]
        before = photo.to_srgb(own)
        after = lay_on(before, Frame(frame.centre - complex(columns.start, rows.start), frame.across), layer)
        pixels[rows, columns] = photo.changed(own, before, after)
    return replace(photo, pixels=pixels)


def lay_on(pixels: np.ndarray, frame: Frame, layer: Layer) -> np.ndarray:
    """sRGB uint8 `pixels` with `layer` on them."""
    result = np.empty_like(pixels)
    height, width = pixels.shape[:2]
    for top in range(0, height, step := max(1, _STRIP_PIXELS // width)):
        rows = slice(top, min(height, top + step))

        def onto_strip(field: np.ndarray, rows: slice = rows) -> np.ndarray:
            matrix = frame.matrix(layer.box, field.shape[1] / (layer.box[2] - layer.box[0]), 1j * rows.start)
            return cv2.warpAffine(field, matrix, (width, rows.stop - rows.start))

        strip = pixels[rows]
        if layer.flow is not None:
            turn = np.array([[frame.across.real, -frame.across.imag], [frame.across.imag, frame.across.real]])
            steps = cv2.add(onto_strip(cv2.transform(layer.flow, turn)), (0, top, 0, 0))
            strip = cv2.remap(
                pixels, steps, None, cv2.INTER_CUBIC | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE
            )
        kept = strip if layer.cover is None else scaled(strip, 1 - onto_strip(layer.cover))
        result[rows] = cv2.addWeighted(kept, 1, onto_strip(layer.paint), 255, 0, dtype=cv2.CV_8U)
    return result
