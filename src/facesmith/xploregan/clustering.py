"""Section 2.1 with faiss: PCA, then k-means."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from facesmith.errors import InputError, ModelError
from facesmith.linear import ridge

if find_spec("faiss") is None:  # fail before the features are computed
    raise ModuleNotFoundError("No module named 'faiss'", name="faiss")

PCA_DIM = 256
FACES_PER_CLUSTER = 2


def check_enough(faces: int, k: int, skipped: int) -> None:
    if faces < (least := FACES_PER_CLUSTER * k):
        found = f"{faces}, after {skipped} unreadable or faceless files" if skipped else faces
        raise InputError(f"{k} clusters need at least {least} faces, and there are {found}: lower --k or add faces.")


def _run_faiss(operation: str, rows: Tensor, *arguments: int) -> Tensor:
    """Run `operation` of `faiss_worker.py`, whose docstring says why it needs a process of its own."""
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "input.npy"), rows.contiguous().numpy())
        worker = Path(__file__).with_name("faiss_worker.py")
        command = [sys.executable, "-P", str(worker), operation, directory, *map(str, arguments)]
        if exit_code := subprocess.run(command, check=False).returncode:
            raise ModelError(f"The faiss process for {operation} ended with exit code {exit_code}.")
        return torch.from_numpy(np.load(Path(directory, "output.npy")))


def fit_pca(features: Tensor) -> tuple[Tensor, Tensor]:
    """The centre (features,) and the projection (features, dim)."""
    projection = _run_faiss("pca", features, min(PCA_DIM, features.shape[1], len(features) - 1)).T
    return features.mean(0), projection.nan_to_num()


def kmeans(points: Tensor, k: int, seed: int = 0, allow_gpu: bool = False) -> Tensor:
    """Each point's cluster, the largest being 0."""
    assignments = _run_faiss("kmeans", points, k, seed, int(allow_gpu))
    sizes = assignments.bincount(minlength=k)
    if not sizes.all():
        raise InputError(f"The faces are too alike to fill {k} clusters: lower --k or remove the duplicates.")
    return sizes.argsort(descending=True, stable=True).argsort()[assignments]


def centred_ridge(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Slopes (inputs, targets) about the means."""
    return ridge(inputs - inputs.mean(0), targets - targets.mean(0), penalty)
