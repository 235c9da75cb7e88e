"""Fitting the preview head to full renders and to the parser's reading of them."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facesmith.errors import InputError
from facesmith.generators.fetch import DEFAULT_GENERATOR, load_generator
from facesmith.generators.mobile import MobileStyleGAN
from facesmith.generators.preview import PreviewHead
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.hub import BUNDLED
from facesmith.photo.parser import CROP_SIZE, FaceParser
from facesmith.sheets import paint_parts
from facesmith.training.cache import cached_rows
from facesmith.training.latents import random_w
from facesmith.training.loop import Task, TrainConfig
from facesmith.training.parser import parts_loss


@dataclass(frozen=True, kw_only=True)
class PreviewConfig(TrainConfig):
    generator: str = DEFAULT_GENERATOR
    parser: Path = BUNDLED / "parser"
    renders: int = 2000
    """Their features stay in memory, 4 MB each."""


_CPU = PreviewConfig(
    output=Path("runs/preview"), steps=3000, batch_size=8, learning_rate=2e-3, weight_decay=0.05, checkpoint_every=1000
)
PRESETS = {
    "paper": replace(_CPU, steps=40_000, batch_size=32, renders=10_000),
    "cpu": _CPU,
    "test": replace(_CPU, steps=4, batch_size=2, renders=2, precision="no"),
}


class PreviewTask(Task):
    """Train the generator's preview head."""

    def __init__(self, config: PreviewConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        generator = load_generator(config.generator).to(device)
        if not isinstance(generator, MobileStyleGAN):
            raise InputError("Only MobileStyleGAN takes a preview head.")
        parser = FaceParser.from_pretrained(config.parser).to(device)

        def render(start: int, stop: int) -> dict[str, Tensor]:
            w = random_w(generator, stop - start, mixing=0.6)
            with config.autocast(device):
                full = F.avg_pool2d(generator(w), 4).float().clamp(-1, 1)
                parts = parser(F.interpolate(full, CROP_SIZE, mode="bilinear"))[0].float()
                features, styles = generator.late_styles(generator.features(w), w)
            self.features.append(features.to("cpu", torch.bfloat16))
            parts = F.interpolate(parts, PREVIEW_SIZE // 2, mode="bilinear").argmax(1)
            return {"w": w, "styles": styles, "images": F.interpolate(full, PREVIEW_SIZE, mode="area"), "parts": parts}

        self.features: list[Tensor] = []
        self.rows = cached_rows(config.output / f"renders-{config.renders}.safetensors", config.renders, 1, render)
        with config.autocast(device):
            for w in self.rows["w"][len(self.features) :, None].to(device):
                self.features.append(generator.late_styles(generator.features(w), w)[0].to("cpu", torch.bfloat16))
        self.model = PreviewHead(self.features[0].shape[1], self.rows["styles"].shape[1])
        self.model.calibrate(torch.cat(self.features[:32]).float(), self.rows["styles"].float())
        self.model.to(memory_format=torch.channels_last)

    def batch(self) -> list[Tensor]:
        chosen = torch.randint(self.config.renders, (self.config.batch_size,))
        features = torch.cat([self.features[index] for index in chosen])
        styles, images, parts = (self.rows[name][chosen] for name in ("styles", "images", "parts"))
        dtype = torch.bfloat16 if self.config.precision == "bf16" else torch.float32
        return [value.to(self.device) for value in (features.to(dtype), styles.to(dtype), images, parts)]

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        features, styles, images, parts = self.batch()
        drawn, logits = model(features, styles)
        error = drawn - images
        edges = error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()
        return {"pixels": error.abs().mean(), "edges": 0.5 * edges, "parts": 0.1 * parts_loss(logits, parts)}

    def samples(self) -> list[Tensor]:
        features, styles, images, _ = self.batch()
        drawn, logits = self.model(features, styles)
        return [images, drawn, paint_parts(logits)]
