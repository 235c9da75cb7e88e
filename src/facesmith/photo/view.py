"""An aligned picture together with its parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from facesmith.photo.fields import resize
from facesmith.photo.frame import CROP, Box, place
from facesmith.photo.parser import CROP_SIZE, Part


@dataclass(frozen=True, eq=False)
class View:
    """Its arrays, and those that it gives out, are never written to."""

    image: np.ndarray
    """(height, width, 3) float32, sRGB from 0 to 1."""
    parts: np.ndarray
    """(rows, columns, parts) probabilities, at the parser's scale."""
    box: Box = CROP
    _masks: dict[tuple[Part, ...], np.ndarray] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        """Pixels across the crop."""
        return round(self.image.shape[1] / (self.box[2] - self.box[0]))

    def mask(self, parts: Sequence[Part]) -> np.ndarray:
        if (key := tuple(parts)) not in self._masks:
            self._masks[key] = sum(self.parts[..., part] for part in key[1:]) + self.parts[..., key[0]]
        return self._masks[key]

    @cached_property
    def small(self) -> np.ndarray:
        """The image at the size of the parts."""
        return resize(self.image, self.parts.shape)

    def cut(self, box: Box) -> "View":
        """`box` lies inside this view's, on whole pixels of both the image and the parts."""
        return View(self.image[self.place(box, self.size)], self.parts[self.place(box, CROP_SIZE)], box)

    def place(self, box: Box, size: int) -> tuple[slice, slice]:
        return place(box, self.box, size)
