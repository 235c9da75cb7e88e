"""StyleGAN2 (Karras et al., 2020) in plain torch. Equalized learning rates are folded into the weights."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.generators.base import Generator


def _blur_kernel(x: Tensor) -> Tensor:
    """For each channel of `x`, with the gain that doubling the size needs."""
    taps = x.new_tensor([1, 3, 3, 1]) / 4
    return taps.outer(taps).repeat(x.shape[1], 1, 1, 1)


class ModulatedConv(nn.Module):
    """Equations 1 to 3, then fixed noise and the activation."""

    noise: Tensor

    def __init__(self, inputs: int, outputs: int, size: int, w_dim: int, doubles: bool = False) -> None:
        super().__init__()
        self.doubles, self.style = doubles, nn.Linear(w_dim, inputs)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3) / (9 * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("noise", torch.zeros(size, size))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        """The activation's gain of √2 is applied before it, where it costs nothing."""
        with torch.autocast(x.device.type, enabled=False):
            style = self.style(w.float())
            gain = 2**0.5 * (style.square() @ self.weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        weight, one_face = self.weight, len(w) == 1 and x.shape[-1] >= 64
        if one_face:  # scaling the kernel spares two passes over large features
            weight = weight * gain.T.mm(style)[..., None, None].to(weight.dtype)
        else:
            x = x * style[..., None, None]
        if self.doubles:
            x = F.conv_transpose2d(x, weight.transpose(0, 1), stride=2)
            x = F.conv2d(x, _blur_kernel(x), padding=1, groups=x.shape[1])
        else:
            x = F.conv2d(x, weight, padding=1)
        x = x if one_face else x * gain[..., None, None]
        x = x.add_(self.bias[:, None, None], alpha=2**0.5).add_(self.noise, alpha=2**0.5)
        return F.leaky_relu_(x, 0.2)


class ToImage(nn.Module):
    def __init__(self, inputs: int, w_dim: int) -> None:
        super().__init__()
        self.style, self.linear = nn.Linear(w_dim, inputs), nn.Linear(inputs, 3)

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        kernels = self.linear.weight.T * self.style(w)[:, :, None]
        rgb = torch.baddbmm(self.linear.bias, x.permute(0, 2, 3, 1).flatten(1, 2), kernels)
        return rgb.unflatten(1, x.shape[2:]).permute(0, 3, 1, 2).float()


class StyleGAN2(Generator):
    constant: Tensor

    @register_to_config
    def __init__(
        self, channels: Sequence[int] = (512, 512, 512, 512, 512, 256, 128, 64, 32), w_dim: int = 512, depth: int = 8
    ) -> None:
        """channels: at 4 px, 8 px and so on."""
        super().__init__(2 * len(channels), w_dim, resolution=2 << len(channels), depth=depth)
        self.register_buffer("constant", torch.randn(1, channels[0], 4, 4))
        self.convs = nn.ModuleList([ModulatedConv(channels[0], channels[0], 4, w_dim)])
        for level, (inputs, outputs) in enumerate(pairwise(channels)):
            self.convs.append(ModulatedConv(inputs, outputs, 8 << level, w_dim, doubles=True))
            self.convs.append(ModulatedConv(outputs, outputs, 8 << level, w_dim))
        self.to_images = nn.ModuleList(ToImage(width, w_dim) for width in channels)

    def forward(self, w: Tensor) -> Tensor:
        x = self.convs[0](self.constant, w[:, 0])
        image = self.to_images[0](x, w[:, 1])
        for level in range(1, len(self.to_images)):
            for index in (2 * level - 1, 2 * level):
                x = self.convs[index](x, w[:, index])
            image = F.conv_transpose2d(image, _blur_kernel(image), stride=2, padding=1, groups=3)
            image = image + self.to_images[level](x, w[:, 2 * level + 1])
        return image
