"""Planning of `facesmith edit` on a directory. A stub replaces the editor, so no model is loaded."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image

from facesmith import cli
from facesmith.photo.io import read_photo


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Run the command in `tmp_path`, and return the names of the photos that it edited."""
    edited = []

    def apply(paths, phrases, strength, notify):
        (path,) = paths
        edited.append(path.as_posix())
        photo = read_photo(path)
        return replace(photo, pixels=photo.pixels + len(phrases[0]) + round(10 * strength)).to_image()

    studio = SimpleNamespace(invert=lambda path: path, finder=SimpleNamespace(portraits=lambda path, *_: [path]))
    texts = SimpleNamespace(unload=list)
    stub = SimpleNamespace(read=lambda text, like: [text], texts=texts, studio=studio, apply=apply)
    monkeypatch.setattr(cli.Models, "editor", lambda _: stub)
    monkeypatch.chdir(tmp_path)

    def run_command(*options, source="in", text="smiling", output="out"):
        edited.clear()
        cli.main(["edit", source, text, "-o", output, *options])
        return sorted(edited)

    return run_command


@pytest.fixture
def create_photo(tmp_path):
    def create(name, color="gray"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), color).save(path)
        return path

    return create


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a beard", []),
        ("smiling", ["--strength", "0.5"]),
        ("smiling", ["--face", "all"]),
        ("smiling", ["--model", "m"]),
    ],
)
def test_rerun_skips_only_results_of_same_request(run, create_photo, text, options):
    create_photo("in/a.png")
    assert run() == ["in/a.png"]
    assert run() == []
    assert run(*options, text=text) == ["in/a.png"]
    assert run(*options, text=text) == []
    assert run(*options, "--overwrite", text=text) == ["in/a.png"]


def test_rerun_of_earlier_request_restores_its_result(run, create_photo, tmp_path):
    create_photo("in/a.png")
    run()
    expected = (tmp_path / "out/a.png").read_bytes()
    run(text="red hair")
    assert (tmp_path / "out/a.png").read_bytes() != expected
    run()
    assert (tmp_path / "out/a.png").read_bytes() == expected


def test_changed_input_or_weights_are_redone(run, create_photo, tmp_path):
    create_photo("in/a.png"), create_photo("in/b.png")
    (tmp_path / "model").mkdir()
    (weights := tmp_path / "model/weights.safetensors").touch()
    run("--model", "model")
    create_photo("in/b.png", "blue")
    assert run("--model", "model") == ["in/b.png"]
    os.utime(weights, (0, 0))
    assert run("--model", "model") == ["in/a.png", "in/b.png"]


def test_foreign_and_modified_outputs_need_overwrite(run, create_photo, tmp_path, capsys):
    create_photo("in/modified.png")
    run()
    create_photo("in/foreign.png"), create_photo("in/new.png")
    contents = {path: path.read_bytes() for path in map(create_photo, ["out/foreign.png", "out/modified.png"])}
    with pytest.raises(SystemExit, match="Edited 1 photos; 2 failed"):
        run(text="a beard")
    assert capsys.readouterr().err.count("--overwrite") == 2
    assert all(path.read_bytes() == content for path, content in contents.items())
    assert len(run("--overwrite")) == 3


def test_subdirectories_are_mirrored(run, create_photo, tmp_path):
    for name in ("in/2020/a.png", "in/2020/may/a.png", "in/.thumbnails/a.png", "elsewhere/a.png"):
        create_photo(name)
    (tmp_path / "in/2020/cycle").symlink_to(tmp_path / "in")
    (tmp_path / "in/linked").symlink_to(tmp_path / "elsewhere")
    run()
    written = sorted(path.relative_to(tmp_path / "out").as_posix() for path in (tmp_path / "out").rglob("*.png"))
    assert written == ["2020/a.png", "2020/may/a.png", "linked/a.png"]


def test_outputs_inside_source_are_not_inputs(run, create_photo):
    create_photo("in/a.png")
    assert run(output="in/first") == run("--overwrite", output="in/first") == run(output="in/second") == ["in/a.png"]


def test_mirrored_output_never_replaces_another_input(run, create_photo):
    create_photo("in/in/a.png", "blue")
    content = (path := create_photo("in/a.png")).read_bytes()
    with pytest.raises(SystemExit, match="Edited 1 photos; 1 failed"):
        run("--overwrite", output=".")
    assert path.read_bytes() == content


def test_mpo_is_edited_and_unsupported_files_are_counted(run, create_photo, tmp_path, capsys):
    create_photo("in/a.mpo")
    for name in ("b.dng", "c.DNG", "d.jp2"):
        (tmp_path / "in" / name).touch()
    assert run() == ["in/a.mpo"]
    assert "Ignoring 3 files of unsupported types: 2 .dng, 1 .jp2." in capsys.readouterr().err


@pytest.mark.parametrize(("source", "output"), [("in", "out"), ("in/a.png", "out/a.png")])
def test_rerun_removes_stale_temporary_directory(run, create_photo, source, output):
    create_photo("in/a.png")
    stale, unrelated = create_photo("out/.partial-1/a.png"), create_photo("out/.partial-2/other.png")
    run(source=source, output=output)
    assert not stale.parent.exists() and unrelated.exists()


@pytest.mark.parametrize("source", ["in", "in/a.png"])
def test_overlong_output_name_is_one_sentence(run, create_photo, source):
    create_photo("in/a.png")
    with pytest.raises(SystemExit, match="name too long"):
        run(source=source, output="x" * 300 + ".png")
