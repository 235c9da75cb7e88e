"""The blind test: edited and untouched photos in shuffled sheets, a separate key, and the score of the answers."""

import csv
import random
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from facesmith.errors import InputError
from facesmith.evaluation.bench import Bench
from facesmith.files import atomic
from facesmith.inversion.face import Face
from facesmith.photo.io import read_photo
from facesmith.sheets import sheet
from facesmith.tables import table

KEY_NAME, ANSWERS_NAME, SHEET_DIRECTORY = "key.csv", "answers.csv", "sheets"
UNTOUCHED = "untouched"
VERDICTS = ("photo", "edited", "glaring")
_IMAGE_SIZE, _IMAGES_PER_SHEET = 640, 2
_MIN_CHANGED_SHARE, _MIN_CHANGE = 0.003, 12  # of the aligned crop, and in levels

# For each kind of edit, its count and its sentences, each with the trait that a face needs for it.
# The kinds that the fewest faces suit come first, so that they choose first.
MIX: dict[str, tuple[int, dict[str, str]]] = {
    "Glasses, beard or hat off": (7, {"no hat": "hat", "no glasses": "glasses", "no beard": "beard"}),
    "Less hair": (10, {"short hair": "long hair", "bald": "man with short hair", "a short haircut": "long hair"}),
    "Expression": (6, {"smiling": "no smile", "not smiling": "smile"}),
    "More hair": (6, {"long hair": "woman with short hair", "bangs": "woman without bangs", "curly hair": "woman"}),
    "Hair colour": (
        16,
        {"blond hair": "dark hair", "red hair": "hair", "gray hair": "dark hair", "brown hair": "fair hair"},
    ),
    "Glasses, beard or hat on": (
        8,
        {"eyeglasses": "no glasses", "a beard": "shaved man", "glasses": "no glasses", "a hat": "no hat"},
    ),
    "Age": (3, {"older": "anyone", "younger": "anyone"}),
}


class KeyRow(NamedTuple):
    number: int
    photo: str
    kind: str
    text: str
    happened: bool


def describe_face(bench: Bench, face: Face) -> set[str]:
    """The traits in `MIX` that the judge sees."""
    sitting = bench.seat(face)
    attributes, color, hair = sitting.original.attributes, sitting.original.hair, sitting.masks.hair
    is_man, has_hat = attributes["Male"], attributes["Wearing_Hat"]
    has_hair = color is not None and hair.mean() > 0.03 and not has_hat
    is_long = hair[len(hair) * 2 // 3 :].mean() > 0.06
    traits = {
        "anyone": True,
        "hat" if has_hat else "no hat": True,
        "glasses" if attributes["Eyeglasses"] else "no glasses": True,
        "smile" if attributes["Smiling"] else "no smile": True,
        "shaved man" if attributes["No_Beard"] else "beard": is_man,
        "hair": has_hair,
        "dark hair" if color is not None and color[0] < 38 else "fair hair": has_hair,
        "long hair" if is_long else f"{'man' if is_man else 'woman'} with short hair": has_hair,
        "woman": has_hair and not is_man,
        "woman without bangs": has_hair and not is_man and not attributes["Bangs"],
    }
    return {name for name, is_true in traits.items() if is_true}


def assign_edits(traits: Mapping[Path, set[str]], generator: random.Random) -> dict[Path, tuple[str, str]]:
    """A kind and a sentence for as many photos as `MIX` asks for. No photo is used twice."""
    remaining, assigned = generator.sample(list(traits), len(traits)), {}
    for kind, (count, requirements) in MIX.items():
        uses: Counter[str] = Counter()
        for _ in range(count):
            candidates = [
                (text, path) for text, trait in requirements.items() for path in remaining if trait in traits[path]
            ]
            if candidates:
                text, path = min(candidates, key=lambda candidate: uses[candidate[0]])
                uses[text] += 1
                remaining.remove(path)
                assigned[path] = kind, text
    return assigned


def write_blind_test(
    photos: Sequence[Path],
    controls: Sequence[Path],
    invert: Callable[[Path], Face],
    edit: Callable[[str, Face], Image.Image],
    bench: Bench,
    seed: int,
    output_directory: Path,
) -> str:
    """`controls`, and the `photos` that get no edit, are shown untouched."""
    traits, generator = {}, random.Random(seed)
    for path in tqdm(photos, unit="photo"):
        try:
            traits[path] = describe_face(bench, invert(path))
        except InputError as error:
            print(f"Skipped: {error}", file=sys.stderr)
    if not (assigned := assign_edits(traits, generator)):
        raise InputError("No photo suits an edit of the blind test.")
    paths, rows, images = [*traits, *controls], [], []
    for number, path in enumerate(tqdm(generator.sample(paths, len(paths)), unit="photo"), 1):
        kind, text = assigned.get(path, (UNTOUCHED, ""))
        image, happened = read_photo(path).to_image(), False
        if text:
            face = invert(path)
            image = edit(text, face)
            change = np.abs(bench.crop(face, image).astype(int) - bench.crop(face, face.image)).max(2)
            happened = bool((change > _MIN_CHANGE).mean() > _MIN_CHANGED_SHARE)
        rows.append(KeyRow(number, path.name, kind, text, happened))
        images.append(ImageOps.pad(image.convert("RGB"), (_IMAGE_SIZE, _IMAGE_SIZE), Image.Resampling.LANCZOS))
    with atomic(output_directory) as staging:
        (staging / SHEET_DIRECTORY).mkdir(parents=True)
        for start in range(0, len(images), _IMAGES_PER_SHEET):
            span = slice(start, start + _IMAGES_PER_SHEET)
            page = sheet([images[span]], _IMAGE_SIZE, [str(row.number) for row in rows[span]])
            page.save(staging / SHEET_DIRECTORY / f"{start + 1:03d}.png")
        with (staging / KEY_NAME).open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            # The prefix keeps a spreadsheet from reading a file name as a formula.
            csv.writer(file).writerows([KeyRow._fields, *(row._replace(photo=f"./{row.photo}") for row in rows)])
    return (
        f"{len(assigned)} of {len(rows)} photos are edited. Give a viewer only {output_directory / SHEET_DIRECTORY},"
        f" and save their answers as {output_directory / ANSWERS_NAME}, with the columns number and verdict"
        f" ({', '.join(VERDICTS)})."
    )


def _read_rows(path: Path, *columns: str) -> dict[str, list[str]]:
    """The `columns` of each row, by its number."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return {row["number"].strip(): [row[name].strip() for name in columns] for row in csv.DictReader(file)}
    except (OSError, UnicodeDecodeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} must be a UTF-8 CSV file with the columns number, {', '.join(columns)}.") from error


def score_blind_test(directory: Path) -> str:
    """A table by kind. An edit whose `happened` is false in the key counts as picked out and glaring."""
    key, answers = _read_rows(directory / KEY_NAME, "kind", "happened"), _read_rows(directory / ANSWERS_NAME, "verdict")
    verdicts: dict[str, list[str]] = {kind: [] for kind in [*MIX, "All edits", UNTOUCHED]}
    for number, (kind, happened) in key.items():
        if (verdict := answers.get(number, [""])[0].lower()) not in VERDICTS:
            raise InputError(f"{ANSWERS_NAME} needs one of {', '.join(VERDICTS)} for number {number}, not {verdict!r}.")
        verdicts.setdefault(kind, []).append(verdict if kind == UNTOUCHED or happened.lower() == "true" else "glaring")
        if kind != UNTOUCHED:
            verdicts["All edits"].append(verdicts[kind][-1])
    rows = []
    for kind, found in filter(lambda item: item[1], verdicts.items()):
        counts = len(found) - found.count("photo"), found.count("glaring")
        rows.append([kind, len(found), *(f"{count} ({count / len(found):.0%})" for count in counts)])
    return table(["Kind", "Photos", "Picked out", "Glaring"], rows)
