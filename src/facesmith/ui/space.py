"""The app as a Space runs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from facesmith.inversion.face import Face
from facesmith.inversion.studio import Studio
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.photo.frame import Frame
from facesmith.photo.io import Photo
from facesmith.photo.portrait import Portrait
from facesmith.photo.view import View
from facesmith.ui.api import Api
from facesmith.ui.app import serve
from facesmith.xploregan.translator import XploreGANTranslator


class WorkerInversionStudio(Studio):
    """Renders on the CPU, but inverts in a ZeroGPU worker.

    Refinement runs autograd, and once the server process has run it, even on the CPU, PyTorch forbids it in every
    worker forked afterwards.
    """

    def __init__(self, cpu_studio: Studio, gpu_studio: Studio, zero_gpu: Callable[..., Any]) -> None:
        super().__init__(cpu_studio.parts, cpu_studio.device, cpu_studio.dtype)

        def compute_w(frame: Frame, canvas: View, steps: int | None) -> np.ndarray:
            placeholder = Photo(np.zeros((1, 1, 3), np.uint8))  # inversion reads only the canvas
            return gpu_studio.invert(Portrait(placeholder, frame, canvas), steps).w.cpu().numpy()

        self._compute_w = zero_gpu(compute_w)

    def invert_batch(self, portraits: Sequence[Portrait], steps: int | None = None) -> list[Face]:
        return [
            self.make_face(portrait, torch.from_numpy(self._compute_w(portrait.frame, portrait.canvas, steps)))
            for portrait in portraits
        ]


def _avoid_server_autograd(cpu_studio: Studio, gpu_studio: Studio, zero_gpu: Callable[..., Any]) -> Studio:
    needs_refinement = cpu_studio.encoder is None or cpu_studio.encoder.refine_steps > 0
    return WorkerInversionStudio(cpu_studio, gpu_studio, zero_gpu) if needs_refinement else cpu_studio


def serve_space(models: Path, zero_gpu: Callable[..., Any] | None = None) -> None:
    """ZeroGPU runs each decorated call in a forked worker. That suits the API, which keeps no state between calls.
    The tabs reuse an inverted photo, so they render on the CPU."""

    def load_models(device: str | None) -> tuple[ManiCLIPEditor, XploreGANTranslator]:
        return (
            ManiCLIPEditor.from_pretrained(models / "maniclip", device=device, dtype="float32"),
            XploreGANTranslator.from_pretrained(models / "xploregan", device=device, dtype="float32"),
        )

    if zero_gpu is None:
        serve(*load_models(None))
        return
    (editor, translator), api = load_models("cpu"), Api(*load_models(None), zero_gpu)
    api.editor.preload()  # otherwise every new worker would load these on its caller's quota
    api.translator.preload()
    editor.studio = _avoid_server_autograd(editor.studio, api.editor.studio, zero_gpu)
    translator.studio = _avoid_server_autograd(translator.studio, api.translator.studio, zero_gpu)
    serve(editor, translator, api=api)
