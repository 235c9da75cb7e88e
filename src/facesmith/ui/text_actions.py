"""What the controls of the Text edit and Δw weight tabs do."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from facesmith.checks import check_weight
from facesmith.errors import InputError
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.maniclip.prompts import MAX_PHRASES
from facesmith.maniclip.reader import Phrase
from facesmith.pipelines.selection import parse_request
from facesmith.ui import files
from facesmith.ui.photo_actions import PhotoActions
from facesmith.ui.scrubber import Scrubber
from facesmith.ui.toast import shows_errors
from facesmith.ui.visit import Visit

STRIP = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25)
_SETTLE_SECONDS = 0.35


class TextActions:
    def __init__(self, photos: PhotoActions, editor: ManiCLIPEditor) -> None:
        self.photos, self.editor = photos, editor

    @shows_errors
    def edit(self, visit: Visit, path: str | None, text: str) -> tuple[Any, ...]:
        _, selection = parse_request(text or "")
        self.photos.faces(visit, path)
        notes = list(map(str, phrases := self.editor.read(text)))
        gallery = self.photos.select_faces(visit, path, selection, notes.append) if selection else gr.skip()
        faces = visit.faces
        visit.phrases, visit.latest = [phrase for phrase in phrases if phrase.changes], ()
        visit.scrubber = Scrubber(self.editor, visit.drafts, visit.phrases)
        edited = self.editor.apply(faces, phrases, notify=notes.append)
        comparison, download = visit.compare(edited), visit.download(edited)
        if len(visit.frames) > len(faces):
            notes.append(f"Edited one of {len(visit.frames)} faces: click another under the photo.")
        sliders = [gr.update(label=phrase.format_changes(), value=1.0, visible=True) for phrase in visit.phrases]
        sliders += [gr.update(value=1.0, visible=False) for _ in range(MAX_PHRASES - len(sliders))]
        results = comparison, "\n".join(notes), download, comparison["value"][1], None, dict(download)
        return *results, 1.0, *sliders, gallery

    @shows_errors
    def preview(self, visit: Visit, strength: float, *weights: float) -> tuple[Any, ...]:
        """While a slider moves: a small, rough picture."""
        if (scrubber := visit.scrubber) is None:
            raise InputError("Make an edit in the Text edit tab first.")
        check_weight("strength", strength)
        image = scrubber.at([strength * phrase.weight for phrase in _weighed(visit, weights)])
        visit.latest = (strength, *weights)
        return files.show(image), gr.update(interactive=False)

    def settle(self, visit: Visit) -> tuple[Any, ...]:
        """Once the sliders rest: the full picture."""
        asked = visit.latest
        time.sleep(_SETTLE_SECONDS)
        if (faces := visit.faces) and asked and asked is visit.latest:
            edited = self.editor.apply(faces, _weighed(visit, asked[1:]), asked[0])
            if asked is visit.latest:
                return files.show(edited), visit.download(edited)
        return gr.skip(), gr.skip()

    @shows_errors
    def strip(self, visit: Visit, *weights: float) -> list[tuple[str, str]] | None:
        """The paper's Figure 9, of the largest chosen face."""
        if visit.scrubber is None:
            return None
        draft, phrases = visit.drafts[0], _weighed(visit, weights)
        visit.scrubber.warm_up()
        return [(files.show_faces([draft.frame], self.editor.apply(draft, phrases, at))[0], f"{at:g}") for at in STRIP]


def _weighed(visit: Visit, weights: Sequence[float]) -> list[Phrase]:
    return [replace(p, weight=check_weight("weight", w)) for p, w in zip(visit.phrases, weights, strict=False)]
