"""Photos as people have them get the edit that a clean file gets."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from facesmith import InputError, ManiCLIPEditor, ModelError
from facesmith.cli import main
from facesmith.photo import detectors
from facesmith.photo.io import read_photo

TEXT = "red hair"


def change(editor, photo, text=TEXT):
    return np.asarray(editor.edit(photo, text).convert("RGB"), np.int16) - read_photo(photo).pixels


def assert_alike(found, clean):
    assert np.abs(clean).mean() > 0.5 and np.abs(found - clean).mean() < 0.2 * np.abs(clean).mean()


@pytest.fixture(scope="module")
def clean(editor, scene):
    return change(editor, scene)


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        ("a.heic", "HEIF", "RGB"),
        ("a.webp", "WEBP", "RGB"),
        ("a.avif", "AVIF", "RGB"),
        ("a.jpg", "JPEG", "CMYK"),
        ("Zoë à Noël.JPG", "PNG", "P"),
    ],
)
def test_formats(editor, scene, clean, tmp_path, name, kind, mode):
    (scene.quantize() if mode == "P" else scene.convert(mode)).save(tmp_path / name, kind, quality=92)
    assert_alike(change(editor, tmp_path / name), clean)


def test_a_phone_held_upright(editor, scene, clean, tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    scene.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(change(editor, tmp_path / "a.png"), clean)


def test_gray_of_8_and_16_bits_smiles_alike_and_stays_gray(editor, scene, tmp_path):
    Image.fromarray(np.asarray(gray := scene.convert("L"), np.uint16) * 257).save(tmp_path / "a.png")
    found = change(editor, tmp_path / "a.png", "smiling")
    assert np.array_equal(found, change(editor, gray, "smiling"))
    assert np.abs(found).max() > 60 and not np.ptp(found, axis=2).any()


def test_48_megapixels(editor, scene, clean):
    large = editor.edit(scene.resize((8490, 5660), Image.Resampling.NEAREST), TEXT)
    assert_alike(np.asarray(large.resize(scene.size, Image.Resampling.NEAREST), np.int16) - np.asarray(scene), clean)


@pytest.mark.parametrize(
    ("canvas", "size", "corner", "degrees"),
    [
        ((128, 128), 128, (0, 0), 0),
        ((700, 600), 400, (150, 100), 35),
        ((700, 500), 400, (-90, 50), 0),
        ((3000, 2000), 260, (2100, 400), 0),
    ],
    ids=["aligned crop", "tilted", "at the border", "small in a large scene"],
)
def test_placements(editor, portrait, canvas, size, corner, degrees):
    """The change in the colour of the crown, seen upright."""

    def crown(canvas, size, corner, degrees):
        photo = Image.new("RGB", canvas, "gray")
        photo.paste(portrait.resize((size, size)).rotate(degrees, Image.Resampling.BICUBIC, fillcolor="gray"), corner)
        box = (*corner, corner[0] + size, corner[1] + size)
        edited = editor.edit(photo, TEXT).crop(box).rotate(-degrees).resize((100, 100))
        return np.median(np.asarray(edited)[8:16, 40:60], (0, 1))

    before = np.median(np.asarray(portrait.resize((100, 100)))[8:16, 40:60], (0, 1))
    usual = crown((400, 400), 400, (0, 0), 0)
    assert np.linalg.norm(crown(canvas, size, corner, degrees) - usual) < 0.35 * np.linalg.norm(usual - before)


def edited_halves(image, group):
    changed = (np.asarray(image) != np.asarray(group)).any((0, 2))
    return changed[:400].any(), changed[400:].any()


def test_one_face_of_a_group_or_all(editor, translator, group):
    with pytest.warns(UserWarning, match="largest of 2 faces"):
        assert edited_halves(editor.edit(group, "lipstick"), group) == (False, True)
    assert edited_halves(editor.edit(group, "lipstick", face=1), group) == (True, False)
    both = editor.edit(group, "lipstick", face="all")
    assert (
        edited_halves(both, group) == edited_halves(translator.translate(group, 15, face="all"), group) == (True, True)
    )
    assert np.array_equal(editor.edit(editor.invert_all(group), "lipstick"), both)
    with pytest.raises(InputError, match="from 0 to 1, not 2"):
        editor.edit(group, "lipstick", face=2)


def test_all_finds_a_small_face_beside_a_large_one(editor, portrait):
    photo = Image.new("RGB", (2400, 1200), "gray")
    photo.paste(portrait, (0, 100))
    photo.paste(portrait.resize((220, 220)), (1900, 500))
    assert len(editor.invert_all(photo, steps=0)) == 2


def test_the_command_tells_of_a_group_and_edits_all(editor, group, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(ManiCLIPEditor, "from_pretrained", lambda *_, **__: editor)
    group.save(tmp_path / "us.png")
    main(["edit", str(tmp_path / "us.png"), "lipstick", "-o", str(tmp_path / "one.png")])
    assert "largest of 2 faces in us.png" in capsys.readouterr().err
    main(["edit", str(tmp_path / "us.png"), "lipstick", "-o", str(tmp_path / "all.png"), "--face", "all"])
    assert edited_halves(Image.open(tmp_path / "all.png"), group) == (True, True)


def test_a_batch_equals_single_edits(editor, scene, portrait):
    photos = [scene, portrait.resize((300, 300)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)]
    for photo, edited in zip(photos, editor.edit_batch(photos, TEXT), strict=True):
        assert np.abs(np.asarray(edited, int) - np.asarray(editor.edit(photo, TEXT))).mean() < 0.05


def test_yunet_proposes_the_frame(face, scene, tmp_path, monkeypatch):
    """OpenCV's network is stood in for by one that answers in its format."""

    class Answers:
        def setInputSize(self, size):
            self.size = size

        def detect(self, pixels):
            assert pixels.shape[1::-1] == self.size
            points = [
                face.frame.point(*at) for at in ((0.38, 0.47), (0.62, 0.47), (0.5, 0.6), (0.4, 0.72), (0.6, 0.72))
            ]
            seen = [0.8 * point + complex(36, 36) for point in points]  # the search's scale and margin
            return 1, np.array([[0, 0, 0, 0, *(x for point in seen for x in (point.real, point.imag)), 0.9]])

    (tmp_path / "not.onnx").write_text("not a network")
    with pytest.raises(ModelError, match="must be hog, yunet or YuNet's ONNX file"):
        ManiCLIPEditor.from_pretrained(detector=tmp_path / "not.onnx")
    monkeypatch.setattr("facesmith.inversion.parts.hf_hub_download", lambda repo, file, **_: file)
    monkeypatch.setattr(detectors.cv2, "FaceDetectorYN", type("", (), {"create": lambda *_: Answers()}))
    found = ManiCLIPEditor.from_pretrained(detector="yunet", device="cpu").invert(scene, steps=0)
    assert abs(found.frame.centre - face.frame.centre) + abs(found.frame.across - face.frame.across) < 12
