"""Running the compositor on one face of a photo, to give layers at the photo's resolution."""

import cmath
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.compositing.character import fit_toning, get_fine_detail, measure_detail, restore_skin_tone, tone_change
from facesmith.compositing.colors import ColorSource, match_new_colors, prepare_color_edit, remove_halo
from facesmith.compositing.grid import Grid
from facesmith.compositing.guides import prepare_shape_edit, register_render
from facesmith.compositing.inputs import IMAGE_SIZE, CompositorInputs, Material, ParsedImages, sum_channels
from facesmith.compositing.masks import COLOR_SCOPES, HAIR_SCOPES
from facesmith.compositing.presence import drop_absent_removals, keep_own_hair, refine_hair
from facesmith.compositing.priors import (
    BLACK_LEVEL,
    Composite,
    blend_priors,
    compute_priors,
    get_edit_mask,
    run_compositor,
)
from facesmith.hub import computing
from facesmith.models.compositor import STRIDE, Compositor
from facesmith.photo.frame import CROP, Box, place
from facesmith.photo.layer import Layer
from facesmith.photo.parser import CROP_SIZE, Part
from facesmith.photo.portrait import Portrait
from facesmith.photo.scope import Scope
from facesmith.utils.filters import blur, dilate, downsample, get_luminance, masked_mean, resize, smoothstep, warp

_CELL = STRIDE // 2  # windows are whole cells, in the parser's pixels
_CELLS_PER_CROP = CROP_SIZE // _CELL
_MAX_OUTPUT_SIZE = 1008  # pixels across the crop: the generator has no finer detail
_MAX_DETAIL_GAIN = 2.0
_GRAIN_GAIN = 1.7  # resampling attenuates grain twice: where it is measured, and where the layer is laid
_FULL_EFFECT_DIFFERENCE = 0.015  # between the renders


class ShapeRenders(NamedTuple):
    """The aligned crop as the generator draws it, at the compositor's resolution."""

    before: ParsedImages
    after: ParsedImages
    fine_details: tuple[Tensor, Tensor] | None = None
    """`get_fine_detail` of each at the generator's own resolution."""


class FaceCompositor:
    """What depends only on the photo and its own render is computed once, for any number of edits."""

    def __init__(self, portrait: Portrait, network: Compositor, dtype: torch.dtype = torch.float32) -> None:
        self._portrait, self._network, self._dtype = portrait, network, dtype
        self._box, self.device = portrait.canvas.box, network.device
        self._registrations: dict[int, tuple[ParsedImages, Tensor]] = {}

    @cached_property
    def canvas(self) -> ParsedImages:
        view = self._portrait.canvas
        images, parts = (
            torch.from_numpy(x).permute(2, 0, 1)[None].to(self.device).contiguous() for x in (view.image, view.parts)
        )
        grid, frame, (height, width) = (
            Grid(self._box, self.device),
            self._portrait.frame,
            self._portrait.photo.pixels.shape[:2],
        )
        x, y = (
            center + along * (grid.x - 0.5) + across * (grid.y - 0.5)
            for center, along, across in (
                (frame.centre.real, frame.across.real, -frame.across.imag),
                (frame.centre.imag, frame.across.imag, frame.across.real),
            )
        )
        in_photo = ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)).float()
        return ParsedImages(images, keep_own_hair(refine_hair(ParsedImages(images, parts), in_photo), grid))

    @cached_property
    def _toning(self) -> Tensor | None:
        return fit_toning(self._cut(self.canvas, CROP).images)

    @cached_property
    def _fine_detail(self) -> Tensor:
        photo, frame = self._portrait.photo, self._portrait.frame
        pixels = frame.cut(photo.pixels, _get_output_size(frame.size))
        return get_fine_detail(torch.from_numpy(pixels).to(self.device).permute(2, 0, 1)[None] / 255)

    def get_shape_scope(self, scope: Scope) -> Scope:
        """The part of `scope` that changes this face's shapes."""
        return drop_absent_removals(scope & ~COLOR_SCOPES, self._cut(self.canvas, CROP), Grid(CROP, self.device))

    @torch.no_grad()
    def recolor(
        self, before: ParsedImages, afters: Mapping[Scope, ColorSource], crop_size: float, full: bool = True
    ) -> tuple[list[Layer], ParsedImages]:
        """The layers for a photo in which the crop has `crop_size` pixels, and the canvas with the new colors.

        Unless `full`, the priors are used without the network, at half the resolution.
        """
        edit = prepare_color_edit(self.canvas, before, afters) if afters else None
        if not edit or not edit.amount or not (box := _find_window(edit.inputs, self._box)):
            return [], self.canvas
        photo, composite = self._run(edit.inputs, self._box, box, full)
        masks = edit.masks[(..., *place(box, self._box, CROP_SIZE))]
        edited = remove_halo(photo, composite.images, masks.sum(1, keepdim=True))
        edited = match_new_colors(edited, edit._replace(masks=masks))
        change = edit.amount * self._get_change(photo, edited, keep_toning=not edit.is_colorful)
        # Strands that are too fine for the compositor brighten with the hair.
        gain = (
            ((get_luminance(photo + change) + BLACK_LEVEL) / (get_luminance(photo) + BLACK_LEVEL)).clamp_min(0).sqrt()
        )
        layer = _make_layer(box, photo, change, gain.clamp_max(_MAX_DETAIL_GAIN), crop_size)
        images = self.canvas.images.clone()
        window = images[(..., *place(box, self._box, IMAGE_SIZE))]
        window += resize(change, window.shape)
        return [layer], self.canvas._replace(images=images)

    @torch.no_grad()
    def reshape(
        self, canvas: ParsedImages, renders: ShapeRenders, scope: Scope, crop_size: float, full: bool = True
    ) -> list[Layer]:
        """As `recolor`, for the `canvas` that it returned and a scope from `get_shape_scope`."""
        outer_box = self._box if scope & HAIR_SCOPES else CROP
        grid, registration = (
            Grid(outer_box, self.device, cmath.phase(self._portrait.frame.across)),
            self._register(renders.before),
        )
        edit = prepare_shape_edit(
            self._cut(canvas, outer_box), renders.before, renders.after, registration, scope, grid
        )
        inputs, flow = edit.inputs, edit.photo_flow
        difference = masked_mean(
            get_luminance(downsample(inputs.after - inputs.before).abs()), inputs.erase_mask + inputs.transfer_mask
        )
        amount = min(1.0, difference.item() / _FULL_EFFECT_DIFFERENCE)
        if not (box := _find_window(inputs, outer_box, flow)):
            return []
        photo, composite = self._run(inputs, outer_box, box, full)
        edited = composite.images
        if Scope.BLUSH not in scope:
            edited = restore_skin_tone(photo, edited, *_get_skin_masks(inputs, outer_box, box, photo))
        change = amount * self._get_change(photo, edited, keep_toning=True)
        photo_weight, flow_window = (
            1 - amount * (1 - composite.photo_weight),
            (..., *place(box, outer_box, CROP_SIZE // 2)),
        )
        detail = None
        if full and renders.fine_details and _get_output_size(crop_size) > 1.1 * IMAGE_SIZE:
            detail = amount * self._make_fine_detail(
                renders,
                composite,
                inputs.crop(*place(box, outer_box, CROP_SIZE)).after,
                edit.after_flow[flow_window],
                box,
            )
        return [
            _make_layer(
                box, photo, change, photo_weight, crop_size, detail, None if flow is None else flow[flow_window]
            )
        ]

    def _cut(self, canvas: ParsedImages, box: Box) -> ParsedImages:
        return ParsedImages(
            *(x[(..., *place(box, self._box, size))] for x, size in zip(canvas, (IMAGE_SIZE, CROP_SIZE), strict=True))
        )

    def _register(self, before: ParsedImages) -> Tensor:
        """A face has two unedited renders, the preview and the full one."""
        if id(before) not in self._registrations:
            self._registrations[id(before)] = before, register_render(self._cut(self.canvas, CROP), before)
        return self._registrations[id(before)][1]

    def _run(self, inputs: CompositorInputs, outer_box: Box, box: Box, full: bool) -> tuple[Tensor, Composite]:
        """The photo within `box`, and its composite."""
        inputs = inputs.crop(*place(box, outer_box, CROP_SIZE))
        if not full:
            inputs = CompositorInputs._make([*map(downsample, inputs[:-1]), inputs.hair_color])
            return inputs.photo, blend_priors(inputs.photo, compute_priors(inputs))
        priors = compute_priors(inputs)
        noise = _make_noise(self.canvas.images.shape)[(..., *place(box, self._box, IMAGE_SIZE))].to(self.device)
        with computing(self.device, self._dtype):
            return inputs.photo, run_compositor(self._network, inputs, priors, noise)

    def _get_change(self, photo: Tensor, edited: Tensor, keep_toning: bool) -> Tensor:
        edited = torch.where(edited == photo, photo, edited.clamp(0, 1))
        return tone_change(photo, edited, self._toning) if keep_toning and self._toning is not None else edited - photo

    def _make_fine_detail(
        self, renders: ShapeRenders, composite: Composite, after: Tensor, flow: Tensor, box: Box
    ) -> Tensor:
        """What is too fine for the compositor: the render's strands at the photo's sharpness, and its grain."""
        assert renders.fine_details is not None
        size, parts = self._fine_detail.shape[-1], self._cut(self.canvas, CROP).parts
        before_detail, after_detail = (resize(x, (size, size)) for x in renders.fine_details)
        own_skin, drawn_skin = (sum_channels(x, Part.SKIN) for x in (parts, renders.before.parts))
        drawn_detail = measure_detail(before_detail, drawn_skin) + 1e-5
        sharpness = min(1.2, measure_detail(self._fine_detail, own_skin) / drawn_detail)
        grain = min(
            measure_detail(self._fine_detail, mask)
            for mask in (own_skin, sum_channels(parts, Part.BACKGROUND) + 0.1 * own_skin)
        )
        padding = [round(size * margin) for margin in (-box[0], box[2] - 1, -box[1], box[3] - 1)]
        padded = F.pad(F.pad(after_detail, [max(0, n) for n in padding], "reflect"), [min(0, n) for n in padding])
        exposure = (
            (get_luminance(composite.images) + BLACK_LEVEL) / (get_luminance(after).clamp_min(0) + BLACK_LEVEL)
        ).clamp(0, _MAX_DETAIL_GAIN)
        variance = grain**2 * (1 - composite.photo_weight**2) - (sharpness * drawn_detail * composite.guide_weight) ** 2
        weights = resize(
            torch.cat([sharpness * exposure * composite.guide_weight, _GRAIN_GAIN * variance.clamp_min(0).sqrt()], 1),
            padded.shape,
        )
        return weights[:, :1] * warp(padded, flow, "bicubic") + weights[:, 1:] * _make_noise(padded.shape).to(padded)


def _get_skin_masks(inputs: CompositorInputs, outer_box: Box, box: Box, photo: Tensor) -> tuple[Tensor, Tensor]:
    """Within `box`, at half the size of `photo`: the cheeks, and the skin that the edit draws on."""
    inputs, grid = inputs.crop(*place(box, outer_box, CROP_SIZE)), Grid(box, photo.device)
    skin = sum_channels(inputs.layout, Material.SKIN, Material.ACCESSORIES)
    cheeks = skin * ((grid.y - 0.57).abs() < 0.06) * ((grid.x - 0.5).abs() < 0.2)
    skin = skin * blur(torch.maximum(inputs.transfer_mask, inputs.erase_mask), 1) * get_edit_mask(inputs)
    size = downsample(photo[:, :1]).shape
    return resize(cheeks, size), resize(skin, size)


def _get_output_size(crop_size: float) -> int:
    """Pixels across the crop in a layer: about the photo's own, in whole pixels for each cell."""
    return int(np.clip(_CELLS_PER_CROP * round(crop_size / _CELLS_PER_CROP), 4 * _CELLS_PER_CROP, _MAX_OUTPUT_SIZE))


def _make_noise(shape: torch.Size) -> Tensor:
    """The same on every call and device, so that an edit is repeatable."""
    return torch.randn(1, 1, *shape[2:], generator=torch.Generator().manual_seed(0))


def _find_window(inputs: CompositorInputs, outer_box: Box, flow: Tensor | None = None) -> Box | None:
    """The smallest box of whole cells that holds every change, with context around what is inpainted."""
    cells = F.max_pool2d(get_edit_mask(inputs), _CELL)
    if flow is not None:
        cells = cells + F.max_pool2d(flow.abs().amax(1, keepdim=True), _CELL // 2)
    hair, backdrop = (
        F.max_pool2d(smoothstep(sum_channels(inputs.layout, *materials) * inputs.erase_mask, 0.5, 0.6), _CELL)
        for materials in ([Material.HAIR], [Material.BACKGROUND, Material.CLOTHES])
    )
    cells = cells + dilate(backdrop, 2) + dilate(F.max_pool2d(inputs.erase_mask, _CELL), 1) + dilate(hair, 2)
    rows, columns = (cells[0, 0].amax(dim).nonzero()[:, 0].tolist() for dim in (1, 0))
    if not rows:
        return None
    left, top, right, bottom = (n / _CELLS_PER_CROP for n in (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
    return outer_box[0] + left, outer_box[1] + top, outer_box[0] + right, outer_box[1] + bottom


def _make_layer(
    box: Box,
    photo: Tensor,
    change: Tensor,
    photo_weight: Tensor,
    crop_size: float,
    detail: Tensor | None = None,
    flow: Tensor | None = None,
) -> Layer:
    """Adds `change`, and scales the photo's detail that is finer than `photo` by `photo_weight`."""
    size = [round(_get_output_size(crop_size) * extent) for extent in (box[3] - box[1], box[2] - box[0])]
    stack = torch.cat([change, photo, 1 - photo_weight], 1).contiguous(memory_format=torch.channels_last)
    change, photo, cover = resize(stack, size).split(3, 1)
    paint = change.addcmul(cover, photo)
    fields = [paint if detail is None else paint + detail, cover, *([] if flow is None else [flow / (CROP_SIZE // 2)])]
    paint_array, cover_array, *flows = (x[0].permute(1, 2, 0).contiguous().cpu().numpy() for x in fields)
    return Layer(box, paint_array, cover_array[..., 0], *flows)
