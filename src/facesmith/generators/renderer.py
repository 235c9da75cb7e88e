"""What editing and training ask of a generator: a small picture with its parts, and then the detail."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from facesmith.generators.base import Generator, Window

PREVIEW_SIZE = 128


class Sketch(NamedTuple):
    images: Tensor
    """(batch, 3, size, size), small."""
    logits: Tensor
    """(batch, parts, 64, 64)."""
    finish: Callable[[Window], Tensor]
    """A window of the images at the generator's own resolution."""


class Renderer(nn.Module):
    generator: Generator

    def sketch(self, w: Tensor) -> Sketch:
        raise NotImplementedError

    def preview(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """Images and part logits, with gradients."""
        return self.sketch(w)[:2]
