"""Comma-separated values that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence

from logitchoice.report.render.cells import one_line
from logitchoice.report.tables import Cell


def _text(cell: Cell) -> str:
    text = one_line(cell.text)
    is_number = cell.number or re.fullmatch(r"-?[\d,]*\.?\d+(e[-+]?\d+)?", text)
    runs_as_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number
    if runs_as_formula:
        return f"'{text}"
    return text


def as_csv(lines: Sequence[Sequence[Cell]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for cells in lines:
        writer.writerow(map(_text, cells))
    return text.getvalue()
