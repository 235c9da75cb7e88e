"""The shipped weights doing real edits, judged by dlib's landmarks and by plain colour."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from seen import SHOWS, Seen

from facesmith import InputError, ManiCLIPEditor, ModelError
from facesmith.hub import BUNDLED, WEIGHTS_NAME


@pytest.mark.parametrize("text", SHOWS)
def test_an_edit_shows_and_keeps_the_rest(editor, face, scene, landmarker, text):
    edited = editor.edit(face, text)
    old, new = (Seen(landmarker, face, image) for image in (scene, edited))
    assert SHOWS[text](old, new)
    assert np.linalg.norm(new.identity - old.identity) < 0.5
    assert new.skin_change(old) < 3
    changed = (np.asarray(edited) != np.asarray(scene)).any(2)
    assert not changed[:, 540:].any() and not changed[:80].any()


def test_each_weight_moves_its_own_attribute(editor, face, scene, landmarker):
    old, both, smile = (
        Seen(landmarker, face, image)
        for image in (
            scene,
            editor.edit(face, "blond hair and a big smile"),
            editor.edit(face, {"blond hair": 0, "a big smile": 1}),
        )
    )
    assert SHOWS["blond hair"](old, both) and SHOWS["smiling"](old, both) and SHOWS["smiling"](old, smile)
    assert np.array_equal(smile.hair, old.hair)


def test_a_beard_that_was_given_can_be_shaved(editor, face, scene, landmarker):
    bearded = editor.edit(editor.edit(face, "make her a man"), "a full beard")
    man = editor.invert(bearded)

    def roughness(image):
        chin = man.frame.cut(np.asarray(image.convert("L")), 400)[320:350, 170:230].astype(float)
        return np.abs(np.diff(chin)).mean() / chin.mean()

    shaved, with_mustache = (editor.edit(man, text) for text in ("no beard", "no beard, but keep the mustache"))
    assert max(roughness(shaved), roughness(with_mustache)) < 0.6 * roughness(bearded)
    original, bare_lip, kept_lip = (
        man.frame.cut(np.asarray(x), 400)[262:272, 175:225].astype(int) for x in (bearded, shaved, with_mustache)
    )
    assert np.abs(kept_lip - original).mean() < 0.25 * np.abs(bare_lip - original).mean()
    old, new = (Seen(landmarker, face, image) for image in (scene, editor.edit(face, "no beard")))  # he has stubble
    assert np.linalg.norm(new.identity - old.identity) < 0.35
    bare = editor.sample(100, truncation=0.6)
    assert np.array_equal(editor.edit(bare, "no beard"), bare.image)


def test_glasses_that_were_given_can_be_taken_off(editor, face, scene, landmarker):
    wearing = editor.edit(face, "eyeglasses")
    old, new = (Seen(landmarker, face, image) for image in (wearing, editor.edit(wearing, "lose the specs")))
    assert new.bridge < 0.5 * old.bridge


def test_taking_off_what_is_not_worn_changes_nothing(editor, face, scene):
    assert np.array_equal(editor.edit(face, "remove the glasses and the hat"), scene)
    assert not np.array_equal(editor.edit(face, "no sunglasses, but eyeglasses"), scene)


@pytest.mark.parametrize("text", ["smiling", "surprised"])
def test_lips_that_open_keep_their_colour(editor, face, scene, landmarker, text):
    old, new = (Seen(landmarker, face, image) for image in (scene, editor.edit(face, text)))
    assert np.linalg.norm(new.lips - old.lips) < 8


def test_lipstick_survives_a_smile(editor, face, landmarker):
    closed, smiling = (Seen(landmarker, face, editor.edit(face, text)) for text in ("lipstick", "lipstick and a smile"))
    assert smiling.lips[1] > closed.lips[1] - 5


def test_strength_zero_is_the_photo_and_more_is_more(editor, face, scene):
    changes = [
        np.abs(np.asarray(editor.edit(face, "blond hair, smiling", strength=strength), int) - np.asarray(scene)).sum()
        for strength in (0, 0.02, 0.5, 1)
    ]
    assert 0 == changes[0] < changes[1] < 0.15 * changes[3] < changes[2] < changes[3]


def test_path_image_array_and_face_agree(editor, face, scene, scene_path):
    expected = np.asarray(editor.edit(face, "lipstick"))
    for photo in (scene_path, np.asarray(scene)):
        assert np.array_equal(editor.edit(photo, "lipstick"), expected)


def test_refinement_improves_the_inversion(editor, scene):
    def error(face):
        target = face.frame.cut(face.photo.pixels, 128) / 127.5 - 1
        return np.abs(editor.studio.renderer.preview(face.w[None])[0][0].permute(1, 2, 0).numpy() - target).mean()

    assert error(editor.invert(scene, steps=5)) < error(editor.invert(scene, steps=0)) < 0.25


def test_a_seed_names_a_face(editor):
    assert torch.equal(editor.sample(3).w, editor.sample(seed=3).w)
    assert not torch.equal(editor.sample(3).w, editor.sample(4).w)


def test_a_phrase_that_cannot_be_done_is_reported(editor, face):
    with pytest.warns(UserWarning, match="a red car"):
        editor.edit(face, "lipstick and a red car")


@pytest.mark.parametrize("strength", [float("nan"), float("inf"), 50, "1"])
def test_bad_strength(editor, face, strength):
    with pytest.raises(InputError, match="strength must be a number"):
        editor.edit(face, "smiling", strength=strength)


def test_save_and_load(editor, face, scene, tmp_path):
    editor.save_pretrained(tmp_path)
    loaded = ManiCLIPEditor.from_pretrained(tmp_path, device="cpu")
    text = "give him a broad smile"  # used by no other test: an embedding's last bits depend on its batch
    assert np.array_equal(loaded.edit(scene, text), editor.edit(face, text))


def test_a_missing_weight_or_a_later_format_is_an_error(tmp_path):
    shutil.copytree(BUNDLED, tmp_path, dirs_exist_ok=True)
    state = load_file(BUNDLED / "decoder" / WEIGHTS_NAME)
    del state["positions"]
    save_file(state, tmp_path / "decoder" / WEIGHTS_NAME)
    with pytest.raises(ModelError, match="positions"):
        ManiCLIPEditor.from_pretrained(tmp_path)
    (tmp_path / "reader/config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelError, match="format"):
        ManiCLIPEditor.from_pretrained(tmp_path)


def test_shipped_weights_are_fp16_and_within_75_mb():
    files = list(BUNDLED.rglob("*.safetensors"))
    assert sum(path.stat().st_size for path in files) < 75e6
    assert {x.dtype for path in files for x in load_file(path).values() if x.is_floating_point()} == {torch.float16}


def test_a_dtype_that_is_not_offered_is_refused():
    with pytest.raises(InputError, match="float32 or bfloat16, not int8"):
        ManiCLIPEditor.from_pretrained(dtype="int8")


def test_bfloat16_agrees_with_float32(editor, scene):
    halved = ManiCLIPEditor.from_pretrained(device="cpu", dtype=torch.bfloat16)
    phrases = editor.read("smiling")
    low, high = (np.asarray(e.apply(e.invert(scene, steps=0), phrases), int) for e in (halved, editor))
    assert 0 < np.abs(low - high).mean() < 0.25 * np.abs(high - np.asarray(scene)).mean()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_agrees_with_the_cpu(editor, face, scene):
    edited = ManiCLIPEditor.from_pretrained(device="cuda").edit(scene, "blond hair and a big smile")
    assert np.abs(np.asarray(edited, int) - np.asarray(editor.edit(face, "blond hair and a big smile"))).mean() < 1
