"""What discovery leaves behind: the statistics of each cluster, and what it is called."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from diffusers.configuration_utils import register_to_config
from PIL import Image
from torch import Tensor

from facesmith.hub import Network
from facesmith.photo.scope import Scope
from facesmith.xploregan.traits import MEASURES, TRAITS


@dataclass(frozen=True)
class Cluster:
    id: int
    name: str
    size: int
    """How many of the faces it was discovered in belong to it."""
    traits: tuple[str, ...]
    """What a translation to it moves, such as "hair colour"."""
    examples: list[Image.Image] = field(repr=False)
    """The generated faces nearest to it, so that a saved model holds nobody's photo."""

    def __str__(self) -> str:
        return f"{self.id}. {self.name} ({self.size} faces; moves {', '.join(self.traits)})"

    @property
    def scope(self) -> Scope:
        return Scope.union(TRAITS[name].scope for name in self.traits)


class Statistics(Network):
    """μ and σ of equation 1, the PCA that they lie in, and the levels of each cluster's measures."""

    projection: Tensor
    centre: Tensor
    mu: Tensor
    sigma: Tensor
    levels: Tensor
    """(clusters, `MEASURES`): medians."""
    middle: Tensor
    """(`MEASURES`,): the median of all faces."""
    unit: Tensor
    slopes: Tensor
    """(w_dim, `MEASURES` + clusters): how whitened w moves each measure, in units, and each cluster's `nearness`."""
    reach: Tensor
    """(clusters,): the nearness of each cluster's own centre, beyond that of the generator's mean face."""

    @register_to_config
    def __init__(self, clusters: Sequence[dict[str, Any]], space: str, features: int, dim: int, w_dim: int) -> None:
        """clusters: for each, its `name`, `size` and `traits`."""
        super().__init__()
        k, measures = len(clusters), len(MEASURES)
        shapes = {
            **{"projection": (features, dim), "centre": (features,), "mu": (k, dim), "sigma": (k, dim)},
            **{"levels": (k, measures), "middle": (measures,), "unit": (measures,)},
            **{"slopes": (w_dim, measures + k), "reach": (k,)},
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
