"""VGG-16 features for perceptual losses."""

from pathlib import Path

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn

from facesmith.hub import fetching
from facesmith.utils.filters import resize

DEFAULT_VGG = "timm/vgg16.tv_in1k"
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21))  # indices in torchvision's `features`


class VGGFeatures(nn.Module):
    """relu1_2, relu2_2, relu3_3 and relu4_3, each with a mean square of about 1 at each pixel."""

    def __init__(self, source: str) -> None:
        """source: a Hub id or a directory with a model.safetensors."""
        super().__init__()
        name = "model.safetensors"
        with fetching(source):
            path = Path(source) / name if Path(source).is_dir() else hf_hub_download(source, name)
        self.stages, self.widths = nn.ModuleList(), []
        with safe_open(path, "pt") as file:
            for indices in _STAGES:
                self.stages.append(stage := nn.Sequential())
                for index in indices:
                    state = {key: file.get_tensor(f"features.{index}.{key}") for key in ("weight", "bias")}
                    convolution = nn.Conv2d(state["weight"].shape[1], len(state["weight"]), 3, padding=1)
                    convolution.load_state_dict(state)
                    stage.extend([convolution, nn.ReLU(inplace=True)])
                self.widths.append(convolution.out_channels)
        self.to(memory_format=torch.channels_last).requires_grad_(False)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> list[Tensor]:
        """images: (batch, 3, height, width) in [0, 1]."""
        x, features = ((images - 0.45) / 0.226).contiguous(memory_format=torch.channels_last), []
        for index, stage in enumerate(self.stages):
            x = stage(F.max_pool2d(x, 2) if index else x)
            with torch.autocast(x.device.type, enabled=False):
                normalized = F.rms_norm(x.permute(0, 2, 3, 1), x.shape[1:2], eps=1 / x.shape[1])
            features.append(normalized.permute(0, 3, 1, 2))
        return features


def get_feature_distance(first: list[Tensor], second: list[Tensor], weight: Tensor) -> Tensor:
    """The mean squared difference over layers and pixels. `weight` is a map, or one a sample."""
    with torch.autocast(weight.device.type, enabled=False):
        errors = [(a - b).square().mean(1, keepdim=True).float() for a, b in zip(first, second, strict=True)]
        return torch.stack([(error * resize(weight, error.shape)).mean() for error in errors]).mean()
