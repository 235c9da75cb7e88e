"""The papers' own networks: parity with their authors' code on seeded weights, and their use through our classes."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import foreign
import numpy as np
import pytest
import torch
from foreign import noise
from training_helpers import fit, launch_two, tiny_image_text

from facesmith import ManiCLIPEditor, ModelError, XploreGANTranslator, checkpoints
from facesmith.cli import main
from facesmith.evaluation.inception import Inception
from facesmith.generators import fetch
from facesmith.generators.rosinality import convert_stylegan2
from facesmith.generators.stylegan2 import StyleGAN2
from facesmith.inversion.e4e import E4E, convert_e4e
from facesmith.irse import convert_arcface
from facesmith.maniclip import train_decoder, train_reader
from facesmith.maniclip.official import convert_official

PARITY = json.loads((Path(__file__).parent / "data/parity.json").read_text())
IMAGE = noise("image", (1, 3, 256, 256)) / 2


def assert_parity(name, state, output):
    assert foreign.layout(state) == PARITY[name]["layout"]
    assert foreign.probe(output).tolist() == pytest.approx(PARITY[name]["output"], abs=1e-4)


@pytest.fixture(autouse=True)
def few_samples_of_w(monkeypatch):
    measure = StyleGAN2.measure_w
    monkeypatch.setattr(StyleGAN2, "measure_w", lambda self: measure(self, 1024))


@pytest.mark.parametrize(("size", "levels"), [(256, 7), (1024, 9)])
def test_stylegan2(size, levels):
    generator = convert_stylegan2(checkpoint := foreign.stylegan2(foreign.FFHQ_CHANNELS[:levels]))
    image = generator(generator.map(noise("z", (2 * levels, 512)))[None])
    assert_parity(f"stylegan2-{size}", checkpoint["g_ema"], image)


def test_stylegan2_batch_equals_single():
    generator, w = convert_stylegan2(foreign.stylegan2([8] * 6)), noise("w", (2, 12, 512))
    torch.testing.assert_close(generator(w)[1:], generator(w[1:]), atol=1e-4, rtol=0)


def test_e4e():
    checkpoint = foreign.e4e([8] * 4)
    assert_parity("e4e", checkpoints.under("encoder.", checkpoint["state_dict"]), convert_e4e(checkpoint)(IMAGE))


def test_arcface():
    assert_parity("arcface", checkpoint := foreign.arcface(), convert_arcface(checkpoint)(IMAGE))


def test_official_maniclip():
    decoder = convert_official(checkpoint := foreign.maniclip())
    assert_parity("maniclip", checkpoint["state_dict"], decoder(noise("w", (2, 512)), noise("text", (2, 512))))


def test_fid_inception(tmp_path):
    torch.save(foreign.inception(PARITY["inception"]["convolutions"]), tmp_path / "inception.pt")
    features = Inception(tmp_path / "inception.pt")(IMAGE)
    assert foreign.probe(features).tolist() == pytest.approx(PARITY["inception"]["output"], abs=1e-4)


def convert(checkpoint, folder, *options):
    torch.save(checkpoint, path := folder.with_suffix(".pt"))
    main(["convert", str(path), "-o", str(folder), *map(str, options)])
    return folder


class Runs:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def test_conversion_is_strict_and_runs_no_code(tmp_path):
    state = foreign.stylegan2([8] * 3)["g_ema"]
    for checkpoint, cause in [
        ({"g_ema": {name: x for name, x in state.items() if name != "convs.1.activate.bias"}}, "lacks 'convs.1.act"),
        ({"g_ema": {**state, "spare": torch.zeros(1)}}, "spare"),
        ({"g_ema": {**state, "conv1.activate.bias": torch.zeros(3)}}, "size mismatch"),
        ({"g_ema": Runs(tmp_path / "ran")}, "holds only weights"),
        ({"other": torch.zeros(1)}, "is no checkpoint of"),
        (foreign.maniclip(depth=1, hidden=8), "needs its --generator"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            convert(checkpoint, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out.pt"]


def test_one_option_switches_to_stylegan2_and_e4e(editor, scene, tmp_path, monkeypatch):
    files = {"ffhq.pt": foreign.stylegan2([8] * 9), "e4e_ffhq_encode.pt": foreign.e4e([8] * 9, width=16)}
    for name, checkpoint in files.items():
        torch.save(checkpoint, tmp_path / name)
    monkeypatch.setattr(checkpoints, "hf_hub_download", lambda repo, file, **_: tmp_path / Path(file).name)
    monkeypatch.setattr(checkpoints, "cache_folder", lambda: tmp_path / "cache")
    with pytest.raises(ModelError, match="checksum"):
        ManiCLIPEditor.from_pretrained(generator="stylegan2-ffhq-1024")
    digest = hashlib.sha256((tmp_path / "ffhq.pt").read_bytes()).hexdigest()
    monkeypatch.setattr(fetch, "STYLEGAN2", replace(fetch.STYLEGAN2, sha256=digest))

    ManiCLIPEditor.from_pretrained(generator="stylegan2-ffhq-1024").save_pretrained(tmp_path / "saved")
    assert not (tmp_path / "saved/generator").exists() and not (tmp_path / "saved/encoder").exists()
    main(["convert", str(tmp_path / "e4e_ffhq_encode.pt"), "-o", str(tmp_path / "converted")])
    named = ManiCLIPEditor.from_pretrained(tmp_path / "saved", device="cpu")
    converted = XploreGANTranslator.from_pretrained(generator=tmp_path / "converted", device="cpu")
    assert isinstance(named.studio.encoder, E4E) and isinstance(named.studio.renderer.generator, StyleGAN2)
    face = named.invert(scene)
    assert torch.equal(face.w, converted.invert(scene).w)
    assert named.apply(face, editor.read("eyeglasses")).size == converted.translate(face, 3).size == scene.size


def test_an_official_checkpoint_becomes_an_editor(editor, scene, tmp_path):
    torch.save(foreign.stylegan2([8] * 7), tmp_path / "ffhq_256.pt")
    checkpoint = foreign.maniclip(depth=1, hidden=8)
    checkpoint["state_dict"]["clip_model.logit_scale"] = torch.zeros(())
    folder = convert(checkpoint, tmp_path / "official", "--generator", tmp_path / "ffhq_256.pt")
    official, heard, text = ManiCLIPEditor.from_pretrained(folder, device="cpu"), [], noise("text", (1, 512))
    official.decoder._texts = lambda texts: heard.extend(texts) or text
    generator, face = official.studio.renderer.generator, official.sample(0)
    ((delta_w, _),) = official.change(face, editor.read("Smiling and a beard")).steps
    w = generator.map(torch.from_numpy(np.random.RandomState(0).standard_normal((1, 512))).float())
    as_official_code = generator.w_avg + 0.7 * (w + official.decoder(w, text)[0] - generator.w_avg)
    torch.testing.assert_close(face.w + delta_w, as_official_code, atol=1e-3, rtol=0)
    assert heard == ["smiling, a beard"] and official.invert(scene, steps=2).w.shape == (14, 512)
    with pytest.raises(ModelError, match="another shape of w"):
        ManiCLIPEditor.from_pretrained(generator=folder)


def test_the_paper_preset_trains_through_stylegan2_arcface_and_clip_in_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr(train_reader, "cache_folder", lambda: tmp_path / "facesmith")
    reading = replace(train_reader.PRESETS["test"], image_text=tiny_image_text("clip", tmp_path), output=tmp_path / "r")
    settings = {
        "generator": str(convert(foreign.stylegan2([8] * 7), tmp_path / "ffhq-256")),
        "identity": str(convert(foreign.arcface(16), tmp_path / "arcface")),
        "reader": fit(train_reader.ReaderTask, reading)[1],
        **{"encoder": None, "steps": 2, "batch_size": 2, "width": 16, "generated": 4, "variety": 1, "precision": "no"},
        "output": tmp_path / "editor",
    }
    launch_two("maniclip.py", *(f"--{name}={value}" for name, value in settings.items()), preset="paper")
    task, folder = fit(train_decoder.DecoderTask, replace(train_decoder.PRESETS["paper"], **settings))  # only resumes
    trained = ManiCLIPEditor.from_pretrained(folder, device="cpu")
    assert trained.studio.renderer.generator.resolution == 256 and trained.decoder.to_delta.any()
    assert "| identity | arcface |" in trained.card and str(tmp_path) not in trained.card
    (gradient,) = torch.autograd.grad(task.losses(task.model, 2)["identity"], task.model.to_delta)
    assert gradient.any()
