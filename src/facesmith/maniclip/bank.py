"""A bank of faces to edit, with all that the losses need of them computed once."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from facesmith.generators.renderer import Renderer
from facesmith.image_text import ImageTower
from facesmith.inversion.e4e import E4E
from facesmith.inversion.encoder import Encoder
from facesmith.maniclip.losses import IdentityFeatures
from facesmith.photo.measures import colour_masks, measure
from facesmith.training.cache import cached_rows
from facesmith.training.data import RealFaces
from facesmith.training.latents import random_w


class Bank(nn.Module):
    """Generated faces first, then inversions of real ones, so that the decoder meets W+ as photos bring it."""

    def __init__(self, renderer: Renderer, image_tower: ImageTower, identity: IdentityFeatures, texts: Tensor) -> None:
        super().__init__()
        self.renderer, self.image_tower, self.identity, self.texts = renderer, image_tower, identity, texts

    def look(self, whitened: Tensor, known: Tensor | None = None, skip: Sequence[bool] = ()) -> dict[str, Tensor]:
        """The faces that `skip` marks are not embedded, but keep their row of `known`."""
        images, logits = self.renderer.preview(self.renderer.generator.unwhiten(whitened))
        if known is None:
            embeddings = self.image_tower(images)
        else:
            rows = torch.tensor(skip, device=images.device).logical_not().nonzero()[:, 0]
            embeddings = known.index_copy(0, rows, self.image_tower(images[rows])) if len(rows) else known
        return {
            "images": images,
            "parts": logits.softmax(1),
            "embeddings": embeddings,
            "identities": self.identity(images),
        }

    def fill(
        self, folder: Path, generated: int, inverted: int, data: Sequence[str], encoder: Encoder | E4E | None
    ) -> None:
        generator = self.renderer.generator

        def keep(whitened: Tensor) -> dict[str, Tensor]:
            return {name: value.half() for name, value in {"whitened": whitened, **self.look(whitened)}.items()}

        def generate(start: int, stop: int) -> dict[str, Tensor]:
            return keep(generator.whiten(random_w(generator, stop - start)))

        shelves = [cached_rows(folder / f"generated-{generated}.safetensors", generated, 4, generate)]
        if inverted and encoder:
            real = RealFaces(data)

            def invert(start: int, stop: int) -> dict[str, Tensor]:
                images = real.load([i * len(real) // inverted for i in range(start, stop)], encoder.size)
                whitened = encoder.whitened(images.to(self.texts.device), generator)
                # As refinement would move it.
                return keep(whitened + 0.15 * torch.randn_like(whitened[:, :1]) + 0.15 * torch.randn_like(whitened))

            shelves.append(cached_rows(folder / f"inverted-{inverted}.safetensors", inverted, 4, invert))
        self.rows = {name: torch.cat([shelf[name] for shelf in shelves]) for name in shelves[0]}
        chunks = (self.take(chunk) for chunk in torch.arange(generated + inverted).split(64))
        self.measures = torch.cat([self.measure(seen, colour_masks(seen["images"], seen["parts"])) for seen in chunks])

    def take(self, faces: Tensor) -> dict[str, Tensor]:
        return {name: rows[faces.cpu()].to(self.texts.device, torch.float32) for name, rows in self.rows.items()}

    def measure(self, seen: dict[str, Tensor], masks: Tensor) -> Tensor:
        with torch.autocast(masks.device.type, enabled=False):
            scores = seen["embeddings"] @ (self.texts[::2] - self.texts[1::2]).T
        return torch.cat([scores, measure(seen["images"], seen["parts"], masks)], 1)
