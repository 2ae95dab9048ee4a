"""Any result, ours or statsmodels', as the lines that tables and plots are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from logitchoice._typing import Values
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known


@dataclass(frozen=True, eq=False)
class Line:
    """One estimate.

    Attributes
    ----------
    column, alternative
        The two halves of a name such as ``income:bus``. Most lines have no alternative.
    group
        The heading that it goes under. Estimates on different scales never share a row.
    """

    name: str
    estimate: float
    error: float
    z: float
    p: float
    lower: float
    upper: float
    _: KW_ONLY
    column: str | None = None
    alternative: str | None = None
    term: str | None = None
    group: str = ""
    prefix: str = ""  # such as "sd.", before the column
    change: str = ""  # such as "male vs female", after everything else
    is_spread: bool = False  # of a random coefficient
    in_logs: bool = False  # whether it is the mean of a coefficient's logarithm

    @property
    def names(self) -> list[str]:
        return [name for name in (self.name, self.column, self.term) if name]

    def label(self, rename: Mapping[str, str], wide: bool = False) -> str:
        name = self._renamed(rename, wide)
        if self.change:
            return f"{name} ({self.change})"
        return name

    def _renamed(self, rename: Mapping[str, str], wide: bool) -> str:
        if self.name in rename and not (wide and self.alternative):
            return rename[self.name]
        if self.column is None:
            return self.name
        stem = self.prefix + rename.get(self.column, self.column)
        if wide or self.alternative is None:
            return stem
        return f"{stem}:{rename.get(self.alternative, self.alternative)}"


@dataclass(frozen=True)
class Entry:
    """One result: a column of a table, or a series of a plot."""

    source: Any
    lines: Sequence[Line]
    facts: Mapping[str, str] = field(default_factory=dict)  # for the footer
    alternatives: Sequence[str] = ()
    converged: bool = True
    is_fit: bool = True
    null: float = 0.0  # the value that means no effect

    @property
    def is_tested(self) -> bool:
        """Whether it has any p-value or interval. A regularised fit has none."""
        return not all(np.isnan(line.p) and np.isnan(line.lower) for line in self.lines)


class OwnResult(Protocol):
    """A fit or a derived quantity of this package."""

    def table_entry(self, alpha: float) -> Entry: ...


class StatsmodelsResult(Protocol):
    """A fit of statsmodels."""

    params: Values
    bse: Values
    pvalues: Values
    model: object


Result: TypeAlias = OwnResult | StatsmodelsResult
Results: TypeAlias = Result | Sequence[Result] | Mapping[Any, Result]


def _statsmodels_covariance(results: Any) -> str:
    kind = getattr(results, "cov_type", "nonrobust")
    is_maximum_likelihood = hasattr(results, "mle_retvals")
    if kind == "nonrobust" and is_maximum_likelihood:
        return "inverse Hessian"
    return kind


def _statsmodels_entry(results: Any, alpha: float) -> Entry:
    params = np.asarray(results.params)
    model = results.model
    # A fit on arrays has no labels of its own.
    index = results.params.index if hasattr(results.params, "index") else model.exog_names
    names = [str(name) for name in index]
    figures = [np.asarray(getattr(results, name)) for name in ("params", "bse", "tvalues", "pvalues")]
    limits = np.asarray(results.conf_int(alpha))
    facts = {"Covariance": _statsmodels_covariance(results)}
    retvals = getattr(results, "mle_retvals", None) or {}
    converged = bool(retvals.get("converged", True))
    if params.ndim == 1:
        table = np.column_stack([*figures, limits]).tolist()
        lines = [Line(name, *row) for name, row in zip(names, table, strict=True)]
        return Entry(results, lines, facts, converged=converged)

    # MNLogit: a column of parameters for each outcome but the first, and limits outcome after outcome.
    labels = [str(label).removeprefix(f"{model.endog_names}=") for label in model._ynames_map.values()]  # noqa: SLF001
    labels = [label.removesuffix(".0") for label in labels]
    table = np.dstack([*figures, limits.reshape(params.shape[1], len(names), 2).swapaxes(0, 1)]).tolist()
    lines = [
        Line(f"{name}:{label}", *row, column=name, alternative=label)
        for name, rows in zip(names, table, strict=True)
        for label, row in zip(labels[1:], rows, strict=True)
    ]
    return Entry(results, lines, {"Base alternative": labels[0], **facts}, labels, converged)


def _entry(name: str, results: Any, alpha: float) -> Entry:
    if hasattr(type(results), "table_entry"):
        return results.table_entry(alpha)
    if all(hasattr(results, attribute) for attribute in ("params", "bse", "pvalues", "model")):
        return _statsmodels_entry(results, alpha)
    if hasattr(results, "fit"):
        raise LogitChoiceError(f"{name} is a model that has not been fitted. Pass what its fit() returns.")
    raise LogitChoiceError(
        f"{name} is a {type(results).__name__}, and not a fit or a derived quantity with standard errors."
    )


def entries_of(results: object, alpha: float = 0.05) -> dict[str, Entry]:
    """From a dictionary of results, a list of them, or one."""
    if not isinstance(results, Mapping):
        if not isinstance(results, list | tuple):
            results = [results]
        results = {f"({number})": each for number, each in enumerate(results, 1)}
    if not results:
        raise LogitChoiceError("There is nothing to show: the list of results is empty.")
    return {str(name): _entry(str(name), each, alpha) for name, each in results.items()}


def kept_lines(
    entries: Mapping[str, Entry], keep: str | Sequence[str] | None
) -> tuple[dict[str, list[Line]], dict[Line, int]]:
    """Each entry's lines that ``keep`` names, and the rank of each in it."""
    lines = [line for entry in entries.values() for line in entry.lines]
    ranks = dict.fromkeys(lines, 0) if keep is None else _ranks(lines, keep)
    kept = {name: [line for line in entry.lines if line in ranks] for name, entry in entries.items()}
    return kept, ranks


def _ranks(lines: Sequence[Line], keep: str | Sequence[str]) -> dict[Line, int]:
    """For each line that is named at all, the first place at which it is."""
    wanted = [str(name) for name in one_or_many(keep)]
    if not wanted:
        raise LogitChoiceError("keep is empty, so there is nothing to show.")
    require_known("name in keep", wanted, dict.fromkeys(name for line in lines for name in line.names))
    ranks = {}
    for line in lines:
        places = [wanted.index(name) for name in line.names if name in wanted]
        if places:
            ranks[line] = min(places)
    return ranks
