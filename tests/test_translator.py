"""The shipped clusters doing real translations."""

import numpy as np
import pytest
from PIL import Image
from seen import SHOWS, Seen

from facesmith import InputError, XploreGANTranslator
from facesmith.cli import main

CLUSTERS = {"blond hair": 15, "smiling": 14, "eyeglasses": 37}


@pytest.mark.parametrize("attribute", CLUSTERS)
def test_a_translation_shows_and_keeps_the_rest(translator, face, scene, landmarker, attribute):
    result = translator.translate(face, CLUSTERS[attribute])
    old, new = (Seen(landmarker, face, image) for image in (scene, result))
    assert SHOWS[attribute](old, new)
    assert np.linalg.norm(new.identity - old.identity) < 0.5 and new.skin_change(old) < 4
    assert np.array_equal(np.asarray(result)[:, 540:], np.asarray(scene)[:, 540:])


@pytest.mark.parametrize("attribute", [*CLUSTERS, "wearing lipstick"])
def test_the_shipped_network_translates_without_the_generator(face, scene, landmarker, attribute):
    translator = XploreGANTranslator.from_pretrained(device="cpu")
    cluster = {**CLUSTERS, "wearing lipstick": 3}[attribute]
    result = translator.translate(scene, cluster, method="network")
    old, new = (Seen(landmarker, face, image) for image in (scene, result))
    assert SHOWS[attribute](old, new) and "studio" not in vars(translator)
    assert np.linalg.norm(new.identity - old.identity) < 0.55 and new.skin_change(old) < 4
    assert np.array_equal(np.asarray(result)[:, 540:], np.asarray(scene)[:, 540:])


def test_the_command_joins_clusters_and_text(face, scene, scene_path, landmarker, tmp_path):
    clusters = [str(CLUSTERS[name]) for name in ("blond hair", "eyeglasses")]
    main(["translate", str(scene_path), "--cluster", *clusters, "--text", "smiling", "-o", str(tmp_path / "out.png")])
    old, new = (Seen(landmarker, face, image) for image in (scene, Image.open(tmp_path / "out.png")))
    assert all(SHOWS[attribute](old, new) for attribute in CLUSTERS)


def test_strength_or_weight_zero_is_the_photo(translator, face, scene):
    assert np.array_equal(translator.translate(face, 15, strength=0), scene)
    assert np.array_equal(translator.translate(face, {15: 0}), scene)


@pytest.mark.parametrize(
    ("cluster", "options", "cause"),
    [
        (50, {}, "cluster must be a whole number from 0 to 49, not 50"),
        ("blond", {}, "cluster must be"),
        ([], {}, "number of clusters"),
        ({1: float("nan")}, {}, "weight of cluster 1"),
        (1, {"method": "magic"}, "no method 'magic'"),
    ],
)
def test_a_bad_request_is_refused_before_the_photo_is_read(translator, cluster, options, cause):
    with pytest.raises(InputError, match=cause):
        translator.translate("missing.jpg", cluster, **options)


def test_save_and_load(translator, face, tmp_path):
    translator.save_pretrained(tmp_path)
    loaded = XploreGANTranslator.from_pretrained(tmp_path, device="cpu")
    assert list(map(str, loaded.clusters)) == list(map(str, translator.clusters))
    assert np.abs(np.asarray(loaded.clusters[9].examples[2], int) - translator.clusters[9].examples[2]).mean() < 2
    assert np.array_equal(loaded.translate(face, 15), translator.translate(face, 15))
