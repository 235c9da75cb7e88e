"""What the compositor is given. Images are sRGB in [0, 1]; maps have half their height and width."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from facesmith.photo.parser import CROP_SIZE, Part

IMAGE_SIZE = 2 * CROP_SIZE
"""Pixels across the aligned crop in the compositor's images."""


class Material(IntEnum):
    """The channels of a layout: the parser's classes, merged where the compositor treats them alike."""

    BACKGROUND = 0
    CLOTHES = 1
    SKIN = 2
    FEATURES = 3
    ACCESSORIES = 4
    HAIR = 5
    HAT = 6


_MATERIAL_PARTS = [
    [Part.BACKGROUND],
    [Part.CLOTHES],
    [Part.SKIN, Part.NOSE, Part.EARS, Part.NECK],
    [Part.EYES, Part.BROWS, Part.MOUTH, Part.LIPS],
    [Part.GLASSES, Part.JEWELLERY],
    [Part.HAIR],
    [Part.HAT],
]


def sum_channels(maps: Tensor, *channels: int) -> Tensor:
    """(batch, 1, height, width)."""
    first, *others = (maps[:, channel : channel + 1] for channel in channels)
    return sum(others, first)


def to_layout(parts: Tensor) -> Tensor:
    return torch.cat([sum_channels(parts, *members) for members in _MATERIAL_PARTS], 1)


class ParsedImages(NamedTuple):
    images: Tensor
    parts: Tensor
    """The parser's probabilities, a map."""


class CompositorInputs(NamedTuple):
    photo: Tensor
    """The photo, with the face's motion applied."""
    before: Tensor
    """G(w), registered on `photo`."""
    after: Tensor
    """G(w + Δw), registered on `photo`."""
    layout: Tensor
    """The probability of each `Material` in the result."""
    erase_mask: Tensor
    """Where `photo` is discarded: the person is taken from `after`, and background and clothes are inpainted."""
    guide_mask: Tensor
    """Where `after` shows the material of the person that `layout` has."""
    transfer_mask: Tensor
    """Where the difference between the renders is added to `photo`."""
    color_mask: Tensor
    """The parts of `photo` that change color."""
    colors: Tensor
    """A map with 6 channels: the mean color of the nearest such part, and its requested color."""
    hair_color: Tensor
    """(batch, 3, 1, 1): the mean color for hair that is taken from `after`."""

    def crop(self, rows: slice, columns: slice) -> "CompositorInputs":
        """`rows` and `columns` are in pixels of the maps."""
        image_rows, image_columns = (slice(2 * span.start, 2 * span.stop) for span in (rows, columns))
        images = (x[..., image_rows, image_columns] for x in self[:3])
        return CompositorInputs._make([*images, *(x[..., rows, columns] for x in self[3:-1]), self.hair_color])


def concatenate_inputs(batches: Sequence[CompositorInputs]) -> CompositorInputs:
    return CompositorInputs._make(torch.cat(column) for column in zip(*batches, strict=True))


def make_identity_inputs(photo: Tensor, layout: Tensor) -> CompositorInputs:
    """Inputs that change nothing."""
    empty, gray = torch.zeros_like(layout[:, :1]), torch.full_like(photo, 0.5)
    colors = (empty + 0.5).expand(-1, 6, -1, -1)
    return CompositorInputs(photo, gray, gray, layout, empty, empty, empty, empty, colors, gray[..., :1, :1])
