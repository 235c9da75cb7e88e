"""Every face in the tests is generated, so they need no data set."""

import os

if "PYTEST_XDIST_WORKER" in os.environ:  # one thread for each worker; it must be set before torch is imported
    os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
from PIL import Image

from facesmith import ManiCLIPEditor, XploreGANTranslator
from facesmith.evaluation.landmarks import Landmarker

PLAIN_SEED = 20  # dark hair, a bare forehead, closed lips, no glasses


@pytest.fixture(scope="session")
def editor():
    return ManiCLIPEditor.from_pretrained(device="cpu")


@pytest.fixture(scope="session")
def translator():
    return XploreGANTranslator.from_pretrained(device="cpu")


@pytest.fixture(scope="session")
def landmarker():
    return Landmarker()


@pytest.fixture(scope="session")
def portrait(editor):
    return editor.sample(PLAIN_SEED).image


@pytest.fixture(scope="session")
def scene(portrait):
    """An unaligned photo: the face is off centre, on a noisy wall."""
    wall = np.random.default_rng(0).integers(150, 170, (600, 900, 3), np.uint8)
    photo = Image.fromarray(wall)
    photo.paste(portrait.resize((400, 400), Image.Resampling.LANCZOS), (90, 120))
    return photo


@pytest.fixture(scope="session")
def scene_path(scene, tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "scene.png"
    scene.save(path)
    return path


@pytest.fixture(scope="session")
def face(editor, scene):
    return editor.invert(scene)


@pytest.fixture(scope="session")
def group(portrait):
    """A small face in the left half, and a large one in the right."""
    photo = Image.new("RGB", (800, 420), "gray")
    photo.paste(portrait.resize((260, 260)), (0, 60))
    photo.paste(portrait.resize((400, 400)), (400, 10))
    return photo
