"""The names of latent files. The command line checks them before it imports torch."""

from pathlib import Path

from facesmith.errors import InputError


def is_latent_path(path: str | Path) -> bool:
    return str(path).lower().endswith((".safetensors", ".npy"))


def check_latent_path(path: Path) -> None:
    if not is_latent_path(path):
        raise InputError(f"A latent file must end in .safetensors or .npy, and {path.name} does not.")
