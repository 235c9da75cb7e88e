"""FID's Inception network (Szegedy et al., 2016), run straight from the weights that pytorch-fid distributes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.checkpoints import converting, read_checkpoint

_average = partial(F.avg_pool2d, kernel_size=3, stride=1, padding=1, count_include_pad=False)
_largest = partial(F.max_pool2d, kernel_size=3, stride=1, padding=1)
_halve = partial(F.max_pool2d, kernel_size=3, stride=2)


class Inception:
    def __init__(self, path: Path) -> None:
        self.state = read_checkpoint(path)
        with converting("an FID Inception"):
            self(torch.zeros(1, 3, 8, 8))

    def __call__(self, images: Tensor) -> Tensor:
        """Images of any size → features (batch, 2048)."""
        x = self._conv(F.interpolate(images, 299, mode="bilinear"), "Conv2d_1a_3x3", stride=2)
        x = _halve(self._conv(self._conv(x, "Conv2d_2a_3x3", padded=False), "Conv2d_2b_3x3"))
        x = _halve(self._conv(self._conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", padded=False))
        for block in ("5b", "5c", "5d"):
            x = self._mixed(x, block, {"5x5": 2, "3x3dbl": 3}, _average)
        x = torch.cat([self._conv(x, "Mixed_6a.branch3x3", 2), self._chain(x, "6a", "3x3dbl", 3, 2), _halve(x)], 1)
        for block in ("6b", "6c", "6d", "6e"):
            x = self._mixed(x, block, {"7x7": 3, "7x7dbl": 5}, _average)
        x = torch.cat([self._chain(x, "7a", "3x3", 2, 2), self._chain(x, "7a", "7x7x3", 4, 2), _halve(x)], 1)
        for block, pool in (("7b", _average), ("7c", _largest)):
            x = self._mixed(x, block, {"3x3": 2, "3x3dbl": 3}, pool)
        return x.mean((2, 3))

    def _mixed(self, x: Tensor, block: str, branches: dict[str, int], pool: Callable[[Tensor], Tensor]) -> Tensor:
        chains = [self._chain(x, block, branch, length) for branch, length in branches.items()]
        first, last = self._conv(x, f"Mixed_{block}.branch1x1"), self._conv(pool(x), f"Mixed_{block}.branch_pool")
        return torch.cat([first, *chains, last], 1)

    def _chain(self, x: Tensor, block: str, branch: str, length: int, last_stride: int = 1) -> Tensor:
        """In the last two blocks a chain ends in a fork."""
        for step in range(1, length + 1):
            forks = ("a", "b") if step == length and block in ("7b", "7c") else ("",)
            names = [f"Mixed_{block}.branch{branch}_{step}{fork}" for fork in forks]
            x = torch.cat([self._conv(x, name, last_stride if step == length else 1) for name in names], 1)
        return x

    def _conv(self, x: Tensor, name: str, stride: int = 1, padded: bool = True) -> Tensor:
        x = F.conv2d(x, self.state[f"{name}.conv.weight"], None, stride, "same" if padded and stride == 1 else 0)
        mean, variance, *affine = (
            self.state[f"{name}.bn.{k}"] for k in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x, mean, variance, affine[0], affine[1], eps=1e-3).relu()
