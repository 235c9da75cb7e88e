import numpy as np
import pytest

from facesmith import InputError
from facesmith.photo.frame import Frame
from facesmith.photo.io import Photo
from facesmith.pipelines.selection import parse_request
from facesmith.ui.photo_actions import PhotoActions
from facesmith.ui.retention import PhotoRetention
from facesmith.ui.text_actions import TextActions
from facesmith.ui.visit import Visit


def choose_positions(text, positions=(50, 90, 10)):
    frames = [Frame(complex(x, 5), 10) for x in positions]
    chosen = parse_request(text)[1].choose_frames(frames, Photo(np.zeros((10, 100, 3), np.uint8)), lambda _: None)
    return [frame.centre.real for frame in chosen]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("make the guy on the left smile", [10]),
        ("add glasses to The Rightmost woman", [90]),
        ("the third from the right: bangs", [10]),
        ("the 2nd person from the left smiling", [50]),
        ("the man in the middle older, keep everyone else unchanged", [50]),
        ("make everyone smile but keep the glasses", [50, 90, 10]),
    ],
)
def test_words_choose_faces(text, expected):
    assert choose_positions(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("the man in the red shirt should smile", "cannot choose"),
        ("everyone except the bride smiling", "cannot choose"),
        ("the second woman on the left smiling", "cannot choose"),
        ("the man next to the woman on the left smiling", "cannot choose"),
        ("smile, leave the man on the left alone", "cannot choose"),
        ("the fourth from the left smiling", "matches no face"),
        ("make both of them smile", "matches no face"),
        ("left face smiling, right face sad", "one after the other"),
    ],
)
def test_unresolvable_words_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        choose_positions(text)


def test_single_face_matches_description_but_not_opposite_side():
    assert choose_positions("the man in the red shirt should smile", [90]) == [90]
    with pytest.raises(InputError, match="matches no face"):
        choose_positions("the man on the left smiling", [90])


@pytest.mark.parametrize("text", ["a mole on the left cheek", "make the woman smile", "the same black woman smiling"])
def test_other_words_choose_nothing(text):
    assert parse_request(text) == ([(text, 1)], None)


def test_editor_and_app_edit_the_named_face(editor, group, tmp_path):
    text = "give the man on the left red hair"
    changed = (np.asarray(editor.edit(group, text)) != np.asarray(group)).any(2)
    assert changed[:, :300].any() and not changed[:, 400:].any()
    with pytest.raises(InputError, match="use one of them"):
        editor.edit(group, text, face="all")
    group.save(path := str(tmp_path / "group.png"))
    visit, photos = Visit(), PhotoActions(editor.studio, PhotoRetention(capacity=1, lifetime_seconds=3600))
    *_, gallery = TextActions(photos, editor).edit(visit, path, text)
    assert visit.chosen_frames == [visit.frames[1]] and "face 1" in gallery["label"]
    with pytest.raises(InputError, match="other faces"):
        editor.edit(visit.faces, "give the man on the right red hair")
