"""Encoder settings that reproduce a source file's compression, so that re-encoding adds the least error."""

import re
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, JpegImagePlugin

_FINEST_TABLE = [1] * 64
_SUBSAMPLINGS = {(1, 1): "4:4:4", (2, 1): "4:2:2", (2, 2): "4:2:0"}  # all that Pillow's encoder offers
# Decoding and re-encoding subsampled chroma blurs it by (1, 6, 1) / 8 on each subsampled axis. This is the inverse.
_CHROMA_DEBLUR = np.array([-0.007, 0.042, -0.243, 1.416, -0.243, 0.042, -0.007], np.float32)
# By EXIF orientation: whether the stored x and y axes are reversed.
_REVERSED_AXES = {
    2: (True, False),
    3: (True, True),
    4: (False, True),
    6: (False, True),
    7: (True, True),
    8: (True, False),
}


@dataclass(frozen=True)
class Compression:
    is_lossy: bool = False
    jpeg_tables: list[list[int]] | None = None
    """The quantization table of each component, for the upright image."""
    jpeg_subsampling: str = "4:4:4"


def read_compression(image: Image.Image, orientation: int, header: bytes) -> Compression:
    """`header` is the start of the image's file. A WebP image without one is taken to be lossless."""
    if isinstance(image, JpegImagePlugin.JpegImageFile) and image.mode != "CMYK":
        return _read_jpeg_compression(image, orientation)
    if image.format == "WEBP":
        return Compression(is_lossy=bool(header) and not _is_lossless_webp(header))
    return Compression(is_lossy=image.format in ("JPEG", "HEIF", "AVIF"))


def _is_lossless_webp(header: bytes) -> bool:
    offset = 12
    while offset < len(header) and not re.match(rb"VP8 |ALPH", header[offset : offset + 4]):
        if header[offset : offset + 4] == b"VP8L":
            return True
        size = int.from_bytes(header[offset + 4 : offset + 8], "little")
        offset += 8 + size + size % 2
    return offset >= len(header)


def _read_jpeg_compression(image: JpegImagePlugin.JpegImageFile, orientation: int) -> Compression:
    """The source's tables and subsampling, wherever the upright image has the same 8 × 8 blocks.

    Reversing an axis whose length is no multiple of the block size shifts the blocks, and quantizing shifted blocks
    doubles the source's error. Such components, and those whose subsampling cannot be encoded, get the finest table.
    """
    is_transposed = orientation >= 5
    tables = [np.reshape(image.quantization[layer[3]], (8, 8)) for layer in image.layer]
    luma, *chroma = [(table.T if is_transposed else table).ravel().tolist() for table in tables]
    factors = (image.layer[0][1] // image.layer[-1][1], image.layer[0][2] // image.layer[-1][2])

    def is_aligned(factors: tuple[int, int]) -> bool:
        axes = zip(image.size, factors, _REVERSED_AXES.get(orientation, (False, False)), strict=True)
        return all(not is_reversed or length % (8 * factor) == 0 for length, factor, is_reversed in axes)

    subsampling = _SUBSAMPLINGS.get(factors[::-1] if is_transposed else factors)
    if not chroma or not subsampling or not is_aligned(factors):
        chroma, subsampling = [_FINEST_TABLE], "4:4:4"
    if chroma[0] == chroma[-1]:
        chroma = chroma[:1]  # the encoder applies the last table to all remaining components
    return Compression(True, [luma if is_aligned((1, 1)) else _FINEST_TABLE, *chroma], subsampling)


def compensate_chroma_blur(image: Image.Image, compression: Compression) -> Image.Image:
    """An RGB `image` as the JPEG encoder's input, such that subsampling recovers the source file's chroma samples."""
    if compression.jpeg_subsampling == "4:4:4":
        return image
    y_factor = 2 if compression.jpeg_subsampling == "4:2:0" else 1
    luma, *chroma = cv2.split(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2YCrCb))
    planes = [luma]
    for plane in reversed(chroma):
        padded = cv2.copyMakeBorder(plane, 0, -image.height % y_factor, 0, image.width % 2, cv2.BORDER_REPLICATE)
        means = cv2.resize(padded.astype(np.float32), None, fx=0.5, fy=1 / y_factor, interpolation=cv2.INTER_AREA)
        y_kernel = _CHROMA_DEBLUR if y_factor == 2 else np.ones(1, np.float32)
        samples = cv2.sepFilter2D(means, -1, _CHROMA_DEBLUR, y_kernel, borderType=cv2.BORDER_REFLECT)
        samples = np.rint(samples).clip(0, 255).astype(np.uint8)
        repeated = cv2.resize(samples, None, fx=2, fy=y_factor, interpolation=cv2.INTER_NEAREST)
        planes.append(repeated[: image.height, : image.width])
    return Image.merge("YCbCr", [Image.fromarray(plane) for plane in planes])
