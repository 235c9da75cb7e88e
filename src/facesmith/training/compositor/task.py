"""The training task of the compositor, and its presets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from facesmith.compositing.inputs import IMAGE_SIZE, Material, concatenate_inputs
from facesmith.compositing.priors import Priors, blend_priors, compute_priors, run_compositor
from facesmith.generators.fetch import DEFAULT_GENERATOR, load_generator
from facesmith.hub import BUNDLED
from facesmith.image_text import TextTower
from facesmith.inversion.encoder import Encoder
from facesmith.maniclip.decoder import Decoder
from facesmith.maniclip.reader import Phrase, Reader
from facesmith.models.compositor import Compositor
from facesmith.photo.parser import CROP_SIZE, FaceParser
from facesmith.tensor_files import load_tensors, save_tensors
from facesmith.training.augmentation import make_background_bank
from facesmith.training.cache import cached_rows
from facesmith.training.compositor.discriminator import Discriminator
from facesmith.training.compositor.losses import Batch, CompositorObjective
from facesmith.training.compositor.pools import GENERATED_REQUESTS, REAL_REQUESTS, PoolBuilder, Rows
from facesmith.training.compositor.samples import Sampler, Samples
from facesmith.training.data import RealFaces
from facesmith.training.loop import Task, TrainConfig
from facesmith.training.perceptual import DEFAULT_VGG, VGGFeatures
from facesmith.training.tensor_data import load_faces

DISCRIMINATOR_NAME = "discriminator.safetensors"
# Of a batch: recolored photos, uncovered photos, generated pairs, color edits and shape edits.
_SHARES = (0.27, 0.28, 0.14, 0.15, 0.16)
_CALIBRATION_INTERVAL = 25
_AVERAGE_DECAY = 0.996


@dataclass(frozen=True, kw_only=True)
class CompositorConfig(TrainConfig):
    data: tuple[str, ...] = ("eurecom-ds/celeba_hq_mask",)
    """Hub ids or folders of aligned faces in a column `image`, or folders of photos. 448 px or more is best."""
    max_images: int = 2000
    """They stay on the device, 1.9 MB each."""
    edits: int = 600
    """Edits of those faces, 2.3 MB each."""
    pairs: int = 600
    """Edits of generated faces, 2.9 MB each."""
    backgrounds: int = 256
    window: int = 256
    """The side of the random window that a step trains on: a multiple of 32, up to 448."""
    widths: tuple[int, ...] = (48, 64, 128, 192, 256)
    discriminator_width: int = 32
    adversarial_weight: float = 0.7
    """The size of the adversarial gradient, relative to that of the reconstruction losses."""
    adversarial_start: int = 300
    """The step at which the adversarial loss starts. It reaches its weight at twice that."""
    start_from: Path | None = None
    """A compositor's directory, to train it further, with its discriminator if that is there."""
    vgg: str = DEFAULT_VGG
    generator: str = DEFAULT_GENERATOR
    parser: Path = BUNDLED / "parser"
    encoder: Path = BUNDLED / "encoder"
    reader: Path = BUNDLED / "reader"
    decoder: Path = BUNDLED / "decoder"


_CPU = CompositorConfig(
    output=Path("runs/compositor"),
    steps=5000,
    batch_size=5,
    optimizer="muon",
    learning_rate=1e-3,
    weight_decay=0.02,
    warmup_steps=100,
    max_gradient_norm=100,
    checkpoint_every=100,
)
PRESETS = {
    "gpu": replace(
        _CPU,
        steps=8900,
        batch_size=32,
        checkpoint_every=1000,
        log_every=25,
        max_images=8000,
        edits=3200,
        pairs=3200,
        backgrounds=2048,
        window=416,
    ),
    "cpu": _CPU,
    "test": replace(
        _CPU,
        steps=2,
        warmup_steps=1,
        edits=1,
        pairs=1,
        backgrounds=2,
        window=192,
        widths=(8, 8, 8, 8, 32),
        discriminator_width=2,
        adversarial_start=0,
        precision="no",
    ),
}


class CompositorTask(Task):
    """Train the compositor."""

    model: CompositorObjective
    result = Compositor

    def __init__(self, config: CompositorConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.vgg = VGGFeatures(config.vgg).to(device)
        with torch.no_grad():
            self.sampler = self._build_sampler()
        start = config.start_from
        compositor = Compositor.from_pretrained(start).requires_grad_() if start else Compositor(config.widths)
        discriminator = Discriminator(config.discriminator_width, self.vgg.widths[2:])
        if start and (start / DISCRIMINATOR_NAME).exists():
            discriminator.load_state_dict(load_tensors(start / DISCRIMINATOR_NAME))
        self.model = CompositorObjective(compositor, discriminator)
        self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _read_requests(self) -> dict[str, Phrase]:
        reader, texts = (
            Reader.from_pretrained(self.config.reader).to(self.device),
            [*GENERATED_REQUESTS | REAL_REQUESTS],
        )
        embeddings = cached_rows(
            self.config.output / "requests.safetensors",
            len(texts),
            len(texts),
            lambda *_: {"embeddings": TextTower(reader.config.image_text)(texts)},
        )["embeddings"].to(self.device)
        return {text: reader.read([(text, 1.0)], row[None])[0] for text, row in zip(texts, embeddings, strict=True)}

    def _build_sampler(self) -> Sampler:
        config, device = self.config, self.device
        builder = PoolBuilder(
            load_generator(config.generator).to(device),
            Encoder.from_pretrained(config.encoder).to(device),
            FaceParser.from_pretrained(config.parser).to(device),
            Decoder.from_pretrained(config.decoder).to(device),
            self._read_requests(),
            partial(config.autocast, device),
        )
        images = load_faces(RealFaces(config.data), IMAGE_SIZE, config.max_images, device)
        photos = self._fill_pool(
            "photos", len(images), lambda start, stop: builder.describe_photos(images[start:stop] / 255)
        )
        hair, hat, glasses = (
            x.sum((1, 2), dtype=torch.float32) / (255 * CROP_SIZE**2)
            for x in (photos["layout"][:, Material.HAIR], photos["layout"][:, Material.HAT], photos["glasses"][:, 0])
        )
        suitability = {"short hair": hair, "no hat": hat, "no eyeglasses": glasses, "eyeglasses": glasses < 0.002}
        suitability |= dict.fromkeys(["long hair", "bald", "a beard", "no beard"], (1 - hair) ** 8)

        def edit_photos(start: int, stop: int) -> Rows:
            request = _choose_request(REAL_REQUESTS, start / config.edits)
            frequencies = suitability.get(request, torch.ones_like(hair)) + 1e-5
            return builder.edit_photos(images[torch.multinomial(frequencies, stop - start, True)] / 255, request)

        def make_pairs(start: int, stop: int) -> Rows:
            return builder.make_generated_pairs(stop - start, _choose_request(GENERATED_REQUESTS, start / config.pairs))

        edits, pairs = (
            self._fill_pool("edits", config.edits, edit_photos),
            self._fill_pool("pairs", config.pairs, make_pairs),
        )
        return Sampler({"photo": images, **photos}, edits, pairs, make_background_bank(images, config.backgrounds))

    def _fill_pool(self, name: str, count: int, make: Callable[[int, int], Rows]) -> Rows:
        """A CPU caches the pool on disk. A GPU renders it faster than it would read it."""
        if self.device.type == "cpu":
            return cached_rows(self.config.output / f"{name}-{count}.safetensors", count, 1, make)
        chunks = [make(start, min(count, start + 64)) for start in range(0, count, 64)]
        return {key: torch.cat([chunk.pop(key) for chunk in chunks]) for key in list(chunks[0])}

    @torch.no_grad()
    def sample_batch(self, window: int) -> Batch:
        with torch.autocast(self.device.type, enabled=False):
            sampler, counts = self.sampler, [max(1, round(share * self.config.batch_size)) for share in _SHARES]
            recolored = sampler.sample_recolored(counts[0])
            supervised = [recolored, sampler.sample_uncovered(counts[1]), sampler.sample_generated(counts[2])]
            color_edits = sampler.sample_color_edits(counts[3], recolored.inputs.colors[:, 3:, :1, :1])
            groups: list[Samples] = [*supervised, color_edits, sampler.sample_shape_edits(counts[4])]
            top, left = torch.randint((IMAGE_SIZE - window) // 2 + 1, (2,)).tolist()
            rows, columns = slice(top, top + window // 2), slice(left, left + window // 2)
            pixels = ..., slice(2 * top, 2 * top + window), slice(2 * left, 2 * left + window)
            inputs = [group.inputs.crop(rows, columns) for group in groups]
            priors = Priors._make(torch.cat(column) for column in zip(*map(compute_priors, inputs), strict=True))
            target, batch_inputs = torch.cat([group.target[pixels] for group in supervised]), concatenate_inputs(inputs)
            target = torch.lerp(batch_inputs.photo[: len(target)], target, priors.edit_mask[: len(target)])
            noise, synthetic = torch.cat([x.noise[pixels] for x in groups]), torch.cat([x.synthetic for x in groups])
            return Batch(batch_inputs, priors, noise, synthetic, target)

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        config = self.config
        weight = config.adversarial_weight * min(1, max(0, (step + 1) / max(1, config.adversarial_start) - 1))
        return model(self.sample_batch(config.window), self.vgg, weight, step % _CALIBRATION_INTERVAL == 0)

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        discriminator = {"betas": (0.3, 0.99), "rate_factor": 0.4, "weight_decay": 0.0, "orthogonalize": False}
        return [
            {"params": list(self.model.compositor.parameters())},
            {"params": list(self.model.discriminator.parameters()), **discriminator},
        ]

    def finish_step(self, step: int) -> None:
        update_average = get_ema_multi_avg_fn(min(_AVERAGE_DECAY, step / (step + 6)))
        update_average(*(list(network.parameters()) for network in (self.model.average, self.model.compositor)), None)

    def save(self, folder: Path) -> None:
        self.model.average.save_pretrained(folder, torch.float16)
        state = {name: value.half().cpu().contiguous() for name, value in self.model.discriminator.state_dict().items()}
        save_tensors(state, folder / DISCRIMINATOR_NAME)

    def samples(self) -> list[Tensor]:
        """Columns of photo, prior, result, and the target or else the edited render."""
        batch = self.sample_batch(IMAGE_SIZE)
        result = run_compositor(self.model.average, batch.inputs, batch.priors, batch.noise)
        reference = torch.cat([batch.target, batch.inputs.after[len(batch.target) :]])
        prior = blend_priors(batch.inputs.photo, batch.priors).images
        stride = max(1, len(reference) // 10)
        return [2 * x[::stride] - 1 for x in (batch.inputs.photo, prior, result.images, reference)]


def _choose_request(frequencies: Mapping[str, int], position: float) -> str:
    """The request at `position`, from 0 to 1, of a list in which each is repeated by its frequency."""
    requests = [request for request, count in frequencies.items() for _ in range(count)]
    return requests[int(position * len(requests))]
