"""The ResNet trunk that the parser and the encoder start from."""

import torch
from torch import Tensor, nn
from transformers import ResNetConfig, ResNetModel

from facesmith.hub import fetching


def imagenet_normalize(images: Tensor) -> Tensor:
    """images: (batch, 3, height, width) in [-1, 1], the range of every image tensor in Facesmith."""
    mean = images.new_tensor([-0.030, -0.088, -0.188]).view(3, 1, 1)
    std = images.new_tensor([0.458, 0.448, 0.450]).view(3, 1, 1)
    return ((images - mean) / std).contiguous(memory_format=torch.channels_last)


def conv_block(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Trunk(nn.Module):
    """The first stages of a ResNet-18, at strides 4, 8 and 16."""

    def __init__(self, width: int, stages: int = 3) -> None:
        super().__init__()
        sizes = [width << stage for stage in range(stages)]
        config = ResNetConfig(embedding_size=width, hidden_sizes=sizes, depths=[2] * stages, layer_type="basic")
        self.resnet = ResNetModel(config)

    def start_from(self, name: str) -> None:
        """Take the weights of a pretrained ResNet-18 on the Hub or in a folder."""
        with fetching(name):
            pretrained = ResNetModel.from_pretrained(name).state_dict()
        self.resnet.load_state_dict({key: pretrained[key] for key in self.resnet.state_dict()})

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.resnet.embedder(imagenet_normalize(images))]
        for stage in self.resnet.encoder.stages:
            features.append(stage(features[-1]))
        return features[1:]
