"""IR-SE50, the trunk of ArcFace (Deng et al., 2019) and of e4e, laid out as their checkpoints are."""

from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.checkpoints import HubCheckpoint, converting
from facesmith.hub import Network

ARCFACE = HubCheckpoint(
    "arcface",
    "AIRI-Institute/StyleFeatureEditor",
    "pretrained_models/model_ir_se50.pth",
    "a035c768259b98ab1ce0e646312f48b9e1e218197a0f80ac6765e88f8b6ddf28",
)
_DEPTHS = (3, 4, 14, 3)


class Excitation(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(width, width // 16, 1, bias=False), nn.Conv2d(width // 16, width, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(self.fc1(x.mean((2, 3), keepdim=True)).relu()).sigmoid()


class Unit(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.shortcut_layer: nn.Module = nn.MaxPool2d(1, stride)
        if inputs != width:
            self.shortcut_layer = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width))
        first, second = nn.Conv2d(inputs, width, 3, 1, 1, bias=False), nn.Conv2d(width, width, 3, stride, 1, bias=False)
        self.res_layer = nn.Sequential(
            nn.BatchNorm2d(inputs), first, nn.PReLU(width), second, nn.BatchNorm2d(width), Excitation(width)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut_layer(x) + self.res_layer(x)


class IRSE50(Network):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.input_layer = nn.Sequential(
            nn.Conv2d(3, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width), nn.PReLU(width)
        )
        self.body, inputs = nn.ModuleList(), width
        for stage, depth in enumerate(_DEPTHS):
            for unit in range(depth):
                self.body.append(Unit(inputs, width << stage, 1 if unit else 2))
                inputs = width << stage

    def stages(self, images: Tensor) -> list[Tensor]:
        """Features at strides 2, 4, 8 and 16."""
        x, units, features = self.input_layer(images), iter(self.body), []
        for depth in _DEPTHS:
            for _ in range(depth):
                x = next(units)(x)
            features.append(x)
        return features


class ArcFace(IRSE50):
    @register_to_config
    def __init__(self, width: int = 64) -> None:
        super().__init__(width)
        self.output_layer = nn.Sequential(
            nn.BatchNorm2d(8 * width), nn.Identity(), nn.Flatten(), nn.Linear(8 * width * 49, 512), nn.BatchNorm1d(512)
        )

    def forward(self, images: Tensor) -> Tensor:
        """FFHQ-aligned faces of any size → unit vectors (batch, 512), from the crop that e4e and ManiCLIP take."""
        face = F.adaptive_avg_pool2d(F.adaptive_avg_pool2d(images, 256)[..., 35:223, 32:220], 112)
        return F.normalize(self.output_layer(self.stages(face)[-1]).float())


def convert_arcface(checkpoint: Mapping[str, Any]) -> ArcFace:
    with converting("an ArcFace IR-SE50"):
        network = ArcFace(len(checkpoint["input_layer.0.weight"]))
        network.load_state_dict(checkpoint)
    return network.eval().requires_grad_(False)


def load_arcface(source: str = ARCFACE.name) -> ArcFace:
    """The Hub's, which is fetched on first use, or one that `facesmith convert` wrote."""
    return ArcFace.from_pretrained(ARCFACE.converted(convert_arcface) if source == ARCFACE.name else source)
