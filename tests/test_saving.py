"""`save_pretrained` is all or nothing and changes only its own files."""

import errno
import os
import shutil
import stat
import sys
from itertools import count
from pathlib import Path

import pytest
import torch

from facesmith import InputError, ManiCLIPEditor, ModelError, XploreGANTranslator
from facesmith.files import atomic
from facesmith.maniclip import train_reader

FORMAT_1 = Path(__file__).parent / "data/format-1"
MODEL_CLASSES = {"editor": ManiCLIPEditor, "translator": XploreGANTranslator}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses resource limits, the umask or /proc")


def read_tree(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def modified_models():
    """Models whose parser and encoder differ from those in `FORMAT_1`."""
    models = {kind: cls.from_pretrained(FORMAT_1 / kind, device="cpu") for kind, cls in MODEL_CLASSES.items()}
    for model in models.values():
        model.studio.parser.to_parts.bias.fill_(7)
        model.studio.encoder.to_w.bias.fill_(7)
    return models


@pytest.mark.parametrize("kind", MODEL_CLASSES)
def test_interrupt_at_any_rename_leaves_directory_unchanged(kind, modified_models, tmp_path, monkeypatch):
    directory = shutil.copytree(FORMAT_1 / kind, tmp_path / "model")
    (directory / "parser/notes.txt").write_text("notes")
    expected, replace = read_tree(directory), Path.replace

    def replace_then_interrupt(source, destination):
        replace(source, destination)
        is_visible = not any(part.startswith(".partial") for part in destination.relative_to(directory).parts)
        if is_visible and next(rename_counter) == interrupt_index:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", replace_then_interrupt)
    for interrupt_index in count():  # noqa: B007
        rename_counter = count()
        try:
            modified_models[kind].save_pretrained(directory)
            break
        except KeyboardInterrupt:
            assert read_tree(directory) == expected
    assert interrupt_index > 10 and (directory / "parser/notes.txt").read_text() == "notes"
    assert MODEL_CLASSES[kind].from_pretrained(directory).studio.parser.to_parts.bias[0] == 7


@pytest.mark.parametrize("kind", MODEL_CLASSES)
def test_state_left_by_a_kill_between_renames_does_not_load(kind, modified_models, tmp_path, monkeypatch):
    directory, replace, snapshots = shutil.copytree(FORMAT_1 / kind, tmp_path / "model"), Path.replace, []

    def snapshot_then_replace(source, destination):
        if not any(part.startswith(".partial") for part in destination.relative_to(directory).parts):
            snapshots.append(shutil.copytree(directory, tmp_path / f"killed-{len(snapshots)}"))
        replace(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_then_replace)
        modified_models[kind].save_pretrained(directory)
    assert len(snapshots) > 10
    for snapshot in snapshots:
        with pytest.raises(ModelError, match="missing"):
            MODEL_CLASSES[kind].from_pretrained(snapshot)
        modified_models[kind].save_pretrained(snapshot)
        assert read_tree(directory).items() <= read_tree(snapshot).items()


@linux_only
def test_file_size_limit_raises_input_error_and_changes_nothing(modified_models, tmp_path):
    import resource

    shutil.copytree(FORMAT_1 / "editor", tmp_path / "existing")
    expected, limits = read_tree(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, expected.values())) - 1000, limits[1]))
    try:
        for name in ("existing", "new"):
            with pytest.raises(InputError, match="File too large"):
                modified_models["editor"].save_pretrained(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_tree(tmp_path) == expected and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("existing", "kind"), [("editor", "translator"), ("translator", "editor"), ("editor/encoder", "editor")]
)
def test_save_does_not_alter_another_model(existing, kind, modified_models, tmp_path):
    shutil.copytree(FORMAT_1 / existing, tmp_path.joinpath(*existing.split("/")[1:]), dirs_exist_ok=True)
    expected = read_tree(tmp_path)
    with pytest.raises(InputError, match="another model"):
        modified_models[kind].save_pretrained(tmp_path)
    assert read_tree(tmp_path) == expected


def test_models_with_identical_shared_networks_can_use_one_directory(modified_models, tmp_path):
    for model in modified_models.values():
        model.save_pretrained(tmp_path)
    for model_class in MODEL_CLASSES.values():
        assert model_class.from_pretrained(tmp_path).studio.parser.to_parts.bias[0] == 7


@linux_only
def test_saved_files_follow_the_umask(modified_models, tmp_path):
    previous_umask = os.umask(0o002)
    try:
        modified_models["editor"].save_pretrained(tmp_path / "model")
    finally:
        os.umask(previous_umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o664, 0o775}


@linux_only
def test_text_cache_is_not_memory_mapped_when_it_is_replaced(tmp_path, monkeypatch):
    class TextTower(torch.nn.Module):
        def __init__(self, name):
            super().__init__()

        def forward(self, texts):
            assert str(tmp_path) not in Path("/proc/self/maps").read_text()
            return torch.tensor([[float(len(text))] for text in texts])

    monkeypatch.setattr(train_reader, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(train_reader, "TextTower", TextTower)
    for texts, expected in ((["a"], [[1]]), (["a", "bb"], [[1], [2]])):
        assert (
            train_reader.embed_texts("", texts, train_reader.PRESETS["test"], torch.device("cpu")).tolist() == expected
        )


def test_atomic_follows_the_windows_rules_for_rename_and_acl(tmp_path, monkeypatch):
    replace = Path.replace

    def replace_as_windows(source, destination):
        if destination.is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_as_windows)
    (output_directory := tmp_path / "output").mkdir()
    with atomic(output_directory) as scratch:
        scratch.mkdir()
        (scratch / "result.txt").write_text("result")
        assert scratch.parent.stat().st_mode == output_directory.stat().st_mode  # mode 0o700 sets an owner-only ACL
    assert read_tree(tmp_path) == {Path("output/result.txt"): b"result"}
