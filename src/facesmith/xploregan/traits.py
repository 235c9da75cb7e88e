"""Traits: the ways in which one part of a face can differ. A translation moves those that set its cluster apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.photo.measures import AREAS, COLOURS, box, colour_masks, measure
from facesmith.photo.parser import Part
from facesmith.photo.scope import Scope

MEASURES = [
    *(f"{part} {axis}" for part in COLOURS for axis in "Lab"),
    *AREAS,
    *("lip redness", "eye shade", "chin shade", "creases", "nose x", "nose y"),
]


@dataclass(frozen=True)
class Trait:
    measures: tuple[str, ...]
    scope: Scope
    frees: tuple[str, ...] = ()
    """Measures that may move along. All others are held."""
    goal: Literal["pass", "arrive", "shift"] = "pass"
    """Stop once past the cluster's level; arrive at it from either side; or, where previews measure unlike photos,
    move by as much as the cluster differs from all faces."""
    beyond: float = 0.5
    """How far past the cluster's median to aim, in units, when the cluster has more of the trait than other faces.
    Not all of its members have it, so the median understates it."""
    telling: int = 3
    """How many of the first measures can set a cluster apart: shaded eyes alone are not eyewear."""


# Skin tone, pose and the shapes of jaw, nose and eyes are no traits: they are who the person is, or how they sat.
TRAITS = {
    "hair colour": Trait(("hair L", "hair a", "hair b"), Scope.HAIR_COLOUR, goal="arrive", beyond=0.9),
    "fringe": Trait(("fringe",), Scope.FRINGE, ("hair", "brows")),
    "hat": Trait(
        ("hat",),
        Scope.HAT | Scope.FRINGE,
        ("hair", "fringe", "hair L", "hair a", "hair b", "creases", "eye shade"),
    ),
    "eyewear": Trait(
        ("glasses", "eye shade"),
        Scope.GLASSES,
        ("eyes", "brows", "nose", "iris L", "iris a", "iris b", "creases", "nose y", "cheeks L"),
        telling=1,
    ),
    "mouth": Trait(("mouth", "lip width"), Scope.MOUTH | Scope.CHEEKS | Scope.MOTION, ("lips", "jaw", "creases")),
    "lip colour": Trait(("lip redness",), Scope.LIP_COLOUR, ("lips L", "lips a", "lips b"), "shift"),
    "facial hair": Trait(("chin shade",), Scope.BEARD, ("creases",)),
    "skin texture": Trait(("creases",), Scope.SKIN | Scope.CHEEKS, goal="shift", beyond=-0.3),
}


def columns(names: Sequence[str]) -> list[int]:
    return [MEASURES.index(name) for name in names]


def measure_traits(images: Tensor, parts: Tensor) -> Tensor:
    """images: (batch, 3, 128, 128); parts: probabilities (batch, parts, 64, 64) → (batch, `MEASURES`)."""
    common = measure(images, parts, colour_masks(images, parts))
    light = images.mean(1, keepdim=True).clamp_min(-0.9).add(1.1).log()
    creases = F.avg_pool2d((light - F.avg_pool2d(light, 5, 1, 2, count_include_pad=False)).abs(), 2)[:, 0]
    light, skin = F.avg_pool2d(light, 2)[:, 0], parts[:, Part.SKIN]
    inner_skin = -F.max_pool2d(-skin, 5, 1, 2)
    at = (torch.arange(parts.shape[-1], device=parts.device) + 0.5) / parts.shape[-1]

    def mean(field: Tensor, mask: Tensor) -> Tensor:
        return (field * mask).sum((-2, -1)) / (mask.sum((-2, -1)) + 1e-3)

    cheeks = mean(light, skin * box(parts, (0.3, 0.7), (0.55, 0.63)))
    own = [
        common[:, MEASURES.index("lips a")] - common[:, MEASURES.index("skin a")],
        cheeks - mean(light, box(parts, (0.3, 0.7), (0.45, 0.52)) * (1 - box(parts, (0.45, 0.55), (0, 1)))),
        cheeks - mean(light, skin * box(parts, (0.36, 0.64), (0.67, 0.9))),
        mean(creases, inner_skin * box(parts, (0.25, 0.75), (0.25, 0.65))),
        mean(at, parts[:, Part.NOSE]),
        mean(at[:, None], parts[:, Part.NOSE]),
    ]
    return torch.cat([common, torch.stack(own, 1)], 1)


def telling_traits(effects: Tensor) -> list[str]:
    """effects: (`MEASURES`,), a cluster's distance from all faces in standard deviations → its few clearest traits."""
    sizes = {name: effects[columns(t.measures[: t.telling])].abs().max().item() for name, t in TRAITS.items()}
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    return [name for name in ranked[:2] if sizes[name] >= 0.7 * sizes[ranked[0]]]
