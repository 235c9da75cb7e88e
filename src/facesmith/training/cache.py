"""Work that a run does once before its first step, kept in its folder."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import trange

from facesmith.files import atomic


def cached_rows(path: Path, count: int, batch: int, make: Callable[[int, int], dict[str, Tensor]]) -> dict[str, Tensor]:
    """`count` rows of named tensors, from `path` or else from `make(start, stop)`, seeded by `start`."""
    if not path.exists():
        chunks = []
        with torch.no_grad(), torch.random.fork_rng():
            for start in trange(0, count, batch, desc=path.stem, mininterval=2):
                torch.manual_seed(start)
                chunks.append({name: rows.cpu() for name, rows in make(start, min(count, start + batch)).items()})
        with atomic(path) as scratch:
            save_file({name: torch.cat([chunk[name] for chunk in chunks]).contiguous() for name in chunks[0]}, scratch)
    return load_file(path)
