"""`facesmith export`: the model repos, and a Space that runs on its own."""

import shutil
from importlib.metadata import requires, version
from pathlib import Path

from huggingface_hub import SpaceCard

from facesmith.cards import CARD_NAME, CARDS, bundled_card
from facesmith.files import atomic
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.publishing import upload_model, upload_space
from facesmith.xploregan.translator import XploreGANTranslator

_SPACE_APP = '''"""Facesmith as a Space."""

import os
from pathlib import Path

gpu = None
if os.environ.get("SPACES_ZERO_GPU"):
    from spaces import GPU as gpu  # it must be imported before torch

from facesmith.ui.space import serve_space

serve_space(Path(__file__).parent / "models", gpu)
'''


def export(editor: ManiCLIPEditor, translator: XploreGANTranslator, output: Path) -> None:
    with atomic(output) as folder:
        for name, model in {"maniclip": editor, "xploregan": translator}.items():
            model.save_pretrained(folder / name)
            shutil.copytree(folder / name, folder / "space/models" / name)
        space, left_out = folder / "space", shutil.ignore_patterns("__pycache__", "weights", "hub_cards")
        shutil.copytree(Path(__file__).parent, space / "facesmith", ignore=left_out)
        shutil.copytree(CARDS, space / "facesmith/hub_cards")
        (space / "app.py").write_text(_SPACE_APP, "utf-8")
        needs = [need for need in requires("facesmith") or [] if "extra" not in need and not need.startswith("gradio")]
        (space / "requirements.txt").write_text("".join(f"{need}\n" for need in needs), "utf-8")
        card = SpaceCard(bundled_card("space"))
        card.data["sdk_version"] = version("gradio")
        card.save(space / CARD_NAME)


def upload_export(output: Path, owner: str, private: bool) -> list[str]:
    """Return the URLs of the three repositories. The Space goes first: the Hub refuses it to some accounts."""
    space_url = upload_space(output / "space", f"{owner}/facesmith", private)
    names = ("maniclip", "xploregan")
    return [*(upload_model(output / name, f"{owner}/facesmith-{name}", private) for name in names), space_url]
