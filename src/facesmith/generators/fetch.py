"""Generators by name, from a folder or from the Hub."""

from pathlib import Path

from facesmith.checkpoints import HubCheckpoint, converted_once
from facesmith.generators.base import Generator
from facesmith.generators.mobile import MobileStyleGAN
from facesmith.generators.rosinality import convert_stylegan2
from facesmith.generators.stylegan2 import StyleGAN2
from facesmith.generators.wheel import fetch_mobile
from facesmith.hub import DEFAULT_HUB_OPTIONS, HubOptions, load_any, locate

DEFAULT_GENERATOR = "mobilestylegan-ffhq-1024"
STYLEGAN2 = HubCheckpoint(
    "stylegan2-ffhq-1024",
    "AIRI-Institute/HairFastGAN",
    "pretrained_models/StyleGAN/ffhq.pt",
    "48a146c502117a283437d1c14f755a9416eb9255694e0964403f95b14fc094e9",
)
NAMED_GENERATORS = (DEFAULT_GENERATOR, STYLEGAN2.name)


def load_generator(source: str | Path = DEFAULT_GENERATOR, hub_options: HubOptions = DEFAULT_HUB_OPTIONS) -> Generator:
    """A named one is fetched on first use. A folder or Hub repo holds a generator, or has one in `generator/`."""
    if source == DEFAULT_GENERATOR:
        folder = converted_once(DEFAULT_GENERATOR, lambda: fetch_mobile(hub_options.local_files_only), hub_options)
    elif source == STYLEGAN2.name:
        folder = STYLEGAN2.converted(convert_stylegan2, hub_options)
    else:
        folder = locate(source, hub_options)
    return load_any(folder / "generator" if (folder / "generator").is_dir() else folder, MobileStyleGAN, StyleGAN2)
