"""A prior for uncovered background and clothes: smooth extrapolation, and patches copied from the photo."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.compositing.inputs import Material, sum_channels
from facesmith.utils.filters import dilate, downsample, extrapolate, resize, smoothstep

_CELL = 8  # image pixels for each pixel of the search
_PATCH, _STRIDE = 8, 2  # in cells
_UNKNOWN_COST, _DISTANCE_COST = 0.4, 4e-6


def inpaint_backdrop(photo: Tensor, layout: Tensor, erase_mask: Tensor) -> tuple[Tensor, Tensor]:
    """The smooth and the textured estimate of what is behind the person. Both equal `photo` where that shows."""
    backdrop = sum_channels(layout, Material.BACKGROUND, Material.CLOTHES)
    visible = smoothstep(backdrop, 0.6, 0.9) * (1 - erase_mask)
    known = (dilate(1 - visible, 2) < 0.2).float()
    clothes = sum_channels(layout, Material.CLOTHES)
    clothes = smoothstep(extrapolate(clothes / (backdrop + 1e-3), backdrop**2, 0.8), 0.2, 0.8)
    small, weight = downsample(photo, 4), downsample(known)
    smooth = extrapolate_two_materials(small, weight, clothes)
    smooth, needed = resize(smooth, photo.shape), dilate(backdrop * erase_mask, 4) * (1 - known)
    visible = resize(visible, photo.shape)
    if needed.amax() < 0.05:
        return (filled := torch.lerp(smooth, photo, visible)), filled
    textured = _copy_patches(torch.lerp(smooth, photo, resize(known, photo.shape)), known, needed, clothes)
    # A small mismatch with the surroundings is one of shading, and is continued inward. A large one is an edge.
    mismatch = small - downsample(textured, 4)
    mismatch = mismatch / (1 + mismatch.square().sum(1, keepdim=True) / 0.03)
    textured = textured + resize(extrapolate(mismatch, weight * downsample(dilate(needed, 4)), 1.5), photo.shape)
    return torch.lerp(smooth, photo, visible), torch.lerp(textured, photo, visible)


def extrapolate_two_materials(values: Tensor, weight: Tensor, share: Tensor) -> Tensor:
    """Continue two materials separately and mix them by `share`, a map at twice the size of `values` and `weight`."""
    coarse = downsample(share)
    first, second = (
        resize(extrapolate(values, weight * (x**4 + 1e-6), 1.5), share.shape) for x in (1 - coarse, coarse)
    )
    return torch.lerp(first, second, share)


def _copy_patches(filled: Tensor, known: Tensor, needed: Tensor, clothes: Tensor) -> Tensor:
    """Replace each patch that has `needed` pixels by its best match among the `known` ones, in two passes."""
    features = torch.cat([downsample(filled, _CELL), 0.4 * downsample(clothes, _CELL // 2)], 1)
    known_cells, needed_cells = (downsample(x, _CELL // 2) for x in (known, needed))
    known_cells = (known_cells > 0.9).float()
    height, width = features.shape[2:]

    def unfold(x: Tensor, stride: int) -> Tensor:
        return F.unfold(x, _PATCH, padding=(_PATCH - _STRIDE) // 2, stride=stride)

    def get_positions(stride: int) -> Tensor:
        return torch.cartesian_prod(*(torch.arange(0, n - 1, stride, device=filled.device) for n in (height, width)))

    center = F.pad(filled.new_ones(2 * _STRIDE, 2 * _STRIDE), [_PATCH // 2 - _STRIDE] * 4).view(-1, 1)
    demand = unfold(needed_cells, _STRIDE) * center
    queries = demand.sum((0, 1)).nonzero()[:, 0]
    query_positions, key_positions = get_positions(_STRIDE), get_positions(1)
    distance_cost = _DISTANCE_COST * torch.cdist(query_positions[queries].float(), key_positions.float()).square()
    keys = unfold(torch.cat([features, features.square().sum(1, keepdim=True), known_cells], 1), 1)
    demand = demand[..., queries] / (demand[..., queries].sum(1, keepdim=True) + 2)
    offsets, estimate = query_positions.new_zeros(len(filled), *query_positions.shape), features
    for confidence in (0.08, 0.4):
        weight = known_cells + confidence * needed_cells
        terms = unfold(torch.cat([-2 * weight * estimate, weight], 1), _STRIDE)[..., queries]
        terms = terms / (terms[:, -(_PATCH**2) :].sum(1, keepdim=True) + 1e-3)
        costs = torch.cat([terms, -_UNKNOWN_COST * demand], 1).mT @ keys + distance_cost
        offsets[:, queries] = key_positions[costs.argmin(2)] - query_positions[queries]
        grid = offsets.view(len(filled), height // _STRIDE, width // _STRIDE, 2)
        estimate = torch.lerp(_paste_patches(features, known_cells, clothes, grid, 1), features, known_cells)
    return _paste_patches(filled, resize(known, filled.shape), clothes, grid, _CELL)


def _paste_patches(images: Tensor, known: Tensor, clothes: Tensor, offsets: Tensor, cell: int) -> Tensor:
    """Cross-fade the four patches over each pixel. offsets: (batch, rows, columns, 2), y then x, in cells."""
    height, width = images.shape[2:]
    rows, columns = (torch.arange(n, device=images.device) for n in (height, width))
    clothes = resize(clothes, images.shape)
    source = torch.cat([images * known, known, clothes], 1).flatten(2)
    total = 0.01 * torch.cat([images, torch.ones_like(known)], 1)

    def get_neighbors(pixels: Tensor, count: int) -> list[tuple[Tensor, Tensor]]:
        position = (pixels + 0.5) / (_STRIDE * cell) - 0.5
        index, weight = position.floor().long(), smoothstep(position - position.floor(), 0.1, 0.9)
        return [(index.clamp_min(0), 1 - weight), ((index + 1).clamp_max(count - 1), weight)]

    shifts, own_indices = cell * (offsets[..., 0] * width + offsets[..., 1]), rows[:, None] * width + columns
    neighbors = get_neighbors(rows, offsets.shape[1]), get_neighbors(columns, offsets.shape[2])
    for (row, row_weight), (column, column_weight) in itertools.product(*neighbors):
        indices = (own_indices + shifts.index_select(2, column).index_select(1, row)).clamp(0, height * width - 1)
        patch = source.gather(2, indices.flatten(1)[:, None].expand_as(source)).unflatten(2, (height, width))
        is_same_material = (1 - 2 * (patch[:, -1:] - clothes).abs()).clamp_min(0)
        total = total.addcmul(patch[:, :-1], is_same_material * (row_weight[:, None] * column_weight))
    return total[:, :-1] / total[:, -1:]
