"""A linear teacher for the decoder's first steps, which then need no rendering."""

import torch
from torch import Tensor

from facesmith.compositing.masks import COLOR_SCOPES
from facesmith.generators.base import Generator
from facesmith.linear import ridge, shorten, step_solver
from facesmith.maniclip.goals import Goals
from facesmith.photo.scope import Scope

_LONGEST = 8.0  # whitened; beyond it a linear model says little


class LinearTeacher:
    """Regresses each measure on w, and gives the shortest step that meets a request's goals and holds the rest."""

    def __init__(self, goals: Goals, generator: Generator, whitened: Tensor, measures: Tensor) -> None:
        """whitened: (faces, w_dim), the same w in every layer."""
        self.goals, self.mean = goals, measures.mean(0)
        w = generator.offset(whitened)  # ridge in W trusts its long axes, which few samples already pin down
        self.slopes = generator.w_root @ ridge(w, (measures - self.mean) / goals.unit, 60)
        weights = 30 * goals.pull.square() + 10 * goals.hold
        self.solvers = torch.stack([step_solver(self.slopes, row) for row in weights])
        layer = torch.arange(generator.num_layers, device=w.device) / generator.num_layers
        colour_only = torch.tensor([Scope.named(a.scope) in COLOR_SCOPES for a in goals.attributes], device=w.device)
        self.layers = torch.where(colour_only.repeat_interleave(2)[:, None], layer > 0.3, True).float()

    def __call__(self, whitened: Tensor, requests: Tensor) -> Tensor:
        """whitened w: (n, layers, w_dim); requests: (n,) → whitened Δw."""
        with torch.autocast(whitened.device.type, enabled=False):
            measures = self.mean + whitened.mean(1) @ self.slopes * self.goals.unit
            step = (self.solvers[requests] @ self.goals.wanted(measures, requests)[..., None])[..., 0]
        return shorten(step, _LONGEST)[:, None] * self.layers[requests][..., None]
