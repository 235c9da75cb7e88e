"""Finding the color that a phrase requests, and the part that it is for. All patterns expect normalized text."""

import re
from dataclasses import dataclass

from facesmith.compositing.colors import ColorTarget
from facesmith.photo.scope import Scope
from facesmith.pipelines.palette import COLOR_PATTERN, find_nearest_trained_name, parse_color

PART_NOUNS = {Scope.HAIR_COLOUR: "hair", Scope.LIP_COLOUR: "lipstick", Scope.IRIS: "eyes"}
_PART_PATTERNS = {
    Scope.HAIR_COLOUR: r"hair(?:ed|cut|style)?|locks|curls|bob|pixie|afro",
    Scope.LIP_COLOUR: r"lips?|lipstick",
    Scope.IRIS: r"eyes|eyed|eye(?= colou?r)|iris(?:es)?|contacts|contact lenses",
}
_FACIAL_HAIR = r"beard|mo?ustache|goatee|stubble|sideburns|facial hair|(?:eye)?brows"
_PART = (
    rf"\b(?P<part>{_FACIAL_HAIR}|{'|'.join(_PART_PATTERNS.values())})\b"
    r"(?![ -](?:band|clip|ribbon|bow|tie|pin|net|ring|streak|tip|accessor))"
)
_COLOR = rf"(?P<color>{COLOR_PATTERN})"
_LINK = (
    r"(?:colou?r(?:ed)?|to|into|in|is|are|be|should|must|a|an|the|shade|of|dyed|back|go|turn|more|slightly|bit|little|"
    rf"like|nice|from {COLOR_PATTERN})"
)
_STYLE = r"(?:colou?red|tinted|dyed|matte|glossy|shiny|long|short|wavy|curly|straight|full|thick|bushy)"
_COLOR_AFTER_PART = re.compile(
    rf"(?:{COLOR_PATTERN} )?{_PART}(?: {_LINK})* {_COLOR}(?= (?:colou?r|shade|please|instead|again|now)\b|$)"
)
_COLOR_BEFORE_PART = re.compile(rf"{_COLOR}(?:[ -]{_STYLE})*[ -]{_PART}")
_ANY_COLOR = re.compile(_COLOR)
_HAIR_ONLY_NAME = re.compile(r"\b(?:blonde?|brunette|auburn)\b")
_HAIR_VERB = re.compile(r"(?:go|dye it|dyed) ")
_DEFINITE_PREFIX = re.compile(r"(?<!give )\b(?:the|his|her|my|their) $")
_DESCRIBED_PART = re.compile(rf"\b((?:make|turn|cut) (?:the|his|her|my|their) ){COLOR_PATTERN} (?={_PART} )")
_FACIAL_HAIR_RECOLORING = re.compile(
    rf"\b(?:dye|bleach|darken|lighten|darker|lighter|recolou?r) (?:the |his |her |my |their )?(?:{_FACIAL_HAIR})\b|"
    rf"\b(?:{_FACIAL_HAIR}) (?:darker|lighter|colou?r)\b"
)
_FACIAL_HAIR_REFUSAL = "the colour of a beard, a mustache or eyebrows cannot be set"


@dataclass(frozen=True)
class ShadeMatch:
    reader_text: str
    """The phrase for the reader, with the color replaced by the nearest trained one. Empty if nothing is left."""
    target: ColorTarget | None = None
    refusal: str = ""


def _search_color(text: str) -> re.Match[str] | None:
    if match := _COLOR_AFTER_PART.search(text):
        return match
    if match := _COLOR_BEFORE_PART.search(text):
        is_description = _DEFINITE_PREFIX.search(text[: match.start()]) and match.end() < len(text)
        return None if is_description else match  # "the gray hair has to go"
    for match in _ANY_COLOR.finditer(text):
        is_dyed = _HAIR_VERB.fullmatch(text[: match.start()]) and match.end() == len(text)
        if is_dyed or _HAIR_ONLY_NAME.search(match[0]):
            return match
    return None


def match_shade(text: str) -> ShadeMatch:
    """The color that `text` names for hair, lips or eyes. The reader decides whether it is added or removed."""
    if _FACIAL_HAIR_RECOLORING.search(text):
        return ShadeMatch("", refusal=_FACIAL_HAIR_REFUSAL)
    text = _DESCRIBED_PART.sub(r"\1", text)  # "make her brown hair curly" requests no color
    if not (match := _search_color(text)):
        if re.search(r"#[0-9a-f]{3}", text):
            return ShadeMatch("", refusal='a hex code needs its part, as in "#7b1e2b hair", lips or eyes')
        return ShadeMatch(text)
    name, part = match["color"], match.groupdict().get("part", "hair")
    prefix, suffix = text[: match.start("color")], text[match.end("color") :]
    if re.fullmatch(_FACIAL_HAIR, part):
        if re.search(r"\b(?:remove|shave|no|without|rid|lose)\b", prefix):
            return ShadeMatch(prefix + suffix.lstrip(" -"))
        is_added = re.search(r"\b(?:an?|some|add|grow) (?:\w+ )?$", prefix) and suffix
        return ShadeMatch(prefix + suffix.lstrip(" -") if is_added else "", refusal=_FACIAL_HAIR_REFUSAL)
    scope = next(scope for scope, pattern in _PART_PATTERNS.items() if re.match(pattern, f"{part} color"))
    lab = parse_color(name, scope)
    if match.re is _COLOR_AFTER_PART:  # the reader would also request the old color: "turn her brown hair red"
        start = match.start()
        prefix = text[:start] + re.sub(rf"(?:from )?{COLOR_PATTERN} ", "", prefix[start:])
    target = ColorTarget(scope, lab, f"{name} {PART_NOUNS[scope]}", is_exact=name.startswith("#"))
    return ShadeMatch(prefix + find_nearest_trained_name(lab, scope) + suffix, target)
