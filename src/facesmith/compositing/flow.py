"""Dense, smooth optical flow between two faces (Lucas and Kanade, 1981, coarse to fine)."""

import torch
from torch import Tensor

from facesmith.compositing.inputs import ParsedImages, sum_channels
from facesmith.photo.parser import Part
from facesmith.photo.regions import FACE, MOUTH
from facesmith.utils.filters import (
    blur,
    dilate,
    downsample,
    extrapolate,
    get_luminance,
    masked_mean,
    resize,
    smoothstep,
    warp,
)

_ITERATIONS = {4: 3, 2: 2, 1: 2}  # by downsampling factor
_MIN_OCCLUDED_SIGMA = 5.0  # a flow this smooth needs no help under an occluder
_OCCLUDERS = (Part.HAIR, Part.HAT, Part.GLASSES)


def estimate_face_flow(target: ParsedImages, source: ParsedImages, sigma: float, match_crown: bool = False) -> Tensor:
    """The flow that warps the face of `source` onto that of `target`, at half the size of their parts.

    `sigma` sets its smoothness. Hair, hats and glasses that differ between the two are not motion, and are ignored.
    With `match_crown`, the outline of the upper head is matched too.
    """
    parts = [downsample(face.parts) for face in (target, source)]
    faces, occluders = ([sum_channels(x, *members) for x in parts] for members in (FACE, _OCCLUDERS))
    weight = dilate(torch.maximum(*faces), 2) * (1 - 0.97 * dilate((occluders[0] - occluders[1]).abs(), 2))
    first, second = (_get_features(face.images, x) for face, x in zip((target, source), parts, strict=True))
    if match_crown:
        crown = torch.zeros_like(weight)
        crown[:, :, : crown.shape[2] * 3 // 10] = 1
        crown = blur(crown, 4) * (1 - weight)
        heads = (blur(1 - sum_channels(x, Part.BACKGROUND), 1) for x in parts)
        first, second = (torch.cat([x, head], 1) for x, head in zip((first, second), heads, strict=True))
        weight = torch.cat([weight.expand(-1, first.shape[1] - 1, -1, -1), 0.5 * crown], 1)
    flow = torch.zeros_like(downsample(first[:, :2], 2 * max(_ITERATIONS)))
    for factor, iteration_count in _ITERATIONS.items():
        fixed, moving = (blur(downsample(x, factor), 0.7) for x in (first, second))
        flow = 2 * resize(flow, fixed.shape)
        for _ in range(iteration_count):
            flow = _solve_flow(fixed, warp(moving, flow), flow, downsample(weight, factor), max(1.5, sigma / factor))
    if sigma >= _MIN_OCCLUDED_SIGMA:
        return flow
    # Under an occluder the estimate is noise, which would swirl it, so there the face's flow is continued smoothly.
    occluded = torch.maximum((occluders[0] - occluders[1]).abs(), 1 - dilate(torch.maximum(*faces), 5))
    occluded = smoothstep(blur(dilate(occluded, 2), 2), 0.05, 0.5)
    return torch.lerp(flow, extrapolate(flow, faces[0] * faces[1] * (1 - occluded) + 1e-6, 10), occluded)


def _get_features(images: Tensor, parts: Tensor) -> Tensor:
    luminance = resize(get_luminance(images), parts.shape)
    luminance = (luminance / (masked_mean(luminance, sum_channels(parts, Part.SKIN)) + 0.05)).clamp_max(1.5)
    groups = (FACE, MOUTH, [Part.NOSE], [Part.EYES], [Part.BROWS])
    return torch.cat([0.7 * luminance, *(sum_channels(parts, *members) for members in groups)], 1)


def _solve_flow(fixed: Tensor, warped: Tensor, flow: Tensor, weight: Tensor, sigma: float) -> Tensor:
    """One Gauss-Newton step for the whole flow. A wider window takes over where the narrow one has no gradient."""
    dy, dx = torch.gradient((fixed + warped) / 2, dim=(2, 3))
    error = fixed - warped
    expected = error + dx * flow[:, :1] + dy * flow[:, 1:]
    pairs = ((dx, dx), (dx, dy), (dy, dy), (dx, expected), (dy, expected))
    robust_weight = weight * (1 + 10 * error.square()).rsqrt()
    terms = torch.stack([(robust_weight * a * b).sum(1) for a, b in pairs], 1)
    terms = blur(terms, sigma) + 0.1 * blur(terms, 4 * sigma) + 0.02 * terms.mean((2, 3), keepdim=True)
    xx, xy, yy, x, y = terms.unbind(1)
    xx, yy = xx + 1e-6, yy + 1e-6
    return torch.stack([yy * x - xy * y, xx * y - xy * x], 1) / (xx * yy - xy * xy).clamp_min(1e-12)[:, None]
