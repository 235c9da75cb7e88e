"""From a photo to its w."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facesmith.checks import check_count
from facesmith.compositing.face_compositor import FaceCompositor
from facesmith.generators.renderer import PREVIEW_SIZE
from facesmith.hub import check_device, check_dtype, computing
from facesmith.inversion.face import Face
from facesmith.inversion.parts import Parts
from facesmith.inversion.refine import COARSE_RATE, FINE_RATE, Likeness, refine
from facesmith.inversion.views import Renders
from facesmith.photo.align import FaceFinder
from facesmith.photo.detectors import load_detector
from facesmith.photo.fields import resize
from facesmith.photo.frame import CROP
from facesmith.photo.io import Photo
from facesmith.photo.portrait import Portrait
from facesmith.pixels import to_pixels, to_tensor

MAX_REFINE_STEPS = 500
_STEPS_WITHOUT_ENCODER = 150


class Studio:
    def __init__(
        self,
        parts: Parts,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        detector: str | Path | None = None,
    ) -> None:
        self.parts, self.device = parts, check_device(device)
        self.dtype = check_dtype(dtype, self.device)
        self.renderer, self.parser = parts.renderer.to(self.device), parts.parser.to(self.device)
        self.encoder = parts.encoder and parts.encoder.to(self.device)
        self.compositor = parts.compositor.to(self.device)
        self.finder = FaceFinder(self.parser, load_detector(detector))

    def invert(self, portrait: Portrait, steps: int | None = None) -> Face:
        return self.invert_batch([portrait], steps)[0]

    @torch.no_grad()
    def invert_batch(self, portraits: Sequence[Portrait], steps: int | None = None) -> list[Face]:
        """By default, as many `steps` of refinement as the encoder needs."""
        encoder, generator = self.encoder, self.renderer.generator
        steps = (encoder.refine_steps if encoder else _STEPS_WITHOUT_ENCODER) if steps is None else steps
        check_count("number of refinement steps", steps, MAX_REFINE_STEPS)
        crops = [portrait.canvas.cut(CROP) for portrait in portraits]

        def images(size: int) -> Tensor:
            return to_tensor(np.stack([255 * resize(crop.image, (size, size)) for crop in crops])).to(self.device)

        with computing(self.device, self.dtype):
            if encoder:
                whitened = encoder.whitened(images(encoder.size), generator)
            else:
                whitened = torch.zeros(len(crops), generator.num_layers, generator.w_dim, device=self.device)
            if steps:
                parts = torch.from_numpy(np.stack([crop.parts for crop in crops])).permute(0, 3, 1, 2).to(self.device)
                parts = F.interpolate(parts, PREVIEW_SIZE // 2, mode="bilinear", antialias=True)
                rate = FINE_RATE if encoder and not encoder.refine_steps else COARSE_RATE
                whitened = refine(
                    self.renderer, Likeness(self.parser, images(PREVIEW_SIZE), parts), whitened, steps, rate
                )
        return [
            self.make_face(portrait, w) for portrait, w in zip(portraits, generator.unwhiten(whitened), strict=True)
        ]

    @torch.no_grad()
    def sample(self, seed: int, truncation: float) -> Face:
        generator = self.renderer.generator
        z = np.random.RandomState(check_count("seed", seed, 2**32 - 1)).standard_normal((1, generator.w_dim))
        w = generator.sample(torch.from_numpy(z), truncation)
        with computing(self.device, self.dtype):
            photo = Photo(to_pixels(generator(w))[0], name=f"generated face {seed}")
        return self.make_face(self.finder.aligned(photo), w[0])

    def make_face(self, portrait: Portrait, w: Tensor) -> Face:
        renders = Renders(self.renderer, self.parser, w, self.dtype)
        compositor = FaceCompositor(portrait, self.compositor, self.dtype)
        return Face(portrait.photo, portrait.frame, portrait.canvas, w=w, renders=renders, compositor=compositor)
