"""dlib's 68 landmarks and identity embedding. They judge; no edit and no loss uses them."""

import importlib.util
from pathlib import Path

import cv2
import dlib
import numpy as np

from facesmith.errors import ModelError


class Landmarker:
    def __init__(self) -> None:
        spec = importlib.util.find_spec("face_recognition_models")  # importing it would need pkg_resources
        if spec is None or spec.origin is None:
            raise ModelError("Evaluation needs dlib's models: install Facesmith with its `evaluate` extra.")
        models = Path(spec.origin).parent / "models"
        self.detector = dlib.get_frontal_face_detector()
        self.predictor = dlib.shape_predictor(str(models / "shape_predictor_68_face_landmarks.dat"))
        self.recognizer = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))

    def box(self, pixels: np.ndarray) -> "dlib.rectangle | None":
        return max(self.detector.run(pixels, 0, -0.5)[0], key=lambda box: box.area(), default=None)

    def points(self, pixels: np.ndarray, box: "dlib.rectangle") -> np.ndarray:
        return np.array([(point.x, point.y) for point in self.predictor(pixels, box).parts()], np.float32)

    def identity(self, pixels: np.ndarray, box: "dlib.rectangle") -> np.ndarray:
        """Two pictures less than 0.6 apart show one person."""
        return np.array(self.recognizer.compute_face_descriptor(pixels, self.predictor(pixels, box)))


def _fill(shape: tuple[int, ...], *polygons: np.ndarray) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    for polygon in polygons:
        cv2.fillPoly(mask, [np.rint(polygon).astype(np.int32)], 1)
    return mask > 0


def lips_mask(shape: tuple[int, ...], points: np.ndarray) -> np.ndarray:
    return _fill(shape, points[48:60]) & ~_fill(shape, points[60:68])


def skin_mask(shape: tuple[int, ...], points: np.ndarray) -> np.ndarray:
    """The cheeks and the nose."""
    cheeks = [points[[1, 3, 31, 28]], points[[15, 13, 35, 28]]]
    return _fill(shape, *(cheek.mean(0) + 0.7 * (cheek - cheek.mean(0)) for cheek in cheeks), points[[28, 31, 35]])
