import math

import pytest
import torch

from facesmith.maniclip import losses
from facesmith.maniclip.attributes import load_attributes
from facesmith.maniclip.decoder import Decoder
from facesmith.maniclip.goals import Goals
from facesmith.maniclip.sampling import RequestSampler
from facesmith.photo.measures import AREAS, COLOURS
from facesmith.photo.parser import Part

ATTRIBUTES = load_attributes()
INDEX = {attribute.name: index for index, attribute in enumerate(ATTRIBUTES)}


def test_delta_w_starts_at_zero_with_a_finite_entropy_gradient():
    decoder = Decoder(token_dim=10, width=16)
    delta = decoder(torch.randn(2, 18, 512), torch.randn(2, 10))
    assert delta.shape == (2, 18, 512) and not delta.any()
    losses.entropy_loss(delta).backward()
    assert decoder.to_delta.grad.isfinite().all()


def test_the_shipped_decoder_reads_both_the_face_and_the_text(editor):
    generator = editor.studio.renderer.generator
    faces = generator.whiten(generator.sample(torch.randn(8, 512, generator=torch.manual_seed(0))))
    smile, glasses = (
        editor.decoder(faces, phrase.token.expand(8, -1)).flatten(1) for phrase in editor.read("smiling, eyeglasses")
    )
    assert torch.cosine_similarity(smile, glasses).abs().max() < 0.6
    assert smile.norm(dim=1).max() > 2 * smile.norm(dim=1).min()  # a face that smiles already is moved less
    assert editor.decoder.config.depth == 6 and editor.decoder.config.heads == 8


def test_entropy_is_the_official_formula_and_prefers_sparse_offsets():
    assert losses.entropy_loss(torch.tensor([[0.0, -1.0, 2.0]])).item() == pytest.approx(
        1e-4 * math.log(2) / 2, rel=1e-3
    )
    dense = torch.randn(1, 18, 512, generator=torch.manual_seed(0))
    assert losses.entropy_loss(dense * (dense.abs() > 2)) < 0.1 * losses.entropy_loss(dense)


def test_background_and_face_losses_see_only_their_own_parts():
    parts = torch.zeros(1, len(Part), 8, 8)
    parts[:, Part.BACKGROUND, :4], parts[:, Part.SKIN, 4:] = 1, 1
    original = torch.zeros(1, 3, 8, 8)
    wall, skin = original.clone(), original.clone()
    wall[..., :4, :], skin[..., 4:, :] = 0.5, 0.5
    assert losses.background_loss(wall, original, parts) == 0.125 and losses.background_loss(skin, original, parts) == 0
    assert losses.face_loss(skin, original, parts) > 5 and losses.face_loss(wall, original, parts) == 0


@pytest.mark.parametrize("strategy", ["group", "random"])
def test_sampling(strategy):
    torch.manual_seed(0)
    sampler = RequestSampler(ATTRIBUTES, strategy, removals=0.2)
    samples = [[ATTRIBUTES[request // 2] for request in sampler(3)] for _ in range(400)]
    assert all(len({a.group for a in sample}) == 1 for sample in samples) == (strategy == "group")
    assert {sample[0].group for sample in samples} == {"hair", "eye", "mouth", "fashion", "others"}
    for sample in samples:
        assert len({a.slot or a.name for a in sample}) == len(sample)
        assert not {"bald", "bangs"} <= {a.name for a in sample}


def test_a_goal_asks_nothing_of_a_face_that_has_the_attribute():
    bank = torch.randn(500, len(ATTRIBUTES) + 3 * len(COLOURS) + len(AREAS), generator=torch.manual_seed(0))
    goals, column = Goals(ATTRIBUTES, bank), INDEX["beard"]
    faces = torch.zeros(2, bank.shape[1])
    faces[:, column] = torch.tensor([-1, 4])
    add, remove = (goals.wanted(faces, torch.tensor([2 * column + side] * 2))[:, column] for side in (0, 1))
    assert add[0] > 1 and add[1] == 0 and remove[0] == 0 and remove[1] < -1
    assert goals.hold[2 * INDEX["blond hair"], goals.colour("skin")].all()
    assert goals.hold[2 * INDEX["lipstick"], INDEX["masculine"]] > 0
