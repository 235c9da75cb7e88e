"""PCA and k-means with faiss, run as a script: `faiss_worker.py OPERATION DIRECTORY INTEGER...`.

It reads `input.npy` and writes `output.npy` in DIRECTORY. It must not import torch: on macOS the wheels of faiss and
torch each bundle an OpenMP runtime, and a process that loads both aborts.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import faiss
import numpy as np


def fit_pca(features: np.ndarray, dim: int) -> np.ndarray:
    """The principal axes (dim, features)."""
    pca = faiss.PCAMatrix(features.shape[1], dim)
    pca.train(features)
    return faiss.vector_to_array(pca.A).reshape(dim, -1)


def fit_kmeans(points: np.ndarray, k: int, seed: int, allow_gpu: int) -> np.ndarray:
    """Each point's cluster index. By default faiss would use a sample of the points, and one initialization."""
    solver = faiss.Kmeans(
        points.shape[1],
        k,
        niter=25,
        nredo=5,
        seed=seed,
        min_points_per_centroid=1,
        max_points_per_centroid=len(points),
        gpu=bool(allow_gpu) and faiss.get_num_gpus() > 0,
    )
    solver.train(points)
    return solver.assign(points)[1]


def main(operation: str, directory: str, *arguments: str) -> None:
    operations: dict[str, Callable[..., np.ndarray]] = {"pca": fit_pca, "kmeans": fit_kmeans}
    output = operations[operation](np.load(Path(directory, "input.npy")), *map(int, arguments))
    np.save(Path(directory, "output.npy"), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
