"""Pictures laid out in rows."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from facesmith.photo.frame import CANVAS
from facesmith.photo.io import mark_edited
from facesmith.photo.portrait import Portrait
from facesmith.pixels import to_pixels

_TITLE_HEIGHT = 28
_CELL_SIZE, _DEFAULT_COLUMN_COUNT, _MAX_LABEL_LENGTH = 512, 4, 60


def sheet(rows: Sequence[Sequence[Image.Image]], size: int, titles: Sequence[str] = ()) -> Image.Image:
    """Square cells of `size` pixels, under one title for each column."""
    top = _TITLE_HEIGHT if titles else 0
    page = Image.new("RGB", (size * max(map(len, rows)), top + size * len(rows)), "white")
    for column, title in enumerate(titles):
        ImageDraw.Draw(page).text(((column + 0.5) * size, top / 2), title, "black", anchor="mm", font_size=16)
    for row, images in enumerate(rows):
        for column, image in enumerate(images):
            cell = ImageOps.pad(image.convert("RGB"), (size, size), Image.Resampling.LANCZOS, "white")
            page.paste(cell, (column * size, top + row * size))
    return page


def make_comparison_sheet(
    portraits: Sequence[Portrait], cells: Iterable[tuple[str, Image.Image]], row_length: int | None
) -> Image.Image:
    """Labelled edits of one photo, cropped to `portraits`.

    With a `row_length`, each row has the original and that many `cells`; otherwise the original comes first, once.
    """
    photo = portraits[0].photo
    rows, columns = zip(*(portrait.frame.bounds(CANVAS, photo.pixels.shape) for portrait in portraits), strict=True)
    left, top = (min(span.start for span in spans) for spans in (columns, rows))
    right, bottom = (max(span.stop for span in spans) for spans in (columns, rows))

    def draw_cell(label: str, image: Image.Image) -> Image.Image:
        if len(label) > _MAX_LABEL_LENGTH:  # the end holds the strength
            label = f"{label[: _MAX_LABEL_LENGTH - 13]}...{label[-10:]}"
        return sheet([[image.crop((left, top, right, bottom))]], _CELL_SIZE, [label])

    original, edited = draw_cell("original", portraits[0].image), [draw_cell(*cell) for cell in cells]
    if row_length:
        grid = [[original, *row] for row in _split_rows(edited, row_length)]
    else:
        grid = _split_rows([original, *edited], _DEFAULT_COLUMN_COUNT)
    page = Image.new("RGB", (original.width * len(grid[0]), original.height * len(grid)), "white")
    for y, row in enumerate(grid):
        for x, cell in enumerate(row):
            page.paste(cell, (x * cell.width, y * cell.height))
    return mark_edited(page, photo.profile)


def _split_rows(cells: list[Image.Image], length: int) -> list[list[Image.Image]]:
    return [cells[start : start + length] for start in range(0, len(cells), length)]


def tensor_sheet(rows: Sequence[Tensor]) -> Image.Image:
    return sheet([[Image.fromarray(pixels) for pixels in to_pixels(row)] for row in rows], rows[0].shape[-1])


def paint_parts(logits: Tensor) -> Tensor:
    """Part logits (batch, parts, height, width) as images, one colour for each part."""
    palette = torch.from_numpy(np.random.default_rng(3).uniform(-1, 1, (logits.shape[1], 3))).float()
    return palette[logits.argmax(1).cpu()].permute(0, 3, 1, 2)
