"""The preview head: a small picture and its parts from the generator's early features, with gradients."""

from functools import partial

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.generators.mobile import MobileStyleGAN
from facesmith.generators.renderer import Renderer, Sketch
from facesmith.hub import Network


class PreviewHead(Network):
    """Stands in for the generator's costly last blocks, whose styles set colours, and for the parser after them."""

    feature_scale: Tensor
    style_scale: Tensor

    @register_to_config
    def __init__(self, features: int = 512, styles: int = 1120, parts: int = 14, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("feature_scale", torch.ones(features))
        self.register_buffer("style_scale", torch.ones(styles))
        self.reduce = nn.Conv2d(features, width, 1)
        self.style = nn.Sequential(nn.Linear(styles, width, bias=False), nn.Linear(width, 4 * width, bias=False))
        self.conv = nn.Conv2d(width, width, 3, padding=1)
        self.mix = nn.Conv2d(width, width, 1)
        self.to_image = nn.Conv2d(width, 12, 1)
        self.to_parts = nn.Conv2d(2 * width, parts, 1)
        self.context = nn.Sequential(
            nn.Conv2d(width, width // 2, 3, padding=2, dilation=2),
            nn.SiLU(),
            nn.Conv2d(width // 2, 2 * width, 1),
            nn.SiLU(),
        )
        nn.init.zeros_(self.style.get_parameter("1.weight"))

    def calibrate(self, features: Tensor, styles: Tensor) -> None:
        """Before training: even out the inputs, whose channels differ in size a thousandfold."""
        for scale, spread in ((self.feature_scale, features.std((0, 2, 3))), (self.style_scale, 4 * styles.std(0))):
            scale.copy_(1 / (spread + 0.5 * spread.mean()))

    def forward(self, features: Tensor, styles: Tensor) -> tuple[Tensor, Tensor]:
        """What `late_styles` gives → images (batch, 3, 128, 128) and part logits (batch, parts, 64, 64)."""
        gain1, shift1, gain2, shift2 = self.style(styles * self.style_scale)[:, :, None, None].chunk(4, 1)
        x = F.conv2d(features, self.reduce.weight * self.feature_scale[:, None, None], self.reduce.bias)
        x = x + self.conv(F.silu(x))
        parts = self.to_parts(self.context(x))
        x = x + self.mix(F.silu(x * (1 + gain1) + shift1))
        return F.pixel_shuffle(self.to_image(x * (1 + gain2) + shift2), 2).float(), parts.float()


class PreviewRenderer(Renderer):
    """MobileStyleGAN with its preview head."""

    generator: MobileStyleGAN

    def __init__(self, generator: MobileStyleGAN, head: PreviewHead) -> None:
        super().__init__()
        self.generator, self.head = generator, head

    def sketch(self, w: Tensor) -> Sketch:
        features = self.generator.features(w)
        images, logits = self.head(*self.generator.late_styles(features, w))
        return Sketch(images, logits, partial(self.generator.finish, features, w))
