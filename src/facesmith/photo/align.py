"""Finding faces and their frames: a detector proposes, and the parser confirms and aligns."""

import cmath
import math
from collections.abc import Callable, Iterator
from typing import Literal

import cv2
import numpy as np
import torch

from facesmith.checks import check_count
from facesmith.errors import NoFaceError
from facesmith.photo.detectors import Detection, Detector
from facesmith.photo.frame import CANVAS, Frame
from facesmith.photo.io import Photo, PhotoSource, read_photo
from facesmith.photo.parser import CROP_SIZE, FaceParser, Part, to_parts
from facesmith.photo.portrait import Portrait
from facesmith.photo.view import View
from facesmith.pixels import to_tensor

Choice = int | Literal["all"]
"""Which face of a group: counted from the largest, which is 0, or all of them."""

# The long side in pixels and the turn in degrees of each search.
_USUAL_SEARCHES = [(720, 0), (720, 30), (720, -30), (2000, 0)]
_LAST_SEARCHES = [(720, 90), (720, -90), (720, 60), (720, -60), (720, 180)]
_FINE_LONG_SIDE, _FINE_SCALE = 4000, 0.5  # the fine search uses whichever gives the larger image
_MAX_UPSCALE = 3
_MIN_FRAME_SIZE = 130  # the smallest frame, in the pixels of a search, that the default detector finds
_MAX_ESTIMATE_MOVEMENT = 0.4  # of the detected frame's size
_ALONE = 0.35  # of the photo's long side: beside a face with so wide a frame, the first search sees its companions


class FaceFinder:
    def __init__(self, parser: FaceParser, detector: Detector) -> None:
        self.parser, self.detector = parser, detector

    def find(self, photo: Photo, thorough: bool = False) -> list[Frame]:
        """Largest first. Unless `thorough`, a search that finds one large face ends it."""
        aligned: list[Frame] = []
        estimated: list[Frame] = []  # of confident detections that the parser could not align
        longest = max(photo.pixels.shape[:2])

        def search(long_side: int, degrees: float) -> None:
            for detection in self._detect(photo.pixels, long_side, degrees):
                if _is_new(detection.frame, aligned):
                    frame, is_aligned = self._align(photo, detection.frame)
                    known = aligned if is_aligned else estimated
                    if (is_aligned or detection.is_confident) and _is_new(frame, known):
                        known.append(frame)

        def get_frames() -> list[Frame]:
            frames = aligned + [frame for frame in estimated if _is_new(frame, aligned)]
            return sorted(frames, key=lambda frame: -frame.size)

        for long_side, degrees in _USUAL_SEARCHES:
            if long_side == 720 or _MAX_UPSCALE * longest > 720:  # otherwise it would repeat the first search
                search(long_side, degrees)
            if not thorough and len(get_frames()) == len(aligned) == 1 and aligned[0].size > _ALONE * longest:
                return aligned
        for long_side, degrees in _LAST_SEARCHES:
            if not aligned and len(estimated) < 2:  # a single estimate may be part of a rotated face
                search(long_side, degrees)
        # Faces near the detection limit suggest smaller ones beyond it.
        searched_side, frames = _USUAL_SEARCHES[-1][0], get_frames()
        is_near_limit = not frames or frames[-1].size * searched_side / longest < 1.5 * _MIN_FRAME_SIZE
        if _MAX_UPSCALE * longest > searched_side and is_near_limit:
            search(max(_FINE_LONG_SIDE, round(_FINE_SCALE * longest)), 0)
        if not (frames := get_frames()):
            raise NoFaceError(f"No face was found in {photo.name}: it needs one that looks roughly at the camera.")
        return frames

    def portrait(self, source: PhotoSource, face: int = 0) -> Portrait:
        return next(self.portraits(source, check_count("face to edit", face, 10_000)))

    def portraits(
        self, source: PhotoSource, face: Choice = 0, tell: Callable[[str], object] = lambda _: None
    ) -> Iterator[Portrait]:
        """The chosen faces. Each is cut out only when it is asked for, so a crowd takes no more memory than one.

        `tell` hears of it when the largest face is taken and there are others.
        """
        photo = read_photo(source)
        frames = self.find(photo, thorough=face != 0)
        chosen = frames if face == "all" else [frames[check_count(f"face in {photo.name}", face, len(frames) - 1)]]
        if face == 0 and len(frames) > 1:
            tell(f'Editing the largest of {len(frames)} faces in {photo.name}; `face` takes another, or "all".')
        return (self.cut_out(photo, frame) for frame in chosen)

    def aligned(self, photo: Photo) -> Portrait:
        """A square picture that is an aligned crop already."""
        size = len(photo.pixels)
        return self.cut_out(photo, Frame(complex(size, size) / 2, size))

    def cut_out(self, photo: Photo, frame: Frame) -> Portrait:
        """At twice the parser's scale, which is the compositor's."""
        box = frame.clip_box(CANVAS, photo.pixels.shape)
        pixels = photo.to_srgb(frame.cut(photo.pixels, 2 * CROP_SIZE, box))
        small = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return Portrait(photo, frame, View(pixels * np.float32(1 / 255), self.parse(small)[0], box))

    def _detect(self, pixels: np.ndarray, long_side: int, degrees: float) -> Iterator[Detection]:
        """The photo is searched through a turned frame, with a margin for faces at its border."""
        height, width = pixels.shape[:2]
        longest, turn = max(height, width), cmath.rect(1, math.radians(degrees))
        size = min(long_side, _MAX_UPSCALE * longest)
        margin = min(0.05, 0.25 * min(height, width) / longest)
        cos, sin = abs(turn.real), abs(turn.imag)
        x, y = ((a * cos + b * sin) / longest / 2 + margin for a, b in ((width, height), (height, width)))
        view, box = Frame(complex(width, height) / 2, longest * turn), (0.5 - x, 0.5 - y, 0.5 + x, 0.5 + y)
        if min(height, width) * size / longest < _MIN_FRAME_SIZE / 8:  # too thin for any detector
            return
        for found, is_confident in self.detector(view.cut(pixels, size, box)):
            centre = view.point(box[0] + found.centre.real / size, box[1] + found.centre.imag / size)
            yield Detection(Frame(centre, view.across * found.across / size), is_confident)

    def _align(self, photo: Photo, detected: Frame) -> tuple[Frame, bool]:
        """Iterate the parser's alignment until it converges, so that it hardly depends on the `detected` frame.

        Returns the frame and whether it is aligned. On a blurred face each iteration zooms in further; the
        frame is then the first iteration's if that agrees with `detected`, and otherwise `detected` itself.
        """
        frame = estimate = detected
        for iteration in range(6):
            parts, points = self.parse(photo.to_srgb(frame.cut(photo.pixels, CROP_SIZE)))
            left, right, mouth = (frame.point(x / 2 + 0.5, y / 2 + 0.5) for x, y in points)
            if abs(right - left) < 0.05 * frame.size:
                break
            last, frame = frame, Frame.from_points(left, right, mouth)
            movement = abs(frame.centre - last.centre) + abs(frame.across - last.across)
            if not iteration and movement < _MAX_ESTIMATE_MOVEMENT * detected.size:
                estimate = frame
            if iteration and movement < 0.06 * frame.size:
                areas = parts.mean((0, 1))
                if areas[Part.NOSE] > 0.006 and areas[Part.SKIN] > 0.07:
                    return frame, True
                break
        return (detected, True) if self.detector.has_landmarks else (estimate, False)

    @torch.no_grad()
    def parse(self, pixels: np.ndarray) -> tuple[np.ndarray, list[list[float]]]:
        """Part probabilities (height, width, parts) and alignment points of sRGB pixels at the parser's scale."""
        logits, points = self.parser(to_tensor(pixels).to(self.parser.device))
        return to_parts(logits, pixels.shape), points[0].tolist()


def _is_new(frame: Frame, known: list[Frame]) -> bool:
    return all(abs(frame.centre - other.centre) > 0.2 * max(frame.size, other.size) for other in known)
