"""Color edits: a target or the renders give the new mean color of a part, and the photo keeps its own structure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from facesmith.compositing.inputs import CompositorInputs, ParsedImages, make_identity_inputs, sum_channels, to_layout
from facesmith.compositing.priors import BLACK_LEVEL
from facesmith.photo.parser import Part
from facesmith.photo.regions import SKIN
from facesmith.photo.scope import Scope
from facesmith.utils.filters import blur, downsample, extrapolate, get_luminance, masked_mean, resize, smoothstep

_COLORED_PARTS = {
    Scope.HAIR_COLOUR: [Part.HAIR],
    Scope.LIP_COLOUR: [Part.LIPS],
    Scope.IRIS: [Part.EYES],
    Scope.SKIN_TONE: [*SKIN, Part.BROWS],
}
_MIN_AREA, _MIN_HAIR_AREA = 4, 100  # in the parser's pixels
_SMALL_PART_GAIN = 1.6  # lips and irises are a few pixels wide in a preview, which dilutes their color
_FULL_EFFECT_DISTANCE = 5.0  # ΔE
_MIN_COLORFUL_CHROMA = 12.0
_MAX_HUE_EVENING, _FULL_EVENING_DISTANCE = 0.6, 25.0  # the share of local hue error that is removed, from this ΔE

Lab = tuple[float, float, float]


@dataclass(frozen=True)
class ColorTarget:
    """The mean color that a part is to have."""

    scope: Scope
    lab: Lab
    name: str
    is_exact: bool = False
    """If False, `lab` holds for a well-lit photo and is dimmed by the scene's illumination."""
    weight: float = 1.0
    """Interpolates in Lab from the part's own color (0) to `lab` (1)."""


ColorSource = ParsedImages | Sequence[ColorTarget]
"""An edited render, or explicit targets."""


class ColorEdit(NamedTuple):
    inputs: CompositorInputs
    masks: Tensor
    """A map with one channel for each recolored part."""
    colors: Tensor
    """(parts, 3, 1, 1): their new mean colors."""
    distances: list[float]
    """Their ΔE from the photo's colors."""
    is_colorful: bool
    """Whether a new color is one that a black-and-white photo cannot show."""

    @property
    def amount(self) -> float:
        """How much of the result to apply, from 0 to 1."""
        return min(1.0, max(self.distances) / _FULL_EFFECT_DISTANCE)


def to_lab(color: Tensor) -> np.ndarray:
    return cv2.cvtColor(color.clamp(0, 1).view(1, 1, 3).cpu().numpy(), cv2.COLOR_RGB2Lab)[0, 0]


def _from_lab(lab: np.ndarray, like: Tensor) -> Tensor:
    return like.new_tensor(cv2.cvtColor(lab.astype(np.float32)[None, None], cv2.COLOR_Lab2RGB)).view(like.shape)


def _get_color_mask(face: ParsedImages, scope: Scope) -> Tensor:
    mask = sum_channels(face.parts, *_COLORED_PARTS[scope])
    if scope != Scope.IRIS:
        return mask
    luminance = resize(get_luminance(face.images), mask.shape)  # the iris is darker than the white of the eye
    return mask * smoothstep(luminance / (masked_mean(luminance, mask) + 1e-3), 1.25, 0.9)


def measure_color(face: ParsedImages, scope: Scope) -> Tensor | None:
    """None if too little of the part shows."""
    weight = _get_color_mask(face, scope) ** 4
    is_visible = weight.sum() > (_MIN_HAIR_AREA if scope == Scope.HAIR_COLOUR else _MIN_AREA)
    return masked_mean(face.images, weight) if is_visible else None


def _get_illumination(photo: Tensor) -> Tensor:
    """The share of white that the scene's highlights reach: in a dim, warm room fair hair is dim and warm."""
    pixels = downsample(photo).flatten(2)
    white = pixels.topk(pixels.shape[2] // 500 + 1).values[..., -1].view(1, 3, 1, 1) + 1e-3
    return (white.max() / 0.88).clamp_max(1) ** 1.3 * (white / white.max()) ** 0.4


def _get_coolness(photo: ParsedImages) -> float:
    """The share of its yellow that a color loses in this light, judged by the hue angle of the skin."""
    _, a, b = to_lab(masked_mean(photo.images, sum_channels(photo.parts, Part.SKIN) ** 4))
    return float(np.interp(np.degrees(np.arctan2(b, a)), (10, 45), (0.3, 0))) if np.hypot(a, b) > 8 else 0.0


def _get_new_color(own: Tensor, old: Tensor, new: Tensor, scope: Scope) -> Tensor:
    """The photo's color `own`, moved as the renders moved from `old` to `new`."""
    own_lab, old_lab, new_lab = map(to_lab, (own, old, new))
    shift = new_lab - old_lab
    if scope == Scope.HAIR_COLOUR:  # a large change arrives at the render's color, whatever the inversion got wrong
        shift += smoothstep(torch.tensor(np.linalg.norm(shift)), 3, 22).item() * (old_lab - own_lab)
    elif scope != Scope.SKIN_TONE:
        shift[1:] *= _SMALL_PART_GAIN
    return _from_lab(own_lab + shift, own)


def _dim_color(own: Tensor, new: Tensor, illumination: Tensor) -> Tensor:
    return own + torch.minimum(new - own, illumination * (new - own))


def _interpolate_targets(own: Tensor, targets: Sequence[ColorTarget], illumination: Tensor, coolness: float) -> Tensor:
    """Several targets for one part are averaged, and the largest weight scales the result."""
    own_lab, weights = to_lab(own), np.array([target.weight for target in targets])
    colors = [
        _from_lab(np.array(target.lab) * (1, 1, 1 if target.is_exact or target.lab[2] < 0 else 1 - coolness), own)
        for target in targets
    ]
    labs = [
        to_lab(color if target.is_exact else _dim_color(own, color, illumination))
        for target, color in zip(targets, colors, strict=True)
    ]
    shift = weights @ (np.array(labs) - own_lab) * abs(weights).max() / abs(weights).sum()
    return _from_lab(own_lab + shift, own)


def prepare_color_edit(
    photo: ParsedImages, before: ParsedImages, afters: Mapping[Scope, ColorSource]
) -> ColorEdit | None:
    """None if the photo shows none of the parts.

    `afters` has a source for each of `COLOR_SCOPES` that changes; `before` is read only for renders.
    """
    masks, colors, illumination = [], [], _get_illumination(photo.images)
    is_exact = False
    for scope, source in afters.items():
        if (own := measure_color(photo, scope)) is None:
            continue
        if isinstance(source, ParsedImages):
            old, new = (measure_color(render, scope) for render in (before, source))
            if old is None or new is None:
                continue
            color = _dim_color(own, _get_new_color(own, old, new, scope), illumination)
        else:
            color = _interpolate_targets(own, source, illumination, _get_coolness(photo))
            is_exact |= any(target.is_exact for target in source)
        masks.append(_get_color_mask(photo, scope))
        colors.append(torch.cat([own, color], 1))
    if not masks:
        return None
    mask = torch.cat(masks, 1).sum(1, keepdim=True).clamp_max(1)
    planes = colors[0].expand(-1, -1, *mask.shape[2:])
    if len(masks) > 1:
        shares = extrapolate(torch.cat(masks, 1) / (mask + 1e-3), mask**2, 1)
        planes = torch.einsum("bkhw,kc->bchw", shares / shares.sum(1, keepdim=True), torch.cat(colors).flatten(1))
    labs = np.array([[to_lab(color) for color in pair.chunk(2, 1)] for pair in colors])
    distances = np.linalg.norm(labs[:, 1] - labs[:, 0], axis=1).tolist()
    chromas = np.linalg.norm([labs[:, 1, 1:], labs[:, 1, 1:] - labs[:, 0, 1:]], axis=2)  # from gray, and from the photo
    is_colorful = chromas.min(0).max() > _MIN_COLORFUL_CHROMA
    inputs = make_identity_inputs(photo.images, to_layout(photo.parts))._replace(color_mask=mask, colors=planes)
    return ColorEdit(inputs, torch.cat(masks, 1), torch.cat(colors)[:, 3:], distances, bool(is_colorful or is_exact))


def remove_halo(photo: Tensor, edited: Tensor, mask: Tensor) -> Tensor:
    """`edited`, without the smooth part of its change beyond the map `mask`. Recolored stray hairs remain."""
    change = downsample(edited - photo)
    outside = smoothstep(blur(resize(mask, change.shape), 1.5), 0.2, 0.03)
    halo = blur(change * outside, 1.5) / (blur(outside, 1.5) + 0.05) * outside
    return torch.where(edited == photo, photo, edited - resize(halo, edited.shape))


def match_new_colors(edited: Tensor, edit: ColorEdit) -> Tensor:
    """`edited`, with each part scaled to its new mean color. The masks of `edit` cover the same window.

    A large change also amplifies color casts and chroma noise, so hue that does not follow the shading is evened out.
    """
    for mask, color, distance in zip(edit.masks.split(1, 1), edit.colors, edit.distances, strict=True):
        mask = resize(mask, downsample(edited[:, :1]).shape)
        small, weight = downsample(edited).clamp(0, 1) + BLACK_LEVEL, mask**4 + 1e-6
        log_gain = ((color + BLACK_LEVEL) / masked_mean(small, weight)).log()
        deviation = small.log() - masked_mean(small.log(), weight)
        shading = get_luminance(deviation)
        variance = masked_mean(shading.square(), weight) + 1e-6
        slope = masked_mean(deviation * shading, weight) / variance
        interior = min(1, distance / _FULL_EVENING_DISTANCE) * smoothstep(blur(mask, 2), 0.6, 1)
        log_gain = log_gain - _MAX_HUE_EVENING * interior * (deviation - slope * shading)
        edited = edited + (edited + BLACK_LEVEL) * resize((log_gain * smoothstep(mask, 0.5, 1)).expm1(), edited.shape)
    return edited
