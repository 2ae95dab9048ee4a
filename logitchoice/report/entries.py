"""Any result, ours or statsmodels', as the lines that tables and plots are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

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
        return f"{name} ({self.change})" if self.change else name

    def _renamed(self, rename: Mapping[str, str], wide: bool) -> str:
        if self.name in rename and not (wide and self.alternative):
            return rename[self.name]
        if self.column is None:
            return self.name
        stem = self.prefix + rename.get(self.column, self.column)
        return stem if wide or self.alternative is None else f"{stem}:{rename.get(self.alternative, self.alternative)}"


@dataclass(frozen=True)
class Entry:
    source: Any
    lines: Sequence[Line]
    facts: Mapping[str, str] = field(default_factory=dict)  # for the footer
    alternatives: Sequence[str] = ()
    converged: bool = True
    is_fit: bool = True
    null: float = 0.0  # the value that means no effect


def _statsmodels_entry(results: Any, alpha: float) -> Entry:
    params, model = np.asarray(results.params), results.model
    names = [str(name) for name in (results.params.index if hasattr(results.params, "index") else model.exog_names)]
    figures = [np.asarray(getattr(results, name)) for name in ("params", "bse", "tvalues", "pvalues")]
    limits, kind = np.asarray(results.conf_int(alpha)), getattr(results, "cov_type", "nonrobust")
    facts = {"Covariance": "inverse Hessian" if kind == "nonrobust" and hasattr(results, "mle_retvals") else kind}
    converged = bool((getattr(results, "mle_retvals", None) or {}).get("converged", True))
    if params.ndim == 1:
        lines = [
            Line(name, *row) for name, row in zip(names, np.column_stack([*figures, limits]).tolist(), strict=True)
        ]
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


def entries_of(results: Any, alpha: float = 0.05) -> dict[str, Entry]:
    """From a dictionary of results, a list of them, or one."""
    if not isinstance(results, Mapping):
        listed = results if isinstance(results, list | tuple) else [results]
        results = {f"({number})": each for number, each in enumerate(listed, 1)}
    if not results:
        raise LogitChoiceError("There is nothing to show: the list of results is empty.")
    return {str(name): _entry(str(name), each, alpha) for name, each in results.items()}


def kept_lines(entries: Mapping[str, Entry], keep: Any) -> tuple[dict[str, list[Line]], dict[Line, int]]:
    """Each entry's lines that ``keep`` names, and the rank of each in it."""
    lines = [line for entry in entries.values() for line in entry.lines]
    wanted = None if keep is None else [str(name) for name in one_or_many(keep)]
    if wanted == []:
        raise LogitChoiceError("keep is empty, so there is nothing to show.")
    known = {name: None for line in lines for name in line.names}
    require_known("name in keep", wanted or (), known)
    ranks = {
        line: 0 if wanted is None else min((wanted.index(n) for n in line.names if n in wanted), default=-1)
        for line in lines
    }
    return {name: [line for line in entry.lines if ranks[line] >= 0] for name, entry in entries.items()}, ranks
