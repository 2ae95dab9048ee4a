"""The object that ``summary()`` returns, and the table of estimates in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import pandas as pd

from logitchoice.report import numbers, render
from logitchoice.report.tables import Cell, Document, Grid, Row, figures, words


class Displayed:
    """Shows a document at a prompt and in Jupyter."""

    def _document(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return render.as_text(self._document())

    def _repr_html_(self) -> str:
        return render.as_html(self._document())


class SummaryTable(Displayed):
    """One table of a summary, with the methods of statsmodels' ``SimpleTable``."""

    def __init__(self, document: Document) -> None:
        self.document = document

    def _document(self) -> Document:
        return self.document

    @property
    def _lines(self) -> list[Sequence[Cell]]:
        return [line for grid in self.document.grids for line in (*grid.header, *(row.cells for row in grid.rows))]

    @property
    def data(self) -> list[list[str]]:
        """Every row, as text."""
        return [[cell.text for cell in line] for line in self._lines]

    def as_text(self) -> str:
        """Plain text.

        Returns
        -------
        str
        """
        return render.as_text(self.document)

    def as_html(self) -> str:
        """HTML, in the colours of the page around it.

        Returns
        -------
        str
        """
        return render.as_html(self.document)

    def as_latex(self) -> str:
        """A LaTeX table that needs only booktabs.

        Returns
        -------
        str
        """
        return render.as_latex(self.document)

    def as_latex_tabular(self) -> str:
        """The LaTeX ``tabular`` alone.

        Returns
        -------
        str
        """
        return "\n".join(map(render.latex_tabular, self.document.grids))

    def as_markdown(self) -> str:
        """Markdown.

        Returns
        -------
        str
        """
        return render.as_markdown(self.document)

    def as_csv(self) -> str:
        """Comma-separated values. Text that a spreadsheet would run as a formula is led by an apostrophe.

        Returns
        -------
        str
        """
        return render.as_csv(self._lines)


class Summary(SummaryTable):
    """A summary, which prints as text and displays in Jupyter.

    Attributes
    ----------
    tables : list
        Its tables, one by one.
    """

    def __init__(self, document: Document, tables: list[pd.DataFrame] | None = None) -> None:
        super().__init__(document)
        self.tables = tables or [SummaryTable(Document("", [grid])) for grid in document.grids]


def estimates_grid(
    frame: pd.DataFrame,
    alpha: float,
    first: str = "coef",
    headings: Mapping[int, str] | None = None,
    remarks: Mapping[int, str] | None = None,
    df: float = math.inf,
    tested: bool = True,
    factors: Sequence[str] = (),
    with_z: bool = True,
) -> Grid:
    """A frame of estimate, error, z, p and limits. Rows may be led by a heading, or have a remark for an error.

    Unless the estimates are ``tested``, the table ends with the errors; and only ``with_z`` has it z and p.
    ``factors`` has, for each row, the heading of the factor that it is a level of.
    """
    levels = frame.index.nlevels
    names = [""]
    if levels > 1:
        names = [name or "" for name in frame.index.names]
    statistic = numbers.statistic_name(df)
    tails = [f"{tail:.12f}".rstrip("0") for tail in (alpha / 2, 1 - alpha / 2)]
    header = words(*names, first, "std err", statistic, f"P>|{statistic}|", f"[{tails[0]}", f"{tails[1]}]")
    is_shown = [True] * (levels + 2) + [tested and with_z] * 2 + [tested] * 2
    header = list(compress(header, is_shown))
    rows = []
    for number, (label, values) in enumerate(zip(frame.index, frame.to_numpy().tolist(), strict=True)):
        if headings and number in headings:
            rows.append(Row([Cell(headings[number], span=len(header))], ruled=bool(number), heading=True))
        factor = factors[number] if factors else ""
        if factor and (not number or factor != factors[number - 1]):
            rows.append(Row([Cell(factor, span=len(header))], heading=True))
        estimate, error, z, p, lower, upper = values
        cells = words(*label) if levels > 1 else words(label)
        cells[0] = replace(cells[0], indented=bool(factor))
        cells += figures([numbers.significant(estimate)])
        if remarks and number in remarks:
            cells += words(remarks[number], "", "", "", "")
        else:
            cells += figures([numbers.significant(error), numbers.statistic(z), numbers.p_value(p)])
            cells += figures([numbers.significant(lower), numbers.significant(upper)])
        rows.append(Row(list(compress(cells, is_shown))))
    return Grid([header], rows, labels=range(levels))


def frame_grid(frame: pd.DataFrame) -> Grid:
    """Any frame of numbers."""
    rows = []
    for label, values in zip(frame.index, frame.to_numpy(float), strict=True):
        if isinstance(label, tuple):
            label = ", ".join(map(str, label))
        rows.append(Row([*words(label), *figures(map(numbers.significant, values))]))
    return Grid([words("", *frame.columns)], rows)
