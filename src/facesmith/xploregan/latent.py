"""The latent method: from a cluster's statistics to a Δw for one face."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.compositing.masks import COLOR_SCOPES
from facesmith.generators.renderer import Renderer, Sketch
from facesmith.inversion.face import Change, Face
from facesmith.linear import shorten, step_solver
from facesmith.xploregan.clusters import Cluster, Statistics
from facesmith.xploregan.traits import MEASURES, TRAITS, Trait, columns, measure_traits

_CLOSE = 0.12  # in units
_SCALES = (0.6, 1.0, 1.5, 2.1)
_COLOUR_ATTEMPTS = 4
_CORRECTION = 1.3  # a ridge model falls short
_LONGEST = 6.5  # whitened; beyond it faces break up
_PULL, _HOLD, _NEARNESS = 30.0, 1.0, 4.0


@torch.no_grad()
def latent_change(statistics: Statistics, face: Face, clusters: Sequence[tuple[Cluster, float]]) -> Change:
    """One step for each trait of each of the weighted clusters."""
    generator = face.renders.renderer.generator
    mover = _Mover(face.renders.renderer, statistics, generator.whiten(face.w), face.renders.sketch)
    traits = [(cluster.id, TRAITS[name], weight) for cluster, weight in clusters for name in cluster.traits]
    return Change(tuple((weight * generator.offset(mover.step(c, trait)), trait.scope) for c, trait, weight in traits))


class _Mover:
    def __init__(self, renderer: Renderer, statistics: Statistics, whitened: Tensor, sketch: Sketch) -> None:
        self.renderer, self.statistics, self.whitened = renderer, statistics, whitened
        self.start = self._measure(sketch)

    def _measure(self, sketch: Sketch) -> Tensor:
        return measure_traits(sketch.images, sketch.logits.softmax(1))[0] / self.statistics.unit

    def step(self, cluster: int, trait: Trait) -> Tensor:
        """The shortest step that takes the trait to the cluster's level and holds the other measures.

        A linear model gives its direction. How far to go differs from face to face, so a few lengths are drawn.
        """
        statistics, count, moved = self.statistics, len(MEASURES), columns(trait.measures)
        effects = ((statistics.levels[cluster] - statistics.middle) / statistics.unit)[moved]
        origin = self.start if trait.goal == "shift" else statistics.middle / statistics.unit
        has_more = effects[effects.abs().argmax()] > 0
        goal = origin[moved] + effects + has_more * trait.beyond * effects.clamp(-1, 1)

        def missing(measures: Tensor) -> Tensor:
            gap = goal - measures[..., moved]
            return torch.where(gap * effects < 0, 0, gap) if trait.goal == "pass" else gap

        if missing(self.start).abs().max() < _CLOSE:
            return torch.zeros_like(self.whitened)
        colour_only = trait.scope in COLOR_SCOPES
        slopes = statistics.slopes[:, [*range(count), count + cluster]]
        weights, wanted = slopes.new_full([count + 1], _HOLD), slopes.new_zeros(count + 1)
        weights[columns(trait.frees)], weights[moved], weights[-1] = 0, _PULL, 0 if colour_only else _NEARNESS
        wanted[moved] = missing(self.start)
        gap = (statistics.reach[cluster] - self.whitened.mean(0) @ slopes[:, -1]).clamp_min(0)
        wanted[-1] = 0.5 * torch.minimum(gap, wanted.abs().max())
        solver = step_solver(slopes, weights)
        direction = solver @ wanted
        layer = torch.arange(len(self.whitened)).to(direction) / len(self.whitened)
        layers = (layer > (0.3 if colour_only else -1))[:, None]  # the early layers draw the form
        tried: list[tuple[float, Tensor]] = []

        def attempt(direction: Tensor) -> Tensor:
            step = layers * shorten(direction[None], _LONGEST)
            w = self.renderer.generator.unwhiten(self.whitened + step)
            gaps = missing(self._measure(self.renderer.sketch(w[None])))
            cost = F.smooth_l1_loss(gaps, 0 * gaps, reduction="sum", beta=0.3) + 2 * step.square().mean()
            tried.append((cost.item(), step))
            return gaps

        if colour_only:  # colour moves steadily, so what is still missing corrects the direction
            while len(tried) < _COLOUR_ATTEMPTS and (gaps := attempt(direction)).abs().max() >= _CLOSE:
                direction = direction + _CORRECTION * solver[:, moved] @ gaps
        else:
            for scale in _SCALES:
                if attempt(scale * direction).abs().max() < _CLOSE:
                    break
        return min(tried, key=lambda pair: pair[0])[1]
