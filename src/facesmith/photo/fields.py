"""Small operations on float32 pictures and masks, (height, width) or (height, width, channels)."""

import cv2
import numpy as np


def to_lab(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.clip(image, 0, 1), cv2.COLOR_RGB2Lab)


def gray(image: np.ndarray) -> np.ndarray:
    """The mean of the channels, many times faster than `mean(2)`."""
    return cv2.transform(image, np.full((1, 3), 1 / 3, np.float32))


def resize(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    while shape[0] * 3 < field.shape[0] and not (field.shape[0] % 2 or field.shape[1] % 2):  # halving has a fast path
        field = cv2.resize(field, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    method = cv2.INTER_AREA if shape[0] < 0.7 * field.shape[0] else cv2.INTER_LINEAR
    return field if field.shape[:2] == shape[:2] else cv2.resize(field, (shape[1], shape[0]), interpolation=method)


def blur(field: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian. A wide one is taken at a smaller size, so its cost does not grow with `sigma`."""
    if (shrink := int(sigma / 2)) < 2:
        return cv2.GaussianBlur(field, (0, 0), sigma)
    small = resize(field, (max(1, field.shape[0] // shrink), max(1, field.shape[1] // shrink)))
    return resize(cv2.GaussianBlur(small, (0, 0), sigma / shrink), field.shape)


def dilate(mask: np.ndarray, radius: float) -> np.ndarray:
    width = 2 * max(1, round(radius)) + 1
    return cv2.dilate(mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width)))


def ramp(value: np.ndarray | float, low: float, high: float) -> np.ndarray:
    """0 at `low`, 1 at `high`, smooth between."""
    t = np.clip((np.asarray(value, np.float32) - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def mix(one: np.ndarray, other: np.ndarray, amount: np.ndarray) -> np.ndarray:
    return one + scaled(other - one, amount)


def scaled(field: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """`field` times a mask. numpy is slow to broadcast along a short last axis."""
    return field * (amount if amount.ndim == field.ndim else cv2.merge([amount] * field.shape[2]))
