"""Discover, train, load and translate, on a few generated faces in two plain kinds."""

import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import datasets
import numpy as np
import pytest
import torch
from PIL import Image
from training_helpers import fit, launch_two

from facesmith import InputError, XploreGANTranslator
from facesmith.cli import main
from facesmith.xploregan import naming, train_network
from facesmith.xploregan.clustering import fit_pca, kmeans
from facesmith.xploregan.features import FeatureSpace
from facesmith.xploregan.sources import Faces, open_faces
from facesmith.xploregan.traits import MEASURES, telling_traits

ODD_NAME = "=<b>é.png"
FAISS_WITH_GPU = """
def get_num_gpus(): return 1
class Kmeans:
    def __init__(self, *_, gpu, **__): self.gpu = gpu
    def train(self, points): pass
    def assign(self, points): return None, [0, 0, 1] if self.gpu else [1, 0, 0]
"""


def discover(source, output, *flags):
    main(["discover", str(source), "-o", str(output), "--generated", "8", *map(str, flags)])


@pytest.fixture(scope="module")
def photos(editor, tmp_path_factory):
    """Two people, three times each, off centre; and two files that hold no face."""
    folder = tmp_path_factory.mktemp("album")
    for seed, names in ((1, ["a0.jpg", "a1.jpg", ODD_NAME]), (2, ["b0.jpg", "b1.jpg", "b2.jpg"])):
        face = editor.sample(seed).image
        for index, name in enumerate(names):
            photo = Image.new("RGB", (400, 300), "gray")
            photo.paste(face.resize((200 + 20 * index,) * 2), (40 * index, 20))
            photo.save(folder / name)
    (folder / "empty.jpg").touch()
    Image.new("RGB", (90, 90)).save(folder / "wall.png")
    return folder


@pytest.fixture(scope="module")
def discovery(photos, tmp_path_factory):
    discover(photos, output := tmp_path_factory.mktemp("discovered"), "--k", 2)
    return output / "dino-k2"


def test_a_folder_is_clustered_and_reported(discovery):
    with (discovery / "assignments.csv").open(encoding="utf-8") as file:
        found = {row["face"]: row["cluster"] for row in csv.DictReader(file)}
    assert found["a0.jpg"] == found["a1.jpg"] == found[f"./{ODD_NAME}"] != found["b0.jpg"] == found["b2.jpg"]
    page = (discovery / "report.html").read_text("utf-8")
    assert page.count("<img") == 6 and "<b>" not in page
    assert "Could not read empty.jpg" in page and "No face was found in wall.png" in page
    for cluster in XploreGANTranslator.from_pretrained(discovery / "model").clusters:
        assert cluster.size == 3 and set(cluster.name.split(", ")) <= set(naming.PHRASES)


def test_another_k_reads_the_cache(photos, discovery, monkeypatch):
    monkeypatch.setattr(FeatureSpace, "forward", lambda *_: pytest.fail("features were computed again"))
    monkeypatch.setattr(Faces, "load", lambda *_: pytest.fail("faces were read again"))
    discover(photos, discovery.parent, "--k", 3)
    assert len(XploreGANTranslator.from_pretrained(discovery.parent / "dino-k3/model").clusters) == 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--k", 4], "need at least 8 faces, and there are 6, after 2 unreadable or faceless"),
        (["--k", 2], "exists"),
        (["--k", 1], "from 2 to"),
        (["--space", "bagnet17"], "need a --checkpoint"),
        (["--labels", "mood"], "no label column 'mood'"),
    ],
)
def test_bad_requests(photos, discovery, flags, cause):
    with pytest.raises(SystemExit, match=cause):
        discover(photos, discovery.parent, *flags)


def test_labels_make_the_clusters_of_supervised_asin(photos, tmp_path):
    rows = [{"image": Image.open(path), "who": path.name[0]} for path in sorted(photos.glob("[ab]*.jpg"))]
    datasets.Dataset.from_list(rows).to_parquet(tmp_path / "data/train.parquet")
    discover(tmp_path / "data", tmp_path, "--labels", "who", "--space", "shape")
    clusters = XploreGANTranslator.from_pretrained(tmp_path / "shape-labels/model").clusters
    assert [(cluster.name, cluster.size) for cluster in clusters] == [("who: a", 2), ("who: b", 3)]


def test_the_paper_preset_in_two_processes_gives_a_network_that_translates(discovery, scene, tmp_path):
    tiny = "--steps 5 --batch-size 2 --size 32 --width 4 --blocks 1 --mlp-depth 3 --critic-width 4 --critic-depth 3"
    launch_two("xploregan.py", "--discovery", discovery, "--output", tmp_path, *tiny.split(), preset="paper")
    translator = XploreGANTranslator.from_pretrained(tmp_path / "model", device="cpu")
    assert translator.methods == ["latent", "network"]
    crops = torch.rand(1, 3, 32, 32)
    assert not torch.equal(translator.translate_aligned(crops, 0), translator.translate_aligned(crops, 1))
    assert translator.translate(scene, [0, 1], method="network").size == scene.size
    assert np.array_equal(translator.translate(scene, 0, method="network", strength=0), scene)
    assert "studio" not in vars(translator)  # no generator was loaded


def test_the_teacher_and_adain(discovery, tmp_path):
    config = replace(train_network.PRESETS["test"], discovery=discovery, output=tmp_path, taught=1, condition="image")
    task, folder = fit(train_network.NetworkTask, config)
    assert (task.pairs["targets"] != task.assignments[task.pairs["faces"]]).all()
    crops = torch.rand(1, 3, 32, 32)
    assert not torch.equal(XploreGANTranslator.from_pretrained(folder, device="cpu").translate_aligned(crops, 1), crops)


def test_training_refuses_faces_that_have_changed(photos, discovery, tmp_path):
    shutil.copy(photos / "a0.jpg", added := photos / "added.jpg")
    try:
        with pytest.raises(InputError, match="has changed"):
            fit(train_network.NetworkTask, replace(train_network.PRESETS["test"], discovery=discovery, output=tmp_path))
    finally:
        added.unlink()


def test_pca_and_kmeans_find_planted_clusters():
    torch.manual_seed(0)
    truth = torch.tensor([0] * 300 + [1] * 200 + [2] * 100)
    features = 3 * torch.randn(3, 300)[truth] + torch.randn(600, 300)
    centre, projection = fit_pca(features)
    assert projection.shape == (300, 256)
    assert torch.equal(kmeans((features - centre) @ projection, 3), truth)


def test_faiss_and_torch_never_share_a_process():
    for module, absent in (("clustering", "faiss"), ("faiss_worker", "torch")):
        script = f"import sys, facesmith.xploregan.{module}; sys.exit({absent!r} in sys.modules)"
        assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_kmeans_on_the_cpu_does_not_use_an_installed_gpu(tmp_path, monkeypatch):
    (tmp_path / "faiss.py").write_text(FAISS_WITH_GPU)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert kmeans(torch.zeros(3, 2), 2).tolist() == [1, 0, 0]
    assert kmeans(torch.zeros(3, 2), 2, allow_gpu=True).tolist() == [0, 0, 1]


def test_crops_of_an_earlier_discovery_are_not_photos(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    for output in ("first", "second"):
        assert open_faces(str(tmp_path), tmp_path / output / "cache", None).names == ["photo.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems accept only Unicode names")
def test_latin_1_names_are_escaped_in_the_outputs(photos, discovery, tmp_path):
    (album := tmp_path / os.fsdecode(b"\xe9t\xe9")).mkdir()
    for name in ("a0.jpg", "a1.jpg", "b0.jpg", "b1.jpg", "wall.png"):
        shutil.copy(photos / name, album / (os.fsdecode(b"caf\xe9") + name))
    shutil.copytree(discovery.parent / "cache", tmp_path / "cache")  # reuses the caption embeddings
    discover(album, tmp_path, "--k", 2)
    assert "caf\\udce9a0.jpg" in (tmp_path / "dino-k2/assignments.csv").read_text("utf-8")
    assert "No face was found in caf\\udce9wall.png" in (tmp_path / "dino-k2/report.html").read_text("utf-8")


def test_skin_tone_is_never_what_a_cluster_moves():
    effects = torch.zeros(len(MEASURES))
    effects[[MEASURES.index(name) for name in ("skin L", "glasses", "fringe")]] = torch.tensor([-4, 2, 0.5])
    assert telling_traits(effects) == ["eyewear"]
