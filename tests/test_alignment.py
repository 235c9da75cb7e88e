import cmath

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from facesmith import NoFaceError
from facesmith.photo.align import FaceFinder
from facesmith.photo.detectors import Detection
from facesmith.photo.frame import CANVAS, CROP, Frame
from facesmith.photo.io import Photo, read_photo
from facesmith.photo.layer import Layer, lay
from facesmith.photo.parser import Part

frames = st.builds(
    lambda x, y, size, angle: Frame(complex(x, y), cmath.rect(size, angle)),
    st.floats(0, 300), st.floats(0, 200), st.floats(40, 400), st.floats(-3.1, 3.1),
)  # fmt: skip


def smooth_photo():
    y, x = np.mgrid[:200, :300]
    return Photo(np.dstack([127 + 100 * np.sin(x / 23 + c) * np.cos(y / 17) for c in range(3)]).astype(np.uint8))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(frames)
def test_a_crop_laid_back_is_the_photo(frame):
    photo = smooth_photo()
    crop = frame.cut(photo.pixels, 128).astype(np.float32) / 255
    back = lay(photo, frame, [Layer(CROP, crop, np.ones((128, 128), np.float32))])
    assert np.abs(back.pixels.astype(int) - photo.pixels)[6:-6, 6:-6].max() <= 6


@settings(derandomize=True, deadline=None, max_examples=40)
@given(frames)
def test_an_empty_layer_changes_no_bit(frame):
    photo = Photo(np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8))
    zeros = [np.zeros((32, 32, *channels), np.float32) for channels in ([3], [], [2])]
    assert np.array_equal(lay(photo, frame, [Layer(CROP, *zeros)]).pixels, photo.pixels)


def test_flow_follows_the_frame_in_every_strip_of_a_large_photo():
    photo = Photo(np.random.default_rng(0).integers(0, 256, (1600, 1600, 3), np.uint8))
    flow = np.full((64, 64, 2), (0.01, 0), np.float32)  # along the crop, which here points down the photo
    moved = lay(photo, Frame(800 + 800j, 1500j), [Layer(CROP, np.zeros((64, 64, 3), np.float32), flow=flow)])
    assert np.array_equal(moved.pixels[100:1400, 100:1500], photo.pixels[115:1415, 100:1500])


@pytest.mark.parametrize(
    ("canvas", "size", "corner", "degrees"),
    [
        ((128, 128), 128, (0, 0), 0),
        ((900, 600), 400, (200, 100), 40),
        ((600, 600), 400, (100, 100), 90),
        ((900, 600), 400, (-90, 100), 0),
        ((3000, 2000), 260, (2100, 400), 0),
    ],
    ids=["aligned crop", "tilted", "on its side", "at the border", "small in a large scene"],
)
def test_the_frame_is_found(editor, portrait, canvas, size, corner, degrees):
    photo = Image.new("RGB", canvas, "gray")
    photo.paste(portrait.resize((size, size)).rotate(degrees, Image.Resampling.BICUBIC, fillcolor="gray"), corner)
    (frame,) = editor.studio.finder.find(read_photo(photo))
    assert abs(frame.centre - complex(*corner) - complex(size, size) / 2) < 0.03 * size
    assert abs(frame.across - cmath.rect(size, -np.radians(degrees))) < 0.07 * size


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (400, 500)])
def test_no_face(editor, shape):
    with pytest.raises(NoFaceError, match="No face was found"):
        editor.invert(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))


def test_canvas_is_clipped_to_the_photo_but_keeps_the_crop():
    assert Frame(500 + 500j, 200).clip_box(CANVAS, (1000, 1000)) == CANVAS
    assert Frame(50 + 350j, 700).clip_box(CANVAS, (750, 400)) == pytest.approx((0, 0, 1, 8 / 7))


def test_small_face_in_panorama_is_found(editor, portrait):
    """The aligned crop of a 320 px head-and-shoulders portrait is about 240 px."""
    photo = Image.new("RGB", (13_000, 900), "gray")
    photo.paste(portrait.resize((240, 240)), (9000, 300))
    (frame,) = editor.studio.finder.find(read_photo(photo))
    assert abs(frame.centre - (9120 + 420j)) < 0.05 * 240


@pytest.fixture(scope="module")
def small_group(portrait):
    """Three faces of 52 px in a photo under 500 px."""
    photo = Image.new("RGB", (480, 120), "gray")
    for left in (10, 110, 210):
        photo.paste(portrait.resize((52, 52), Image.Resampling.LANCZOS), (left, 30))
    return read_photo(photo)


def assert_finds_small_group(finder, photo):
    frames = sorted(finder.find(photo), key=lambda frame: frame.centre.real)
    assert [frame.centre for frame in frames] == pytest.approx([36 + 56j, 136 + 56j, 236 + 56j], abs=6)
    assert [frame.size for frame in frames] == pytest.approx([52] * 3, rel=0.35)


def test_small_faces_in_small_photo_are_found(editor, small_group):
    assert_finds_small_group(editor.studio.finder, small_group)


@pytest.fixture
def finder_without_alignment(editor):
    """Its parser's points collapse to the centre, as they do on a blurred face."""
    finder = FaceFinder(editor.studio.parser, editor.studio.finder.detector)
    finder.parse = lambda pixels: (np.zeros((1, 1, len(Part))), [[0, 0]] * 3)
    return finder


def test_confident_detections_are_kept_when_alignment_fails(finder_without_alignment, small_group):
    assert_finds_small_group(finder_without_alignment, small_group)


def test_weak_detection_is_dropped_when_alignment_fails(finder_without_alignment, small_group):
    def detect_weakly(pixels):
        return [Detection(Frame(100 + 100j, 150), is_confident=False)]

    detect_weakly.has_landmarks = False
    finder_without_alignment.detector = detect_weakly
    with pytest.raises(NoFaceError):
        finder_without_alignment.find(small_group)
