"""Documents as text, HTML, LaTeX, Markdown and CSV. Users' text stays text in each."""

import csv
import html
import io
import re
import textwrap
import unicodedata
from collections.abc import Sequence

from logitchoice.report.tables import Cell, Document, Grid

_GAP = 3
_NARROWEST_TEXT = 60


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\u2028\u2029]", " ", text)


def _width(text: str) -> int:
    """Columns on a terminal, where CJK characters take two."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _aligned(text: str, width: int, side: str) -> str:
    room = width - _width(text)
    before = {"left": 0, "centre": room // 2, "right": room}[side]
    return " " * before + text + " " * (room - before)


def _positions(cells: Sequence[Cell]) -> list[int]:
    return [sum(cell.span for cell in cells[:index]) for index in range(len(cells))]


def _side(grid: Grid, column: int, cell: Cell) -> str:
    return "left" if column in grid.labels else "centre" if cell.span > 1 else "right"


def _text_lines(grid: Grid, least: int) -> tuple[list[str | None], int]:
    """The lines of a grid, with None for a rule, and their width."""
    header = [[(cell, _one_line(cell.text)) for cell in cells] for cells in grid.header]
    body = [
        [(cell, _one_line(cell.text) + cell.stars + " " * len(pad)) for cell, pad in zip(row.cells, pads, strict=True)]
        for row, pads in zip(grid.rows, grid.padding(), strict=True)
    ]
    placed = [list(zip(_positions([cell for cell, _ in line]), line, strict=True)) for line in (*header, *body)]
    widths = [0] * grid.width
    for column, (cell, text) in sorted(
        (entry for line in placed for entry in line), key=lambda entry: entry[1][0].span
    ):
        room = sum(widths[column : column + cell.span]) + _GAP * (cell.span - 1)
        widths[column + cell.span - 1] += max(_width(text) - room, 0)
    widths[max(max(grid.labels) - 1, 0)] += max(least - sum(widths) - _GAP * (grid.width - 1), 0)
    lines: list[str | None] = []
    for number, line in enumerate(placed):
        if number >= len(header) and (grid.rows[number - len(header)].ruled or (number and number == len(header))):
            lines.append(None)
        spans = (
            (text, sum(widths[at : at + cell.span]) + _GAP * (cell.span - 1), _side(grid, at, cell))
            for at, (cell, text) in line
        )
        lines.append((" " * _GAP).join(_aligned(*span) for span in spans).rstrip())
    return lines, sum(widths) + _GAP * (grid.width - 1)


def as_text(document: Document) -> str:
    width = max(_text_lines(grid, 0)[1] for grid in document.grids)

    def wrapped(paragraphs: Sequence[str]) -> list[str]:
        lines = (
            textwrap.wrap(_one_line(text), max(width, _NARROWEST_TEXT), break_on_hyphens=False) for text in paragraphs
        )
        return [line for paragraph in lines for line in paragraph]

    lines = wrapped(document.alerts)
    lines += [_aligned(_one_line(document.title), width, "centre").rstrip()] if document.title else []
    for grid in document.grids:
        lines += ["=" * width, *("-" * width if line is None else line for line in _text_lines(grid, width)[0])]
    return "\n".join([*lines, "=" * width, *wrapped(document.notes)])


def _html_text(text: str) -> str:
    return html.escape(_one_line(text)).replace("$", "<span>$</span>")


def _html_row(grid: Grid, cells: Sequence[Cell], pads: Sequence[str], tag: str, style: str) -> str:
    parts = []
    for column, cell, pad in zip(_positions(cells), cells, pads, strict=True):
        side = _side(grid, column, cell)
        side = "center" if side == "centre" or (grid.centred and side == "right") else side
        span = f' colspan="{cell.span}"' if cell.span > 1 else ""
        # Figure spaces are as wide as digits, and punctuation spaces as points.
        filler = "".join("\u2007" if character.isalnum() else "\u2008" for character in pad) * (not grid.centred)
        stars = cell.stars and f'<span style="display:inline-block;width:0">{cell.stars}</span>'
        content = _html_text(cell.text) + stars + filler
        parts.append(
            f'<{tag}{span} style="text-align:{side};padding:0.15em '
            f'{1.3 if grid.centred else 0.7}em;{style}">{content}</{tag}>'
        )
    return f'<tr style="background:none">{"".join(parts)}</tr>'


def html_table(grid: Grid) -> str:
    """Colours are inherited, so the table suits light and dark themes alike."""
    rule = "border-top:1px solid;"
    header = [_html_row(grid, cells, [""] * len(cells), "th", "") for cells in grid.header]
    body = []
    for number, (row, pads) in enumerate(zip(grid.rows, grid.padding(), strict=True)):
        style = (rule if row.ruled or (header and not number) else "") + ("font-style:italic;" if row.heading else "")
        body.append(_html_row(grid, row.cells, pads, "td", style))
    style = (
        "border-collapse:collapse;border-top:2px solid;border-bottom:2px solid;color:inherit;margin:0.4em 0;width:100%;"
        "table-layout:auto;font-variant-numeric:tabular-nums"
    )
    return "\n".join(
        [f'<table style="{style}">', "<thead>", *header, "</thead>", "<tbody>", *body, "</tbody>", "</table>"]
    )


def as_html(document: Document) -> str:
    # A width of zero with a full minimum makes text wrap to the tables, and not stretch them.
    fitted = "width:0;min-width:100%;box-sizing:border-box"
    alert = f"{fitted};font-weight:bold;border-left:4px solid #d55e00;padding-left:0.5em"
    parts = [f'<div style="{alert}">{_html_text(text)}</div>' for text in document.alerts]
    parts += [f'<div style="font-weight:bold">{_html_text(document.title)}</div>'] if document.title else []
    parts += map(html_table, document.grids)
    parts += [f'<div style="{fitted};font-size:0.85em">{_html_text(text)}</div>' for text in document.notes]
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore" style="display:inline-block">', *parts, "</div>"])


_LATEX = {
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


def latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(str.maketrans(_LATEX)))


def _latex_cell(cell: Cell, pad: str = "") -> str:
    text = latex_text(cell.text)
    if cell.number:
        text = re.sub(r"(?<!e)-", "$-$", text)
    return text + (f"$^{{{cell.stars}}}$" if cell.stars else "") + (rf"\phantom{{{pad}}}" if pad else "")


def latex_tabular(grid: Grid) -> str:
    columns = "".join("l" if column in grid.labels else "c" if grid.centred else "r" for column in range(grid.width))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
    for cells in grid.header:
        placed = list(zip(_positions(cells), cells, strict=True))
        texts = (
            _latex_cell(c)
            if at in grid.labels or (grid.centred and c.span == 1)
            else rf"\multicolumn{{{c.span}}}{{c}}{{{_latex_cell(c)}}}"
            for at, c in placed
        )
        lines.append(" & ".join(texts) + r" \\")
        lines += [rf"\cmidrule(lr){{{at + 1}-{at + cell.span}}}" for at, cell in placed if cell.span > 1 and cell.text]
    for number, (row, pads) in enumerate(zip(grid.rows, grid.padding(), strict=True)):
        lines += [r"\midrule"] if row.ruled or (grid.header and not number) else []
        if row.heading:
            lines.append(rf"\multicolumn{{{grid.width}}}{{l}}{{\emph{{{latex_text(row.cells[0].text)}}}}} \\")
        else:
            lines.append(" & ".join(map(_latex_cell, row.cells, [""] * len(pads) if grid.centred else pads)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def as_latex(document: Document, caption: str | None = None, label: str | None = None) -> str:
    """A ``table`` environment that needs no package but booktabs."""
    caption = caption or document.title
    lines = [r"\begin{table}[htbp]", r"\centering"]
    lines += [rf"\caption{{{latex_text(caption)}}}"] if caption else []
    lines += ["\\label{" + re.sub(r"[\\{}%#~&$^]", "", _one_line(label)) + "}"] if label else []
    lines += [r"\smallskip"] if caption else []
    lines += [r"\footnotesize\setlength{\tabcolsep}{5pt}"] if max(grid.width for grid in document.grids) > 5 else []
    lines += [rf"\textbf{{{latex_text(text)}}}\par" for text in document.alerts]
    lines += [latex_tabular(grid) + r"\par\smallskip" for grid in document.grids]
    if document.notes:
        notes = " ".join(map(latex_text, document.notes))
        lines.append(rf"\parbox{{0.85\linewidth}}{{\centering\footnotesize {notes}}}")
    return "\n".join([*lines, r"\end{table}", ""])


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&$~])", r"\\\1", _one_line(text))


def _markdown_table(grid: Grid) -> str:
    # Markdown has one header row and no spans, so stacked headings are joined.
    spread = [[cell.text for cell in cells for _ in range(cell.span)] for cells in grid.header] or [[""] * grid.width]
    lines = [[_markdown_text(": ".join(filter(None, column))) for column in zip(*spread, strict=True)]]
    for row in grid.rows:
        texts = [_markdown_text(cell.text + cell.stars) for cell in row.cells]
        lines.append([f"*{texts[0]}*", *[""] * (grid.width - 1)] if row.heading else texts)
    widths = [max(3, *map(_width, column)) for column in zip(*lines, strict=True)]
    sides = ["left" if column in grid.labels else "right" for column in range(grid.width)]
    lines.insert(
        1,
        [":" + "-" * (w - 1) if side == "left" else "-" * (w - 1) + ":" for w, side in zip(widths, sides, strict=True)],
    )
    return "\n".join(f"| {' | '.join(map(_aligned, line, widths, sides))} |" for line in lines)


def as_markdown(document: Document) -> str:
    bold = [f"**{_markdown_text(text)}**" for text in (*document.alerts, document.title) if text]
    return "\n\n".join([*bold, *map(_markdown_table, document.grids), *map(_markdown_text, document.notes)]) + "\n"


def _csv_text(cell: Cell) -> str:
    text = _one_line(cell.text)
    is_number = cell.number or re.fullmatch(r"-?[\d,]*\.?\d+(e[-+]?\d+)?", text)
    runs_as_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number
    return f"'{text}" if runs_as_formula else text


def as_csv(lines: Sequence[Sequence[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_text, cells) for cells in lines)
    return text.getvalue()
