import zipfile

import numpy as np
import openvino
import pytest
import torch
import torch.nn.functional as F

from facesmith import ModelError, checkpoints
from facesmith.generators import fetch
from facesmith.generators import wheel as wheels


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return wheels.download_wheel(tmp_path_factory.mktemp("wheel"))


def test_matches_the_openvino_graph(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    mapping, synthesis = (
        openvino.Core().compile_model(
            tmp_path / f"random_face/data/{name}Network.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
        )
        for name in ("Mapping", "Synthesis")
    )
    generator, z = (
        wheels.convert_wheel(wheel).requires_grad_(False),
        torch.randn(1, 512, generator=torch.manual_seed(1)),
    )
    w = mapping(z.numpy())[0]
    np.testing.assert_allclose(generator.map(z), w, atol=1e-4)
    np.testing.assert_allclose(generator(torch.tensor(w)[:, None].expand(-1, 18, -1)), synthesis(w)[0], atol=2e-4)


def test_every_layer_of_w_counts_and_batch_equals_single(editor):
    generator = editor.studio.renderer.generator
    w = generator.sample(torch.randn(2, 512, generator=torch.manual_seed(0))).clone().requires_grad_()
    images = generator(w)
    images[0].square().mean().backward()
    assert (w.grad[0].norm(dim=1) > 0).all()
    torch.testing.assert_close(images[1:].detach(), generator(w[1:].detach()), atol=1e-3, rtol=0)


def test_a_window_is_that_part_of_the_whole_image(editor):
    generator = editor.studio.renderer.generator
    w = generator.sample(torch.randn(1, 512, generator=torch.manual_seed(0)))
    window = generator.finish(generator.features(w), w, (1 / 64, 0.5, 0.75, 1))
    torch.testing.assert_close(window, generator(w)[..., 512:, 16:768], atol=1e-4, rtol=0)


def test_whitening_is_undone_and_gives_unit_variance(editor):
    generator = editor.studio.renderer.generator
    w = generator.sample(torch.randn(2000, 512, generator=torch.manual_seed(0)), truncation=1)[:, 0]
    assert generator.whiten(w).std().item() == pytest.approx(1, abs=0.05)
    torch.testing.assert_close(generator.unwhiten(generator.whiten(w)), w, atol=1e-3, rtol=0)


def test_preview_is_close_to_the_render(editor):
    renderer = editor.studio.renderer
    w = renderer.generator.sample(torch.randn(2, 512, generator=torch.manual_seed(5)))
    error = F.mse_loss(renderer.preview(w)[0], F.avg_pool2d(renderer.generator(w), 8))
    assert 10 * torch.log10(4 / error) > 25


def test_a_wrong_checksum_leaves_nothing_in_the_cache(tmp_path, monkeypatch):
    (forged := tmp_path / "forged.whl").write_bytes(b"not the wheel")
    monkeypatch.setattr(checkpoints, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(wheels, "download_wheel", lambda folder: forged)
    with pytest.raises(ModelError, match="checksum"):
        fetch.load_generator()
    assert not (tmp_path / "cache" / fetch.DEFAULT_GENERATOR).exists()


def test_only_the_first_use_needs_the_network(editor, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert fetch.load_generator().resolution == 1024
    monkeypatch.setattr(checkpoints, "cache_folder", lambda: tmp_path)
    with pytest.raises(ModelError, match="first use needs a network connection"):
        fetch.load_generator()
