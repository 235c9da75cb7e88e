"""Random latents to train on."""

import torch
from torch import Tensor

from facesmith.generators.base import Generator
from facesmith.training.data import uniform


def random_w(generator: Generator, count: int, mixing: float = 0.0) -> Tensor:
    """w: (count, layers, w_dim) at varied truncation; a share `mixing` of them drift from layer to layer, as in W+."""
    device = generator.w_avg.device
    w = generator.sample(torch.randn(count, generator.w_dim), uniform(0.6, 1.0, count, 1).to(device))
    if not mixing:
        return w
    others = generator.sample(torch.randn(count * generator.num_layers, generator.w_dim), 0.9)[:, 0].view(w.shape)
    split = torch.randint(4, generator.num_layers, (count, 1, 1))
    late = (torch.arange(generator.num_layers)[:, None] >= split).to(device)
    mixed = torch.where(late, others[:, :1], w) + uniform(0, 0.5, count, 1, 1).to(device) * (others - generator.w_avg)
    return torch.where((torch.rand(count, 1, 1) < mixing).to(device), mixed, w)
