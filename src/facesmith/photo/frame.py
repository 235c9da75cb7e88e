"""A face's frame: the similarity transform between its aligned crop and the photo."""

from dataclasses import dataclass

import cv2
import numpy as np

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in fractions of the aligned crop."""
CROP: Box = (0, 0, 1, 1)
CANVAS: Box = (-2 / 7, -2 / 7, 9 / 7, 12 / 7)  # room for buns and long hair; sevenths are whole parser strides


def place(box: Box, within: Box, size: int) -> tuple[slice, slice]:
    """The rows and columns of `box` in a field over `within`, at `size` pixels a crop."""
    left, top, right, bottom = (round((edge - within[i % 2]) * size) for i, edge in enumerate(box))
    return slice(top, bottom), slice(left, right)


@dataclass(frozen=True)
class Frame:
    """Points are complex numbers x + iy, with the corner of the photo's first pixel at 0."""

    centre: complex
    across: complex
    """From the crop's left edge to its right edge."""

    @classmethod
    def from_points(cls, left_eye: complex, right_eye: complex, mouth: complex) -> "Frame":
        """FFHQ's alignment (Karras et al., 2019, appendix A)."""
        eyes = (left_eye + right_eye) / 2
        eye_to_eye, eye_to_mouth = right_eye - left_eye, mouth - eyes
        direction = eye_to_eye - 1j * eye_to_mouth
        size = max(4 * abs(eye_to_eye), 3.6 * abs(eye_to_mouth))
        return cls(eyes + 0.1 * eye_to_mouth, direction / abs(direction) * size)

    @property
    def size(self) -> float:
        return abs(self.across)

    def point(self, x: float, y: float) -> complex:
        return self.centre + self.across * complex(x - 0.5, y - 0.5)

    def scaled(self, factor: float) -> "Frame":
        return Frame(self.centre * factor, self.across * factor)

    def bounds(self, box: Box, shape: tuple[int, ...], margin: int = 2) -> tuple[slice, slice]:
        """The rows and columns of a photo of `shape` that `box` touches."""
        corners = np.array([self.point(x, y) for x in box[::2] for y in box[1::2]])
        rows, columns = (
            slice(int(np.clip(at.min() - margin, 0, size - 1)), int(np.clip(at.max() + margin, 1, size)))
            for at, size in ((corners.imag, shape[0]), (corners.real, shape[1]))
        )
        return rows, columns

    def clip_box(self, box: Box, shape: tuple[int, ...]) -> Box:
        """`box`, less the sevenths of the crop that lie beyond a photo of `shape`. The crop itself always stays."""
        corners = np.array([(complex(x, y) - self.centre) / self.across for x in (0, shape[1]) for y in (0, shape[0])])
        sevenths = 7 * (np.stack([corners.real, corners.imag]) + 0.5)
        left, top = np.clip(np.floor(sevenths.min(1) + 1e-6) / 7, box[:2], 0).tolist()
        right, bottom = np.clip(np.ceil(sevenths.max(1) - 1e-6) / 7, 1, box[2:]).tolist()
        return left, top, right, bottom

    def matrix(self, box: Box, size: float, origin: complex = 0) -> np.ndarray:
        """For OpenCV: from the pixels of `box`, drawn at `size` pixels a crop, to those of the photo from `origin`."""
        step = self.across / size
        start = self.point(box[0], box[1]) + step * (0.5 + 0.5j) - (0.5 + 0.5j) - origin
        return np.array([[step.real, -step.imag, start.real], [step.imag, step.real, start.imag]])

    def cut(self, pixels: np.ndarray, size: int, box: Box = CROP) -> np.ndarray:
        """`box` at `size` pixels a crop. Past the photo's edge, the edge is continued."""
        rows, columns = self.bounds(box, pixels.shape)
        source, matrix = pixels[rows, columns], self.matrix(box, size, complex(columns.start, rows.start))
        left = size / self.size
        while left < 0.7 and min(source.shape[:2]) > 4:
            left /= (shrink := 0.5 if left < 0.35 else left)  # halving has a fast path
            source = cv2.resize(source, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            matrix = matrix * shrink + [[0, 0, (shrink - 1) / 2]]
        shape = round((box[2] - box[0]) * size), round((box[3] - box[1]) * size)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(source, matrix, shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
