"""The compositor's priors on synthetic maps, and the bundled compositor on generated faces."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageOps

from facesmith import ManiCLIPEditor
from facesmith.compositing.flow import estimate_face_flow
from facesmith.compositing.grid import Grid
from facesmith.compositing.guides import warp_face
from facesmith.compositing.hair_layout import replace_hair
from facesmith.compositing.inpainting import inpaint_backdrop
from facesmith.compositing.inputs import Material, to_layout
from facesmith.compositing.presence import keep_own_hair
from facesmith.hub import BUNDLED
from facesmith.models.compositor import Compositor
from facesmith.photo.frame import CANVAS
from facesmith.photo.parser import Part
from facesmith.photo.scope import Scope
from facesmith.utils.filters import dilate

GRID = Grid(CANVAS, torch.device("cpu"))  # the crop is rows and columns 64 to 288
FACE, CROWN = (np.s_[130:260, 125:227], Part.SKIN), (np.s_[80:130, 100:252], Part.HAIR)
LEFT_STRAND, RIGHT_STRAND = (np.s_[130:380, 100:125], Part.HAIR), (np.s_[130:380, 227:252], Part.HAIR)


def make_parts(*rectangles):
    labels = torch.zeros(448, 352, dtype=torch.long)
    for region, part in rectangles:
        labels[region] = part
    return F.one_hot(labels, len(Part)).permute(2, 0, 1)[None].float()


def to_array(image):
    return np.asarray(image.convert("RGB"), np.int16)


def test_dilate_equals_max_pooling():
    x = torch.rand(1, 2, 20, 31, generator=torch.manual_seed(0))
    for radius in (1, 2, 7):
        assert torch.equal(dilate(x, radius), F.max_pool2d(x, 2 * radius + 1, 1, radius))


def test_flow_recovers_a_shift(face):
    render = face.renders.preview
    shift = torch.tensor([3.0, -2.0]).view(1, 2, 1, 1).expand(-1, -1, 112, 112)
    flow = estimate_face_flow(warp_face(render, shift), render, sigma=5)
    assert (flow - shift)[..., 45:85, 35:77].abs().max() < 0.5


def test_inpainting_continues_stripes_and_ignores_erased_pixels():
    stripes = (torch.arange(256) // 16 % 2).float().expand(1, 3, 256, 256)
    layout, mask = torch.zeros(1, len(Material), 128, 128), torch.zeros(1, 1, 128, 128)
    layout[:, Material.BACKGROUND], mask[..., 48:80, 48:80] = 1, 1
    photo = stripes.clone()
    photo[..., 96:160, 96:160] = torch.tensor([9.0, 0, 0]).view(3, 1, 1)
    smooth, textured = ((x - stripes)[..., 96:160, 96:160].abs().mean() for x in inpaint_backdrop(photo, layout, mask))
    assert textured < 0.2 * smooth


def test_detached_hair_is_background():
    stranger = np.s_[200:300, 300:340], Part.HAIR
    parts = keep_own_hair(make_parts(FACE, CROWN, LEFT_STRAND, stranger), GRID)[0]
    assert parts[Part.HAIR, 100, 170] > 0.95 and parts[Part.HAIR, 370, 112] > 0.95
    assert parts[Part.BACKGROUND, 250, 320] > 0.95


def test_only_hair_that_the_render_lost_is_erased_below_the_crop():
    photo, coverage = make_parts(FACE, CROWN, LEFT_STRAND, RIGHT_STRAND), (GRID.get_overhang() == 0).float()
    assert not replace_hair(Scope.HAIR_SHAPE, photo, photo, coverage, to_layout(photo), GRID)[1].any()
    after = make_parts(FACE, CROWN, RIGHT_STRAND)
    layout, erase = replace_hair(Scope.HAIR_SHAPE, photo, after, coverage, to_layout(photo), GRID)
    assert erase[..., 300:380, 100:125].min() > 0.99 and layout[0, Material.HAIR, 300:380, 100:125].max() < 0.01
    assert not erase[..., 227:252].any()


def test_neighbor_keeps_their_hair(editor, portrait):
    one = np.asarray(portrait.resize((400, 400)))
    both = np.concatenate([one[:, :345], one[:, 50:]], 1)
    left = min(editor.invert_all(both), key=lambda face: face.frame.centre.real)
    changed = np.abs(to_array(editor.edit(left, "bald")) - both).max(2) > 20
    assert changed[:100, :345].mean() > 0.3 and not changed[:, 365:].any()


def test_gray_hair_shows_on_a_sepia_photo_and_keeps_its_toning(editor, scene, face):
    def tone(image):
        return ImageOps.colorize(image.convert("L"), "#1a0f05", "#fff3dd", mid="#9a7b55")

    edited = editor.edit(tone(scene), "gray hair and eyeglasses")
    before, after = (face.frame.cut(np.asarray(x), 400)[35:60, 160:240].mean() for x in (tone(scene), edited))
    assert after > before + 30
    ramp = to_array(tone(Image.linear_gradient("L")))[:, 0]
    pixels = to_array(edited)
    expected_warmth = np.interp(pixels.mean(2), ramp.mean(1), ramp[:, 0] - ramp[:, 2])
    changed = np.abs(pixels - to_array(tone(scene))).max(2) > 10
    assert np.abs(pixels[..., 0] - pixels[..., 2] - expected_warmth)[changed].mean() < 3


def test_object_in_front_of_the_chin_survives_a_beard(editor, portrait):
    photo = portrait.resize((512, 512))
    ImageDraw.Draw(photo).ellipse((215, 405, 305, 560), fill=(30, 70, 190))
    change = np.abs(to_array(editor.edit(photo, "a full beard")) - to_array(photo)).max(2)
    assert change[420:470, 240:280].mean() < 2 and (change[330:420] > 20).mean() > 0.03


def test_uncovered_background_has_the_grain_of_the_photo(editor, portrait):
    noise = np.random.default_rng(0).normal(0, 7, (1024, 1024, 1))
    photo = np.clip(to_array(portrait) + noise, 0, 255).astype(np.uint8)
    edited = to_array(editor.edit(photo, "bald"))
    replaced = (np.abs(edited - photo).max(2) > 30)[:200, 1:]
    old, new = (np.median(np.abs(np.diff(x[:200, :, 1].astype(int)))[replaced]) for x in (photo, edited))
    assert replaced.mean() > 0.1 and 0.5 * old < new < 1.5 * old


def test_saved_model_uses_its_own_compositor_or_else_the_bundled_one(editor, face, scene, tmp_path):
    shutil.copytree(BUNDLED, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("compositor"))
    phrases = editor.read("eyeglasses")

    def edit():
        loaded = ManiCLIPEditor.from_pretrained(tmp_path, device="cpu")
        return to_array(loaded.apply(loaded.invert(scene), phrases))

    expected = to_array(editor.apply(face, phrases))
    assert np.array_equal(edit(), expected)
    Compositor((8, 8, 8, 8, 8)).save_pretrained(tmp_path / "compositor")
    assert np.abs(edit() - expected).max() > 10


def test_inversion_pools_only_by_whole_factors(editor, scene, monkeypatch):
    """MPS refuses adaptive pooling to a size that does not divide the input's."""
    pool = F.adaptive_avg_pool2d

    def pool_as_on_mps(x, size):
        if any(length % n for length, n in zip(x.shape[2:], np.broadcast_to(size, 2), strict=True)):
            pytest.fail(f"Adaptive pooling from {x.shape[2:]} to {size}")
        return pool(x, size)

    monkeypatch.setattr(F, "adaptive_avg_pool2d", pool_as_on_mps)
    assert not np.array_equal(editor.edit(editor.invert(scene, steps=1), "smiling"), scene)
