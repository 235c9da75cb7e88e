"""The measures of one edit: success, identity distance, skin ΔE and wall ΔE."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from facesmith.errors import NoFaceError
from facesmith.evaluation.landmarks import Landmarker, lips_mask, skin_mask
from facesmith.evaluation.probes import Masks, Probes
from facesmith.photo.fields import to_lab

CROP_SIZE = 448
_SAME_PERSON = 0.6
_LEAST_HAIR = 0.01  # of the crop; with less, hair has no colour to judge
_CLEARANCE = 0.06  # of the crop, between the person and the wall


@dataclass(frozen=True)
class Look:
    """What the judge sees in one aligned crop."""

    lab: np.ndarray
    identity: np.ndarray
    skin: np.ndarray
    lips: np.ndarray
    hair: np.ndarray | None
    strands: float
    attributes: dict[str, bool]

    def shows(self, attribute: str, original: "Look") -> bool | None:
        """Colour is judged as colour, and the rest by CelebA's name for it. None if there is no hair to judge."""
        if attribute == "lipstick":
            return bool(self.lips[1] - original.lips[1] >= 8)
        if attribute not in ("blond", "gray"):
            return self.attributes[attribute]
        if self.hair is None:
            return None
        light, a, b = self.hair
        coloured = light > 42 and (b > 12 if attribute == "blond" else np.hypot(a, b) < 9)
        return bool(coloured and self.strands >= 0.7 * original.strands)  # flat paint is a failure


class Sitting:
    """One photo's crop, against which its edits are judged."""

    def __init__(self, landmarker: Landmarker, probes: Probes, pixels: np.ndarray, name: str) -> None:
        self.landmarker, self.probes = landmarker, probes
        if (box := landmarker.box(pixels)) is None:
            raise NoFaceError(f"The judge finds no face in {name}.")
        self.box = box
        self.masks: Masks = probes.masks(pixels)
        distance = cv2.distanceTransform(self.masks.background.astype(np.uint8), cv2.DIST_L2, 3)
        self.wall = distance > _CLEARANCE * len(pixels)
        self.original = self.look(pixels)

    def look(self, pixels: np.ndarray) -> Look:
        lab = to_lab(pixels.astype(np.float32) / 255)
        points, hair = self.landmarker.points(pixels, self.box), self.masks.hair
        has_hair = hair.mean() >= _LEAST_HAIR
        detail = np.abs(lab[..., 0] - cv2.GaussianBlur(lab[..., 0], (0, 0), 3))
        return Look(
            lab=lab,
            identity=self.landmarker.identity(pixels, self.box),
            skin=np.median(lab[skin_mask(lab.shape, points)], 0),
            lips=np.median(lab[lips_mask(lab.shape, points)], 0),
            hair=np.median(lab[hair], 0) if has_hair else None,
            strands=float(np.median(detail[hair])) if has_hair else 0.0,
            attributes=self.probes.attributes(pixels, points),
        )

    def lacks(self, wanted: Mapping[str, bool]) -> bool:
        return all(self.original.shows(name, self.original) == (not state) for name, state in wanted.items())

    def compare(self, after: Look, wanted: Mapping[str, bool]) -> dict[str, float | None]:
        """Success counts only faces that lacked all of `wanted`, so doing nothing scores 0."""
        before = self.original
        shown = float(all(after.shows(name, before) == state for name, state in wanted.items()))
        identity = float(np.linalg.norm(after.identity - before.identity))
        wall = np.linalg.norm(after.lab - before.lab, axis=2)[self.wall]
        lacked = [name for name, state in wanted.items() if self.lacks({name: state})] if len(wanted) > 1 else []
        return {
            **{f"success of {name}": float(after.shows(name, before) == wanted[name]) for name in lacked},
            "success": shown if self.lacks(wanted) else None,
            "shown": shown,
            "identity": identity,
            "verified": float(identity < _SAME_PERSON),
            "skin": float(np.linalg.norm(after.skin - before.skin)),
            "wall": float(np.percentile(wall, 90)) if len(wall) else None,
            "sex changed": float(after.attributes["Male"] != before.attributes["Male"]),
        }
