"""The layout of a head whose hair or hat changes shape. Tensors are maps, and sizes are in their pixels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.compositing.grid import Grid
from facesmith.compositing.inputs import sum_channels
from facesmith.photo.parser import Part
from facesmith.photo.regions import FACE, MOUTH
from facesmith.photo.scope import Scope
from facesmith.utils.filters import blur, dilate, downsample, erode, extrapolate, masked_mean, resize, smoothstep

_PROTECTED_PARTS = (Part.EYES, Part.NOSE, Part.GLASSES, Part.JEWELLERY, *MOUTH)
_OUTLINE_SCOPES = Scope.HAIR_SHAPE | Scope.HAIR_TEXTURE
_NECK_HALF_WIDTH, _USUAL_NECK_BASE, _USUAL_SHOULDER_SLOPE = 0.17, 0.93, 0.35  # in fractions of the crop
_MIN_NECK_HALF_WIDTH = 0.13
_MAX_HEAD_TILT = math.radians(30)


def get_hair_erase_mask(old: Tensor, new: Tensor, changed: Tensor, backdrop: Tensor, margin: int = 11) -> Tensor:
    """The old and the new hair near pixels that `changed`, with `margin` for stray hairs over the backdrop."""
    old, new = smoothstep(old, 0.15, 0.4), smoothstep(new, 0.2, 0.5)
    surroundings = torch.maximum(dilate(old, margin), dilate(new, min(margin, 4))) * backdrop
    extent = torch.maximum(dilate(torch.maximum(old, new), 3), surroundings)
    return smoothstep(blur(extent, 1) * smoothstep(blur(changed, 6), 0.01, 0.05), 0.3, 0.7)


def replace_hair(
    scope: Scope, photo: Tensor, after: Tensor, coverage: Tensor, layout: Tensor, grid: Grid
) -> tuple[Tensor, Tensor]:
    """`layout` with the render's hair and hat in place of the photo's, and the erase mask of that change."""
    own_face, own_hat = sum_channels(photo, *FACE), sum_channels(photo, Part.HAT)
    old, new_hat = sum_channels(photo, Part.HAIR, Part.HAT), sum_channels(after, Part.HAT)
    protected = dilate(sum_channels(photo, *_PROTECTED_PARTS), 1)
    if Scope.HAT not in scope or Scope.BARE_HEAD in scope:  # a hat that was not requested is an artifact
        new_hat = torch.zeros_like(new_hat)
    new = _keep_attached(sum_channels(after, Part.HAIR) + new_hat, own_face, grid)
    if Scope.HAT in scope:
        new = _extend_hair(new, old - own_hat, coverage)
    else:
        new = _taper_to_crown(_extend_hair(new, old, coverage), old, grid)
    # Hair that fills a corner of the render would show the crop as a box.
    radius = torch.hypot((grid.x - 0.5) / 0.52, ((grid.y - 0.5) / 0.56).clamp_max(0))
    new = new * torch.maximum(smoothstep(radius, 1.02, 0.98), smoothstep(old, 0.3, 0.6))
    new = new * (1 - protected) * (1 if scope & (Scope.FRINGE | Scope.HAT) else 1 - own_face)
    new_hat = (new_hat / (sum_channels(after, Part.HAIR) + new_hat + 1e-3)).clamp_max(1) * new
    zone = torch.full_like(old, bool(scope & _OUTLINE_SCOPES))
    if Scope.FRINGE in scope:
        zone = torch.maximum(zone, dilate(torch.maximum(own_face, sum_channels(after, *FACE)), 1) * (grid.y < 0.5))
    if Scope.HAT in scope:
        zone = torch.maximum(zone, (dilate(torch.maximum(own_hat, new_hat), 6) + (grid.y < 0.4)).clamp_max(1))
    else:
        protected = torch.maximum(protected, smoothstep(own_hat, 0.5, 0.8))
    changed = smoothstep((old - new).abs() + (own_hat - new_hat).abs(), 0.3, 0.7)
    changed = changed * dilate(erode(changed, 1), 3)  # a sliver is an error of registration
    if Scope.HAIR_TEXTURE in scope:
        changed = torch.maximum(changed, new * coverage)
    backdrop = sum_channels(photo, Part.BACKGROUND, Part.CLOTHES)
    erase = get_hair_erase_mask(old, new, changed * zone * (1 - protected), backdrop) * (1 - protected)
    if not scope & (_OUTLINE_SCOPES | Scope.HAT):  # a fringe leaves the outer outline alone
        erase = erase * (1 - dilate(smoothstep(backdrop, 0.3, 0.6), 3))
    hidden = torch.maximum(smoothstep(old, 0.1, 0.4), dilate(smoothstep(old, 0.3, 0.6), 5) * backdrop)
    underneath = torch.lerp(layout[:, :5], _get_uncovered_layout(photo, after, coverage, hidden, grid), hidden)
    underneath = underneath / (underneath.sum(1, keepdim=True) + 1e-6)
    return torch.lerp(layout, torch.cat([underneath * (1 - new), new - new_hat, new_hat], 1), erase), erase


def _keep_attached(hair: Tensor, face: Tensor, grid: Grid) -> Tensor:
    """The parts of `hair` that join the upper half of `face`. Renders have stray patches that parse as hair."""
    mask = (downsample(hair, 4) > 0.5).float()
    attached = mask * (downsample(dilate(face * (grid.y < 0.55), 4), 4) > 0)
    for _ in range(max(mask.shape[2:]) // 2):
        attached = F.max_pool2d(attached, 3, 1, 1) * mask
    return hair * resize(dilate(attached, 2), hair.shape)


def _extend_hair(new: Tensor, old: Tensor, coverage: Tensor) -> Tensor:
    """Where the render ends, its hair joins the photo's if there is any, and otherwise ends in a rounded cap."""
    border = coverage * (1 - erode(coverage, 2)) * (blur(coverage, 2) < 0.999) + 1e-9
    new_at_border, old_at_border = extrapolate(torch.cat([new, old], 1), border, 3).chunk(2, 1)
    cap = smoothstep(blur(new * coverage, 11) + 0.25 * blur(new_at_border, 16), 0.36, 0.42) * new
    kept = old * smoothstep(extrapolate(new, border * (old + 0.02), 3), 0.3, 0.6)
    joined = torch.lerp(torch.maximum(cap * smoothstep(old_at_border, 0.6, 0.3), kept), new, coverage)
    near_border = smoothstep(blur(border, 6), 0.005, 0.04)
    return joined * torch.lerp(
        torch.ones_like(joined), smoothstep(blur(joined, 7), 0.42, 0.52), near_border * (1 - kept)
    )


def _taper_to_crown(new: Tensor, old: Tensor, grid: Grid) -> Tensor:
    """Near the top of the crop, where renders end, keep the new hair within the outline of the photo's own crown."""
    crown = (grid.y > 0) & (grid.y < 0.12) & ((grid.x - 0.5).abs() < 0.12)
    has_crown = smoothstep(masked_mean(old, crown.float()), 0.3, 0.6)
    weight = has_crown * smoothstep(grid.y, 0.24, 0.04)
    limit = smoothstep(torch.lerp(blur(new, 9), blur(old, 9), weight), 0.42, 0.5)
    return new * torch.lerp(torch.ones_like(new), torch.maximum(limit, old), (4 * weight).clamp_max(1))


def _fit_shoulders(background: Tensor, clothes: Tensor, center: Tensor, grid: Grid) -> Tensor:
    """The depth below two straight shoulder lines that start at the neck and fit what the photo shows."""
    device = background.device
    lines = torch.cartesian_prod(
        torch.linspace(0.72, 1.15, 30, device=device), torch.linspace(0.1, 0.7, 7, device=device)
    )
    bases, slopes = lines.T[:, None, :, None, None]
    # A head tilts on its neck while the shoulders stay level, unless the whole photo is turned.
    angle, below = (grid.tilt if abs(grid.tilt) < _MAX_HEAD_TILT else 0.0), grid.y - _USUAL_NECK_BASE
    x = (grid.x - center) * math.cos(angle) - below * math.sin(angle)
    y = (grid.x - center) * math.sin(angle) + below * math.cos(angle) + _USUAL_NECK_BASE
    distance = x.abs() - _NECK_HALF_WIDTH
    depths = downsample(y, 4) - bases - slopes * downsample(distance, 4)
    errors = 2 * downsample(clothes, 4) * (-40 * depths).clamp(0, 1) + downsample(background, 4) * (40 * depths).clamp(
        0, 1
    )
    prior = 200 * (bases - _USUAL_NECK_BASE) ** 2 + 40 * (slopes - _USUAL_SHOULDER_SLOPE) ** 2
    depth = torch.zeros_like(background)
    for side in (x < 0, x >= 0):
        columns = (side & (distance > 0) & (distance < 0.42))[..., 2::4, 2::4]
        weights = (-(errors * columns).sum((2, 3), keepdim=True) - prior).softmax(1)
        base, slope = ((weights * x).sum(1, keepdim=True) for x in (bases, slopes))
        depth = torch.where(side, y - base - slope * distance, depth)
    return depth


def _get_uncovered_layout(photo: Tensor, after: Tensor, coverage: Tensor, hidden: Tensor, grid: Grid) -> Tensor:
    """The first five materials where the photo is `hidden`: the render's skin, and fitted shoulders."""
    own_neck, own_head = sum_channels(photo, Part.NECK), sum_channels(photo, *FACE, Part.EARS)
    background, clothes = (sum_channels(photo, part) * (1 - hidden) for part in (Part.BACKGROUND, Part.CLOTHES))
    center = masked_mean(grid.x.expand_as(own_neck), own_neck + 0.05 * own_head)
    depth = _fit_shoulders(background, clothes, center, grid)
    side = (depth / 0.05).clamp(-1, 1) * (1 - background - clothes) + 2 * (clothes - background)
    is_clothes = smoothstep(blur(side, 3), -0.12, 0.12)
    # The render's neck and jaw are often wider than the photo's, and would bulge above the collar.
    column = smoothstep((grid.x - center).abs(), _MIN_NECK_HALF_WIDTH + 0.01, _MIN_NECK_HALF_WIDTH) * (1 - is_clothes)
    reach = torch.maximum(dilate(own_neck + own_head, 2), torch.maximum(column, smoothstep(grid.y, 0.68, 0.6)))
    skin = (sum_channels(after, *FACE, Part.NECK) * reach.clamp_max(1) + sum_channels(after, Part.EARS)) * coverage
    skin = torch.maximum(skin, own_head + own_neck)
    skin = extrapolate(skin, 1.001 - sum_channels(after, Part.HAIR, Part.HAT) * coverage, 1)
    skin = smoothstep(torch.lerp(skin, blur(skin, 3), smoothstep(grid.y, 0.66, 0.74)), 0.35, 0.65)
    return F.pad(torch.cat([(1 - skin) * (1 - is_clothes), (1 - skin) * is_clothes, skin], 1), [0, 0, 0, 0, 0, 2])
