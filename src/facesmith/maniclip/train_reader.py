"""Training the reader on cached text embeddings."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import trange

from facesmith.hub import cache_folder
from facesmith.image_text import DEFAULT_IMAGE_TEXT, OPENAI_CLIP, TextTower
from facesmith.maniclip.attributes import ATTRIBUTES_FILE, Attribute, load_attributes
from facesmith.maniclip.reader import Reader
from facesmith.maniclip.wording import make_examples
from facesmith.tensor_files import load_tensors, save_tensors
from facesmith.training.loop import Task, TrainConfig


@dataclass(frozen=True, kw_only=True)
class ReaderConfig(TrainConfig):
    attributes: Path = ATTRIBUTES_FILE
    image_text: str = DEFAULT_IMAGE_TEXT
    """A SigLIP or CLIP model: Hub id or folder."""
    variety: int = 3
    """Templates for each piece of wording."""


_CPU = ReaderConfig(
    output=Path("runs/reader"), steps=3000, batch_size=256, learning_rate=2e-3, weight_decay=0.1, checkpoint_every=3000
)
PRESETS = {
    "paper": replace(_CPU, steps=10_000, variety=6, image_text=OPENAI_CLIP),
    "cpu": _CPU,
    "test": replace(_CPU, steps=4, batch_size=8, variety=1, precision="no"),
}


def embed_texts(image_text: str, texts: Sequence[str], config: TrainConfig, device: torch.device) -> Tensor:
    """Embeddings are kept between runs, so new wording costs only its own."""
    model_key = hashlib.sha256(image_text.encode()).hexdigest()[:16]
    path = cache_folder() / "text-embeddings" / f"{model_key}.safetensors"
    known = load_tensors(path) if path.exists() else {}
    if missing := sorted(set(texts) - set(known)):
        tower = TextTower(image_text).to(device)
        with config.autocast(device):
            for start in trange(0, len(missing), 16, desc="texts", mininterval=2):
                chunk = missing[start : start + 16]
                known |= {text: row.clone() for text, row in zip(chunk, tower(chunk).cpu(), strict=True)}
        save_tensors(known, path)
    return torch.stack([known[text] for text in texts]).to(device)


class Phrasebook:
    """The training phrases, their embeddings (phrases, text_dim) and what they ask for (phrases, requests)."""

    def __init__(
        self, attributes: Sequence[Attribute], image_text: str, variety: int, config: TrainConfig, device: torch.device
    ) -> None:
        self.examples = make_examples(attributes, variety)
        self.embeddings = embed_texts(image_text, [example.text for example in self.examples], config, device)
        self.requests = torch.zeros(len(self.examples), 2 * len(attributes), device=device)
        for row, example in zip(self.requests, self.examples, strict=True):
            row[list(example.requests)] = example.degree


class ReaderTask(Task):
    """Train the reader, which tells what a phrase asks for."""

    model: Reader

    def __init__(self, config: ReaderConfig, device: torch.device) -> None:
        self.config = config
        attributes = load_attributes(config.attributes)
        self.book = Phrasebook(attributes, config.image_text, config.variety, config, device)
        self.describes = torch.tensor([example.describes for example in self.book.examples], device=device).float()
        entries = [attribute.entry() for attribute in attributes]
        self.model = Reader(entries, config.image_text, self.book.embeddings.shape[1])

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        rows = torch.randint(len(self.describes), (self.config.batch_size,))
        requests = self.book.requests[rows]
        asked = requests.view(len(rows), -1, 2) > 0
        present, degree = asked.any(-1).float(), requests.amax(1)
        named, removed, describes, degrees = model(self.book.embeddings[rows])
        return {
            "named": F.binary_cross_entropy_with_logits(named, present, reduction="sum") / len(rows),
            "removed": F.binary_cross_entropy_with_logits(removed, asked[..., 1].float(), present, reduction="sum")
            / len(rows),
            "describes": F.binary_cross_entropy_with_logits(describes, self.describes[rows]),
            "degree": 10 * ((degrees - degree).square() * (degree > 0)).mean(),
        }

    def samples(self) -> list[Tensor]:
        """Which attributes (across) are read in phrases from the start of the book to its end (down)."""
        count = len(self.model.config.attributes)
        rows = torch.linspace(0, len(self.describes) - 1, count).long()
        chances = self.model(self.book.embeddings[rows])[0].sigmoid()
        return [F.interpolate(chances.expand(1, 3, -1, -1) * 2 - 1, 512)]
