"""Registering two renders on a photo, to give the compositor's inputs for a change of shape."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.compositing.flow import estimate_face_flow
from facesmith.compositing.grid import Grid
from facesmith.compositing.inputs import CompositorInputs, ParsedImages, make_identity_inputs, sum_channels
from facesmith.compositing.masks import compute_masks, get_motion_mask
from facesmith.compositing.priors import BLACK_LEVEL
from facesmith.photo.parser import CROP_SIZE, Part
from facesmith.photo.scope import Scope
from facesmith.utils.filters import downsample, masked_mean, resize, smoothstep, warp

_REGISTRATION_SIGMA, _MOTION_SIGMA = 5.0, 2.0


class ShapeEdit(NamedTuple):
    inputs: CompositorInputs
    photo_flow: Tensor | None
    """The motion that `inputs.photo` has been given, at a quarter of its size."""
    after_flow: Tensor
    """What registered the edited render, likewise."""


def register_render(photo: ParsedImages, render: ParsedImages) -> Tensor:
    """The flow that lays a render on the photo. Both show the aligned crop."""
    return estimate_face_flow(photo, render, _REGISTRATION_SIGMA, match_crown=True)


def warp_face(face: ParsedImages, flow: Tensor) -> ParsedImages:
    return ParsedImages(warp(face.images, flow, "bicubic"), warp(face.parts, flow))


def prepare_shape_edit(
    photo: ParsedImages, before: ParsedImages, after: ParsedImages, registration: Tensor, scope: Scope, grid: Grid
) -> ShapeEdit:
    """`photo` covers the box of `grid`; the renders and `registration` cover the crop.

    Of the motion between the renders, the photo takes what `scope` allows, and the rest is undone in `after`.
    """
    moves = Scope.MOTION in scope
    motion = estimate_face_flow(after, before, _MOTION_SIGMA if moves else _REGISTRATION_SIGMA)
    if Scope.BLUSH not in scope:
        after = after._replace(images=_restore_skin_tone(before, after))
    registration, motion = (F.pad(x, [n // 2 for n in grid.padding], "replicate") for x in (registration, motion))
    before, after = (
        ParsedImages(F.pad(x.images, [2 * n for n in grid.padding], "reflect"), F.pad(x.parts, grid.padding, "reflect"))
        for x in (before, after)
    )
    photo_flow = None
    if moves:
        photo_flow = motion * downsample(get_motion_mask(scope, photo.parts, after.parts, grid))
        photo, registration = warp_face(photo, photo_flow), registration + photo_flow
    after_flow = registration - motion
    # As one batch, since the CPU warps each image of a batch on one thread.
    both = warp_face(
        ParsedImages._make(map(torch.cat, zip(before, after, strict=True))), torch.cat([registration, after_flow])
    )
    before, after = map(ParsedImages, both.images.chunk(2), both.parts.chunk(2))
    if Scope.MOUTH in scope:
        before, after = (x._replace(images=_match_lip_color(photo, x)) for x in (before, after))
    masks = compute_masks(scope, photo.parts, before.parts, after.parts, _get_coverage(after_flow, grid), grid)
    inputs = make_identity_inputs(photo.images, masks.layout)._replace(
        before=before.images, after=after.images, hair_color=_get_hair_color(photo, before, after), **masks._asdict()
    )
    return ShapeEdit(inputs, photo_flow, after_flow)


def _get_coverage(flow: Tensor, grid: Grid) -> Tensor:
    """The map of pixels that `flow` reads from within a render, whose outermost pixels are often artifacts."""
    x, y = resize(flow, (grid.y.numel(), grid.x.numel())).chunk(2, 1)
    offsets = ((axis + shift * (2 / CROP_SIZE) - 0.5).abs() for axis, shift in ((grid.x, x), (grid.y, y)))
    return (torch.maximum(*offsets) < 0.49).float()


def _restore_skin_tone(before: ParsedImages, after: ParsedImages) -> Tensor:
    """`after`, scaled so that its nose and cheeks have the mean color that they have in `before`."""
    first, second = (sum_channels(x.parts, Part.SKIN, Part.NOSE) for x in (before, after))
    size, mask = first.shape[-1], torch.zeros_like(first)
    cheeks = ..., slice(size // 2, size * 5 // 8), slice(size * 3 // 10, size * 7 // 10)
    mask[cheeks] = (first * second)[cheeks] ** 4 + 1e-4
    old, new = (masked_mean(x.images, mask) + BLACK_LEVEL for x in (before, after))
    return (after.images + BLACK_LEVEL) * (old / new) - BLACK_LEVEL


def _match_lip_color(photo: ParsedImages, render: ParsedImages) -> Tensor:
    """The render, with lips that differ from its skin as the photo's do: lips that move keep their lipstick."""

    def get_contrast(face: ParsedImages) -> Tensor:
        lips, skin = (masked_mean(face.images, sum_channels(face.parts, part) ** 4) for part in (Part.LIPS, Part.SKIN))
        return ((lips + BLACK_LEVEL) / (skin + BLACK_LEVEL)).log()

    log_gain = (get_contrast(photo) - get_contrast(render)).clamp(-1, 1) * sum_channels(render.parts, Part.LIPS)
    return (render.images + BLACK_LEVEL) * resize(log_gain.exp(), render.images.shape) - BLACK_LEVEL


def _get_hair_color(photo: ParsedImages, before: ParsedImages, after: ParsedImages) -> Tensor:
    """That of the photo's hair. A head without hair takes the render's, at the photo's exposure."""
    own, drawn = (sum_channels(x.parts, Part.HAIR) ** 4 for x in (photo, after))
    exposures = (masked_mean(x.images, sum_channels(x.parts, Part.SKIN)) + BLACK_LEVEL for x in (photo, before))
    drawn_color = masked_mean(after.images, drawn) * torch.div(*exposures)
    has_hair = smoothstep(own.sum((2, 3), keepdim=True), 100, 600)
    return torch.lerp(drawn_color, masked_mean(photo.images, own), has_hair)
