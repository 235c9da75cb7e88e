import numpy as np
import pytest
import torch

from facesmith import InputError


def test_predicted_delta_w_reproduces_the_sentence(editor, face, scene):
    delta_w = editor.predict_delta_w(face, "eyeglasses")
    assert delta_w.shape == face.w.shape
    original, expected, actual = (
        np.asarray(image, int) for image in (scene, editor.edit(face, "eyeglasses"), editor.edit(face, delta_w.numpy()))
    )
    is_frame = np.abs(expected - original).max(2) > 30
    assert np.abs(actual - expected)[is_frame].mean() < 0.5 * np.abs(original - expected)[is_frame].mean()


def test_invert_uses_given_w(editor, face, scene):
    assert torch.equal(editor.invert(scene, w=face.w[None] + 1).w, face.w + 1)


def test_invalid_latents_are_refused(editor, face, tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    (tmp_path / "damaged.safetensors").write_text("text")
    for latent, cause in [
        (torch.zeros(14, 512), r"shape \(18, 512\)"),
        (face.w * float("nan"), "NaN"),
        (np.zeros((18, 512), int), "floating-point"),
        (tmp_path / "w.pt", "must end in"),
        (tmp_path / "pickle.npy", "Could not read pickle.npy"),
        (tmp_path / "damaged.safetensors", "Could not read damaged"),
    ]:
        with pytest.raises(InputError, match=cause):
            editor.edit(face, latent)
