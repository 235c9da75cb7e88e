"""What an edit may touch. Whatever else differs between two renders never reaches the photo."""

from collections.abc import Iterable
from enum import Flag, auto
from functools import reduce
from operator import or_


class Scope(Flag):
    HAIR_COLOUR = auto()
    HAIR_TEXTURE = auto()
    HAIR_SHAPE = auto()  # the outline against the background, ears and neck
    FRINGE = auto()  # the outline against the face
    HAT = auto()
    GLASSES = auto()
    BROWS = auto()
    EYES = auto()
    IRIS = auto()
    NOSE = auto()
    CHEEKS = auto()  # their folds and shading
    BLUSH = auto()
    MOUTH = auto()
    LIP_COLOUR = auto()
    MUSTACHE = auto()
    BEARD = auto()
    SKIN = auto()  # its texture and shading
    SKIN_TONE = auto()
    MOTION = auto()  # features move
    OUTLINE = auto()  # the face's outline moves too
    JEWELLERY = auto()
    CLOTHES = auto()
    SHAVE = auto()  # the skin of jaw and upper lip is drawn anew: a difference would leave the hairs
    REDRAW = auto()  # so are the brows
    BARE_EYES = auto()  # and so is what glasses hid
    BARE_HEAD = auto()  # or a hat
    KEEP_MUSTACHE = auto()  # SHAVE leaves the upper lip

    @classmethod
    def named(cls, names: list[str]) -> "Scope":
        return cls.union(cls[name.upper()] for name in names)

    @classmethod
    def union(cls, scopes: Iterable["Scope"]) -> "Scope":
        return reduce(or_, scopes, cls(0))
