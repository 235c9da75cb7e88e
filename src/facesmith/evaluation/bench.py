"""Judging any way of editing on a list of faces."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facesmith.evaluation.judge import CROP_SIZE, Sitting
from facesmith.evaluation.landmarks import Landmarker
from facesmith.evaluation.probes import Probes
from facesmith.inversion.face import Face
from facesmith.photo.io import read_photo

Wanted = Mapping[str, bool]


@dataclass(frozen=True)
class Case:
    name: str
    edit: Callable[[Face], Image.Image]
    wanted: Wanted


class Bench:
    def __init__(self, attributes: str, masks: str) -> None:
        self.landmarker = Landmarker()
        self.probes = Probes(attributes, masks, self.landmarker)

    def seat(self, face: Face) -> Sitting:
        return Sitting(self.landmarker, self.probes, self.crop(face, face.image), face.photo.name)

    @staticmethod
    def crop(face: Face, image: Image.Image) -> np.ndarray:
        photo = read_photo(image)
        return photo.to_srgb(face.frame.cut(photo.pixels, CROP_SIZE))
