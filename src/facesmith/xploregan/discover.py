"""`facesmith discover`: from unlabeled faces to named clusters and a translator for them."""

import csv
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from facesmith.cards import filled_card
from facesmith.checks import check_count
from facesmith.errors import InputError
from facesmith.files import atomic
from facesmith.hub import BUNDLED, write_versioned
from facesmith.image_text import DEFAULT_IMAGE_TEXT
from facesmith.inversion.parts import Parts
from facesmith.inversion.studio import Studio
from facesmith.memory import keep_freed_memory
from facesmith.pixels import to_pixels
from facesmith.xploregan.clustering import centred_ridge, check_enough, fit_pca, kmeans
from facesmith.xploregan.clusters import Statistics
from facesmith.xploregan.features import check_space
from facesmith.xploregan.naming import name_clusters
from facesmith.xploregan.report import write_report
from facesmith.xploregan.sources import open_faces
from facesmith.xploregan.survey import Survey
from facesmith.xploregan.traits import telling_traits
from facesmith.xploregan.translator import EXAMPLES, XploreGANTranslator

INDEX_NAME = "discovery.json"
MOST_CLUSTERS = 500


@dataclass(frozen=True)
class Discovery:
    source: str
    k: int = 50
    space: str = "dino"
    checkpoint: Path | None = None
    labels: str | None = None
    aligned: bool = False
    generated: int = 2000
    image_text: str = DEFAULT_IMAGE_TEXT

    @property
    def name(self) -> str:
        return f"{self.space}-{'labels' if self.labels else f'k{self.k}'}"


@torch.no_grad()
def discover(settings: Discovery, output: Path, device: str | None = None) -> tuple[Path, list[str]]:
    """Write a folder in `output` with the report and the model. Returns it, and why any file was skipped."""
    check_space(settings.space, settings.checkpoint)
    check_count("number of clusters", settings.k, MOST_CLUSTERS, least=2)
    check_count("number of generated faces", settings.generated, 100_000, least=EXAMPLES)
    if output.is_file() or (folder := output / settings.name).exists():
        raise InputError(f"{output if output.is_file() else folder} exists: remove it or choose another output.")
    keep_freed_memory()
    studio = Studio(Parts.load(BUNDLED), device, "float32")
    faces = open_faces(settings.source, output / "cache", None if settings.aligned else studio.finder)
    labels = faces.labels(settings.labels) if settings.labels else []
    names = sorted(set(labels))
    k = check_count("number of different labels", len(names), MOST_CLUSTERS, least=2) if labels else settings.k
    check_enough(len(faces), k, len(faces.skipped))

    survey = Survey(faces, studio, settings.space, settings.checkpoint, output / "cache")
    features = survey.features()
    centre, projection = fit_pca(features)
    points = (features - centre) @ projection
    allow_gpu = studio.device.type == "cuda"
    assignments = (
        torch.tensor([names.index(label) for label in labels]) if labels else kmeans(points, k, allow_gpu=allow_gpu)
    )
    members = [points[assignments == cluster] for cluster in range(k)]
    mu, sigma = torch.stack([m.mean(0) for m in members]), torch.stack([m.std(0, correction=0) for m in members])
    if not labels:
        sample, similarities = survey.similarities(settings.image_text)
        names = name_clusters(points[sample], similarities, mu)

    sample, measures = survey.measures()
    middle, unit = measures.median(0).values, measures.std(0) + 1e-3
    levels = torch.stack(
        [torch.cat([measures[assignments[sample] == c], middle[None]]).quantile(0.5, 0) for c in range(k)]
    )
    generated = survey.generated(settings.generated)
    generated_points = (generated["features"] - centre) @ projection
    state = {
        **{"centre": centre, "projection": projection, "mu": mu, "sigma": sigma},
        **{"levels": levels, "middle": middle, "unit": unit},
        **_fit_latent(studio, generated["whitened"], generated["measures"] / unit, generated_points, points, mu),
    }
    entries: list[dict[str, Any]] = [
        {"name": name, "size": len(inside), "traits": telling_traits((level - middle) / unit)}
        for name, inside, level in zip(names, members, levels, strict=True)
    ]
    statistics = Statistics(entries, settings.space, *projection.shape, generated["whitened"].shape[1])
    statistics.load_state_dict(state)
    nearest = (F.normalize(mu) @ F.normalize(generated_points - generated_points.mean(0)).T).topk(EXAMPLES).indices
    examples = _draw(studio, generated["whitened"][nearest])
    translator = XploreGANTranslator(statistics, examples, lambda: studio, lambda: studio.finder)
    translator.card = filled_card(XploreGANTranslator, {**asdict(settings), "faces": len(faces)})

    with atomic(folder) as scratch:
        translator.save_pretrained(scratch / "model")
        write_report(scratch / "report.html", translator.clusters, faces, assignments, (points - mu[assignments]))
        with (scratch / "assignments.csv").open("w", encoding="utf-8", newline="") as file:
            rows = zip(map(_as_text, faces.names), assignments.tolist(), strict=True)
            csv.writer(file).writerows([("face", "cluster"), *rows])
        source = str(Path(settings.source).resolve()) if Path(settings.source).is_dir() else settings.source
        write_versioned(scratch / INDEX_NAME, {**asdict(settings), "source": source, "faces": faces.key})
    return folder, list(faces.skipped)


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"./{name}" if name.startswith(tuple("=+-@\t\r")) else name


def _fit_latent(
    studio: Studio, whitened: Tensor, measures: Tensor, drawn: Tensor, real: Tensor, mu: Tensor
) -> dict[str, Tensor]:
    """A face's *nearness* to a cluster is its place along that cluster's direction, in standard deviations."""
    axes = F.normalize(mu).T / ((real @ F.normalize(mu).T).std(0) + 1e-6)
    root = studio.renderer.generator.w_root.cpu()  # ridge in W trusts its long axes, which few samples pin down
    slopes = root @ centred_ridge(whitened @ root, torch.cat([measures, drawn @ axes], 1), 60)
    return {"slopes": slopes, "reach": (mu * axes.T).sum(1)}


def _draw(studio: Studio, whitened: Tensor) -> list[list[Image.Image]]:
    """whitened: (clusters, examples, w_dim)."""
    generator = studio.renderer.generator
    w = generator.unwhiten(whitened.to(generator.w_avg))[:, :, None].expand(-1, -1, generator.num_layers, -1)
    return [[Image.fromarray(pixels) for pixels in to_pixels(studio.renderer.preview(row)[0])] for row in w]
