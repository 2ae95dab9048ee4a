"""Several fits side by side, as journals print them."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError, require_count, require_option
from logitchoice.public import public
from logitchoice.report import numbers, render
from logitchoice.report.entries import Entry, Line, Results, entries_of, kept_lines, new_names
from logitchoice.report.statistics import Stats, footer, statistic_rows
from logitchoice.report.summary import Displayed
from logitchoice.report.tables import Cell, Document, Grid, Row, words

FilePath: TypeAlias = str | os.PathLike[str]

_EXPORT_OPTIONS = {
    "path": """str or path, optional
        A file to write it to as well.""",
    "caption": """str, optional
        Plain text, which is escaped.""",
    "label": """str, optional
        The key by which to refer to the table.""",
}

_DEFAULT_STARS = (0.1, 0.05, 0.01)
_BELOW = {
    "se": "Standard errors in parentheses.",
    "z": "z-values in parentheses.",
    "ci": "95% confidence intervals in brackets.",
    None: "",
}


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
        """The cells as they are printed.

        Returns
        -------
        DataFrame
            Of strings.
        """
        (grid,) = self.document.grids
        header = [[cell.text for cell in cells[1:] for _ in range(cell.span)] for cells in grid.header]
        rows = [row.cells for row in grid.rows if not row.heading]
        body = [[cell.text + cell.stars for cell in cells[1:]] for cells in rows]
        labels = [cells[0].text for cells in rows]
        if len(header) == 1:
            return pd.DataFrame(body, labels, header[0])
        return pd.DataFrame(body, labels, pd.MultiIndex.from_arrays(header))


@dataclass(frozen=True)
class _Style:
    """How an estimate, and what goes beneath it, are written."""

    thresholds: Sequence[float]
    digits: int
    below: str | None

    def _rounded(self, value: float) -> str:
        return numbers.decimals(value, self.digits)

    def estimate(self, line: Line | None) -> Cell:
        if line is None:
            return Cell()
        stars = "*" * sum(line.p < level for level in self.thresholds)
        return Cell(self._rounded(line.estimate), number=True, stars=stars)

    def beneath(self, line: Line | None) -> Cell:
        if line is None or np.isnan(line.error):
            return Cell()
        if line.error == 0:
            return Cell("(fixed)")
        if np.isnan({"ci": line.lower, "z": line.z}.get(self.below or "", line.error)):
            return Cell()
        if self.below == "ci":
            return Cell(f"[{self._rounded(line.lower)}, {self._rounded(line.upper)}]", number=True)
        if self.below == "z":
            return Cell(f"({numbers.statistic(line.z)})", number=True)
        return Cell(f"({self._rounded(line.error)})", number=True)

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.below:
            notes.append(_BELOW[self.below])
        if self.thresholds:
            keys = [f"{'*' * count} p<{level:g}" for count, level in enumerate(self.thresholds, 1)]
            notes.append(f"{', '.join(keys)}.")
        return notes


def _thresholds(stars: bool | Sequence[float] | None) -> Sequence[float]:
    if stars is True:
        return _DEFAULT_STARS
    if stars is False or stars is None:
        return ()
    if np.ndim(stars) != 1 or not all(isinstance(level, float) and 0 < level < 1 for level in stars):
        raise LogitChoiceError("stars must be True, False, or significance levels such as (0.05, 0.01, 0.001).")
    return sorted(stars, reverse=True)


class _Column(NamedTuple):
    model: str
    alternative: str | None = None

    @classmethod
    def of(cls, model: str, line: Line, wide: bool) -> "_Column":
        if wide:
            return cls(model, line.alternative)
        return cls(model)


def _columns(entries: Mapping[str, Entry], lines: Mapping[str, list[Line]], wide: bool) -> list[_Column]:
    """Model after model. What belongs to no alternative comes first."""
    columns = []
    for model, entry in entries.items():
        found = list(dict.fromkeys(_Column.of(model, line, wide).alternative for line in lines[model]))
        if not found:
            found = [None]  # A model with nothing kept still shows its statistics.
        order = [None, *entry.alternatives, *found]
        columns += [_Column(model, alternative) for alternative in sorted(found, key=order.index)]
    return columns


def _header(columns: Sequence[_Column], rename: Mapping[str, str]) -> list[list[Cell]]:
    """The models; and under them the alternatives, if any has its own column."""
    spans = Counter(column.model for column in columns)
    models = [Cell(), *(Cell(model, span=span) for model, span in spans.items())]
    by_alternative = {column.model for column in columns if column.alternative}
    if not by_alternative:
        return [models]
    headings = []
    for model, alternative in columns:
        if alternative:
            headings.append(rename.get(alternative, alternative))
        elif model in by_alternative:
            headings.append("all")
        else:
            headings.append("")
    return [models, words("", *headings)]


def _grouped(
    lines: Mapping[str, list[Line]], ranks: Mapping[Line, int], wide: bool, rename: Mapping[str, str]
) -> dict[str, dict[str, dict[_Column, Line]]]:
    """The lines by group, then by the label of their row, and then by column."""
    groups: dict[str, dict[str, dict[_Column, Line]]] = {}
    pairs = [(model, line) for model, own in lines.items() for line in own]
    for model, line in sorted(pairs, key=lambda pair: ranks[pair[1]]):
        label = line.label(rename)
        row = groups.setdefault(line.group, {}).setdefault(label, {})
        column = _Column.of(model, line, wide)
        if column in row:
            raise LogitChoiceError(f"rename gives two estimates of {model!r} the one name {label!r}.")
        row[column] = line
    return groups


def _estimate_rows(
    groups: Mapping[str, Mapping[str, Mapping[_Column, Line]]],
    of_spreads: Collection[str],
    columns: Sequence[_Column],
    style: _Style,
) -> list[Row]:
    default_heading = "Coefficients and means" if of_spreads else "Coefficients"
    rows: list[Row] = []
    # The plain coefficients come first, and the spreads last.
    for group in sorted(groups, key=lambda group: (bool(group), group in of_spreads)):
        if group or len(groups) > 1:
            heading = Cell(group or default_heading, span=len(columns) + 1)
            rows.append(Row([heading], ruled=bool(rows), heading=True))
        for label, by_column in groups[group].items():
            lines = [by_column.get(column) for column in columns]
            rows.append(Row([Cell(label), *map(style.estimate, lines)]))
            if style.below:
                rows.append(Row([Cell(), *map(style.beneath, lines)]))
    return rows


@public
def compare(
    results: Results,
    *,
    stars: bool | Sequence[float] = True,
    digits: int = 3,
    below: Literal["se", "z", "ci"] | None = "se",
    rename: Mapping[str, str] | None = None,
    keep: str | Sequence[str] | None = None,
    stats: Stats | None = None,
    wide: bool = False,
) -> ComparisonTable:
    """Set fits, or derived quantities, side by side.

    Parameters
    ----------
    results : dict, list or one result
        Results of this package or of statsmodels, or derived quantities. A dictionary's keys head the columns.
    stars : bool or sequence of float
        True marks 0.1, 0.05 and 0.01.
    digits : int
        Decimal places. A number that would keep fewer than two significant digits gets more.
    below : {"se", "z", "ci", None}
        What goes beneath each estimate.
    rename : dict, optional
        New names for parameters, design columns or alternatives.
    keep : list of str, optional
        The parameters, columns or terms to show, in this order.
    stats : list or dict, optional
        Names of fit statistics, or ``{label: function of a result, or a value for each model}``.
    wide : bool
        Give each alternative a column of its own.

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
    require_option("below", below, _BELOW)
    entries = entries_of(results)
    style = _Style(_thresholds(stars), require_count("digits", digits, 0), below)
    if not any(entry.is_tested for entry in entries.values()):
        style = replace(style, thresholds=(), below=below if below == "se" else None)
    names = new_names(entries, rename)
    lines, ranks = kept_lines(entries, keep)

    columns = _columns(entries, lines, wide)
    of_spreads = {line.group for own in lines.values() for line in own if line.is_spread}
    rows = _estimate_rows(_grouped(lines, ranks, wide, names), of_spreads, columns, style)
    rows += statistic_rows(entries, [column.model for column in columns], stats)
    grid = Grid(_header(columns, names), rows, centred=True)

    failed = [name for name, entry in entries.items() if not entry.converged]
    alerts = [f"{name} did not converge: its estimates are not valid." for name in failed]
    return ComparisonTable(Document("", [grid], [*style.notes, *footer(entries)], alerts))
