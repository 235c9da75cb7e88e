"""Scores as Markdown tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean

from facesmith.tables import table

SMALLEST_GROUP = 5
_PAPER_TABLES = [
    ("Table 1: results that show the attribute, %", "shown", (90.2, 77.4, 90.0, 99.7, 99.6)),
    ("Table 2: results verified as the same person, %", "verified", (99.3, 99.4, 99.1, 90.1, 94.8)),
]
_PROTOCOL = (
    "The paper's rows are not comparable with ours. It trains and tests on CelebA, with a classifier for each "
    "attribute and ArcFace; ours are of these photos, with linear probes on DINOv2 and dlib's verifier. Facesmith "
    "also moves only a cluster's clearest traits: sex is never one of them, though a beard can be.\n"
)


@dataclass(frozen=True)
class Result:
    photo: str
    person: str
    group: str
    text: str
    scores: dict[str, float | None]


def _values(results: Iterable[Result], measure: str) -> list[float]:
    return [value for result in results if (value := result.scores.get(measure)) is not None]


def _mean(values: Sequence[float]) -> str:
    return f"{mean(values):.2f}" if values else "–"


def _success(results: Sequence[Result]) -> str:
    """Each sentence counts the same, however many faces lacked its attribute."""
    each = [_values((r for r in results if r.text == text), "success") for text in {result.text for result in results}]
    return _mean([mean(values) for values in each if values])


def report(results: Sequence[Result]) -> str:
    texts = {text: [r for r in results if r.text == text] for text in dict.fromkeys(r.text for r in results)}
    others = ("identity", "skin", "wall", "sex changed")
    tables = table(
        ["Edit", "Faces that lacked it", "Success", "Identity distance", "Skin ΔE", "Wall ΔE", "Sex changed"],
        [
            [text, len(_values(some, "success")), _success(some), *(_mean(_values(some, name)) for name in others)]
            for text, some in {**texts, "all": results}.items()
        ],
    )
    if alone := sorted({name for result in results for name in result.scores if name.startswith("success of")}):
        several = {text: some for text, some in texts.items() if any(_values(some, name) for name in alone)}
        lines = ([text, *(_mean(_values(some, name)) for name in alone)] for text, some in several.items())
        tables += "\n" + table(["Edit", *(name.capitalize() for name in alone)], lines)
    rows = []
    for group in sorted({result.group for result in results} - {""}):
        some = [result for result in results if result.group == group]
        if (people := len({result.person for result in some})) >= SMALLEST_GROUP:
            each = (_mean(_values((r for r in some if r.text == text), "skin")) for text in texts)
            rows.append(
                [group, people, _success(some), _mean(_values(some, "identity")), _mean(_values(some, "skin")), *each]
            )
    header = ["Group", "People", "Success", "Identity distance", "Skin ΔE", *(f"ΔE {text}" for text in texts)]
    return tables + (f"\n{table(header, rows)}" if rows else "")


def paper_tables(results: Sequence[Result]) -> str:
    """XploreGAN's Tables 1 and 2, from results named "attribute: method cluster"."""
    cells: dict[str, dict[str, list[Result]]] = {}
    for result in results:
        attribute, method = result.text.split(": ")
        cells.setdefault(method.split()[0], {}).setdefault(attribute, []).append(result)
    header, tables = ["Method", *next(iter(cells.values()))], []
    for title, measure, figures in _PAPER_TABLES:
        rows = [
            [method, *(f"{100 * mean(_values(some, measure)):.1f}" for some in row.values())]
            for method, row in cells.items()
        ]
        tables.append(f"{title}\n\n{table(header, [*rows, ['the paper', *figures]])}\n")
    matches = dict.fromkeys(result.text for result in results if not result.text.endswith("no-op"))
    return f"{''.join(tables)}Matched clusters: {'; '.join(matches)}.\n\n{_PROTOCOL}"
