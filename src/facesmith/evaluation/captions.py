"""What a Multi-Modal-CelebA-HQ caption asks for. Its wording is fixed, so the judge need not ask the editor."""

import re
from collections.abc import Sequence

_EXCLUSIVE = [("Black_Hair", "Blond_Hair", "Brown_Hair", "Gray_Hair"), ("Straight_Hair", "Wavy_Hair")]


def asked_for(caption: str, names: Sequence[str]) -> tuple[dict[str, bool], dict[str, bool]]:
    """Of CelebA's attribute `names`: those that the caption states, and those that it rules out by stating another.

    "She" and "he" describe, so they state nothing.
    """
    text = caption.casefold()

    def says(name: str) -> bool:
        return bool(re.search(rf"\b{name.removeprefix('Wearing_').replace('_', ' ').casefold()}\b", text))

    stated = {name: True for name in names if says(name)}
    if says("beard") and not says("No_Beard"):
        stated["No_Beard"] = False
    ruled_out = [name for group in _EXCLUSIVE if stated.keys() & group for name in group if name not in stated]
    return stated, {name: False for name in ruled_out if name in names}
