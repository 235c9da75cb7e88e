"""How each request wants the measures of a preview to move.

The paper raises image-text similarity without end, which is what over-edits. A goal stops at the level of faces that
have the attribute, so a face that lacks it goes far and a face that has it stays.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.maniclip.attributes import Attribute
from facesmith.photo.measures import AREAS, COLOURS, LAB_UNIT
from facesmith.photo.scope import Scope


def captions(attributes: Sequence[Attribute]) -> list[str]:
    """One for each request."""
    return [f"a photo of a person with {look}" for attribute in attributes for look in attribute.looks]


class Goals:
    """Tables (requests, measures), with levels and units taken from the measures of a bank of faces.

    The measures are a score for each attribute, then those of `photo.measures`.
    """

    def __init__(self, attributes: Sequence[Attribute], bank: Tensor) -> None:
        self.attributes, self.bank = attributes, bank
        count = len(attributes)
        self.unit = bank.std(0) + 1e-6
        self.unit[count : -len(AREAS)] = bank.new_tensor(LAB_UNIT * len(COLOURS))
        self.level, self.shift, self.side, self.pull, self.hold = bank.new_zeros(5, 2 * count, bank.shape[1])
        self.absolute = torch.zeros_like(self.level, dtype=torch.bool)
        for request in range(2 * count):
            self._set_goals(request)
            self._set_holds(request)
        self.by_colour = self.pull[:, :count].sum(1) == 0

    def colour(self, part: str) -> slice:
        first = len(self.attributes) + 3 * list(COLOURS).index(part)
        return slice(first, first + 3)

    def _area(self, name: str) -> int:
        return list(AREAS).index(name) - len(AREAS)

    def _set_goals(self, request: int) -> None:
        index, removes = divmod(request, 2)
        attribute, sign = self.attributes[index], 1 - 2 * removes

        def reach(column: int | slice, level: Tensor | float, side: int, pull: Tensor | float = 1.0) -> None:
            self.level[request, column], self.side[request, column] = level, side
            self.absolute[request, column], self.pull[request, column] = True, pull

        def move(column: int | slice, shift: Tensor | float, side: int) -> None:
            self.shift[request, column], self.side[request, column], self.pull[request, column] = shift, side, 1.0

        colour = attribute.un_colour if removes else attribute.colour
        if attribute.step:
            move(index, sign * attribute.step * self.unit[index], sign)
        elif attribute.share or not (colour or attribute.shift):
            share = attribute.share or 0.1
            level = self.bank[:, index].quantile((1 - share) / 2 if removes else 1 - share / 2)
            reach(index, level, sign, 0.5 if colour else 1.0)
        if colour:
            lab = self.bank.new_tensor(colour[1:])
            reach(self.colour(colour[0]), lab.nan_to_num(), 0, lab.isfinite().float())
        if attribute.shift:
            move(self.colour(attribute.shift[0]), sign * self.bank.new_tensor(attribute.shift[1:]), 0)
        for name, present, absent in attribute.areas:
            reach(self._area(name), absent if removes else present, sign if present > absent else -sign, 0.7)
        if attribute.grow:
            name, amount = attribute.grow
            move(self._area(name), sign * amount, sign if amount > 0 else -sign)

    def _set_holds(self, request: int) -> None:
        """Whatever a request has no business with is held where it is: sex, age and skin colour most firmly."""
        attribute, hold = self.attributes[request // 2], self.hold[request]
        scope = Scope.named(attribute.scope)
        for index, other in enumerate(self.attributes):
            free = other is attribute or other.name in attribute.frees or (other.slot and other.slot == attribute.slot)
            firm = other.name in ("masculine", "older", "smiling")
            hold[index] = 0 if free or other.colour or other.shift else 0.25 if firm else 0.01
        for part, frees in COLOURS.items():
            hold[self.colour(part)] = 0 if scope & frees else 0.5 if part == "skin" else 0.1
        for name, frees in AREAS.items():
            hold[self._area(name)] = 0 if scope & frees else 0.1
        hold[self.pull[request] > 0] = 0

    def wanted(self, measures: Tensor, requests: Tensor) -> Tensor:
        """The change, in units, that each of `requests` (n,) wants of faces with `measures` (n, measures)."""
        change = torch.where(self.absolute[requests], self.level[requests] - measures, self.shift[requests])
        change = torch.where(change * self.side[requests] < 0, 0, change)
        return change * (self.pull[requests] > 0) / self.unit

    def errors(self, before: Tensor, after: Tensor, requests: Tensor, wanted: Tensor) -> Tensor:
        """How far each request (n,) is from its goals. Going too far costs less than falling short."""
        miss = wanted - (after - before) / self.unit
        miss = torch.where(miss * self.side[requests] < 0, 0.25 * miss, miss)
        return (self.pull[requests] * F.smooth_l1_loss(miss, torch.zeros_like(miss), reduction="none", beta=0.7)).sum(1)
