"""ManiCLIP's attentional decoder (section 3.2): from w and a phrase to Δw."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.generators.base import Generator
from facesmith.hub import Network
from facesmith.inversion.face import Change
from facesmith.maniclip.reader import Phrase


class Decoder(Network):
    """Each layer of w is a query, and each phrase is one memory token.

    A phrase is decoded on its own, beside a blank token that lets a layer decline it, and a sentence's Δw is the
    weighted sum over its phrases. So a phrase's weight scales its own offset and no other.
    """

    @register_to_config
    def __init__(
        self,
        token_dim: int,
        width: int = 192,
        depth: int = 6,
        heads: int = 8,
        bands: int = 6,
        num_layers: int = 18,
        w_dim: int = 512,
    ) -> None:
        super().__init__()
        self.w_map = nn.Linear(w_dim, width)
        self.positions = nn.Parameter(0.3 * torch.randn(num_layers, width))
        self.text_map = nn.Linear(token_dim, 2 * width, bias=False)
        self.blank = nn.Parameter(torch.zeros(1, 1, width))
        self.layers = nn.ModuleList(
            nn.TransformerDecoderLayer(width, heads, 2 * width, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.face_map = nn.Linear(2 * w_dim, width)
        self.to_delta = nn.Parameter(torch.zeros(bands, width, w_dim))  # Δw starts at zero
        self.text_map.weight.data.normal_(std=0.03)

    def forward(self, whitened: Tensor, tokens: Tensor) -> Tensor:
        """whitened w: (phrases, layers, w_dim); tokens: (phrases, token_dim) → whitened Δw, shaped as w."""
        memory, question = self.text_map(tokens).chunk(2, -1)
        memory = 20 * memory[:, None]
        x = 0.1 * self.w_map(whitened) + self.positions + memory
        memory = torch.cat([self.blank.expand_as(memory), memory], 1)
        for layer in self.layers:
            x = layer(x, memory)
        bands = x.unflatten(1, (self.config.bands, -1))
        delta = torch.einsum("pblc,bcw->pblw", bands, self.to_delta).flatten(1, 2).float()
        # How far this face has to go, as a product of phrase and face: attention alone learns that slowly.
        face = self.face_map(whitened.unflatten(1, (2, -1)).mean(2).flatten(1))
        return 0.1 * delta * F.softplus(2 * (face * question).float().sum(-1) + 1, beta=3)[:, None, None]

    def change(self, generator: Generator, w: Tensor, phrases: Sequence[Phrase]) -> Change:
        """One face's Δw, a step for each phrase. w: (layers, w_dim)."""
        whitened = generator.whiten(w).expand(len(phrases), -1, -1)
        offsets = generator.offset(self(whitened, torch.stack([phrase.token for phrase in phrases])))
        return Change(tuple((p.weight * p.gain * offset, p.scope) for p, offset in zip(phrases, offsets, strict=True)))
