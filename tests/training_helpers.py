import os
import socket
import subprocess
import sys
from pathlib import Path

import transformers
from accelerate.state import AcceleratorState

from facesmith.image_text import DEFAULT_IMAGE_TEXT
from facesmith.training import loop

TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def tiny_image_text(kind, folder):
    sizes = {
        "text_config": {**TINY, "vocab_size": 32_000},
        "vision_config": {**TINY, "image_size": 64, "patch_size": 16},
    }
    if kind == "clip":
        sizes["text_config"] |= {"eos_token_id": 1, "bos_token_id": 0}
        sizes["projection_dim"] = 12
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).save_pretrained(folder / kind)
    transformers.AutoTokenizer.from_pretrained(DEFAULT_IMAGE_TEXT).save_pretrained(folder / kind)
    return str(folder / kind)


def fit(make_task, config):
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = loop.start(config)
    task = make_task(config, accelerator.device)
    return task, loop.train(task, config, accelerator)


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def launch_two(script, *flags, preset="test"):
    """On the CPU, `accelerate launch` starts several processes only through MPI; on GPUs it calls this launcher."""
    launcher = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    command = [sys.executable, "-m", *launcher, Path(__file__).parents[1] / "train" / script, "--preset", preset]
    environment = {**os.environ, "ACCELERATE_USE_CPU": "1"}
    done = subprocess.run([*command, *map(str, flags)], env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved") == 1
