"""From a Δw back to the photo."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2

from facesmith.compositing.colors import ColorSource
from facesmith.compositing.face_compositor import ShapeRenders
from facesmith.compositing.inputs import ParsedImages
from facesmith.compositing.masks import COLOR_SCOPES, HAIR_SCOPES
from facesmith.errors import InputError
from facesmith.inversion.face import Change, Face
from facesmith.photo.fields import resize
from facesmith.photo.io import Photo
from facesmith.photo.layer import Layer, lay
from facesmith.photo.parser import CROP_SIZE
from facesmith.photo.portrait import Portrait
from facesmith.photo.scope import Scope

_DRAFT_SIDE = 640


def carry_back(changes: Iterable[tuple[Face, Change]], full: bool = True) -> Photo:
    """The photo of one or more faces, with each one's change on it. Unless `full`, the preview draws them."""
    return lay_all((face, compute_layers(face, change, full)) for face, change in changes)


def compute_layers(face: Face, change: Change, full: bool) -> list[Layer]:
    """Render, then composite: first the colors, for which targets or previews suffice, and then the shapes."""
    renders, compositor, scope, crop_size = face.renders, face.compositor, change.scope, face.frame.size
    if not scope:
        return []
    sources: dict[Scope, ColorSource] = {
        kind: [color for color in change.colors if color.scope == kind] or renders.render_preview(change.delta_w(kind))
        for kind in scope & COLOR_SCOPES
    }
    is_rendered = any(isinstance(source, ParsedImages) for source in sources.values())
    before = renders.preview if is_rendered else compositor.canvas
    layers, canvas = compositor.recolor(before, sources, crop_size, full)
    if not (shape := compositor.get_shape_scope(scope)):
        return layers
    if shape & HAIR_SCOPES:  # new hair is drawn in its new color
        delta_w = renders.limit_overflow(change.delta_w(shape | Scope.HAIR_COLOUR))
    else:
        delta_w = change.delta_w(shape)
    pair = (
        renders.render_pair(delta_w, shape) if full else ShapeRenders(renders.preview, renders.render_preview(delta_w))
    )
    return layers + compositor.reshape(canvas, pair, shape, crop_size, full)


def lay_all(layered: Iterable[tuple[Portrait, Sequence[Layer]]]) -> Photo:
    source = photo = None
    for portrait, layers in layered:
        source = source or portrait.photo
        if portrait.photo is not source:
            raise InputError("Faces that are edited together must come from one call of `invert_all`.")
        photo = lay(photo or source, portrait.frame, layers)
    if photo is None:
        raise InputError("There is no face to edit.")
    return photo


def drafts(faces: Sequence[Face]) -> list[Face]:
    """The same faces in a small copy of their photo, for previews."""
    photo = faces[0].photo
    shrink = min(1, _DRAFT_SIDE / max(photo.pixels.shape), 2 * CROP_SIZE / faces[0].frame.size)
    pixels = cv2.resize(photo.pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    photo = replace(photo, pixels=pixels, alpha=None if photo.alpha is None else resize(photo.alpha, pixels.shape))
    return [replace(face, photo=photo, frame=face.frame.scaled(shrink)) for face in faces]
