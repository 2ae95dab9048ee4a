"""Several fits side by side, as journals print them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import pandas as pd

from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, one_or_many
from logitchoice.public import public
from logitchoice.report import layout, render
from logitchoice.report.entries import Line, Results, entries_of, kept_lines, new_names
from logitchoice.report.meanings import notes_of
from logitchoice.report.rows import shared_rows
from logitchoice.report.statistics import Stats
from logitchoice.report.style import Style
from logitchoice.report.summary import Displayed
from logitchoice.report.tables import Cell, Document, Grid

FilePath: TypeAlias = str | os.PathLike[str]

_EXPORT_OPTIONS = {
    "path": """str or path, optional
        A file to write it to as well.""",
    "caption": """str, optional
        Plain text, which is escaped.""",
    "label": """str, optional
        The key by which to refer to the table.""",
}


def _spread_out(cells: Sequence[Cell]) -> list[str]:
    """A cell over several columns is in the first of them."""
    return [text for cell in cells for text in (cell.text + cell.stars, *[""] * (cell.span - 1))]


def _written(text: str, path: FilePath | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


@dataclass(frozen=True, repr=False)
class ComparisonTable(Displayed):
    """What `compare` returns. It prints as text and displays in Jupyter."""

    document: Document

    def _document(self) -> Document:
        return self.document

    @documented(_EXPORT_OPTIONS)
    def to_text(self, path: FilePath | None = None) -> str:
        """Plain text.

        {parameters}

        Returns
        -------
        str
        """
        return _written(render.as_text(self.document), path)

    @documented(_EXPORT_OPTIONS)
    def to_latex(self, path: FilePath | None = None, caption: str | None = None, label: str | None = None) -> str:
        """A LaTeX table that needs no package but booktabs.

        {parameters}

        Returns
        -------
        str
        """
        return _written(render.as_latex(self.document, caption, label), path)

    @documented(_EXPORT_OPTIONS)
    def to_html(self, path: FilePath | None = None) -> str:
        """HTML, in the colours of the page around it.

        {parameters}

        Returns
        -------
        str
        """
        return _written(render.as_html(self.document), path)

    @documented(_EXPORT_OPTIONS)
    def to_markdown(self, path: FilePath | None = None) -> str:
        """A Markdown table, and its notes.

        {parameters}

        Returns
        -------
        str
        """
        return _written(render.as_markdown(self.document), path)

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed. A label says so if it is of a logarithm, as a heading does elsewhere.

        Returns
        -------
        DataFrame
            Of strings.
        """
        (grid,) = self.document.grids
        header = [[cell.text for cell in cells[1:] for _ in range(cell.span)] for cells in grid.header]
        rows = [row for row in grid.rows if not row.heading]
        body = [_spread_out(row.cells[1:]) for row in rows]
        labels = [row.cells[0].text + f" ({row.remark})" * bool(row.remark) for row in rows]
        if len(header) == 1:
            return pd.DataFrame(body, labels, header[0])
        return pd.DataFrame(body, labels, pd.MultiIndex.from_arrays(header))


@public
def compare(
    results: Results,
    *,
    stars: bool | Sequence[float] = True,
    digits: int | None = None,
    below: Literal["se", "z", "p", "ci"] | None = "se",
    rename: Mapping[Any, str] | None = None,
    keep: str | Sequence[str] | None = None,
    stats: Stats | None = None,
    wide: bool = False,
    notes: str | Sequence[str] | None = None,
    strict: bool = False,
) -> ComparisonTable:
    """Set fits, or derived quantities, side by side. Estimates of one variable, level and alternative share a row.

    Parameters
    ----------
    results : dict, list or one result
        Fits and derived quantities, or statsmodels' fits and marginal effects. A dictionary's keys head the columns.
    stars : bool or sequence of float
        True marks 0.1, 0.05 and 0.01.
    digits : int, optional
        Exactly this many decimal places. The default is three, and more for a number that would keep fewer than two
        significant digits.
    below : {"se", "z", "p", "ci", None}
        What goes beneath each estimate.
    rename : dict, optional
        New names for variables, which hold in their levels, transforms and interactions; or for levels, alternatives,
        classes or single parameters.
    keep : list of str, optional
        The variables, terms or parameters to show, in this order. An empty list leaves only the statistics.
    stats : list or dict, optional
        Names of fit statistics, or ``{label: function of a result, or a value for each model}``.
    wide : bool
        Give each latent class a column of its own; or else each alternative; or else each cell of ``by`` and ``at``.
    notes : str or list of str, optional
        Your own, to follow those that say what the numbers mean.
    strict : bool
        Refuse a key of ``rename`` that matches nothing.

    Returns
    -------
    ComparisonTable
        To print, display or export.

    Examples
    --------
    >>> spector = sm.datasets.spector.load_pandas().data
    >>> short = lc.Logit.from_formula("GRADE ~ GPA", spector).fit()
    >>> full = lc.Logit.from_formula("GRADE ~ GPA + PSI", spector).fit()
    >>> lc.compare({"short": short, "full": full}).to_frame().loc["GPA"].to_dict()
    {'short': '2.840**', 'full': '3.063**'}
    """
    entries = entries_of(results)
    style = Style.of(entries.values(), stars, digits, below)
    names = new_names(entries, rename, strict)
    lines, ranks = kept_lines(entries, keep)
    entries = {name: replace(entry, lines=lines[name]) for name, entry in entries.items()}

    by_column, ranks = layout.by_column(entries, ranks, wide, names)
    columns = list(by_column)
    shared = shared_rows(by_column, ranks, names)
    rows = [*layout.estimate_rows(shared, columns, style, names), *layout.closing_rows(entries, columns, stats)]
    if not rows:
        raise LogitChoiceError("There is nothing to show: keep leaves no estimates, and there are no statistics.")
    grid = Grid(layout.header(columns, names), rows, centred=True)

    unsaid: dict[str, list[Line]] = {name: [] for name in entries}
    for row in shared:
        for column, line in row.lines.items():
            if line.change != row.change and line.change and not line.has_level:
                unsaid[column.model].append(line)
    footer = [*style.notes, *notes_of(entries, unsaid, names)] if shared else []
    footer += map(str, [] if notes is None else one_or_many(notes))
    failed = [name for name, entry in entries.items() if not entry.converged]
    alerts = [f"{name} did not converge: its estimates are not valid." for name in failed]
    return ComparisonTable(Document("", [grid], footer, alerts))
