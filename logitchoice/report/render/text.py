"""Plain text, for a terminal."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from logitchoice.report.render.alignment import Slot, slots
from logitchoice.report.render.cells import aligned, has_rule_above, one_line, positions, side_of, text_width
from logitchoice.report.tables import Cell, Document, Grid

_GAP = 3  # spaces between columns
_NARROWEST_TEXT = 60


class _Placed(NamedTuple):
    text: str
    column: int
    span: int


def _in_slot(slot: Slot) -> str:
    own, longest = slot
    before = (own.sign + own.whole).rjust(len(longest.sign + longest.whole))
    room = len(longest.fraction) + max(len(longest.closing), len(longest.stars))
    return before + (own.fraction + own.closing + own.stars).ljust(room)


def _placed(cells: Sequence[Cell], figures: Sequence[Sequence[Slot]]) -> list[_Placed]:
    return [
        _Placed(" ".join(map(_in_slot, own)) or "  " * cell.indented + one_line(cell.text), column, cell.span)
        for cell, own, column in zip(cells, figures, positions(cells), strict=True)
    ]


class _Table:
    """A grid, with the width of each of its columns."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.header = [_placed(cells, [[]] * len(cells)) for cells in grid.header]
        self.body = [_placed(row.cells, own) for row, own in zip(grid.rows, slots(grid), strict=True)]
        self.widths = [0] * grid.width
        # Narrow cells go first, so that one over several columns adds only what it still lacks, to the last of them.
        cells = [cell for line in (*self.header, *self.body) for cell in line]
        for cell in sorted(cells, key=lambda cell: cell.span):
            lacking = text_width(cell.text) - self._room(cell.column, cell.span)
            self.widths[cell.column + cell.span - 1] += max(lacking, 0)

    def _room(self, column: int, span: int) -> int:
        return sum(self.widths[column : column + span]) + _GAP * (span - 1)

    @property
    def width(self) -> int:
        return self._room(0, len(self.widths))

    def stretch(self, width: int) -> None:
        """Put the spare room before the last column of words; or after it, if it is the only one."""
        column = max(max(self.grid.labels) - 1, 0)
        self.widths[column] += width - self.width

    def _line(self, cells: Sequence[_Placed]) -> str:
        texts = [
            aligned(text, self._room(column, span), side_of(self.grid, column, span)) for text, column, span in cells
        ]
        return (" " * _GAP).join(texts).rstrip()

    def lines(self) -> list[str]:
        lines = [self._line(cells) for cells in self.header]
        for number, cells in enumerate(self.body):
            if has_rule_above(self.grid, number):
                lines.append("-" * self.width)
            lines.append(self._line(cells))
        return lines


def _wrapped(paragraphs: Sequence[str], width: int) -> list[str]:
    lines = []
    for text in paragraphs:
        lines += textwrap.wrap(one_line(text), width, break_on_hyphens=False)
    return lines


def as_text(document: Document) -> str:
    tables = [_Table(grid) for grid in document.grids]
    # Notes wrap to the table, which widens a little sooner than cut them into scraps.
    longest = max(map(text_width, [document.title, *document.notes, *document.alerts]))
    width = max(min(longest, _NARROWEST_TEXT), *(table.width for table in tables))
    lines = _wrapped(document.alerts, width)
    if document.title:
        lines.append(aligned(one_line(document.title), width, "centre").rstrip())
    for table in tables:
        table.stretch(width)
        lines.append("=" * width)
        lines += table.lines()
    lines.append("=" * width)
    lines += _wrapped(document.notes, width)
    return "\n".join(lines)
