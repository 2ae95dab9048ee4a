"""Where a cell stands and how wide its text is, in any format."""

import re
import unicodedata
from collections.abc import Sequence

from logitchoice.report.tables import Cell, Grid


def one_line(text: str) -> str:
    """With a space for each control character, any of which could break a table."""
    return re.sub(r"[\x00-\x1f\x7f\u2028\u2029]", " ", text)


def _character_width(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 2
    return 1


def text_width(text: str) -> int:
    """Columns on a terminal, where CJK characters take two."""
    if text.isascii():
        return len(text)
    return sum(map(_character_width, text))


def aligned(text: str, width: int, side: str) -> str:
    room = width - text_width(text)
    before = {"left": 0, "centre": room // 2, "right": room}[side]
    return " " * before + text + " " * (room - before)


def positions(cells: Sequence[Cell]) -> list[int]:
    """The column at which each cell of a row starts."""
    return [sum(cell.span for cell in cells[:index]) for index in range(len(cells))]


def side_of(grid: Grid, column: int, span: int = 1) -> str:
    """Words go to the left, and numbers to the right unless they are centred or span several columns."""
    if column in grid.labels:
        return "left"
    if span > 1 or grid.centred:
        return "centre"
    return "right"


def has_rule_above(grid: Grid, number: int) -> bool:
    """Whether this row of the body asks for a rule, or comes just under the header."""
    is_under_header = number == 0 and bool(grid.header)
    return grid.rows[number].ruled or is_under_header
