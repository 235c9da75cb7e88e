"""The paper's network and objective."""

import pytest
import torch
import transformers

from facesmith import ModelError
from facesmith.xploregan.backbones import ResNet50, load_backbone
from facesmith.xploregan.features import FeatureSpace
from facesmith.xploregan.losses import Batch, Contest, LossWeights, other_clusters
from facesmith.xploregan.networks import Discriminator, TranslationNetwork, asin


def tiny(condition="statistics", **options):
    torch.manual_seed(0)
    network = TranslationNetwork(3, 5, 32, width=4, blocks=1, mlp_width=16, condition=condition, **options)
    network.condition_on(torch.randn(3, 5), torch.rand(3, 5))
    return network


def test_asin_sets_each_channel_to_the_given_statistics():
    scale, shift = torch.rand(2, 3) + 0.5, torch.randn(2, 3)
    result = asin(5 * torch.randn(2, 3, 8, 8) + 2, scale, shift)
    torch.testing.assert_close(result.mean((2, 3)), shift, atol=1e-4, rtol=0)
    torch.testing.assert_close(result.std((2, 3), correction=0), scale, atol=1e-3, rtol=0)


def test_targets_are_every_cluster_but_the_source():
    torch.manual_seed(0)
    sources = torch.arange(4).repeat(200)
    pairs = set(zip(sources.tolist(), other_clusters(sources, 4).tolist(), strict=True))
    assert pairs == {(a, b) for a in range(4) for b in range(4) if a != b}


@pytest.mark.parametrize("condition", ["statistics", "mean", "label", "image"])
def test_the_result_follows_its_own_condition_only(condition):
    network, (image, one, other) = tiny(condition).eval(), torch.rand(3, 1, 3, 32, 32)
    first = network(image, torch.tensor([0]), one)
    assert torch.equal(first, network(image, torch.tensor([0]), one))
    assert torch.equal(first, network(image, torch.tensor([1]), one)) == (condition == "image")
    assert torch.equal(first, network(image, torch.tensor([0]), -other)) == (condition != "image")
    network.condition_on(network.conditions[:, 0], torch.rand_like(network.conditions[:, 0]))
    assert torch.allclose(first, network(image, torch.tensor([0]), one), atol=1e-4) == (condition != "statistics")


def test_each_loss_reaches_what_it_should():
    network, critic = tiny(), Discriminator(3, 32, 4, 3)
    images, taught = torch.rand(2, 2, 3, 32, 32)
    contest, batch = (
        Contest(network, critic, LossWeights(teacher=1)),
        Batch(images, *torch.tensor([[0, 1], [2, 0]]), None, taught),
    )
    parts = {
        "encoder": network.encoder[0].weight,
        "mu": network.f_mu[0].weight,
        "sigma": network.f_sigma[0].weight,
        "noise": network.decoder[0].noise,
        "trunk": critic.layers[0].weight,
        "realness": critic.to_realness.weight,
        "classifier": critic.to_cluster.weight,
    }
    reached = {}
    for name, term in contest(batch, generator_too=True).items():
        gradients = torch.autograd.grad(term, list(parts.values()), retain_graph=True, allow_unused=True)
        reached[name] = {part for part, g in zip(parts, gradients, strict=True) if g is not None and g.any()}
    of_generator = ["g_adversarial", "g_classification", "g_latent", "g_reconstruction", "g_teacher"]
    assert reached == {
        "d_adversarial": {"trunk", "realness"},
        "d_penalty": {"trunk", "realness"},
        "d_classification": {"trunk", "classifier"},
        **{name: {"encoder", "mu", "sigma", "noise"} for name in of_generator},
    }
    assert set(contest(batch, generator_too=False)) == set(reached) - set(of_generator)


@pytest.mark.parametrize("quick", [False, True])
def test_the_residual_network_starts_as_the_identity_and_survives_saving(quick, tmp_path):
    network, images, targets = tiny(residual=True, quick=quick).eval(), torch.rand(2, 3, 32, 32), torch.tensor([0, 1])
    assert torch.equal(network(images, targets), images)
    torch.nn.init.normal_(network.to_image.weight, std=0.05)
    network.save_pretrained(tmp_path)
    loaded = TranslationNetwork.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded(images, targets), network(images, targets), atol=1e-4, rtol=0)
    torch.testing.assert_close(loaded(images[1:], targets[1:]), loaded(images, targets)[1:], atol=1e-4, rtol=0)


def test_resnet_50_agrees_with_transformers(tmp_path):
    """Both list their weights in the same order, but for each block's shortcut."""
    theirs = transformers.ResNetModel(transformers.ResNetConfig()).eval()

    def ordered(state, shortcut):
        return sorted(state, key=lambda name: shortcut in name)

    names = zip(
        ordered(ResNet50(False).state_dict(), "downsample"), ordered(theirs.state_dict(), "shortcut"), strict=True
    )
    state = {f"module.{ours}": theirs.state_dict()[name] for ours, name in names}
    torch.save({"state_dict": {**state, "module.fc.bias": torch.zeros(1000)}}, tmp_path / "sin.pt")
    pixels = torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        ours = load_backbone(tmp_path / "sin.pt", bag=False).eval()(pixels)
        torch.testing.assert_close(ours, theirs(pixels).last_hidden_state, atol=1e-3, rtol=1e-3)
    with pytest.raises(ModelError, match="not a BagNet-17"):
        FeatureSpace("bagnet17", tmp_path / "sin.pt")


def test_bagnet_sees_17_pixels_at_a_time():
    pixels = torch.randn(1, 3, 64, 64, requires_grad=True)
    ResNet50(bag=True).eval()(pixels)[..., 2, 2].sum().backward()
    rows = pixels.grad.abs().sum((0, 1, 3)).nonzero()
    assert rows.max() - rows.min() + 1 == 17


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    class Runs:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Runs()}, tmp_path / "bad.pt")
    with pytest.raises(ModelError, match="only weights"):
        load_backbone(tmp_path / "bad.pt", bag=False)
    assert not (tmp_path / "ran").exists()
