"""The options of `facesmith edit`, validated before the models are imported."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from facesmith.checks import check_weight
from facesmith.errors import InputError
from facesmith.photo.io import read_photo
from facesmith.pipelines.latent_paths import check_latent_path, is_latent_path
from facesmith.pipelines.selection import parse_request

MAX_SHEET_CELLS = 64


@dataclass
class EditOptions:
    texts: Sequence[str]
    """Sentences, or paths of Δw files."""
    strengths: Sequence[float]
    is_sheet: bool
    face: int | Literal["all"]
    like: Path | None
    w: Path | None
    save_w: Path | None
    save_delta_w: Path | None

    def __post_init__(self) -> None:
        for strength in self.strengths:
            check_weight("strength", strength)
        if (cell_count := len(self.texts) * len(self.strengths)) > MAX_SHEET_CELLS:
            raise InputError(f"The sheet would have {cell_count} edits, and the limit is {MAX_SHEET_CELLS}.")
        selections = [parse_request(text)[1] for text in self.texts if not is_latent_path(text)]
        if len({selection and (selection.kind, selection.index) for selection in selections}) > 1:
            raise InputError("All sentences of a sheet must choose the same faces: use --face, or repeat the words.")
        if self.like and not selections:
            raise InputError('--like needs a sentence that names what to copy, such as "hair colour".')
        if self.save_delta_w and self.is_sheet:
            raise InputError("--save-delta-w saves one edit, so it cannot be used with --compare or --strengths.")
        self.selection = selections[0] if selections else None
        self._latent_paths = [*filter(None, [self.w]), *map(Path, filter(is_latent_path, self.texts))]
        self._input_paths = [*self._latent_paths, *filter(None, [self.like])]

    def check_files(self, source: Path, overwrite: bool) -> None:
        """Before the models load."""
        saved_paths = [path for path in (self.save_w, self.save_delta_w) if path]
        if source.is_dir() and (self.w or saved_paths):
            raise InputError("--w, --save-w and --save-delta-w apply to one photo, not to a folder.")
        for path in self._latent_paths:
            from facesmith.pipelines.latents import load_latent

            load_latent(path)
        if self.like:
            read_photo(self.like)
        if len({path.resolve() for path in saved_paths}) < len(saved_paths):
            raise InputError("--save-w and --save-delta-w must be different files.")
        for path in saved_paths:
            check_latent_path(path)
            self.check_not_input(path)
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists: choose another file or pass --overwrite.")

    def check_not_input(self, target: Path) -> None:
        if target.exists() and any(target.samefile(path) for path in self._input_paths):
            raise InputError(f"{target} is an input: choose another output.")

    def get_identity(self) -> list[object]:
        """What determines the results, including the content of the reference photo and of the latent files."""
        hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in self._input_paths]
        return [self.texts, self.strengths, self.is_sheet, self.face, hashes]
