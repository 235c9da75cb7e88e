"""Every training script on tiny models and a few generated faces."""

import json
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import datasets
import numpy as np
import pytest
import torch
import transformers
from accelerate.state import AcceleratorState
from huggingface_hub import ModelCard
from PIL import Image
from safetensors.torch import save_file
from training_helpers import fit, launch_two, tiny_image_text

from facesmith import FacesmithError, InputError, ManiCLIPEditor
from facesmith.generators.preview import PreviewHead
from facesmith.hub import BUNDLED
from facesmith.image_text import ImageTower, TextTower
from facesmith.inversion.encoder import Encoder
from facesmith.maniclip import train_decoder, train_reader
from facesmith.models.compositor import Compositor
from facesmith.photo.parser import FaceParser, Part
from facesmith.training import encoder, loop, parser, preview
from facesmith.training.compositor import task as compositor
from facesmith.training.muon import Muon


@pytest.fixture(scope="module")
def data(editor, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("data"), []
    for seed in range(3):
        image = editor.sample(seed).image.resize((224, 224))
        parts = editor.studio.finder.parse(np.asarray(image))[0].argmax(2)
        rows.append(
            {"image": image, "mask": Image.fromarray(np.searchsorted(parser.CELEBAMASK_PARTS, parts).astype(np.uint8))}
        )
    datasets.Dataset.from_list(rows).to_parquet(folder / "train.parquet")
    return str(folder)


KILLED_WHILE_SAVING = """
import os, signal
from facesmith.training import launch, loop, parser
write = loop.write_versioned
loop.write_versioned = lambda path, x: os.kill(os.getpid(), signal.SIGKILL) if x["step"] == 4 else write(path, x)
launch.launch(parser.ParserTask, parser.PRESETS)
"""


def test_a_killed_run_resumes_exactly(data, tmp_path):
    config = replace(parser.PRESETS["test"], data=data, output=tmp_path / "whole")
    whole, _ = fit(parser.ParserTask, config)
    config = replace(config, output=tmp_path / "resumed")
    flags = ["--preset", "test", "--data", data, "--output", config.output]
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *flags], check=False).returncode == -9
    assert [path.name for path in config.output.glob("checkpoint-*")] == ["checkpoint-00000002"]
    assert list(config.output.glob(".partial-*"))
    with pytest.raises(InputError, match="another learning_rate"):
        fit(parser.ParserTask, replace(config, learning_rate=1))
    resumed, folder = fit(parser.ParserTask, config)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert FaceParser.from_pretrained(folder).config.width == 8
    assert not list(config.output.glob(".partial-*"))
    assert "| steps done | 4 |" in ModelCard.load(folder / "README.md").text
    assert list(config.output.glob("samples/*.png")) and list(config.output.glob("logs/events*"))


def test_a_non_finite_loss_stops_the_run(data, tmp_path):
    class Broken(parser.ParserTask):
        def losses(self, model, step):
            return {name: term * float("nan") for name, term in super().losses(model, step).items()}

    with pytest.raises(FacesmithError, match=r"step 0.*not finite"):
        fit(Broken, replace(parser.PRESETS["test"], data=data, output=tmp_path))
    assert not (tmp_path / "model").exists()


def test_a_run_resumes_after_its_group_of_weights_has_grown():
    recorded = "{'face': 0.05}"
    assert loop._agrees(recorded, "{'goals': 0.0, 'face': 0.05}") and not loop._agrees(recorded, "{'face': 0.055}")


def test_two_processes(data, tmp_path):
    launch_two("parser.py", "--data", data, "--output", tmp_path, "--steps", 2)
    assert json.loads((tmp_path / "checkpoint-00000002/progress.json").read_text())["step"] == 2


@pytest.fixture(scope="module")
def tiny_vgg(tmp_path_factory):
    directory, state, generator = tmp_path_factory.mktemp("vgg"), {}, torch.Generator().manual_seed(0)
    for index in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21):
        state[f"features.{index}.weight"] = torch.randn(4, 4 if index else 3, 3, 3, generator=generator) / 3
        state[f"features.{index}.bias"] = torch.full((4,), 0.1)
    save_file(state, directory / "model.safetensors")
    return str(directory)


def test_masks_may_hold_class_numbers_or_colors():
    classes = np.arange(361, dtype=np.uint8).reshape(19, 19) % 19
    colors = Image.fromarray(parser.CELEBAMASK_COLORS[classes].astype(np.uint8))
    for mask in (Image.fromarray(classes), Image.fromarray(classes).convert("RGB"), colors):
        assert np.array_equal(parser.read_parts(mask, 19), parser.CELEBAMASK_PARTS[classes])
    assert parser.read_parts(Image.new("RGB", (4, 4), (204, 0, 0)), 4).max() == Part.SKIN


def test_processes_wait_hours_for_the_caches(tmp_path):
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = loop.start(replace(parser.PRESETS["test"], output=tmp_path))
    assert accelerator.init_handler.timeout.total_seconds() > 12 * 3600


def test_training_imports_without_private_torch_functions():
    code = "import torch; del torch.cpu._is_avx512_bf16_supported; import facesmith.training.loop"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_muon_orthogonalizes_matrices_and_resumes_exactly():
    def run_steps(layer, optimizer, seeds):
        for seed in seeds:
            layer(torch.randn(4, 32, 8, 8, generator=torch.manual_seed(seed))).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    layer = torch.nn.Conv2d(32, 32, 3)
    initial, optimizer = deepcopy(layer), Muon(layer.parameters(), lr=0.01, weight_decay=0, fused=True)
    run_steps(layer, optimizer, [0])
    singular_values = torch.linalg.svdvals((layer.weight - initial.weight).flatten(1))
    assert singular_values.max() < 2 * singular_values.min() and not torch.equal(layer.bias, initial.bias)
    resumed = deepcopy(layer)
    (resumed_optimizer := Muon(resumed.parameters(), fused=True)).load_state_dict(deepcopy(optimizer.state_dict()))
    run_steps(layer, optimizer, [1, 2])
    run_steps(resumed, resumed_optimizer, [1, 2])
    torch.testing.assert_close(resumed.state_dict(), layer.state_dict(), atol=0, rtol=0)


def test_every_compositor_loss_trains_only_its_own_network(data, tiny_vgg, editor, tmp_path, monkeypatch):
    monkeypatch.setattr(compositor, "TextTower", lambda _: editor.texts)
    config = replace(compositor.PRESETS["test"], data=(data,), vgg=tiny_vgg, output=tmp_path)
    task, directory = fit(compositor.CompositorTask, config)
    assert Compositor.from_pretrained(directory).to_fields.weight.any()
    assert (directory / compositor.DISCRIMINATOR_NAME).exists()
    heads = task.model.compositor.to_fields.weight, task.model.discriminator.heads[0].weight
    for name, term in task.losses(task.model, step=1).items():
        gradients = torch.autograd.grad(term, heads, retain_graph=True, materialize_grads=True)
        assert [bool(x.isfinite().all() and x.any()) for x in gradients] == [
            name != "discriminator",
            name == "discriminator",
        ], name


def test_preview_and_encoder(data, tiny_vgg, tmp_path):
    _, folder = fit(preview.PreviewTask, replace(preview.PRESETS["test"], output=tmp_path / "preview"))
    assert PreviewHead.from_pretrained(folder).style[1].weight.any()
    config = replace(encoder.PRESETS["test"], data=(data,), preview=folder, vgg=tiny_vgg, output=tmp_path / "encoder")
    assert Encoder.from_pretrained(fit(encoder.EncoderTask, config)[1])(torch.ones(1, 3, 128, 128)).any()


@pytest.mark.parametrize("kind", ["siglip", "clip"])
def test_reader_and_decoder_give_an_editor(kind, data, face, tmp_path, monkeypatch):
    monkeypatch.setattr(train_reader, "cache_folder", lambda: tmp_path)
    tower = tiny_image_text(kind, tmp_path)
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 8], depths=[1, 1, 1])
    transformers.ResNetModel(resnet).save_pretrained(tmp_path / "resnet")
    assert TextTower(tower)(["a", "b c"]).shape == ImageTower(tower)(torch.zeros(2, 3, 40, 40)).shape

    _, reader = fit(
        train_reader.ReaderTask, replace(train_reader.PRESETS["test"], image_text=tower, output=tmp_path / "reader")
    )
    config = replace(
        train_decoder.PRESETS["test"], reader=reader, identity=str(tmp_path / "resnet"), output=tmp_path / "editor"
    )
    if kind == "clip":  # the paper's recipe
        config = replace(config, weights=train_decoder.LossWeights(), warm_steps=0, steps=2, removals=0)
    task, folder = fit(train_decoder.DecoderTask, replace(config, data=(data,), inverted=2))
    trained = ManiCLIPEditor.from_pretrained(folder, device="cpu")
    assert trained.reader.config.image_text == tower and trained.decoder.to_delta.any()

    further = replace(task.config, start_from=folder / "decoder", width=32)
    assert torch.equal(train_decoder.DecoderTask(further, task.device).model.to_delta, trained.decoder.to_delta)
    with pytest.raises(InputError, match="made for other attributes, text model"):
        train_decoder.DecoderTask(replace(further, start_from=BUNDLED / "decoder"), task.device)

    task.config = replace(task.config, weights=train_decoder.PRESETS["cpu"].weights)
    task.goals.by_colour[:] = False
    for name, term in task.losses(task.model, step=config.steps).items():
        (gradient,) = torch.autograd.grad(term, task.model.to_delta, retain_graph=True)
        assert gradient.isfinite().all() and gradient.any(), name
