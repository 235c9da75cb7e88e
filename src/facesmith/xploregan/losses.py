"""The paper's objective (section 2.3)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from facesmith.photo.parser import Part
from facesmith.xploregan.networks import Discriminator, TranslationNetwork


@dataclass(frozen=True)
class LossWeights:
    """The paper's, with StarGAN's λ_cls, which the paper does not give."""

    adversarial: float = 1.0
    classification: float = 1.0
    gradient_penalty: float = 10.0
    reconstruction: float = 10.0
    latent: float = 10.0
    teacher: float = 0.0
    """Ours: L1 from what the latent method makes of the same face."""
    parts: float = 0.0
    """Ours: the encoder's features must tell the face's parts, which teaches them where hair and lips are."""


@dataclass(frozen=True)
class Batch:
    images: Tensor
    sources: Tensor
    targets: Tensor
    references: Tensor | None = None
    """For AdaIN: a face of each target cluster."""
    taught: Tensor | None = None
    """The latent method's translations."""
    parts: Tensor | None = None
    """The parser's probabilities, at the size of the encoder's features."""


def other_clusters(sources: Tensor, count: int) -> Tensor:
    """Targets, drawn evenly from all clusters but each face's own."""
    return (sources + torch.randint_like(sources, 1, count)) % count


class Contest(nn.Module):
    """Both players. The discriminator's terms reach only it, and the generator's only the generator."""

    def __init__(self, generator: TranslationNetwork, discriminator: Discriminator, weights: LossWeights) -> None:
        super().__init__()
        self.generator, self.discriminator, self.weights = generator, discriminator, weights
        if weights.parts:
            self.to_parts = nn.Conv2d(4 * generator.config.width, len(Part), 1)

    def forward(self, batch: Batch, generator_too: bool, copying: bool = False) -> dict[str, Tensor]:
        with torch.set_grad_enabled(generator_too or copying):
            content = self.generator.encoder(batch.images)
            fake = self.generator.decode(content, batch.images, batch.targets, batch.references)
        if copying:
            return self._teacher_terms(batch, content, fake)
        terms = self._discriminator_terms(batch, fake.detach())
        return terms | (self._generator_terms(batch, content, fake) if generator_too else {})

    def _discriminator_terms(self, batch: Batch, fake: Tensor) -> dict[str, Tensor]:
        """Equations 3, 7 and 8."""
        realness, logits = self.discriminator(torch.cat([batch.images, fake]))
        between = batch.images.lerp(fake, torch.rand_like(fake[:, :1, :1, :1])).requires_grad_()
        (slope,) = torch.autograd.grad(self.discriminator(between)[0].sum(), between, create_graph=True)
        return {
            "d_adversarial": realness[len(fake) :].mean() - realness[: len(fake)].mean(),
            "d_penalty": self.weights.gradient_penalty * (slope.flatten(1).norm(dim=1) - 1).square().mean(),
            "d_classification": F.cross_entropy(logits[: len(fake)], batch.sources),
        }

    def _generator_terms(self, batch: Batch, content: Tensor, fake: Tensor) -> dict[str, Tensor]:
        """Equations 4, 5, 6 and 9. The latent loss is a root mean square, so that it does not grow with the size."""
        frozen = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        realness, logits = functional_call(self.discriminator, frozen, fake)
        fake_content, weights = self.generator.encoder(fake), self.weights
        terms = {
            "g_adversarial": weights.adversarial * -realness.mean(),
            "g_classification": weights.classification * F.cross_entropy(logits, batch.targets),
            "g_latent": weights.latent * ((fake_content - content).square().mean((1, 2, 3)) + 1e-8).sqrt().mean(),
        }
        cycled = self.generator.decode(fake_content, fake, batch.sources, batch.images)
        terms["g_reconstruction"] = weights.reconstruction * F.l1_loss(cycled, batch.images)
        return terms | self._teacher_terms(batch, content, fake)

    def _teacher_terms(self, batch: Batch, content: Tensor, fake: Tensor) -> dict[str, Tensor]:
        """Most pixels do not change, and plain L1 would settle for changing none. So those that do count for more,
        and the more so the fewer they are: lips matter as much as hair."""
        if batch.taught is None:
            return {}
        change = (batch.taught - batch.images).abs().mean(1, keepdim=True).clamp(max=0.25)
        stress = 1 + change / (0.5 * change.mean((1, 2, 3), keepdim=True) + 0.004)
        error, of_no_change = (
            (stress * F.smooth_l1_loss(x, batch.taught, reduction="none", beta=0.05)).mean((1, 2, 3))
            for x in (fake, batch.images)
        )
        terms = {"g_teacher": self.weights.teacher * (error / (of_no_change + 0.05) ** 0.7).mean()}
        if self.weights.parts and batch.parts is not None:
            stress = 1 + 4 * batch.parts[:, [Part.EYES, Part.LIPS, Part.MOUTH, Part.GLASSES]].sum(1)
            errors = F.cross_entropy(self.to_parts(content).float(), batch.parts, reduction="none")
            terms["g_parts"] = self.weights.parts * (stress * errors).mean()
        return terms
