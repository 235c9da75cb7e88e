"""The paper's two feature networks, laid out as their authors' checkpoints are."""

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor, nn

from facesmith.checkpoints import converting, read_checkpoint


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, kernel: int, stride: int, padding: int, projects: bool) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, kernel, stride, padding, bias=False), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = nn.Conv2d(width, 4 * width, 1, bias=False), nn.BatchNorm2d(4 * width)
        shortcut = [nn.Conv2d(inputs, 4 * width, 1, stride, bias=False), nn.BatchNorm2d(4 * width)] if projects else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn3(self.conv3(F.relu(self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x))))))))
        return F.relu(y + self.downsample(x)[..., : y.shape[2], : y.shape[3]])


class ResNet50(nn.Module):
    """With `bag`, BagNet-17 (Brendel and Bethge, 2019): 1 × 1 kernels almost throughout, so it sees 17 px at a time."""

    def __init__(self, bag: bool) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 1, bias=False) if bag else nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.conv2 = nn.Conv2d(64, 64, 3, bias=False) if bag else nn.Identity()
        self.bn1 = nn.BatchNorm2d(64)
        self.pool = nn.Identity() if bag else nn.MaxPool2d(3, 2, 1)
        inputs = 64
        for stage, (depth, stride) in enumerate(zip((3, 4, 6, 3), (2, 2, 2, 1) if bag else (1, 2, 2, 2), strict=True)):
            layer = nn.Sequential()
            for block in range(depth):
                kernel = 3 if not bag or (block == 0 and stage < 3) else 1
                layer.append(Bottleneck(inputs, 64 << stage, kernel, 1 if block else stride, int(not bag), not block))
                inputs = 256 << stage
            self.add_module(f"layer{stage + 1}", layer)

    def forward(self, pixels: Tensor) -> Tensor:
        """The last stage's activations (batch, 2048, height, width)."""
        x = self.pool(F.relu(self.bn1(self.conv2(self.conv1(pixels)))))
        for stage in range(4):
            x = self.get_submodule(f"layer{stage + 1}")(x)
        return x


def load_backbone(path: Path, bag: bool) -> ResNet50:
    network, saved = ResNet50(bag), read_checkpoint(path)
    with converting("a BagNet-17" if bag else "a ResNet-50"):
        state = {name.removeprefix("module."): value for name, value in saved.get("state_dict", saved).items()}
        network.load_state_dict({name: value for name, value in state.items() if not name.startswith("fc.")})
    return network
