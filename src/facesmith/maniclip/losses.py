"""ManiCLIP's losses (sections 3.3 and 3.5), at the scales of its official code, and the identity features."""

from pathlib import Path
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import ResNetModel

from facesmith.hub import WEIGHTS_NAME, fetching
from facesmith.irse import ARCFACE, load_arcface
from facesmith.photo.parser import Part
from facesmith.pixels import to_lab
from facesmith.trunk import imagenet_normalize


class IdentityFeatures(Protocol):
    def __call__(self, images: Tensor) -> Tensor:
        """Aligned faces of any size → vectors (batch, features) whose cosine says how alike two people are."""


class ResNetIdentity(nn.Module):
    """An ImageNet ResNet's third stage on the inner face, with its layout kept. It stands in for ArcFace."""

    def __init__(self, name: str) -> None:
        super().__init__()
        with fetching(name):
            resnet = ResNetModel.from_pretrained(name)
        self.layers = nn.Sequential(resnet.embedder, *resnet.encoder.stages[:3]).eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        size = images.shape[-1]
        face = images[..., size * 5 // 16 : size * 13 // 16, size // 4 : size * 3 // 4]
        features = self.layers(imagenet_normalize(F.interpolate(face, 64, mode="bilinear", antialias=size > 128)))
        return F.avg_pool2d(features, 2).flatten(1).float()


def load_identity(source: str) -> IdentityFeatures:
    converted = (Path(source) / WEIGHTS_NAME).exists()
    return load_arcface(source) if converted or source == ARCFACE.name else ResNetIdentity(source)


def cosine_loss(one: Tensor, other: Tensor) -> Tensor:
    """Equations 1 (image and text) and 2 (identity)."""
    return (1 - F.cosine_similarity(one, other)).mean()


def masked_mse(edited: Tensor, original: Tensor, mask: Tensor) -> Tensor:
    return ((edited - original) * F.interpolate(mask[:, None], edited.shape[2:], mode="bilinear")).square().mean()


def background_loss(edited: Tensor, original: Tensor, shared_parts: Tensor) -> Tensor:
    """Equation 3. shared_parts: the probability of each part in both pictures at once."""
    return masked_mse(edited, original, shared_parts[:, Part.BACKGROUND])


def face_loss(edited: Tensor, original: Tensor, shared_parts: Tensor) -> Tensor:
    """Equation 4 as the official code has it: L1 between the skin's mean Lab colours, (batch,)."""
    skin = F.interpolate(shared_parts[:, Part.SKIN, None], edited.shape[2:], mode="bilinear")
    after, before = (to_lab((image * skin).sum((2, 3)) / (skin.sum((2, 3)) + 1e-3)) for image in (edited, original))
    return (after - before).abs().mean(1)


def entropy_loss(delta_w: Tensor, epsilon: float = 1e-6) -> Tensor:
    """Equations 6 and 7, with the official code's min-max scaling and factor of 1e-4. Finite at Δw = 0."""
    size = delta_w.flatten(1).abs()
    low, high = size.amin(1, keepdim=True), size.amax(1, keepdim=True)
    p = (size - low) / (high - low + epsilon)
    return 1e-4 * -(p * torch.log(p + epsilon)).sum(1).mean()
