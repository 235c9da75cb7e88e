"""Where on an aligned face each kind of change belongs."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.photo.parser import CROP_SIZE, Part
from facesmith.photo.scope import Scope

FACE = [Part.SKIN, Part.NOSE, Part.GLASSES, Part.EYES, Part.BROWS, Part.MOUTH, Part.LIPS]
SKIN = [Part.SKIN, Part.NOSE, Part.EARS, Part.NECK]
MOUTH = [Part.LIPS, Part.MOUTH]


def window(size: int, x: tuple[float, float], y: tuple[float, float], softness: float = 0.03) -> Tensor:
    """A soft rectangle (size, size), given in fractions of the aligned crop."""
    at = (torch.arange(size) + 0.5) / size
    across, down = (((torch.minimum(at - low, high - at)) / softness + 0.5).clamp(0, 1) for low, high in (x, y))
    return down[:, None] * across


@cache
def crop_window(x: tuple[float, float], y: tuple[float, float], softness: float = 0.03) -> np.ndarray:
    """`window`, at the parser's scale."""
    return window(CROP_SIZE, x, y, softness).numpy()


def grow(masks: Tensor, reach: float) -> Tensor:
    """Masks (batch, size, size), widened by `reach` of the crop, with a soft edge."""
    radius = max(1, round(reach * masks.shape[-1]))
    for pool, steps in ((torch.amax, radius), (torch.mean, (radius + 1) // 2)):
        for _ in range(2):  # down the rows, which is the fast way, and then the same transposed
            padded = F.pad(masks.contiguous(), [0, 0, steps, steps], "replicate")
            masks = pool(padded.unfold(1, masks.shape[1], 1).mT, 1).mT
    return masks


def region(scope: Scope, parts: Tensor) -> Tensor:
    """The part of each face (batch, size, size) that `scope` may change.

    parts: (batch, parts, size, size), for each part the greater of its probabilities before and after the edit.
    """
    face, skin = parts[:, FACE].sum(1).clamp(max=1), parts[:, [Part.SKIN, Part.NOSE]].sum(1).clamp(max=1)
    lips = parts[:, MOUTH].sum(1).clamp(max=1)

    def rows(top: float, bottom: float, left: float = -1) -> Tensor:
        return window(parts.shape[-1], (left, 1 - left), (top, bottom), 0.06).to(parts.device)

    makers = {
        Scope.HAIR_COLOUR | Scope.HAIR_TEXTURE: lambda: parts[:, Part.HAIR] * (1 - face),
        Scope.HAIR_SHAPE: lambda: grow(parts[:, Part.HAIR], 0.02) * (1 - face),
        Scope.FRINGE: lambda: grow(parts[:, Part.HAIR], 0.03) * grow(face, 0.04) * rows(-1, 0.5),
        Scope.HAT: lambda: grow(parts[:, Part.HAT], 0.02),
        Scope.GLASSES: lambda: grow(parts[:, Part.GLASSES], 0.025),
        Scope.BARE_HEAD: lambda: rows(-1, 0.45).expand_as(face),
        Scope.BARE_EYES: lambda: grow(face, 0.03) * rows(0.36, 0.62),
        Scope.BROWS: lambda: grow(parts[:, Part.BROWS], 0.025) * face,
        Scope.EYES: lambda: grow(parts[:, Part.EYES], 0.045) * face,
        Scope.IRIS: lambda: parts[:, Part.EYES],
        Scope.NOSE: lambda: grow(parts[:, Part.NOSE], 0.025),
        Scope.CHEEKS: lambda: skin * rows(0.5, 0.92),
        Scope.BLUSH: lambda: parts[:, Part.SKIN] * rows(0.52, 0.72),
        Scope.MOUTH: lambda: grow(lips, 0.035),
        Scope.LIP_COLOUR: lambda: parts[:, Part.LIPS],
        Scope.MUSTACHE: lambda: skin * rows(0.62, 0.76, 0.35),
        Scope.BEARD: lambda: grow(parts[:, Part.SKIN], 0.02) * rows(0.58, 2) * (1 - parts[:, Part.NOSE]),
        Scope.SHAVE: lambda: grow(parts[:, Part.SKIN] + parts[:, Part.NECK], 0.01).clamp(max=1) * rows(0.56, 2),
        Scope.SKIN: lambda: skin,
        Scope.SKIN_TONE: lambda: (skin + parts[:, Part.EARS] + parts[:, Part.NECK]).clamp(max=1),
        Scope.OUTLINE: lambda: grow(face, 0.02) * grow(1 - face, 0.04) * rows(0.5, 2),
        Scope.JEWELLERY: lambda: grow(parts[:, Part.JEWELLERY], 0.02),
        Scope.CLOTHES: lambda: (1 - face - parts[:, Part.HAIR]).clamp(min=0) * rows(0.85, 2, 0.2),
    }
    return torch.stack([torch.zeros_like(face), *(make() for kind, make in makers.items() if kind & scope)]).amax(0)
