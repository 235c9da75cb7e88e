"""The compositor's losses: against a target where there is one, and adversarial for every sample."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from facesmith.compositing.inputs import CompositorInputs
from facesmith.compositing.priors import Priors, blend_priors, get_detail, run_compositor
from facesmith.models.compositor import Compositor
from facesmith.training.compositor.discriminator import Discriminator, get_logistic_loss
from facesmith.training.perceptual import get_feature_distance
from facesmith.utils.filters import blur, dilate, downsample, get_luminance, masked_mean, resize


class Batch(NamedTuple):
    """The rows that have a target come first."""

    inputs: CompositorInputs
    priors: Priors
    noise: Tensor
    synthetic: Tensor
    target: Tensor


class CompositorObjective(nn.Module):
    """The compositor, its moving average and its discriminator. One backward pass trains both networks."""

    adversarial_scale: Tensor

    def __init__(self, compositor: Compositor, discriminator: Discriminator) -> None:
        super().__init__()
        self.compositor, self.discriminator = compositor, discriminator
        self.average = deepcopy(compositor).requires_grad_(False)
        self.register_buffer("adversarial_scale", torch.zeros(()))

    def forward(
        self, batch: Batch, vgg: Callable[[Tensor], list[Tensor]], adversarial_weight: float, calibrate: bool
    ) -> dict[str, Tensor]:
        """`adversarial_weight` is a ratio of gradient norms (Esser et al., 2021), which `calibrate` measures."""
        result, count = run_compositor(self.compositor, batch.inputs, batch.priors, batch.noise), len(batch.target)
        output, mask = result.images, downsample(batch.priors.edit_mask, 8)
        weight = (0.25 / (mask.mean((1, 2, 3), keepdim=True) + 0.04)).sqrt()  # small edits count too
        features, target_features = vgg(downsample(output)), vgg(downsample(batch.target))
        with torch.autocast(output.device.type, enabled=False):
            terms = _get_pixel_losses(output[:count], batch.target, weight[:count])
            terms["perceptual"] = get_feature_distance([x[:count] for x in features], target_features, weight[:count])
            reconstruction = torch.stack(list(terms.values())).sum()
            terms["anchor"] = _get_anchor_loss(output, batch, weight)
        mask = mask * weight
        logits = self.discriminator.requires_grad_(False)(output, features[2:], batch.synthetic)
        adversarial = get_logistic_loss(logits, True, mask)
        if calibrate:
            first, second = (
                torch.autograd.grad(x, output, retain_graph=True)[0].mul(batch.priors.edit_mask).norm()
                for x in (reconstruction, adversarial)
            )
            self.adversarial_scale.lerp_(first / (second + 1e-12), 0.4 + 0.6 * (self.adversarial_scale == 0))
        terms["adversarial"] = adversarial_weight * self.adversarial_scale.clone() * adversarial
        images = torch.cat([output.detach(), batch.target])
        both = [torch.cat([x.detach(), y]) for x, y in zip(features[2:], target_features[2:], strict=True)]
        logits = self.discriminator.requires_grad_(True)(
            images, both, torch.cat([batch.synthetic, batch.synthetic[:count]])
        )
        fake, real = zip(*(x.split([len(output), count]) for x in logits), strict=True)
        terms["discriminator"] = get_logistic_loss(fake, False, mask) + get_logistic_loss(real, True, mask[:count])
        return terms


def _get_pixel_losses(output: Tensor, target: Tensor, weight: Tensor) -> dict[str, Tensor]:
    """`texture` compares the local contrast of strands and grain, which a blurred prediction lacks."""
    error = output - target
    found, expected = (downsample(get_detail(get_luminance(x)).abs(), 8) for x in (output, target))
    return {
        "pixels": (weight * error.abs()).mean() + 2 * (weight * downsample(error, 8).abs()).mean(),
        "texture": 5 * (weight * (found - expected).abs()).mean(),
    }


def _get_anchor_loss(output: Tensor, batch: Batch, weight: Tensor) -> Tensor:
    """Without a target, the discriminator would reward undoing the edit. These terms hold it in place."""
    rows, inputs = slice(len(batch.target), None), batch.inputs
    output, mask, weight = output[rows], inputs.color_mask[rows], weight[rows]
    recolors = mask.amax((2, 3), keepdim=True)
    prior = blend_priors(inputs.photo[rows], Priors._make(x[rows] for x in batch.priors)).images
    drift = downsample(output - prior, 8).abs()
    structure = (drift - 0.03 - 0.09 * resize(dilate(mask, 3), drift.shape)).clamp_min(0)
    color = (masked_mean(output, mask**4) - inputs.colors[rows, 3:, :1, :1]).abs() * recolors
    edited = torch.cat([mask, inputs.erase_mask[rows], inputs.transfer_mask[rows]], 1).amax(1, keepdim=True)
    elsewhere = resize(1 - blur(dilate(edited, 3), 1), output.shape) * (1 - batch.priors.color_opacity[rows])
    return (
        (weight * structure).mean()
        + 0.1 * color.mean()
        + 0.3 * (weight * elsewhere * (output - inputs.photo[rows]).abs()).mean()
    )
