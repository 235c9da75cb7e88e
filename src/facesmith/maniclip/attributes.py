"""The attributes that training teaches, read from `attributes.toml`, which explains each field."""

import json
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config

from facesmith.errors import InputError
from facesmith.photo.measures import AREAS, COLOURS
from facesmith.photo.scope import Scope

ATTRIBUTES_FILE = Path(__file__).with_suffix(".toml")


def _require_one_of(names: Collection[str]) -> AfterValidator:
    def check_name(name: str) -> str:
        if name not in names:
            raise ValueError(f"{name!r} is not one of {', '.join(names)}")
        return name

    return AfterValidator(check_name)


ScopeName = Annotated[str, AfterValidator(str.lower), _require_one_of([name.lower() for name in Scope.__members__])]
AreaName = Annotated[str, _require_one_of(AREAS)]
Colour = tuple[Annotated[str, _require_one_of(COLOURS)], float, float, float]


@with_config(ConfigDict(strict=True, extra="forbid"))
@dataclass(frozen=True)
class Attribute:
    name: str
    group: str
    scope: list[ScopeName]
    looks: tuple[str, str]
    un_scope: list[ScopeName] = field(default_factory=list)
    gain: float = 1.0
    un_gain: float = 1.0
    share: Annotated[float, Field(ge=0, le=1)] | None = None
    step: float | None = None
    colour: Colour | None = None
    un_colour: Colour | None = None
    shift: Colour | None = None
    areas: list[tuple[AreaName, float, float]] = field(default_factory=list)
    grow: tuple[AreaName, float] | None = None
    slot: str = ""
    frees: list[str] = field(default_factory=list)
    worn: bool = False
    guarded: bool = False
    often: Annotated[float, Field(ge=0)] = 1.0
    has: str = ""
    is_: Annotated[str, Field(validation_alias="is")] = ""
    do: str = ""
    un_has: str = ""
    un_is: str = ""
    un_do: str = ""
    un_name: str = ""
    counted: str = ""

    @property
    def names(self) -> list[str]:
        """When it is added, and when it is removed."""
        return [self.name, self.un_name or f"no {self.name}"]

    def entry(self) -> dict[str, object]:
        """What the reader keeps of it."""
        kept = {name: getattr(self, name) for name in ("scope", "slot", "guarded", "un_scope", "gain", "un_gain")}
        return {"names": self.names, **kept}


def load_attributes(path: Path = ATTRIBUTES_FILE) -> list[Attribute]:
    """Attribute `i` gives two *requests*: `2 i` adds it and `2 i + 1` removes it."""
    try:
        tables: dict[str, Any] = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Could not read the attributes in {path}: {error}.") from error
    if not tables:
        raise InputError(f"{path} defines no attribute.")
    adapter, attributes = TypeAdapter(Attribute), []
    for name, table in tables.items():
        if not isinstance(table, dict):
            raise InputError(f"In {path}, the key {name!r} is outside any attribute's table.")
        try:  # through JSON, because only there does strict mode accept an array as a tuple
            attributes.append(adapter.validate_json(json.dumps({**table, "name": name}, default=str)))
        except ValidationError as error:
            first = error.errors()[0]
            reason = "it is not a known key" if first["type"] == "unexpected_keyword_argument" else first["msg"]
            raise InputError(f"In {path}, table {name!r}, key {first['loc'][0]!r} is invalid: {reason}.") from error
    return attributes
