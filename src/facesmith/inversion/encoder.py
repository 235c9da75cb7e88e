"""The encoder: an aligned face to its w in one pass."""

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.generators.base import Generator
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.hub import Network
from facesmith.trunk import Trunk, conv_block


class Encoder(Network):
    """As in e4e, one w for all layers plus offsets; here one offset for each band of neighbouring layers."""

    size = PREVIEW_SIZE

    @register_to_config
    def __init__(
        self,
        width: int = 64,
        hidden: int = 384,
        bands: int = 3,
        num_layers: int = 18,
        w_dim: int = 512,
        refine_steps: int = 3,
    ) -> None:
        """refine_steps: the optimization steps that follow its prediction by default."""
        super().__init__()
        self.refine_steps = refine_steps
        self.trunk = Trunk(width)
        self.reduce = conv_block(4 * width, width // 2, size=1)
        self.from_layout = nn.Linear(width // 2 * (PREVIEW_SIZE // 16) ** 2, hidden)
        self.from_means = nn.Linear(7 * width, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.to_w = nn.Linear(hidden, (1 + bands) * w_dim)
        self.to_w.weight.data.zero_()
        self.to_w.bias.data.zero_()

    def forward(self, images: Tensor) -> Tensor:
        """images: (batch, 3, 128, 128) → whitened w: (batch, layers, w_dim)."""
        stages = self.trunk(images)
        means = torch.cat([stage.mean((2, 3)) for stage in stages], 1)
        x = self.norm(self.from_layout(self.reduce(stages[-1]).flatten(1)) + self.from_means(means))
        codes = self.to_w(x).float().view(len(x), -1, self.config.w_dim)
        band = torch.arange(self.config.num_layers, device=x.device) * self.config.bands // self.config.num_layers
        return codes[:, :1] + codes[:, 1 + band]

    def whitened(self, images: Tensor, generator: Generator) -> Tensor:
        return self(images)
