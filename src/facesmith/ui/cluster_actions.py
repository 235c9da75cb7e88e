"""What the controls of the Cluster translate tab do."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gradio as gr

from facesmith.ui import files
from facesmith.ui.text_actions import TextActions
from facesmith.ui.toast import shows_errors
from facesmith.ui.visit import Visit
from facesmith.xploregan.translator import Method, XploreGANTranslator

_SHOWN_AT_ONCE = 5


class ClusterActions:
    def __init__(self, text: TextActions, translator: XploreGANTranslator) -> None:
        self.photos, self.editor, self.translator = text.photos, text.editor, translator
        self.captions = [f"{cluster.id}. {cluster.name}" for cluster in translator.clusters]

    def choose(self, event: gr.SelectData) -> list[int]:
        return [event.index]

    @shows_errors
    def translate(
        self, visit: Visit, path: str | None, clusters: list[int], method: Method, strength: float, with_text: bool
    ) -> tuple[Any, ...]:
        if not clusters:
            return None, gr.update(value=None, interactive=False)
        self.translator.check(clusters, method, strength)
        faces = self.photos.faces(visit, path)
        along_with = partial(self.editor.change, phrases=visit.phrases) if with_text and visit.phrases else None
        result = self.translator.apply(faces, clusters, method, strength, along_with)
        return visit.compare(result), visit.download(result)

    def across(self, visit: Visit, path: str | None, method: Method, strength: float) -> Iterator[list[Any]]:
        """One face in every cluster, small and rough, shown as they come."""
        shows_errors(self.translator.check)(0, method, strength)
        shows_errors(self.photos.faces)(visit, path)
        drafts, shown = visit.drafts, []
        for cluster, caption in enumerate(self.captions):
            if visit.drafts is not drafts:  # another photo has come meanwhile
                return
            image = self.translator.apply(drafts[:1], cluster, method, strength, full=False)
            shown.append((files.show_faces([drafts[0].frame], image)[0], caption))
            if len(shown) % _SHOWN_AT_ONCE == 0 or len(shown) == len(self.captions):
                yield shown
