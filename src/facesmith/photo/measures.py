"""The colours and areas of an aligned face's parts, with gradients."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.photo.parser import Part
from facesmith.photo.regions import FACE, window
from facesmith.photo.scope import Scope
from facesmith.pixels import to_lab

# The scope under which each measure is free to move.
COLOURS = {
    "hair": Scope.HAIR_COLOUR,
    "lips": Scope.LIP_COLOUR,
    "iris": Scope.IRIS | Scope.EYES | Scope.GLASSES,
    "skin": Scope.SKIN_TONE,
    "cheeks": Scope.SKIN_TONE | Scope.BLUSH | Scope.CHEEKS | Scope.GLASSES,
}
AREAS = {
    "hair": Scope.HAIR_SHAPE | Scope.FRINGE,
    "fringe": Scope.FRINGE,
    "low_hair": Scope.HAIR_SHAPE,
    "hat": Scope.HAT,
    "glasses": Scope.GLASSES,
    "brows": Scope.BROWS | Scope.FRINGE | Scope.GLASSES,
    "eyes": Scope.EYES | Scope.GLASSES,
    "nose": Scope.NOSE | Scope.GLASSES,
    "lips": Scope.MOUTH,
    "mouth": Scope.MOUTH,
    "jaw": Scope.OUTLINE | Scope.MOUTH | Scope.BEARD,
    "lip width": Scope.MOUTH,
}
LAB_UNIT = (10.0, 5.0, 6.0)


def box(parts: Tensor, x: tuple[float, float], y: tuple[float, float]) -> Tensor:
    return window(parts.shape[-1], x, y).to(parts.device)


def colour_masks(images: Tensor, parts: Tensor) -> Tensor:
    """Where each of `COLOURS` is read: (batch, colours, size, size). parts: probabilities."""
    parts = F.interpolate(parts, images.shape[2:], mode="bilinear") ** 3
    skin = (parts[:, Part.SKIN] + parts[:, Part.NOSE]) * box(parts, (0.3, 0.7), (0.52, 0.64))
    cheeks = parts[:, Part.SKIN] * box(parts, (0.28, 0.72), (0.55, 0.66)) * (1 - box(parts, (0.42, 0.58), (0, 1)))
    iris = parts[:, Part.EYES] * (-3 * (images.mean(1) + 1)).exp() * 10
    return torch.stack([parts[:, Part.HAIR], parts[:, Part.LIPS], iris, skin, cheeks], 1)


def measure(images: Tensor, parts: Tensor, masks: Tensor) -> Tensor:
    """(batch, measures): L, a and b for each of `COLOURS`, then each of `AREAS`."""
    with torch.autocast(images.device.type, enabled=False):
        means = (masks.flatten(2) @ images.flatten(2).mT) / (masks.sum((2, 3))[..., None] + 1e-3)
    forehead = box(parts, (0.38, 0.62), (0.27, 0.39))
    sides = box(parts, (0.1, 0.9), (0.7, 1)) * (1 - box(parts, (0.3, 0.7), (0, 2)))
    maps = [
        parts[:, Part.HAIR],
        parts[:, Part.HAIR] * forehead / forehead.mean(),
        parts[:, Part.HAIR] * sides / sides.mean(),
        *(parts[:, part] for part in (Part.HAT, Part.GLASSES, Part.BROWS, Part.EYES, Part.NOSE, Part.LIPS, Part.MOUTH)),
        parts[:, FACE].sum(1) * box(parts, (0, 1), (0.6, 2)),
        parts[:, [Part.LIPS, Part.MOUTH]].sum(1).amax(1, keepdim=True).expand_as(parts[:, 0]),
    ]
    return torch.cat([to_lab(means).flatten(1), torch.stack(maps, 1).mean((2, 3))], 1)
