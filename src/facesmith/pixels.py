"""Between image tensors, (batch, 3, height, width) in [-1, 1], and RGB arrays, (height, width, 3)."""

import numpy as np
import torch
from torch import Tensor


def to_tensor(pixels: np.ndarray) -> Tensor:
    """One array or a stack of them, in [0, 255], as a batch."""
    stack = torch.from_numpy(pixels.astype(np.float32)).view(-1, *pixels.shape[-3:])
    return stack.permute(0, 3, 1, 2) / 127.5 - 1


def to_pixels(images: Tensor) -> np.ndarray:
    """A batch as a stack of uint8 arrays."""
    levels = images.detach().float().mul(127.5).add_(128).clamp_(0, 255)
    return levels.to("cpu", torch.uint8).permute(0, 2, 3, 1).contiguous().numpy()


def to_lab(rgb: Tensor) -> Tensor:
    """CIELAB of sRGB colours (..., 3) in [-1, 1], with gradients."""
    srgb = (rgb.float() / 2 + 0.5).clamp_min(0)
    linear = torch.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    to_xyz = linear.new_tensor([[0.4340, 0.3762, 0.1898], [0.2127, 0.7151, 0.0722], [0.0178, 0.1095, 0.8727]])
    xyz = (linear[..., None, :] * to_xyz).sum(-1)
    x, y, z = torch.where(xyz > 0.008856, xyz.clamp_min(0.008856) ** (1 / 3), 7.787 * xyz + 16 / 116).unbind(-1)
    return torch.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1)
