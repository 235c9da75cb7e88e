"""Carrying the network's small picture onto the photo. It is of the photo itself, so nothing needs registering."""

import cv2
import numpy as np
import torch

from facesmith.compositing.face_compositor import FaceCompositor
from facesmith.compositing.inputs import ParsedImages
from facesmith.compositing.masks import COLOR_SCOPES
from facesmith.photo.fields import blur, dilate, gray, mix, ramp, resize, scaled
from facesmith.photo.frame import CROP
from facesmith.photo.layer import Layer
from facesmith.photo.portrait import Portrait
from facesmith.photo.regions import FACE, crop_window, region
from facesmith.photo.scope import Scope

# The parser does not know the network's soft glasses and hats, so each gets its usual place: across, and down.
_PLACES = {
    Scope.GLASSES: ((0.2, 0.8), (0.38, 0.585)),
    Scope.FRINGE: ((0.24, 0.76), (0.1, 0.46)),
    Scope.HAT: ((0.08, 0.92), (0.03, 0.42)),
}
_VIVID = 1.25  # the network averages the colours that it was shown, which dulls them


def overlay(
    portrait: Portrait, compositor: FaceCompositor, old: np.ndarray, new: np.ndarray, scope: Scope
) -> list[Layer]:
    """old, new: the network's input and output, from 0 to 1."""
    photo = portrait.canvas.cut(CROP)
    parts = torch.from_numpy(photo.parts).permute(2, 0, 1)[None]
    before, after = (
        ParsedImages(*(x.to(compositor.device) for x in (torch.from_numpy(image).permute(2, 0, 1)[None], parts)))
        for image in (old, old + _VIVID * (new - old))
    )
    layers = compositor.recolor(before, dict.fromkeys(scope & COLOR_SCOPES, after), portrait.frame.size)[0]
    if not (form := scope & ~COLOR_SCOPES):
        return layers
    places = [crop_window(*place, 0.05) for kind, place in _PLACES.items() if kind in form]
    allowed = np.maximum.reduce([ramp(region(form, parts)[0].numpy(), 0.1, 0.9), *places])
    if Scope.CHEEKS in form:  # their folds come out as broad shadows
        allowed *= 1 - 0.2 * crop_window((-1, 2), (-1, 0.67), 0.08)
    if Scope.HAT not in form:
        allowed *= ramp(blur(dilate(photo.mask(FACE), 3 if places else 1), 1.5), 0.5, 0.95)
    allowed, base = resize(allowed, photo.image.shape), _enlarged(old, photo.size)
    # A network that is unsure where an edge lies spreads it out, and an unsharp mask gathers it again.
    change, frames = new - old, Scope.GLASSES in form
    edges = change - cv2.GaussianBlur(change, (0, 0), len(change) / 64)
    change = _enlarged(change + (2 * np.minimum(edges, 0) if frames else 0.4 * edges), photo.size)
    size = blur(gray(np.abs(change)), photo.size / 200) * allowed
    # Around what it draws lies a haze of where else that might have been. It would tint the skin, so it is dropped.
    peak = float(np.percentile(size[::4, ::4], 99.5)) + 1e-3
    amount = allowed * (ramp(size / min(peak, 0.5), 0.56, 0.76) if frames else ramp(size / peak, -0.15, 0.55))
    cover = amount * ramp(size, 0.03, 0.1)
    return [*layers, Layer(CROP, mix(scaled(change, amount), np.clip(base + change, 0, 1), cover), cover)]


def _enlarged(image: np.ndarray, size: int) -> np.ndarray:
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_CUBIC)
