"""Checks of the numbers that users pass."""

import math
from numbers import Integral, Real

from facesmith.errors import InputError

MAX_WEIGHT = 3.0


def check_weight(name: str, value: float) -> float:
    if not isinstance(value, Real) or not math.isfinite(value) or abs(value) > MAX_WEIGHT:
        raise InputError(f"The {name} must be a number from {-MAX_WEIGHT:g} to {MAX_WEIGHT:g}, not {value!r}.")
    return float(value)


def check_count(name: str, value: int, most: int, least: int = 0) -> int:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"The {name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)
