"""Which attributes one training sample asks for (Algorithm 1)."""

from collections.abc import Sequence
from typing import Literal

import torch

from facesmith.maniclip.attributes import Attribute

Strategy = Literal["group", "random"]


class RequestSampler:
    """Unlike the paper's, a sample never contradicts itself ("bald, bangs"), and some attributes are removed."""

    def __init__(self, attributes: Sequence[Attribute], strategy: Strategy, removals: float) -> None:
        self.attributes, self.strategy = attributes, strategy
        chances = [(a.often, a.often * removals * (3 if a.un_name else 0.2 if a.colour else 1)) for a in attributes]
        self.chances = torch.tensor(chances).flatten()

    def __call__(self, count: int) -> list[int]:
        """Up to `count` requests. The first one's group is the sampled group."""
        chances = self.chances.clone()
        requests: list[int] = []
        while len(requests) < count and chances.any():
            requests.append(int(torch.multinomial(chances, 1)))
            last = self.attributes[requests[-1] // 2]
            chances *= torch.tensor([self._may_join(last, other) for other in self.attributes]).repeat_interleave(2)
        return requests

    def _may_join(self, one: Attribute, other: Attribute) -> bool:
        clash = (
            one is other or (one.slot and one.slot == other.slot) or one.name in other.frees or other.name in one.frees
        )
        hairless = "bald" in (one.name, other.name) and one.group == other.group
        return not (clash or hairless) and (self.strategy == "random" or one.group == other.group)
