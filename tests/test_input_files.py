"""Unusual but valid input files. The images are synthetic, so no model is loaded."""

import struct

import numpy as np
import pytest
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base, Interop
from PIL.PngImagePlugin import PngInfo
from test_output_files import make_pixels
from test_photo_files import wide_gamut_profile

from facesmith import InputError
from facesmith.photo.io import read_photo, write_photo

COLOR = (200, 90, 60)
P3_COLOR_IN_SRGB = (215, 82, 50)


def read_srgb_color(path):
    photo = read_photo(path)
    return photo.to_srgb(photo.pixels)[8, 8].tolist()


def assert_displayed_color(path, expected):
    """Of the file at `path`, and of the file that an edit of it writes."""
    write_photo(read_photo(path).to_image(), output := path.with_stem("out"))
    assert read_srgb_color(path) == pytest.approx(expected, abs=3)
    assert read_srgb_color(output) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (12, 13, COLOR, P3_COLOR_IN_SRGB),
        (1, 13, COLOR, COLOR),
        (9, 16, (108,) * 3, (124,) * 3),  # PQ: 41 nits, a fifth of reference white
        (9, 18, (108,) * 3, (113,) * 3),  # HLG: 34 nits
    ],
)
def test_heic_nclx_color_is_kept(tmp_path, primaries, transfer, stored, expected):
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer, "matrix_coefficients": 6}
    Image.new("RGB", (64, 64), stored).save(tmp_path / "in.heic", quality=95, full_range_flag=1, **codes)
    assert_displayed_color(tmp_path / "in.heic", expected)


def test_avif_nclx_color_is_kept(tmp_path):
    Image.new("RGB", (64, 64), COLOR).save(path := tmp_path / "in.avif", quality=95)
    path.write_bytes(path.read_bytes().replace(b"colrnclx\0\x01", b"colrnclx\0\x0c"))
    assert_displayed_color(path, P3_COLOR_IN_SRGB)


@pytest.mark.parametrize(
    ("chunk_type", "data", "expected"),
    [
        (b"gAMA", struct.pack(">I", 100_000), (229, 160, 133)),
        (b"gAMA", struct.pack(">I", 45_455), COLOR),
        (b"cICP", bytes([12, 13, 0, 1]), P3_COLOR_IN_SRGB),
        (b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000), P3_COLOR_IN_SRGB),
    ],
)
def test_png_color_chunks_are_kept(tmp_path, chunk_type, data, expected):
    (chunks := PngInfo()).add(chunk_type, data)
    Image.new("RGB", (16, 16), COLOR).save(tmp_path / "in.png", pnginfo=chunks)
    assert_displayed_color(tmp_path / "in.png", expected)


def test_exif_adobe_rgb_is_kept(tmp_path):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.ColorSpace: 0xFFFF, IFD.Interop: {Interop.InteropIndex: "R03"}}
    Image.new("RGB", (16, 16), COLOR).save(tmp_path / "in.jpg", exif=exif, quality=98)
    assert_displayed_color(tmp_path / "in.jpg", (227, 90, 56))


@pytest.mark.parametrize(
    "profile",
    [
        wide_gamut_profile()[:60],
        wide_gamut_profile()[:300],
        wide_gamut_profile().replace(b"gXYZ", b"zzzz"),
        ImageCms.ImageCmsProfile(ImageCms.createProfile("LAB")).tobytes(),
    ],
    ids=["truncated header", "truncated tags", "missing tag", "wrong color space"],
)
def test_damaged_icc_profile_is_ignored(tmp_path, profile):
    Image.new("RGB", (16, 16), COLOR).save(tmp_path / "in.jpg", icc_profile=profile, quality=98)
    assert_displayed_color(tmp_path / "in.jpg", COLOR)


@pytest.mark.parametrize(
    ("tag", "field_type"), [(Base.XResolution, 2), (Base.ResolutionUnit, 2), (Base.Artist, 3), (IFD.Exif, 2)]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_rotated_jpeg_with_mistyped_exif_tag_is_read(tmp_path, tag, field_type):
    entries = struct.pack("<HHII", Base.Orientation, 3, 1, 6) + struct.pack("<HHI4s", tag, field_type, 2, b"7\0\0\0")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(make_pixels()).save(tmp_path / "in.jpg", exif=exif)
    photo = read_photo(tmp_path / "in.jpg")
    assert np.array_equal(photo.pixels, np.rot90(Image.open(tmp_path / "in.jpg"), -1))
    write_photo(photo.to_image(), tmp_path / "out.jpg")
    assert Image.open(tmp_path / "out.jpg").size == (96, 128)


@pytest.mark.parametrize("suffix", [".tif", ".webp", ".heic", ".avif"])
def test_orientation_is_applied_once(tmp_path, suffix):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    Image.fromarray(make_pixels()).save(path := tmp_path / f"in{suffix}", exif=exif.tobytes())
    with Image.open(path) as image:
        assert read_photo(image).pixels.shape == read_photo(image).pixels.shape == (128, 96, 3)
    assert np.abs(read_photo(path).pixels - np.rot90(make_pixels(), -1).astype(float)).mean() < 15


@pytest.mark.parametrize("suffix", [".gif", ".tif", ".png", ".webp", ".avif", ".heic"])
def test_multiple_frames_are_refused(tmp_path, suffix):
    first, second = (Image.new("RGB", (32, 32), color) for color in ("red", "blue"))
    first.save(tmp_path / f"in{suffix}", save_all=True, append_images=[second])
    with pytest.raises(InputError, match=f"in{suffix}.*2 frames or pages"):
        read_photo(tmp_path / f"in{suffix}")


@pytest.mark.parametrize("suffix", [".mpo", ".tif"])
def test_embedded_preview_is_not_a_frame(tmp_path, suffix):
    preview = Image.new("RGB", (8, 8))
    preview.encoderinfo = {"tiffinfo": {Base.NewSubfileType: 1}}
    Image.new("RGB", (32, 32), COLOR).save(tmp_path / f"in{suffix}", save_all=True, append_images=[preview])
    assert_displayed_color(tmp_path / f"in{suffix}", COLOR)


@pytest.mark.parametrize(
    "convert",
    [
        lambda gray: Image.fromarray(gray).convert("I"),
        lambda gray: Image.fromarray(gray).convert("F"),
        lambda gray: Image.fromarray(gray.astype(np.int32) * 257),
        lambda gray: Image.fromarray(np.where(gray == 255, 1.02, gray / 255).astype(np.float32)),
    ],
    ids=["I to 255", "F to 255", "I to 65535", "F to 1.02"],
)
def test_integer_and_float_modes_are_scaled(tmp_path, convert):
    gray = np.arange(256, dtype=np.uint8).reshape(16, 16)
    convert(gray).save(tmp_path / "in.tif")
    assert np.array_equal(read_photo(tmp_path / "in.tif").pixels[..., 0], gray)


def test_planar_16_bit_tiff_is_refused(tmp_path):
    image = read_photo(np.zeros((8, 8, 3), np.uint16)).to_image()
    image.save(tmp_path / "in.tif", tiffinfo={Base.PlanarConfiguration: 2})
    with pytest.raises(InputError, match=r"in\.tif.*interleaved"):
        read_photo(tmp_path / "in.tif")


def test_64_megapixel_photo_is_read(tmp_path):
    Image.new("1", (9248, 6936)).save(tmp_path / "in.png")
    assert read_photo(tmp_path / "in.png").pixels.shape == (6936, 9248, 3)


@pytest.mark.parametrize(("height", "cause"), [(14_000, "damaged"), (14_001, "limit of 210 megapixels")])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_size_limit_is_210_megapixels(tmp_path, height, cause):
    """The file has a header and no pixels, so a size within the limit fails later, in the decoder."""
    header = b"BM" + struct.pack("<IIIIiiHH24x", 0, 0, 54, 40, 15_000, height, 1, 24)
    (tmp_path / "in.bmp").write_bytes(header)
    with pytest.raises(InputError, match=cause):
        read_photo(tmp_path / "in.bmp")
