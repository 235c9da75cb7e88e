"""The networks that a studio is made of, and how they are saved and found."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from torch import Tensor

from facesmith.errors import ModelError
from facesmith.generators.base import Generator, Window
from facesmith.generators.fetch import DEFAULT_GENERATOR, NAMED_GENERATORS, STYLEGAN2, load_generator
from facesmith.generators.mobile import MobileStyleGAN
from facesmith.generators.preview import PreviewHead, PreviewRenderer
from facesmith.generators.renderer import PREVIEW_SIZE, Renderer, Sketch
from facesmith.hub import (
    BUNDLED,
    DEFAULT_HUB_OPTIONS,
    HubOptions,
    fetching,
    load_any,
    locate,
    read_versioned,
    write_versioned,
)
from facesmith.inversion.e4e import E4E, E4E_FFHQ, convert_e4e
from facesmith.inversion.encoder import Encoder
from facesmith.model_layout import INDEX_NAME
from facesmith.models.compositor import Compositor
from facesmith.photo.detectors import YUNET
from facesmith.photo.parser import CROP_SIZE, FaceParser


class ParsedRenderer(Renderer):
    """For a generator with no preview head: the whole image is drawn, then shrunk and parsed."""

    def __init__(self, generator: Generator, parser: FaceParser, size: int = PREVIEW_SIZE) -> None:
        super().__init__()
        self.generator, self.parser, self.size = generator, parser, size

    def sketch(self, w: Tensor) -> Sketch:
        images = self.generator(w).float()

        def finish(window: Window) -> Tensor:
            left, top, right, bottom = (round(edge * images.shape[-1]) for edge in window)
            return images[..., top:bottom, left:right]

        small, parsed = (F.interpolate(images, n, mode="bilinear", antialias=True) for n in (self.size, CROP_SIZE))
        return Sketch(small, F.interpolate(self.parser(parsed)[0].float(), PREVIEW_SIZE // 2, mode="bilinear"), finish)


def make_renderer(generator: Generator, preview: Path, parser: FaceParser, size: int = PREVIEW_SIZE) -> Renderer:
    if isinstance(generator, MobileStyleGAN):
        return PreviewRenderer(generator, PreviewHead.from_pretrained(preview))
    return ParsedRenderer(generator, parser, size)


def load_encoder(source: str | Path, hub_options: HubOptions = DEFAULT_HUB_OPTIONS) -> Encoder | E4E:
    """The Hub's e4e by its name, or the encoder in a directory."""
    directory = E4E_FFHQ.converted(convert_e4e, hub_options) if source == E4E_FFHQ.name else Path(source)
    return load_any(directory, Encoder, E4E)


def load_compositor(directory: Path) -> Compositor:
    """That of the saved model in `directory`, or the bundled one if it has none."""
    return Compositor.from_pretrained(directory if (directory / "compositor").exists() else BUNDLED, "compositor")


def resolve_detector(detector: str | Path | None, hub_options: HubOptions) -> str | Path | None:
    """The argument for `load_detector`: "yunet" becomes the path of its downloaded file."""
    if detector != "yunet":
        return detector
    with fetching("/".join(YUNET)):
        return Path(hf_hub_download(*YUNET, **asdict(hub_options)))


@dataclass(frozen=True)
class Parts:
    renderer: Renderer
    encoder: Encoder | E4E | None
    """Without one, a photo is inverted by optimization alone."""
    parser: FaceParser
    generator_name: str = DEFAULT_GENERATOR
    encoder_name: str = "encoder"
    own_compositor: Compositor | None = None
    """Without one, the bundled compositor is used."""

    @cached_property
    def compositor(self) -> Compositor:
        return self.own_compositor or load_compositor(BUNDLED)

    @classmethod
    def load(
        cls, folder: Path, generator: str | Path | None = None, hub_options: HubOptions = DEFAULT_HUB_OPTIONS
    ) -> Self:
        """`generator` takes the place of the folder's own, along with its e4e if it comes with one."""
        index = {"generator": DEFAULT_GENERATOR, "encoder": "encoder"} | read_versioned(folder / INDEX_NAME)
        drawn_by = generator or (index["generator"] if index["generator"] in NAMED_GENERATORS else folder / "generator")
        encoded_by = index["encoder"] and (E4E_FFHQ.name if index["encoder"] == E4E_FFHQ.name else folder / "encoder")
        if generator == STYLEGAN2.name:
            encoded_by = E4E_FFHQ.name
        elif (
            generator
            and generator != DEFAULT_GENERATOR
            and (own := locate(generator, hub_options) / "encoder").is_dir()
        ):
            encoded_by = own
        network, parser = load_generator(drawn_by, hub_options), FaceParser.from_pretrained(folder, "parser")
        encoder = load_encoder(encoded_by, hub_options) if encoded_by else None
        if encoder and (encoder.config.num_layers, encoder.config.w_dim) != (network.num_layers, network.w_dim):
            raise ModelError(f"The generator {drawn_by} has another shape of w than this model was trained for.")
        compositor = load_compositor(folder) if (folder / "compositor").exists() else None
        renderer = make_renderer(network, folder / "preview", parser)
        return cls(renderer, encoder, parser, str(drawn_by), str(encoded_by), compositor)

    def save(self, folder: Path) -> None:
        """Our networks in fp16. Those that are fetched by name are named, not copied."""
        self.parser.save_pretrained(folder / "parser", torch.float16)
        if self.own_compositor:
            self.own_compositor.save_pretrained(folder / "compositor", torch.float16)
        if isinstance(self.renderer, PreviewRenderer):
            self.renderer.head.save_pretrained(folder / "preview", torch.float16)
        index: dict[str, str | None] = {"generator": self.generator_name, "encoder": self.encoder_name}
        if self.generator_name not in NAMED_GENERATORS:
            self.renderer.generator.save_pretrained(folder / "generator")
            index["generator"] = "generator"
        if self.encoder is None:
            index["encoder"] = None
        elif self.encoder_name != E4E_FFHQ.name:
            ours = isinstance(self.encoder, Encoder)
            self.encoder.save_pretrained(folder / "encoder", torch.float16 if ours else torch.float32)
            index["encoder"] = "encoder"
        write_versioned(folder / INDEX_NAME, index)
