"""MobileStyleGAN (Belousov, 2021): StyleGAN2 distilled into depthwise convolutions on Haar wavelets."""

from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.generators.base import WHOLE, Generator, Window

PREVIEW_BLOCKS = 4  # the blocks up to 64 px
_REACH = 2  # how far the later blocks look, in pixels of those features
Corner = tuple[float, float]
"""Where a part of the features begins: down and across, in fractions of the whole."""


def inverse_haar(x: Tensor) -> Tensor:
    """(batch, 4 · channels, size, size), one band after another → (batch, channels, 2 · size, 2 · size).

    The transform's factor of 1/2 is left to the caller's weights.
    """
    batch, _, height, width = x.shape
    low, vertical, horizontal, diagonal = x.permute(0, 2, 3, 1).chunk(4, -1)
    top, bottom, top_step, bottom_step = low + vertical, low - vertical, horizontal + diagonal, horizontal - diagonal
    rows = [
        torch.cat([top + top_step, top - top_step], -1),
        torch.cat([bottom + bottom_step, bottom - bottom_step], -1),
    ]
    return torch.stack(rows, 2).view(batch, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


class StyledConv(nn.Module):
    """Modulate, convolve, add fixed noise, activate. Demodulation is constant and part of the weights."""

    noise: Tensor

    def __init__(self, inputs: int, outputs: int, size: int, w_dim: int, separable: bool = True) -> None:
        super().__init__()
        self.style = nn.Linear(w_dim, inputs)
        self.depthwise = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False) if separable else None
        self.conv = nn.Conv2d(inputs, outputs, 1 if separable else 3, padding="same")
        self.register_buffer("noise", torch.zeros(size, size))

    def forward(self, x: Tensor, w: Tensor, corner: Corner = (0, 0)) -> Tensor:
        style = self.style(w)
        if self.depthwise is None:
            x = x * style[:, :, None, None]
        elif len(x) == 1 and not style.requires_grad:  # scaling the kernel spares a pass over the features
            x = F.conv2d(x, self.depthwise.weight * style.view(-1, 1, 1, 1), padding=1, groups=x.shape[1])
        else:
            x = self.depthwise(x * style[:, :, None, None])
        x = self.conv(x)
        top, left = (round(at * len(self.noise)) for at in corner)
        return F.leaky_relu_(x.add_(self.noise[top : top + x.shape[2], left : left + x.shape[3]].to(x.dtype)), 0.2)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, w_dim: int) -> None:
        super().__init__()
        self.style = nn.Linear(w_dim, inputs)
        self.conv1 = StyledConv(inputs // 4, outputs, size, w_dim)
        self.conv2 = StyledConv(outputs, outputs, size, w_dim)

    def forward(self, x: Tensor, w: Tensor, corner: Corner = (0, 0)) -> Tensor:
        """w: (batch, 3, w_dim), for the upsampling and the two convolutions."""
        x = inverse_haar(x * self.style(w[:, 0])[:, :, None, None])
        return self.conv2(self.conv1(x, w[:, 1], corner), w[:, 2], corner)

    def styles(self, w: Tensor) -> Tensor:
        return torch.cat([self.style(w[:, 0]), self.conv1.style(w[:, 1]), self.conv2.style(w[:, 2])], 1)


class MobileStyleGAN(Generator):
    """Takes StyleGAN2's 18 layers of w: each block reads those of the StyleGAN2 block that draws the same size."""

    constant: Tensor

    @register_to_config
    def __init__(self, channels: Sequence[int] = (512, 512, 512, 512, 512, 256, 128, 64), w_dim: int = 512) -> None:
        super().__init__(num_layers=2 * len(channels) + 2, w_dim=w_dim, resolution=4 << len(channels))
        self.register_buffer("constant", torch.randn(1, channels[0], 4, 4))
        self.stem = StyledConv(channels[0], channels[0], 4, w_dim, separable=False)
        self.blocks = nn.ModuleList(
            Block(channels[i], channels[i + 1], 8 << i, w_dim) for i in range(len(channels) - 1)
        )
        self.image_style = nn.Linear(w_dim, channels[-1])
        self.to_image = nn.Linear(channels[-1], 12)

    def forward(self, w: Tensor) -> Tensor:
        return self.finish(self.features(w), w)

    def features(self, w: Tensor) -> Tensor:
        """(batch, channels, 64, 64), at a fifth of the whole cost."""
        x = self.stem(self.constant, w[:, 0])
        for index, block in enumerate(self.blocks[:PREVIEW_BLOCKS]):
            x = block(x, _layers(w, index))
        return x

    def finish(self, features: Tensor, w: Tensor, window: Window = WHOLE) -> Tensor:
        """The image, or exactly its `window`, at a cost that follows the area."""
        size = features.shape[-1]
        left, top, right, bottom = (round(edge * size) for edge in window)
        row, column = max(0, top - _REACH), max(0, left - _REACH)
        x = features[..., row : bottom + _REACH, column : right + _REACH]
        for index, block in list(enumerate(self.blocks))[PREVIEW_BLOCKS:]:
            x = block(x, _layers(w, index), (row / size, column / size))
        x, zoom = x.permute(0, 2, 3, 1), self.resolution // size
        kernels = self.to_image.weight.T * self.image_style(w[:, -1])[:, :, None]
        bands = torch.baddbmm(self.to_image.bias, x.flatten(1, 2), kernels)
        image = inverse_haar(bands.view(*x.shape[:3], -1).permute(0, 3, 1, 2))
        return image[..., zoom * (top - row) : zoom * (bottom - row), zoom * (left - column) : zoom * (right - column)]

    def late_styles(self, features: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        """For the preview head: the features as the next block scales them, and how far the other styles that are
        still to come lie from the mean face's."""
        both, channels = torch.cat([w, self.w_avg.expand(1, *w.shape[1:])]), features.shape[1]
        late = [
            cast(Block, block).styles(_layers(both, i)) for i, block in enumerate(self.blocks) if i >= PREVIEW_BLOCKS
        ]
        styles = torch.cat([*late, self.image_style(both[:, -1])], 1)
        return features * styles[:-1, :channels, None, None], (styles[:-1] - styles[-1:])[:, channels:]


def _layers(w: Tensor, block: int) -> Tensor:
    first = 2 * block + 2 if block else 1
    return w[:, first : first + 3]
