"""The blind test's sheets, key and score."""

import csv
import random
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from facesmith import InputError
from facesmith.cli import main
from facesmith.evaluation import blind
from facesmith.evaluation.bench import Bench


def test_each_photo_gets_at_most_one_edit_that_suits_it():
    all_traits = {trait for _, requirements in blind.MIX.values() for trait in requirements.values()}
    traits = {Path(f"{index}.jpg"): all_traits - ({"hat"} if index else set()) for index in range(70)}
    assigned = blind.assign_edits(traits, random.Random(0))
    assert [sum(kind == name for kind, _ in assigned.values()) for name in blind.MIX] == [7, 10, 6, 6, 16, 8, 3]
    assert [path.name for path, (_, text) in assigned.items() if text == "no hat"] == ["0.jpg"]


def test_sheets_match_the_key_and_an_edit_that_did_not_happen_is_glaring(face, scene, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(blind, "describe_face", lambda *_: {"anyone"})
    for name in "abc":
        scene.save(tmp_path / f"{name}.png")

    def edit(text, face):
        return ImageOps.invert(scene) if text == "older" else face.image

    photos, directory = [tmp_path / "a.png", tmp_path / "b.png"], tmp_path / "test"
    blind.write_blind_test(photos, [tmp_path / "c.png"], lambda _: face, edit, Bench, 0, directory)
    rows = {row["text"]: row for row in csv.DictReader((directory / "key.csv").read_text().splitlines())}
    assert [rows[text]["happened"] for text in ("older", "younger", "")] == ["True", "False", "False"]
    cells = np.hstack([Image.open(path) for path in sorted((directory / "sheets").iterdir())])
    is_inverted = [cells[350, 640 * index + 600, 0] < 128 for index in range(3)]
    assert is_inverted == [index + 1 == int(rows["older"]["number"]) for index in range(3)]

    (directory / "answers.csv").write_text("number,verdict\n1,photo\n2,photo\n")
    with pytest.raises(InputError, match="for number 3"):
        blind.score_blind_test(directory)
    (directory / "answers.csv").write_text("number,verdict\n1,photo\n2,Photo\n3,photo\n", "utf-8-sig")
    main(["evaluate", str(directory), "--suite", "blind-score", "-o", str(tmp_path / "score")])
    table = capsys.readouterr().out
    assert "| All edits | 2 | 1 (50%) | 1 (50%) |" in table and "| untouched | 1 | 0 (0%) | 0 (0%) |" in table
