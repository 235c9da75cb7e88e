import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from facesmith import ManiCLIPEditor
from facesmith.cli import main
from facesmith.edit_options import EditOptions
from facesmith.pipelines.latents import save_latent

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run(editor, monkeypatch):
    monkeypatch.setattr(ManiCLIPEditor, "from_pretrained", lambda *_, **__: editor)
    return lambda *arguments: main(["edit", *map(str, arguments)])


def test_edit_writes_what_python_returns(run, editor, face, scene_path, tmp_path, capsys):
    run(scene_path, "Red hair, a blue car", "-o", tmp_path / "out.png", "--strength", "0.8")
    assert np.array_equal(Image.open(tmp_path / "out.png"), editor.edit(face, "red hair", strength=0.8))
    assert '"a blue car" → not something' in capsys.readouterr().err


def test_bad_input_gets_one_sentence_and_no_file(run, scene_path, tmp_path):
    Image.new("RGB", (200, 200)).save(tmp_path / "blank.png")
    (tmp_path / "text.jpg").write_text("not a picture")
    (tmp_path / "taken.png").write_text("precious")
    for photo, text, output, cause in [
        (tmp_path / "blank.png", "smiling", "out.png", "No face was found in blank.png"),
        (tmp_path / "text.jpg", "smiling", "out.png", "Could not read text.jpg"),
        (scene_path, " ", "out.png", "text is empty"),
        (scene_path, "smiling", "out.txt", "end its name in"),
        (scene_path, "smiling", "taken.png", "exists"),
        (tmp_path / "blank.png", "smiling", "blank.png", "is the input"),
    ]:
        with pytest.raises(SystemExit, match=cause) as stopped:
            run(photo, text, "-o", tmp_path / output)
        assert "\n" not in stopped.value.code
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blank.png", "taken.png", "text.jpg"]
    assert (tmp_path / "taken.png").read_text() == "precious"


def test_a_folder_goes_past_a_bad_file_and_continues_later(run, scene_path, tmp_path, capsys):
    (photos := tmp_path / "in").mkdir()
    (photos / "a.jpg").touch()
    shutil.copy(scene_path, photos / "b.png")
    with pytest.raises(SystemExit, match="Edited 1 photos; 1 failed"):
        run(photos, "lipstick", "-o", tmp_path / "out")
    assert "a.jpg" in capsys.readouterr().err
    written = (tmp_path / "out/b.png").stat().st_mtime_ns
    shutil.copy(scene_path, photos / "a.jpg")
    run(photos, "lipstick", "-o", tmp_path / "out")
    assert (tmp_path / "out/a.jpg").exists()
    assert (tmp_path / "out/b.png").stat().st_mtime_ns == written


def test_sheet_has_one_row_per_sentence_and_one_column_per_strength(run, scene_path, tmp_path):
    run(scene_path, "red hair", "-o", tmp_path / "sheet.png", "--compare", "coral lips", "--strengths", "0", "1")
    cells = np.asarray(Image.open(tmp_path / "sheet.png")).reshape(2, 540, 3, 512, 3).swapaxes(1, 2)
    images, labels = cells[:, :, 28:], cells[:, :, :28]
    assert np.array_equal(images[:, 0], images[:, 1])
    assert len({image.tobytes() for image in (images[0, 0], *images[:, 2])}) == 3
    assert len({label.tobytes() for row in labels for label in row}) == 5


def test_latent_files_round_trip_and_determine_directory_results(run, face, scene_path, tmp_path):
    w_path, delta_path, output = tmp_path / "w.safetensors", tmp_path / "delta.npy", tmp_path / "out.png"
    save_latent("w", face.w, w_path)
    run(
        scene_path,
        "lipstick",
        "-o",
        output,
        "--w",
        w_path,
        "--save-w",
        tmp_path / "w.npy",
        "--save-delta-w",
        delta_path,
    )
    assert np.array_equal(np.load(tmp_path / "w.npy"), face.w) and np.load(delta_path).any()

    def get_identity(text, like=None):
        return EditOptions([text], [1], False, 0, like, None, None, None).get_identity()

    before = get_identity(str(delta_path)), get_identity("hair colour", output)
    np.save(delta_path, 2 * np.load(delta_path))
    shutil.copy(scene_path, output)
    assert get_identity(str(delta_path)) != before[0] and get_identity("hair colour", output) != before[1]
    for arguments, cause in [
        ([tmp_path, "smiling", "-o", tmp_path / "all", "--w", w_path], "not to a folder"),
        ([scene_path, "smiling", "-o", tmp_path / "a.png", "--save-w", w_path], "exists"),
        ([scene_path, "hair colour", "-o", output, "--like", output, "--overwrite"], "is an input"),
    ]:
        with pytest.raises(SystemExit, match=cause):
            run(*arguments)


def python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False, **options)


def test_help_needs_no_torch_and_editing_no_training_code():
    done = python(
        "import sys, facesmith.cli, facesmith.edit_options\n"
        "assert 'torch' not in sys.modules\n"
        "from facesmith import ManiCLIPEditor, XploreGANTranslator\n"
        "print([m for m in sys.modules if m.startswith('facesmith') and 'train' in m or m == 'datasets'])"
    )
    assert done.stdout == "[]\n", done.stderr


def test_no_network_for_the_text_model_is_one_sentence(editor, scene_path, tmp_path):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = python(
        f"from facesmith.cli import main; main(['edit', r'{scene_path}', 'smiling', '-o', 'a.png'])",
        env=offline,
        cwd=tmp_path,
    )
    assert done.returncode == 1
    assert "network connection" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "a.png").exists()


def test_the_wheel_edits_offline_from_outside_the_checkout(editor, face, scene_path, tmp_path):
    expected = np.asarray(editor.edit(face, "red hair"), int)
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path / "site", ROOT], check=True
    )
    code = (
        "import facesmith.cli; print(facesmith.__file__)\n"
        f"facesmith.cli.main(['edit', r'{scene_path}', 'red hair', '-o', 'a.png', '--device', 'cpu'])"
    )
    done = python(code, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1"})
    assert done.stdout.startswith(str(tmp_path / "site")), done.stderr
    assert np.abs(np.asarray(Image.open(tmp_path / "a.png")) - expected).mean() < 0.05
