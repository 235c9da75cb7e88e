import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms

from facesmith import InputError
from facesmith.photo.io import read_photo, write_photo


@pytest.fixture(scope="module")
def clean(portrait):
    return portrait.resize((96, 64))


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def wide_gamut_profile():
    """sRGB's profile with Display P3's primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, "FLIP_LEFT_RIGHT"),
        (3, "ROTATE_180"),
        (4, "FLIP_TOP_BOTTOM"),
        (5, "TRANSPOSE"),
        (6, "ROTATE_90"),
        (7, "TRANSVERSE"),
        (8, "ROTATE_270"),
    ],
)
def test_exif_orientation(clean, tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    clean.transpose(Image.Transpose[stored]).save(tmp_path / "a.png", exif=exif)
    assert distance(read_photo(tmp_path / "a.png").pixels, clean) == 0


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [
        ("a.heic", "HEIF", "RGB"),
        ("a.webp", "WEBP", "RGB"),
        ("a.avif", "AVIF", "RGB"),
        ("a.jpg", "JPEG", "CMYK"),
        ("a.png", "PNG", "P"),
        ("Zoë à Noël.JPG", "PNG", "RGB"),
        ("a.tif", "TIFF", "RGBA"),
    ],
)
def test_formats_and_modes(clean, tmp_path, name, kind, mode):
    (clean.quantize() if mode == "P" else clean.convert(mode)).save(
        tmp_path / name, kind, quality=95
    ) if kind != "TIFF" else clean.convert(mode).save(tmp_path / name)
    photo = read_photo(tmp_path / name)
    assert distance(photo.pixels, clean) < 4
    assert photo.alpha is None


def test_sixteen_bits_are_scaled_and_not_clipped(clean, tmp_path):
    gray = np.asarray(clean.convert("L"))
    Image.fromarray(gray.astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert distance(read_photo(tmp_path / "a.png").pixels, gray[..., None]) == 0


@pytest.mark.parametrize(
    "convert", [lambda x: x, lambda x: x / 255, lambda x: x.astype(np.uint16) * 257, lambda x: x[::-1][::-1]]
)
def test_arrays(clean, convert):
    assert distance(read_photo(convert(np.asarray(clean))).pixels, clean) == 0


@pytest.mark.parametrize(
    "array", [np.zeros((3, 9, 9), np.uint8), np.full((9, 9), 200.0), np.full((9, 9), np.nan), np.zeros((0, 9))]
)
def test_ambiguous_arrays_are_refused(array):
    with pytest.raises(InputError, match="photo array must be"):
        read_photo(array)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_are_named_with_their_cause(clean, tmp_path):
    clean.save(whole := io.BytesIO(), "JPEG", quality=95)
    (tmp_path / "cut.jpg").write_bytes(whole.getvalue()[:1500])
    (tmp_path / "empty.jpg").touch()
    Image.new("1", (15_000, 15_000)).save(tmp_path / "huge.png")
    for name, cause in [
        ("cut.jpg", "damaged"),
        ("empty.jpg", "empty"),
        ("gone.jpg", "no such file"),
        ("huge.png", "limit"),
    ]:
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_photo(tmp_path / name)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".heic", ".avif", ".tif"])
def test_written_files_keep_the_profile_lose_the_place_and_are_marked(clean, tmp_path, suffix):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    clean.save(tmp_path / "in.jpg", exif=exif, icc_profile=wide_gamut_profile())
    assert Image.open(tmp_path / "in.jpg").getexif().get_ifd(ExifTags.IFD.GPSInfo)
    write_photo(read_photo(tmp_path / "in.jpg").to_image(), path := tmp_path / f"out{suffix}")
    with Image.open(path) as written:
        assert written.info["icc_profile"] == wide_gamut_profile()
        assert not written.getexif().get_ifd(ExifTags.IFD.GPSInfo)
    assert b"compositeWithTrainedAlgorithmicMedia" in path.read_bytes()


def test_a_wide_gamut_photo_gets_the_same_edit(editor, scene, face):
    wide, srgb = ImageCms.ImageCmsProfile(io.BytesIO(wide_gamut_profile())), ImageCms.createProfile("sRGB")
    photo = ImageCms.profileToProfile(scene, srgb, wide)
    photo.paste((0, 255, 0), (500, 300, 560, 360))  # beyond sRGB, and near enough to the face to be converted
    edited = editor.edit(photo, "red hair")
    assert edited.getpixel((510, 330)) == (0, 255, 0)
    around = (90, 120, 490, 520)
    assert (
        distance(ImageCms.profileToProfile(edited, wide, srgb).crop(around), editor.edit(face, "red hair").crop(around))
        < 1.5
    )


def test_alpha_is_kept_and_never_dropped_silently(editor, scene, tmp_path):
    photo = scene.convert("RGBA")
    photo.paste((0, 0, 0, 0), (700, 0, 900, 600))
    edited = editor.edit(photo, "red hair")
    assert distance(edited.getchannel("A"), photo.getchannel("A")) == 0
    with pytest.raises(InputError, match="transparency"):
        write_photo(edited, tmp_path / "a.jpg")
    assert not list(tmp_path.iterdir())
