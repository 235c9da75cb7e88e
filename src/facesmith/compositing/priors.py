"""The analytic blend of a photo with two renders, and how the compositor's fields correct it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facesmith.compositing.inpainting import extrapolate_two_materials, inpaint_backdrop
from facesmith.compositing.inputs import CompositorInputs, Material, sum_channels
from facesmith.compositing.matting import estimate_matte
from facesmith.utils.filters import (
    blur,
    dilate,
    downsample,
    extrapolate,
    get_luminance,
    masked_mean,
    resize,
    smoothstep,
)

BLACK_LEVEL = 0.04
"""Added before a ratio of colors is taken, so that the noise in shadows is not amplified without bound."""


class Priors(NamedTuple):
    """Layers and their weights, all at the size of the images."""

    photo: Tensor
    """The photo, with its erased pixels replaced."""
    color_change: Tensor
    color_opacity: Tensor
    difference: Tensor
    guide: Tensor
    guide_opacity: Tensor
    backdrop: Tensor
    backdrop_texture: Tensor
    replacement: Tensor
    """The weight of guide and backdrop against the photo."""
    edit_mask: Tensor
    """Where it is 0, the result is the photo."""


class Composite(NamedTuple):
    images: Tensor
    photo_weight: Tensor
    """How much of the photo's own detail each pixel keeps."""
    guide_weight: Tensor
    """How much of the edited render's detail it takes."""


def get_edit_mask(inputs: CompositorInputs) -> Tensor:
    """The map of pixels that may change: the three masks, with room for stray hairs and for blending."""
    hair = inputs.color_mask * sum_channels(inputs.layout, Material.HAIR)
    wide = dilate(smoothstep(torch.maximum(hair, inputs.erase_mask), 0.1, 0.4), 7)
    narrow = dilate(smoothstep(torch.maximum(inputs.color_mask, inputs.transfer_mask), 0.1, 0.4), 2)
    protected = sum_channels(inputs.layout, Material.FEATURES)
    return smoothstep(
        torch.maximum(blur(wide, 2) * (1 - protected), blur(torch.maximum(narrow, dilate(inputs.erase_mask, 2)), 1)),
        0.05,
        0.95,
    )


def recolor(images: Tensor, old_color: Tensor, new_color: Tensor) -> Tensor:
    """A tone curve that takes `old_color` to `new_color`. Lightening lowers contrast, and darkening raises it."""
    old, new = (old_color + BLACK_LEVEL).log(), (new_color + BLACK_LEVEL).log()
    deviation = (images.clamp_min(0) + BLACK_LEVEL).log() - old
    shading, step = get_luminance(deviation), new - old
    contrast = 1 - 0.4 * get_luminance(step).tanh()
    # The hue variation of dark hair is mostly noise, which a large gain would amplify.
    hue_variation = 1 - (2 * get_luminance(step.abs())).clamp_max(0.9)
    # Highlights approach white gradually, and only as far as the hair is lightened.
    headroom, scaled = (0.1 - new.amax(1, keepdim=True)).clamp_min(0.25), contrast * shading
    compressed = torch.minimum(scaled, headroom * (scaled.clamp_min(0) / headroom).tanh())
    scaled = torch.lerp(scaled, compressed, (2 * get_luminance(step)).clamp(0, 1))
    return (new + scaled + hue_variation * (deviation - shading)).clamp_max(0.1).exp() - BLACK_LEVEL


def compute_priors(inputs: CompositorInputs) -> Priors:
    """Work that a whole batch has no mask for is skipped."""
    photo, size = inputs.photo, inputs.photo.shape
    empty, hair = torch.zeros_like(photo[:, :1]), sum_channels(inputs.layout, Material.HAIR)
    difference = texture = color_change = empty.expand_as(photo)
    guide = backdrop = photo
    guide_opacity = color_opacity = replacement = empty
    erases, transfers, recolors = (
        torch.stack([x.amax() for x in (inputs.erase_mask, inputs.transfer_mask, inputs.color_mask)]) > 0
    ).tolist()
    if erases or transfers:
        before, guide = _match_colors(inputs)
        guide_opacity = resize(inputs.guide_mask, size)
    if transfers:
        difference, replacement = _compute_difference(inputs, before, guide)
    if erases:
        guide, guide_opacity = _extract_person(inputs, guide)
        smooth, backdrop = inpaint_backdrop(photo, inputs.layout, inputs.erase_mask)
        texture = backdrop - smooth
        photo = torch.lerp(photo, torch.lerp(backdrop, guide, guide_opacity), resize(inputs.erase_mask, size))
        # Hair cross-fades over a wider seam than skin.
        seams = blur(dilate(inputs.erase_mask, 3), 2.5) * hair * inputs.guide_mask, blur(inputs.erase_mask, 1.5)
        replacement = torch.maximum(replacement, resize(torch.maximum(*seams), size))
    if recolors:
        color_opacity, foreground = estimate_matte(photo, inputs.color_mask, hair * inputs.color_mask)
        color_change = recolor(foreground, *resize(inputs.colors, size).chunk(2, 1)) - foreground
        color_change = color_change * resize(1 - inputs.erase_mask, size)
    edit_mask = resize(get_edit_mask(inputs), size)
    return Priors(
        photo, color_change, color_opacity, difference, guide, guide_opacity, backdrop, texture, replacement, edit_mask
    )


def _match_colors(inputs: CompositorInputs) -> tuple[Tensor, Tensor]:
    """Both renders in the photo's light: skin by its local ratio to the photo, and hair by its mean color."""
    photo, before, after = (downsample(x, 4) + BLACK_LEVEL for x in inputs[:3])
    skin, hair = (
        sum_channels(inputs.layout, material) * inputs.guide_mask for material in (Material.SKIN, Material.HAIR)
    )
    weight = downsample(skin * (1 - dilate(inputs.erase_mask, 1))) ** 4
    ratio = (photo / before).log()
    mean_ratio = masked_mean(ratio, weight)
    # A pixel far from the mean ratio shows something that only one of the two images has.
    weight = weight / (1 + (get_luminance((ratio - mean_ratio).abs()) / 0.35) ** 4)
    gain = resize(extrapolate(ratio, weight, 4), hair.shape)
    hair_gain = (
        ((inputs.hair_color + BLACK_LEVEL) / (masked_mean(after, downsample(hair) ** 4) + 1e-6)).log().clamp(-2, 2)
    )
    # What is far lighter than the hair is skin or background between its strands.
    luminance = get_luminance(downsample(inputs.after)) + BLACK_LEVEL
    hair = sum_channels(inputs.layout, Material.HAIR) * smoothstep(
        luminance / (masked_mean(luminance, hair**4) + 1e-6), 4, 2
    )
    # Hats and teeth take some of the skin's exposure and none of its color.
    teeth = sum_channels(inputs.layout, Material.FEATURES) * smoothstep(
        downsample(inputs.after).amin(1, keepdim=True), 0.3, 0.5
    )
    neutral = sum_channels(inputs.layout, Material.HAT) + teeth * inputs.erase_mask
    gains = gain, torch.lerp(torch.lerp(gain, 0.5 * get_luminance(mean_ratio), neutral), hair_gain, hair)
    first, second = (
        (x + BLACK_LEVEL) * resize(log_gain.exp(), x.shape) - BLACK_LEVEL
        for x, log_gain in zip(inputs[1:3], gains, strict=True)
    )
    return first, second


def get_detail(images: Tensor) -> Tensor:
    """The high frequencies: wrinkles, strands and grain."""
    return images - resize(blur(downsample(images), 1.2), images.shape)


def get_smoothing(before_detail: Tensor, after_detail: Tensor) -> Tensor:
    """The share of its detail that each area loses between two images, at their size."""
    old, new = (blur(downsample(get_luminance(x).abs(), 4), 3) + 0.002 for x in (before_detail, after_detail))
    return resize(smoothstep(new / old, 1, 0.4), before_detail.shape)


def _compute_difference(inputs: CompositorInputs, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """What to add to the photo, and where the change is too large to be added without a ghost."""
    photo_detail, before_detail, after_detail = map(get_detail, (inputs.photo, before, after))
    smoothing, mask = get_smoothing(before_detail, after_detail), resize(inputs.transfer_mask, before.shape)
    # Detail that the render loses lies elsewhere in the photo, so the photo's own is attenuated in its place.
    difference = after - before - (3 * smoothing).clamp_max(1) * (after_detail - before_detail)
    difference = (difference - 0.8 * smoothing * photo_detail) * mask
    magnitude = blur(get_luminance(downsample(after - before).abs()), 1)
    return difference, resize(smoothstep(magnitude, 0.07, 0.22) * inputs.transfer_mask * inputs.guide_mask, mask.shape)


def _extract_person(inputs: CompositorInputs, after: Tensor) -> tuple[Tensor, Tensor]:
    """The person's colors and opacity in `after`, continued where the layout has more of the person than it does."""
    person = 1 - sum_channels(inputs.layout, Material.BACKGROUND, Material.CLOTHES)
    hair = sum_channels(inputs.layout, Material.HAIR, Material.HAT)
    fill = extrapolate_two_materials(downsample(after, 4), downsample(inputs.guide_mask) ** 4, hair / (person + 1e-3))
    fill = resize(fill, after.shape)
    missing = resize(smoothstep(person - inputs.guide_mask, 0.2, 0.7), after.shape)
    opacity, colors = estimate_matte(torch.lerp(after, fill, missing), person, hair)
    return colors, opacity


def _blend_layers(priors: Priors) -> Tensor:
    recolored = priors.photo.addcmul(priors.color_opacity, priors.color_change) + priors.difference
    return torch.lerp(recolored, torch.lerp(priors.backdrop, priors.guide, priors.guide_opacity), priors.replacement)


def blend_priors(photo: Tensor, priors: Priors) -> Composite:
    """The result without the compositor's corrections."""
    return _make_composite(photo, _blend_layers(priors), priors.edit_mask, priors.replacement, priors.guide_opacity)


def _make_composite(
    photo: Tensor, edited: Tensor, mask: Tensor, replacement: Tensor, guide_opacity: Tensor
) -> Composite:
    replaced = mask * replacement.clamp(0, 1)
    return Composite(torch.lerp(photo, edited, mask), 1 - replaced, replaced * guide_opacity.clamp(0, 1))


def run_compositor(compositor: nn.Module, inputs: CompositorInputs, priors: Priors, noise: Tensor) -> Composite:
    """noise: (batch, 1, height, width), standard normal; the source of grain and of new texture."""
    prior = _blend_layers(priors)
    layers = [prior - 0.5, priors.photo - prior, priors.guide - priors.backdrop, 2 * priors.difference]
    layers += [get_luminance(priors.backdrop_texture), priors.color_opacity / 2, priors.guide_opacity / 2, noise / 16]
    old_color, new_color = inputs.colors.chunk(2, 1)
    color_step = ((new_color + BLACK_LEVEL) / (old_color + BLACK_LEVEL)).log()
    masks = [inputs.erase_mask, inputs.transfer_mask, inputs.color_mask]
    maps = torch.cat([inputs.layout, *masks, color_step, 2 * new_color - 1], 1)
    fine, coarse = compositor(4 * torch.cat(layers, 1), 2 * maps)
    with torch.autocast(noise.device.type, enabled=False):
        return _apply_fields(inputs.photo, priors, prior, fine, F.interpolate(coarse, noise.shape[2:], mode="bilinear"))


def _apply_fields(photo: Tensor, priors: Priors, prior: Tensor, fine: Tensor, coarse: Tensor) -> Composite:
    residual, color_opacity, guide_opacity = fine.split([3, 1, 1], 1)
    log_gain, sharpening, difference, texture, replacement = coarse.split([3, 1, 1, 1, 1], 1)
    recolored = priors.photo.addcmul(priors.color_opacity + 0.25 * color_opacity, priors.color_change)
    guide_opacity, replacement = priors.guide_opacity + 0.25 * guide_opacity, priors.replacement + 0.25 * replacement
    inserted = torch.lerp(priors.backdrop.addcmul(0.5 * texture, priors.backdrop_texture), priors.guide, guide_opacity)
    blended = torch.lerp(recolored.addcmul(1 + 0.5 * difference, priors.difference), inserted, replacement)
    blended = blended.addcmul(0.5 * sharpening, get_luminance(get_detail(prior)))
    edited = (blended + BLACK_LEVEL) * (0.15 * log_gain).exp() + (0.05 * residual - BLACK_LEVEL)
    return _make_composite(photo, edited, priors.edit_mask, replacement, guide_opacity)
