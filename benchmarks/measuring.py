"""Timing and peak memory, for the scripts beside this one."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

# A child's peak memory starts from its parent's, so a small parent runs the command.
_SPAWN = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)"""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_command(*arguments: object) -> float:
    """Run `facesmith`, and return its peak memory in GB."""
    line = [sys.executable, "-c", _SPAWN, str(Path(sys.executable).with_name("facesmith")), *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return int(done.stdout.split()[-1]) * (1 if sys.platform == "darwin" else 1024) / 1e9
