"""What the app keeps for one browser tab."""

from dataclasses import dataclass, field
from typing import Any

import gradio as gr
from PIL import Image

from facesmith.inversion.carry_back import drafts
from facesmith.inversion.face import Face
from facesmith.maniclip.reader import Phrase
from facesmith.photo.frame import Frame
from facesmith.ui import files
from facesmith.ui.scrubber import Scrubber


@dataclass(eq=False)
class Visit:
    """The photo is inverted once and serves every tab."""

    source: str = ""
    """The fingerprint of the file that `faces` were made from."""
    frames: list[Frame] = field(default_factory=list)
    """Of all the photo's faces."""
    chosen_frames: list[Frame] = field(default_factory=list)
    faces: list[Face] = field(default_factory=list)
    """The inversions of `chosen_frames`; empty after `release_photo`."""
    drafts: list[Face] = field(default_factory=list)
    phrases: list[Phrase] = field(default_factory=list)
    """Those of the last edit that change something."""
    scrubber: Scrubber | None = None
    latest: tuple[float, ...] = ()
    """The slider values that were last asked for; a result for any others is stale."""

    def hold(self, source: str, frames: list[Frame], faces: list[Face]) -> None:
        self.source, self.frames, self.chosen_frames = source, frames, [face.frame for face in faces]
        self.phrases, self.scrubber, self.latest = [], None, ()
        self.set_faces(faces)

    def set_faces(self, faces: list[Face]) -> None:
        self.faces, self.drafts = faces, drafts(faces) if faces else []

    def release_photo(self) -> None:
        """Drop every reference to pixels, but keep the choice of faces and the last text edit."""
        self.scrubber, self.latest = None, ()
        self.set_faces([])

    def compare(self, image: Image.Image) -> dict[str, Any]:
        return files.compare([face.frame for face in self.faces], self.faces[0].image, image)

    def download(self, image: Image.Image) -> dict[str, Any]:
        return dict(gr.update(value=files.download(image, self.source), interactive=True))
