"""Model cards: those of the bundled models, and filled ones for what users train."""

import re
from collections.abc import Mapping
from pathlib import Path

from facesmith.files import atomic, escape_surrogates
from facesmith.tables import table

CARD_NAME = "README.md"
_PACKAGE = Path(__file__).parent
CARDS = _PACKAGE / "hub_cards" if (_PACKAGE / "hub_cards").is_dir() else _PACKAGE.parents[1] / "hub_cards"


def bundled_card(name: str) -> str:
    return (CARDS / f"{name}.md").read_text("utf-8")


def filled_card(kind: type, settings: Mapping[str, object] = {}, losses: Mapping[str, float] = {}) -> str:
    """A folder among the settings is given by its name alone, since its path may hold the user's."""

    def shown(value: object) -> str:
        if isinstance(value, tuple | list):
            return ", ".join(map(shown, value))
        is_path = isinstance(value, Path) or (isinstance(value, str) and Path(value).exists())
        return Path(str(value)).name if is_path else str(value)

    record = table(["Setting", "Value"], ([name, shown(value)] for name, value in settings.items()))
    if losses:
        record += "\n" + table(["Loss", "At the end"], ([name, f"{value:.4g}"] for name, value in losses.items()))
    template = (_PACKAGE / "card_template.md").read_text("utf-8")
    record = record if settings else "How this model was trained was not recorded.\n"
    return template.format(name=kind.__name__, module=getattr(kind, "home", kind.__module__), record=record)


def read_card(folder: Path) -> str | None:
    return path.read_text("utf-8", "replace") if (path := folder / CARD_NAME).is_file() else None


def write_card(folder: Path, card: str) -> None:
    with atomic(folder / CARD_NAME) as scratch:
        scratch.write_text(escape_surrogates(card), "utf-8")


def for_repo(card: str, repo_id: str) -> str:
    """The card, with its snippet loading from the Hub."""
    return re.sub(r'from_pretrained\(("[^"\n]*")?\)', f'from_pretrained("{repo_id}")', card, count=1)
