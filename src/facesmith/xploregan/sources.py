"""Where the faces to cluster come from: a data set of aligned faces, or a folder of ordinary photos."""

from collections.abc import Sequence
from pathlib import Path

import datasets
from PIL import Image, ImageOps
from torch import Tensor

from facesmith.errors import InputError
from facesmith.files import escape_surrogates
from facesmith.photo.align import FaceFinder
from facesmith.training.data import load_split, stack_images
from facesmith.training.photo_directory import align_photos, digest, find_photos


class Faces:
    """Aligned faces, decoded when asked for. `skipped` says why each file that gave none was left out."""

    def __init__(self, data: datasets.Dataset, key: str, names: Sequence[str], skipped: Sequence[str] = ()) -> None:
        """`key` changes whenever the faces do."""
        self.data, self.key, self.names, self.skipped = data, key, names, skipped

    def __len__(self) -> int:
        return len(self.data)

    def images(self, indices: Sequence[int]) -> list[Image.Image]:
        try:
            return list(self.data[list(indices)]["image"])
        except OSError as error:
            raise InputError(f"The data set has a damaged image in rows {min(indices)} to {max(indices)}.") from error

    def load(self, indices: Sequence[int], size: int) -> Tensor:
        return stack_images([ImageOps.fit(image, (min(image.size),) * 2) for image in self.images(indices)], size)

    def labels(self, column: str) -> list[str]:
        if column not in self.data.column_names or column == "image":
            raise InputError(f"The faces have no label column {column!r}, only {', '.join(self.data.column_names)}.")
        kind = self.data.features[column]
        named = kind.int2str if isinstance(kind, datasets.ClassLabel) else str
        return [f"{column}: {named(value)}" for value in self.data[column]]


def open_faces(source: str, cache: Path, finder: FaceFinder | None) -> Faces:
    """A folder's photos are aligned with `finder`, or taken as they are without one; their crops go to `cache`."""
    if not (photos := find_photos(Path(source))):
        data = load_split(source, "train")
        return Faces(data, data._fingerprint, [f"row {row}" for row in range(len(data))])
    aligned = align_photos(Path(source), photos, cache, finder)
    key = digest(*(crop.name for crop in aligned.crops.values()))
    return Faces(aligned.to_dataset(), key, [escape_surrogates(str(photo)) for photo in aligned.crops], aligned.skipped)
