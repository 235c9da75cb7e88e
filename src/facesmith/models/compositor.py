"""The compositor: a U-Net that predicts corrections to the analytic blend of a photo with two renders."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from diffusers.configuration_utils import register_to_config
from torch import Tensor, nn

from facesmith.hub import Network

STRIDE = 32
IMAGE_CHANNELS, MAP_CHANNELS = 16, 16
FINE_FIELDS, COARSE_FIELDS = 5, 7


def _normalize_channels(x: Tensor) -> Tensor:
    return F.rms_norm(x.permute(0, 2, 3, 1), x.shape[1:2], eps=1e-4).permute(0, 3, 1, 2).to(x.dtype)


class ResidualBlock(nn.Module):
    def __init__(self, width: int, normalize: bool) -> None:
        super().__init__()
        self.normalize = normalize
        self.conv1, self.conv2 = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.silu(self.conv1(_normalize_channels(x) if self.normalize else x)))


class AttentionBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_qkv, self.to_output = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = _normalize_channels(x).flatten(2).mT
        query, key, value = self.to_qkv(tokens).unflatten(2, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        output = self.to_output(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return x + output.mT.unflatten(2, x.shape[2:])


class Compositor(Network):
    """`compositing.priors` builds its inputs and applies its fields. Untrained, every field is 0."""

    @register_to_config
    def __init__(self, widths: Sequence[int] = (48, 64, 128, 192, 256)) -> None:
        """widths: channels at strides 2, 4, 8, 16 and 32."""
        super().__init__()

        def make_stage(level: int, depth: int) -> nn.Sequential:
            return nn.Sequential(*(ResidualBlock(widths[level], level >= 2) for _ in range(depth)))

        self.from_images = nn.Conv2d(IMAGE_CHANNELS, widths[0], 4, 2, 1)
        self.from_maps = nn.ModuleList(nn.Conv2d(MAP_CHANNELS, width, 1, bias=False) for width in widths[:3])
        self.downsample = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.encoder = nn.ModuleList(make_stage(level, depth) for level, depth in enumerate((1, 1, 2, 1), 1))
        self.middle = nn.Sequential(AttentionBlock(widths[4]), make_stage(4, 1), AttentionBlock(widths[4]))
        self.upsample = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(make_stage(level, depth) for level, depth in enumerate((1, 2, 2, 2)))
        self.to_fields = nn.Conv2d(widths[0], 4 * FINE_FIELDS + COARSE_FIELDS, 1)
        for parameter in self.to_fields.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, maps: Tensor) -> tuple[Tensor, Tensor]:
        """images: (batch, 16, h, w); maps: (batch, 16, h / 2, w / 2); h and w are multiples of `STRIDE`.

        Returns the fine fields (batch, 5, h, w) and the coarse fields (batch, 7, h / 2, w / 2).
        """
        images, maps = (x.contiguous(memory_format=torch.channels_last) for x in (images, maps))
        skips = [self.from_images(images) + self.from_maps[0](maps)]
        for level, (downsample, stage) in enumerate(zip(self.downsample, self.encoder, strict=True), 1):
            x = downsample(F.silu(skips[0]) if level == 1 else skips[-1])
            if level < len(self.from_maps):
                x = x + self.from_maps[level](maps := F.avg_pool2d(maps, 2))
            skips.append(stage(x))
        x = self.middle(skips.pop())
        for level in reversed(range(len(skips))):
            x = self.upsample[level](x)
            with torch.autocast(x.device.type, enabled=False):  # autocast would interpolate in float32
                x = F.interpolate(x, scale_factor=2, mode="bilinear") + skips[level]
            x = self.decoder[level](x)
        fine, coarse = self.to_fields(x).contiguous().float().split([4 * FINE_FIELDS, COARSE_FIELDS], 1)
        return F.pixel_shuffle(fine, 2), coarse
