"""StyleGAN2 from a checkpoint of rosinality's implementation."""

from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from facesmith.checkpoints import State, converting
from facesmith.generators.stylegan2 import StyleGAN2

_MAPPING_RATE = 0.01


def convert_stylegan2(checkpoint: Mapping[str, Any]) -> StyleGAN2:
    with converting("a StyleGAN2"):
        theirs: State = {name: value.float() for name, value in checkpoint["g_ema"].items()}
        levels = ["to_rgb1", *takewhile(lambda name: f"{name}.bias" in theirs, (f"to_rgbs.{i}" for i in count()))]
        depth = sum(name.startswith("style.") for name in theirs) // 2
        channels = [theirs[f"{level}.conv.weight"].shape[2] for level in levels]
        generator = StyleGAN2(channels, theirs["style.1.bias"].numel(), depth)
        ours = {**dict(generator.named_buffers(recurse=False)), "constant": theirs.pop("input.input")}

        def linear(to: str, source: str, rate: float = 1.0) -> None:
            weight = theirs.pop(f"{source}.weight")
            ours[f"{to}.weight"] = weight * rate / weight.shape[1] ** 0.5
            ours[f"{to}.bias"] = theirs.pop(f"{source}.bias") * rate

        for index in range(depth):
            linear(f"mapping.{index}", f"style.{index + 1}", _MAPPING_RATE)
        for index in range(len(generator.convs)):
            to, source = f"convs.{index}", f"convs.{index - 1}" if index else "conv1"
            linear(f"{to}.style", f"{source}.conv.modulation")
            weight = theirs.pop(f"{source}.conv.weight")[0]
            ours[f"{to}.weight"] = weight / weight[0].numel() ** 0.5
            ours[f"{to}.bias"] = theirs.pop(f"{source}.activate.bias")
            ours[f"{to}.noise"] = theirs.pop(f"{source}.noise.weight") * _noise(theirs, index)
        for index, source in enumerate(levels):
            to = f"to_images.{index}"
            linear(f"{to}.style", f"{source}.conv.modulation")
            ours[f"{to}.linear.weight"] = theirs.pop(f"{source}.conv.weight").view(3, -1) / channels[index] ** 0.5
            ours[f"{to}.linear.bias"] = theirs.pop(f"{source}.bias").flatten()
        generator.load_state_dict(ours | {name: x for name, x in theirs.items() if not name.endswith(".kernel")})
    generator.measure_w()
    return generator.eval().requires_grad_(False)


def _noise(state: State, index: int) -> Tensor:
    """A checkpoint that holds no noise at all gets a fixed stream."""
    if any(name.startswith("noises.") for name in state):
        return state.pop(f"noises.noise_{index}")[0, 0]
    size = 4 << (index + 1) // 2
    return torch.from_numpy(np.random.RandomState(index).standard_normal((size, size))).float()
