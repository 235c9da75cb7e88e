"""The app's endpoints through gradio_client, and an exported Space in a process of its own."""

import gc
import os
import re
import subprocess
import sys
import time
import weakref
from pathlib import Path

import httpx
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image
from training_helpers import free_port

from facesmith.cards import bundled_card
from facesmith.export import export
from facesmith.ui import app as ui
from facesmith.ui.visit import Visit

# Like ZeroGPU's decorator, this one runs each call in a forked process, from which only its result comes back.
SPACES = """
import functools, multiprocessing, pathlib

def GPU(work):
    @functools.wraps(work)
    def forked(*arguments):
        def run():
            __import__("torch").set_num_threads(1)
            __import__("cv2").setNumThreads(0)
            pathlib.Path("lent").touch()
            results.put(work(*arguments))
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        context.Process(target=run).start()
        return results.get(timeout=120)
    return forked
"""


@pytest.fixture(scope="module")
def app(editor, translator):
    app = ui.serve(editor, translator, block=False)
    yield app
    app.close()


@pytest.fixture(scope="module")
def client(app):
    return Client(app.local_url, verbose=False, analytics_enabled=False)


def test_the_named_endpoints(client, editor, translator, face, scene_path):
    assert set(client.view_api(return_format="dict")["named_endpoints"]) == {"/edit", "/translate", "/clusters"}
    path, notes = client.predict(handle_file(scene_path), text="red hair", strength=0.7, api_name="/edit")
    assert np.array_equal(Image.open(path), editor.edit(face, "red hair", strength=0.7))
    assert notes == ['"red hair" → red hair'] and b"compositeWithTrainedAlgorithmicMedia" in Path(path).read_bytes()
    path, _ = client.predict(handle_file(scene_path), [15, 3], "network", face="all", api_name="/translate")
    assert np.array_equal(Image.open(path), translator.translate(face, [15, 3], method="network"))


def test_bad_calls_get_a_sentence(client, scene_path, tmp_path):
    for arguments, cause in [
        (["x" * 501], "limit is 500"),
        (["bangs", 9], "strength"),
        (["bangs", 1, "me"], "face in"),
    ]:
        with pytest.raises(AppError, match=cause):
            client.predict(handle_file(scene_path), *arguments, api_name="/edit")
    (tmp_path / "large.jpg").write_bytes(bytes(61 * 2**20))
    with pytest.raises(ValueError, match="exceeds the maximum file size"):
        client.predict(handle_file(tmp_path / "large.jpg"), "bangs", api_name="/edit")


def test_face_none_means_the_default(client, scene, scene_path):
    path, _ = client.predict(handle_file(scene_path), 3, "network", face=None, api_name="/translate")
    assert Image.open(path).size == scene.size


def test_api_errors_are_plain_text(client, scene_path):
    with pytest.raises(AppError, match="no method 'a&b'"):
        client.predict(handle_file(scene_path), 3, "a&b", api_name="/translate")


@pytest.mark.parametrize(
    ("arguments", "cause"), [([None, 1], "text"), (["bangs", None], "strength"), (["bangs", 1], "photo must be")]
)
def test_missing_arguments_name_the_cause(client, arguments, cause):
    with pytest.raises(AppError, match=cause):
        client.predict(None, *arguments, api_name="/edit")


def test_api_clients_do_not_evict_a_tab(app):
    app.state_holder["tab"]
    for index in range(20):
        response = httpx.post(
            f"{app.local_url}gradio_api/queue/join", json={"data": [], "fn_index": 2, "session_hash": f"api{index}"}
        )
        assert response.is_success
        httpx.get(f"{app.local_url}gradio_api/queue/data", params={"session_hash": f"api{index}"}, timeout=60)
    assert "api19" in app.state_holder and "tab" in app.state_holder


def test_a_file_of_the_server_that_was_not_uploaded_is_refused(app, scene_path):
    for extra in ({}, {"meta": {"_type": "gradio.FileData"}}):
        call = f"{app.local_url}gradio_api/call/edit"
        started = httpx.post(call, json={"data": [{"path": str(scene_path), **extra}, "bangs", 1, "0"]})
        assert "event: error" in httpx.get(f"{call}/{started.json()['event_id']}", timeout=60).text


def test_uploads_and_results_expire(editor, translator, scene_path, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(cache := tmp_path / "cache"))
    monkeypatch.setattr(ui, "_LIFETIME", 6)
    app = ui.serve(editor, translator, block=False)
    try:
        client = Client(app.local_url, verbose=False, analytics_enabled=False, download_files=tmp_path)
        client.predict(handle_file(scene_path), "lipstick", api_name="/edit")
        assert list(cache.rglob("facesmith.png"))
        (prepare,) = {fn.fn for fn in app.fns.values() if fn.name == "prepare"}
        prepare(visit := Visit(), str(scene_path))
        photo_reference = weakref.ref(visit.faces[0].photo)
        deadline = time.monotonic() + 60
        while list(cache.rglob("*.png")) or photo_reference() is not None:
            assert time.monotonic() < deadline
            time.sleep(0.5)
            gc.collect()
    finally:
        app.close()


@pytest.mark.parametrize("zero_gpu", ["", "true"], ids=["cpu", "zero-gpu"])
def test_an_exported_space_runs_its_card(editor, translator, scene, tmp_path, monkeypatch, zero_gpu):
    export(editor, translator, tmp_path / "out")
    (space := tmp_path / "out/space").joinpath("spaces.py").write_text(SPACES)
    with (space / "facesmith/__init__.py").open("a") as package:  # the copy runs, not the installed package
        package.write("\nopen('own-copy', 'w').close()\n")
    port = free_port()
    cache = tmp_path / "cache"
    (cache / "facesmith-killed").mkdir(parents=True)
    for name in ("facesmith-killed.lock", "facesmith-killed/me.jpg", "other-app.png"):
        (cache / name).touch()
    environment = {
        **os.environ,
        "GRADIO_TEMP_DIR": str(cache),
        "GRADIO_SERVER_PORT": str(port),
        "SPACES_ZERO_GPU": zero_gpu,
    }
    server = subprocess.Popen([sys.executable, "-u", "app.py"], cwd=space, env=environment, stdout=subprocess.PIPE)
    try:
        assert any(b"Running on" in line for line in server.stdout)
        monkeypatch.chdir(tmp_path)
        scene.save("me.jpg")
        snippet = re.search(r"```python\n(.*?)```", bundled_card("space"), re.DOTALL)[1].replace("7860", str(port))
        exec(snippet, names := {})
        assert len(list(cache.rglob("me.jpg"))) == 1
        server.terminate()
        server.communicate(timeout=60)
        assert [path.name for path in cache.rglob("*") if path.is_file()] == ["other-app.png"]
    finally:
        server.kill()
        server.wait()
    assert Image.open(names["path"]).size == scene.size and len(names["clusters"]) == len(translator.clusters)
    assert (space / "own-copy").exists() and (space / "lent").exists() == bool(zero_gpu)
