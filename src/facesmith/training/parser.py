"""Training the face parser on CelebAMask-HQ's masks."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from facesmith.compositing.priors import recolor
from facesmith.photo.parser import CROP_SIZE, FaceParser, Part
from facesmith.sheets import paint_parts
from facesmith.training import augmentation as augment
from facesmith.training.augmentation import sample_bernoulli, sample_uniform
from facesmith.training.data import load_split, stack_images
from facesmith.training.loop import Task, TrainConfig
from facesmith.training.tensor_data import load_rows, sample_rows, to_uint8
from facesmith.utils.filters import blur, masked_mean, resize, smoothstep

# CelebAMask-HQ's 19 classes as our parts: left and right are one, and so are earrings and necklaces.
CELEBAMASK_PARTS = np.array([0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 7, 8, 8, 9, 10, 11, 11, 12, 13])
# The colors in which its authors draw those classes.
CELEBAMASK_COLORS = np.array([
    [0, 0, 0], [204, 0, 0], [76, 153, 0], [204, 204, 0], [51, 51, 255], [204, 0, 204], [0, 255, 255], [255, 204, 204],
    [102, 51, 0], [255, 0, 0], [102, 204, 0], [255, 255, 0], [0, 0, 153], [0, 0, 204], [255, 51, 153], [0, 204, 204],
    [0, 51, 0], [255, 153, 51], [0, 204, 0],
])  # fmt: skip
_STORED_SIZE, _LABEL_SIZE, _INPUT_SIZE = 288, 256, 256
_OUTSIDE = -1
_SMALL_PARTS = (Part.GLASSES, Part.EYES, Part.BROWS, Part.MOUTH, Part.LIPS, Part.JEWELLERY)


@dataclass(frozen=True, kw_only=True)
class ParserConfig(TrainConfig):
    data: str = "eurecom-ds/celeba_hq_mask"
    """Hub id or folder: aligned faces in `image`, and CelebAMask-HQ's 19 classes, as numbers or colors, in `mask`."""
    max_images: int = 8000
    """They stay on the device, 0.3 MB each."""
    backgrounds: int = 256
    """Synthetic scenes to paste behind and in front of the faces."""
    width: int = 64
    pretrained: str | None = "microsoft/resnet-18"


_CPU = ParserConfig(output=Path("runs/parser"), steps=2000, batch_size=12, learning_rate=1e-3, weight_decay=0.05)
PRESETS = {
    "paper": replace(_CPU, steps=40_000, batch_size=32, checkpoint_every=2000, max_images=30_000, backgrounds=4096),
    "gpu": replace(
        _CPU,
        steps=2200,
        batch_size=128,
        optimizer="muon",
        warmup_steps=100,
        checkpoint_every=1000,
        log_every=50,
        max_images=30_000,
        backgrounds=4096,
    ),
    "cpu": _CPU,
    "test": replace(
        _CPU, steps=4, batch_size=2, checkpoint_every=2, backgrounds=2, width=8, pretrained=None, precision="no"
    ),
}


def read_parts(mask: Image.Image, size: int) -> np.ndarray:
    """`Part` indices (size, size) of a mask that holds class numbers or their colors."""
    pixels = np.atleast_3d(np.asarray(mask.resize((size, size), Image.Resampling.NEAREST)))
    if pixels.shape[2] < 3 or pixels[..., :3].max() < len(CELEBAMASK_PARTS):
        return CELEBAMASK_PARTS[pixels[..., 0]]
    distances = np.square(CELEBAMASK_COLORS).sum(1) - 2.0 * pixels[..., :3] @ CELEBAMASK_COLORS.T
    return CELEBAMASK_PARTS[distances.argmin(2)]


def alignment_points(parts: np.ndarray) -> np.ndarray:
    """Eye centres and the middle of the mouth's corners in [-1, 1]; the crop's usual places where they are hidden."""
    points = np.array([[-0.245, -0.055], [0.245, -0.055], [0.0, 0.445]], np.float32)
    eyes, lips = ((np.argwhere(parts == part)[:, ::-1] + 0.5) * 2 / len(parts) - 1 for part in (Part.EYES, Part.LIPS))
    for index, eye in enumerate((eyes[eyes[:, 0] < 0], eyes[eyes[:, 0] > 0])):
        if len(eye):
            points[index] = eye.mean(0)
    if len(lips):
        x = lips[:, 0]
        points[2] = (lips[x < x.min() + 0.02].mean(0) + lips[x > x.max() - 0.02].mean(0)) / 2
    return points


def parts_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy that gives the small parts more say."""
    weight = torch.tensor([1.0 + (part in _SMALL_PARTS) for part in Part]).to(logits.device, non_blocking=True)
    return F.cross_entropy(logits.float(), labels, weight, ignore_index=_OUTSIDE)


class ParserTask(Task):
    """Train the face parser."""

    def __init__(self, config: ParserConfig, device: torch.device) -> None:
        self.config, data = config, load_split(config.data, "train", ("image", "mask"))
        images, masks = data.select_columns("image"), data.select_columns("mask")

        def load_images(indices: list[int]) -> Tensor:
            return to_uint8(stack_images(images[indices]["image"], _STORED_SIZE).to(device) / 2 + 0.5)

        def load_labels(indices: list[int]) -> Tensor:
            return torch.from_numpy(np.stack([read_parts(mask, _LABEL_SIZE) for mask in masks[indices]["mask"]])).byte()

        self.images = load_rows(load_images, len(data), config.max_images, device)
        labels = load_rows(load_labels, len(data), config.max_images, torch.device("cpu"))
        self.points = torch.from_numpy(np.stack([alignment_points(parts) for parts in labels.numpy()])).to(device)
        self.labels = labels[:, None].to(device)
        self.frequencies = 1.0 + 2 * ((self.labels == Part.GLASSES) | (self.labels == Part.HAT)).flatten(1).any(1)
        self.backgrounds = augment.make_background_bank(self.images, config.backgrounds)
        self.model = FaceParser(config.width).to(memory_format=torch.channels_last)
        if config.pretrained:
            self.model.trunk.start_from(config.pretrained)

    def sample_batch(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Images, labels, alignment points, and whether each image shows a face."""
        rows = torch.multinomial(self.frequencies, self.config.batch_size, replacement=True)
        images, zoom = self.images[rows] / 255, _INPUT_SIZE / CROP_SIZE
        near, far = (
            augment.sample_affine(images, (low * zoom, high * zoom), degrees, shift)
            for low, high, degrees, shift in ((0.9, 1.1, 10, 0.4), (0.7, 1.35, 50, 0.3))
        )
        affine = torch.lerp(near, far, sample_bernoulli(images, 0.5)[:, 0])
        grid = augment.get_grid(affine, _INPUT_SIZE)
        # Below the crop the image is stretched, which imitates the long hair and clothes of a wider canvas.
        grid[..., 1] -= (grid[..., 1] - 0.85).clamp_min(0) * sample_uniform(images, -0.3, 1.3)[:, 0].clamp(0, 0.8)
        padding = "border" if torch.rand(()) < 0.4 else "reflection"
        images = F.grid_sample(images, grid, "bilinear", padding, False)
        labels = F.grid_sample(self.labels[rows].float(), grid, "nearest", padding, False)
        if padding == "border":  # as beyond the edge of a photo
            labels = labels.masked_fill(grid.abs().amax(3)[:, None] > 1.03, _OUTSIDE)
        has_face = sample_bernoulli(images, 0.97)
        images, labels = self._vary_scene(images, labels, has_face)
        images = augment.shift_tones(images, 1.4, monochrome=0.07)
        images = augment.degrade(images, torch.randn_like(images[:, :1]), max_blur=3.6, max_grain=0.05)
        points = (self.points[rows] - affine[:, None, :, 2]) @ torch.linalg.inv_ex(affine[:, :, :2])[0].mT
        mirrored = torch.cat([points[:, :2].flip(1), points[:, 2:]], 1)
        points = torch.where(affine[:, :1, :1] < 0, mirrored, points)
        # Alternating between two pixels of each 2 × 2 block keeps the halved labels centered.
        labels = torch.where(sample_bernoulli(images, 0.5) > 0, labels[..., ::2, ::2], labels[..., 1::2, 1::2])
        return 2 * images - 1, labels[:, 0].long(), points, has_face[:, 0]

    def _vary_scene(self, images: Tensor, labels: Tensor, has_face: Tensor) -> tuple[Tensor, Tensor]:
        """Other backgrounds, clothes, hair colors and skin tones, headbands, and objects in front of the face."""

        def get_mask(*parts: Part) -> Tensor:
            return blur(torch.stack([labels == part for part in parts]).any(0).float(), 1)

        hair, skin = get_mask(Part.HAIR), get_mask(Part.SKIN, Part.NOSE, Part.EARS, Part.NECK, Part.LIPS)
        color = sample_uniform(images, 0.05, 0.9) * torch.lerp(
            augment.sample_tint(images, 0.08), augment.sample_tint(images, 1.2), sample_bernoulli(images, 0.3)
        )
        images = torch.lerp(
            images, recolor(images, masked_mean(images, hair), color), hair * sample_bernoulli(images, 0.2)
        )
        images = images.clamp(1e-4, 1) ** (1 + skin * sample_bernoulli(images, 0.25) * sample_uniform(images, 0, 1.2))
        scenes = resize(sample_rows(self.backgrounds, len(images)), images.shape)
        images = torch.lerp(
            images, scenes, smoothstep(get_mask(Part.BACKGROUND), 0.4, 1) * sample_bernoulli(images, 0.45)
        )
        fabric = scenes.roll(1, 0) * sample_uniform(images, 0.05, 1) * (0.6 + images.mean(1, keepdim=True))
        images = torch.lerp(images, fabric, get_mask(Part.CLOTHES) * sample_bernoulli(images, 0.2))
        x, y = augment.get_axes(images)
        arc = (torch.hypot(x, y - sample_uniform(images, -0.2, 0.2)) - sample_uniform(images, 0.5, 0.8)).abs()
        band = (
            smoothstep(sample_uniform(images, 0.02, 0.07) - arc, 0, 0.01)
            * hair
            * (y < -0.1)
            * sample_bernoulli(images, 0.05)
        )
        images = torch.lerp(images, masked_mean(fabric, hair) * (1 + 0.2 * augment.sample_field(images, 6)), band)
        occluder = augment.sample_ellipse(images, 0.3, (0.04, 0.2)) * sample_bernoulli(images, 0.12)
        occluder = torch.maximum(occluder, 1 - has_face)
        labels = labels.masked_fill(band > 0.5, Part.HAT).masked_fill(occluder > 0.5, Part.BACKGROUND)
        return torch.lerp(images, scenes.roll(2, 0), occluder), labels

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        with torch.autocast(self.images.device.type, enabled=False):
            images, labels, points, has_face = self.sample_batch()
        logits, found = model(images)
        return {"parts": parts_loss(logits, labels), "points": 3 * ((found - points).abs() * has_face).mean()}

    def samples(self) -> list[Tensor]:
        with torch.autocast(self.images.device.type, enabled=False):
            images = self.sample_batch()[0][:8]
        return [images, paint_parts(self.model(images)[0])]
