"""Per-image optimization, as in StyleCLIP (Patashnik et al., 2021): the baseline that ManiCLIP's Table 1 beats."""

import torch
from torch import Tensor

from facesmith.image_text import ImageTower, TextTower
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.maniclip.losses import cosine_loss

_RATE, _LATENT_WEIGHT = 0.025, 3.0  # both in whitened W+: steps in plain w soon leave the faces behind


class Optimizer:
    def __init__(self, editor: ManiCLIPEditor, steps: int) -> None:
        name, device = editor.reader.config.image_text, editor.studio.device
        self.renderer, self.steps = editor.studio.renderer, steps
        self.texts, self.images = TextTower(name).to(device), ImageTower(name, 160).to(device)

    @torch.enable_grad()
    def __call__(self, w: Tensor, text: str) -> Tensor:
        """Δw, shaped as w: (layers, w_dim)."""
        step, wanted, generator = torch.zeros_like(w).requires_grad_(), self.texts([text]), self.renderer.generator
        optimizer = torch.optim.Adam([step], _RATE)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        for _ in range(self.steps):
            seen = self.images(self.renderer.preview((w + generator.offset(step))[None])[0])
            (cosine_loss(seen, wanted) + _LATENT_WEIGHT * step.square().mean()).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        return generator.offset(step.detach())
