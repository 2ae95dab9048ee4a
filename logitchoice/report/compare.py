"""Several fits side by side, as journals print them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from logitchoice.exceptions import LogitChoiceError, require_count, require_known, require_option
from logitchoice.report import numbers, render
from logitchoice.report.entries import Entry, Line, entries_of, kept_lines
from logitchoice.report.summary import Displayed
from logitchoice.report.tables import Cell, Document, Grid, Row, words

STATISTICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "nobs": ("Cases", numbers.count),
    "n_units": ("People", numbers.count),
    "llf": ("Log-likelihood", numbers.statistic),
    "llnull": ("Log-likelihood, constants only", numbers.statistic),
    "llzero": ("Log-likelihood, equal shares", numbers.statistic),
    "prsquared": ("Pseudo R-squared", lambda value: numbers.statistic(value, 3)),
    "prsquared_zero": ("Pseudo R-squared, equal shares", lambda value: numbers.statistic(value, 3)),
    "rsquared": ("R-squared", lambda value: numbers.statistic(value, 3)),
    "aic": ("AIC", lambda value: numbers.statistic(value, 1)),
    "bic": ("BIC", lambda value: numbers.statistic(value, 1)),
    "df_model": ("Model degrees of freedom", numbers.count),
}
_DEFAULT_STATISTICS = ("nobs", "n_units", "llf", "prsquared", "aic", "bic")
_DEFAULT_STARS = (0.1, 0.05, 0.01)
_BELOW = {
    "se": "Standard errors in parentheses.",
    "z": "z-values in parentheses.",
    "ci": "95% confidence intervals in brackets.",
    None: "",
}


def _written(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


@dataclass(frozen=True, repr=False)
class ComparisonTable(Displayed):
    """What `compare` returns. It prints as text and displays in Jupyter."""

    document: Document

    def _document(self) -> Document:
        return self.document

    def to_text(self, path: str | os.PathLike[str] | None = None) -> str:
        """Plain text, also written to ``path`` if one is given."""
        return _written(render.as_text(self.document), path)

    def to_latex(
        self, path: str | os.PathLike[str] | None = None, caption: str | None = None, label: str | None = None
    ) -> str:
        """A LaTeX table that needs no package but booktabs. The caption is plain text."""
        return _written(render.as_latex(self.document, caption, label), path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """HTML, in the colours of the page around it."""
        return _written(render.as_html(self.document), path)

    def to_markdown(self, path: str | os.PathLike[str] | None = None) -> str:
        """A Markdown table, and its notes."""
        return _written(render.as_markdown(self.document), path)

    def to_frame(self) -> pd.DataFrame:
        """The cells as they are printed, as strings."""
        (grid,) = self.document.grids
        header = [[cell.text for cell in cells[1:] for _ in range(cell.span)] for cells in grid.header]
        rows = [row.cells for row in grid.rows if not row.heading]
        body = [[cell.text + cell.stars for cell in cells[1:]] for cells in rows]
        return pd.DataFrame(
            body,
            [cells[0].text for cells in rows],
            header[0] if len(header) == 1 else pd.MultiIndex.from_arrays(header),
        )


@dataclass(frozen=True)
class _Style:
    thresholds: Sequence[float]
    digits: int
    below: str | None

    def estimate(self, line: Line | None) -> Cell:
        if line is None:
            return Cell()
        return Cell(
            numbers.decimals(line.estimate, self.digits), True, "*" * sum(line.p < level for level in self.thresholds)
        )

    def beneath(self, line: Line | None) -> Cell:
        if line is None or np.isnan(line.error):
            return Cell()
        if line.error == 0:
            return Cell("(fixed)")
        if self.below == "ci":
            return Cell(
                f"[{numbers.decimals(line.lower, self.digits)}, {numbers.decimals(line.upper, self.digits)}]", True
            )
        return Cell(
            f"({numbers.statistic(line.z) if self.below == 'z' else numbers.decimals(line.error, self.digits)})", True
        )

    @property
    def notes(self) -> list[str]:
        stars = ", ".join(f"{'*' * count} p<{level:g}" for count, level in enumerate(self.thresholds, 1))
        return [note for note in (_BELOW[self.below], stars and f"{stars}.") if note]


def _thresholds(stars: Any) -> Sequence[float]:
    if stars is None or isinstance(stars, bool):
        return _DEFAULT_STARS if stars else ()
    if np.ndim(stars) != 1 or not all(isinstance(level, float) and 0 < level < 1 for level in stars):
        raise LogitChoiceError("stars must be True, False, or significance levels such as (0.05, 0.01, 0.001).")
    return sorted(stars, reverse=True)


def _columns(entries: Mapping[str, Entry], lines: Mapping[str, list[Line]], wide: bool) -> list[tuple[str, str | None]]:
    """The model, and the alternative, of each column. What belongs to no alternative comes first."""
    columns: list[tuple[str, str | None]] = []
    for name in entries:
        found = list(dict.fromkeys(line.alternative if wide else None for line in lines[name])) or [None]
        order = [None, *entries[name].alternatives, *found]
        columns += [(name, alternative) for alternative in sorted(found, key=order.index)]
    return columns


def _estimate_rows(
    lines: Mapping[str, list[Line]],
    columns: list[tuple[str, str | None]],
    wide: bool,
    rename: Mapping[str, str],
    style: _Style,
    ranks: Mapping[Line, int],
) -> list[Row]:
    cells: dict[tuple[str, str], dict[tuple[str, str | None], Line]] = {}
    for name, line in sorted(
        ((name, line) for name, own in lines.items() for line in own), key=lambda pair: ranks[pair[1]]
    ):
        row = cells.setdefault((line.group, line.label(rename, wide)), {})
        if (column := (name, line.alternative if wide else None)) in row:
            raise LogitChoiceError(f"rename gives two estimates of {name!r} the one name {line.label(rename, wide)!r}.")
        row[column] = line
    of_spreads = {line.group for own in lines.values() for line in own if line.is_spread}
    groups = sorted(dict.fromkeys(group for group, _ in cells), key=lambda group: (bool(group), group in of_spreads))
    rows: list[Row] = []
    for group in groups:
        if group or len(groups) > 1:
            heading = group or ("Coefficients and means" if of_spreads else "Coefficients")
            rows.append(Row([Cell(heading, span=len(columns) + 1)], ruled=bool(rows), heading=True))
        for (_, label), found in (item for item in cells.items() if item[0][0] == group):
            rows.append(Row([Cell(label), *(style.estimate(found.get(column)) for column in columns)]))
            if style.below:
                rows.append(Row([Cell(), *(style.beneath(found.get(column)) for column in columns)]))
    return rows


def _statistic_rows(entries: Mapping[str, Entry], columns: list[tuple[str, str | None]], stats: Any) -> list[Row]:
    wanted = _DEFAULT_STATISTICS if stats is None else [stats] if isinstance(stats, str) else stats or ()
    first = [index for index, (name, _) in enumerate(columns) if index == 0 or columns[index - 1][0] != name]
    rows: list[Row] = []
    for key in wanted:
        if isinstance(wanted, Mapping):
            given = wanted[key]
            values = [given(entry.source) for entry in entries.values()] if callable(given) else list(given)
            if len(values) != len(entries):
                raise LogitChoiceError(f"stats[{key!r}] must be a function of a result, or a value for each model.")
            label, texts = key, [numbers.significant(v) if isinstance(v, float) else str(v) for v in values]
        else:
            require_option("statistic", key, STATISTICS)
            label, text = STATISTICS[key]
            values = [getattr(entry.source, key, None) if entry.is_fit else None for entry in entries.values()]
            texts = ["" if value is None or np.isnan(value) else text(float(value)) for value in values]
        if any(texts):
            placed = dict(zip(first, texts, strict=True))
            rows.append(
                Row([Cell(str(label)), *(Cell(placed.get(i, ""), True) for i in range(len(columns)))], ruled=not rows)
            )
    return rows


def _footer(entries: Mapping[str, Entry]) -> list[str]:
    notes = []
    for title in dict.fromkeys(title for entry in entries.values() for title in entry.facts):
        by_fact: dict[str, list[str]] = {}
        for name, entry in entries.items():
            if title in entry.facts:
                by_fact.setdefault(entry.facts[title], []).append(name)
        shared = [len(names) for names in by_fact.values()] == [len(entries)]
        facts = (fact if shared else f"{fact} in {', '.join(names)}" for fact, names in by_fact.items())
        notes.append(f"{title}: {'; '.join(facts)}.")
    return notes


def compare(
    results: Any,
    *,
    stars: bool | Sequence[float] = True,
    digits: int = 3,
    below: str | None = "se",
    rename: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
    stats: Sequence[str] | Mapping[str, Any] | None = None,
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
    """
    require_option("below", below, _BELOW)
    entries, names = entries_of(results), {str(old): str(new) for old, new in (rename or {}).items()}
    style = _Style(_thresholds(stars), require_count("digits", digits, 0), below)
    known = {
        name: None
        for entry in entries.values()
        for line in entry.lines
        for name in (*line.names, line.alternative)
        if name
    }
    require_known("name in rename", names, known)
    lines, ranks = kept_lines(entries, keep)
    columns = _columns(entries, lines, wide)
    header = [[Cell(), *(Cell(name, span=sum(name == model for model, _ in columns)) for name in entries)]]
    if any(alternative for _, alternative in columns):
        several = {model for model, alternative in columns if alternative}
        header.append(
            words("", *(names.get(alt, alt) if alt else "all" if model in several else "" for model, alt in columns))
        )
    rows = _estimate_rows(lines, columns, wide, names, style, ranks) + _statistic_rows(entries, columns, stats)
    alerts = [
        f"{name} did not converge: its estimates are not valid."
        for name, entry in entries.items()
        if not entry.converged
    ]
    return ComparisonTable(Document("", [Grid(header, rows, centred=True)], [*style.notes, *_footer(entries)], alerts))
