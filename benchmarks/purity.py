"""Compare feature spaces and values of k by how purely their clusters hold attributes that they were never told of.

python benchmarks/purity.py FFHQ CACHE     FFHQ has the label columns of DCGM/ffhq-features-dataset.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from facesmith.hub import BUNDLED
from facesmith.inversion.parts import Parts
from facesmith.inversion.studio import Studio
from facesmith.tables import table
from facesmith.xploregan.clustering import fit_pca, kmeans
from facesmith.xploregan.sources import open_faces
from facesmith.xploregan.survey import Survey

_SMALLEST = 20  # a smaller cluster can be pure by chance


def main(source: str, cache: Path) -> None:
    faces, studio = open_faces(source, cache, None), Studio(Parts.load(BUNDLED))
    columns = faces.data.remove_columns("image").to_pandas()
    labels = {
        "Blond": columns.hair_color == "blond",
        "Gray": columns.hair_color == "gray",
        "Glasses": columns.glasses == 1,
        "Beard": columns.beard > 0.5,
        "Child": columns.age < 10,
        "Over 55": columns.age > 55,
        "Smiling": columns.smile > 0.9,
        "Not smiling": columns.smile < 0.1,
    }
    shown, smile = np.column_stack(list(labels.values())), columns.smile.fillna(columns.smile.mean()).to_numpy()

    def row(space: str, assignments: np.ndarray) -> list[object]:
        sizes = np.bincount(assignments)
        best = np.max([shown[assignments == c].mean(0) for c in np.flatnonzero(sizes >= _SMALLEST)], 0)
        explained = (np.bincount(assignments, smile) / sizes)[assignments].var() / smile.var()
        return [space, len(sizes), *(f"{value:.2f}" for value in (*best, best.mean(), explained))]

    rows = [row("all faces", np.zeros(len(faces), int))]
    for space in ("dino", "texture", "shape"):
        features = Survey(faces, studio, space, None, cache).features()
        centre, projection = fit_pca(features)
        rows += [row(space, kmeans((features - centre) @ projection, k).numpy()) for k in (10, 50, 100)]
    print(table(["Space", "k", *labels, "Mean", "Smile explained"], rows))


if __name__ == "__main__":
    with torch.no_grad():
        main(sys.argv[1], Path(sys.argv[2]))
