"""The image-text model: SigLIP or CLIP, by name. Editing loads only the text tower."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from facesmith.errors import ModelError
from facesmith.hub import DEFAULT_HUB_OPTIONS, HubOptions, fetching

DEFAULT_IMAGE_TEXT = "google/siglip-base-patch16-224"
OPENAI_CLIP = "openai/clip-vit-base-patch32"
_REMEMBERED_TEXTS = 1024
_TOWERS = {
    "siglip": {"text": "SiglipTextModel", "image": "SiglipVisionModel"},
    "clip": {"text": "CLIPTextModelWithProjection", "image": "CLIPVisionModelWithProjection"},
}


def _load(load_pretrained: Callable[..., Any], name: str, hub_options: HubOptions, **options: object) -> Any:
    """From the cache if it is there: the Hub is asked only on first use."""
    logging = transformers.logging
    verbosity, hook = (
        logging.get_verbosity(),
        logging.set_tqdm_hook(lambda bar, a, k: bar(*a, **{**k, "disable": True})),
    )
    logging.set_verbosity_error()  # it would list every weight of the other tower as unused
    try:
        with suppress(OSError, ValueError, TypeError):
            return load_pretrained(name, **asdict(replace(hub_options, local_files_only=True)), **options)
        with fetching(name):
            return load_pretrained(name, **asdict(hub_options), **options)
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _load_tokenizer(name: str, **options: object) -> Any:
    """Without its vocabulary files, CLIP's tokenizer does not raise but maps every word to the same token."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise FileNotFoundError("the vocabulary files of its tokenizer are missing.")
    return tokenizer


def _load_tower(name: str, tower: str, hub_options: HubOptions = DEFAULT_HUB_OPTIONS) -> tuple[Any, bool]:
    """The tower, and whether it is SigLIP's."""
    config = _load(transformers.AutoConfig.from_pretrained, name, hub_options)
    if (kind := config.model_type) not in _TOWERS:
        raise ModelError(f"{name} is a {kind} model; the image-text model must be SigLIP or CLIP.")
    options = {"projection_dim": config.projection_dim} if kind == "clip" else {}
    model = _load(
        getattr(transformers, _TOWERS[kind][tower]).from_pretrained, name, hub_options, dtype=torch.float32, **options
    )
    return model.eval().requires_grad_(False), kind == "siglip"


class TextTower(nn.Module):
    def __init__(self, name: str, hub_options: HubOptions = DEFAULT_HUB_OPTIONS) -> None:
        super().__init__()
        self.model, self.siglip = _load_tower(name, "text", hub_options)
        self.tokenizer = _load(_load_tokenizer, name, hub_options)

    @torch.no_grad()
    def forward(self, texts: Sequence[str], unit: bool = True) -> Tensor:
        """(texts, text_dim). SigLIP was trained on text padded to full length, with no mask."""
        tokens = self.tokenizer(
            list(texts), padding="max_length" if self.siglip else True, truncation=True, return_tensors="pt"
        )
        output = self.model(input_ids=tokens.input_ids.to(self.model.device))
        embeddings = (output.pooler_output if self.siglip else output.text_embeds).float()
        return F.normalize(embeddings, dim=-1) if unit else embeddings


class CachedTexts:
    """A text tower that is loaded when first needed, and remembers its latest texts. Threads may share it."""

    def __init__(
        self, name: str, device: torch.device, unit: bool = True, hub_options: HubOptions = DEFAULT_HUB_OPTIONS
    ) -> None:
        self._tower, self._unit = cache(lambda: TextTower(name, hub_options).to(device)), unit
        self._known: dict[str, Tensor] = {}
        self._lock = threading.Lock()

    def preload(self) -> None:
        self._tower()

    def unload(self) -> None:
        """Give back the tower's memory until a new text needs it."""
        self._tower.cache_clear()

    def __call__(self, texts: Sequence[str]) -> Tensor:
        with self._lock:
            if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
                self._known.update(zip(new, self._tower()(new, self._unit), strict=True))
            embeddings = torch.stack([self._known[text] for text in texts])
            for text in list(self._known)[:-_REMEMBERED_TEXTS]:
                del self._known[text]
        return embeddings


class ImageTower(nn.Module):
    def __init__(self, name: str, size: int | None = None) -> None:
        """`size` below the model's own costs less: its position embeddings are interpolated."""
        super().__init__()
        self.model, self.siglip = _load_tower(name, "image")
        self.size = size or self.model.config.image_size

    def forward(self, images: Tensor) -> Tensor:
        """Unit vectors (batch, text_dim), with gradients."""
        pixels = F.interpolate(images, self.size, mode="bilinear", antialias=images.shape[-1] > self.size)
        if not self.siglip:
            constants = transformers.utils.constants
            mean, std = pixels.new_tensor([constants.OPENAI_CLIP_MEAN, constants.OPENAI_CLIP_STD])[..., None, None]
            pixels = (pixels / 2 + 0.5 - mean) / std
        output = self.model(pixel_values=pixels.to(self.model.dtype), interpolate_pos_encoding=True)
        return F.normalize((output.pooler_output if self.siglip else output.image_embeds).float(), dim=-1)
