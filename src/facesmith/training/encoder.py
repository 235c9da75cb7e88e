"""Training the encoder: first on previews whose w is known, then also on real faces through the preview."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from facesmith.generators.fetch import DEFAULT_GENERATOR, load_generator
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.hub import BUNDLED
from facesmith.inversion.encoder import Encoder
from facesmith.inversion.parts import make_renderer
from facesmith.inversion.refine import Likeness
from facesmith.photo.parser import CROP_SIZE, FaceParser
from facesmith.pixels import to_pixels
from facesmith.training import augmentation as augment
from facesmith.training.cache import cached_rows
from facesmith.training.data import RealFaces
from facesmith.training.latents import random_w
from facesmith.training.loop import Task, TrainConfig
from facesmith.training.perceptual import DEFAULT_VGG, VGGFeatures, get_feature_distance
from facesmith.training.tensor_data import load_faces, sample_rows
from facesmith.utils.filters import resize


@dataclass(frozen=True, kw_only=True)
class EncoderConfig(TrainConfig):
    data: tuple[str, ...] = ("bitmind/ffhq-256",)
    """Hub ids or folders of FFHQ-aligned faces in a column `image`, or folders of photos."""
    max_images: int = 12_000
    """They stay on the device, 0.15 MB each."""
    generator: str = DEFAULT_GENERATOR
    parser: Path = BUNDLED / "parser"
    preview: Path = BUNDLED / "preview"
    width: int = 64
    hidden: int = 384
    bands: int = 3
    refine_steps: int = 3
    """How many optimization steps the trained encoder takes by default after its prediction."""
    pretrained: str | None = "microsoft/resnet-18"
    vgg: str | None = None
    """A VGG-16 for a perceptual loss: a Hub id or a directory."""
    previews: int = 7000
    """Generated faces with known w."""
    regression_steps: int = 600
    """The first steps see only those, four batches at a time; they cost a sixth as much for each face."""


_CPU = EncoderConfig(output=Path("runs/encoder"), steps=1100, batch_size=8, learning_rate=7e-4, weight_decay=0.05)
PRESETS = {
    "paper": replace(
        _CPU, steps=200_000, regression_steps=10_000, previews=200_000, checkpoint_every=5000, max_images=70_000
    ),
    "gpu": replace(
        _CPU,
        steps=2200,
        batch_size=96,
        optimizer="muon",
        learning_rate=1e-3,
        warmup_steps=100,
        checkpoint_every=1000,
        log_every=50,
        max_images=70_000,
        hidden=768,
        bands=6,
        refine_steps=0,
        vgg=DEFAULT_VGG,
        previews=48_000,
        regression_steps=400,
    ),
    "cpu": _CPU,
    "test": replace(
        _CPU, steps=2, batch_size=2, regression_steps=1, previews=4, width=8, pretrained=None, precision="no"
    ),
}


class EncoderTask(Task):
    """Train the inversion encoder."""

    def __init__(self, config: EncoderConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.real = load_faces(RealFaces(config.data), CROP_SIZE, config.max_images, device)
        self.generator = load_generator(config.generator)
        self.parser = FaceParser.from_pretrained(config.parser).to(device)
        self.renderer = make_renderer(self.generator, config.preview, self.parser).to(device)
        self.vgg = VGGFeatures(config.vgg).to(device) if config.vgg else None
        path = config.output / f"previews-{config.previews}.safetensors"
        known = cached_rows(path, config.previews, 2 if device.type == "cpu" else 256, self._draw)
        self.known = {name: rows.to(device) for name, rows in known.items()}
        self.model = Encoder(config.width, config.hidden, config.bands, refine_steps=config.refine_steps)
        self.model.to(memory_format=torch.channels_last)
        if config.pretrained:
            self.model.trunk.start_from(config.pretrained)

    def _draw(self, start: int, stop: int) -> dict[str, Tensor]:
        w = random_w(self.generator, stop - start)
        with self.config.autocast(self.device):
            images = self.renderer.preview(w)[0]
        return {"whitened": self.generator.whiten(w[:, :1]), "pixels": torch.from_numpy(to_pixels(images))}

    def _sample_real(self) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            images = sample_rows(self.real, self.config.batch_size)
            images = augment.transform(images, augment.sample_affine(images, (0.92, 1.06), 5, 0.04))
            return 2 * augment.shift_tones(images, 0.8, monochrome=0.02) - 1

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        regressing = step < self.config.regression_steps
        count = self.config.batch_size * (4 if regressing else 1)
        rows = torch.randint(self.config.previews, (count,), device=self.device)
        known = 2 * augment.shift_tones(self.known["pixels"][rows].permute(0, 3, 1, 2) / 255, 0.2) - 1
        truth = self.known["whitened"][rows]
        if regressing:
            return {"w": self._w_loss(model(known), truth)}
        large = self._sample_real()
        real = resize(large, (PREVIEW_SIZE,) * 2)
        with torch.no_grad():
            parts = resize(self.parser(large)[0].float(), (PREVIEW_SIZE // 2,) * 2).softmax(1)
        # Photos are sharper than the resampled training images, so the input's sharpness varies.
        sharpened = torch.lerp(
            resize(resize(real, (PREVIEW_SIZE // 2,) * 2), real.shape), real, augment.sample_uniform(real, 0.6, 1.6)
        )
        found, whitened = model(torch.cat([known, sharpened])).chunk(2)
        previews, logits = self.renderer.preview(self.generator.unwhiten(whitened))
        likeness = Likeness(self.parser, real, parts)
        losses = likeness(previews, logits)
        if self.vgg:
            drawn, expected = (self.vgg(images / 2 + 0.5) for images in (previews, real))
            losses["perceptual"] = 2 * get_feature_distance(drawn, expected, likeness.weights)
        # Near the mean and near W, a latent stays editable.
        prior = 0.05 * whitened.square().mean() + 0.1 * whitened.var(1).mean()
        return {**losses, "prior": prior, "w": 0.5 * self._w_loss(found, truth)}

    def _w_loss(self, found: Tensor, truth: Tensor) -> Tensor:
        """In W itself, whose long axes are the ones that show, and whitened, for the rest."""
        return 2 * self.generator.offset(found - truth).square().mean() + 0.5 * (found - truth).square().mean()

    def samples(self) -> list[Tensor]:
        real = resize(self._sample_real()[:12], (PREVIEW_SIZE,) * 2)
        return [real, self.renderer.preview(self.generator.unwhiten(self.model(real)))[0]]
