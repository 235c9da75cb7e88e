"""The decoder of ManiCLIP's official code, so that its checkpoints can be used and compared."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.checkpoints import converting
from facesmith.generators.base import Generator
from facesmith.hub import DEFAULT_HUB_OPTIONS, Network
from facesmith.image_text import OPENAI_CLIP, CachedTexts
from facesmith.inversion.face import Change
from facesmith.maniclip.reader import Phrase
from facesmith.photo.scope import Scope

_TRUNCATION = 0.7  # it reads w before truncation, which then shrinks its Δw too


class OfficialDecoder(Network):
    positions: Tensor
    hub_options = DEFAULT_HUB_OPTIONS
    """For the download of CLIP on first use."""

    @register_to_config
    def __init__(
        self, depth: int = 6, heads: int = 8, width: int = 512, hidden: int = 2048, image_text: str = OPENAI_CLIP
    ) -> None:
        super().__init__()
        self.register_buffer("positions", torch.zeros(14, width))
        self.x_map, self.text_map = (nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(2))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        layer = nn.TransformerDecoderLayer(width, heads, hidden, batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, depth, nn.LayerNorm(width))

    def forward(self, w: Tensor, texts: Tensor) -> Tensor:
        """w: (batch, 512); texts: CLIP's embeddings at their own length (batch, 512) → Δw: (batch, 14, 512)."""
        memory, x = self.text_map(texts), self.x_map(w[:, None] + self.positions)
        return self.decoder(self.norm2(x + self.x_map(x)), self.norm1(memory + self.text_map(memory))[:, None])

    @cached_property
    def _texts(self) -> CachedTexts:
        return CachedTexts(self.config.image_text, self.device, unit=False, hub_options=self.hub_options)

    def preload(self) -> None:
        self._texts.preload()

    def change(self, generator: Generator, w: Tensor, phrases: Sequence[Phrase]) -> Change:
        """Phrases of one weight are decoded as one sentence. Our reader says what they may touch."""
        untruncated, change = generator.w_avg + (w.mean(0, keepdim=True) - generator.w_avg) / _TRUNCATION, Change()
        for weight in dict.fromkeys(phrase.weight for phrase in phrases):
            alike = [phrase for phrase in phrases if phrase.weight == weight]
            delta_w = self(untruncated, self._texts([", ".join(phrase.text for phrase in alike)]))[0]
            change += Change(((_TRUNCATION * weight * delta_w, Scope.union(phrase.scope for phrase in alike)),))
        return change


def convert_official(checkpoint: Mapping[str, Any]) -> OfficialDecoder:
    """Its copy of CLIP was never trained, so it is dropped and OpenAI's is named."""
    with converting("an official ManiCLIP"):
        state = {name.removeprefix("module."): value for name, value in checkpoint["state_dict"].items()}
        state = {name: value for name, value in state.items() if not name.startswith("clip_model.")}
        hidden, width = state["decoder.layers.0.linear1.weight"].shape
        network = OfficialDecoder(sum(name.endswith("linear1.weight") for name in state), width=width, hidden=hidden)
        state["positions"] = state.pop("pos_encoder.pe")[: len(network.positions), 0]
        network.load_state_dict(state)
    return network.eval().requires_grad_(False)
