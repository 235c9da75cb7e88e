"""Training data that needs the generator, rendered once before the first step and stored as uint8."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from facesmith.compositing.grid import Grid
from facesmith.compositing.guides import prepare_shape_edit, register_render, warp_face
from facesmith.compositing.inputs import IMAGE_SIZE, CompositorInputs, ParsedImages, sum_channels, to_layout
from facesmith.compositing.masks import COLOR_SCOPES, get_beard_mask
from facesmith.generators.base import Generator
from facesmith.inversion.encoder import Encoder
from facesmith.maniclip.decoder import Decoder
from facesmith.maniclip.reader import Phrase
from facesmith.photo.frame import CROP
from facesmith.photo.parser import FaceParser, Part
from facesmith.photo.regions import FACE
from facesmith.training.augmentation import sample_uniform
from facesmith.training.latents import random_w
from facesmith.training.tensor_data import to_uint8
from facesmith.utils.filters import blur, dilate, downsample, resize

Rows = dict[str, Tensor]
# Each request with its frequency. A generated face has an exact target for an edit within the face.
GENERATED_REQUESTS = {
    "eyeglasses": 7, "sunglasses": 1, "smiling": 7, "not smiling": 4, "open mouth": 1, "a beard": 5, "a goatee": 1,
    "a mustache": 1, "stubble": 1, "older": 4, "younger": 3, "wrinkles": 1, "heavy makeup": 1, "eye makeup": 1,
    "closed eyes": 1, "bushy eyebrows": 1, "surprised": 1, "angry": 1, "chubby": 1, "a big nose": 1,
}  # fmt: skip
# A real face has none, so these are judged by the discriminator.
REAL_REQUESTS = {
    "short hair": 8, "bald": 4, "long hair": 4, "bangs": 3, "curly hair": 2, "a hat": 1, "no hat": 1,
    "no eyeglasses": 2, "no beard": 2, "eyeglasses": 2, "a beard": 2, "smiling": 2, "older": 1,
}  # fmt: skip
STORED_FIELDS = [name for name in CompositorInputs._fields if name not in ("colors", "color_mask")]


def _sample_strength(w: Tensor) -> Tensor:
    return sample_uniform(w, 0.8, 1.15)[:, 0]


@dataclass(frozen=True)
class PoolBuilder:
    generator: Generator
    encoder: Encoder
    parser: FaceParser
    decoder: Decoder
    phrases: dict[str, Phrase]
    autocast: Callable[[], torch.autocast]

    @property
    def grid(self) -> Grid:
        return Grid(CROP, self.generator.device)

    def parse(self, images: Tensor) -> ParsedImages:
        small = downsample(images)
        with self.autocast():
            logits = self.parser(2 * small - 1)[0]
        return ParsedImages(images, resize(logits.float().contiguous(), small.shape).softmax(1))

    def render(self, w: Tensor) -> ParsedImages:
        with self.autocast():
            images = self.generator(w)
        return self.parse(resize(images.float().contiguous() / 2 + 0.5, (IMAGE_SIZE,) * 2).clamp(0, 1))

    def invert(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.generator.unwhiten(self.encoder(2 * resize(images, (self.encoder.size,) * 2) - 1))

    def predict_delta_w(self, w: Tensor, request: str, strength: Tensor) -> Tensor:
        phrase = self.phrases[request]
        whitened = self.decoder(self.generator.whiten(w), phrase.token.expand(len(w), -1))
        return self.generator.offset(whitened) * phrase.gain * strength

    def prepare_inputs(self, photo: ParsedImages, w: Tensor, delta_w: Tensor, request: str) -> CompositorInputs:
        before, after, scope = self.render(w), self.render(w + delta_w), self.phrases[request].scope & ~COLOR_SCOPES
        return prepare_shape_edit(photo, before, after, register_render(photo, before), scope, self.grid).inputs

    def describe_photos(self, photos: Tensor) -> Rows:
        """For samples whose target is the photo: its layout, its registered inversion, and masks on its face."""
        photo, render = self.parse(photos), self.render(self.invert(photos))
        render, grid = warp_face(render, register_render(photo, render)), self.grid
        eye_level = ((grid.y - 0.48).abs() < 0.075) * dilate(sum_channels(photo.parts, *FACE), 2)
        rows = {
            "render": render.images,
            "layout": to_layout(photo.parts),
            "shared_face": sum_channels(photo.parts, *FACE) * sum_channels(render.parts, *FACE),
            "lips": sum_channels(photo.parts, Part.LIPS),
            "beard": get_beard_mask(photo.parts, grid),
            "mouth": dilate(sum_channels(photo.parts, Part.MOUTH), 2),
            "frames": eye_level * (1 - dilate(sum_channels(photo.parts, Part.EYES), 2)),
            "inner_features": dilate(sum_channels(photo.parts, Part.EYES, Part.NOSE, Part.MOUTH, Part.LIPS), 1),
            "glasses": sum_channels(photo.parts, Part.GLASSES),
        }  # fmt: skip
        return {name: to_uint8(value) for name, value in rows.items()}

    def edit_photos(self, photos: Tensor, request: str) -> Rows:
        w = self.invert(photos)
        inputs = self.prepare_inputs(
            self.parse(photos), w, self.predict_delta_w(w, request, _sample_strength(w)), request
        )
        return {name: to_uint8(getattr(inputs, name)) for name in STORED_FIELDS}

    def make_generated_pairs(self, count: int, request: str) -> Rows:
        """The photo is G(w), and the guides come from an inversion of it that is about as poor as a real photo's."""
        true_w = random_w(self.generator, count)
        source = self.render(true_w)
        w = torch.lerp(self.invert(source.images), true_w, sample_uniform(true_w, -0.4, 0.7)[:, 0].clamp_min(0))
        w = w + self.generator.offset(torch.randn_like(w[:, :1]) * sample_uniform(w, 0, 0.3)[:, 0])
        strength, scope = _sample_strength(w), self.phrases[request].scope & ~COLOR_SCOPES
        delta_w, true_delta_w = (self.predict_delta_w(latent, request, strength) for latent in (w, true_w))
        no_flow = torch.zeros_like(downsample(source.parts[:, :2]))
        exact = prepare_shape_edit(source, source, self.render(true_w + true_delta_w), no_flow, scope, self.grid).inputs
        inputs = self.prepare_inputs(source, w, delta_w, request)._replace(photo=exact.photo)
        mask = blur(torch.maximum(inputs.transfer_mask, dilate(inputs.erase_mask, 1)), 0.7)
        target = torch.lerp(exact.photo, exact.after, resize(mask, exact.photo.shape))
        return {"target": to_uint8(target), **{name: to_uint8(getattr(inputs, name)) for name in STORED_FIELDS}}
