"""LaTeX that needs no package but booktabs."""

import re
from collections.abc import Sequence

from logitchoice.report.render.cells import has_rule_above, one_line, positions
from logitchoice.report.tables import Cell, Document, Grid, Row

_MOST_COLUMNS_AT_FULL_SIZE = 5

_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "−": "$-$",
}


def _escaped(text: str) -> str:
    text = one_line(text).translate(str.maketrans(_ESCAPES))
    # Two hyphens in a row would be set as a dash.
    return re.sub("-(?=-)", "-{}", text)


def _cell(cell: Cell, pad: str = "") -> str:
    text = _escaped(cell.text)
    if cell.number:
        text = re.sub(r"(?<!e)-", "$-$", text)  # a true minus sign, except in an exponent
    if cell.stars:
        text += f"$^{{{cell.stars}}}$"
    if pad:
        text += rf"\phantom{{{pad}}}"
    return text


def _alignment(grid: Grid, column: int) -> str:
    if column in grid.labels:
        return "l"
    if grid.centred:
        return "c"
    return "r"


def _header_lines(grid: Grid, cells: Sequence[Cell]) -> list[str]:
    """A row of headings, and a short rule under each that spans columns."""
    texts = []
    rules = []
    for column, cell in zip(positions(cells), cells, strict=True):
        follows_its_column = column in grid.labels or (grid.centred and cell.span == 1)
        if follows_its_column:
            texts.append(_cell(cell))
        else:
            texts.append(rf"\multicolumn{{{cell.span}}}{{c}}{{{_cell(cell)}}}")
        if cell.span > 1 and cell.text:
            rules.append(rf"\cmidrule(lr){{{column + 1}-{column + cell.span}}}")
    return [" & ".join(texts) + r" \\", *rules]


def _body_line(grid: Grid, row: Row, pads: Sequence[str]) -> str:
    if row.heading:
        return rf"\multicolumn{{{grid.width}}}{{l}}{{\emph{{{_escaped(row.cells[0].text)}}}}} \\"
    if grid.centred:
        pads = [""] * len(pads)
    return " & ".join(map(_cell, row.cells, pads)) + r" \\"


def latex_tabular(grid: Grid) -> str:
    columns = "".join(_alignment(grid, column) for column in range(grid.width))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    for cells in grid.header:
        lines += _header_lines(grid, cells)
    for number, (row, pads) in enumerate(zip(grid.rows, grid.padding(), strict=True)):
        if has_rule_above(grid, number):
            lines.append(r"\midrule")
        lines.append(_body_line(grid, row, pads))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def as_latex(document: Document, caption: str | None = None, label: str | None = None) -> str:
    """A ``table`` environment."""
    caption = caption or document.title
    lines = [r"\begin{table}[htbp]", r"\centering"]
    if caption:
        lines.append(rf"\caption{{{_escaped(caption)}}}")
    if label:
        # A label is a key, in which nothing can be escaped.
        key = re.sub(r"[\\{}%#~&$^]", "", one_line(label))
        lines.append(rf"\label{{{key}}}")
    if caption:
        lines.append(r"\smallskip")
    if max(grid.width for grid in document.grids) > _MOST_COLUMNS_AT_FULL_SIZE:
        lines.append(r"\footnotesize\setlength{\tabcolsep}{5pt}")
    lines += [rf"\textbf{{{_escaped(text)}}}\par" for text in document.alerts]
    lines += [latex_tabular(grid) + r"\par\smallskip" for grid in document.grids]
    if document.notes:
        notes = " ".join(map(_escaped, document.notes))
        lines.append(rf"\parbox{{0.85\linewidth}}{{\centering\footnotesize {notes}}}")
    return "\n".join([*lines, r"\end{table}", ""])
