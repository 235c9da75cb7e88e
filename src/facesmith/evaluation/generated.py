"""ManiCLIP's own evaluation (section 4.1): fixed latents, each edited with one test caption."""

from collections import defaultdict
from collections.abc import Callable
from statistics import mean

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from facesmith.errors import InputError
from facesmith.evaluation.baseline import Optimizer
from facesmith.evaluation.bench import Bench
from facesmith.evaluation.captions import asked_for
from facesmith.evaluation.inception import Inception
from facesmith.evaluation.judge import Look
from facesmith.evaluation.options import PaperOptions
from facesmith.inversion.face import Face
from facesmith.irse import load_arcface
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.pixels import to_pixels
from facesmith.tables import table
from facesmith.training.data import load_split, stack_images

_SIZE, _MOST_REAL, _SHOWN = 256, 5000, 24


def frechet_distance(one: Tensor, other: Tensor) -> float:
    """Between Gaussians fitted to two sets of features (n, features).

    The trace of the root of the covariances' product is the nuclear norm of the product of their factors.
    """
    centred = [(x.double() - x.double().mean(0)) / (len(x) - 1) ** 0.5 for x in (one, other)]
    first, second = (torch.linalg.qr(x, "r").R for x in centred)
    spread = first.square().sum() + second.square().sum() - 2 * torch.linalg.matrix_norm(first @ second.T, "nuc")
    return float((one.mean(0) - other.mean(0)).square().sum() + spread)


def attribute_scores(caption: str, before: Look, after: Look) -> dict[str, list[bool]]:
    """Acc's target is the face's own labels, changed as the caption says. Success counts only what it lacked."""
    old, new = before.attributes, after.attributes
    stated, ruled_out = asked_for(caption, list(old))
    return {
        "Acc": [new[name] == state for name, state in (old | ruled_out | stated).items()],
        "Success": [new[name] == state for name, state in stated.items() if old[name] != state],
        "Preserved": [new[name] == state for name, state in old.items() if name not in stated | ruled_out],
    }


def _methods(editor: ManiCLIPEditor, optimize: int) -> dict[str, Callable[[Face, str], Image.Image]]:
    def render(w: Tensor) -> Image.Image:
        return Image.fromarray(to_pixels(editor.studio.renderer.generator(w[None]))[0])

    def rendered(face: Face, text: str) -> Image.Image:
        return render(face.w + sum(delta_w for delta_w, _ in editor.change(face, editor.read(text)).steps))

    methods: dict[str, Callable[[Face, str], Image.Image]] = {
        "no-op": lambda face, _: face.image,
        "rendered, as in the paper": rendered,
        "carried back, as in an edit": lambda face, text: editor.apply(face, editor.read(text)),
    }
    if optimize:
        optimizer = Optimizer(editor, optimize)
        methods[f"optimized for {optimize} steps"] = lambda face, text: render(face.w + optimizer(face.w, text))
    return methods


@torch.no_grad()
def evaluate_generated(
    editor: ManiCLIPEditor, bench: Bench, captions: dict[int, str], real: str, options: PaperOptions
) -> tuple[str, list[str], list[list[Image.Image]]]:
    """captions: by seed. real: a data set of aligned faces. Returns the table, its methods and the first pictures."""
    describe = Inception(options.inception) if options.inception else bench.probes.embed
    arcface = load_arcface(options.identity) if options.identity else None
    methods, unjudged, unread = _methods(editor, options.optimize), 0, 0
    rows: list[list[Image.Image]] = []
    features: dict[str, list[Tensor]] = defaultdict(list)
    scores: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in methods}
    for seed, caption in tqdm(captions.items(), unit="face"):
        face = editor.sample(seed)
        try:
            sitting = bench.seat(face)
        except InputError:
            unjudged += 1
            continue
        try:
            images = [method(face, caption) for method in methods.values()]
        except InputError:  # a caption that is not understood has failed
            images, unread = [face.image] * len(methods), unread + 1
        small = stack_images(images, _SIZE)
        for index, (name, image, described) in enumerate(zip(methods, images, describe(small), strict=True)):
            look = sitting.look(bench.crop(face, image)) if index else sitting.original
            features[name].append(described)
            scores[name]["Identity distance"].append(float(np.linalg.norm(look.identity - sitting.original.identity)))
            for measure, met in attribute_scores(caption, sitting.original, look).items():
                scores[name][measure] += met
        if arcface:
            for name, similarity in zip(methods, (identities := arcface(small)) @ identities[0], strict=True):
                scores[name]["ID (ArcFace)"].append(similarity.item())
        if len(rows) < _SHOWN:
            rows.append([Image.fromarray(pixels) for pixels in to_pixels(small)])
    if (judged := len(captions) - unjudged) < 2:
        raise InputError("The Fréchet distance needs at least two faces that the judge can see.")

    data = load_split(real, "train", download_limit=_MOST_REAL)
    data = data.select(range(min(len(data), _MOST_REAL, max(500, judged))))
    reference = torch.cat([describe(stack_images(batch["image"], _SIZE)) for batch in data.iter(16)])
    measures = list(scores["no-op"])
    lines = [
        [name, f"{frechet_distance(torch.stack(features[name]), reference):.1f}"]
        + [f"{mean(values):.3f}" if (values := scores[name][measure]) else "–" for measure in measures]
        for name in methods
    ]
    header = ["Method", "FID" if options.inception else "Fréchet distance (DINOv2, not FID)", *measures]
    note = f"{judged} generated faces against {len(data)} real ones. The judge found no face in {unjudged} more"
    return f"{table(header, lines)}\n{note}, and {unread} captions were refused.\n", list(methods), rows
