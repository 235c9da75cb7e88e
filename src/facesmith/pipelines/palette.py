"""Color names and their CIELAB values, as the mean color of a part in a well-lit photo."""

import re

import numpy as np
import torch
from PIL import ImageColor

from facesmith.compositing.colors import Lab, to_lab
from facesmith.errors import InputError
from facesmith.photo.scope import Scope

# fmt: off
_HAIR_COLORS: dict[str, Lab] = {
    "blond": (57, 7, 21), "black": (9, 1, 1), "brown": (28, 8, 13), "gray": (56, 0.5, 2), "white": (78, 0, 3),
    "red": (33, 21, 22), "pink": (58, 34, 2), "purple": (32, 27, -25), "blue": (34, 2, -29), "green": (41, -24, 15),
    "ash": (56, 2, 8), "ash blond": (62, 2, 11), "ash brown": (35, 3, 7), "honey": (56, 11, 32),
    "honey blond": (58, 10, 31), "platinum": (79, 1, 10), "platinum blond": (79, 1, 11), "golden": (65, 8, 35),
    "gold": (65, 8, 35), "golden blond": (66, 7, 33), "golden brown": (40, 11, 25), "strawberry": (58, 19, 27),
    "strawberry blond": (59, 17, 27), "dirty blond": (50, 5, 18), "sandy": (58, 6, 19), "champagne": (72, 5, 16),
    "flaxen": (73, 3, 24), "yellow": (74, 2, 52), "auburn": (28, 21, 19), "copper": (43, 27, 35),
    "ginger": (48, 24, 36), "orange": (54, 34, 50), "chestnut": (28, 14, 16), "mahogany": (23, 20, 11),
    "burgundy": (21, 28, 7), "wine": (21, 28, 7), "cherry": (27, 38, 18), "cherry red": (29, 40, 20),
    "plum": (23, 22, -8), "caramel": (46, 13, 28), "chocolate": (22, 9, 11), "mocha": (30, 7, 10),
    "espresso": (14, 4, 5), "brunette": (25, 7, 11), "jet black": (5, 0, 0), "raven": (7, 1, -2),
    "blue black": (8, 2, -8), "silver": (70, 0, -1), "steel gray": (50, -1, -3), "charcoal": (28, 0, -1),
    "salt and pepper": (46, 0, 2), "snow white": (84, 0, 1), "rose gold": (63, 20, 15), "lilac": (64, 16, -17),
    "lavender": (66, 13, -19), "violet": (36, 32, -33), "emerald": (38, -32, 10), "mint": (74, -20, 6),
}
_LIP_COLORS: dict[str, Lab] = {
    "red": (40, 53, 29), "pink": (56, 41, 6), "nude": (56, 19, 16), "rose": (50, 35, 11), "coral": (58, 43, 28),
    "peach": (64, 27, 24), "berry": (33, 40, 3), "plum": (28, 29, -4), "mauve": (47, 24, 2), "cherry": (34, 51, 23),
    "burgundy": (24, 34, 10), "wine": (24, 34, 10), "ruby": (35, 53, 20), "scarlet": (45, 61, 41),
    "brown": (34, 18, 17), "purple": (31, 34, -20), "black": (10, 2, 0), "orange": (55, 45, 45),
}
_IRIS_COLORS: dict[str, Lab] = {
    "blue": (42, -2, -14), "green": (39, -10, 13), "brown": (22, 9, 12), "hazel": (35, 3, 19), "gray": (42, -1, -2),
    "amber": (39, 13, 30), "black": (10, 1, 1), "emerald": (38, -21, 9), "violet": (36, 14, -19),
    "ice blue": (54, -5, -12),
}
# fmt: on
_PALETTES = {Scope.HAIR_COLOUR: _HAIR_COLORS, Scope.LIP_COLOUR: _LIP_COLORS, Scope.IRIS: _IRIS_COLORS}
_TRAINED_NAMES = {
    Scope.HAIR_COLOUR: ["blond", "black", "brown", "gray", "white", "red", "pink", "purple", "blue", "green"],
    Scope.LIP_COLOUR: ["red", "pink", "plum"],
    Scope.IRIS: ["blue", "green", "brown"],
}
# An offset of lightness, and a factor on chroma.
_MODIFIERS = {
    "light": (11, 1.0), "pale": (13, 0.7), "pastel": (17, 0.7), "dark": (-11, 0.9), "deep": (-8, 1.1),
    "medium": (0, 1.0), "natural": (0, 1.0), "bright": (5, 1.35), "vivid": (3, 1.5), "neon": (10, 1.8),
    "warm": (0, 1.2), "cool": (0, 0.7), "icy": (10, 0.7), "rich": (-3, 1.2), "soft": (3, 0.8),
}  # fmt: skip
_SPELLINGS = {"blonde": "blond", "grey": "gray", "ashy": "ash", "reddish": "red", "silvery": "silver"}
_INTENSIFIER_GAIN = 1.6


def _compact(name: str) -> str:
    return re.sub(r"[ -]", "", name)


# A part's own palette takes precedence over CSS, and CSS over the palettes of other parts.
_CSS_COLORS = {name: ImageColor.getrgb(name) for name in list(ImageColor.colormap)}
_OTHER_COLORS = {_compact(name): lab for palette in _PALETTES.values() for name, lab in palette.items()}
_NAMES = sorted({*_CSS_COLORS, *_OTHER_COLORS, *_SPELLINGS}, key=lambda name: (-len(name), name))
_NAME = rf"(?:{'|'.join('[ -]?'.join(name) for name in _NAMES)})\b"
_MODIFIER = rf"(?:very )?(?:{'|'.join(_MODIFIERS)})\b"
COLOR_PATTERN = rf"(?:#\w+|\b(?:{_MODIFIER}[ -])*{_NAME}(?:[ -]{_NAME})*)"
"""A hex code, or color names after any modifiers, in normalized text."""


def _convert_rgb(rgb: tuple[int, ...]) -> Lab:
    lightness, a, b = to_lab(torch.tensor(rgb) / 255).tolist()
    return lightness, a, b


def parse_color(text: str, scope: Scope) -> Lab:
    """The value of a match of `COLOR_PATTERN`. Several names without an entry of their own are averaged."""
    if text.startswith("#"):
        if not re.fullmatch(r"#(?:[0-9a-f]{3}){1,2}", text):
            raise InputError(f'"{text}" is not a hex colour code: it needs 3 or 6 hex digits, as in "#7b1e2b".')
        return _convert_rgb(ImageColor.getrgb(text))
    text = re.sub(r"\w+", lambda word: _SPELLINGS.get(word[0], word[0]), text)
    palette = {_compact(name): lab for name, lab in _PALETTES[scope].items()}
    modifiers, base = re.findall(_MODIFIER, text), re.sub(rf"{_MODIFIER}[ -]", "", text)
    if _compact(base) not in palette and _compact(text) in _CSS_COLORS:
        return _convert_rgb(_CSS_COLORS[_compact(text)])
    labs = [
        palette.get(name) or (_convert_rgb(_CSS_COLORS[name]) if name in _CSS_COLORS else _OTHER_COLORS[name])
        for name in (_SPELLINGS.get(_compact(match), _compact(match)) for match in re.findall(_NAME, base))
    ]
    lightness, a, b = np.mean(labs, 0).tolist()
    for modifier in modifiers:
        offset, factor = _MODIFIERS[modifier.removeprefix("very ")]
        lightness += offset * (_INTENSIFIER_GAIN if modifier.startswith("very ") else 1)
        a, b = factor * a, factor * b
    return min(max(lightness, 4), 96), a, b


def find_nearest_trained_name(lab: Lab, scope: Scope) -> str:
    """Among the colors that the bundled reader and decoder know for `scope`."""
    return min(_TRAINED_NAMES[scope], key=lambda name: float(np.linalg.norm(np.subtract(_PALETTES[scope][name], lab))))
