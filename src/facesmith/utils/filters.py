"""Spatial filters on float32 tensors (batch, channels, height, width). Sizes are in pixels of the input."""

from collections.abc import Sequence
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Resample to the last two entries of `size`."""
    height, width = size[-2:]
    if x.shape[2:] == (height, width):
        return x
    if (factor := x.shape[3] // width) and x.shape[2:] == (factor * height, factor * width):
        return F.avg_pool2d(x, factor)
    return F.interpolate(x, (height, width), mode="bilinear", antialias=width < x.shape[3])


def downsample(x: Tensor, factor: int = 2) -> Tensor:
    return F.avg_pool2d(x, factor)


@lru_cache(256)
def _get_gaussian_matrix(length: int, sigma: float, device: torch.device) -> Tensor:
    positions = torch.arange(length, device=device)
    distances = (positions - positions[:, None]).abs() / sigma
    weights = (-0.5 * distances.clamp_max(4).square()).exp() * (distances <= 3)
    return weights / weights.sum(1, keepdim=True)


def blur(x: Tensor, sigma: float) -> Tensor:
    """Gaussian, truncated at 3 `sigma`. As two matrix products, its cost does not depend on `sigma`."""
    rows, columns = (_get_gaussian_matrix(length, sigma, x.device) for length in x.shape[2:])
    return rows @ (x @ columns.T)


def dilate(mask: Tensor, radius: int) -> Tensor:
    """The maximum over a square, in a number of passes that is logarithmic in `radius`."""
    mask = F.pad(mask, [radius] * 4)
    for dim in (2, 3):
        covered = 1
        while step := min(covered, 2 * radius + 1 - covered):
            length = mask.shape[dim] - step
            mask = torch.maximum(mask.narrow(dim, 0, length), mask.narrow(dim, step, length))
            covered += step
    return mask


def erode(mask: Tensor, radius: int) -> Tensor:
    return 1 - dilate(1 - mask, radius)


def smoothstep(x: Tensor, start: float, end: float) -> Tensor:
    """0 at `start` and 1 at `end`, which may be the lower of the two."""
    t = ((x - start) / (end - start)).clamp(0, 1)
    return t * t * (3 - 2 * t)


def get_luminance(images: Tensor) -> Tensor:
    return images.mean(1, keepdim=True)


def masked_mean(images: Tensor, mask: Tensor) -> Tensor:
    """(batch, channels, 1, 1). `mask` may be smaller than `images`."""
    total = (resize(images, mask.shape) * mask).sum((2, 3), keepdim=True)
    return total / (mask.sum((2, 3), keepdim=True) + 1e-6)


def extrapolate(values: Tensor, weight: Tensor, sigma: float) -> Tensor:
    """The local mean of `values` under `weight`, continued at coarser scales where `weight` is 0."""
    weighted = torch.cat([values * weight, weight], 1)
    total = blur(weighted, sigma) + 0.02 * blur(weighted, 3 * sigma) + 4e-4 * blur(weighted, 9 * sigma)
    total = total + 1e-6 * weighted.mean((2, 3), keepdim=True)
    return total[:, :-1] / (total[:, -1:] + 1e-14)


def warp(images: Tensor, flow: Tensor, mode: str = "bilinear") -> Tensor:
    """Read `images` at x + flow(x), mirrored at the border. flow: (batch, 2, h, w), x then y, in its own pixels."""
    height, width = images.shape[2:]
    rows, columns = ((torch.arange(n, device=flow.device) + 0.5) * (2 / n) - 1 for n in (height, width))
    x, y = resize(flow, images.shape).unbind(1)
    grid = torch.stack([x * (2 / flow.shape[3]) + columns, y * (2 / flow.shape[2]) + rows[:, None]], -1)
    return F.grid_sample(images, grid, mode, "reflection", align_corners=False)
