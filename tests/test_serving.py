"""What the server keeps in memory and on disk, and which work it leaves to ZeroGPU's workers."""

import copy
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from facesmith import image_text
from facesmith.inversion.parts import Parts
from facesmith.photo.io import Photo
from facesmith.ui import space
from facesmith.ui.photo_actions import PhotoActions
from facesmith.ui.retention import PhotoRetention
from facesmith.ui.upload_cache import claim_upload_cache
from facesmith.ui.visit import Visit

FORMAT_1 = Path(__file__).parent / "data/format-1"


def test_released_photo_keeps_its_chosen_face_and_text_edit(editor, group, tmp_path):
    group.save(path := str(tmp_path / "group.png"))
    actions, visit = PhotoActions(editor.studio, PhotoRetention(capacity=1, lifetime_seconds=3600)), Visit()
    actions.choose(visit, path, SimpleNamespace(index=1))
    visit.phrases = phrases = editor.read("smiling")
    actions.retention.register(Visit())
    assert not visit.faces and not visit.drafts
    assert [face.frame for face in actions.faces(visit, path)] == [visit.frames[1]] and visit.phrases is phrases


def test_upload_cache_of_a_running_server_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    claim_upload_cache()
    (first_cache := Path(os.environ["GRADIO_TEMP_DIR"])).mkdir()
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    claim_upload_cache()
    assert first_cache.exists() and os.environ["GRADIO_TEMP_DIR"] not in (str(first_cache), str(tmp_path))


def test_zero_gpu_server_loads_all_models_at_start_and_runs_no_autograd(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1 / "editor", tmp_path / "maniclip")
    shutil.copytree(FORMAT_1 / "translator", tmp_path / "xploregan")
    served, processes, autograd_processes, compute_gradients = [], ["server"], [], torch.autograd.grad

    def zero_gpu(function):
        def run_in_worker(*arguments):
            processes.append("worker")
            result = function(*copy.deepcopy(arguments))
            processes.pop()
            return result

        return run_in_worker

    def record_autograd(*arguments):
        autograd_processes.append(processes[-1])
        return compute_gradients(*arguments)

    class TextTower(torch.nn.Module):
        def __init__(self, *_):
            super().__init__()

        def forward(self, texts, unit):
            return torch.zeros(len(texts), 768)

    monkeypatch.setattr(torch.autograd, "grad", record_autograd)
    monkeypatch.setattr(image_text, "TextTower", TextTower)
    monkeypatch.setattr(space, "serve", lambda *models, api: served.extend([*models, api]))
    space.serve_space(tmp_path, zero_gpu)
    editor, translator, api = served

    portrait = editor.studio.finder.aligned(Photo(np.full((224, 224, 3), 128, np.uint8)))
    faces = [model.studio.invert(portrait) for model in (editor, translator)]
    assert set(autograd_processes) == {"worker"}

    monkeypatch.delattr(image_text, "TextTower")
    monkeypatch.delattr(Parts, "load")
    assert api.editor.texts(["smiling"]).shape == (1, 768)
    torch.testing.assert_close(faces[1].w, api.translator.studio.invert(portrait).w.cpu())
