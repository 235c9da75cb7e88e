"""Muon (Jordan et al., 2024) for convolutions too: `torch.optim.Muon` takes only two-dimensional parameters."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _MIN_WIDTH = 0.93, 32


def orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz iterations, which bring the singular values of (count, rows, columns) near 1."""
    transposed = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if transposed else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(torch.bfloat16 if x.is_cuda else x.dtype)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if transposed else x).to(matrices.dtype)


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum for hidden matrices, scaled to AdamW's step size; AdamW for all other parameters.

    A group with `orthogonalize` set to False takes AdamW throughout.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"] if group.get("orthogonalize", True) else []:
                if parameter.grad is not None and parameter.ndim > 1 and min(parameter.shape[:2]) >= _MIN_WIDTH:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._update_matrices(parameters, group["lr"], group["weight_decay"])
        return super().step(closure)

    def _update_matrices(self, parameters: list[Any], learning_rate: float, weight_decay: float) -> None:
        """Clears the gradients that it has used, so that AdamW skips these parameters."""
        gradients = torch.stack([parameter.grad for parameter in parameters]).flatten(2)
        state = self.state[parameters[0]]
        state.setdefault("step", torch.zeros(()))  # AdamW expects one in every state that it loads
        momentum = state.setdefault("momentum", torch.zeros_like(gradients)).lerp_(gradients, 1 - _MOMENTUM)
        updates = orthogonalize(gradients.lerp(momentum, _MOMENTUM))
        step_size = 0.2 * learning_rate * max(updates.shape[1:]) ** 0.5
        for parameter, update in zip(parameters, updates, strict=True):
            parameter.mul_(1 - learning_rate * weight_decay).sub_(update.reshape(parameter.shape), alpha=step_size)
            parameter.grad = None
