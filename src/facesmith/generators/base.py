"""What an editor needs of a generator."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facesmith.hub import Network

Window = tuple[float, float, float, float]
"""A part of an image: left, top, right and bottom, in 64ths of its side, as fractions."""
WHOLE: Window = (0, 0, 1, 1)


class Generator(Network):
    """z → w → image, with one w for each layer (W+).

    It also carries the mean and covariance of W. Our networks read and write w *whitened*: there one step is as
    plausible as any other of its length, so a plain L2 penalty keeps a face among the faces that it can draw.
    """

    w_avg: Tensor
    w_root: Tensor
    w_inverse_root: Tensor

    def __init__(self, num_layers: int, w_dim: int, resolution: int, depth: int = 8) -> None:
        super().__init__()
        self.num_layers, self.w_dim, self.resolution = num_layers, w_dim, resolution
        self.mapping = nn.ModuleList(nn.Linear(w_dim, w_dim) for _ in range(depth))
        self.register_buffer("w_avg", torch.zeros(w_dim))
        self.register_buffer("w_root", torch.eye(w_dim))
        self.register_buffer("w_inverse_root", torch.eye(w_dim))

    def map(self, z: Tensor) -> Tensor:
        """z: (batch, w_dim) → w: (batch, w_dim)."""
        x = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.mapping:
            x = F.leaky_relu(layer(x), 0.2) * 2**0.5
        return x

    def forward(self, w: Tensor) -> Tensor:
        """w: (batch, layers, w_dim) → images: (batch, 3, resolution, resolution), about [-1, 1]."""
        raise NotImplementedError

    def sample(self, z: Tensor, truncation: float | Tensor = 0.7) -> Tensor:
        """z: (batch, w_dim) → w: (batch, layers, w_dim)."""
        with torch.autocast(self.w_avg.device.type, enabled=False):
            w = self.w_avg + truncation * (self.map(z.to(self.w_avg)) - self.w_avg)
        return w[:, None].expand(-1, self.num_layers, -1)

    def whiten(self, w: Tensor) -> Tensor:
        with torch.autocast(w.device.type, enabled=False):
            return (w.float() - self.w_avg) @ self.w_inverse_root

    def offset(self, whitened: Tensor) -> Tensor:
        """The Δw that a whitened step stands for."""
        with torch.autocast(whitened.device.type, enabled=False):
            return whitened.float() @ self.w_root

    def unwhiten(self, whitened: Tensor) -> Tensor:
        return self.w_avg + self.offset(whitened)

    @torch.no_grad()
    def measure_w(self, samples: int = 32_768) -> None:
        """Fill in the statistics. A fixed stream and a symmetric root give every machine the same whitening."""
        z = torch.from_numpy(np.random.RandomState(0).standard_normal((samples, self.w_dim))).to(self.w_avg)
        w = torch.cat([self.map(chunk) for chunk in z.split(2048)])
        variances, axes = torch.linalg.eigh(w.T.cov().double())
        spread = (variances.clamp_min(0) + 1e-3 * variances.mean()).sqrt()
        self.w_avg.copy_(w.mean(0))
        self.w_root.copy_(axes * spread @ axes.T)
        self.w_inverse_root.copy_(axes / spread @ axes.T)
