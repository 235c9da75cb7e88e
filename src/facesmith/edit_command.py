"""What `facesmith edit` does with each photo."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PIL import Image

from facesmith.edit_options import EditOptions
from facesmith.errors import InputError
from facesmith.maniclip.editor import Edit, ManiCLIPEditor
from facesmith.pipelines.latent_paths import is_latent_path
from facesmith.pipelines.latents import save_latent, to_latent
from facesmith.pipelines.selection import Notify, select_portraits
from facesmith.sheets import make_comparison_sheet


def read_edits(options: EditOptions, editor: ManiCLIPEditor, notify: Notify) -> list[Edit]:
    """One for each of `options.texts`."""
    like = options.like and editor.studio.invert(next(editor.studio.finder.portraits(options.like, 0, notify)), steps=0)
    edits: list[Edit] = []
    for text in options.texts:
        if is_latent_path(text):
            edits.append(to_latent("delta_w", text, editor.studio.renderer.generator))
        else:
            edits.append(phrases := editor.read(text, like=like))
            notify("\n".join(map(str, phrases)))
    return edits


def edit_photo(
    options: EditOptions, editor: ManiCLIPEditor, edits: Sequence[Edit], notify: Notify, path: Path
) -> Image.Image:
    studio = editor.studio
    portraits = select_portraits(studio.finder, path, options.face, options.selection, notify)
    apply = partial(editor.apply, notify=notify)
    needs_one_face = options.w or options.save_w or options.save_delta_w
    if not options.is_sheet and not needs_one_face:
        return apply(map(studio.invert, portraits), edits[0], options.strengths[0])
    chosen = list(portraits)
    if needs_one_face and len(chosen) > 1:
        raise InputError(f"--w, --save-w and --save-delta-w apply to one face, and {len(chosen)} are chosen.")
    w = to_latent("w", options.w, studio.renderer.generator) if options.w else None
    faces = [studio.invert(portrait) if w is None else studio.make_face(portrait, w) for portrait in chosen]
    if options.save_w:
        save_latent("w", faces[0].w, options.save_w)
    if options.save_delta_w:
        change = editor.change(faces[0], edits[0]) * options.strengths[0]
        save_latent("delta_w", change.sum_steps(faces[0].w), options.save_delta_w)
    if not options.is_sheet:
        return apply(faces, edits[0], options.strengths[0])
    cells = (
        (text if options.strengths == [1] else f"{text}, strength {strength:g}", apply(faces, edit, strength))
        for text, edit in zip(options.texts, edits, strict=True)
        for strength in options.strengths
    )
    return make_comparison_sheet(faces, cells, len(options.strengths) if len(options.strengths) > 1 else None)
