"""The paper's generator and discriminator (sections 2.2 and 2.4)."""

from typing import Literal

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from facesmith.hub import Network

Condition = Literal["statistics", "mean", "label", "image"]
"""What sets the affine parameters: μ and σ, μ alone, the pseudo-label, or one reference image (AdaIN, section 3.3)."""


def asin(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Attribute summary instance normalization, equation 2. scale, shift: (batch, channels)."""
    variance, mean = torch.var_mean(x.float(), (2, 3), correction=0, keepdim=True)
    return torch.addcmul(shift[..., None, None], x - mean, scale[..., None, None] * (variance + 1e-5).rsqrt())


def mlp(inputs: int, width: int, outputs: int, depth: int) -> nn.Sequential:
    layers = nn.Sequential()
    for size in [inputs, *[width] * (depth - 2)]:
        layers.extend([linear := nn.Linear(size, width), nn.ReLU()])
        nn.init.kaiming_normal_(linear.weight)  # torch's default would fade the condition out over seven layers
    return layers.append(nn.Linear(width, outputs))


def _normed(convolution: nn.Module, channels: int) -> list[nn.Module]:
    return [convolution, nn.GroupNorm(channels, channels)]  # instance norm, with no running statistics


class EncoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (_normed(spectral_norm(nn.Conv2d(width, width, 3, 1, 1, bias=False)), width) for _ in range(2))
        self.layers = nn.Sequential(*first, nn.ReLU(), *second)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class DecoderBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv2d(width, width, 3, 1, 1, bias=False) for _ in range(2))
        self.noise = nn.Parameter(torch.zeros(2, width, 1, 1))

    def forward(self, x: Tensor, scales: Tensor, shifts: Tensor, noise: Tensor) -> Tensor:
        """scales, shifts: (batch, 2, width); noise: (batch, 2, size, size)."""
        y = x
        for index, convolution in enumerate(self.convolutions):
            y = convolution(F.relu(y) if index else y) + self.noise[index] * noise[:, index, None]
            y = asin(y, scales[:, index], shifts[:, index])
        return x + y


class TranslationNetwork(Network):
    """G(x, μ_k, σ_k). If `residual`, it draws the change instead of the picture, and so starts as the identity.

    `quick` lets a small one learn in an hour. It also scales each pixel, so that it can cover or lighten a part without
    redrawing it. It has a code for each place, to draw thin frames by. And its MLPs are damped, since at a high
    learning rate their outputs grow until they drown the face.
    """

    conditions: Tensor

    @register_to_config
    def __init__(
        self,
        clusters: int,
        dim: int,
        size: int = 128,
        width: int = 64,
        blocks: int = 6,
        mlp_depth: int = 7,
        mlp_width: int = 256,
        condition: Condition = "statistics",
        residual: bool = False,
        quick: bool = False,
    ) -> None:
        super().__init__()
        self.register_buffer("conditions", torch.zeros(clusters, 2, clusters if condition == "label" else dim))
        self.encoder = nn.Sequential(*_normed(nn.Conv2d(3, width, 7, 1, 3, bias=False), width), nn.ReLU())
        self.upsample = nn.Sequential()
        for down, up in ((width, 4 * width), (2 * width, 2 * width)):
            self.encoder.extend([*_normed(nn.Conv2d(down, 2 * down, 4, 2, 1, bias=False), 2 * down), nn.ReLU()])
            # Instance norm here would undo ASIN, so the layer is normalized as a whole.
            self.upsample.extend([nn.ConvTranspose2d(up, up // 2, 4, 2, 1), nn.GroupNorm(1, up // 2), nn.ReLU()])
        self.encoder.extend([EncoderBlock(4 * width) for _ in range(blocks)])
        self.decoder = nn.ModuleList(DecoderBlock(4 * width) for _ in range(blocks))
        self.to_image = nn.Conv2d(width, 4, 3, 1, 1) if quick else nn.Conv2d(width, 3, 7, 1, 3)
        self.f_mu, self.f_sigma = (
            mlp(self.conditions.shape[2], mlp_width, blocks * 8 * width, mlp_depth) for _ in range(2)
        )
        if condition == "image":  # MUNIT's style encoder
            self.style = nn.Sequential(nn.Conv2d(3, width, 7, 1, 3), nn.ReLU())
            for inputs, outputs in ((1, 2), (2, 4), (4, 4), (4, 4)):
                self.style.extend([nn.Conv2d(inputs * width, outputs * width, 4, 2, 1), nn.ReLU()])
            self.style.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, dim)])
        if quick:
            self.places = nn.Parameter(0.05 * torch.randn(4 * width, size // 4, size // 4))
        if residual:
            self.positions = nn.Parameter(torch.zeros(4 * width, size // 16, size // 16))
            nn.init.zeros_(self.to_image.weight)
            self.to_image.bias = None

    def condition_on(self, mu: Tensor, sigma: Tensor) -> None:
        """Before training. Centred over the clusters, since σ differs little between them."""
        mu, sigma = ((x - x.mean(0)) / ((x - x.mean(0)).std() + 1e-6) for x in (mu, sigma))
        label = torch.eye(len(mu)) * len(mu) ** 0.5
        pairs = {"mean": (mu, mu), "label": (label, label)}
        self.conditions.copy_(torch.stack(pairs.get(self.config.condition, (mu, sigma)), 1))

    def forward(self, images: Tensor, targets: Tensor, references: Tensor | None = None) -> Tensor:
        """targets: (batch,) clusters. references: a face of each, for the condition "image"."""
        return self.decode(self.encoder(images), images, targets, references)

    def decode(self, x: Tensor, images: Tensor, targets: Tensor, references: Tensor | None) -> Tensor:
        """x: h(images) of equation 6."""
        from_image = self.config.condition == "image"
        mu, sigma = [self.style(references)] * 2 if from_image else self.conditions[targets].unbind(1)
        shape = (len(x), len(self.decoder), 2, -1)
        damping = 0.03 if self.config.quick else 1
        scales, shifts = (damping * y.view(shape) for y in (self.f_sigma(sigma), self.f_mu(mu)))
        stream = None if self.training else torch.Generator().manual_seed(0)  # a photo always gives the same result
        noise = torch.randn(len(x) if self.training else 1, *shape[1:3], *x.shape[2:], generator=stream).to(x)
        if self.config.residual:
            x = x + 10 * F.interpolate(self.positions[None], x.shape[2:], mode="bilinear")
        if self.config.quick:
            x = x + 5 * F.interpolate(self.places[None], x.shape[2:], mode="bilinear")
        for index, block in enumerate(self.decoder):
            x = block(x, 1 + scales[:, index], shifts[:, index], noise[:, index])
        drawn = self.to_image(self.upsample(x)).float()
        if self.config.quick:
            drawn = drawn[:, :3] + (images + 1) * drawn[:, 3:]
        return images + drawn if self.config.residual else drawn.tanh()


class Discriminator(nn.Module):
    """A PatchGAN critic with a cluster classifier on the same features."""

    def __init__(self, clusters: int, size: int, width: int, depth: int) -> None:
        super().__init__()
        self.layers, inputs = nn.Sequential(), 3
        for layer in range(depth):
            self.layers.extend([nn.Conv2d(inputs, width << layer, 4, 2, 1), nn.LeakyReLU(0.01)])
            inputs = width << layer
        self.to_realness = nn.Conv2d(inputs, 1, 3, 1, 1, bias=False)
        self.to_cluster = nn.Conv2d(inputs, clusters, size >> depth, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """D_adv, averaged over the patches: (batch,); and D_cls logits: (batch, clusters)."""
        x = self.layers(images)
        return self.to_realness(x).float().mean((1, 2, 3)), self.to_cluster(x).float().flatten(1)
