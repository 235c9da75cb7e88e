"""Properties of a photo that new content must share: its toning, its sharpness and its grain."""

from collections.abc import Sequence

import torch
from torch import Tensor

from facesmith.compositing.inputs import IMAGE_SIZE
from facesmith.compositing.priors import BLACK_LEVEL
from facesmith.utils.filters import blur, downsample, get_luminance, masked_mean, resize, smoothstep

_KNOTS, _MAX_TONING_ERROR, _MAX_TONING = 13, 0.005, 0.25
_MIN_CHEEK_AREA = 100  # in the parser's pixels; a smaller one gives a smaller correction


def _get_basis(images: Tensor) -> Tensor:
    """The weights of linear interpolation in luminance, channels last."""
    position = get_luminance(images).movedim(1, 3).clamp(0, 1) * (_KNOTS - 1)
    return (1 - (position - torch.arange(_KNOTS, device=images.device)).abs()).clamp_min(0)


def fit_toning(photo: Tensor) -> Tensor | None:
    """For a black-and-white or sepia photo, its chroma at evenly spaced luminances: (knots, 3). Otherwise None."""
    pixels = downsample(photo, 4).cpu()
    chroma, basis = (pixels - get_luminance(pixels)).movedim(1, 3).flatten(0, 2), _get_basis(pixels).flatten(0, 2)
    steps = torch.eye(_KNOTS).diff(dim=0)  # luminances that the photo lacks take their neighbors' chroma
    toning = torch.linalg.solve(basis.T @ basis + steps.T @ steps, basis.T @ chroma)
    error = (basis @ toning - chroma).square().mean().sqrt()
    return toning.to(photo.device) if error < _MAX_TONING_ERROR and chroma.abs().max() < _MAX_TONING else None


def tone_change(photo: Tensor, edited: Tensor, toning: Tensor) -> Tensor:
    """`edited` minus `photo`, with the chroma that `toning` gives to that change of luminance."""
    return get_luminance(edited - photo) + ((_get_basis(edited) - _get_basis(photo)) @ toning).movedim(3, 1)


def restore_skin_tone(photo: Tensor, edited: Tensor, cheeks: Tensor, skin: Tensor) -> Tensor:
    """`edited`, with the map `skin` scaled until the map `cheeks` has the mean color that it has in `photo`.

    Pixels that change greatly show something new, such as a frame, and are neither measured nor scaled.
    """
    ratio = ((downsample(edited).clamp_min(0) + BLACK_LEVEL) / (downsample(photo).clamp_min(0) + BLACK_LEVEL)).log()
    is_skin = smoothstep(get_luminance(ratio.abs()), 0.6, 0.35)
    weight = blur(skin * is_skin, 1) * skin
    drift = (ratio * cheeks * is_skin).sum((2, 3), keepdim=True) / ((weight * cheeks * is_skin).sum() + _MIN_CHEEK_AREA)
    return edited + (edited + BLACK_LEVEL) * resize((-drift * weight).expm1(), edited.shape)


def get_fine_detail(images: Tensor, size: Sequence[int] = (IMAGE_SIZE, IMAGE_SIZE)) -> Tensor:
    """The luminance of `images`, less what a copy at the compositor's resolution, `size`, holds."""
    luminance = get_luminance(images)
    return luminance - resize(resize(luminance, size), luminance.shape)


def measure_detail(fine_detail: Tensor, mask: Tensor) -> float:
    """The deviation of `fine_detail` under the map `mask`, estimated so that edges count for little."""
    return 1.5 * masked_mean(fine_detail.abs().sqrt(), mask**4).item() ** 2
