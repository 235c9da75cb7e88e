"""The face parser: which part each pixel shows, and the three points that alignment needs."""

from enum import IntEnum

import numpy as np
import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.hub import Network
from facesmith.trunk import Trunk, conv_block

CROP_SIZE = 224  # pixels across an aligned crop, as the parser was trained to see it


class Part(IntEnum):
    BACKGROUND = 0
    SKIN = 1
    NOSE = 2
    GLASSES = 3
    EYES = 4
    BROWS = 5
    EARS = 6
    MOUTH = 7  # between the lips
    LIPS = 8
    HAIR = 9
    HAT = 10
    JEWELLERY = 11
    NECK = 12
    CLOTHES = 13


class FaceParser(Network):
    """Fully convolutional, so it also reads a canvas wider than the aligned crop."""

    @register_to_config
    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.trunk = Trunk(width)
        self.reduce = conv_block(4 * width, width, size=1)
        self.context = nn.ModuleList(conv_block(width, width, dilation=rate) for rate in (2, 4))
        self.lateral = nn.ModuleList(conv_block(channels, width, size=1) for channels in (2 * width, width))
        self.merge = nn.ModuleList(conv_block(width, width) for _ in range(2))
        self.to_parts = nn.Conv2d(width, 4 * len(Part), 1)
        self.to_points = nn.Conv2d(width, 3, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Part logits (batch, parts, height / 2, width / 2) and points (batch, 3, 2).

        The points are the eye on the left, the eye on the right and the middle of the mouth's corners,
        as x and y in [-1, 1].
        """
        *fine, coarse = self.trunk(images)
        x = self.reduce(coarse)
        for block in self.context:
            x = x + block(x)
        for lateral, merge, skip in zip(self.lateral, self.merge, reversed(fine), strict=True):
            x = merge(F.interpolate(x, skip.shape[2:], mode="bilinear") + lateral(skip))
        heat = self.to_points(x).float()
        heat = heat.flatten(2).softmax(-1).view(heat.shape)
        grid = F.affine_grid(torch.eye(2, 3, device=x.device)[None], [1, 1, *heat.shape[2:]], align_corners=False)
        points = (heat[..., None] * grid.float()).sum((2, 3))
        return F.pixel_shuffle(self.to_parts(x), 2), points


def to_parts(logits: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """One picture's logits as probabilities (height, width, parts). Each part is whole in memory, for fast masks."""
    large = F.interpolate(logits.float().contiguous(), shape[:2], mode="bilinear")
    return large.softmax(1)[0].permute(1, 2, 0).cpu().numpy()
