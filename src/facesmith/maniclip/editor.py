"""The editor: a photo and a sentence in, the edited photo out."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from facesmith.cards import bundled_card, read_card
from facesmith.checks import check_weight
from facesmith.compositing.colors import measure_color
from facesmith.errors import InputError
from facesmith.hub import BUNDLED, DEFAULT_HUB_OPTIONS, HubOptions, check_device, load_any, locate
from facesmith.image_text import CachedTexts
from facesmith.inversion.carry_back import carry_back
from facesmith.inversion.face import Change, Face, Faces, given_faces
from facesmith.inversion.parts import Parts, resolve_detector
from facesmith.inversion.studio import Studio
from facesmith.maniclip.decoder import Decoder
from facesmith.maniclip.official import OfficialDecoder
from facesmith.maniclip.prompts import Prompt
from facesmith.maniclip.reader import Phrase, Reader
from facesmith.memory import keep_freed_memory
from facesmith.photo.align import Choice
from facesmith.photo.io import PhotoSource
from facesmith.photo.scope import Scope
from facesmith.pipelines.latents import LatentSource, infer_change, to_latent
from facesmith.pipelines.reading import read_phrases
from facesmith.pipelines.selection import Notify, Selection, check_selected, parse_request, select_portraits
from facesmith.publishing import Publishable

_BATCH = 8
_COLORED_PART_NAMES = {Scope.HAIR_COLOUR: "hair", Scope.LIP_COLOUR: "lips", Scope.IRIS: "irises"}

Edit = Sequence[Phrase] | Tensor
"""Text that has been `read`, or a Δw: (layers, w_dim)."""


class ManiCLIPEditor(Publishable):
    """Edits the face in a photo from a sentence. Make one with `from_pretrained`."""

    def __init__(
        self,
        studio: Studio,
        reader: Reader,
        decoder: Decoder | OfficialDecoder,
        hub_options: HubOptions = DEFAULT_HUB_OPTIONS,
    ) -> None:
        self.studio, self.reader, self.decoder = studio, reader.to(studio.device), decoder.to(studio.device)
        self.texts = CachedTexts(reader.config.image_text, studio.device, hub_options=hub_options)
        if isinstance(decoder, OfficialDecoder):
            decoder.hub_options = hub_options

    @classmethod
    def from_pretrained(
        cls,
        source: str | Path | None = None,
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        generator: str | Path | None = None,
        detector: str | Path | None = None,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | Path | None = None,
        local_files_only: bool = False,
    ) -> Self:
        """The bundled editor, or one from a folder or a Hub id.

        `generator` is "stylegan2-ffhq-1024", which comes with e4e, or a converted folder. `detector` is "hog", "yunet"
        or YuNet's file. `revision` applies to `source`; `token`, `cache_dir` and `local_files_only` apply to every
        download, including those on first use.
        """
        keep_freed_memory()
        hub_options = HubOptions(cache_dir, token, local_files_only)
        device, folder = check_device(device), BUNDLED if source is None else locate(source, hub_options, revision)
        reader, decoder = (
            Reader.from_pretrained(folder, "reader"),
            load_any(folder / "decoder", Decoder, OfficialDecoder),
        )
        parts, detector = Parts.load(folder, generator, hub_options), resolve_detector(detector, hub_options)
        editor = cls(Studio(parts, device, dtype, detector), reader, decoder, hub_options)
        if generator is None:  # else the card's figures are not this editor's
            editor.card = bundled_card("maniclip") if source is None else read_card(folder)
        return editor

    def preload(self) -> None:
        """Load the text models now instead of on first use."""
        self.texts.preload()
        if isinstance(self.decoder, OfficialDecoder):
            self.decoder.preload()

    def _save(self, folder: Path) -> None:
        self.studio.parts.save(folder)
        self.reader.save_pretrained(folder / "reader", torch.float16)
        ours = isinstance(self.decoder, Decoder)
        self.decoder.save_pretrained(folder / "decoder", torch.float16 if ours else torch.float32)

    @property
    def attributes(self) -> list[str]:
        """What it was trained to add or remove."""
        return [attribute["names"][0] for attribute in self.reader.config.attributes]

    def invert(
        self, photo: PhotoSource, *, steps: int | None = None, face: int = 0, w: LatentSource | str | None = None
    ) -> Face:
        """Find a face and its latent, once for any number of edits.

        `steps` refine the encoder's answer. `face` counts from the largest, which is 0. `w` is a latent of that face
        from another encoder, and is used unchanged.
        """
        if w is None:
            return self.studio.invert(self.studio.finder.portrait(photo, face), steps)
        if steps:
            raise InputError("`w` is used unchanged, so `steps` cannot be passed with it.")
        latent = to_latent("w", w, self.studio.renderer.generator)
        return self.studio.make_face(self.studio.finder.portrait(photo, face), latent)

    def invert_all(self, photo: PhotoSource, *, steps: int | None = None) -> list[Face]:
        """Every face of a photo, largest first. `edit` takes any of them, or several."""
        return [self.studio.invert(portrait, steps) for portrait in self.studio.finder.portraits(photo, "all")]

    def sample(self, seed: int = 0, *, truncation: float = 0.7) -> Face:
        """A generated face, the same for the same seed."""
        return self.studio.sample(seed, check_weight("truncation", truncation))

    def read(self, text: Prompt, *, like: PhotoSource | Face | None = None) -> list[Phrase]:
        """How `edit` reads `text`, phrase by phrase. It is an error if no phrase asks for something it can do."""
        phrases, _ = parse_request(text)
        if like is not None and not isinstance(like, Face):
            like = self.studio.invert(next(self.studio.finder.portraits(like, 0, warnings.warn)), steps=0)
        read = read_phrases(self.reader, self.texts, phrases, like)
        if not any(phrase.changes for phrase in read):
            said = ", ".join(phrase.text for phrase in read)
            reason = next((phrase.refusal for phrase in read if phrase.refusal), 'try "smiling" or "red hair"')
            raise InputError(f'"{said}" asks for no change that Facesmith can make to a face: {reason}.')
        return read

    def edit(
        self,
        photo: PhotoSource | Faces,
        text: Prompt | LatentSource,
        *,
        strength: float = 1.0,
        face: Choice = 0,
        like: PhotoSource | Face | None = None,
    ) -> Image.Image:
        """The photo at its own size, with its face at w + strength · Δw.

        `text` is a sentence, a mapping from phrases to their weights, or a Δw. `face` counts from the largest, or is
        "all". `like` is the photo from which "hair colour", "lip colour" or "eye colour" is copied.
        """
        check_weight("strength", strength)
        if isinstance(text, Tensor | np.ndarray | os.PathLike):
            if like is not None:
                raise InputError('`like` needs a sentence that names what to copy, such as "hair colour", not a Δw.')
            delta_w = to_latent("delta_w", text, self.studio.renderer.generator)
            return self.apply(self._select_faces(photo, face, None), delta_w, strength)
        # Bad text is refused before the photo is worked on, and a bad photo before the text model loads.
        faces = self._select_faces(photo, face, parse_request(text)[1])
        return self.apply(faces, self._read_and_warn(text, like), strength, notify=warnings.warn)

    def edit_batch(
        self,
        photos: Sequence[PhotoSource],
        text: Prompt,
        *,
        strength: float = 1.0,
        like: PhotoSource | Face | None = None,
    ) -> list[Image.Image]:
        """`edit` for each photo. Their largest faces are inverted in batches, which suits a GPU."""
        check_weight("strength", strength)
        if isinstance(photos, str | Path):
            raise InputError("`edit_batch` takes a list of photos, and `edit` takes one.")
        phrases, find, edited = self._read_and_warn(text, like), self.studio.finder.portraits, []
        apply = partial(self.apply, phrases=phrases, strength=strength, notify=warnings.warn)
        if selection := parse_request(text)[1]:
            return [apply(self._select_faces(photo, 0, selection)) for photo in photos]
        for start in range(0, len(photos), _BATCH):
            portraits = [next(find(photo, 0, warnings.warn)) for photo in photos[start : start + _BATCH]]
            edited += [apply(face) for face in self.studio.invert_batch(portraits)]
        return edited

    def predict_delta_w(self, face: Face, text: Prompt) -> Tensor:
        """The decoder's Δw for `text`: (layers, w_dim). For a shade it is that of the nearest trained color."""
        if not isinstance(face, Face):
            raise InputError(f"`face` must be the result of `invert` or `sample`, not {type(face).__name__}.")
        check_selected(self.studio.finder, [face], parse_request(text)[1], warnings.warn)
        return self.change(face, self._read_and_warn(text)).sum_steps(face.w)

    def _select_faces(self, photo: PhotoSource | Faces, face: Choice, selection: Selection | None) -> Iterable[Face]:
        finder = self.studio.finder
        if given := given_faces(photo, face):
            check_selected(finder, given, selection, warnings.warn)
            return given
        return map(
            self.studio.invert, select_portraits(finder, cast(PhotoSource, photo), face, selection, warnings.warn)
        )

    def _read_and_warn(self, text: Prompt, like: PhotoSource | Face | None = None) -> list[Phrase]:
        for phrase in (phrases := self.read(text, like=like)):
            if not phrase.understood:
                warnings.warn(str(phrase), stacklevel=3)
        return phrases

    def apply(
        self,
        faces: Face | Iterable[Face],
        phrases: Edit,
        strength: float = 1.0,
        *,
        full: bool = True,
        notify: Notify | None = None,
    ) -> Image.Image:
        """`edit`, for text that has been `read` or for a Δw. Unless `full`, the cheap preview draws the change.

        `notify` receives a message for each color whose part a face does not show.
        """

        def compute_change(face: Face) -> tuple[Face, Change]:
            if not strength:
                return face, Change()
            if notify and not isinstance(phrases, Tensor):
                _report_missing_parts(face, phrases, notify)
            return face, self.change(face, phrases) * strength

        return carry_back(map(compute_change, [faces] if isinstance(faces, Face) else faces), full).to_image()

    @torch.no_grad()
    def change(self, face: Face, phrases: Edit) -> Change:
        """The Δw and the colors of text that has been `read`, or a Δw with its inferred scope."""
        if isinstance(phrases, Tensor):
            return infer_change(face, phrases)
        if not (active := [phrase for phrase in phrases if phrase.changes and phrase.weight]):
            return Change()
        colors = tuple(replace(c, weight=phrase.weight * c.weight) for phrase in active for c in phrase.colors)
        return self.decoder.change(self.studio.renderer.generator, face.w, active) + Change(colors=colors)


def _report_missing_parts(face: Face, phrases: Sequence[Phrase], notify: Notify) -> None:
    for phrase in phrases:
        for scope, part in _COLORED_PART_NAMES.items():
            is_requested = phrase.scope == scope or any(color.scope == scope for color in phrase.colors)
            if phrase.weight and is_requested and measure_color(face.compositor.canvas, scope) is None:
                notify(f'"{phrase.text}" has nothing to recolour: the face in {face.photo.name} shows no {part}.')
