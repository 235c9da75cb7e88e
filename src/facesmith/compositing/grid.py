"""Coordinates on the maps of an aligned face."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.photo.frame import CROP, Box, place
from facesmith.photo.parser import CROP_SIZE
from facesmith.photo.regions import region
from facesmith.photo.scope import Scope
from facesmith.utils.filters import smoothstep


class Grid:
    """The coordinates of a box's pixels, in fractions of the aligned crop."""

    def __init__(self, box: Box, device: torch.device, tilt: float = 0.0) -> None:
        """tilt: the angle in radians from the photo's x axis to the crop's."""
        self.tilt = tilt
        self.crop = (..., *place(CROP, box, CROP_SIZE))
        self.padding = [round(CROP_SIZE * margin) for margin in (-box[0], box[2] - 1, -box[1], box[3] - 1)]
        x, y = (
            start + (torch.arange(round((end - start) * CROP_SIZE), device=device) + 0.5) / CROP_SIZE
            for start, end in (box[::2], box[1::2])
        )
        self.x, self.y = x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)

    def get_region(self, scope: Scope, parts: Tensor) -> Tensor:
        return F.pad(smoothstep(region(scope, parts[self.crop])[:, None], 0.1, 0.9), self.padding)

    def get_overhang(self) -> Tensor:
        """The distance beyond the crop."""
        return torch.hypot(*(((axis - 0.5).abs() - 0.5).clamp_min(0) for axis in (self.x, self.y)))
