"""16-bit samples, which Pillow can hold only for gray images: conversion, and PNG and TIFF codecs."""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base

_PNG_BIT_DEPTH_OFFSET, _PNG_HEADER_END = 24, 33
_UINT8_STEP = 257


def to_uint8(samples: np.ndarray) -> np.ndarray:
    """uint16 `samples`, rounded to 8 bits."""
    return cv2.convertScaleAbs(samples, alpha=1 / _UINT8_STEP)


def apply_difference(samples: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """uint16 `samples` plus the difference between uint8 `edited` and their own 8-bit values."""
    difference = cv2.subtract(edited, to_uint8(samples), dtype=cv2.CV_16S)
    return cv2.addWeighted(samples, 1, difference, _UINT8_STEP, 0, dtype=cv2.CV_16U)


def has_16_bit_color(image: Image.Image, header: bytes) -> bool:
    """Whether Pillow would truncate the samples of the file that starts with `header`."""
    if not header or image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return set(image.tag_v2[Base.BitsPerSample]) == {16}  # type: ignore[attr-defined]
    return image.format == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16


def _swap_red_and_blue(samples: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(samples, cv2.COLOR_BGR2RGB if samples.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def decode_16_bit(path: Path) -> np.ndarray:
    """(height, width, 3 or 4) uint16. Like Pillow, OpenCV applies the orientation of a TIFF but not of a PNG."""
    samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise ValueError("its 16-bit samples cannot be decoded")
    return _swap_red_and_blue(samples)


def encode_16_bit_png(samples: np.ndarray, options: dict[str, Any]) -> bytes:
    """OpenCV encodes the pixels, and Pillow the metadata chunks for its `save` `options`."""
    settings = [cv2.IMWRITE_PNG_COMPRESSION, options["compress_level"]] if "compress_level" in options else []
    encoded = memoryview(cv2.imencode(".png", _swap_red_and_blue(samples), settings)[1])
    chunks = io.BytesIO()
    for chunk_type, data, _ in PngImagePlugin.getchunks(Image.new("RGB", (1, 1)), **options):
        if chunk_type not in (b"IHDR", b"IDAT", b"IEND"):
            PngImagePlugin.putchunk(chunks, chunk_type, data)
    return b"".join([encoded[:_PNG_HEADER_END], chunks.getvalue(), encoded[_PNG_HEADER_END:]])


def encode_16_bit_tiff(samples: np.ndarray, options: dict[str, Any]) -> bytes:
    """An uncompressed TIFF with one strip. An EXIF block is a TIFF header, so Pillow serializes the tags."""
    height, width, channel_count = samples.shape
    tags = Image.Exif()
    tags.endian = "<"
    tags.update(options["tiffinfo"])
    tags.update(
        {
            Base.ImageWidth: width,
            Base.ImageLength: height,
            Base.BitsPerSample: (16,) * channel_count,
            Base.Compression: 1,
            Base.PhotometricInterpretation: 2,
            Base.SamplesPerPixel: channel_count,
            Base.RowsPerStrip: height,
            Base.StripOffsets: 0,  # Pillow adds the size of the header
            Base.StripByteCounts: samples.nbytes,
        }
    )
    if channel_count == 4:
        tags[Base.ExtraSamples] = 2  # unassociated alpha
    if profile := options.get("icc_profile"):
        tags[Base.InterColorProfile] = profile
    if dpi := options.get("dpi"):
        tags.update({Base.XResolution: dpi[0], Base.YResolution: dpi[1], Base.ResolutionUnit: 2})
    return b"".join([tags.tobytes().removeprefix(b"Exif\0\0"), np.ascontiguousarray(samples, "<u2").data])
