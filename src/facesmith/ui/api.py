"""The named endpoints for `gradio_client`. They keep nothing between calls, so they can run in another process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import gradio as gr

from facesmith.checks import check_weight
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.photo.align import Choice
from facesmith.pipelines.selection import parse_request, select_portraits
from facesmith.ui import files
from facesmith.ui.toast import report_api_errors
from facesmith.xploregan.translator import Method, XploreGANTranslator


@dataclass(frozen=True)
class Api:
    editor: ManiCLIPEditor
    translator: XploreGANTranslator
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]] = lambda work: work
    """Such as ZeroGPU's decorator."""

    def add_endpoints(self) -> None:
        """Inside a `gr.Blocks`. Hidden components describe the arguments, and admit only files that were uploaded."""

        def edit(photo: str, text: str, strength: float, face: str | None) -> tuple[str, list[str]]:
            """Edit a photo from a sentence. Returns the file, and how the sentence and a group were read."""
            check_weight("strength", strength)
            studio, phrases = self.editor.studio, self.editor.read(text)
            notes, selection = list(map(str, phrases)), parse_request(text)[1]
            portraits = select_portraits(studio.finder, photo, _choice(face), selection, notes.append)
            edited = self.editor.apply(map(studio.invert, portraits), phrases, strength, notify=notes.append)
            return files.download(edited, photo), notes

        def translate(
            photo: str, cluster: Any, method: Method, strength: float, face: str | None
        ) -> tuple[str, list[str]]:
            """Translate a photo to a cluster, or to a list of them. Returns the file, and what was applied."""
            notes = [str(self.translator.clusters[index]) for index in self.translator.check(cluster, method, strength)]
            portraits = self.translator.finder(method).portraits(photo, _choice(face), notes.append)
            return files.download(self.translator.apply(portraits, cluster, method, strength), photo), notes

        def clusters() -> list[dict[str, Any]]:
            """The clusters that `translate` takes."""
            return [{"id": c.id, "name": c.name, "size": c.size, "traits": c.traits} for c in self.translator.clusters]

        with gr.Group(visible=False):
            photo, text, cluster = gr.File(label="photo"), gr.Textbox(label="text"), gr.JSON(label="cluster")
            strength, face = gr.Number(1.0, label="strength"), gr.Textbox("0", label="face")
            method, results = gr.Textbox("latent", label="method"), [gr.File(label="result"), gr.JSON(label="notes")]
            call = gr.Button().click
        for work, inputs in ((edit, [text]), (translate, [cluster, method])):
            guarded, arguments = self.wrap(report_api_errors(work)), [photo, *inputs, strength, face]
            call(guarded, arguments, results, api_name=work.__name__, concurrency_id="models")
        call(clusters, None, results[1], api_name="clusters")


def _choice(face: str | None) -> Choice:
    """None means the default, face 0. Anything but a number or "all" is left for the finder to refuse."""
    if face is None:
        return 0
    return int(face) if face.isdecimal() and len(face) < 9 else cast(Choice, face)
