"""Time and peak memory of `facesmith edit` on a large JPEG of a generated face.

python benchmarks/large_photo.py 9248x6936 17500x12000
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measuring import run_command, seconds
from PIL import Image

from facesmith import ManiCLIPEditor

_FACE_FRACTION = 0.5  # of the photo's short side
_NOISE_LEVELS = 12  # gives the file a camera's size


def create_photo(portrait: Image.Image, width: int, height: int, path: Path) -> None:
    pixels = np.full((height, width, 3), 150, np.uint8)
    size = round(_FACE_FRACTION * min(width, height))
    top, left = (height - size) // 2, (width - size) // 2
    pixels[top : top + size, left : left + size] = cv2.resize(np.asarray(portrait), (size, size))
    pixels = cv2.add(pixels, np.random.default_rng(0).integers(0, _NOISE_LEVELS, pixels.shape, np.uint8))
    Image.fromarray(pixels).save(path, quality=92)


def measure_edit(path: Path, text: str) -> str:
    peaks: list[float] = []
    run = partial(run_command, "edit", path, text, "-o", path.with_stem("out"), "--overwrite", "--device", "cpu")
    duration = seconds(lambda: peaks.append(run()))
    return f"{duration:.1f} s | {peaks[0]:.1f} GB"


def main(sizes: list[str]) -> None:
    portrait = ManiCLIPEditor.from_pretrained(device="cpu").sample(20).image
    print("| Size | Megapixels | Time | Peak memory |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        for size in sizes:
            width, height = map(int, size.split("x"))
            create_photo(portrait, width, height, path := Path(directory) / "photo.jpg")
            print(f"| {size} | {width * height / 1e6:.0f} | {measure_edit(path, 'blond hair and a big smile')} |")


if __name__ == "__main__":
    main(sys.argv[1:] or ["9248x6936", "17500x12000"])
