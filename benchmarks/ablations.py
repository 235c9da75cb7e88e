"""ManiCLIP's Tables 2 and 3: train one warm-started decoder on in several ways, at one budget, and score each.

python benchmarks/ablations.py CAPTIONS CELEBA CELEBAMASK OUTPUT     Run it again to go on after an interruption.
"""

import subprocess
import sys
from pathlib import Path

from measuring import run_command

from facesmith.tables import table

_TRAIN = Path(__file__).parents[1] / "train" / "maniclip.py"
_WARM_START = "--steps 800 --warm-steps 800 --checkpoint-every 800"
_BUDGET = "--steps 200 --warm-steps 0 --batch-size 4"
_FACES = 60
# With one attribute, the two samplings are the same. The last run repeats another, to show the noise.
_RUNS = {
    "group, 3": "--sampling group --attributes-per-sample 3",
    "group, 3, no entropy loss": "--sampling group --attributes-per-sample 3 --weights.entropy 0",
    "random, 3": "--sampling random --attributes-per-sample 3",
    "random, 3, no entropy loss": "--sampling random --attributes-per-sample 3 --weights.entropy 0",
    "either, 1": "--attributes-per-sample 1",
    "group, 5": "--sampling group --attributes-per-sample 5",
    "random, 5": "--sampling random --attributes-per-sample 5",
    "group, 3, another seed": "--sampling group --attributes-per-sample 3 --seed 1",
}


def _train(folder: Path, flags: list[str]) -> None:
    """All runs share the first one's bank of faces."""
    folder.mkdir(parents=True, exist_ok=True)
    for bank in list(folder.parent.glob("*/generated-*.safetensors"))[:1]:
        if not (folder / bank.name).exists():
            (folder / bank.name).hardlink_to(bank)
    subprocess.run([sys.executable, _TRAIN, "--output", folder, "--inverted", "0", *flags], check=True)


def main(captions: str, attributes: str, masks: str, output: Path) -> None:
    options = ["--suite", "maniclip", "--limit", _FACES, "--attributes", attributes, "--masks", masks]
    start = ["--start-from", str(output / "0" / "model" / "decoder"), *_BUDGET.split()]
    runs = {"warm start only": _WARM_START.split()} | {name: start + flags.split() for name, flags in _RUNS.items()}
    rows = []
    for number, (name, flags) in enumerate(runs.items()):
        folder = output / str(number)
        if not (results := folder / "scores" / "results.md").exists():
            _train(folder, flags)
            run_command("evaluate", captions, "-o", results.parent, "--model", folder / "model", *options)
        lines = results.read_text("utf-8").splitlines()
        header, _, no_op, rendered = (line.strip("| ").split(" | ")[1:] for line in lines[:4])
        rows.append([name, *rendered])
    print(table(["Sampling, N_a", *header], [["no-op", *no_op], *rows]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
