"""Opacity of hair at the image's resolution, from a coarse mask and the colors on either side of its edge."""

import torch
from torch import Tensor

from facesmith.utils.filters import blur, downsample, extrapolate, resize, smoothstep


def estimate_matte(images: Tensor, mask: Tensor, hair: Tensor) -> tuple[Tensor, Tensor]:
    """The opacity of `mask`, and the color of what it covers. Away from `hair`, the opacity is the mask itself.

    `mask` and `hair` are maps. A pixel's opacity is its position on the line between the two sides' local colors.
    """
    small, coarse = downsample(images, 4), downsample(mask)
    spread = blur(coarse, 1.5)
    inside, outside = smoothstep(spread, 0.8, 0.98) + 0.02 * coarse**4, smoothstep(spread, 0.1, 0.005)
    foreground = extrapolate(small, inside, 1.5)
    moments = extrapolate(torch.cat([small, small.square().sum(1, keepdim=True)], 1), outside, 1.5)
    background, gap = moments[:, :3], foreground - moments[:, :3]
    variance = (moments[:, 3:] - background.square().sum(1, keepdim=True)).clamp_min(0)
    contrast, near_hair = gap.square().sum(1, keepdim=True), smoothstep(blur(downsample(hair), 2.5), 0.005, 0.1)
    confidence = near_hair * contrast / (contrast + 6 * variance + 0.02)
    direction = 1.1 * gap / (contrast + 1e-3)
    limits = smoothstep(spread, 0.8, 0.97) ** 2, smoothstep(blur(coarse, 2.2), 0.005, 0.15)
    fields = [
        foreground,
        direction,
        -(direction * background).sum(1, keepdim=True) - 0.05,
        *limits,
        confidence,
        near_hair,
    ]
    large = resize(torch.cat(fields, 1), images.shape)
    foreground, direction, offset, lowest, highest, confidence, near_hair = large.split([3, 3, 1, 1, 1, 1, 1], 1)
    projected = ((images * direction).sum(1, keepdim=True) + offset).clamp(lowest, highest)
    opacity = torch.lerp(resize(smoothstep(mask, 0.15, 0.85), images.shape), projected, confidence)
    return opacity, torch.lerp(images, foreground, (1 - opacity**3) * near_hair)
