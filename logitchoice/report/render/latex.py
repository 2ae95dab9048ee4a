"""LaTeX that needs no package but booktabs."""

import re
from collections.abc import Sequence

from logitchoice.report.render import page
from logitchoice.report.render.alignment import Slot, slots
from logitchoice.report.render.cells import has_rule_above, one_line, positions
from logitchoice.report.tables import Cell, Document, Grid, Row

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
    "×": r"$\times$",
    "²": "$^2$",
    "³": "$^3$",
}


def _escaped(text: str) -> str:
    text = one_line(text).translate(str.maketrans(_ESCAPES))
    # Two hyphens in a row would be set as a dash.
    return re.sub("-(?=-)", "-{}", text)


def _number(text: str) -> str:
    return _escaped(text).replace("-", "$-$")


def _phantom(text: str) -> str:
    return rf"\phantom{{{text}}}" if text else ""


def _in_slot(slot: Slot, is_centred: bool) -> str:
    """A number that takes the same room as those above and below it, on both sides of its point."""
    own, longest = slot
    before = _number(slot.lacking("whole"))
    text = _number(own.sign + own.whole + own.fraction)
    if is_centred and own.sign != longest.sign:
        # Signs and brackets differ in width, so the longest is left blank, and its own hangs into that room.
        lacking = longest.sign.replace(own.sign, "", 1)
        if lacking == longest.sign and own.sign:
            text = rf"\llap{{{_number(own.sign)}}}{_number(own.whole + own.fraction)}"
        before += _number(lacking)
    after = _escaped(own.closing) + (f"$^{{{own.stars}}}$" if own.stars else "")
    room = "$^*$" * len(longest.stars) or _escaped(longest.closing)
    if (own.closing, own.stars) == (longest.closing, "") and not longest.stars:
        room = ""
    elif after:
        after = rf"\rlap{{{after}}}"
    return _phantom(before * is_centred) + text + after + _phantom(slot.lacking("fraction") + room)


def _words(cell: Cell, width: float, is_label: bool) -> str:
    """Wrapped if need be, with the last line level with the numbers."""
    text = _number(cell.text) if cell.number else _escaped(cell.text)
    indent = page.INDENT * cell.indented
    lead = rf"\hspace*{{{indent:g}em}}" if indent else ""
    if cell.number or page.ems(cell.text) + indent <= width + 0.01:
        return lead + text
    shape = rf"\raggedright\hangindent={page.INDENT:g}em\relax" if is_label else r"\centering"
    text = text.replace(r"\_", r"\_\allowbreak{}")
    text = rf"\strut\hspace{{0pt}}{text}\nobreak\hspace{{0pt}}\strut"  # TeX hyphenates no word that touches a strut.
    return rf"{lead}\parbox[b]{{{width - indent:.1f}em}}{{{shape}{text}}}"


class _Tabular:
    """A grid, with the width that each of its columns may take."""

    def __init__(self, grid: Grid, size: page.Type) -> None:
        self.grid = grid
        self.widths = page.column_widths(grid, size)
        self.gap = page.gap(grid, size)

    def room(self, column: int, span: int) -> float:
        return sum(self.widths[column : column + span]) + 2 * self.gap * (span - 1)

    def _cell(self, cell: Cell, column: int, figures: Sequence[Slot], is_header: bool = False) -> str:
        is_label = column in self.grid.labels
        text = " ".join(_in_slot(slot, self.grid.centred) for slot in figures)
        text = text or _words(cell, self.room(column, cell.span), is_label)
        if cell.span > 1 or (is_header and not (is_label or self.grid.centred)):
            return rf"\multicolumn{{{cell.span}}}{{c}}{{{text}}}"
        return text

    def _header_lines(self, cells: Sequence[Cell]) -> list[str]:
        """A row of headings, and a short rule under each that spans columns."""
        placed = list(zip(cells, positions(cells), strict=True))
        texts = [self._cell(cell, column, [], is_header=True) for cell, column in placed]
        spanning = [(column + 1, column + cell.span) for cell, column in placed if cell.span > 1 and cell.text]
        return [" & ".join(texts) + r" \\", *(rf"\cmidrule(lr){{{first}-{last}}}" for first, last in spanning)]

    def _body_line(self, row: Row, figures: Sequence[Sequence[Slot]]) -> str:
        if row.heading:
            text = _words(row.cells[0], self.room(0, self.grid.width), is_label=True)
            return rf"\multicolumn{{{self.grid.width}}}{{@{{}}l@{{}}}}{{\emph{{{text}}}}} \\"
        return " & ".join(map(self._cell, row.cells, positions(row.cells), figures)) + r" \\"

    def text(self) -> str:
        grid = self.grid
        of_numbers = "c" if grid.centred else "r"
        columns = "".join("l" if column in grid.labels else of_numbers for column in range(grid.width))
        lines = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule"]
        for cells in grid.header:
            lines += self._header_lines(cells)
        for number, (row, figures) in enumerate(zip(grid.rows, slots(grid), strict=True)):
            if has_rule_above(grid, number):
                lines.append(r"\midrule")
            lines.append(self._body_line(row, figures))
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def latex_tabular(grid: Grid) -> str:
    return _Tabular(grid, page.fitted(Document("", [grid]))[0]).text()


def _heading(caption: str, label: str | None, is_first: bool) -> list[str]:
    if not is_first:
        return [rf"{_escaped(caption)} (continued)\par\smallskip" if caption else r"(continued)\par\smallskip"]
    lines = [rf"\caption{{{_escaped(caption)}}}"] if caption else []
    if label:
        # A label is a key, in which nothing can be escaped.
        key = re.sub(r"[\\{}%#~&$^]", "", one_line(label))
        lines.append(rf"\label{{{key}}}")
    return lines + [r"\smallskip"] * bool(caption)


def _with_notes(tabulars: Sequence[_Tabular], notes: Sequence[str], size: page.Type) -> list[str]:
    """The widest is set in a box first, so that the notes can be wrapped to it."""
    widest = max(tabulars, key=lambda each: each.room(0, each.grid.width)) if notes else None
    lines = [rf"\sbox0{{{widest.text()}}}"] if widest else []
    lines += [(r"\usebox0" if each is widest else each.text()) + r"\par\smallskip" for each in tabulars]
    if notes:
        smaller = r"\footnotesize" if size.command in ("", r"\small") else ""
        text = " ".join(map(_escaped, notes)).replace("{*} p", "{*}~p")
        lines.append(rf"\parbox{{\wd0}}{{{smaller}\raggedright {text}\par}}")
    return lines


def as_latex(document: Document, caption: str | None = None, label: str | None = None) -> str:
    """A ``table`` environment; or several, if it needs more than a page."""
    size, pages = page.fitted(document)
    lines = []
    for number, grids in enumerate(pages):
        lines += [r"\begin{table}[htbp]", r"\centering", *_heading(caption or document.title, label, not number)]
        tabulars = [_Tabular(grid, size) for grid in grids]
        gap = min(each.gap for each in tabulars)
        lines.append(rf"{size.command}\setlength{{\tabcolsep}}{{{gap:.2f}em}}\setlength{{\scriptspace}}{{0pt}}")
        lines += [rf"\textbf{{{_escaped(text)}}}\par" for text in document.alerts]
        notes = document.notes if number == len(pages) - 1 else ()
        lines += [*_with_notes(tabulars, notes, size), r"\end{table}"]
    return "\n".join([*lines, ""])
