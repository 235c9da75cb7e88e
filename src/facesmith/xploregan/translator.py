"""The translator: a photo and a discovered cluster in, the translated photo out."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from facesmith.cards import bundled_card, read_card
from facesmith.checks import check_count, check_weight
from facesmith.compositing.face_compositor import FaceCompositor
from facesmith.errors import InputError, ModelError
from facesmith.files import atomic
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.hub import BUNDLED, HubOptions, check_device, check_dtype, locate, read_versioned
from facesmith.inversion.carry_back import carry_back, lay_all
from facesmith.inversion.face import Change, Face, Faces, given_faces
from facesmith.inversion.parts import Parts, load_compositor, resolve_detector
from facesmith.inversion.studio import Studio
from facesmith.memory import keep_freed_memory
from facesmith.model_layout import EXAMPLES_NAME, INDEX_NAME
from facesmith.photo.align import Choice, FaceFinder
from facesmith.photo.detectors import load_detector
from facesmith.photo.fields import resize
from facesmith.photo.frame import CROP
from facesmith.photo.io import PhotoSource, read_photo
from facesmith.photo.layer import Layer
from facesmith.photo.parser import FaceParser
from facesmith.photo.portrait import Portrait
from facesmith.photo.scope import Scope
from facesmith.pixels import to_tensor
from facesmith.publishing import Publishable
from facesmith.sheets import sheet
from facesmith.xploregan.clusters import Cluster, Statistics
from facesmith.xploregan.latent import latent_change
from facesmith.xploregan.networks import TranslationNetwork
from facesmith.xploregan.overlay import overlay

Method = Literal["latent", "network"]
Clusters = int | Sequence[int] | Mapping[int, float]
EXAMPLES = 4
MOST_AT_ONCE = 8
_LAYERS = 18  # clusters are fitted in FFHQ-1024's W+, so a face from a smaller generator is inverted again


class XploreGANTranslator(Publishable):
    """Gives the face in a photo what sets a discovered cluster apart. Make one with `from_pretrained`."""

    def __init__(
        self,
        statistics: Statistics,
        examples: Sequence[list[Image.Image]],
        studio: Callable[[], Studio],
        finder: Callable[[], FaceFinder],
        network: TranslationNetwork | None = None,
        directory: Path = BUNDLED,
    ) -> None:
        """`studio` and `finder` are called when first needed: the network needs no generator.

        The network method takes its compositor from the saved model in `directory`.
        """
        self._compositor = cache(lambda: load_compositor(directory).to(self._device))
        self.statistics, self.network, self._studio, self._finder = statistics, network, studio, cache(finder)
        self.clusters = [
            Cluster(index, entry["name"], entry["size"], tuple(entry["traits"]), images)
            for index, (entry, images) in enumerate(zip(statistics.config.clusters, examples, strict=True))
        ]

    @classmethod
    def from_pretrained(
        cls,
        source: str | Path | None = None,
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        generator: str | Path | None = None,
        detector: str | Path | None = None,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
    ) -> Self:
        """The bundled translator, or one from a folder or a Hub id. The options are those of `ManiCLIPEditor`."""
        keep_freed_memory()
        hub_options = HubOptions(cache_dir, token, local_files_only)
        place, folder = check_device(device), BUNDLED if source is None else locate(source, hub_options, revision)
        read_versioned(folder / INDEX_NAME)  # absent after a killed save; the studio would read it only on first use
        precision, statistics = check_dtype(dtype, place), Statistics.from_pretrained(folder, "clusters").to(place)
        network = TranslationNetwork.from_pretrained(folder, "network") if (folder / "network").exists() else None
        try:
            cells = read_photo(folder / EXAMPLES_NAME).pixels.reshape(-1, PREVIEW_SIZE, EXAMPLES, PREVIEW_SIZE, 3)
        except ValueError as error:
            raise ModelError(f"{folder / EXAMPLES_NAME} is missing or damaged.") from error
        detector = resolve_detector(detector, hub_options)
        translator = cls(
            statistics,
            [[Image.fromarray(cell) for cell in row] for row in cells.swapaxes(1, 2)],
            lambda: Studio(Parts.load(folder, generator, hub_options), place, precision, detector),
            lambda: FaceFinder(FaceParser.from_pretrained(folder, "parser").to(place), load_detector(detector)),
            network and network.to(place),
            folder,
        )
        if generator is None:
            translator.card = bundled_card("xploregan") if source is None else read_card(folder)
        return translator

    def preload(self) -> None:
        """Load the networks of every method now instead of on first use."""
        for method in self.methods:
            self.finder(method)
        if self.network:
            self._compositor()

    def _save(self, folder: Path) -> None:
        self.studio.parts.save(folder)
        self.statistics.save_pretrained(folder / "clusters", torch.float16)
        with atomic(folder / EXAMPLES_NAME) as scratch:
            sheet([cluster.examples for cluster in self.clusters], PREVIEW_SIZE).save(scratch, quality=88)
        if self.network:
            self.network.save_pretrained(folder / "network", torch.float16)

    @cached_property
    def studio(self) -> Studio:
        return self._studio()

    def finder(self, method: str) -> FaceFinder:
        return self.studio.finder if method == "latent" else self._finder()

    @property
    def methods(self) -> list[Method]:
        return ["latent", "network"] if self.network else ["latent"]

    @property
    def _device(self) -> torch.device:
        return self.statistics.mu.device

    def invert(self, photo: PhotoSource, *, steps: int | None = None, face: int = 0) -> Face:
        """Find a face and its latent, once for any number of translations. An editor's faces serve as well."""
        return self.studio.invert(self.studio.finder.portrait(photo, face), steps)

    def translate(
        self,
        photo: PhotoSource | Faces,
        cluster: Clusters,
        *,
        method: Method = "latent",
        strength: float = 1.0,
        face: Choice = 0,
        along_with: Change | Callable[[Face], Change] | None = None,
    ) -> Image.Image:
        """The photo at its own size, with its face translated.

        `cluster` is an id, several ids, or a mapping from ids to weights. `face` counts from the largest, or is "all".
        `along_with` adds an editor's `change`; for several faces, pass a function that gives each one's.
        """
        self.check(cluster, method, strength, along_with is not None)
        portraits: Iterable[Portrait] = given_faces(photo, face)
        if not portraits:
            portraits = self.finder(method).portraits(cast(PhotoSource, photo), face, warnings.warn)
        return self.apply(portraits, cluster, method, strength, along_with)

    def apply(
        self,
        portraits: Iterable[Portrait],
        cluster: Clusters,
        method: Method = "latent",
        strength: float = 1.0,
        along_with: Change | Callable[[Face], Change] | None = None,
        full: bool = True,
    ) -> Image.Image:
        """`translate`, for faces that have been found. Unless `full`, the cheap preview draws the latent method."""
        weights = self.check(cluster, method, strength, along_with is not None)
        if method == "network":
            weights = {index: strength * weight for index, weight in weights.items() if strength * weight}
            return lay_all((portrait, self._layers(portrait, weights)) for portrait in portraits).to_image()

        def changed(portrait: Portrait) -> tuple[Face, Change]:
            fits = isinstance(portrait, Face) and len(portrait.w) == _LAYERS
            face = cast(Face, portrait) if fits else self.studio.invert(portrait)
            more = along_with(face) if callable(along_with) else along_with or Change()
            return face, (self.change(face, weights) + more) * strength

        return carry_back(map(changed, portraits), full).to_image()

    def change(self, face: Face, cluster: Clusters) -> Change:
        """The latent method's Δw."""
        weighted = [(self.clusters[index], weight) for index, weight in self.check(cluster).items() if weight]
        return latent_change(self.statistics, face, weighted)

    def translate_aligned(self, images: Tensor, cluster: Clusters) -> Tensor:
        """The network alone, as in the paper, for any aligned image set: (batch, 3, size, size) in [-1, 1]."""
        return self._run(images, self.check(cluster, "network"))

    @torch.no_grad()
    def _run(self, images: Tensor, weights: dict[int, float]) -> Tensor:
        assert self.network is not None
        images = images.to(self._device)
        for index, weight in weights.items():
            reference = (
                to_tensor(np.asarray(self.clusters[index].examples[0])).to(images).expand(len(images), -1, -1, -1)
            )
            targets = torch.full((len(images),), index, device=images.device)
            images = images.lerp(self.network(images, targets, reference), weight)
        return images

    def check(
        self, cluster: Clusters, method: str = "latent", strength: float = 1.0, with_text: bool = False
    ) -> dict[int, float]:
        """The weight of each cluster that is asked for, or an error that says what is wrong with the request."""
        check_weight("strength", strength)
        if method == "network" and not self.network:
            raise InputError("This translator has no trained network: use the latent method, or train/xploregan.py.")
        if method == "network" and with_text:
            raise InputError("A text edit can be combined only with the latent method.")
        if method not in self.methods:
            raise InputError(f"There is no method {method!r}, only {' and '.join(self.methods)}.")
        several = isinstance(cluster, Sequence | Mapping) and not isinstance(cluster, str)
        ids: list[Any] = list(cluster) if several else [cluster]  # type: ignore[arg-type]
        check_count("number of clusters at once", len(ids), MOST_AT_ONCE, least=1)
        return {
            check_count("cluster", index, len(self.clusters) - 1): (
                check_weight(f"weight of cluster {index}", cluster[index]) if isinstance(cluster, Mapping) else 1.0
            )
            for index in ids
        }

    def _layers(self, portrait: Portrait, weights: dict[int, float]) -> list[Layer]:
        assert self.network is not None
        if not weights:
            return []
        old = resize(portrait.canvas.cut(CROP).image, (self.network.config.size,) * 2)
        new = self._run(to_tensor(255 * old), weights)[0].permute(1, 2, 0).cpu().numpy() / 2 + 0.5
        compositor = portrait.compositor if isinstance(portrait, Face) else FaceCompositor(portrait, self._compositor())
        return overlay(portrait, compositor, old, new, Scope.union(self.clusters[index].scope for index in weights))
