"""The metadata that an edited file inherits. It is an allowlist, so location, serial numbers and previews are lost."""

import struct
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from xml.etree import ElementTree

from PIL import Image, IptcImagePlugin
from PIL.ExifTags import IFD, Base

MAIN_IFD = 0
_EXIF_ERRORS = (KeyError, OSError, SyntaxError, TypeError, ValueError, struct.error)
_MAX_FIELD_BYTES = 4096  # EXIF and XMP must each fit in one 64 kB JPEG segment
_MAIN_TAGS = (Base.Artist, Base.Copyright, Base.DateTime)
_CAPTURE_TAGS = (
    Base.DateTimeOriginal,
    Base.OffsetTimeOriginal,
    Base.SubsecTimeOriginal,
    Base.DateTimeDigitized,
    Base.OffsetTimeDigitized,
)
_PNG_KEYWORDS = ("Author", "Copyright", "Creation Time")
_IPTC_TAGS = {(2, 80): Base.Artist, (2, 116): Base.Copyright}
_IPTC_DATE = (2, 55)
_XMP_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
}
_XMP_PROPERTIES = {
    "dc": ("creator", "rights"),
    "xmp": ("CreateDate",),
    "xmpRights": ("Marked", "Owner", "UsageTerms", "WebStatement"),
    "photoshop": ("Credit", "DateCreated"),
    "exif": ("DateTimeOriginal",),
}
_XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" '
    'Iptc4xmpExt:DigitalSourceType="http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia">'
    "{properties}</rdf:Description></rdf:RDF></x:xmpmeta>"
)

for _prefix, _uri in _XMP_NAMESPACES.items():
    ElementTree.register_namespace(_prefix, _uri)


@dataclass(frozen=True)
class Metadata:
    """Authorship, capture date and resolution."""

    exif_tags: dict[int, bytes] = field(default_factory=dict)
    """Text tags as bytes: Pillow would replace the non-ASCII characters of a string."""
    xmp_properties: str = ""
    png_text: dict[str, str] = field(default_factory=dict)
    dpi: tuple[float, float] | None = None

    def build_exif(self) -> Image.Exif:
        exif = Image.Exif()
        exif.update({tag: value for tag, value in self.exif_tags.items() if tag in _MAIN_TAGS})
        # Pillow infers the type of these tags from their values, so they must be strings.
        capture_tags = {tag: value.decode("latin-1") for tag, value in self.exif_tags.items() if tag in _CAPTURE_TAGS}
        if capture_tags:
            exif[IFD.Exif] = capture_tags
        if self.dpi:
            exif.update({Base.XResolution: self.dpi[0], Base.YResolution: self.dpi[1], Base.ResolutionUnit: 2})
        return exif

    def build_xmp(self) -> bytes:
        """An XMP packet that also marks the image as AI-edited, with IPTC's digital source type."""
        return _XMP_TEMPLATE.format(properties=self.xmp_properties).encode()


def read_exif_ifds(image: Image.Image) -> dict[int, dict]:
    """The tags of the main, Exif and interoperability IFDs. A damaged IFD is empty."""
    ifds: dict[int, dict] = {MAIN_IFD: {}, IFD.Exif: {}, IFD.Interop: {}}
    if image.format == "PNG":
        image.load()  # `getexif` would decode it too, and its errors must not be suppressed
    with suppress(*_EXIF_ERRORS):
        ifds[MAIN_IFD] = dict(exif := image.getexif())
        for ifd in (IFD.Exif, IFD.Interop):
            ifds[ifd] = exif.get_ifd(ifd)
    return ifds


def read_metadata(image: Image.Image, exif_ifds: dict[int, dict], is_transposed: bool) -> Metadata:
    """The allowed fields of `image`, without mistyped ones. `is_transposed` swaps the axes of the resolution."""
    png_text = {key: str(image.info[key]) for key in _PNG_KEYWORDS if key in image.info}
    tags = _read_iptc_tags(image)
    for tag, keyword in ((Base.Artist, "Author"), (Base.Copyright, "Copyright")):
        if keyword in png_text:
            tags[tag] = png_text[keyword].encode()
    for tag, value in (exif_ifds[MAIN_IFD] | exif_ifds[IFD.Exif]).items():
        if tag in _MAIN_TAGS + _CAPTURE_TAGS and isinstance(value, str | bytes) and value.strip():
            tags[tag] = value.encode("latin-1", "replace") if isinstance(value, str) else value
    tags = {tag: value[:_MAX_FIELD_BYTES] for tag, value in tags.items()}
    dpi = _read_dpi(image, exif_ifds[MAIN_IFD])
    return Metadata(tags, _read_xmp_properties(image), png_text, dpi[::-1] if dpi and is_transposed else dpi)


def _read_dpi(image: Image.Image, tags: dict) -> tuple[float, float] | None:
    unit_scale = 2.54 if tags.get(Base.ResolutionUnit) == 3 else 1
    exif_resolution = tags.get(Base.XResolution, 0), tags.get(Base.YResolution, 0)
    # Without a JFIF density, Pillow's JPEG reader copies the horizontal EXIF resolution to both axes, or invents 72.
    is_derived = image.format in ("JPEG", "MPO") and image.info.get("jfif_unit") not in (1, 2)
    for resolution, scale in ((None if is_derived else image.info.get("dpi"), 1), (exif_resolution, unit_scale)):
        if resolution and all(isinstance(value, Real) and 1 < float(value) * scale < 2**16 for value in resolution):
            return float(resolution[0]) * scale, float(resolution[1]) * scale
    return None


def _read_iptc_tags(image: Image.Image) -> dict[int, bytes]:
    """IPTC IIM datasets, as the equivalent EXIF tags."""
    tags: dict[int, bytes] = {}
    with suppress(IndexError, *_EXIF_ERRORS):
        for key, value in (IptcImagePlugin.getiptcinfo(image) or {}).items():  # type: ignore[arg-type]
            text = b"; ".join(value) if isinstance(value, list) else value
            if key in _IPTC_TAGS and text:
                tags[_IPTC_TAGS[key]] = text
            elif key == _IPTC_DATE and len(text) == 8:  # EXIF leaves the digits of an unknown time blank
                tags[Base.DateTimeOriginal] = b"%s:%s:%s   :  :  " % (text[:4], text[4:6], text[6:])
    return tags


def _read_xmp_properties(image: Image.Image) -> str:
    try:
        root = ElementTree.fromstring(image.info.get("xmp", b"").rstrip(b"\0"))
    except (ElementTree.ParseError, LookupError, TypeError, ValueError):
        return ""
    allowed = {f"{{{_XMP_NAMESPACES[prefix]}}}{name}" for prefix, names in _XMP_PROPERTIES.items() for name in names}
    properties = {}
    for description in root.iterfind(".//rdf:RDF/rdf:Description", _XMP_NAMESPACES):
        for name, value in description.items():  # a simple property may be an attribute or an element
            ElementTree.SubElement(description, name).text = value
        for element in description:
            if element.tag in allowed and len(text := ElementTree.tostring(element, "unicode")) <= _MAX_FIELD_BYTES:
                properties[element.tag] = text.strip()
    return "".join(properties.values())
