"""The room to leave around each number, so that the decimal points of a column line up."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from logitchoice.report.render.cells import positions
from logitchoice.report.tables import Cell, Grid

_NUMBER = re.compile(r"([(\[]?[<>~]?-?)([\d,]*\d|[a-z]+|)(.*?)([)\],]?)")


class Figure(NamedTuple):
    """A number as it is written. An interval is two of them."""

    sign: str  # with any opening bracket
    whole: str
    fraction: str  # from the point on
    closing: str  # a bracket, or the comma of an interval
    stars: str

    @property
    def text(self) -> str:
        return self.sign + self.whole + self.fraction + self.closing


class Slot(NamedTuple):
    """A figure, and the longest of each part among those that it lines up with."""

    figure: Figure
    longest: Figure

    def lacking(self, part: str) -> str:
        """As many characters as it is short of in the whole part, or in the fraction."""
        own, longest = getattr(self.figure, part), re.sub(r"\d", "0", getattr(self.longest, part))
        return longest[: len(longest) - len(own)] if part == "whole" else longest[len(own) :]


def _figures(cell: Cell) -> list[Figure]:
    if not (cell.number and cell.text):
        return []
    texts = cell.text.split(" ") if cell.text.startswith("[") else [cell.text]
    matches = filter(None, map(_NUMBER.fullmatch, texts))
    return [Figure(match[1], match[2], match[3], match[4], cell.stars) for match in matches]


def _longest(figures: Sequence[Figure]) -> Figure:
    parts = zip(*figures, strict=True)
    longest = Figure(*(max(part, key=lambda text: (len(text), "-" in text)) for part in parts))
    # The stars of a short number need no room of their own beside the last digits of a long one.
    reach = max(len(figure.fraction + figure.stars) for figure in figures)
    return longest._replace(stars="*" * (reach - len(longest.fraction)))


def slots(grid: Grid) -> list[list[list[Slot]]]:
    """For each cell of the body, its figures. Words have none."""
    # Single numbers line up with each other, lower limits with lower, and upper with upper.
    cells: list[list[dict[Hashable, Figure]]] = []
    columns: dict[Hashable, list[Figure]] = {}
    for row in grid.rows:
        cells.append([])
        for column, cell in zip(positions(row.cells), row.cells, strict=True):
            own = _figures(cell)
            cells[-1].append({(column, cell.span, len(own), place): figure for place, figure in enumerate(own)})
            for key, figure in cells[-1][-1].items():
                columns.setdefault(key, []).append(figure)
    longest = {key: _longest(figures) for key, figures in columns.items()}
    return [[[Slot(figure, longest[key]) for key, figure in cell.items()] for cell in row] for row in cells]
