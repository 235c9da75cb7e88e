"""Loading one split of a Hub data set or of a directory."""

import glob
import sys
from collections.abc import Sequence
from pathlib import Path

import datasets
from datasets.data_files import SPLIT_KEYWORDS

from facesmith.errors import InputError
from facesmith.files import atomic
from facesmith.hub import BUNDLED, cache_folder, check_device
from facesmith.photo.align import FaceFinder
from facesmith.photo.detectors import load_detector
from facesmith.photo.parser import FaceParser
from facesmith.training.photo_directory import align_photos, digest, find_photos

_SPLIT_BY_DIRECTORY_NAME = {name: str(split) for split, names in SPLIT_KEYWORDS.items() for name in names}


def load_split(
    source: str, split: str, columns: Sequence[str] = ("image",), download_limit: int | None = None
) -> datasets.Dataset:
    """One split of a Hub data set, or of a directory in any layout that `datasets` reads.

    With `download_limit`, only that many leading rows of a Hub data set are downloaded.
    """
    try:
        if Path(source).is_dir():
            data = _load_directory(Path(source).resolve(), split)
        elif download_limit is None:
            data = datasets.load_dataset(source, split=split)
        else:
            data = _download_leading_rows(source, split, download_limit)
    except Exception as error:
        raise InputError(f"Could not load the {split} split of the data set {source}: {error}") from error
    if missing := [column for column in columns if column not in data.column_names]:
        raise InputError(f"The data set {source} has no column {missing[0]!r}, only {', '.join(data.column_names)}.")
    return data


def load_aligned_faces(source: str) -> datasets.Dataset:
    """The train split of `source`, as the column `image`. Photos without a metadata file are aligned first."""
    root = Path(source)
    photos = find_photos(root)
    if not photos or any(any(root.rglob(f"metadata.{suffix}")) for suffix in ("csv", "jsonl")):
        return load_split(source, "train").select_columns("image")
    directories = _find_split_directories(photos, "train")
    photos = [photo for photo in photos if not directories.isdisjoint(photo.parents)]
    finder = FaceFinder(FaceParser.from_pretrained(BUNDLED, "parser").to(check_device(None)), load_detector())
    aligned = align_photos(root, photos, cache_folder(), finder)
    for reason in aligned.skipped:
        print(f"Skipped {reason}", file=sys.stderr)
    if not aligned.crops:
        raise InputError(f"None of the {len(photos)} training photos in {source} shows a face.")
    return aligned.to_dataset()


def _find_split_directories(photos: Sequence[Path], split: str) -> set[Path]:
    """The relative directories that hold `split`. Unless every photo is in a directory such as train/ or test/,
    the whole tree is the train split. `datasets` would also match these keywords within any file or directory name.
    """
    directories = {
        next((parent for parent in reversed(photo.parents) if parent.name in _SPLIT_BY_DIRECTORY_NAME), Path())
        for photo in photos
    }
    if Path() in directories:
        selected = {Path()} if split == "train" else set()
    else:
        selected = {directory for directory in directories if _SPLIT_BY_DIRECTORY_NAME[directory.name] == split}
    if not selected:
        raise InputError(f"No photo is in a directory named {split}.")
    return selected


def _load_directory(root: Path, split: str) -> datasets.Dataset:
    data_files = None
    if photos := find_photos(root):
        directories = sorted(_find_split_directories(photos, split))
        data_files = {split: [Path(glob.escape(str(directory)), "**").as_posix() for directory in directories]}
    return datasets.load_dataset(str(root), data_files=data_files, split=split)


def _download_leading_rows(repo_id: str, split: str, row_count: int) -> datasets.Dataset:
    path = cache_folder() / "datasets" / f"{digest(repo_id, split, row_count)}.parquet"
    if not path.exists():
        with atomic(path) as scratch:
            datasets.load_dataset(repo_id, split=split, streaming=True).take(row_count).to_parquet(scratch)
    return datasets.Dataset.from_parquet(str(path))
