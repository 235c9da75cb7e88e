"""Linear models of what w does, which both ManiCLIP's warm start and XploreGAN's latent method steer by."""

import torch
from torch import Tensor


def ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Slopes (inputs, targets) through the origin."""
    identity = torch.eye(inputs.shape[1], device=inputs.device)
    return torch.linalg.solve(inputs.T @ inputs + penalty * identity, inputs.T @ targets)


def step_solver(slopes: Tensor, weights: Tensor) -> Tensor:
    """(w_dim, measures): from wanted changes of the measures to the shortest step that makes them, as they weigh."""
    identity = torch.eye(len(weights), device=slopes.device)
    return slopes @ torch.linalg.solve(weights[:, None] * (slopes.T @ slopes) + identity, weights.diag())


def shorten(steps: Tensor, longest: float) -> Tensor:
    """steps: (n, w_dim)."""
    return steps * (longest / steps.norm(dim=1, keepdim=True).clamp_min(longest))
