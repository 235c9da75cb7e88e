"""Where models come from and how one network is saved and loaded."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from diffusers import ConfigMixin, ModelMixin
from huggingface_hub import constants, snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError

from facesmith.errors import InputError, ModelError
from facesmith.files import atomic, update_directory
from facesmith.tensor_files import load_tensors, save_tensors

BUNDLED = Path(__file__).parent / "weights"
FORMAT_VERSION = 1
WEIGHTS_NAME = "diffusion_pytorch_model.safetensors"
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True)
class HubOptions:
    """The arguments of `huggingface_hub` that apply to every download of a pipeline, unlike a `revision`."""

    cache_dir: str | Path | None = None
    token: str | bool | None = field(default=None, repr=False)
    local_files_only: bool = False


DEFAULT_HUB_OPTIONS = HubOptions()


def cache_folder() -> Path:
    """Converted models and fitted judges live beside the Hub's cache, so `HF_HOME` moves them all."""
    return Path(constants.HF_ASSETS_CACHE) / "facesmith"


def check_device(device: str | torch.device | None) -> torch.device:
    """The best one if none is named."""
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device} is not available here: try cpu.") from error


def check_dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """What the large networks compute in. By default bfloat16 on a GPU that has it, and otherwise float32."""
    if dtype is None:
        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast else torch.float32
    if (name := str(dtype).removeprefix("torch.")) not in _DTYPES:
        raise InputError(f"The dtype must be {' or '.join(_DTYPES)}, not {dtype}.")
    return _DTYPES[name]


def computing(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def describe_error(error: Exception) -> str:
    """The whole message of `error` on one line."""
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def fetching(name: str) -> Iterator[None]:
    """Convert any exception of a download into a `ModelError` that states its cause."""
    try:
        yield
    except Exception as error:
        is_unreachable = any(isinstance(cause, LocalEntryNotFoundError) for cause in (error, error.__cause__))
        hint = " The first use needs a network connection." if is_unreachable else ""
        raise ModelError(f"Could not load {name} from a directory or the Hub: {describe_error(error)}{hint}") from error


def locate(source: str | Path, hub_options: HubOptions = DEFAULT_HUB_OPTIONS, revision: str | None = None) -> Path:
    """The directory of `source`, a directory or a Hub id. It is absolute, so no path below it reads as a Hub id."""
    if Path(source).is_dir():
        return Path(source).absolute()
    with fetching(str(source)):
        return Path(snapshot_download(str(source), revision=revision, **asdict(hub_options))).absolute()


def read_versioned(path: Path) -> dict[str, Any]:
    """Read one of our JSON files, refusing a format that a later release wrote."""
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} is missing or damaged, so {path.parent} is not a saved Facesmith model.") from error
    if content.pop("format_version", None) != FORMAT_VERSION:
        raise ModelError(f"{path} is not in format {FORMAT_VERSION}, the one that this release of Facesmith reads.")
    return content


def write_versioned(path: Path, content: dict[str, Any]) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2, default=str) + "\n")


class Network(ModelMixin, ConfigMixin):
    """A network whose constructor arguments are its `config.json`, and which loads strictly or not at all."""

    config_name = "config.json"

    def save_pretrained(self, folder: str | Path, dtype: torch.dtype = torch.float32) -> None:
        state = {
            name: value.detach().to("cpu", dtype if value.is_floating_point() else value.dtype).contiguous()
            for name, value in self.state_dict().items()
        }
        arguments = {name: value for name, value in self.config.items() if not name.startswith("_")}
        with update_directory(Path(folder), self.config_name) as staging:
            save_tensors(state, staging / WEIGHTS_NAME)
            write_versioned(staging / self.config_name, {"_class_name": type(self).__name__, **arguments})

    @classmethod
    def from_pretrained(
        cls, source: str | Path, subfolder: str = "", revision: str | None = None, **hub_options: Any
    ) -> Self:
        """Load from a folder or a Hub id, in float32, frozen and ready to infer."""
        folder = locate(source, HubOptions(**hub_options), revision) / subfolder
        arguments = read_versioned(folder / cls.config_name)
        if (found := arguments.pop("_class_name", None)) != cls.__name__:
            raise ModelError(f"{folder} holds a {found}, not a {cls.__name__}.")
        try:
            with torch.device("meta"):  # no time is spent on initial values
                network = cls(**arguments)
            stored = load_tensors(folder / WEIGHTS_NAME)
            state = {name: value.float() if value.is_floating_point() else value for name, value in stored.items()}
            network.load_state_dict(state, assign=True)
        except (OSError, RuntimeError, SafetensorError, TypeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise ModelError(f"The weights in {folder} are missing or do not fit a {cls.__name__}: {reason}") from error
        return network.to(memory_format=torch.channels_last).eval().requires_grad_(False)


Kind = TypeVar("Kind", bound=Network)


def load_any(folder: Path, *kinds: type[Kind]) -> Kind:
    """The network in `folder`, whichever of `kinds` it is."""
    found = read_versioned(folder / Network.config_name).get("_class_name")
    return next((kind for kind in kinds if kind.__name__ == found), kinds[0]).from_pretrained(folder)
