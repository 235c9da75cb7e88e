"""`facesmith evaluate`: edit a folder of portraits, judge each result, and write tables and contact sheets."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image
from tqdm import tqdm

from facesmith.checks import check_count
from facesmith.errors import InputError
from facesmith.evaluation.bench import Bench, Case
from facesmith.evaluation.blind import score_blind_test, write_blind_test
from facesmith.evaluation.generated import evaluate_generated
from facesmith.evaluation.groups import get_person_id, read_groups
from facesmith.evaluation.matching import match_clusters
from facesmith.evaluation.options import BlindOptions, PaperOptions
from facesmith.evaluation.report import Result, paper_tables, report
from facesmith.evaluation.suites import CLUSTER_SUITES, SUITES, WEIGHTED
from facesmith.files import atomic, check_new_folder, escape_surrogates
from facesmith.inversion.face import Face
from facesmith.maniclip.editor import ManiCLIPEditor
from facesmith.photo.io import list_photos, write_photo
from facesmith.sheets import sheet
from facesmith.xploregan.translator import XploreGANTranslator

_SHEET_ROWS, _CELL = 8, 256
Item = TypeVar("Item")
Inverter = Callable[[Path], Face]


def _edit(editor: ManiCLIPEditor, text: str, face: Face) -> Image.Image:
    try:
        return editor.apply(face, editor.read(WEIGHTED.get(text, text)))
    except InputError:  # a sentence that is not understood has failed
        return face.image


def _text_cases(suite: str, model: str | None, device: str | None) -> tuple[Inverter, list[Case]]:
    editor = ManiCLIPEditor.from_pretrained(model, device=device)
    return editor.invert, [Case(text, partial(_edit, editor, text), wanted) for text, wanted in SUITES[suite].items()]


def _cluster_cases(suite: str, model: str | None, device: str | None, bench: Bench) -> tuple[Inverter, list[Case]]:
    translator, attributes, cases = XploreGANTranslator.from_pretrained(model, device=device), CLUSTER_SUITES[suite], []
    for method in translator.methods:
        for name, cluster in match_clusters(translator, method, bench, attributes).items():
            edit = partial(translator.translate, cluster=cluster, method=method)
            cases.append(Case(f"{name}: {method} {cluster}", edit, attributes[name]))
    if suite == "xploregan":
        cases += [Case(f"{name}: no-op", lambda face: face.image, wanted) for name, wanted in attributes.items()]
    return translator.invert, cases


def run_evaluation(
    source: Path,
    output: Path,
    attributes: str,
    masks: str,
    suite: str,
    pattern: str,
    limit: int | None,
    model: str | None,
    device: str | None,
    paper: PaperOptions = PaperOptions(),  # noqa: B008
    blind: BlindOptions = BlindOptions(),  # noqa: B008
) -> str:
    if suite not in (suites := [*SUITES, *CLUSTER_SUITES, "maniclip", "blind", "blind-score"]):
        raise InputError(f"There is no suite {suite!r}, only {', '.join(suites)}.")
    check_new_folder(output)
    if suite == "blind":
        edited, controls = list(_spaced(list_photos(source, pattern), limit).values()), blind.controls
        untouched, editor = (
            list_photos(controls) if controls else [],
            ManiCLIPEditor.from_pretrained(model, device=device),
        )
        bench = Bench(attributes, masks)
        return write_blind_test(edited, untouched, editor.invert, partial(_edit, editor), bench, blind.seed, output)
    if suite == "blind-score":
        text = score_blind_test(source)
        with atomic(output / "results.md") as scratch:
            scratch.write_text(text, "utf-8")
        return text
    results: list[Result] = []
    if suite == "maniclip":
        captions, editor = _spaced(_read_captions(source), limit), ManiCLIPEditor.from_pretrained(model, device=device)
        text, titles, rows = evaluate_generated(editor, Bench(attributes, masks), captions, masks, paper)
    else:
        photos = list_photos(source, pattern)
        paths, groups = _spaced(photos, limit).values(), read_groups(source, photos)
        bench = Bench(attributes, masks)
        invert, cases = (
            _text_cases(suite, model, device) if suite in SUITES else _cluster_cases(suite, model, device, bench)
        )
        results, rows, skipped = _judge_photos(paths, groups, bench, invert, cases)
        accuracies, titles = list(bench.probes.accuracies.values()), ["photo", *(case.name for case in cases)]
        note = f"{len(rows)} photos. The judge's balanced accuracy over {len(accuracies)} attributes is"
        tables = paper_tables(results) if suite == "xploregan" else report(results)
        text = f"{tables}\n{note} {np.nanmean(accuracies):.2f}.\n{''.join(skipped)}"
        if ungrouped := [person for person, group in groups.items() if not group]:
            text += f"people.csv gives no group for: {', '.join(ungrouped)}.\n"
        text = escape_surrogates(text)
    with atomic(output) as scratch:
        for page, start in enumerate(range(0, len(rows), _SHEET_ROWS), 1):
            write_photo(sheet(rows[start : start + _SHEET_ROWS], _CELL, titles), scratch / f"sheet-{page:02d}.png")
        (scratch / "results.md").write_text(text, "utf-8")
        if results:
            (scratch / "results.json").write_text(json.dumps([asdict(result) for result in results], indent=1))
    return text


def _spaced(items: list[Item], limit: int | None) -> dict[int, Item]:
    """By their places in the list."""
    count = len(items) if limit is None else min(len(items), check_count("limit", limit, 10**6, least=1))
    return {place: items[place] for place in (index * len(items) // count for index in range(count))}


def _read_captions(path: Path) -> list[str]:
    try:
        return [line for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"The suite maniclip takes a UTF-8 file with a caption a line, and {path} is not.") from error


def _judge_photos(
    paths: Collection[Path], groups: dict[str, str], bench: Bench, invert: Inverter, cases: list[Case]
) -> tuple[list[Result], list[list[Image.Image]], list[str]]:
    """The results, the rows of the contact sheets, and why any photo was skipped."""
    results, rows, skipped = [], [], []
    for path in tqdm(paths, unit="photo"):
        try:
            face = invert(path)
            sitting = bench.seat(face)
        except InputError as error:
            skipped.append(f"Skipped: {error}\n")
            continue
        person, crops = get_person_id(path), [bench.crop(face, face.image)]
        for case in cases:
            crops.append(bench.crop(face, case.edit(face)))
            look = sitting.original if np.array_equal(crops[-1], crops[0]) else sitting.look(crops[-1])
            results.append(
                Result(path.name, person, groups.get(person, ""), case.name, sitting.compare(look, case.wanted))
            )
        rows.append([Image.fromarray(crop).resize((_CELL, _CELL), Image.Resampling.LANCZOS) for crop in crops])
    if not results:
        raise InputError(f"No photo could be judged. {skipped[0].strip()}")
    return results, rows, skipped
