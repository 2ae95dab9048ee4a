"""What stands under the estimates of a comparison: the statistics of each fit, and the notes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from logitchoice.exceptions import LogitChoiceError, require_option
from logitchoice.report import numbers
from logitchoice.report.entries import Entry
from logitchoice.report.tables import Cell, Row

OwnStatistic: TypeAlias = Callable[[Any], object] | Iterable[object]  # a function of a result, or a value for each
Stats: TypeAlias = str | Sequence[str] | Mapping[str, OwnStatistic]

_ONE_PLACE = partial(numbers.statistic, places=1)
_THREE_PLACES = partial(numbers.statistic, places=3)

# By the attribute of the results: its label, and how it is written.
STATISTICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "nobs": ("Cases", numbers.count),
    "n_units": ("People", numbers.count),
    "llf": ("Log-likelihood", numbers.statistic),
    "llnull": ("Log-likelihood, constants only", numbers.statistic),
    "llzero": ("Log-likelihood, equal shares", numbers.statistic),
    "prsquared": ("Pseudo R-squared", _THREE_PLACES),
    "prsquared_zero": ("Pseudo R-squared, equal shares", _THREE_PLACES),
    "rsquared": ("R-squared", _THREE_PLACES),
    "aic": ("AIC", _ONE_PLACE),
    "bic": ("BIC", _ONE_PLACE),
    "caic": ("CAIC", _ONE_PLACE),
    "bic_units": ("BIC, people", _ONE_PLACE),
    "caic_units": ("CAIC, people", _ONE_PLACE),
    "entropy": ("Entropy", _THREE_PLACES),
    "df_model": ("Model degrees of freedom", numbers.count),
}
_DEFAULT_STATISTICS = ("nobs", "n_units", "llf", "prsquared", "aic", "bic")


def _own_texts(entries: Mapping[str, Entry], label: str, given: OwnStatistic) -> list[str]:
    if callable(given):
        given = [given(entry.source) for entry in entries.values()]
    values = list(given)
    if len(values) != len(entries):
        raise LogitChoiceError(f"stats[{label!r}] must be a function of a result, or a value for each model.")
    return [numbers.significant(value) if isinstance(value, float) else str(value) for value in values]


def _named_text(entry: Entry, name: str, written: Callable[[float], str]) -> str:
    """Blank for a result that has no such statistic."""
    if not entry.is_fit:
        return ""
    value = getattr(entry.source, name, None)
    if value is None or np.isnan(value):
        return ""
    return written(float(value))


def _statistics(entries: Mapping[str, Entry], stats: Stats | None) -> Iterator[tuple[str, list[str]]]:
    """Each one's label, and its text for each entry."""
    if stats is None:
        stats = _DEFAULT_STATISTICS
    elif isinstance(stats, str):
        stats = [stats]
    if not stats:
        return
    if isinstance(stats, Mapping):
        for label, given in stats.items():
            yield str(label), _own_texts(entries, label, given)
        return
    for name in stats:
        require_option("statistic", name, STATISTICS)
        label, written = STATISTICS[name]
        yield label, [_named_text(entry, name, written) for entry in entries.values()]


def statistic_rows(entries: Mapping[str, Entry], models: Sequence[str], stats: Stats | None) -> list[Row]:
    """A row for each statistic that any entry has. ``models`` names the entry of each column."""
    rows: list[Row] = []
    for label, texts in _statistics(entries, stats):
        if not any(texts):
            continue
        # An entry with several columns has its statistics in the first.
        cells = [Cell(number=True)] * len(models)
        for name, text in zip(entries, texts, strict=True):
            cells[models.index(name)] = Cell(text, number=True)
        rows.append(Row([Cell(label), *cells], ruled=not rows))
    return rows


def footer(entries: Mapping[str, Entry]) -> list[str]:
    """A note for each kind of fact. It names the entries, unless all of them agree."""
    notes = []
    for title in dict.fromkeys(title for entry in entries.values() for title in entry.facts):
        by_fact: dict[str, list[str]] = {}
        for name, entry in entries.items():
            if title in entry.facts:
                by_fact.setdefault(entry.facts[title], []).append(name)
        parts = []
        for fact, names in by_fact.items():
            if len(names) == len(entries):
                parts.append(fact)
            else:
                parts.append(f"{fact} in {', '.join(names)}")
        notes.append(f"{title}: {'; '.join(parts)}.")
    return notes
