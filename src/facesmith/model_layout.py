"""The files of a saved editor or translator, and which of them a save may replace."""

import filecmp
from collections.abc import Collection
from pathlib import Path

from facesmith.errors import InputError
from facesmith.files import list_files
from facesmith.hub import WEIGHTS_NAME, Network

INDEX_NAME = "studio.json"
EXAMPLES_NAME = "clusters/examples.jpg"


def _list_network_files(*subdirectories: str) -> list[str]:
    return [f"{subdirectory}/{name}" for subdirectory in subdirectories for name in (Network.config_name, WEIGHTS_NAME)]


_SHARED_FILES = [INDEX_NAME, *_list_network_files("parser", "preview", "encoder", "generator", "compositor")]
_IDENTIFYING_FILES = {"editor": _list_network_files("decoder"), "translator": _list_network_files("clusters")}
_EXCLUSIVE_FILES = {
    "editor": _list_network_files("decoder", "reader"),
    "translator": [*_list_network_files("clusters", "network"), EXAMPLES_NAME],
}
MODEL_FILES = [*_SHARED_FILES, *(name for names in _EXCLUSIVE_FILES.values() for name in names)]


def find_model_kinds(file_names: Collection[str]) -> set[str]:
    """Which of "editor" and "translator" a directory or repository with `file_names` holds."""
    return {kind for kind, names in _IDENTIFYING_FILES.items() if any(name in file_names for name in names)}


def list_replaceable_files(new_files: Collection[str], existing_files: Collection[str]) -> list[str]:
    """The files that belong only to an earlier model of the kind in `new_files`."""
    existing_kinds = find_model_kinds(existing_files)
    replaced_kinds = existing_kinds & find_model_kinds(new_files)
    exclusive_files = [name for kind in replaced_kinds for name in _EXCLUSIVE_FILES[kind]]
    return exclusive_files + (_SHARED_FILES if replaced_kinds and replaced_kinds == existing_kinds else [])


def check_conflicts(source: Path, destination: Path, destination_name: str) -> None:
    """Raise `InputError` if copying the model in `source` to `destination` would alter or mix with another model."""
    new_files, existing_files = list_files(source), [name for name in MODEL_FILES if (destination / name).exists()]
    replaceable_files = list_replaceable_files(new_files, existing_files)
    for name in existing_files:
        if name not in new_files:
            if name.startswith("network/") and "translator" in find_model_kinds(new_files):
                raise InputError(f"{destination_name} holds the network of another translator: save elsewhere.")
        elif name not in replaceable_files and not filecmp.cmp(source / name, destination / name, shallow=False):
            raise InputError(f"Saving would alter {name} of another model in {destination_name}: save elsewhere.")
