"""Data sets that are decoded once and kept on the training device, as uint8."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from facesmith.training.data import RealFaces

_CHUNK = 32


def to_uint8(x: Tensor) -> Tensor:
    return (255 * x).round().clamp(0, 255).to(torch.uint8).contiguous()


def load_rows(load: Callable[[list[int]], Tensor], count: int, max_count: int, device: torch.device) -> Tensor:
    """`load` on threads, for at most `max_count` evenly spaced indices below `count`."""
    indices = [index * count // min(count, max_count) for index in range(min(count, max_count))]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        chunks = pool.map(load, (indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK)))
        return torch.cat([chunk.to(device) for chunk in chunks])


def load_faces(faces: RealFaces, size: int, max_count: int, device: torch.device) -> Tensor:
    """(count, 3, size, size)."""
    return load_rows(
        lambda indices: to_uint8(faces.load(indices, size).to(device) / 2 + 0.5), len(faces), max_count, device
    )


def sample_rows(rows: Tensor, count: int) -> Tensor:
    """In [0, 1]."""
    return rows[torch.randint(len(rows), (count,), device=rows.device)] / 255
