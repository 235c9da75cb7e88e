import functools
import re
import shlex
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, SpaceCard
from PIL import Image

from facesmith import cli

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/editing.md", "docs/discovery.md", "hub_cards/maniclip.md", "hub_cards/xploregan.md"]
)
def test_the_python_on_a_page_runs(page, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene.save("me.jpg")
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)), {})
    assert Image.open("out.jpg").size == scene.size


def test_every_documented_command_parses(monkeypatch):
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    lines = [line for page in pages for line in page.read_text("utf-8").splitlines() if line.startswith("facesmith ")]
    called = []
    for name in {line.split()[1] for line in lines}:
        monkeypatch.setattr(cli, name, functools.wraps(getattr(cli, name))(lambda *_, **__: called.append(1)))
    for line in lines:
        cli.main(shlex.split(line, comments=True)[1:])
    assert len(called) == len(lines) > 10


def test_the_spaces_card_parses():
    assert SpaceCard.load(ROOT / "hub_cards/space.md").data.sdk == "gradio"


@pytest.mark.parametrize("name", ["maniclip", "xploregan"])
def test_cards_parse_and_state_the_licence(name):
    assert ModelCard.load(ROOT / f"hub_cards/{name}.md").data.license == "cc-by-nc-sa-4.0"
