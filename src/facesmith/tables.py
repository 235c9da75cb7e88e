"""Markdown tables, in which any text stays text."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        escaped = ("".join(f"\\{c}" if c in "\\|<>[]*`" else c for c in " ".join(str(cell).split())) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    return "".join(map(line, [header, ["---"] * len(header), *rows]))
