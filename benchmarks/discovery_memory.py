"""The peak memory of `facesmith discover` as the faces grow in number. It uses the space with the most features.

python benchmarks/discovery_memory.py FACES     A data set of aligned faces, which is repeated to each size.
"""

import sys
import tempfile
from pathlib import Path

from measuring import run_command

from facesmith.training.data import load_split

if __name__ == "__main__":
    faces = load_split(sys.argv[1], "train").select_columns("image")
    for count in (500, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            data = Path(scratch) / "faces"
            faces.select([row % len(faces) for row in range(count)]).to_parquet(data / "train.parquet")
            peak = run_command("discover", data, "--space", "shape", "--generated", 100, "-o", Path(scratch) / "out")
            print(f"{count} faces: {peak:.2f} GB", flush=True)
