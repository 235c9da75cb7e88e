"""Pictures for a moving slider, blended from a few that are drawn once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import cv2
import numpy as np
from PIL import Image

from facesmith.inversion.face import Face
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.maniclip.prompts import MAX_PHRASES
from facesmith.maniclip.reader import Phrase

_STEP = 0.5  # between the weights that are drawn


class Scrubber:
    def __init__(self, editor: ManiCLIPEditor, drafts: Sequence[Face], phrases: Sequence[Phrase]) -> None:
        self.photo, self.count = drafts[0].photo, len(phrases)
        self._key = lru_cache(2 * MAX_PHRASES)(partial(_difference, editor, drafts, phrases))

    def warm_up(self) -> None:
        """Draw what the sliders' first moves will need."""
        for weight in (0.75, 1.25):
            self.at([weight] * self.count)

    def at(self, weights: Sequence[float]) -> Image.Image:
        """The photo plus each phrase's own change. Between two drawn weights, that fades from one to the other."""
        total = self.photo.pixels.astype(np.int16)
        for phrase, weight in enumerate(weights):
            beyond, below = weight / _STEP % 1, math.floor(weight / _STEP)
            for step, share in ((below, 1 - beyond), (below + 1, beyond)):
                if step and share:
                    total = cv2.addWeighted(total, 1, self._key(phrase, step), share, 0)
        return replace(self.photo, pixels=total.clip(0, 255).astype(np.uint8)).to_image()


def _difference(
    editor: ManiCLIPEditor, drafts: Sequence[Face], phrases: Sequence[Phrase], phrase: int, step: int
) -> np.ndarray:
    image = editor.apply(drafts, [phrases[phrase]], step * _STEP, full=False)
    return np.asarray(image, np.int16)[..., :3] - drafts[0].photo.pixels
