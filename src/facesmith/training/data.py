"""Image data sets."""

from collections.abc import Sequence

import datasets
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from facesmith.pixels import to_tensor
from facesmith.training.splits import load_aligned_faces
from facesmith.training.splits import load_split as load_split


def stack_images(images: Sequence[Image.Image], size: int) -> Tensor:
    resized = [image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC) for image in images]
    return to_tensor(np.array(resized))


class RealFaces:
    """The aligned training faces of several data sets or photo directories as one, decoded when asked for."""

    def __init__(self, sources: Sequence[str]) -> None:
        self.data = datasets.concatenate_datasets([load_aligned_faces(source) for source in sources])

    def __len__(self) -> int:
        return len(self.data)

    def load(self, indices: Sequence[int], size: int) -> Tensor:
        return stack_images(self.data[list(indices)]["image"], size)


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)
