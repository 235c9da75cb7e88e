"""Training ManiCLIP's decoder: a warm start in latent space, then the image losses through the preview."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facesmith.compositing.masks import COLOR_SCOPES
from facesmith.errors import InputError
from facesmith.generators.fetch import DEFAULT_GENERATOR, STYLEGAN2, load_generator
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.hub import BUNDLED
from facesmith.image_text import ImageTower
from facesmith.inversion.e4e import E4E_FFHQ
from facesmith.inversion.parts import Parts, load_encoder, make_renderer
from facesmith.inversion.studio import Studio
from facesmith.irse import ARCFACE
from facesmith.maniclip import losses
from facesmith.maniclip.attributes import ATTRIBUTES_FILE, load_attributes
from facesmith.maniclip.bank import Bank
from facesmith.maniclip.decoder import Decoder
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.maniclip.goals import Goals, captions
from facesmith.maniclip.reader import Reader, make_tokens
from facesmith.maniclip.sampling import RequestSampler, Strategy
from facesmith.maniclip.train_reader import Phrasebook, embed_texts
from facesmith.maniclip.warm_start import LinearTeacher
from facesmith.photo.measures import colour_masks
from facesmith.photo.parser import FaceParser, Part
from facesmith.photo.regions import grow, region
from facesmith.photo.scope import Scope
from facesmith.training.loop import Task, TrainConfig


@dataclass(frozen=True)
class LossWeights:
    """The paper's terms at the official code's weights, then ours, which the paper lacks."""

    image_text: float = 1.0
    identity: float = 0.05
    background: float = 1.0
    face: float = 0.05
    latent: float = 0.1
    entropy: float = 0.2
    goals: float = 0.0
    """Reach the level of faces that have the attribute, and stop there."""
    holds: float = 0.0
    """Keep the measures of what was not asked for."""
    locality: float = 0.0
    """Keep the pixels outside the request's scope."""
    plausibility: float = 0.0
    """The latent loss, whitened."""


@dataclass(frozen=True, kw_only=True)
class DecoderConfig(TrainConfig):
    weights: LossWeights
    sampling: Strategy = "group"
    attributes_per_sample: tuple[int, ...] = (1, 1, 2, 3)
    """The paper's N_a; each sample draws one of these."""
    removals: float = 0.2
    """How often an attribute is removed rather than added."""
    warm_steps: int = 1500
    """The first steps copy a linear teacher, eight batches at a time, and render nothing."""
    warm_learning_rate: float = 1e-3
    start_from: Path | None = None
    """A decoder's folder, to train it further. It must know the same attributes, and its width is kept."""
    width: int = 192
    generated: int = 3200
    """Generated faces in the bank, 0.25 MB each."""
    inverted: int = 800
    """Inversions of real faces in the bank."""
    data: tuple[str, ...] = ("bitmind/ffhq-256",)
    """Where those come from: Hub ids or folders of FFHQ-aligned faces in a column `image`."""
    image_size: int | None = 160
    """What the image-text model sees; None for its own size. SigLIP agrees with itself at 160, but not at 128."""
    variety: int = 3
    attributes: Path = ATTRIBUTES_FILE
    generator: str = DEFAULT_GENERATOR
    """By name, or a folder that `facesmith convert` wrote."""
    render_size: int = PREVIEW_SIZE
    """Of the pictures that the losses see, for a generator with no preview head."""
    identity: str = "microsoft/resnet-50"
    """A ResNet; or ArcFace, as "arcface" or a folder that `facesmith convert` wrote."""
    reader: Path = BUNDLED / "reader"
    """It names the image-text model."""
    encoder: Path | None = BUNDLED / "encoder"
    """A folder, or e4e-ffhq. None for a generator that has no encoder."""
    parser: Path = BUNDLED / "parser"
    preview: Path = BUNDLED / "preview"

    def rate(self, step: int) -> float:
        if step < self.warm_steps:
            return self.warm_learning_rate * self.schedule(step, self.warm_steps)
        return self.learning_rate * self.schedule(step - self.warm_steps, self.steps - self.warm_steps)


_CPU = DecoderConfig(
    output=Path("runs/maniclip"),
    steps=2400,
    batch_size=8,
    learning_rate=1.5e-4,
    checkpoint_every=100,
    weights=LossWeights(identity=0.5, goals=1, holds=1, locality=15, plausibility=2),
)
PRESETS = {
    "paper": DecoderConfig(
        output=_CPU.output,
        steps=47_000,
        batch_size=16,
        learning_rate=1e-4,
        betas=(0.5, 0.999),
        decay=False,
        checkpoint_every=1000,
        weights=LossWeights(),
        attributes_per_sample=(3,),
        removals=0,
        warm_steps=0,
        width=512,
        generator=STYLEGAN2.name,
        encoder=Path(E4E_FFHQ.name),
        identity=ARCFACE.name,
        render_size=256,
        generated=10_000,
        inverted=0,
        image_size=None,
    ),
    "cpu": _CPU,
    "test": replace(
        _CPU,
        steps=4,
        warm_steps=2,
        batch_size=2,
        width=16,
        generated=8,
        inverted=0,
        image_size=32,
        variety=1,
        precision="no",
    ),
}


class DecoderTask(Task):
    """Train ManiCLIP's decoder. The result is a whole editor."""

    model: Decoder
    result = ManiCLIPEditor

    def __init__(self, config: DecoderConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.attributes = attributes = load_attributes(config.attributes)
        self.reader = Reader.from_pretrained(config.reader)
        image_text = self.reader.config.image_text
        self.generator = load_generator(config.generator)
        parser = FaceParser.from_pretrained(config.parser)
        encoder = load_encoder(str(config.encoder)) if config.encoder else None
        if encoder.config.num_layers != self.generator.num_layers if encoder else config.inverted:
            raise InputError("This generator has no encoder that fits it: pass --encoder None --inverted 0.")
        self.renderer = make_renderer(self.generator, config.preview, parser, config.render_size)
        self.studio = Studio(Parts(self.renderer, encoder, parser, config.generator, str(config.encoder)), device)
        tower = ImageTower(image_text, config.image_size).to(
            torch.bfloat16 if config.precision == "bf16" else torch.float32
        )
        texts = embed_texts(image_text, captions(attributes), config, device)
        self.bank = Bank(self.renderer, tower, losses.load_identity(config.identity), texts).to(device)
        with config.autocast(device):
            self.bank.fill(config.output, config.generated, config.inverted, config.data, encoder)
        measures = self.bank.measures
        self.goals = Goals(attributes, measures[: config.generated])
        generated = self.bank.rows["whitened"][: config.generated, 0].to(device, torch.float32)
        self.teacher = LinearTeacher(self.goals, self.generator, generated, measures[: config.generated])
        self.sampler = RequestSampler(attributes, config.sampling, config.removals)
        self.book = Phrasebook(attributes, image_text, config.variety, config, device)
        asks = (self.book.requests > 0).float().T
        self.wordings = asks * (asks.sum(0) == 1)  # (requests, phrases)
        self.face_chances = self._face_chances(measures)
        self.model = self._decoder(texts.shape[1] + 2 * len(attributes))

    def _decoder(self, token_dim: int) -> Decoder:
        layers, w_dim = self.generator.num_layers, self.generator.w_dim
        if not (folder := self.config.start_from):
            bands = layers // 3 if layers % 3 == 0 else layers // 2
            return Decoder(token_dim, self.config.width, bands=bands, num_layers=layers, w_dim=w_dim)
        decoder = Decoder.from_pretrained(folder).requires_grad_()
        if (decoder.config.token_dim, decoder.config.num_layers, decoder.config.w_dim) != (token_dim, layers, w_dim):
            raise InputError(f"The decoder in {folder} was made for other attributes, text model or generator.")
        return decoder

    def _face_chances(self, measures: Tensor) -> Tensor:
        """(requests, faces): mostly faces that need the edit, with dark skin, which FFHQ has little of, drawn more."""
        lightness = measures[:, self.goals.colour("skin")][:, 0]
        rarity = 1 + 3 * torch.sigmoid((lightness.quantile(0.12) - lightness) / 3)
        rarity[self.config.generated :] *= 3
        needs = torch.stack([
            (self.goals.wanted(measures, request.expand(len(measures))).abs() * self.goals.pull[request]).sum(1)
            for request in torch.arange(len(self.goals.pull))
        ]).clamp(max=3)  # fmt: skip
        return rarity * (needs + 0.2 * needs.mean(1, keepdim=True) + 1e-3)

    def _phrases(self, requests: Tensor) -> tuple[Tensor, Tensor]:
        """A wording of each request: tokens and degrees."""
        rows = torch.multinomial(self.wordings[requests], 1)[:, 0]
        return make_tokens(self.book.embeddings[rows], self.book.requests[rows]), self.book.requests[rows].amax(1)

    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        if step < self.config.warm_steps:
            return {"warm_start": self._warm_loss(model)}
        counts = self.config.attributes_per_sample
        samples = [self.sampler(counts[index]) for index in torch.randint(len(counts), (self.config.batch_size,))]
        requests = torch.tensor([request for sample in samples for request in sample], device=self.device)
        owner = torch.tensor([row for row, sample in enumerate(samples) for _ in sample], device=self.device)
        before = self.bank.take(torch.multinomial(self.face_chances[[sample[0] for sample in samples]], 1)[:, 0])
        tokens, degrees = self._phrases(requests)
        offsets = model(before["whitened"][owner], tokens)
        delta = torch.zeros_like(before["whitened"]).index_add(0, owner, offsets)
        # The image-text model is three quarters of a step's cost, and a goal that is a colour can do without it.
        by_colour = [self.config.weights.goals > 0 and bool(self.goals.by_colour[sample].all()) for sample in samples]
        after = self.bank.look(before["whitened"] + delta, before["embeddings"], by_colour)

        edited, original, new_parts = after["images"], before["images"], after["parts"].detach()
        shared_parts, either_parts = new_parts * before["parts"], torch.maximum(new_parts, before["parts"])
        masks = colour_masks(original, torch.minimum(new_parts, before["parts"]))
        old, new = self.bank.measure(before, masks), self.bank.measure(after, masks)
        wanted = self.goals.wanted(old[owner], requests) * degrees[:, None]
        holds = torch.stack([self.goals.hold[sample].amin(0) for sample in samples])
        drift = F.smooth_l1_loss(new / self.goals.unit, old / self.goals.unit, reduction="none")
        scopes = [Scope.named([name for r in sample for name in self.attributes[r // 2].scope]) for sample in samples]
        allowed = torch.cat([region(scope, parts[None]) for scope, parts in zip(scopes, either_parts, strict=True)])
        # Of a change of colour only the colour reaches the photo. Eyes that are not asked for must show through lenses.
        care = edited.new_tensor([0.3 if scope in COLOR_SCOPES else 1 for scope in scopes])[:, None, None]
        keeps_eyes = edited.new_tensor([not scope & (Scope.EYES | Scope.IRIS) for scope in scopes])[:, None, None]
        kept = care * ((1 - allowed).square() + 4 * keeps_eyes * grow(before["parts"][:, Part.EYES], 0.015))
        keeps_skin = edited.new_tensor([Scope.SKIN_TONE not in scope for scope in scopes])
        texts = torch.zeros_like(after["embeddings"]).index_add(0, owner, self.bank.texts[requests])
        delta_w = self.generator.offset(delta)
        terms = {
            "image_text": losses.cosine_loss(after["embeddings"], texts),
            "identity": losses.cosine_loss(after["identities"], before["identities"]),
            "background": losses.background_loss(edited, original, shared_parts),
            "face": (losses.face_loss(edited, original, shared_parts) * keeps_skin).mean(),
            "latent": delta_w.square().mean(),
            "entropy": losses.entropy_loss(delta_w),
            "goals": self.goals.errors(old[owner], new[owner], requests, wanted).sum() / len(samples),
            "holds": (holds * drift).sum(1).mean(),
            "locality": losses.masked_mse(edited, original, kept.sqrt()),
            "plausibility": offsets.square().mean((1, 2)).sum() / len(samples),
        }
        return {name: getattr(self.config.weights, name) * term for name, term in terms.items()}

    def _warm_loss(self, model: nn.Module) -> Tensor:
        """One phrase may hold several requests ("long red hair"); it is taught their sum."""
        count = 8 * self.config.batch_size
        single = torch.multinomial(self.wordings[torch.multinomial(self.sampler.chances.sqrt(), count, True)], 1)[:, 0]
        rows = torch.where(
            torch.rand_like(single.float()) < 0.7, single, torch.randint_like(single, len(self.book.requests))
        )
        asked = self.book.requests[rows]
        whitened = self.bank.rows["whitened"][torch.randint(len(self.bank.measures), (count,))].to(asked)
        owner, requests = asked.nonzero().T
        steps = self.teacher(whitened[owner], requests) * asked[owner, requests, None, None]
        found = model(whitened, make_tokens(self.book.embeddings[rows], asked))
        return 20 * F.mse_loss(found, torch.zeros_like(whitened).index_add(0, owner, steps))

    def save(self, folder: Path) -> None:
        ManiCLIPEditor(self.studio, self.reader, self.model).save_pretrained(folder)

    def samples(self) -> list[Tensor]:
        """Faces down, the most often trained requests across."""
        requests = self.sampler.chances.argsort(descending=True, stable=True)[:12]
        tokens, rows = self._phrases(requests)[0], []
        for whitened in self.bank.take(torch.linspace(0, len(self.bank.measures) - 1, 6).long())["whitened"]:
            edited = whitened + self.model(whitened.expand(len(tokens), -1, -1), tokens)
            rows.append(self.renderer.preview(self.generator.unwhiten(torch.cat([whitened[None], edited])))[0])
        return rows
