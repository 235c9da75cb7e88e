"""Latents that users supply or save: their validation, their files, and the scope of a bare Δw."""

import os
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor

from facesmith.errors import InputError
from facesmith.files import atomic
from facesmith.generators.base import Generator
from facesmith.inversion.face import Change, Face
from facesmith.photo.parser import Part
from facesmith.photo.regions import FACE
from facesmith.photo.scope import Scope
from facesmith.pipelines.latent_paths import check_latent_path
from facesmith.tensor_files import load_tensors, save_tensors

LatentSource = Tensor | np.ndarray | os.PathLike[str]

_DEFAULT_SCOPE = Scope.named(
    [
        "hair_colour",
        "lip_colour",
        "iris",
        "skin",
        "brows",
        "eyes",
        "nose",
        "cheeks",
        "mouth",
        "beard",
        "motion",
        "outline",
    ]
)
# Areas, in the parser's pixels.
_MIN_GLASSES_CHANGE, _MIN_HAT_CHANGE, _MIN_FRINGE_CHANGE, _MIN_HAIR_CHANGE = 300, 1000, 1000, 2000


def load_latent(path: Path) -> Tensor:
    """The only array of a file. Pickles are never loaded."""
    check_latent_path(path)
    try:
        if path.suffix.lower() == ".npy":
            return torch.from_numpy(np.load(path, allow_pickle=False).astype(np.float32))
        tensors = list(load_tensors(path).values())
    except (OSError, ValueError, TypeError, EOFError, AttributeError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or f"it is missing, or is not a numeric {path.suffix} file"
        raise InputError(f"Could not read {path.name}: {reason}.") from error
    if len(tensors) != 1:
        raise InputError(f"A latent file must hold one tensor, and {path.name} holds {len(tensors)}.")
    return tensors[0]


def save_latent(name: str, latent: Tensor, path: Path) -> None:
    """`name` is the tensor's key in a .safetensors file."""
    latent = latent.cpu().contiguous()
    if path.suffix.lower() == ".safetensors":
        save_tensors({name: latent}, path)
    else:
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.save(file, latent.numpy())


def to_latent(name: str, source: LatentSource | str, generator: Generator) -> Tensor:
    """A (layers, w_dim) copy on the generator's device. A batch of one is squeezed, and a single w is repeated."""
    if isinstance(source, str | os.PathLike):
        source = load_latent(Path(source))
    if isinstance(source, np.ndarray) and source.dtype.kind == "f":
        source = torch.from_numpy(source.astype(np.float32))
    if not isinstance(source, Tensor) or not source.is_floating_point():
        raise InputError(f"`{name}` must be a floating-point tensor or array, or the path of its file.")
    shape = generator.num_layers, generator.w_dim
    if source.shape not in (shape, (1, *shape), shape[1:], (1, shape[1])):
        raise InputError(f"`{name}` must have the shape {shape} or ({shape[1]},), not {tuple(source.shape)}.")
    if not source.isfinite().all():
        raise InputError(f"`{name}` contains NaN or infinite values.")
    return source.detach().to(generator.w_avg.device, torch.float32).reshape(-1, shape[1]).expand(shape).clone()


def infer_change(face: Face, delta_w: Tensor) -> Change:
    """`delta_w`, scoped to the face and to the hair, glasses or hat if their area changes. Never to skin tone."""
    before, after = face.renders.preview.parts[0], face.renders.render_preview(delta_w).parts[0]
    difference, scope = after - before, _DEFAULT_SCOPE
    on_face = torch.maximum(before[FACE].sum(0), after[FACE].sum(0))
    for area_change, threshold, part_scope, removal_scope in (
        (difference[Part.GLASSES], _MIN_GLASSES_CHANGE, Scope.GLASSES, Scope.BARE_EYES),
        (difference[Part.HAT], _MIN_HAT_CHANGE, Scope.HAT, Scope.BARE_HEAD),
        (difference[Part.HAIR] * on_face, _MIN_FRINGE_CHANGE, Scope.FRINGE, Scope(0)),
        (difference[Part.HAIR] * (1 - on_face), _MIN_HAIR_CHANGE, Scope.HAIR_SHAPE | Scope.HAIR_TEXTURE, Scope(0)),
    ):
        if area_change.abs().sum() > threshold:
            scope |= part_scope | (removal_scope if area_change.sum() < -threshold else Scope(0))
    return Change(((delta_w, scope),))
