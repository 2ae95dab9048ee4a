"""How a document is made to fit a page: by smaller type, then by wrapping its words, and last by cutting its tables.

With no package but booktabs nothing can be scaled, so widths are reckoned here, in ems of Computer Modern.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from logitchoice.report.render.alignment import Slot, slots
from logitchoice.report.render.cells import positions, text_width
from logitchoice.report.tables import Cell, Document, Grid, Row


class Type(NamedTuple):
    """A size of type, and the room that a page of LaTeX's article has in it, at 10, 11 or 12 points."""

    command: str
    width: float
    lines: int
    gap: float  # on either side of a column


_TYPES = (
    Type("", 32.5, 37, 0.6),
    Type(r"\small", 35.2, 40, 0.45),
    Type(r"\footnotesize", 38.5, 45, 0.3),
    Type(r"\scriptsize", 42, 56, 0.2),
)
_LAST_RESORT = Type(r"\fontsize{6}{7}\selectfont", 46.5, 74, 0.2)  # sooner than cut a table in two
_WIDTHS = {" .,:;'!|ijlI[]": 0.3, "()-frst": 0.4, "*": 0.44, "bdhknpquvxy": 0.56, "mwMW<>=+×%&@": 0.88}
_WIDTH_OF = {character: width for characters, width in _WIDTHS.items() for character in characters}
_MINUS = 0.78
_NARROWEST_LABEL = 6.5
_COMFORTABLE_LABEL = 13
_HYPHENATED = 4.2  # the room in which a heading's word can be broken
INDENT = 0.8


def ems(text: str) -> float:
    return sum(_WIDTH_OF.get(each, 0.75 if each.isupper() else 0.5 * text_width(each)) for each in text)


def _sign_width(sign: str) -> float:
    return ems(sign.replace("-", "")) + _MINUS * ("-" in sign)


def _slot_width(slot: Slot) -> float:
    longest = slot.longest
    after = max(ems(longest.closing), ems(longest.stars))
    return _sign_width(longest.sign) + ems(longest.whole + longest.fraction) + after


def _longest_word(text: str) -> float:
    return max(map(ems, re.split(r"[ _]", text))) + 0.5


def _column_widths(grid: Grid, size: Type) -> tuple[list[float], list[float]]:
    """Those that need no wrapping, and the least that wrapping can reach."""
    full, least = [0.0] * grid.width, [0.0] * grid.width
    no_figures: list[Slot] = []
    header = [(cells, [no_figures] * len(cells)) for cells in grid.header]
    body = [(row.cells, own) for row, own in zip(grid.rows, slots(grid), strict=True) if not row.heading]
    for cells, figures in (*header, *body):
        for column, cell, own in zip(positions(cells), cells, figures, strict=True):
            if cell.span > 1:
                continue
            width = narrowest = ems(cell.text) + INDENT * cell.indented
            if own:
                width = narrowest = sum(map(_slot_width, own)) + 0.35 * (len(own) - 1)
            elif not cell.number:
                floor = _NARROWEST_LABEL * (column in grid.labels)
                narrowest = min(width, max(_longest_word(cell.text) + 2 * INDENT * bool(floor), floor))
                if size.gap <= _TYPES[-1].gap and not floor:
                    narrowest = min(narrowest, _HYPHENATED)
            full[column] = max(full[column], width)
            least[column] = max(least[column], narrowest)
    return full, least


def _room(size: Type, n_columns: int) -> float:
    return size.width - 2 * size.gap * (n_columns - 1)


def column_widths(grid: Grid, size: Type) -> list[float]:
    """Each column gives up the same share of what it can spare."""
    full, least = _column_widths(grid, size)
    excess, spare = sum(full) - _room(size, grid.width), sum(full) - sum(least)
    share = min(max(excess, 0) / spare, 1) if spare else 0
    return [wide - share * (wide - narrow) for wide, narrow in zip(full, least, strict=True)]


def gap(grid: Grid, size: Type) -> float:
    """Columns move apart again where the page has room."""
    spare = _room(size, grid.width) - sum(column_widths(grid, size))
    return min(size.gap + max(spare - 1, 0) / (2 * grid.width), _TYPES[0].gap)


def _fits(grid: Grid, size: Type, label: float) -> bool:
    """Whether it does with labels that are wrapped to no less than this."""
    full, least = _column_widths(grid, size)
    needed = [max(least[column], min(full[column], label) * (column in grid.labels)) for column in range(grid.width)]
    return sum(needed) <= _room(size, grid.width)


def _lines(cells: Sequence[Cell], widths: Sequence[float]) -> float:
    rooms = [sum(widths[column : column + cell.span]) for column, cell in zip(positions(cells), cells, strict=True)]
    needs = [ems(cell.text) / max(room, 1) for cell, room in zip(cells, rooms, strict=True) if not cell.number]
    return max((math.ceil(1.2 * need) for need in needs if need > 1), default=1)


def _heights(grid: Grid, size: Type) -> tuple[float, list[float]]:
    """In lines: of the header with the rules, and of each row."""
    widths = column_widths(grid, size)
    header = 2 + sum(_lines(cells, widths) + 0.4 for cells in grid.header)
    return header, [_lines(row.cells, widths) + 0.5 * row.ruled for row in grid.rows]


def _height(grid: Grid, size: Type) -> float:
    header, rows = _heights(grid, size)
    return header + sum(rows)


def _note_lines(document: Document, size: Type) -> float:
    width = max(sum(column_widths(grid, size)) for grid in document.grids)
    return 3 + ems(" ".join([*document.notes, *document.alerts])) / min(max(width, 1), size.width)


def _columns_of(cells: Sequence[Cell], kept: Sequence[int]) -> list[Cell]:
    spans = [
        sum(start <= column < start + cell.span for column in kept)
        for start, cell in zip(positions(cells), cells, strict=True)
    ]
    return [replace(cell, span=span) for cell, span in zip(cells, spans, strict=True) if span]


def _panels(grid: Grid, size: Type) -> list[Grid]:
    """Its columns in the fewest equal runs that fit, each with the labels."""
    others = [column for column in range(grid.width) if column not in grid.labels]
    panels = [grid]
    for count in range(2, len(others) + 1):
        if not grid.header or all(_fits(panel, size, 0) for panel in panels):
            break
        each = math.ceil(len(others) / count)
        panels = []
        for start in range(0, len(others), each):
            kept = [*grid.labels, *others[start : start + each]]
            rows = [replace(row, cells=_columns_of(row.cells, kept)) for row in grid.rows]
            panels.append(replace(grid, header=[_columns_of(cells, kept) for cells in grid.header], rows=rows))
    return panels


def _runs(grid: Grid, heights: Sequence[float]) -> Iterator[tuple[list[Row], float]]:
    """Rows that stay together: a heading with what follows it, and an estimate with its error."""
    run: list[Row] = []
    height = 0.0
    for row, own in zip(grid.rows, heights, strict=True):
        if run and row.cells[0].text and not run[-1].heading:
            yield run, height
            run, height = [], 0.0
        run.append(row)
        height += own
    yield run, height


def _pages(grids: Sequence[Grid], size: Type, room: float) -> list[list[Grid]]:
    pages: list[list[Grid]] = [[]]
    used = 0.0
    for grid in grids:
        header, heights = _heights(grid, size)
        if pages[-1] and used + header + sum(heights) > room >= header + sum(heights):
            pages.append([])
            used = 0.0
        rows: list[Row] = []
        used += header
        for run, height in _runs(grid, heights):
            if rows and used + height > room:
                pages[-1].append(replace(grid, rows=rows))
                pages.append([])
                rows, used = [], header
            rows += run
            used += height
        pages[-1].append(replace(grid, rows=rows))
    return pages


def fitted(document: Document) -> tuple[Type, list[list[Grid]]]:
    """The largest type in which it fits, and the grids of each page."""
    grids = document.grids
    wide_enough = [size for size in _TYPES if all(_fits(grid, size, _COMFORTABLE_LABEL) for grid in grids)]
    for size in wide_enough:
        if sum(_height(grid, size) for grid in grids) + _note_lines(document, size) <= size.lines:
            return size, [list(grids)]
    # What takes several pages anyway need not be in the smallest type.
    size = _TYPES[-2] if _TYPES[-2] in wide_enough else _TYPES[-1]
    if not all(_fits(grid, size, 0) for grid in grids) and all(_fits(grid, _LAST_RESORT, 0) for grid in grids):
        size = _LAST_RESORT
    panels = [panel for grid in grids for panel in _panels(grid, size)]
    return size, _pages(panels, size, max(size.lines - _note_lines(document, size), size.lines / 2))
