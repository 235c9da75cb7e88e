"""Seeded checkpoints in other projects' layouts. `data/parity.json` holds what their own code made of them."""

import hashlib
import zlib

import numpy as np
import torch

from facesmith.inversion.e4e import E4E
from facesmith.irse import ArcFace
from facesmith.maniclip.official import OfficialDecoder

FFHQ_CHANNELS = (512, 512, 512, 512, 512, 256, 128, 64, 32)


def noise(name, shape):
    """Uniform, of unit variance, seeded by `name`."""
    values = np.random.Generator(np.random.PCG64(zlib.crc32(name.encode()))).random(shape, np.float32)
    return torch.as_tensor(values).sub_(0.5).mul_(12**0.5)


def layout(state):
    return hashlib.sha256(repr(sorted((name, tuple(x.shape)) for name, x in state.items())).encode()).hexdigest()[:16]


def probe(output):
    """48 values from all over an output."""
    return output.flatten()[torch.linspace(0, output.numel() - 1, 48, dtype=torch.float64).long()]


def seeded(shapes):
    """Values that keep a deep network's activations near 1."""

    def value(name, shape):
        if name.endswith("num_batches_tracked"):
            return torch.tensor(0)
        x = noise(name, shape)
        if len(shape) > 1:
            return x / x[0].numel() ** 0.5
        return 1 + 0.1 * x if name.endswith("running_var") else 0.1 * x + 0.6 * name.endswith("weight")

    return {name: value(name, tuple(shape)) for name, shape in shapes.items()}


def shapes_of(kind, **options):
    with torch.device("meta"):
        return {name: x.shape for name, x in kind(**options).state_dict().items()}


def stylegan2(channels=FFHQ_CHANNELS):
    state, taps = {}, torch.tensor([1, 3, 3, 1]) / 4

    def add(name, *shape, scale=1.0, shift=0.0):
        state[name] = noise(name, shape) * scale + shift

    def modulated(name, inputs, outputs, size):
        add(f"{name}.conv.weight", 1, outputs, inputs, size, size, scale=1 if size == 3 else 0.15)
        add(f"{name}.conv.modulation.weight", inputs, 512, scale=0.5)
        add(f"{name}.conv.modulation.bias", inputs, scale=0.1, shift=1)

    add("input.input", 1, channels[0], 4, 4)
    for index in range(1, 9):
        add(f"style.{index}.weight", 512, 512, scale=100)
        add(f"style.{index}.bias", 512, scale=10)
    for index in range(2 * len(channels) - 1):
        name, level = f"convs.{index - 1}" if index else "conv1", (index + 1) // 2
        modulated(name, channels[index // 2], channels[level], 3)
        add(f"{name}.noise.weight", 1, scale=0.1)
        add(f"{name}.activate.bias", channels[level], scale=0.1)
        add(f"noises.noise_{index}", 1, 1, 4 << level, 4 << level)
        if index % 2:
            state[f"{name}.conv.blur.kernel"] = state[f"to_rgbs.{level - 1}.upsample.kernel"] = taps.outer(taps)
    for level, width in enumerate(channels):
        modulated(name := f"to_rgbs.{level - 1}" if level else "to_rgb1", width, 3, 1)
        add(f"{name}.bias", 1, 3, 1, 1, scale=0.1)
    return {"g_ema": state}


def e4e(channels, width=64):
    shapes = shapes_of(E4E, width=width, num_layers=2 * len(channels))
    average = 0.3 * noise("latent_avg", tuple(shapes.pop("latent_avg")))
    state = {f"encoder.{name}": x * 60 if "linear.weight" in name else x for name, x in seeded(shapes).items()}
    state |= {f"decoder.{name}": x for name, x in stylegan2(channels)["g_ema"].items()}
    return {"state_dict": state, "latent_avg": average, "opts": {"start_from_latent_avg": True}}


def arcface(width=64):
    return seeded(shapes_of(ArcFace, width=width))


def maniclip(**options):
    shapes = shapes_of(OfficialDecoder, **options)
    del shapes["positions"]
    return {"state_dict": {**seeded(shapes), "pos_encoder.pe": noise("pe", (20, 1, 512))}}


def inception(convolutions):
    """convolutions: the shape of each one's kernel."""
    shapes = {f"{name}.conv.weight": shape for name, shape in convolutions.items()}
    for part in ("weight", "bias", "running_mean", "running_var"):
        shapes |= {f"{name}.bn.{part}": shape[:1] for name, shape in convolutions.items()}
    return {name: 2.2 * x if "conv" in name else x for name, x in seeded(shapes).items()}
