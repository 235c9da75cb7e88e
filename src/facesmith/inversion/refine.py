"""How well a w redraws a face, and a few steps that make it do so better."""

import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.generators.renderer import Renderer
from facesmith.photo.parser import FaceParser, Part
from facesmith.trunk import imagenet_normalize
from facesmith.utils.filters import resize

# An edit is carried back by differences, so what matters is that the parts lie right, not the wall or the shirt.
_PART_WEIGHTS = {Part.BACKGROUND: 0.3, Part.CLOTHES: 0.3, Part.EYES: 3, Part.BROWS: 2, Part.MOUTH: 3, Part.LIPS: 3}
COARSE_RATE, FINE_RATE = 0.03, 0.006  # for a rough first estimate, and for one that needs no refinement


class Likeness:
    """The distance of previews from aligned faces, in pixels, in the parser's early features and in parts."""

    def __init__(self, parser: FaceParser, images: Tensor, parts: Tensor) -> None:
        """images: (batch, 3, 128, 128); parts: probabilities (batch, parts, 64, 64)."""
        self.resnet, self.images, self.parts = parser.trunk.resnet, images, parts
        weights = parts.new_tensor([_PART_WEIGHTS.get(part, 1) for part in Part])
        self.weights = (parts * weights[:, None, None]).sum(1, keepdim=True)
        with torch.no_grad():
            self.features = self._features(images)

    def _features(self, images: Tensor) -> list[Tensor]:
        first = self.resnet.encoder.stages[0](self.resnet.embedder(imagenet_normalize(images)))
        return [F.normalize(x.float(), dim=1) for x in (first, self.resnet.encoder.stages[1](first))]

    def _mean(self, errors: Tensor) -> Tensor:
        return (errors * resize(self.weights, errors.shape)).mean()

    def __call__(self, previews: Tensor, logits: Tensor) -> dict[str, Tensor]:
        pairs = zip(self._features(previews), self.features, strict=True)
        errors = [self._mean((drawn - real).square().sum(1, keepdim=True)) for drawn, real in pairs]
        return {
            "pixels": 2 * self._mean(F.smooth_l1_loss(previews, self.images, reduction="none", beta=0.1)),
            "features": torch.stack(errors).sum(),
            "parts": 0.3 * self._mean(F.cross_entropy(logits, self.parts, reduction="none")[:, None]),
        }


def refine(renderer: Renderer, likeness: Likeness, whitened: Tensor, steps: int, initial_rate: float) -> Tensor:
    """Adam on a whitened w, with a step common to all layers and a smaller one for each."""
    with torch.enable_grad():
        shared, each = torch.zeros_like(whitened[:, :1]).requires_grad_(), torch.zeros_like(whitened).requires_grad_()
        moments = [(torch.zeros_like(x), torch.zeros_like(x[..., :1])) for x in (shared, each)]
        for step in range(steps):
            previews = renderer.preview(renderer.generator.unwhiten(whitened + shared + each))
            loss = sum(likeness(*previews).values()) + 0.05 * (shared + each).square().mean()
            gradients = torch.autograd.grad(loss, [shared, each])
            rate = initial_rate * (1 - 0.7 * step / steps)
            with torch.no_grad():
                for x, gradient, (mean, square) in zip((shared, each), gradients, moments, strict=True):
                    mean.lerp_(gradient, 0.4)
                    square.lerp_(gradient.square().mean(-1, keepdim=True), 1 / (step + 1))
                    x -= rate * mean / (square.sqrt() + 1e-12)
    return (whitened + shared + each).detach()
