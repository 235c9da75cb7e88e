"""The compositor's discriminator."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from facesmith.utils.filters import resize


class NormalizedConv(nn.Module):
    """A halving convolution under spectral normalization, whose power iteration stays in float32."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 4)
        spectral_norm(self.conv)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            weight = self.conv.weight
        return F.leaky_relu(F.conv2d(x, weight, self.conv.bias, stride=2, padding=1), 0.2, inplace=True)


def _make_stack(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(NormalizedConv(fine, coarse) for fine, coarse in pairwise(widths)))


class Discriminator(nn.Module):
    """Patch logits from pixels at two scales, and from two layers of a frozen VGG (Sauer et al., 2021).

    Each head has one logit for photographs and one for synthetic targets, which would otherwise pass for real.
    """

    def __init__(self, width: int, feature_widths: Sequence[int]) -> None:
        super().__init__()
        self.fine, self.coarse = _make_stack(3, width, 2 * width, 4 * width), _make_stack(4 * width, 6 * width)
        self.from_features = nn.ModuleList(_make_stack(channels, 6 * width) for channels in feature_widths)
        self.heads = nn.ModuleList(nn.Conv2d(factor * width, 2, 3, padding=1) for factor in (4, 6, 6, 6))

    def forward(self, images: Tensor, features: Sequence[Tensor], synthetic: Tensor) -> list[Tensor]:
        fine = self.fine((16 * images - 8).contiguous(memory_format=torch.channels_last))
        hidden = [fine, self.coarse(fine), *(stack(x) for stack, x in zip(self.from_features, features, strict=True))]
        logits = (head(x).float() for head, x in zip(self.heads, hidden, strict=True))
        return [torch.lerp(x[:, :1], x[:, 1:], synthetic) for x in logits]


def get_logistic_loss(logits: Sequence[Tensor], is_real: bool, weight: Tensor) -> Tensor:
    """The mean under the map `weight`."""
    losses = [(F.softplus(-x if is_real else x) * resize(weight, x.shape)).mean() for x in logits]
    return torch.stack(losses).mean() / (weight.mean() + 1e-4)
