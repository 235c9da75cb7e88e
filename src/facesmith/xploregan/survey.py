"""The passes over the faces that discovery needs. Each is cached, holds no images, and serves every k."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.generators.preview import PreviewRenderer
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.image_text import ImageTower, TextTower
from facesmith.inversion.studio import Studio
from facesmith.photo.parser import CROP_SIZE
from facesmith.training.cache import cached_rows
from facesmith.training.latents import random_w
from facesmith.training.photo_directory import digest
from facesmith.xploregan.features import FeatureSpace
from facesmith.xploregan.naming import CAPTIONS
from facesmith.xploregan.sources import Faces
from facesmith.xploregan.traits import measure_traits

_MOST_MEASURED, _MOST_NAMED = 5000, 600
_BATCH = 16


class Survey:
    def __init__(self, faces: Faces, studio: Studio, space: str, checkpoint: Path | None, cache: Path) -> None:
        self.faces, self.studio, self.cache, self.device = faces, studio, cache, studio.parser.device
        self.space = FeatureSpace(space, checkpoint).to(self.device)
        stat = checkpoint and checkpoint.stat()
        self.space_key = digest(space, stat and (stat.st_size, stat.st_mtime_ns))

    def features(self) -> Tensor:
        """(faces, features)."""
        return self._over_faces("features", self.space_key, len(self.faces), self.space)[1]

    def measures(self) -> tuple[Tensor, Tensor]:
        """A sample of the faces, and their `MEASURES`."""

        def measure(images: Tensor) -> Tensor:
            parts = F.interpolate(self.studio.parser(images)[0], PREVIEW_SIZE // 2, mode="bilinear").softmax(1)
            return measure_traits(F.interpolate(images, PREVIEW_SIZE, mode="bilinear", antialias=True), parts)

        return self._over_faces("measures", "", _MOST_MEASURED, measure)

    def similarities(self, image_text: str) -> tuple[Tensor, Tensor]:
        """A sample of the faces, and their similarities with the captions that name clusters."""
        texts = cached_rows(
            self.cache / f"captions-{digest(image_text, CAPTIONS)}.safetensors",
            1,
            1,
            lambda *_: {"texts": TextTower(image_text)(CAPTIONS)},
        )["texts"]
        tower = ImageTower(image_text, 160).to(self.device)
        sample, embeddings = self._over_faces("embeddings", image_text, _MOST_NAMED, tower)
        return sample, embeddings @ texts.T

    def generated(self, count: int) -> dict[str, Tensor]:
        """Generated faces: their `whitened` w (count, w_dim), `features` and `measures`."""
        renderer = self.studio.renderer

        def draw(start: int, stop: int) -> dict[str, Tensor]:
            w = random_w(renderer.generator, stop - start)
            images, logits = renderer.preview(w)
            return {
                "whitened": renderer.generator.whiten(w[:, 0]),
                "features": self.space(images),
                "measures": measure_traits(images, logits.softmax(1)),
            }

        key = digest(self.space_key, count, cast(PreviewRenderer, renderer).head.feature_scale.tolist())
        return cached_rows(self.cache / f"generated-{key}.safetensors", count, _BATCH // 2, draw)

    def _over_faces(self, name: str, key: str, most: int, work: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        sample = torch.randperm(len(self.faces), generator=torch.Generator().manual_seed(0))[:most].sort().values

        def rows(start: int, stop: int) -> dict[str, Tensor]:
            return {name: work(self.faces.load(sample[start:stop].tolist(), CROP_SIZE).to(self.device))}

        path = self.cache / f"{name}-{digest(self.faces.key, key, len(sample))}.safetensors"
        return sample, cached_rows(path, len(sample), _BATCH, rows)[name]
