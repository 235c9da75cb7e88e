"""The pretrained feature spaces that faces are clustered in (section 3.6)."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoModel

from facesmith.errors import InputError
from facesmith.hub import fetching
from facesmith.trunk import imagenet_normalize
from facesmith.xploregan.backbones import load_backbone

_HUB_SPACES = {"dino": "facebook/dinov2-small", "texture": "microsoft/resnet-50", "shape": "facebook/dinov2-small"}
_PAPER_SPACES = ("bagnet17", "resnet50-sin")
SPACES = (*_HUB_SPACES, *_PAPER_SPACES)


def check_space(space: str, checkpoint: Path | None) -> None:
    if space not in SPACES:
        raise InputError(f"There is no feature space {space!r}, only {', '.join(SPACES)}.")
    if (space in _PAPER_SPACES) != (checkpoint is not None):
        raise InputError(f"The spaces {' and '.join(_PAPER_SPACES)} need a --checkpoint, and the others take none.")


def centre_weighted(grid: Tensor, spread: float = 0.2) -> Tensor:
    """(batch, channels, size, size) → (batch, channels), under a Gaussian that favours the face over the wall."""
    at = (torch.arange(grid.shape[-1], device=grid.device) + 0.5) / grid.shape[-1] - 0.5
    weights = (-at.square() / (2 * spread**2)).softmax(0)
    return grid @ weights @ weights


class FeatureSpace(nn.Module):
    def __init__(self, space: str, checkpoint: Path | None = None) -> None:
        super().__init__()
        check_space(space, checkpoint)
        self.space = space
        if checkpoint is not None:
            self.network: nn.Module = load_backbone(checkpoint, bag=space == "bagnet17")
        else:
            with fetching(_HUB_SPACES[space]):
                model = AutoModel.from_pretrained(_HUB_SPACES[space])
            self.network = nn.Sequential(model.embedder, *model.encoder.stages[:3]) if space == "texture" else model
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        """Aligned faces of any size → unit vectors (batch, features)."""
        if self.space == "shape":  # without colour, hair or wall, the layout of eyes and mouth is what is left
            size = images.shape[-1]
            images = images[..., size * 5 // 16 : size * 7 // 8, size * 7 // 32 : size * 25 // 32].mean(1, keepdim=True)
        size = {"dino": 112, "shape": 84, "texture": 128}.get(self.space, 224)
        output = self.network(imagenet_normalize(F.interpolate(images, size, mode="bilinear", antialias=True)))
        if self.space in _PAPER_SPACES:
            features = output.mean((2, 3))
        elif self.space == "texture":
            features = centre_weighted(output)
        else:
            grid = output.last_hidden_state[:, 1:].mT.unflatten(2, (size // 14, -1))
            features = centre_weighted(grid) if self.space == "dino" else F.adaptive_avg_pool2d(grid, (3, 1)).flatten(1)
        return F.normalize(features.float())
