"""The one accelerate loop. A task says what to learn; the loop steps, logs, saves and resumes."""

import math
import shutil
from abc import ABC, abstractmethod
from ast import literal_eval
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, cast

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import Tensor, nn
from tqdm import tqdm

from facesmith.cards import filled_card, write_card
from facesmith.errors import FacesmithError, InputError
from facesmith.files import SCRATCH_PREFIX, atomic
from facesmith.hub import Network, read_versioned, write_versioned
from facesmith.sheets import tensor_sheet
from facesmith.training.muon import Muon

_FREE_ON_RESUME = {"output", "steps", "checkpoint_every", "log_every", "tracker", "precision"}
_BARRIER_TIMEOUT = timedelta(days=2)  # the other processes wait while the main one downloads data and fills caches


def has_fast_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    output: Path
    """Folder for checkpoints, sample sheets, logs and the result. A run resumes from what it finds there."""
    steps: int
    batch_size: int
    """Per process."""
    learning_rate: float
    optimizer: Literal["adamw", "muon"] = "adamw"
    """muon needs fewer steps, and costs more for each."""
    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0.0
    warmup_steps: int = 20
    decay: bool = True
    """Lower the learning rate to zero along a cosine."""
    max_gradient_norm: float = 1.0
    precision: Literal["no", "bf16"] = "bf16" if has_fast_bf16() else "no"
    """bf16 doubles the speed on recent GPUs and on CPUs with AVX-512 BF16, and is the default there."""
    checkpoint_every: int = 200
    log_every: int = 1
    """Steps between readings of the losses. Each reading waits for the GPU."""
    seed: int = 0
    tracker: str = "tensorboard"
    """Any tracker that accelerate knows."""

    def rate(self, step: int) -> float:
        return self.learning_rate * self.schedule(step, self.steps)

    def schedule(self, step: int, steps: int) -> float:
        warmup = min(1.0, (step + 1) / max(1, self.warmup_steps))
        return warmup * ((1 + math.cos(math.pi * step / steps)) / 2 if self.decay else 1.0)

    def autocast(self, device: torch.device) -> torch.autocast:
        """The run's precision, for work outside the loop."""
        return torch.autocast(device.type, torch.bfloat16, enabled=self.precision == "bf16")


class Task(ABC):
    """What one training script learns. Draw all randomness from torch's generator: the loop seeds it each step."""

    model: nn.Module
    result: type | None = None
    """The class that loads what it saves, if that is not the model's own."""

    @abstractmethod
    def losses(self, model: nn.Module, step: int) -> dict[str, Tensor]:
        """The weighted terms of one step's loss. `model` is `self.model`, wrapped for several processes."""

    @abstractmethod
    def samples(self) -> list[Tensor]:
        """Rows of a sample sheet, each (columns, 3, size, size)."""

    def get_parameter_groups(self) -> list[dict[str, Any]]:
        """The optimizer's groups. A group's `rate_factor` multiplies the learning rate."""
        return [{"params": [parameter for parameter in self.model.parameters() if parameter.requires_grad]}]

    def finish_step(self, step: int) -> None:  # noqa: B027
        """Called after each update of the parameters."""

    def record(self) -> dict[str, object]:
        """What the model's card says beside the settings."""
        return {}

    def save(self, folder: Path) -> None:
        """Write what `from_pretrained` loads."""
        cast(Network, self.model).save_pretrained(folder, torch.float16)


def start(config: TrainConfig) -> Accelerator:
    """Set up devices and processes, and seed the building of a task."""
    torch.manual_seed(config.seed)
    return Accelerator(
        mixed_precision=config.precision,
        log_with=config.tracker,
        project_dir=config.output,
        kwargs_handlers=[
            DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False),
            InitProcessGroupKwargs(backend=None, timeout=_BARRIER_TIMEOUT),
        ],
    )


def train(task: Task, config: TrainConfig, accelerator: Accelerator) -> Path:
    """Train to `config.steps`, from the last whole checkpoint if there is one. Returns the result's folder."""
    groups, optimizer_class = task.get_parameter_groups(), Muon if config.optimizer == "muon" else torch.optim.AdamW
    parameters = [parameter for group in groups for parameter in group["params"]]
    optimizer = optimizer_class(groups, betas=config.betas, weight_decay=config.weight_decay, fused=True)
    model, optimizer = accelerator.prepare(task.model, optimizer)
    done = _resume(config, accelerator)
    accelerator.init_trackers("logs")
    progress = tqdm(total=config.steps, initial=done, disable=not accelerator.is_main_process, mininterval=2)
    averages: dict[str, float] = {}
    for step in range(done, config.steps):
        torch.manual_seed(hash((config.seed, accelerator.process_index, step)) % 2**32)
        for group in optimizer.param_groups:
            group["lr"] = config.rate(step) * group.get("rate_factor", 1)
        model.train()
        with accelerator.autocast():
            terms = task.losses(model, step)
        accelerator.backward(sum(terms.values()))
        norm = accelerator.clip_grad_norm_(parameters, config.max_gradient_norm)
        optimizer.step()
        optimizer.zero_grad()
        task.finish_step(step)
        progress.update()

        saves = (step + 1) % config.checkpoint_every == 0 or step + 1 == config.steps
        if (step + 1) % config.log_every and not saves:
            continue
        values = {name: term.item() for name, term in terms.items()}
        if not math.isfinite(norm + sum(values.values())):
            raise FacesmithError(f"Training stopped at step {step}: the loss or its gradient is not finite ({values}).")
        images = (step + 1) * config.batch_size * accelerator.num_processes
        accelerator.log({**values, "images": images}, step=step + 1)
        averages = {name: 0.95 * averages.get(name, value) + 0.05 * value for name, value in values.items()}
        progress.set_postfix(averages, refresh=False)
        if saves:
            _checkpoint(task, config, accelerator, step + 1, averages)
    progress.close()
    if done >= config.steps and accelerator.is_main_process:
        _save(task, config, done, {})
    accelerator.end_training()
    return config.output / "model"


def _save(task: Task, config: TrainConfig, step: int, losses: dict[str, float]) -> None:
    task.save(config.output / "model")
    settings = {name: value for name, value in asdict(config).items() if name not in ("output", "tracker")}
    settings = {**task.record(), "steps done": step, **settings}
    write_card(config.output / "model", filled_card(task.result or type(task.model), settings, losses))


def _settings(config: TrainConfig) -> dict[str, str]:
    return {name: str(value) for name, value in asdict(config).items() if name not in _FREE_ON_RESUME}


def _agrees(recorded: str, now: str) -> bool:
    """A group of settings may have gained members since."""
    return literal_eval(recorded).items() <= literal_eval(now).items() if now.startswith("{") else recorded == now


def _checkpoints(config: TrainConfig) -> list[Path]:
    return sorted(config.output.glob("checkpoint-*"))


def _resume(config: TrainConfig, accelerator: Accelerator) -> int:
    if accelerator.is_main_process:
        for half_written in config.output.glob(f"{SCRATCH_PREFIX}*"):
            shutil.rmtree(half_written)
    if not (found := _checkpoints(config)):
        return 0
    record, settings = read_versioned(found[-1] / "progress.json"), _settings(config)
    if changed := [name for name, value in record["settings"].items() if not _agrees(value, settings.get(name, value))]:
        raise InputError(f"{config.output} holds a run with another {', '.join(changed)}: choose a new --output.")
    accelerator.load_state(found[-1])
    return int(record["step"])


def _checkpoint(task: Task, config: TrainConfig, accelerator: Accelerator, step: int, losses: dict[str, float]) -> None:
    """Every process holds the same weights and is reseeded each step, so the main one's state is the whole state."""
    if accelerator.is_main_process:
        with atomic(config.output / f"checkpoint-{step:08d}") as scratch:
            accelerator.save_state(scratch)
            write_versioned(scratch / "progress.json", {"step": step, "settings": _settings(config)})
        for older in _checkpoints(config)[:-1]:
            shutil.rmtree(older)
        task.model.eval()
        _save(task, config, step, losses)
        torch.manual_seed(config.seed)
        with torch.no_grad(), accelerator.autocast(), atomic(config.output / "samples" / f"{step:08d}.png") as scratch:
            tensor_sheet(task.samples()).save(scratch)
    accelerator.wait_for_everyone()
