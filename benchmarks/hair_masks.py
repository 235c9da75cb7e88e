"""How much dark hair "blond hair" misses, and how far it spills, against a test split's true masks."""

import cv2
import numpy as np
import tyro

from facesmith import ManiCLIPEditor
from facesmith.photo.fields import to_lab
from facesmith.photo.io import Photo
from facesmith.photo.parser import Part
from facesmith.training.data import load_split
from facesmith.training.parser import read_parts

_SIZE, _MAX_LIGHTNESS, _MIN_AREA, _MIN_CHANGE = 256, 25, 0.08, 10


def main(masks: tyro.conf.Positional[str], limit: int = 60) -> None:
    """Hair is missed if its L rises by under 10; spill is any other pixel that moves by over 10 ΔE.

    Args:
        masks: A data set with CelebAMask-HQ's masks and a test split.
        limit: How many dark-haired faces, from the start of the split.
    """
    editor = ManiCLIPEditor.from_pretrained()
    shares: list[np.ndarray] = []
    for row in load_split(masks, "test", ("image", "mask")):
        pixels = np.asarray(row["image"].convert("RGB").resize((_SIZE, _SIZE)))
        before, hair = to_lab(pixels / np.float32(255)), read_parts(row["mask"], _SIZE) == Part.HAIR
        if len(shares) == limit or hair.mean() < _MIN_AREA or np.median(before[hair, 0]) > _MAX_LIGHTNESS:
            continue
        face = editor.studio.invert(editor.studio.finder.aligned(Photo(pixels)))
        change = to_lab(np.asarray(editor.edit(face, "blond hair")) / np.float32(255)) - before
        missed, changed = change[..., 0] < _MIN_CHANGE, np.linalg.norm(change, axis=2) > _MIN_CHANGE
        inside, outside = (cv2.distanceTransform(side.astype(np.uint8), cv2.DIST_L2, 3) for side in (hair, ~hair))
        counts = [[(missed & (inside > n)).sum(), (changed & (outside > n)).sum()] for n in range(4)]
        shares.append(np.array(counts) / hair.sum())
    print(f"{len(shares)} faces\n\n| Ignored on each side of the edge | Missed | Spill |\n| --- | --- | --- |")
    for margin, (missed_share, spill_share) in enumerate(np.mean(shares, 0)):
        print(f"| {margin} px | {missed_share:.1%} | {spill_share:.1%} |")


if __name__ == "__main__":
    tyro.cli(main)
