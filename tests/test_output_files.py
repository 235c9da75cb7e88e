"""What a saved result inherits from its source file. The images are synthetic, so no model is loaded."""

import io
import pickle
import struct
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, JpegImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo
from test_photo_files import wide_gamut_profile

from facesmith import InputError
from facesmith.photo.io import read_photo, write_photo

AI_MARK = b"compositeWithTrainedAlgorithmicMedia"
SUFFIXES = [".jpg", ".png", ".webp", ".heic", ".avif", ".tif"]
EDITED, UNEDITED = np.s_[:16, :16], np.s_[48:]


def make_pixels(height=96, width=128):
    noise = np.random.default_rng(0).normal(0, 1, (height, width, 3))
    return (128 + 150 * cv2.GaussianBlur(noise, (0, 0), 1.5)).clip(0, 255).astype(np.uint8)


def edit_corner(source):
    photo = read_photo(source)
    pixels = photo.pixels.copy()
    pixels[EDITED] //= 2
    return replace(photo, pixels=pixels).to_image()


@pytest.fixture(params=["write_photo", "save"])
def write(request):
    return write_photo if request.param == "write_photo" else lambda image, path: image.save(path)


@contextmanager
def limit_file_size(byte_count):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("suffix", [".jpg", ".tif", ".bmp", ".png"])
def test_short_write_raises_and_keeps_previous_file(write, tmp_path, suffix):
    image, path = edit_corner(make_pixels()), tmp_path / f"out{suffix}"
    path.write_bytes(b"previous")
    with pytest.raises((InputError, OSError), match="too large"), limit_file_size(2048):
        write(image, path)
    assert path.read_bytes() == b"previous"
    assert list(tmp_path.iterdir()) == [path]


def test_save_follows_symlink_and_keeps_file_mode(tmp_path):
    (target := tmp_path / "target.png").touch(0o600)
    (link := tmp_path / "link.png").symlink_to(target)
    edit_corner(make_pixels()).save(link)
    assert link.is_symlink() and Image.open(target).size == (128, 96)
    assert target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("quality", [60, 98])
def test_jpeg_keeps_tables_and_subsampling(write, tmp_path, quality, subsampling):
    Image.fromarray(make_pixels()).save(tmp_path / "in.jpg", quality=quality, subsampling=subsampling)
    write(edit_corner(tmp_path / "in.jpg"), tmp_path / "out.jpg")
    with Image.open(tmp_path / "in.jpg") as source, Image.open(tmp_path / "out.jpg") as output:
        assert output.quantization == source.quantization
        assert JpegImagePlugin.get_sampling(output) == subsampling


@pytest.mark.parametrize("shape", [(192, 256), (200, 264), (195, 259)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_jpeg_pixels_far_from_edit_move_under_0_4_levels(tmp_path, orientation, shape):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    for mode, quality, subsampling in [("RGB", 75, 2), ("RGB", 98, 2), ("RGB", 92, 1), ("RGB", 92, 0), ("L", 80, 0)]:
        source = Image.fromarray(make_pixels(*shape)).convert(mode)
        source.save(tmp_path / "in.jpg", quality=quality, subsampling=subsampling, exif=exif)
        edit_corner(tmp_path / "in.jpg").save(tmp_path / "out.jpg")
        difference = np.asarray(Image.open(tmp_path / "out.jpg"), float) - read_photo(tmp_path / "in.jpg").pixels
        assert np.abs(difference[UNEDITED]).mean() < 0.4, (mode, quality, subsampling)


def test_save_arguments_override_inherited_settings(tmp_path):
    Image.fromarray(make_pixels()).save(tmp_path / "in.jpg", quality=98, dpi=(300, 300))
    Image.fromarray(make_pixels()).save(tmp_path / "expected.jpg", quality=40)
    edit_corner(tmp_path / "in.jpg").save(buffer := io.BytesIO(), "JPEG", quality=40, dpi=(96, 96))
    assert Image.open(buffer).quantization == Image.open(tmp_path / "expected.jpg").quantization
    assert Image.open(buffer).info["dpi"] == (96, 96)


def test_webp_stays_lossless_or_lossy(write, tmp_path):
    Image.fromarray(make_pixels()).save(tmp_path / "lossless.webp", lossless=True, icc_profile=wide_gamut_profile())
    write(edited := edit_corner(tmp_path / "lossless.webp"), tmp_path / "out.webp")
    assert np.array_equal(Image.open(tmp_path / "out.webp"), edited)
    Image.fromarray(make_pixels()).save(tmp_path / "lossy.webp", icc_profile=wide_gamut_profile())
    write(edit_corner(tmp_path / "lossy.webp"), tmp_path / "out.webp")
    assert b"VP8 " in (tmp_path / "out.webp").read_bytes()


@pytest.mark.parametrize("channel_count", [1, 3, 4])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_samples_are_exact_outside_edit(write, tmp_path, suffix, channel_count):
    samples = np.random.default_rng(0).integers(0, 2**16, (96, 128, channel_count), np.uint16)
    cv2.imwrite(tmp_path / f"in{suffix}", samples)
    write(edit_corner(tmp_path / f"in{suffix}"), tmp_path / f"out{suffix}")
    output = cv2.imread(tmp_path / f"out{suffix}", cv2.IMREAD_UNCHANGED)
    assert output.dtype == np.uint16
    assert (output[UNEDITED] == samples[UNEDITED]).all()
    assert np.abs(output[EDITED][..., :3] - samples[EDITED][..., :3] / 2).max() < 257


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bit_file_keeps_profile_metadata_and_orientation(tmp_path, suffix):
    samples = np.random.default_rng(0).integers(0, 2**16, (96, 128, 3), np.uint16)
    exif = make_exif()
    exif[Base.Orientation] = 6
    options = {"tiffinfo": dict(exif)} if suffix == ".tif" else {"exif": exif}
    read_photo(samples).to_image().save(tmp_path / f"in{suffix}", icc_profile=wide_gamut_profile(), **options)
    write_photo(edit_corner(tmp_path / f"in{suffix}"), output := tmp_path / f"out{suffix}")
    assert np.array_equal(read_photo(output).source_samples[UNEDITED], np.rot90(samples, -1)[UNEDITED])
    assert read_photo(output).profile == wide_gamut_profile()
    assert_authorship(output)


def test_16_bit_samples_survive_copy_pickle_and_second_edit(tmp_path):
    samples = np.random.default_rng(0).integers(0, 2**16, (96, 128, 3), np.uint16)
    edit_corner(pickle.loads(pickle.dumps(edit_corner(samples).copy()))).save(tmp_path / "out.png")
    assert np.array_equal(cv2.imread(tmp_path / "out.png", cv2.IMREAD_UNCHANGED)[48:, :, ::-1], samples[48:])


def test_downscaled_16_bit_photo_is_saved_at_its_own_size(tmp_path):
    photo = read_photo(make_pixels().astype(np.uint16) * 257)
    replace(photo, pixels=photo.pixels[::2, ::2]).to_image().save(tmp_path / "out.png")
    assert np.array_equal(Image.open(tmp_path / "out.png"), make_pixels()[::2, ::2])


def make_exif():
    exif = Image.Exif()
    exif.update({Base.Artist: "Zoë Example".encode(), Base.Copyright: "© 2020 Example".encode()})
    exif.update({Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2})
    exif[IFD.Exif] = {Base.DateTimeOriginal: "2020:05:17 10:11:12", Base.BodySerialNumber: "SERIAL-123"}
    exif[IFD.GPSInfo] = {GPS.GPSMapDatum: "LOCATION-456"}
    return exif


def assert_authorship(path):
    with Image.open(path) as image:
        exif = image.getexif()
        assert exif[Base.Artist].encode("latin-1").decode() == "Zoë Example"
        assert exif[Base.Copyright].encode("latin-1").decode() == "© 2020 Example"
        assert exif.get_ifd(IFD.Exif) == {Base.DateTimeOriginal: "2020:05:17 10:11:12"}
        assert image.info.get("dpi", [exif[Base.XResolution]])[0] == pytest.approx(300, abs=0.01)
    content = path.read_bytes()
    assert AI_MARK in content and b"SERIAL-123" not in content and b"LOCATION-456" not in content


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_authorship_date_and_dpi_are_kept_and_private_tags_dropped(write, tmp_path, suffix):
    options = {"tiffinfo": dict(make_exif())} if suffix == ".tif" else {"exif": make_exif().tobytes()}
    Image.fromarray(make_pixels(32, 32)).save(tmp_path / f"in{suffix}", **options)
    assert b"SERIAL-123" in (tmp_path / f"in{suffix}").read_bytes()
    write(edit_corner(tmp_path / f"in{suffix}"), tmp_path / f"out{suffix}")
    assert_authorship(tmp_path / f"out{suffix}")


def test_compressed_tiff_keeps_capture_date(tmp_path):
    Image.fromarray(make_pixels()).save(tmp_path / "in.jpg", exif=make_exif())
    edit_corner(tmp_path / "in.jpg").save(tmp_path / "out.tif", compression="tiff_lzw")
    assert Image.open(tmp_path / "out.tif").getexif()[Base.DateTimeOriginal] == "2020:05:17 10:11:12"


def test_xmp_authorship_is_kept_and_location_dropped(tmp_path):
    xmp = (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        b'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xmp="http://ns.adobe.com/xap/1.0/" '
        b'xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:GPSLatitude="LOCATION-456" xmp:CreateDate="2020-05-17">'
        b"<dc:creator><rdf:Seq><rdf:li>A &amp; B</rdf:li></rdf:Seq></dc:creator>"
        b"</rdf:Description></rdf:RDF></x:xmpmeta>"
    )
    Image.fromarray(make_pixels()).save(tmp_path / "in.jpg", xmp=xmp)
    edit_corner(tmp_path / "in.jpg").save(tmp_path / "out.jpg")
    written = Image.open(tmp_path / "out.jpg").info["xmp"]
    assert b"<rdf:li>A &amp; B</rdf:li>" in written and b">2020-05-17<" in written and AI_MARK in written
    assert b"LOCATION-456" not in written


def test_iptc_and_png_authorship_is_kept(tmp_path):
    datasets = b"\x1c\x02\x74\x00\x06Agency"
    resource = b"Photoshop 3.0\x008BIM\x04\x04\x00\x00" + struct.pack(">I", len(datasets)) + datasets + b"\0"
    segment = b"\xff\xed" + struct.pack(">H", len(resource) + 2) + resource
    Image.fromarray(make_pixels()).save(tmp_path / "in.jpg", extra=segment)
    (text := PngInfo()).add_text("Copyright", "Agency")
    Image.fromarray(make_pixels()).save(tmp_path / "in.png", pnginfo=text)
    for name in ("in.jpg", "in.png"):
        edit_corner(tmp_path / name).save(tmp_path / "out.jpg")
        assert Image.open(tmp_path / "out.jpg").getexif()[Base.Copyright] == "Agency"


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".gif"])
def test_derived_images_keep_ai_mark(tmp_path, suffix):
    image = edit_corner(make_pixels())
    for derived in (image.copy(), image.resize((9, 9)), image.crop((0, 0, 9, 9)), image.rotate(9), image.convert("L")):
        derived.save(tmp_path / f"out{suffix}")
        assert AI_MARK in (tmp_path / f"out{suffix}").read_bytes()


def test_callers_png_text_is_added_to_ai_mark():
    (text := PngInfo()).add_text("Title", "Holiday")
    edit_corner(make_pixels()).save(buffer := io.BytesIO(), "PNG", pnginfo=text)
    assert Image.open(buffer).info["Title"] == "Holiday" and AI_MARK in buffer.getvalue()


@pytest.mark.parametrize("suffix", [".gif", ".bmp"])
def test_formats_without_profile_are_converted_to_srgb(write, tmp_path, suffix):
    source = Image.new("RGB", (64, 64), (200, 90, 60))
    source.info["icc_profile"] = wide_gamut_profile()
    expected = ImageCms.profileToProfile(source, io.BytesIO(wide_gamut_profile()), ImageCms.createProfile("sRGB"))
    write(edit_corner(source), tmp_path / f"out{suffix}")
    assert Image.open(tmp_path / f"out{suffix}").convert("RGB").getpixel((60, 60)) == expected.getpixel((60, 60))


def test_gif_keeps_transparency(write, tmp_path):
    source = Image.fromarray(make_pixels()).quantize(255)
    source.paste(255, (64, 48, 128, 96))
    source.save(tmp_path / "in.gif", transparency=255)
    write(edited := edit_corner(tmp_path / "in.gif"), tmp_path / "out.gif")
    assert edited.getchannel("A").getextrema() == (0, 255)
    assert np.array_equal(Image.open(tmp_path / "out.gif").convert("RGBA").getchannel("A"), edited.getchannel("A"))
