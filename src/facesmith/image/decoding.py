"""Converting an opened image or an array to upright RGB samples with a color profile."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageSequence
from PIL.ExifTags import Base

from facesmith.errors import InputError
from facesmith.image.bit_depth import decode_16_bit, has_16_bit_color, to_uint8
from facesmith.image.color import build_transform, convert_gray_profile, infer_profile, is_usable_profile
from facesmith.image.output import EditedImage

_STRIP_PIXELS = 1 << 22
_MAX_FLOAT_OVERSHOOT = 2  # resampling and exposure changes leave float samples somewhat above white
_REDUCED_RESOLUTION_FLAG = 1


def count_frames(image: Image.Image) -> int:
    """The number of frames or pages. An MPO's previews and gain maps and a TIFF's thumbnails do not count."""
    frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if image.format == "TIFF" and frame_count > 1:
        flags = [page.getexif().get(Base.NewSubfileType, 0) for page in ImageSequence.Iterator(image)]
        frame_count -= sum(flag == _REDUCED_RESOLUTION_FLAG for flag in flags[1:])
        image.seek(0)
    return frame_count


def convert_array(array: np.ndarray) -> np.ndarray:
    """A user's array as (height, width, 3 or 4) samples: uint16 if it is, and otherwise uint8."""
    if not array.size or array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise InputError(f"A photo array must be (height, width) with 1, 3 or 4 channels last, not {array.shape}.")
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return _expand_gray(array.astype(f"u{array.itemsize}", order="C"))
    if array.dtype.kind not in "uf" or not (array.min() >= 0 and array.max() <= 1):
        raise InputError(f"A photo array must be uint8, uint16 or floats from 0 to 1, and this {array.dtype} is not.")
    return _expand_gray(np.rint(array * np.float32(255)).astype(np.uint8, order="C"))


def _expand_gray(samples: np.ndarray) -> np.ndarray:
    samples = np.atleast_3d(samples)
    return np.repeat(samples, 3, 2) if samples.shape[2] == 1 else samples


def _scale_wide_gray(image: Image.Image) -> np.ndarray:
    """Modes I and F do not define white, so it is the smallest usual value that covers the samples."""
    samples = np.asarray(image)
    if image.mode.startswith("I;16"):
        return samples.astype(np.uint16)
    if not np.isfinite(peak := samples.max()):
        raise ValueError("its samples are not finite")
    if image.mode == "F" and peak <= _MAX_FLOAT_OVERSHOOT:
        return np.rint(samples.clip(0, 1) * 65535).astype(np.uint16)
    if peak <= 255 * (_MAX_FLOAT_OVERSHOOT if image.mode == "F" else 1):
        return np.rint(samples.clip(0, 255)).astype(np.uint8)
    return (samples.clip(0) // (1 if peak <= 65535 else 2**15)).clip(max=65535).astype(np.uint16)


def _decode_samples(image: Image.Image, path: Path | None, header: bytes) -> np.ndarray:
    if isinstance(image, EditedImage) and (edited_samples := image.get_16_bit_samples()) is not None:
        return edited_samples
    if path and has_16_bit_color(image, header):
        if image.getexif().get(Base.PlanarConfiguration) == 2:  # OpenCV would scramble the channels
            raise InputError(f"Could not read {path.name}: save this 16-bit TIFF interleaved instead of per channel.")
        return decode_16_bit(path)[..., : 4 if image.has_transparency_data else 3]
    if image.mode.startswith("I") or image.mode == "F":  # `convert` would clip these rather than scale them
        return _expand_gray(_scale_wide_gray(image))
    image.load()
    mode = "RGBA" if image.has_transparency_data else "RGB"
    samples = np.empty((image.height, image.width, len(mode)), np.uint8)
    for top in range(0, image.height, row_count := max(1, _STRIP_PIXELS // image.width)):  # avoids three full copies
        strip = image.crop((0, top, image.width, min(top + row_count, image.height)))
        samples[top : top + row_count] = np.asarray(strip if strip.mode == mode else strip.convert(mode))
    return samples


def decode_rgb(
    image: Image.Image, exif_ifds: dict[int, dict], path: Path | None, header: bytes
) -> tuple[np.ndarray, bytes | None]:
    """Samples (height, width, 3 or 4) of uint8 or uint16, and their RGB profile, which is None for sRGB.

    `path` and `header` are the path and first bytes of the image's file, if it has one.
    """
    embedded = image.info.get("icc_profile")
    if image.mode == "CMYK" and embedded and is_usable_profile(embedded, "CMYK"):
        return _decode_samples(build_transform(embedded, "CMYK").apply(image), None, b""), None
    samples = _decode_samples(image, path, header)
    if embedded and is_usable_profile(embedded, "L"):
        return samples, convert_gray_profile(embedded)
    if not embedded or not is_usable_profile(embedded):  # viewers also ignore a damaged profile
        return samples, infer_profile(image, exif_ifds, header)
    if is_usable_profile(embedded, inverse=True):
        return samples, embedded
    # An edit cannot be converted back through a one-way profile, such as a scanner's.
    pixels = to_uint8(samples) if samples.dtype == np.uint16 else samples
    converted = build_transform(embedded).apply(Image.fromarray(pixels[..., :3]))
    return np.dstack([np.asarray(converted), pixels[..., 3:]]), None


def apply_orientation(samples: np.ndarray, orientation: int) -> np.ndarray:
    """`samples` made upright for an EXIF `orientation`. Pillow's `exif_transpose` fails on mistyped tags."""
    if orientation >= 5:
        samples = cv2.transpose(samples)
    flip_code = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return samples if flip_code is None else cv2.flip(samples, flip_code)
