"""Color spaces. Every way in which a file can declare one is converted to an ICC profile."""

import io
import re
import struct

import numpy as np
from PIL import ExifTags, Image, ImageCms

SRGB = ImageCms.createProfile("sRGB")

Chromaticities = tuple[float, ...]
"""CIE x and y of white, red, green and blue, in the order of PNG's cHRM chunk."""

_D65 = (0.3127, 0.3290)
_SRGB_PRIMARIES = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_ADOBE_RGB_PRIMARIES, _ADOBE_RGB_GAMMA = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256
# By the ColourPrimaries code of ITU-T H.273, which HEIF's and AVIF's nclx box and PNG's cICP chunk use.
_CICP_PRIMARIES = {
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
_CICP_GAMMAS, _CICP_PQ, _CICP_HLG = {5: 2.8, 8: 1.0, 17: 2.6}, 16, 18
_CICP_FIELDS = re.compile(rb"colrnclx\0(.)\0(.)|\0\0\0\x04cICP(.)(.)", re.DOTALL)
_HDR_WHITE_NITS, _HDR_KNEE = 203, 0.6  # reference white of ITU-R BT.2408; linear level where highlights roll off

_D50_XYZ = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_SIGNAL = np.linspace(0, 1, 1024)


def _decode_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _get_cicp_curve(transfer: int) -> np.ndarray:
    """Linear light at each value of `_SIGNAL`. PQ and HLG (ITU-R BT.2100) are tone-mapped to the range 0 to 1."""
    if transfer == _CICP_PQ:
        power = _SIGNAL ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    elif transfer == _CICP_HLG:
        upper = (np.exp((_SIGNAL - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(_SIGNAL <= 0.5, _SIGNAL**2 / 3, upper) ** 1.2
    else:
        return _SIGNAL ** _CICP_GAMMAS[transfer] if transfer in _CICP_GAMMAS else _decode_srgb(_SIGNAL)
    linear = nits / _HDR_WHITE_NITS
    excess = np.maximum(linear - _HDR_KNEE, 0)
    return np.minimum(linear, _HDR_KNEE) + excess / (1 + excess / (1 - _HDR_KNEE))


def _build_profile(primaries: Chromaticities, curve: np.ndarray) -> bytes:
    """An ICC v2 matrix profile. `curve` is linear light at evenly spaced signal values."""
    x, y = np.reshape(primaries, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    white, matrix = xyz[:, 0] / y[0], xyz[:, 1:]
    adaptation = np.linalg.solve(_BRADFORD, np.diag(_BRADFORD @ _D50_XYZ / (_BRADFORD @ white)) @ _BRADFORD)
    colorants = adaptation @ (matrix * np.linalg.solve(matrix, white))

    def pack_xyz(values: np.ndarray) -> bytes:
        return np.rint(values * 65536).astype(">i4").tobytes()

    curve_tag = struct.pack(">4s4xI", b"curv", len(curve)) + np.rint(curve * 65535).astype(">u2").tobytes()
    tags = {
        b"desc": struct.pack(">4s4xI11s78x", b"desc", 11, b"Source RGB"),
        b"cprt": b"text\0\0\0\0No copyright\0",
        b"wtpt": b"XYZ \0\0\0\0" + pack_xyz(_D50_XYZ),
    }
    for channel, colorant in zip((b"r", b"g", b"b"), colorants.T, strict=True):
        tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + pack_xyz(colorant), channel + b"TRC": curve_tag}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for signature, data in tags.items():
        table += struct.pack(">4sII", signature, start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    fields = start + len(body), 0x02400000, b"mntrRGB XYZ ", 2000, 1, 1, b"acsp", pack_xyz(_D50_XYZ)
    return struct.pack(">I4xI12s3H6x4s28x12s48x", *fields) + table + body


def infer_profile(image: Image.Image, exif_ifds: dict[int, dict], header: bytes) -> bytes | None:
    """A profile for the color space that `image` declares without one. None for sRGB.

    `header` is the start of the image's file, if it has one.
    """
    primaries, curve = _SRGB_PRIMARIES, _decode_srgb(_SIGNAL)
    codes: tuple[int, ...] = ()
    if nclx := image.info.get("nclx_profile"):
        codes = nclx["color_primaries"], nclx["transfer_characteristics"]
    elif image.format in ("AVIF", "PNG") and (match := _CICP_FIELDS.search(header)):  # Pillow exposes neither
        codes = tuple(group[0] for group in match.groups() if group)
    if codes:
        primaries, curve = _CICP_PRIMARIES.get(codes[0], primaries), _get_cicp_curve(codes[1])
    elif exif_ifds[ExifTags.IFD.Interop].get(ExifTags.Interop.InteropIndex) == "R03":  # DCF's optional color space
        primaries, curve = _ADOBE_RGB_PRIMARIES, _SIGNAL**_ADOBE_RGB_GAMMA
    elif "srgb" not in image.info:
        if len(declared := image.info.get("chromaticity", ())) == 8 and 0 < min(declared) <= max(declared) < 1:
            primaries = declared
        if (gamma := image.info.get("gamma")) and abs(1 / gamma - 2.2) > 0.05:  # 2.2 is the usual label for sRGB
            curve = _SIGNAL ** (1 / gamma)
    is_srgb = np.allclose(primaries, _SRGB_PRIMARIES, atol=1e-3) and np.array_equal(curve, _decode_srgb(_SIGNAL))
    return None if is_srgb else _build_profile(primaries, curve)


def build_transform(profile: bytes, mode: str = "RGB", inverse: bool = False) -> ImageCms.ImageCmsTransform:
    """The transform from pixels of `mode` in `profile` to sRGB, or its `inverse`."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    if inverse:
        return ImageCms.buildTransform(SRGB, source, "RGB", mode)
    return ImageCms.buildTransform(source, SRGB, mode, "RGB")


def is_usable_profile(profile: bytes, mode: str = "RGB", inverse: bool = False) -> bool:
    """False for a damaged profile, and for one whose color space is not that of `mode`."""
    try:
        build_transform(profile, mode, inverse)
    except (OSError, ImageCms.PyCMSError):
        return False
    return True


def convert_gray_profile(profile: bytes) -> bytes:
    """An RGB profile with the tone curve of the gray `profile`."""
    ramp = build_transform(profile, "L").apply(Image.fromarray(np.arange(256, dtype=np.uint8)[None]))
    return _build_profile(_SRGB_PRIMARIES, _decode_srgb(np.asarray(ramp)[0, :, 1] / 255))
