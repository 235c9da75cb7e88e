"""The latent method's translations of the training faces, for a small network to copy. They need no labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.inversion.carry_back import carry_back
from facesmith.photo.io import Photo
from facesmith.photo.parser import CROP_SIZE
from facesmith.pixels import to_pixels, to_tensor
from facesmith.training.cache import cached_rows
from facesmith.xploregan.losses import other_clusters
from facesmith.xploregan.sources import Faces
from facesmith.xploregan.translator import XploreGANTranslator

_TARGETS_PER_FACE = 4
_FACES_PER_FILE = 50


@dataclass(frozen=True)
class Teacher:
    translator: XploreGANTranslator
    faces: Faces
    assignments: Tensor
    size: int

    def pairs(self, count: int, folder: Path) -> dict[str, Tensor]:
        """Of `count` faces: their rows (`faces`), `targets` and translated `pixels`. An interrupted run keeps them."""
        files = [self._file(first, count, folder) for first in range(0, count, _FACES_PER_FILE)]
        return {name: torch.cat([file[name] for file in files]) for name in files[0]}

    def parts(self, count: int, folder: Path) -> Tensor:
        """The parser's probabilities for those faces, at a quarter of their size."""

        def parse(start: int, stop: int) -> dict[str, Tensor]:
            parser = self.translator.studio.parser
            logits = parser(self.faces.load(range(start, stop), CROP_SIZE).to(parser.device))[0]
            return {"parts": F.interpolate(logits.softmax(1), self.size // 4, mode="bilinear", antialias=True).half()}

        return cached_rows(folder / f"parts-{count}.safetensors", min(count, len(self.faces)), 8, parse)["parts"]

    def chances(self, pairs: dict[str, Tensor]) -> Tensor:
        """How often to draw each pair: more if its change shows, and if few clusters have its trait."""
        peaks = []
        for faces, pixels in zip(pairs["faces"].split(64), pairs["pixels"].split(64), strict=True):
            change = (to_tensor(pixels.numpy()) - self.faces.load(faces.tolist(), self.size)).abs().amax(1)
            peaks.append(change.flatten(1).quantile(0.995, 1))
        traits = [cluster.traits[0] for cluster in self.translator.clusters]
        sharing = torch.tensor([traits.count(trait) for trait in traits])
        return (0.1 + (torch.cat(peaks) / 0.4).clamp(max=1.5)) / sharing[pairs["targets"]] ** 0.3

    def _file(self, first: int, count: int, folder: Path) -> dict[str, Tensor]:
        stop = min(count, first + _FACES_PER_FILE)
        path = folder / f"faces-{first}-{stop}.safetensors"
        return cached_rows(path, stop - first, 1, lambda row, _: self._translate(first + row))

    def _translate(self, row: int) -> dict[str, Tensor]:
        torch.manual_seed(row)
        face, studio = torch.tensor([row % len(self.faces)]).repeat(_TARGETS_PER_FACE), self.translator.studio
        photo = Photo(to_pixels(self.faces.load(face[:1].tolist(), self.size))[0])
        targets = other_clusters(self.assignments[face], len(self.translator.clusters))
        inverted = studio.invert(studio.finder.aligned(photo), steps=0)
        changes = (self.translator.change(inverted, target) for target in targets.tolist())
        pixels = np.stack([carry_back([(inverted, change)], full=False).pixels for change in changes])
        return {"faces": face, "targets": targets, "pixels": torch.from_numpy(pixels)}
