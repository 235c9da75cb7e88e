"""Reading a photo as people really save it, and writing one back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from facesmith.errors import InputError
from facesmith.image.bit_depth import to_uint8
from facesmith.image.color import build_transform
from facesmith.image.compression import Compression, read_compression
from facesmith.image.decoding import apply_orientation, convert_array, count_frames, decode_rgb
from facesmith.image.metadata import MAIN_IFD, Metadata, read_exif_ifds, read_metadata
from facesmith.image.output import EditedImage, write_atomically

pillow_heif.register_heif_opener()

PhotoSource = str | os.PathLike[str] | Image.Image | np.ndarray
MAX_PIXELS = 210_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")
SUFFIXES = {suffix: name for suffix, name in Image.registered_extensions().items() if name in FORMATS}
SUFFIXES[".mpo"] = "JPEG"

_HEADER_BYTES = 1 << 16
_DEFAULT_NAME = "the photo"

if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's limit is lower, and it has no per-call setting
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True, eq=False)
class Photo:
    """An upright image, with the properties of its file that the output inherits."""

    pixels: np.ndarray
    """(height, width, 3) uint8, in the colours of `profile`."""
    alpha: np.ndarray | None = None
    profile: bytes | None = None
    name: str = _DEFAULT_NAME
    metadata: Metadata = field(default_factory=Metadata)
    compression: Compression = field(default_factory=Compression)
    source_samples: np.ndarray | None = None
    """(height, width, 3 or 4) uint16, of a 16-bit source. Never edited, and ignored once `pixels` has another size."""

    @cached_property
    def _transforms(self) -> tuple[ImageCms.ImageCmsTransform, ImageCms.ImageCmsTransform]:
        return build_transform(self.profile or b""), build_transform(self.profile or b"", inverse=True)

    def to_srgb(self, pixels: np.ndarray) -> np.ndarray:
        """Some of this photo's pixels as the networks expect them."""
        return np.asarray(self._transforms[0].apply(Image.fromarray(pixels))) if self.profile else pixels

    def changed(self, pixels: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """`pixels` after a change made in sRGB. Only the difference is converted, so colours beyond sRGB survive."""
        if not self.profile:
            return after
        old, new = (np.asarray(self._transforms[1].apply(Image.fromarray(x)), np.int16) for x in (before, after))
        return np.clip(pixels + new - old, 0, 255).astype(np.uint8)

    def to_image(self) -> Image.Image:
        """As a PIL image whose `save` keeps the source's properties and marks the file as AI-edited."""
        image = Image.fromarray(self.pixels)
        if self.alpha is not None:
            image.putalpha(Image.fromarray(self.alpha))
        image.info = _build_info(self.metadata, self.profile)
        return EditedImage.wrap(image, self.metadata, self.compression, self.source_samples)


def _build_info(metadata: Metadata, profile: bytes | None) -> dict:
    return {"xmp": metadata.build_xmp(), **({"icc_profile": profile} if profile else {})}


def mark_edited(image: Image.Image, profile: bytes | None = None) -> Image.Image:
    """`image` with no metadata but `profile` and the AI-edited mark."""
    marked = EditedImage.wrap(image, Metadata(), Compression())
    marked.info = _build_info(marked.metadata, profile)
    return marked


def read_photo(source: PhotoSource) -> Photo:
    """Read a path, a PIL image's current frame, or an array: uint8, uint16, or floats in [0, 1]; gray, RGB or RGBA."""
    if isinstance(source, np.ndarray):
        samples = convert_array(source)
        _check_size(samples.shape[1], samples.shape[0], _DEFAULT_NAME)
        return _build_photo(samples)
    if not isinstance(source, str | os.PathLike | Image.Image):
        raise InputError(f"A photo must be a path, a PIL image or an array, not {type(source).__name__}.")
    name = _DEFAULT_NAME if isinstance(source, Image.Image) else Path(source).name
    try:
        if isinstance(source, Image.Image):
            return _read_image(source, name)
        with Image.open(source, formats=FORMATS) as image:
            if (frame_count := count_frames(image)) > 1:
                raise InputError(f"Cannot edit {name}: it has {frame_count} frames or pages; save one as its own file.")
            return _read_image(image, name, Path(source))
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"Could not read {name}: it is over the limit of {MAX_PIXELS // 10**6} megapixels.") from error
    except UnidentifiedImageError as error:
        raise InputError(f"Could not read {name}: it is empty or is not a {', '.join(FORMATS)} picture.") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, ImageCms.PyCMSError) as error:
        reason = getattr(error, "strerror", None) or f"the file is damaged ({' '.join(str(error).split())})"
        raise InputError(f"Could not read {name}: {reason[0].lower()}{reason[1:]}.") from error


def _check_size(width: int, height: int, name: str) -> None:
    if not width * height:
        raise InputError(f"Could not read {name}: it has no pixels.")
    if width * height > MAX_PIXELS:
        limit = MAX_PIXELS // 10**6
        raise InputError(f"Could not read {name}: {width} × {height} is over the limit of {limit} megapixels.")


def _build_photo(samples: np.ndarray) -> Photo:
    """samples: (height, width, 3 or 4) uint8 or uint16. An opaque alpha channel is dropped."""
    if samples.shape[2] == 4 and samples[..., 3].min() == np.iinfo(samples.dtype).max:
        samples = np.ascontiguousarray(samples[..., :3])
    is_16_bit = samples.dtype == np.uint16
    pixels = to_uint8(samples) if is_16_bit else samples
    alpha = np.ascontiguousarray(pixels[..., 3]) if pixels.shape[2] == 4 else None
    return Photo(np.ascontiguousarray(pixels[..., :3]), alpha, source_samples=samples if is_16_bit else None)


def _read_image(image: Image.Image, name: str, path: Path | None = None) -> Photo:
    _check_size(image.width, image.height, name)
    header = b""
    if path:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
    exif_ifds = read_exif_ifds(image)
    samples, profile = decode_rgb(image, exif_ifds, path, header)
    tag_value = exif_ifds[MAIN_IFD].get(ExifTags.Base.Orientation, 1)
    orientation = int(tag_value) if tag_value in range(1, 9) else 1
    if image.format != "TIFF":  # the TIFF decoders apply it themselves
        samples = apply_orientation(samples, orientation)
    if isinstance(image, EditedImage):
        metadata, compression = image.metadata, image.compression
    else:
        metadata = read_metadata(image, exif_ifds, is_transposed=orientation >= 5)
        compression = read_compression(image, orientation, header)
    return replace(_build_photo(samples), profile=profile, name=name, metadata=metadata, compression=compression)


def check_output(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {path.name}: end its name in .jpg, .png, .webp, .heic, .avif or .tif.")


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert the errors of encoding or writing `path` to `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Could not write {path}: {getattr(error, 'strerror', None) or error}.") from error


def encode_photo(image: Image.Image, path: Path) -> bytes:
    """The content of a file for `image`, in the format of the suffix of `path`."""
    check_output(path)
    image_format = SUFFIXES[path.suffix.lower()]
    if image.mode == "RGBA" and image_format in ("JPEG", "BMP"):
        raise InputError(f"Cannot write {path.name}: the photo has transparency, which needs .png or .webp.")
    if not isinstance(image, EditedImage):
        image = EditedImage.wrap(image, Metadata(), Compression())
    return image.encode(image_format, compress_level=1)


def write_photo(image: Image.Image, path: Path) -> None:
    """Write all of the file or none of it."""
    with report_write_errors(path):
        write_atomically(path, encode_photo(image, path))


def list_photos(folder: Path, pattern: str = "*") -> list[Path]:
    """The pictures directly in `folder`, by name, without hidden files."""
    paths = sorted(p for p in folder.glob(pattern) if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    if not paths:
        raise InputError(f"There are no photos in {folder}.")
    return paths
