"""Which images a source gives to training, and the validation of the attributes file."""

import json

import datasets
import pytest
from huggingface_hub import constants
from PIL import Image

from facesmith import InputError
from facesmith.maniclip.attributes import load_attributes
from facesmith.training.data import RealFaces, load_split, stack_images

VALID_TABLE = '[tan]\ngroup = "other"\nscope = ["skin_tone"]\nlooks = ["a", "b"]\nis = "tanned"\n'


@pytest.fixture(autouse=True)
def isolate_caches(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path_factory.mktemp("assets")))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("datasets"))


def write_images(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(directory / name)


@pytest.mark.parametrize(
    ("names", "expected_count"),
    [
        (["train-station.jpg", "a.jpg", "b.jpg"], 3),
        (["test_shot.jpg", "a.jpg"], 2),
        (["train trip/a.jpg", "beach/b.jpg"], 2),
        (["train/a.jpg", "beach/b.jpg"], 2),
        (["data/train/a.jpg", "data/train/test_shot.jpg", "data/test/train-station.jpg"], 2),
    ],
)
def test_only_split_directories_select_the_split(names, expected_count, tmp_path):
    write_images(tmp_path, names)
    assert len(load_split(str(tmp_path), "train")) == expected_count


def test_images_with_a_metadata_file_keep_their_columns_and_are_not_realigned(tmp_path):
    write_images(tmp_path, ["train-1.png", "b.png", "mask.png"])
    rows = [{"file_name": name, "mask_file_name": "mask.png"} for name in ("train-1.png", "b.png")]
    (tmp_path / "metadata.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert len(load_split(str(tmp_path), "train", ("image", "mask"))) == len(RealFaces([str(tmp_path)])) == 2


def test_unaligned_photos_are_aligned(scene, portrait, tmp_path, capsys):
    for name in ("train-station.jpg", "beach.jpg"):
        scene.save(tmp_path / name)
    write_images(tmp_path, ["wall.png"])
    faces = RealFaces([str(tmp_path)])
    assert len(faces) == 2 and "No face was found in wall.png" in capsys.readouterr().err
    assert (faces.load([0, 1], 32) - stack_images([portrait], 32)).abs().mean() < 0.1


def test_directory_without_faces_is_an_error(tmp_path):
    write_images(tmp_path, ["wall.png"])
    with pytest.raises(InputError, match="None of the 1 training photos"):
        RealFaces([str(tmp_path)])


def test_download_limit_reads_only_leading_shards_and_caches_them(tmp_path, monkeypatch):
    rows = [{"image": Image.new("RGB", (8, 8), (index, 0, 0)), "Smiling": True} for index in range(4)]
    for shard in range(2):  # `datasets` reads one row group ahead
        datasets.Dataset.from_list(rows).to_parquet(tmp_path / f"train-{shard}.parquet")
    (tmp_path / "train-2.parquet").write_text("reading this shard raises")
    load_dataset = datasets.load_dataset
    monkeypatch.setattr(datasets, "load_dataset", lambda _, **options: load_dataset(str(tmp_path), **options))
    data = load_split("me/faces", "train", download_limit=3)
    assert [image.getpixel((0, 0))[0] for image in data["image"]] == [0, 1, 2]
    assert data.features["Smiling"].dtype == "bool"
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: pytest.fail("downloaded again"))
    assert load_split("me/faces", "train", download_limit=3)._fingerprint == data._fingerprint


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VALID_TABLE + 'color = ["skin", 1, 2, 3]', "table 'tan', key 'color'.*not a known key"),
        (VALID_TABLE + 'often = "2"', "table 'tan', key 'often'.*number"),
        (VALID_TABLE + 'colour = ["toes", 1, 2, 3]', "key 'colour'.*'toes' is not one of hair"),
        (VALID_TABLE + 'un_scope = ["toes"]', "key 'un_scope'.*'toes' is not one of"),
        (VALID_TABLE + "share = 30", "key 'share'"),
        (VALID_TABLE.replace('group = "other"', ""), "key 'group'.*required"),
        ("often = 2\n" + VALID_TABLE, "'often' is outside"),
        (VALID_TABLE + "often =", "line 6|end of document"),
        ("", "defines no attribute"),
    ],
)
def test_invalid_attributes_file_names_the_cause(content, expected_message, tmp_path):
    (path := tmp_path / "attributes.toml").write_text(content)
    with pytest.raises(InputError, match=expected_message):
        load_attributes(path)


def test_attributes_file_may_start_with_a_byte_order_mark(tmp_path):
    (path := tmp_path / "attributes.toml").write_text(VALID_TABLE, "utf-8-sig")
    assert [(attribute.name, attribute.is_) for attribute in load_attributes(path)] == [("tan", "tanned")]
