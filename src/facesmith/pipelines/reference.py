"""Requests that copy from a reference photo, such as "hair colour" with `like`."""

import re

from facesmith.compositing.colors import ColorTarget, measure_color, to_lab
from facesmith.errors import InputError
from facesmith.inversion.face import Face
from facesmith.maniclip.prohibitions import is_constraint
from facesmith.photo.scope import Scope
from facesmith.pipelines.palette import find_nearest_trained_name
from facesmith.pipelines.shades import PART_NOUNS, ShadeMatch

REFERENCE_HINT = '`like` copies "hair colour", "lip colour" or "eye colour"'

_PREFIX = r"(?:(?:copy|match|use|take|give|add|the|this|that|these|those|same|person|his|her|him|me|their|them) )*"
_COLOR_SCOPES = {
    r"hair ?colou?r": Scope.HAIR_COLOUR,
    r"lip(?:stick)? colou?r": Scope.LIP_COLOUR,
    r"eye colou?r": Scope.IRIS,
}
_UNSUPPORTED = re.compile(rf"{_PREFIX}(?:hair(?: ?(?:style|cut|do))?|(?:eye|sun)?glasses)")


def match_reference(text: str, reference: Face | None) -> ShadeMatch | None:
    """None unless the phrase `text` names something to copy."""
    scope = next((scope for pattern, scope in _COLOR_SCOPES.items() if re.fullmatch(_PREFIX + pattern, text)), None)
    if reference is None:
        return ShadeMatch("", refusal="name a colour, or pass `like`") if scope and not is_constraint(text) else None
    if _UNSUPPORTED.fullmatch(text):
        raise InputError(f'"{text}" cannot be copied from another photo: {REFERENCE_HINT}.')
    if scope is None:
        return None
    if (color := measure_color(reference.compositor.canvas, scope)) is None:
        raise InputError(f'"{text}" cannot be copied: that part is not visible in the `like` photo.')
    lightness, a, b = to_lab(color).tolist()
    lab, noun = (lightness, a, b), PART_NOUNS[scope]
    target = ColorTarget(scope, lab, f"the colour of the reference's {noun}", is_exact=True)
    return ShadeMatch(f"{find_nearest_trained_name(lab, scope)} {noun}", target)
