import numpy as np
import pytest

from facesmith import InputError
from facesmith.maniclip.prohibitions import is_constraint
from facesmith.maniclip.prompts import split
from facesmith.photo.scope import Scope

PROHIBITIONS = [
    "don't darken her skin",
    "do not lighten his skin",
    "don't remove the glasses",
    "do not remove his beard",
    "don't make her look like a man",
    "don't make her older",
    "don't make him fat",
]
CONSTRAINTS = [
    *PROHIBITIONS,
    "Dont take off the hat",
    "please don't shave him",
    "never tan the skin",
    "try not to age her",
    "no need to add glasses",
    "avoid wrinkles",
    "avoid making him bald",
    "keep the bangs",
    "I'd like to keep my mustache",
    "make sure you preserve the freckles",
    "retain her gray hair",
    "leave the beard alone",
    "leave the hat and the glasses on",
    "without changing the hair colour",
    "without making her look older",
    "without thinning the eyebrows",
    "without removing the hat and shaving the beard",
    "keep the beard and glasses",
    "keep the hat, the bangs and the earrings",
    "keep the hat, glasses and beard",
    "keep her glasses and red hair",
    "do not remove the glasses or add a beard",
    "don't make her older, fatter or paler",
    "don't make him older and fatter",
    "neither darken nor lighten the skin",
    "don't give him a hat or a mustache",
    "don't make her look like a man with a beard",
    "don't show him without glasses",
    "don't mess with the bangs",
    "I don't want the glasses removed",
    "I don't want you to dye the hair red",
    "I don't want to lose the beard",
    "her skin must not get darker",
    "the beard shouldn't be shaved off",
    "the mustache stays",
    "the hat and the beard should stay",
    "glasses and beard unchanged",
    "same blond hair",
    "no changes to the eyebrows",
    "not any older",
    "no tan",
    "the glasses are fine",
    "I like the beard",
    "hold on to the hat",
    "stop making her older",
]


def read_changes(editor, text):
    return sorted(change for phrase in editor.read(text) for change in phrase.changes)


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_every_phrase_of_constraint_is_recognized(constraint):
    for text in (f"smiling, {constraint}", f"smiling but {constraint}", f"{constraint}. Smiling"):
        assert [phrase for phrase in split(text) if not is_constraint(phrase)] == ["smiling"], text


@pytest.mark.parametrize("constraint", PROHIBITIONS)
def test_constraint_requests_no_change(editor, constraint):
    assert read_changes(editor, f"smiling, {constraint}") == ["smiling"]
    assert all(phrase.understood for phrase in editor.read(f"smiling, {constraint}"))
    with pytest.raises(InputError, match="no change"):
        editor.read(constraint)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("blond hair but keep the bangs", ["blond hair"]),
        ("blond hair keeping the bangs", ["blond hair"]),
        ("blond hair (don't cut the bangs)", ["blond hair"]),
        ("red hair don't remove the glasses", ["red hair"]),
        ("remove the hat but not the glasses", ["no hat"]),
        ("remove hat, not glasses", ["no hat"]),
        ("remove the hat and leave the glasses", ["no hat"]),
        ("keep the hat but not the glasses", ["no eyeglasses"]),
        ("keep everything except the glasses", ["no eyeglasses"]),
        ("older except for the hair", ["older"]),
        ("keep the glasses and smile", ["smiling"]),
        ("keep the glasses and add a beard", ["beard"]),
        ("keep the glasses, blond hair", ["blond hair"]),
        ("keep the beard and make the hair gray", ["gray hair"]),
        ("don't darken the skin, sunglasses", ["sunglasses"]),
        ("don't touch the hair and remove the glasses", ["no eyeglasses"]),
        ("glasses and keep the beard", ["eyeglasses"]),
        ("don't keep the glasses", ["no eyeglasses"]),
        ("no glasses", ["no eyeglasses"]),
        ("not smiling", ["not smiling"]),
        ("don't smile", ["not smiling"]),
        ("no longer smiling", ["not smiling"]),
        ("the same black woman sporting green hair", ["green hair"]),
        ("she isn't wearing glasses", ["no eyeglasses"]),
        ("without wearing glasses", ["no eyeglasses"]),
        ("I don't want the beard", ["no beard"]),
        ("I don't want the beard any more", ["no beard"]),
        ("he doesn't have a mustache", ["no mustache"]),
        ("give him a beard instead of removing the glasses", ["beard"]),
        ("keep it natural with a slight smile", ["smiling"]),
        ("don't forget to add glasses", ["eyeglasses"]),
        ("why not add a beard", ["beard"]),
        ("why don't you give him a beard", ["beard"]),
    ],
)
def test_requests_beside_constraints_and_plain_negations_are_read(editor, text, expected):
    assert read_changes(editor, text) == expected


@pytest.mark.parametrize(
    ("request_text", "constraint", "protected"),
    [
        ("older", "keep the hair colour", Scope.HAIR_COLOUR),
        ("make her a man", "don't add a beard", Scope.BEARD),
        ("heavy makeup", "leave the eyes and eyebrows alone", Scope.EYES | Scope.BROWS),
        ("blond hair", "keep the hair long", Scope(0)),
        ("smiling", "don't open the mouth", Scope(0)),
    ],
)
def test_constraint_removes_its_parts_from_sibling_scopes(editor, request_text, constraint, protected):
    (unconstrained,) = editor.read(request_text)
    assert protected in unconstrained.scope
    assert editor.read(f"{request_text}, {constraint}")[0].scope == unconstrained.scope & ~protected


def test_prohibition_changes_no_pixel(editor, face):
    assert np.array_equal(editor.edit(face, "red hair, don't darken her skin"), editor.edit(face, "red hair"))
