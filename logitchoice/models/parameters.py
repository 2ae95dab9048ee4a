"""What each parameter is, so that no code has to parse a name; and parameter values as users give them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.exceptions import FormulaError, LogitChoiceError, listing, require_known, shown, unknown


@dataclass(frozen=True)
class Parameter:
    """One parameter.

    Attributes
    ----------
    term
        What `wald_test_terms` tests it with.
    prefix, column, alternative
        The pieces of a name such as ``sd.income:bus``.
    section, group
        Its heading in a summary, and in a comparison of models.
    slope
        Whether zero means that it has no effect on utility.
    in_utility
        Whether it multiplies a design column as it stands.
    """

    name: str
    term: str
    column: str | None = None
    alternative: str | None = None
    prefix: str = ""
    section: str = ""
    group: str = ""
    constant: bool = False
    slope: bool = False
    in_utility: bool = False

    def prefixed(self, prefix: str, **changes: Any) -> "Parameter":
        return replace(self, name=prefix + self.name, term=prefix + self.term, prefix=prefix, **changes)


def utility_parameters(design: Design) -> list[Parameter]:
    labelled = not design.roles.outcome.is_binary
    return [
        Parameter(
            c.name,
            c.term,
            c.column,
            str(design.alternatives[c.alternative]) if labelled and c.alternative is not None else None,
            constant=c.constant,
            slope=True,
            in_utility=True,
        )
        for c in design.coefficients
    ]


def unique_names(parameters: Sequence[Parameter]) -> list[str]:
    limits.within(len(parameters), limits.PARAMETERS, "Parameters", "Use fewer terms, classes or correlations.")
    names = [parameter.name for parameter in parameters]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise FormulaError(
            f"Two parameters would be named {listing(repeated)}. Use a column in only one of parts 2 and 3, "
            "or rename it."
        )
    return names


def fixed_values(fixed: Any, names: Sequence[str]) -> dict[str, float]:
    if fixed is None:
        return {}
    if not hasattr(fixed, "items"):
        raise FormulaError("fixed must be a dictionary of parameter names and values, such as {'cost': -1}.")
    for name, value in fixed.items():
        if name not in names:
            raise FormulaError(unknown("parameter in fixed", name, names))
        if not isinstance(value, int | float | np.number) or not np.isfinite(value):
            raise FormulaError(f"fixed needs a finite number for {shown(name)}, not {shown(value)}.")
    return {name: float(value) for name, value in fixed.items()}


def as_vector(params: Any, names: Sequence[str], defaults: Mapping[str, float], what: str, outcomes: int) -> Array:
    """Parameters in the model's order: by label from a Series or dictionary, and otherwise by position.

    With a number of ``outcomes``, a table is read as ``MNLogit``'s is: one column after another, for each of them.
    """
    if hasattr(params, "keys") and np.ndim(params) < 2 and any(isinstance(key, str) for key in params.keys()):  # noqa: SIM118
        given = {**defaults, **dict(params.items())}
        require_known(f"name in {what}", given, names)
        if lacking := [name for name in names if name not in given]:
            raise LogitChoiceError(f"{what} lacks {listing(lacking)}.")
        params = [given[name] for name in names]
    try:
        table = np.array(params, float)
    except (TypeError, ValueError):
        table = np.empty(0)
    if outcomes and table.squeeze().ndim > 1 and table.shape[1] != outcomes:
        raise LogitChoiceError(f"As a table, {what} needs a column for each of the {outcomes} outcomes but the base.")
    vector = table.reshape(-1, order="F" if outcomes else "C")
    if len(vector) != len(names) or not np.isfinite(vector).all():
        raise LogitChoiceError(f"{what} must be {len(names)} finite numbers, for {listing(names)}.")
    return vector
