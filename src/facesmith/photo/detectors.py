"""Face detectors. Each proposes rough frames, in the pixels of the upright RGB picture that it is shown."""

import threading
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

import cv2
import dlib
import numpy as np

from facesmith.errors import ModelError
from facesmith.photo.frame import Frame

YUNET = ("opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx")
# Scores of HOG's linear SVM, whose decision boundary is 0 and whose margin is 1.
_HOG_PROPOSAL_SCORE, _HOG_CONFIDENT_SCORE = -0.2, 0.5


class Detection(NamedTuple):
    frame: Frame
    is_confident: bool
    """Whether it counts as a face even if the parser, which fails on small or turned heads, cannot align it."""


class Detector(Protocol):
    has_landmarks: bool
    """Whether its frames come from landmarks, and so are aligned even without the parser."""

    def __call__(self, pixels: np.ndarray) -> list[Detection]: ...


class Hog:
    """dlib's. It needs no file, and sees faces from 70 px that look roughly at the camera."""

    has_landmarks = False

    def __init__(self) -> None:
        self._detector, self._lock = dlib.get_frontal_face_detector(), threading.Lock()

    def __call__(self, pixels: np.ndarray) -> list[Detection]:
        with self._lock:
            boxes, scores, _ = self._detector.run(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 0, _HOG_PROPOSAL_SCORE)
        frames = [Frame(complex(b.center().x, b.center().y - 0.1 * b.height()), 1.85 * b.width()) for b in boxes]
        return [Detection(frame, score > _HOG_CONFIDENT_SCORE) for frame, score in zip(frames, scores, strict=True)]


class YuNet:
    """Wu et al., 2023, through OpenCV. It also sees turned heads."""

    has_landmarks = True

    def __init__(self, path: Path) -> None:
        try:
            self._detector, self._lock = cv2.FaceDetectorYN.create(str(path), "", (320, 320), 0.8), threading.Lock()
            self(np.zeros((64, 64, 3), np.uint8))
        except (cv2.error, SystemError) as error:
            raise ModelError(f"The detector must be hog, yunet or YuNet's ONNX file, and {path} is not.") from error

    def __call__(self, pixels: np.ndarray) -> list[Detection]:
        with self._lock:
            self._detector.setInputSize(pixels.shape[1::-1])
            rows = self._detector.detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1]
        # After its box, a row has five points: the eyes, the nose and the corners of the mouth.
        points = [] if rows is None else (rows[:, 4:14:2] + 1j * rows[:, 5:14:2]).tolist()
        frames = [Frame.from_points(left, right, (one + other) / 2) for left, right, _, one, other in points]
        return [Detection(frame, is_confident=True) for frame in frames]


_hog = cache(Hog)  # slow to build, so all finders share one


def load_detector(name: str | Path | None = None) -> Detector:
    """`name` is "hog" (the default) or the path of YuNet's file, which `resolve_detector` downloads."""
    if name is None or name == "hog":
        return _hog()
    return YuNet(Path(name))
