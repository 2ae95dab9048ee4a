"""The room to leave around each number, so that the decimal points of a column line up."""

import re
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
    if not (cell.number and cell.text) or cell.span > 1:
        return []
    texts = cell.text.split(" ") if cell.text.startswith("[") else [cell.text]
    matches = filter(None, map(_NUMBER.fullmatch, texts))
    return [Figure(match[1], match[2], match[3], match[4], cell.stars) for match in matches]


def _longer(first: Figure, second: Figure) -> Figure:
    return Figure(*(max(parts, key=lambda part: (len(part), "-" in part)) for parts in zip(first, second, strict=True)))


def slots(grid: Grid) -> list[list[list[Slot]]]:
    """For each cell of the body, its figures. Words have none."""
    figures = [list(zip(positions(row.cells), map(_figures, row.cells), strict=True)) for row in grid.rows]
    # Single numbers line up with each other, lower limits with lower, and upper with upper.
    longest: dict[tuple[int, int, int], Figure] = {}
    for column, own in (cell for row in figures for cell in row):
        for place, figure in enumerate(own):
            key = column, len(own), place
            longest[key] = _longer(longest.get(key, figure), figure)
    return [
        [[Slot(each, longest[column, len(own), place]) for place, each in enumerate(own)] for column, own in row]
        for row in figures
    ]
