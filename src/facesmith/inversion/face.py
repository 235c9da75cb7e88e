"""A face that is ready to edit, and a change to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from facesmith.compositing.colors import ColorTarget
from facesmith.compositing.face_compositor import FaceCompositor
from facesmith.errors import InputError
from facesmith.inversion.views import Renders
from facesmith.photo.portrait import Portrait
from facesmith.photo.scope import Scope


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Face(Portrait):
    """A photo, where its face is, and that face's latent. Edits leave it as it is, so it serves any number of them."""

    w: Tensor
    """(layers, w_dim)."""
    renders: Renders
    compositor: FaceCompositor


@dataclass(frozen=True, eq=False)
class Change:
    """Offsets for one face's w, each with what it may touch. Changes add up and scale."""

    steps: tuple[tuple[Tensor, Scope], ...] = ()
    colors: tuple[ColorTarget, ...] = ()
    """Each takes precedence over the color that `steps` would give its part."""

    def __add__(self, other: "Change") -> "Change":
        return Change(self.steps + other.steps, self.colors + other.colors)

    def __mul__(self, weight: float) -> "Change":
        if not weight:
            return Change()
        colors = tuple(replace(color, weight=weight * color.weight) for color in self.colors)
        return Change(tuple((weight * delta_w, scope) for delta_w, scope in self.steps), colors)

    @property
    def scope(self) -> Scope:
        scopes = [scope for delta_w, scope in self.steps if delta_w.any()] + [c.scope for c in self.colors]
        swapped = any(Scope.GLASSES in scope and Scope.BARE_EYES not in scope for scope in scopes)  # for other glasses
        return Scope.union(scopes) & ~(Scope.BARE_EYES if swapped else Scope(0))

    def sum_steps(self, w: Tensor) -> Tensor:
        """The whole Δw, shaped as `w`."""
        return sum((delta_w for delta_w, _ in self.steps), torch.zeros_like(w))

    def delta_w(self, within: Scope) -> Tensor:
        """Of the steps that have business `within`: so a new hair colour does not disturb a smile, nor the reverse."""
        return torch.stack([delta_w for delta_w, scope in self.steps if scope & within]).sum(0)


Faces = Face | Sequence[Face]
"""One face, or several of one photo."""


def given_faces(photo: object, face: int | str) -> Sequence[Face]:
    """The faces, if what a user passed is faces rather than a photo."""
    faces: Sequence[Any] = photo if isinstance(photo, list | tuple) else [photo]
    if not all(isinstance(one, Face) for one in faces):
        return []
    if face != 0:
        raise InputError("`face` chooses among the faces of a photo, and this is a face already.")
    return faces
