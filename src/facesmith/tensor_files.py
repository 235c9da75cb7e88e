"""Reading and writing safetensors files."""

from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from facesmith.files import atomic


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    """Write atomically. `safetensors.torch.save_file` would ignore the umask and not raise `OSError`."""
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, metadata={"format": "pt"}))


def load_tensors(path: Path) -> dict[str, Tensor]:
    """Read without a memory map: Windows cannot replace a file that is mapped."""
    return load_file(path, backend="pread")
