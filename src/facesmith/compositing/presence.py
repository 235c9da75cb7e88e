"""What the photo's own person has: which hair is theirs, and whether there are glasses, a hat or a beard to remove."""

import cv2
import numpy as np
import torch
from torch import Tensor

from facesmith.compositing.grid import Grid
from facesmith.compositing.inputs import ParsedImages, sum_channels
from facesmith.compositing.masks import get_beard_mask
from facesmith.photo.parser import Part
from facesmith.photo.regions import FACE
from facesmith.photo.scope import Scope
from facesmith.utils.filters import blur, dilate, downsample, erode, get_luminance, masked_mean, smoothstep

_MIN_GLASSES_AREA, _MIN_HAT_AREA, _MIN_FACE_AREA = 150, 600, 800  # in the parser's pixels
_COLOR_BINS = 16  # for each channel
_MIN_BEARD_ROUGHNESS = 0.002


def _label_components(mask: Tensor) -> np.ndarray:
    return cv2.connectedComponents((mask[0, 0] > 0.4).byte().cpu().numpy())[1]


def refine_hair(photo: ParsedImages, in_photo: Tensor) -> Tensor:
    """The parts, with the odds of hair against background and clothes multiplied by those of each pixel's color.

    The parser is unsure of loose ends, which have the colors of this photo's hair. `in_photo` is a map.
    """
    hair, backdrop = sum_channels(photo.parts, Part.HAIR), sum_channels(photo.parts, Part.BACKGROUND, Part.CLOTHES)
    red, green, blue = (downsample(photo.images).clamp(0, 1).sqrt() * (_COLOR_BINS - 1)).round().long().split(1, 1)
    bins = (red * _COLOR_BINS + green) * _COLOR_BINS + blue
    hair_counts, backdrop_counts = (
        torch.bincount(bins.flatten(), (in_photo * weight).flatten(), _COLOR_BINS**3) + 3
        for weight in (hair**4, (backdrop**4 * smoothstep(blur(hair, 14), 0, 0.02)))
    )
    log_odds = blur((hair_counts / backdrop_counts).log().clamp(-1, 2.5)[bins], 1)
    weighted = hair * log_odds.exp() * dilate(in_photo, 8)
    new_hair = (hair + backdrop) * weighted / (weighted + backdrop + 1e-6)
    parts = photo.parts.clone()
    parts[:, Part.HAIR] = new_hair[:, 0]
    parts[:, Part.CLOTHES] *= ((hair + backdrop - new_hair) / (backdrop + 1e-6)).clamp_max(1)[:, 0]
    parts[:, Part.BACKGROUND] += 1 - parts.sum(1)
    return parts.clamp_min(0)


def keep_own_hair(parts: Tensor, grid: Grid) -> Tensor:
    """`parts`, with hair and hats as background unless they join this head and are nearer to it than to another."""
    faces, is_central = sum_channels(parts, *FACE), ((grid.x - 0.5).abs() < 0.1) & ((grid.y - 0.55).abs() < 0.1)
    seed = (is_central * faces > 0.4)[0, 0].cpu().numpy()
    # A ponytail joins the rest of the hair behind the ears and the neck.
    heads = _label_components(
        dilate(sum_channels(parts, *FACE, Part.HAIR, Part.HAT, Part.EARS, Part.NECK, Part.JEWELLERY), 3)
    )
    is_own = np.isin(heads, heads[seed])
    labels = _label_components(faces)
    has_nose = np.bincount(labels.ravel(), sum_channels(parts, Part.NOSE).flatten().cpu().numpy()) > 20
    is_other = has_nose & (np.bincount(labels.ravel()) > _MIN_FACE_AREA)
    is_other[[0, *np.unique(labels[seed])]] = False
    if is_other.any():
        own_distance, other_distance = (
            cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
            for mask in (np.isin(labels, labels[seed]), is_other[labels])
        )
        is_own &= own_distance < other_distance
    foreign = parts[:, Part.HAIR : Part.HAT + 1] * (1 - blur(torch.from_numpy(is_own).to(parts)[None, None], 1))
    parts = parts.clone()
    parts[:, Part.HAIR : Part.HAT + 1] -= foreign
    parts[:, Part.BACKGROUND] += foreign.sum(1)
    return parts


def measure_beard_roughness(photo: ParsedImages, grid: Grid) -> float:
    """How much rougher than the cheeks the skin is on the whole jaw, or on the chin and upper lip."""
    luminance, skin = get_luminance(photo.images), erode(sum_channels(photo.parts, Part.SKIN), 3)
    level = blur(luminance, 4) + 0.15 * masked_mean(luminance, skin) + 1e-3  # the same for every skin tone
    roughness = downsample((luminance - blur(luminance, 1.5)).abs() / level)
    jaw, cheeks = skin * get_beard_mask(photo.parts, grid) * (grid.y > 0.63), skin * (grid.y > 0.52) * (grid.y < 0.61)
    zones = jaw, jaw * ((grid.x - 0.5).abs() < 0.1)
    return (max(masked_mean(roughness, zone) for zone in zones) - masked_mean(roughness, cheeks)).item()


def drop_absent_removals(scope: Scope, photo: ParsedImages, grid: Grid) -> Scope:
    """`scope`, without the removal of things that the photo does not show."""
    areas = (photo.parts * (((grid.x - 0.5).abs() < 0.3) & (grid.y > 0) & (grid.y < 0.6))).sum((0, 2, 3)).tolist()
    if Scope.BARE_EYES in scope and areas[Part.GLASSES] < _MIN_GLASSES_AREA:
        scope &= ~(Scope.GLASSES | Scope.BARE_EYES)
    if Scope.BARE_HEAD in scope and areas[Part.HAT] < _MIN_HAT_AREA:
        scope &= ~(Scope.HAT | Scope.BARE_HEAD)
    if Scope.SHAVE in scope and measure_beard_roughness(photo, grid) < _MIN_BEARD_ROUGHNESS:
        scope &= ~(Scope.SHAVE | Scope.BEARD | Scope.MUSTACHE | Scope.KEEP_MUSTACHE)
    return scope
