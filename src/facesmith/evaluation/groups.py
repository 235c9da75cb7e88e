"""`people.csv`: the demographic group of each photo's person."""

import csv
from collections.abc import Collection
from pathlib import Path

from facesmith.errors import InputError


def get_person_id(photo: Path) -> str:
    return photo.stem.split("_")[0]


def read_groups(directory: Path, photos: Collection[Path]) -> dict[str, str]:
    """The group of each person in `photos`, empty if unknown. Without a `people.csv` there are no entries."""
    if not (path := directory / "people.csv").exists():
        return {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            groups = {row["face_id"].strip(): row["face_eth"].strip() for row in csv.DictReader(file, restval="")}
    except (KeyError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} must be UTF-8, with commas and the columns face_id and face_eth.") from error
    # Spreadsheets drop the leading zeros of an id.
    unpadded_groups = {person.lstrip("0"): group for person, group in groups.items() if person.isdecimal()}
    matched = {
        person: groups.get(person, unpadded_groups.get(person.lstrip("0"), "")) for person in map(get_person_id, photos)
    }
    if not any(matched.values()):
        raise InputError(
            f"{path} gives no photo a group: face_id must be a photo's name up to the first underscore, "
            f"such as {next(iter(matched))!r}."
        )
    return matched
