"""A directory of ordinary photos as aligned faces, for discovery and training."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import datasets
from PIL import Image, ImageOps
from tqdm import tqdm

from facesmith.errors import InputError
from facesmith.files import atomic, escape_surrogates
from facesmith.model_layout import EXAMPLES_NAME
from facesmith.photo.align import FaceFinder
from facesmith.photo.io import SUFFIXES, read_photo

_CROP_SIZE = 256
_DIGEST_LENGTH = 20
_OWN_IMAGE_PATTERN = re.compile(rf"(^|/)(crops/[0-9a-f]{{{_DIGEST_LENGTH}}}\.jpg|{re.escape(EXAMPLES_NAME)})$")


@dataclass(frozen=True)
class AlignedPhotos:
    crops: dict[Path, Path]
    """The crop file of each photo, by the photo's relative path."""
    skipped: list[str]
    """Why each remaining photo gave no face."""

    def to_dataset(self) -> datasets.Dataset:
        paths = [str(crop) for crop in self.crops.values()]
        return datasets.Dataset.from_dict({"image": paths}, datasets.Features(image=datasets.Image()))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def find_photos(root: Path) -> list[Path]:
    """The relative paths of the photos below `root`; empty if `root` is a Parquet or Arrow data set or not a directory.

    Hidden files are ignored, and so are the cached crops and cluster examples of any earlier run.
    """
    paths = sorted(path.relative_to(root) for path in root.rglob("*"))
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    if any(path.suffix in (".parquet", ".arrow") for path in paths):
        return []
    return [p for p in paths if p.suffix.lower() in SUFFIXES and not _OWN_IMAGE_PATTERN.search(p.as_posix())]


def align_photos(root: Path, photos: Sequence[Path], cache: Path, finder: FaceFinder | None) -> AlignedPhotos:
    """Crop the largest face of each of `photos` into `cache`. Without `finder`, crop the centre square."""
    crops, skipped = {}, []
    for photo in tqdm(photos, desc="aligning", unit="photo", mininterval=2):
        try:
            crops[photo] = _crop_face(root / photo, cache / "crops", finder)
        except (InputError, OSError) as error:
            skipped.append(escape_surrogates(f"{photo}: {error}"))
    return AlignedPhotos(crops, skipped)


def _crop_face(path: Path, directory: Path, finder: FaceFinder | None) -> Path:
    """Return the cached crop. A failed search is cached too, because it is the slowest case."""
    stat = path.stat()
    crop = directory / f"{digest(str(path.resolve()), stat.st_size, stat.st_mtime_ns, finder is None)}.jpg"
    if (error_file := crop.with_suffix(".txt")).exists():
        raise InputError(error_file.read_text("utf-8"))
    if not crop.exists():
        photo = read_photo(path)
        try:
            pixels = finder.find(photo)[0].cut(photo.pixels, _CROP_SIZE) if finder else photo.pixels
        except InputError as error:
            with atomic(error_file) as scratch:
                scratch.write_text(escape_surrogates(str(error)), "utf-8")
            raise
        with atomic(crop) as scratch:
            ImageOps.fit(Image.fromarray(photo.to_srgb(pixels)), (_CROP_SIZE,) * 2).save(scratch, quality=95)
    return crop
