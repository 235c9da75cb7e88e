import json
from pathlib import Path
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import torch
from PIL import Image

from facesmith.cli import main
from facesmith.evaluation import probes
from facesmith.evaluation.generated import attribute_scores, frechet_distance
from facesmith.evaluation.groups import read_groups
from facesmith.evaluation.judge import Sitting
from facesmith.evaluation.report import Result, paper_tables, report
from facesmith.evaluation.suites import CLUSTER_SUITES
from facesmith.training.parser import CELEBAMASK_PARTS


@pytest.fixture(scope="module")
def judge_data(editor, tmp_path_factory):
    """Real masks, but arbitrary attribute labels: these tests are of the measures, not of the probe's accuracy."""
    folder, rows = tmp_path_factory.mktemp("judge"), []
    for seed in range(6):
        image = editor.sample(seed).image.resize((224, 224))
        parts = editor.studio.finder.parse(np.asarray(image))[0].argmax(2)
        mask = Image.fromarray(np.searchsorted(CELEBAMASK_PARTS, parts).astype(np.uint8))
        rows.append(
            {"image": image, "mask": mask, **dict.fromkeys(["Smiling", "Eyeglasses", "Bangs", "Male"], seed % 2 == 1)}
        )
    datasets.Dataset.from_list(rows[1:] + rows + rows).to_parquet(folder / "train.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probes, "cache_folder", lambda: folder.parent)
        yield str(folder)


def test_logistic_probe_separates_a_rare_class():
    x = torch.randn(600, 5, generator=torch.manual_seed(0)) * 7 + 30
    labels = x[:, :1] > 40
    weights = probes.fit_logistic(x, labels.float(), decay=1e-4)
    assert ((x @ weights[:-1] + weights[-1] > 0) == labels).float().mean() > 0.97


def test_doing_nothing_and_flat_paint_both_fail(judge_data, landmarker, portrait):
    pixels = np.asarray(portrait.resize((448, 448)))
    sitting = Sitting(landmarker, probes.Probes(judge_data, judge_data, landmarker), pixels, "portrait")
    assert sitting.compare(sitting.look(pixels), {"blond": True}) == {
        "shown": 0,
        "verified": 1,
        "success": 0,
        "identity": 0,
        "skin": 0,
        "wall": 0,
        "sex changed": 0,
    }
    painted = np.where(sitting.masks.background[..., None], 0, pixels).astype(np.uint8)
    painted[:150] = (200, 170, 110)
    painted[sitting.masks.hair] = (200, 170, 110)
    scores = sitting.compare(sitting.look(painted), {"blond": True})
    assert scores["success"] == 0 and scores["wall"] > 5


def test_report_weighs_sentences_equally_and_hides_small_groups():
    def result(person, group, text, success):
        return Result(
            person,
            person,
            group,
            text,
            {"success": success, "identity": 0.2, "skin": 1, "wall": None, "sex changed": 0},
        )

    text = report(
        [
            *(result(str(n), "a|b", "easy", 1) for n in range(5)),
            result("9", "few", "hard", 0),
            result("9", "few", "easy", None),
        ]
    )
    assert "| all | 6 | 0.50 | 0.20 | 1.00 | – | 0.00 |" in text
    assert "| a\\|b | 5 |" in text and "few" not in text


def test_evaluate_writes_a_table_and_a_sheet(judge_data, scene, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    scene.save(photos / "001_neutral.jpg")
    (photos / "002.jpg").touch()
    (photos / "people.csv").write_text("face_id,face_eth\n1,a\n2\n")
    main(["evaluate", str(photos), "-o", str(tmp_path / "out"), "--attributes", judge_data, "--masks", judge_data])
    scores = {row["text"]: row["scores"] for row in json.loads((tmp_path / "out/results.json").read_text())}
    assert scores["blond hair"]["success"] == scores["wearing lipstick"]["success"] == 1
    assert "Skipped: Could not read 002.jpg" in (tmp_path / "out/results.md").read_text()
    assert Image.open(tmp_path / "out/sheet-01.png").width == 7 * 256
    assert {row["group"] for row in json.loads((tmp_path / "out/results.json").read_text())} == {"a"}
    assert "people.csv gives no group for: 002." in (tmp_path / "out/results.md").read_text()


def test_groups_match_unpadded_ids_and_tolerate_short_rows(tmp_path):
    (tmp_path / "people.csv").write_text("face_id,face_eth\n1,a\n002, b\n2,c\n003\n")
    photos = [Path(f"{person}_neutral.jpg") for person in ("001", "002", "003", "004")]
    assert read_groups(tmp_path, photos) == {"001": "a", "002": "b", "003": "", "004": ""}


def test_people_csv_that_matches_no_photo_is_refused_before_judging(tmp_path):
    (tmp_path / "anna_neutral.jpg").touch()
    (tmp_path / "people.csv").write_text("face_id,face_eth\n1,a\n")
    data = ["--attributes", str(tmp_path), "--masks", str(tmp_path)]
    with pytest.raises(SystemExit, match=r"gives no photo a group.*'anna'"):
        main(["evaluate", str(tmp_path), "-o", str(tmp_path / "out"), *data])


def test_the_papers_tables_have_a_row_for_each_method():
    results = [
        Result("a", "a", "", f"{attribute}: {method}", {"shown": shown, "verified": 1})
        for attribute in CLUSTER_SUITES["xploregan"]
        for method, shown in (("latent 7", 1), ("latent 7", 0), ("no-op", 0))
    ]
    first, second = paper_tables(results).split("Table 2")
    assert "| latent" + " | 50.0" * 5 in first and "| no-op" + " | 0.0" * 5 in first and "| the paper | 90.2" in first
    assert "| latent" + " | 100.0" * 5 in second


def test_frechet_distance_of_shifted_and_scaled_copies():
    x = torch.randn(30, 50, generator=torch.manual_seed(0)) * torch.linspace(0.1, 3, 50)
    x -= x.mean(0)
    assert frechet_distance(x, x) == pytest.approx(0, abs=1e-6)
    assert frechet_distance(x, 3 * x + 2) == pytest.approx(4 * 50 + 4 * x.var(0).sum().item(), rel=1e-5)


def test_acc_rewards_doing_nothing_and_success_does_not():
    names = ["Black_Hair", "Blond_Hair", "No_Beard", "Wearing_Hat", "Male", "Young", "Bald"]
    caption = "She has blond hair, and beard. She wears hat."
    before = SimpleNamespace(attributes={name: name in ("Black_Hair", "No_Beard", "Wearing_Hat") for name in names})
    after = SimpleNamespace(attributes=before.attributes | {"Black_Hair": False, "Blond_Hair": True, "Young": True})
    for look, expected in ((before, [4 / 7, 0, 1]), (after, [5 / 7, 1 / 2, 2 / 3])):
        assert [np.mean(x) for x in attribute_scores(caption, before, look).values()] == pytest.approx(expected)


def test_the_papers_protocol_has_a_no_op_row_and_names_its_features(judge_data, tmp_path):
    (captions := tmp_path / "captions.txt").write_text("She is smiling.\n\nA red car.\n")
    data = ["--attributes", judge_data, "--masks", judge_data]
    main(["evaluate", str(captions), "--suite", "maniclip", "--optimize", "1", "-o", str(tmp_path / "out"), *data])
    header, _, no_op, *edited = (line.split(" | ") for line in (tmp_path / "out/results.md").open() if "|" in line)
    assert header[1:3] == ["Fréchet distance (DINOv2, not FID)", "Identity distance"]
    assert float(no_op[2]) == 0 and [float(row[2]) > 0 for row in edited] == [True] * 3
    assert "1 captions were refused" in (tmp_path / "out/results.md").read_text()
