"""The command line that every script in `train/` shares."""

import argparse
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
import tyro

from facesmith.errors import FacesmithError
from facesmith.memory import keep_freed_memory
from facesmith.training.loop import Task, TrainConfig, start, train

Config = TypeVar("Config", bound=TrainConfig)


def launch(make_task: Callable[[Config, torch.device], Task], presets: Mapping[str, Config]) -> None:
    """Read `--preset NAME` and any flags that override it, then train."""
    chooser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    chooser.add_argument("--preset", choices=list(presets), default="cpu")
    choice, overrides = chooser.parse_known_args()
    preset = presets[choice.preset]
    description = f"{make_task.__doc__}\n\n--preset {{{','.join(presets)}}} sets the defaults below (default: cpu)."
    config = tyro.cli(type(preset), default=preset, args=overrides, description=description)
    keep_freed_memory()
    try:
        accelerator = start(config)
        with accelerator.main_process_first():  # one process fills the caches
            task = make_task(config, accelerator.device)
        accelerator.print(f"Saved {train(task, config, accelerator)}")
    except FacesmithError as error:
        sys.exit(str(error))
