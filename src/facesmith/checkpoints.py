"""Other people's checkpoints: read without running their code, loaded strictly, and converted once."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from filelock import FileLock
from huggingface_hub import hf_hub_download
from torch import Tensor

from facesmith.errors import ModelError
from facesmith.hub import DEFAULT_HUB_OPTIONS, HubOptions, Network, cache_folder, fetching

State = dict[str, Tensor]


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        return dict(torch.load(path, "cpu", weights_only=True))
    except (OSError, RuntimeError, UnpicklingError, EOFError, TypeError, ValueError, LookupError) as error:
        raise ModelError(f"{path} is missing, or is not a checkpoint that holds only weights.") from error


@contextmanager
def converting(kind: str) -> Iterator[None]:
    """Turn a missing, spare or misshapen weight into one sentence."""
    try:
        yield
    except (LookupError, RuntimeError, AttributeError, TypeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:240]
        raise ModelError(f"The file is not {kind} checkpoint: {reason}") from error


def under(prefix: str, state: Mapping[str, Tensor]) -> State:
    return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}


def check_sha256(path: Path, expected: str) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != expected:
            raise ModelError(f"The downloaded {path.name} has the wrong checksum and was not used.")


def converted_once(name: str, make: Callable[[], Network], hub_options: HubOptions = DEFAULT_HUB_OPTIONS) -> Path:
    """The cache directory that holds the network `name`. `make` builds it if it is missing."""
    cache_dir = hub_options.cache_dir
    directory = (Path(cache_dir).expanduser() / "facesmith" if cache_dir else cache_folder()) / name
    try:
        if not directory.exists():
            directory.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(directory.with_suffix(".lock")):
                if not directory.exists():  # unless another process converted it meanwhile
                    make().save_pretrained(directory)
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"Could not cache {name} in {directory.parent}: {error.strerror or error}.") from error
    return directory


@dataclass(frozen=True)
class HubCheckpoint:
    name: str
    repo: str
    file: str
    sha256: str | None = None

    def converted(
        self, convert: Callable[[dict[str, Any]], Network], hub_options: HubOptions = DEFAULT_HUB_OPTIONS
    ) -> Path:
        def make() -> Network:
            with fetching(f"{self.repo}/{self.file}"):
                path = Path(hf_hub_download(self.repo, self.file, **asdict(hub_options)))
            if self.sha256:
                check_sha256(path, self.sha256)
            return convert(read_checkpoint(path))

        return converted_once(self.name, make, hub_options)
