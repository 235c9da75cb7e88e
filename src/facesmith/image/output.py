"""The image that an edit returns, and how it is encoded and written."""

import copy
import io
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.PngImagePlugin import PngInfo

from facesmith.files import atomic
from facesmith.image.bit_depth import apply_difference, encode_16_bit_png, encode_16_bit_tiff
from facesmith.image.color import build_transform
from facesmith.image.compression import Compression, compensate_chroma_blur
from facesmith.image.metadata import Metadata

_LOSSY_QUALITY = 95
_COMPRESSION_PARAMS = {"quality", "qtables", "lossless"}
_JPEG_PARAMS = {*_COMPRESSION_PARAMS, "subsampling", "keep_rgb"}
_16_BIT_ENCODERS = {"PNG": encode_16_bit_png, "TIFF": encode_16_bit_tiff}
_FORMATS_WITHOUT_PROFILE = ("GIF", "BMP")


class EditedImage(Image.Image):
    """A PIL image whose `save` is atomic and keeps its source's metadata, compression and bit depth.

    Images derived from it, by `resize` or `crop` for example, keep the metadata. A `copy` keeps everything.
    """

    metadata = Metadata()
    compression = Compression()
    source_samples: np.ndarray | None = None
    """(height, width, channels) uint16, of the unedited source. `save` adds the 8-bit pixels' difference to them."""

    @classmethod
    def wrap(
        cls,
        image: Image.Image,
        metadata: Metadata,
        compression: Compression,
        source_samples: np.ndarray | None = None,
    ) -> "EditedImage":
        """An instance that shares the pixel buffer of `image`."""
        image.load()
        wrapped = cls()
        vars(wrapped).update(vars(Image.Image._new(image, image.im)))
        wrapped.readonly = image.readonly
        wrapped.metadata, wrapped.compression, wrapped.source_samples = metadata, compression, source_samples
        return wrapped

    def _derive(self, image: Image.Image) -> "EditedImage":
        return self.wrap(image, self.metadata, Compression(self.compression.is_lossy))

    def _new(self, im: Any) -> "EditedImage":
        return self._derive(super()._new(im))

    def transform(self, *args: Any, **kwargs: Any) -> "EditedImage":  # the one operation that bypasses `_new`
        return self._derive(super().transform(*args, **kwargs))

    def copy(self) -> "EditedImage":
        return self.wrap(super().copy(), self.metadata, self.compression, self.source_samples)

    __copy__ = copy

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Image.Image) and self.to_plain_image() == Image.Image._new(other, other.im)

    def __getstate__(self) -> list[Any]:
        return [super().__getstate__(), self.metadata, self.compression, self.source_samples]

    def __setstate__(self, state: list[Any]) -> None:
        image_state, self.metadata, self.compression, self.source_samples = state
        super().__setstate__(image_state)

    def to_plain_image(self) -> Image.Image:
        """A base-class image that shares the pixel buffer."""
        return super()._new(self.im)

    def get_16_bit_samples(self) -> np.ndarray | None:
        """The edited image as uint16, if its source had 16 bits and its size and channels are still the source's."""
        samples = self.source_samples
        if samples is None or samples.shape != (self.height, self.width, len(self.getbands())):
            return None
        return apply_difference(samples, np.asarray(self))

    def save(self, fp: Any, format: str | None = None, **params: Any) -> None:
        """As `PIL.Image.Image.save`. `params` override the inherited settings."""
        is_path = isinstance(fp, str | bytes | os.PathLike)
        name = fp if is_path else getattr(fp, "name", "")
        suffix = Path(os.fsdecode(name)).suffix.lower() if isinstance(name, str | bytes | os.PathLike) else ""
        image_format = (format or Image.registered_extensions().get(suffix, "")).upper()
        if not image_format or params.get("append"):  # Pillow raises its own error, or extends the existing file
            self.to_plain_image().save(fp, format, **params)
        elif is_path:
            write_atomically(Path(os.fsdecode(fp)), self.encode(image_format, **params))
        else:
            fp.write(self.encode(image_format, **params))

    def encode(self, image_format: str, **params: Any) -> bytes:
        """The file's content. Writing to a descriptor, some of Pillow's encoders ignore a short write."""
        image, options = self.to_plain_image(), self._get_save_options(image_format, params)
        encode_16_bit = (
            None if "save_all" in params or "append_images" in params else _16_BIT_ENCODERS.get(image_format)
        )
        if encode_16_bit and (samples := self.get_16_bit_samples()) is not None:
            return encode_16_bit(samples, options)
        if image_format in _FORMATS_WITHOUT_PROFILE and image.mode in ("RGB", "RGBA") and options["icc_profile"]:
            image = build_transform(options["icc_profile"]).apply(image.convert("RGB"))
            if self.mode == "RGBA":
                image.putalpha(self.getchannel("A"))
        if image_format == "JPEG" and image.mode == "RGB" and not params.keys() & _JPEG_PARAMS:
            image = compensate_chroma_blur(image, self.compression)
        image.save(buffer := io.BytesIO(), image_format, **options)
        return buffer.getvalue()

    def _get_save_options(self, image_format: str, params: dict[str, Any]) -> dict[str, Any]:
        params, exif, xmp = dict(params), self.metadata.build_exif(), self.metadata.build_xmp()
        options: dict[str, Any] = {
            "xmp": xmp,
            "icc_profile": self.info.get("icc_profile") if self.mode in ("RGB", "RGBA", "P") else None,
        }
        if self.metadata.dpi:
            options["dpi"] = self.metadata.dpi
        if image_format == "TIFF":
            if params.get("compression") and IFD.Exif in exif:  # libtiff writes no sub-IFD; TIFF/EP allows this
                exif.update(exif.pop(IFD.Exif))
            options["tiffinfo"] = {**exif, Base.XMLPacket: xmp, **(params.pop("tiffinfo", None) or {})}
        elif exif:
            options["exif"] = exif.tobytes()
        if image_format == "PNG":
            options["pnginfo"] = text = copy.deepcopy(params.pop("pnginfo", None)) or PngInfo()
            for keyword, value in {"XML:com.adobe.xmp": xmp.decode(), **self.metadata.png_text}.items():
                text.add_itxt(keyword, value)
        elif image_format == "GIF":
            options["comment"] = xmp
        if not params.keys() & _COMPRESSION_PARAMS:
            options |= self._get_compression_options(image_format)
        return options | params

    def _get_compression_options(self, image_format: str) -> dict[str, Any]:
        compression = self.compression
        if image_format in ("JPEG", "MPO"):
            tables = {"qtables": compression.jpeg_tables} if compression.jpeg_tables else {"quality": _LOSSY_QUALITY}
            return {"subsampling": compression.jpeg_subsampling, **tables}
        if image_format == "WEBP" and not compression.is_lossy:
            return {"lossless": True, "exact": True, "method": 1, "quality": 25}  # the last two set the effort
        return {"quality": _LOSSY_QUALITY} if image_format in ("WEBP", "HEIF", "AVIF") else {}


def write_atomically(path: Path, content: bytes) -> None:
    """Write all of `content` or leave `path` as it was. A symbolic link is followed, and a file's mode is kept."""
    if path.exists() and not path.is_file():  # a pipe or device must not be replaced
        path.write_bytes(content)
        return
    path = Path(os.path.realpath(path))
    with atomic(path) as temporary_path:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
