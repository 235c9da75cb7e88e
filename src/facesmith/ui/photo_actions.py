"""What the controls for the photo do: take one, and choose among its faces."""

import hashlib
import secrets
from pathlib import Path
from typing import Any

import gradio as gr

from facesmith.checks import check_count
from facesmith.errors import InputError
from facesmith.inversion.face import Face
from facesmith.inversion.studio import Studio
from facesmith.memory import release_freed_memory
from facesmith.photo.frame import Frame
from facesmith.photo.io import Photo, read_photo
from facesmith.pipelines.selection import Notify, Selection
from facesmith.ui import files
from facesmith.ui.retention import PhotoRetention
from facesmith.ui.toast import shows_errors
from facesmith.ui.visit import Visit

MOST_FACES = 12  # that a visit holds at once


class PhotoActions:
    def __init__(self, studio: Studio, retention: PhotoRetention) -> None:
        self.studio, self.retention = studio, retention

    @shows_errors
    def generate(self, visit: Visit) -> str:
        face = self.studio.sample(secrets.randbelow(2**31), 0.7)
        path = files.save(face.image, "generated.png")
        visit.hold(_fingerprint(path), [face.frame], [face])
        self.retention.register(visit)
        return path

    @shows_errors
    def prepare(self, visit: Visit, path: str | None) -> dict[str, Any]:
        """Invert a photo as soon as it arrives, while its owner types. A group's faces are offered."""
        self._take(visit, path)
        if len(visit.frames) < 2:
            return dict(gr.update(value=None, visible=False))
        thumbnails = files.show_faces(visit.frames, visit.faces[0].image)
        offered = [(thumbnail, f"Face {index}") for index, thumbnail in enumerate(thumbnails)]
        if len(offered) <= MOST_FACES:
            offered.append((files.show(visit.drafts[0].image), "All faces"))
        return dict(gr.update(value=offered, visible=True, selected_index=None, label="Editing face 0: click another"))

    @shows_errors
    def choose(self, visit: Visit, path: str | None, event: gr.SelectData) -> dict[str, Any]:
        photo, frames = self.faces(visit, path)[0].photo, visit.frames
        index = check_count("face", event.index, len(frames) - (len(frames) > MOST_FACES))
        return self._hold_frames(visit, photo, frames[index : index + 1] or frames)

    def select_faces(self, visit: Visit, path: str | None, selection: Selection, notify: Notify) -> dict[str, Any]:
        """Replace the clicked faces by those that a sentence names. Returns the update of the face gallery."""
        photo = self.faces(visit, path)[0].photo
        if selection.kind != "description" and len(visit.frames) == 1:  # the upload's search may have ended early
            frames = self.studio.finder.find(photo, thorough=True)
            if len(frames) > 1:
                visit.frames = frames
        chosen = selection.choose_frames(visit.frames, photo, notify)
        if len(chosen) > MOST_FACES:
            raise InputError(f"The app edits up to {MOST_FACES} faces at once, and this photo has {len(chosen)}.")
        if chosen == visit.chosen_frames:
            return dict(gr.skip())
        update = self._hold_frames(visit, photo, chosen)
        return {**self.prepare(visit, path), **update}

    def _hold_frames(self, visit: Visit, photo: Photo, chosen: list[Frame]) -> dict[str, Any]:
        visit.hold(visit.source, visit.frames, [self._invert(photo, frame) for frame in chosen])
        self.retention.register(visit)
        label = f"Editing face {visit.frames.index(chosen[0])}: click another"
        return dict(gr.update(label=label if len(chosen) == 1 else "Editing all faces"))

    def faces(self, visit: Visit, path: str | None) -> list[Face]:
        self._take(visit, path)
        if not visit.faces:
            raise InputError("Add a photo first, or generate a face.")
        return visit.faces

    def _take(self, visit: Visit, path: str | None) -> None:
        if (source := _fingerprint(path) if path else "") != visit.source:
            visit.hold("", [], [])  # a photo that fails must not leave the last one in its place
            release_freed_memory()
            if path:
                frames = self.studio.finder.find(photo := read_photo(path))
                visit.hold(source, frames, [self._invert(photo, frames[0])])
                self.retention.register(visit)
        elif path and not visit.faces:  # the photo was released from memory
            photo = read_photo(path)
            visit.set_faces([self._invert(photo, frame) for frame in visit.chosen_frames])
            self.retention.register(visit)

    def _invert(self, photo: Photo, frame: Frame) -> Face:
        return self.studio.invert(self.studio.finder.cut_out(photo, frame))


def _fingerprint(path: str) -> str:
    """Gradio copies files about, so a photo is known by its content and its suffix."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() + Path(path).suffix
    except FileNotFoundError:
        raise InputError("The upload has expired: add the photo again.") from None
