"""Options that the command line shows without importing torch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class BlindOptions:
    """For the suite blind."""

    controls: Path | None = None
    """A folder of further photos that are only shown untouched."""
    seed: int = 0
    """Chooses which photo gets which edit, and their order."""


@dataclass(frozen=True)
class PaperOptions:
    """For the suite maniclip."""

    inception: Path | None = None
    """pytorch-fid's Inception weights, for FID. Without them the Fréchet distance is of DINOv2's features."""
    identity: str | None = None
    """ArcFace, as "arcface" or a folder that `facesmith convert` wrote, for the paper's ID."""
    optimize: int = 0
    """Steps of per-image optimization, to add a baseline in the manner of StyleCLIP."""
