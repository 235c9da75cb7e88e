"""From an edit's scope and the parts of three images to the masks and the layout of the result.

All tensors are maps over one box of the aligned face, at the parser's scale; sizes are in its pixels.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.compositing.grid import Grid
from facesmith.compositing.hair_layout import replace_hair
from facesmith.compositing.inputs import Material, sum_channels, to_layout
from facesmith.photo.parser import Part
from facesmith.photo.regions import FACE
from facesmith.photo.scope import Scope
from facesmith.utils.filters import blur, dilate, erode, smoothstep

COLOR_SCOPES = Scope.HAIR_COLOUR | Scope.LIP_COLOUR | Scope.IRIS | Scope.SKIN_TONE
HAIR_SCOPES = Scope.HAIR_SHAPE | Scope.HAIR_TEXTURE | Scope.FRINGE | Scope.HAT | Scope.BARE_HEAD
_BEYOND_FACE = Scope.GLASSES | Scope.JEWELLERY | Scope.CLOTHES


class EditMasks(NamedTuple):
    """As in `CompositorInputs`."""

    layout: Tensor
    erase_mask: Tensor
    guide_mask: Tensor
    transfer_mask: Tensor


def get_motion_mask(scope: Scope, photo: Tensor, after: Tensor, grid: Grid) -> Tensor:
    """Where the photo follows the render's motion. Glasses are rigid; background moves only with the outline."""
    face = torch.maximum(sum_channels(photo, *FACE), sum_channels(after, *FACE))
    if Scope.OUTLINE in scope:
        moving = smoothstep(blur(dilate(face, 12), 8), 0.02, 0.95) * smoothstep(grid.y, 0.3, 0.48)
    else:
        moving = smoothstep(blur(sum_channels(photo, *FACE, Part.NECK), 3), 0.55, 0.97)
        active = grid.get_region(scope & ~HAIR_SCOPES & ~COLOR_SCOPES & ~Scope.GLASSES, torch.maximum(photo, after))
        moving = moving * smoothstep(blur(dilate(active * face, 6), 5), 0.02, 0.8)
    rigid = smoothstep(blur(dilate(sum_channels(photo, Part.GLASSES), 4), 4), 0.05, 0.8)
    return moving * (1 - rigid) * smoothstep(grid.y, 1, 0.9) * smoothstep((grid.x - 0.5).abs(), 0.5, 0.42)


def compute_masks(
    scope: Scope, photo: Tensor, before: Tensor, after: Tensor, coverage: Tensor, grid: Grid
) -> EditMasks:
    """The first three are registered part probabilities. `coverage` is 1 where `after` is not mirrored padding."""
    # Whatever covers the middle of the rendered face in the photo is in front of it: a microphone, a hand.
    occluder = sum_channels(photo, Part.BACKGROUND, Part.CLOTHES) * erode(sum_channels(before, *FACE), 5)
    occluder = dilate(smoothstep(occluder, 0.3, 0.7), 1)
    editable = (1 - occluder) * (grid.get_overhang() == 0)
    transfer = _get_transfer_mask(scope, photo, before, after, grid) * editable
    erase = _get_face_erase_mask(scope, photo, before, after, grid) * editable
    guide_layout, own_layout = to_layout(after), to_layout(photo)
    drawn = 1 - sum_channels(guide_layout, Material.BACKGROUND, Material.CLOTHES)
    # Within the face the render gives the material, but the outline stays the photo's. Only glasses alter it.
    outline = 1 - sum_channels(photo, Part.BACKGROUND, Part.CLOTHES, Part.HAIR, Part.HAT)
    face_layout = F.pad(guide_layout[:, 2:5], [0, 0, 0, 0, 2, 2])
    face_layout[:, Material.SKIN] += 1 - face_layout.sum(1)
    layout = torch.lerp(own_layout, face_layout, torch.maximum(erase, transfer) * outline)
    if scope & _BEYOND_FACE:
        layout = torch.lerp(layout, guide_layout, transfer * sum_channels(guide_layout, Material.ACCESSORIES))
    if Scope.BARE_EYES in scope:
        layout = torch.lerp(
            layout,
            guide_layout,
            erase * dilate(sum_channels(photo, Part.GLASSES), 1) * (1 - sum_channels(after, Part.GLASSES)),
        )
    if scope & HAIR_SCOPES:
        layout, hair_erase = replace_hair(scope, photo, after, coverage, layout, grid)
        erase = torch.maximum(erase, hair_erase * (1 - occluder))
    skin = Material.SKIN, Material.FEATURES, Material.ACCESSORIES
    agreement = sum(
        torch.minimum(sum_channels(layout, *group), sum_channels(guide_layout, *group))
        for group in (skin, (Material.HAIR, Material.HAT))
    )
    guide_mask = agreement * drawn.gt(0.05)
    if Scope.JEWELLERY not in scope:
        guide_mask = guide_mask * (1 - dilate(smoothstep(sum_channels(after, Part.JEWELLERY), 0.1, 0.4), 1))
    return EditMasks(layout, erase, guide_mask, transfer)


def _get_transfer_mask(scope: Scope, photo: Tensor, before: Tensor, after: Tensor, grid: Grid) -> Tensor:
    scope &= ~(HAIR_SCOPES | COLOR_SCOPES | Scope.OUTLINE)
    if Scope.BARE_EYES in scope:
        scope &= ~(Scope.BARE_EYES | Scope.GLASSES | Scope.EYES)
    if Scope.SHAVE in scope:
        scope &= ~(Scope.SHAVE | Scope.BEARD | Scope.MUSTACHE)
    renders = torch.maximum(before, after)
    own_face, old_face, new_face = (sum_channels(x, *FACE) for x in (photo, before, after))
    # Where the renders' outlines differ from the photo's, their difference would draw a second outline.
    inner = erode(torch.minimum(own_face, torch.minimum(old_face, new_face)), 2)
    if Scope.BEARD in scope:
        jaw = torch.minimum(dilate(own_face, 3), new_face) * sum_channels(photo, *FACE, Part.NECK)
        inner = torch.maximum(inner, jaw * smoothstep(grid.y, 0.58, 0.66))
    inner = smoothstep(blur(inner, 1.5), 0.4, 0.95)
    if Scope.GLASSES not in scope:
        inner = inner * (1 - 0.7 * blur(dilate(sum_channels(photo, Part.GLASSES), 1), 1))
    mask = grid.get_region(scope & ~_BEYOND_FACE, renders) * inner
    if scope & _BEYOND_FACE:
        accessories = dilate(sum_channels(renders, Part.GLASSES, Part.JEWELLERY), 1)
        reach = 1.0 if Scope.CLOTHES in scope else torch.maximum(inner, accessories)
        mask = torch.maximum(mask, grid.get_region(scope & _BEYOND_FACE, renders) * reach)
    if Scope.EYES not in scope:
        eyes = torch.maximum(sum_channels(photo, Part.EYES), sum_channels(before, Part.EYES))
        mask = mask * (1 - blur(dilate(smoothstep(eyes, 0.2, 0.6), 2), 1))
    return mask


def get_beard_mask(parts: Tensor, grid: Grid) -> Tensor:
    skin = sum_channels(parts, Part.SKIN) + sum_channels(parts, Part.NECK) * dilate(sum_channels(parts, *FACE), 8)
    offset = (grid.x - 0.5).abs()
    zone = grid.y > 0.6 + 0.05 * smoothstep(offset, 0.1, 0.16) - 0.1 * smoothstep(offset, 0.2, 0.27)
    return smoothstep(skin, 0.3, 0.6) * zone


def _get_face_erase_mask(scope: Scope, photo: Tensor, before: Tensor, after: Tensor, grid: Grid) -> Tensor:
    """Where the photo shows something on the face that the edit takes away, and that would remain as a ghost."""
    masks = [torch.zeros_like(photo[:, :1])]
    if Scope.MOUTH in scope:
        own, old, new = (sum_channels(x, Part.MOUTH) for x in (photo, before, after))
        old_area, new_area = (x.sum((2, 3), keepdim=True) for x in (old, new))
        change = (new_area - old_area).abs() / (40 + 0.7 * torch.minimum(old_area, new_area))
        masks.append(smoothstep(change, 0.2, 0.5) * dilate(smoothstep(torch.maximum(own, new), 0.2, 0.5), 2))
    if Scope.GLASSES in scope:
        glasses = dilate(smoothstep(sum_channels(photo, Part.GLASSES), 0.15, 0.4), 4)
        shadow = glasses.roll(8, 2) * sum_channels(photo, Part.SKIN)  # the frame's shadow falls on the cheeks
        glasses = torch.maximum(glasses, shadow)
        masks.append(glasses * (1 - dilate(smoothstep(sum_channels(photo, Part.EYES), 0.2, 0.5), 2)))
    if Scope.JEWELLERY in scope:
        masks.append(dilate(smoothstep(sum_channels(photo, Part.JEWELLERY), 0.2, 0.5), 2))
    if Scope.SHAVE in scope:
        beard, mustache = get_beard_mask(photo, grid), ((grid.x - 0.5).abs() < 0.15) & (grid.y < 0.74)
        masks.append(
            beard * (mustache if Scope.BEARD not in scope else ~mustache if Scope.KEEP_MUSTACHE in scope else 1)
        )
    if Scope.REDRAW in scope:  # a difference cannot thin the brows; the other features carry the identity
        masks.append(
            dilate(smoothstep(sum_channels(photo, Part.BROWS), 0.2, 0.5), 3)
            * (1 - dilate(sum_channels(photo, Part.EYES, Part.GLASSES), 2))
        )
    return smoothstep(blur(torch.cat(masks, 1).amax(1, keepdim=True), 0.8), 0.2, 0.6)
