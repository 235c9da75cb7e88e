"""Random changes to batches of images in [0, 1], on their own device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.training.tensor_data import sample_rows, to_uint8
from facesmith.utils.filters import blur, get_luminance, resize


def sample_uniform(batch: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    """(batch, channels, 1, 1)."""
    return torch.empty(len(batch), channels, 1, 1, device=batch.device).uniform_(low, high)


def sample_bernoulli(batch: Tensor, probability: float) -> Tensor:
    return (sample_uniform(batch, 0, 1) < probability).float()


def sample_field(batch: Tensor, cells: int, channels: int = 1) -> Tensor:
    """Smooth noise at the size of `batch`, with `cells` standard normal values across."""
    noise = torch.randn(len(batch), channels, cells, cells, device=batch.device)
    return resize(F.interpolate(noise, 4 * cells, mode="bicubic"), batch.shape)


def sample_tint(batch: Tensor, spread: float) -> Tensor:
    """RGB factors with mean 1."""
    tint = (sample_uniform(batch, -spread, spread, 3) * sample_uniform(batch, 0, 1)).exp()
    return tint / get_luminance(tint)


def get_axes(batch: Tensor) -> tuple[Tensor, Tensor]:
    """x and y of each pixel, from -1 to 1."""
    y, x = ((torch.arange(n, device=batch.device) + 0.5) * (2 / n) - 1 for n in batch.shape[2:])
    return x, y[:, None]


def sample_affine(batch: Tensor, zoom: tuple[float, float], degrees: float, shift: float) -> Tensor:
    """(batch, 2, 3), mirrored half of the time. A zoom above 1 shows more around the face."""
    scale = sample_uniform(batch, math.log(zoom[0]), math.log(zoom[1])).exp()
    angle = sample_uniform(batch, -1, 1) * sample_uniform(batch, 0, math.radians(degrees))
    flip, (x, y) = 1 - 2 * sample_bernoulli(batch, 0.5), sample_uniform(batch, -shift, shift, 2).chunk(2, 1)
    cos, sin = scale * angle.cos(), scale * angle.sin()
    return torch.cat([cos * flip, -sin, x, sin * flip, cos, y], 1).view(-1, 2, 3)


def get_grid(affine: Tensor, size: int) -> Tensor:
    axis = (torch.arange(size, device=affine.device) + 0.5) * (2 / size) - 1
    matrix = affine[:, None, None]
    return matrix[..., 0] * axis[:, None] + matrix[..., 1] * axis[:, None, None] + matrix[..., 2]


def transform(images: Tensor, affine: Tensor, size: int | None = None, padding: str = "reflection") -> Tensor:
    return F.grid_sample(images, get_grid(affine, size or images.shape[-1]), "bilinear", padding, False)


def sample_ellipse(batch: Tensor, top: float, radii: tuple[float, float]) -> Tensor:
    """A sheared ellipse with its center below `top`."""
    x, y = get_axes(batch)
    x, y = x - sample_uniform(batch, -0.7, 0.7), y - sample_uniform(batch, top, 1)
    x = x + y * sample_uniform(batch, -1, 1)
    distance = (x / sample_uniform(batch, *radii)) ** 2 + (y / sample_uniform(batch, *radii) / 1.6) ** 2
    return (14 * (1 - distance)).clamp(0, 1)


def make_backgrounds(photos: Tensor) -> Tensor:
    """Scenes without a face: photos' corners and gradients, under stripes, tiles, spots and wood grain."""
    x, y = get_axes(photos)

    def sample_color() -> Tensor:
        return (sample_uniform(photos, 0.15, 1) ** 1.5 * sample_tint(photos, 1.5)).clamp_max(1)

    def sample_phase(frequency: float, bend: float) -> Tensor:
        angle = torch.where(
            sample_bernoulli(photos, 0.5) > 0,
            sample_uniform(photos, 0, 3.14),
            0.08 * sample_uniform(photos, -1, 1) + 1.57 * sample_bernoulli(photos, 0.4),
        )
        ramp = (x * angle.cos() + y * angle.sin()) * frequency * sample_uniform(photos, 0.25, 1)
        return (
            ramp + sample_field(photos, 3) * bend * sample_uniform(photos, 0, 1) ** 2 + sample_uniform(photos, 0, 6.3)
        )

    corner = sample_affine(photos, (0.1, 0.3), 20, 0.05)
    corner[:, :, 2] += 0.9 * (1 - 2 * torch.cat([sample_bernoulli(photos, p) for p in (0.5, 0.8)], 1).flatten(1))
    gradient = sample_color() * (0.25 * sample_field(photos, 4) * sample_uniform(photos, 0, 1)).exp()
    images = torch.lerp(gradient, transform(photos, corner), sample_bernoulli(photos, 0.3))
    for _ in range(4):
        waves = [sample_phase(24, 2).sin() - sample_uniform(photos, -0.3, 0.8) for _ in range(2)]
        shape = torch.where(sample_bernoulli(photos, 0.3) > 0, torch.minimum(*waves), waves[0])
        spots = sample_field(photos, 20) - sample_uniform(photos, 0.3, 1.6)
        shape = torch.minimum(torch.lerp(shape, spots, sample_bernoulli(photos, 0.2)), 4 * sample_phase(4, 1).sin() + 1)
        images = torch.lerp(images, sample_color(), (20 * shape).sigmoid() * sample_bernoulli(photos, 0.45))
    images = torch.lerp(images, blur(images, photos.shape[-1] / 90), (sample_uniform(photos, -0.6, 2)).clamp(0, 1))
    streaks = F.interpolate(torch.randn(len(photos), 1, 6, 160, device=photos.device), photos.shape[2:], mode="bicubic")
    wood = (
        0.4
        * sample_uniform(photos, 0.1, 1.2)
        * (1 + sample_uniform(photos, 0.2, 0.55) * (1 - torch.arange(3, device=x.device))[:, None, None])
    )
    images = torch.lerp(images, wood * (0.5 + get_luminance(images)), sample_bernoulli(photos, 0.15))
    grain = transform(streaks, sample_affine(photos, (0.6, 1.2), 90, 0)) * sample_bernoulli(photos, 0.3)
    return (images * (grain * sample_uniform(photos, 0, 0.2) + 0.12 * sample_field(photos, 7)).exp()).clamp(0, 1)


def shift_tones(images: Tensor, amount: float, monochrome: float = 0.0) -> Tensor:
    """One exposure, cast and saturation for all the images of a sample: (batch, 3 · count, height, width).

    `monochrome` is the probability of black and white or sepia.
    """

    def sample_factor(spread: float, channels: int = 1) -> Tensor:
        return (amount * sample_uniform(images, -spread, spread, channels) * sample_uniform(images, 0, 1)).exp()[
            :, None
        ]

    x = images.unflatten(1, (-1, 3)).clamp_min(1e-4) ** sample_factor(0.5) * (
        sample_factor(0.35) * sample_factor(0.15, 3)
    )
    gray, is_gray = x.mean(2, keepdim=True), sample_bernoulli(images, monochrome)[:, None]
    sepia = (sample_bernoulli(images, 0.4) * sample_uniform(images, 0, 0.17))[:, None]
    tone = 1 - torch.arange(3, device=x.device).view(3, 1, 1) * sepia * is_gray
    return (torch.lerp(gray, x, sample_factor(0.6) * (1 - is_gray)) * tone).clamp(0, 1).flatten(1, 2)


def degrade(images: Tensor, noise: Tensor, max_blur: float, max_grain: float) -> Tensor:
    """Blur (a sigma in pixels) or sharpen some samples, then add `noise` as grain of a mostly small deviation."""
    blurred = blur(images, max_blur * int(torch.randint(1, 4, ())) / 3)
    blurs, sharpens = sample_bernoulli(images, 0.25), sample_bernoulli(images, 0.5)
    images = torch.lerp(images, blur(images, 0.8), (blurs - 1) * sharpens * sample_uniform(images, 0, 1.1))
    images = torch.lerp(images, blurred, blurs * sample_uniform(images, 0.4, 1))
    return images.addcmul(noise, max_grain * sample_uniform(images, 0, 1) ** 4).clamp(0, 1)


def make_background_bank(photos: Tensor, count: int) -> Tensor:
    """`count` uint8 backgrounds at the size of the uint8 `photos`."""
    sizes = (min(64, count - start) for start in range(0, count, 64))
    return torch.cat([to_uint8(make_backgrounds(sample_rows(photos, size))) for size in sizes])
