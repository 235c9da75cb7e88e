"""Training the translation network on discovered clusters."""

import csv
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from facesmith.errors import InputError
from facesmith.hub import read_versioned
from facesmith.pixels import to_tensor
from facesmith.training.loop import Task, TrainConfig
from facesmith.xploregan.discover import INDEX_NAME
from facesmith.xploregan.losses import Batch, Contest, LossWeights, other_clusters
from facesmith.xploregan.networks import Condition, Discriminator, TranslationNetwork
from facesmith.xploregan.sources import open_faces
from facesmith.xploregan.teacher import Teacher
from facesmith.xploregan.translator import XploreGANTranslator

_OVERSTATED = 1.3  # a network that is unsure draws less than it was shown


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(TrainConfig):
    discovery: Path = Path("discovered/dino-k50")
    """A folder that `facesmith discover` wrote. Its faces are the training set."""
    weights: LossWeights = LossWeights()  # noqa: RUF009
    condition: Condition = "statistics"
    """μ and σ, μ alone, the pseudo-label, or one reference image (AdaIN)."""
    size: int = 128
    width: int = 64
    blocks: int = 6
    mlp_depth: int = 7
    mlp_width: int = 256
    residual: bool = False
    """Draw the change instead of the picture."""
    quick: bool = False
    """With `residual`: three changes to the network that let a small one learn in an hour."""
    critic_width: int = 64
    critic_depth: int = 6
    critic_steps: int = 5
    """The discriminator learns at every step, and the generator at one in so many."""
    taught: int = 0
    """Faces that the latent method translates beforehand, each to four clusters, for the network to copy."""
    copying_steps: int = 0
    """The first steps only copy those, at a third of the cost of the whole objective. Raise it with `steps`."""


_PAPER = NetworkConfig(
    output=Path("runs/xploregan"),
    steps=200_000,
    batch_size=32,
    learning_rate=1e-4,
    betas=(0.5, 0.999),
    decay=False,
    precision="no",
    max_gradient_norm=1e6,
    checkpoint_every=2000,
)
_CPU = replace(
    _PAPER,
    steps=11_000,
    batch_size=4,
    learning_rate=1e-3,
    betas=(0.9, 0.99),
    max_gradient_norm=5,
    decay=True,
    checkpoint_every=500,
    weights=LossWeights(adversarial=0.02, classification=0.02, reconstruction=0.5, latent=0.05, teacher=10, parts=1.5),
    width=16,
    blocks=3,
    quick=True,
    weight_decay=0.05,
    mlp_depth=3,
    mlp_width=128,
    residual=True,
    critic_width=16,
    critic_depth=5,
    critic_steps=1,
    taught=1000,
    copying_steps=11_000,
)
PRESETS = {
    "paper": _PAPER,
    "paper-256": replace(_PAPER, size=256),
    "cpu": _CPU,
    "test": replace(_CPU, steps=3, batch_size=2, size=32, width=4, blocks=1, critic_width=4, critic_depth=3, taught=0),
}


class NetworkTask(Task):
    """Train XploreGAN's network. The result is a whole translator."""

    result = XploreGANTranslator

    def __init__(self, config: NetworkConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        record = read_versioned(config.discovery / INDEX_NAME)
        self.translator = XploreGANTranslator.from_pretrained(config.discovery / "model", device=device)
        self.source = record["source"]
        finder = None if record["aligned"] else self.translator.studio.finder
        self.faces = open_faces(record["source"], config.discovery.parent / "cache", finder)
        if self.faces.key != record["faces"]:
            raise InputError(f"{record['source']} has changed since {config.discovery} was written: discover again.")
        with (config.discovery / "assignments.csv").open(encoding="utf-8", newline="") as file:
            self.assignments = torch.tensor([int(row["cluster"]) for row in csv.DictReader(file)])
        statistics = self.translator.statistics
        self.k, dim = statistics.mu.shape
        if config.taught:
            teacher = Teacher(self.translator, self.faces, self.assignments, config.size)
            self.pairs = teacher.pairs(config.taught, config.output / "taught")
            self.parts = teacher.parts(config.taught, config.output / "taught")
            self.chances = teacher.chances(self.pairs)
        self.network = TranslationNetwork(
            self.k, dim, config.size, config.width, config.blocks, config.mlp_depth, config.mlp_width,
            config.condition, config.residual, config.quick,
        )  # fmt: skip
        self.network.condition_on(statistics.mu.cpu(), statistics.sigma.cpu())
        discriminator = Discriminator(self.k, config.size, config.critic_width, config.critic_depth)
        self.model = Contest(self.network, discriminator, config.weights)

    def _batch(self, count: int) -> Batch:
        size, references, aids = self.config.size, None, []
        if self.config.taught:
            rows = torch.multinomial(self.chances, count, replacement=True)
            faces, targets = self.pairs["faces"][rows], self.pairs["targets"][rows]
        else:
            faces = torch.randint(len(self.faces), (count,))
            targets = other_clusters(self.assignments[faces], self.k)
        images = self.faces.load(faces.tolist(), size)
        if self.config.taught:
            taught = images.lerp(to_tensor(self.pairs["pixels"][rows].numpy()), _OVERSTATED).clamp(-1, 1)
            aids = [taught, self.parts[faces].float()]
        if self.config.condition == "image":
            members = torch.multinomial((self.assignments == targets[:, None]).float(), 1)[:, 0]
            references = self.faces.load(members.tolist(), size).to(self.device)
        mirrored = [-1] if torch.rand(()) < 0.5 else []
        images, *aids = (x.flip(mirrored).to(self.device).contiguous() for x in (images, *aids))
        return Batch(images, self.assignments[faces].to(self.device), targets.to(self.device), references, *aids)

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        copying = self.config.taught > 0 and step < self.config.copying_steps
        return dict(model(self._batch(self.config.batch_size), (step + 1) % self.config.critic_steps == 0, copying))

    def record(self) -> dict[str, object]:
        return {"data": self.source, "faces": len(self.faces), "clusters": self.k}

    def save(self, folder: Path) -> None:
        self.translator.network = self.network
        self.translator.save_pretrained(folder)

    def samples(self) -> list[Tensor]:
        """Faces, their translations, and the latent method's if it teaches."""
        batch = self._batch(16)
        rows = [batch.images, self.network(batch.images, batch.targets, batch.references), batch.taught]
        return [row for row in rows if row is not None]
