from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import ImageColor

from facesmith import InputError
from facesmith.compositing.colors import measure_color, to_lab
from facesmith.compositing.inputs import IMAGE_SIZE
from facesmith.photo.parser import Part
from facesmith.photo.scope import Scope
from facesmith.pipelines.palette import parse_color
from facesmith.pipelines.shades import match_shade


def measure_lab(face, image, scope):
    pixels = face.frame.cut(np.asarray(image), IMAGE_SIZE, face.canvas.box)
    images = torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255
    return to_lab(measure_color(face.compositor.canvas._replace(images=images), scope))


@pytest.mark.parametrize(
    ("text", "name", "reader_text"),
    [
        ("wavy auburn hair", "auburn hair", "wavy red hair"),
        ("platinum blonde", "platinum blonde hair", "white"),
        ("turn her brown hair copper", "copper hair", "turn her hair red"),
        ("hair colour #111", "#111 hair", "hair colour black"),
        ("ruby lips", "ruby lipstick", "red lips"),
        ("eye colour emerald", "emerald eyes", "eye colour green"),
        ("make her brown hair curly", None, "make her hair curly"),
        ("a red hair ribbon", None, "a red hair ribbon"),
        ("a black woman", None, "a black woman"),
        ("a gray beard", None, "a beard"),
    ],
)
def test_shade_is_bound_to_its_part(text, name, reader_text):
    match = match_shade(text)
    assert (match.target and match.target.name, match.reader_text) == (name, reader_text)


def test_every_css_name_is_matched_and_modifiers_order_lightness():
    for name in list(ImageColor.colormap):
        assert match_shade(f"{name} hair").target.name == f"{name} hair"
    lightness = [
        parse_color(f"{prefix}ash blond", Scope.HAIR_COLOUR)[0] for prefix in ("very dark ", "dark ", "", "light ")
    ]
    assert np.diff(lightness).min() > 5


def test_hex_colors_arrive_and_weight_interpolates(editor, face, scene):
    edited = editor.edit(face, {"#a0522d hair": 0.5, "#aa2233 lips": 1})
    hair = (measure_lab(face, scene, Scope.HAIR_COLOUR) + parse_color("#a0522d", Scope.HAIR_COLOUR)) / 2
    for scope, expected in ((Scope.HAIR_COLOUR, hair), (Scope.LIP_COLOUR, parse_color("#aa2233", Scope.LIP_COLOUR))):
        assert np.linalg.norm(measure_lab(face, edited, scope) - expected) < 10
        assert np.linalg.norm(measure_lab(face, scene, scope) - expected) > 15


def test_rewording_gets_natural_shade_and_removal_gets_none(editor):
    assert [color.name for color in editor.read("a redhead")[0].colors] == ["red hair"]
    assert not editor.read("no silver hair")[0].colors


def test_like_targets_reference_color(editor, face, scene):
    ((color,),) = (phrase.colors for phrase in editor.read("hair colour", like=face))
    assert color.is_exact and color.lab == pytest.approx(measure_lab(face, scene, Scope.HAIR_COLOUR), abs=0.5)


@pytest.mark.parametrize(
    ("text", "has_reference", "cause"),
    [
        ("dye the beard black", False, "colour of a beard"),
        ("#12345 hair", False, "hex digits"),
        ("#123456", False, "needs its part"),
        ("hair colour", False, "pass `like`"),
        ("hairstyle", True, "cannot be copied"),
        ("glasses", True, "cannot be copied"),
        ("smiling", True, "nothing to copy"),
    ],
)
def test_unsupported_request_is_refused_by_name(editor, face, text, has_reference, cause):
    with pytest.raises(InputError, match=cause):
        editor.read(text, like=face if has_reference else None)


def test_hair_color_without_hair_warns(editor, face, scene):
    parts = face.canvas.parts.copy()
    parts[..., Part.HAIR] = 0
    bald = editor.studio.make_face(replace(face, canvas=replace(face.canvas, parts=parts)), face.w)
    with pytest.warns(UserWarning, match="shows no hair"):
        assert np.array_equal(editor.edit(bald, "auburn hair"), scene)
