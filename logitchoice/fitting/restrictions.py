"""Reading what users say about parameters: ``fixed``, ``constraints``, and values for them all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array, Hypothesis, Params
from logitchoice.data.design import Design
from logitchoice.estimation.equations import Contradiction, Equations, read_equations, written
from logitchoice.estimation.parameters import Parameter
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import FormulaError, LogitChoiceError, listing, require_known, shown, unknown

Aliases = Mapping[str, Sequence[str]]  # a name that stands for one parameter in each class


@dataclass(frozen=True)
class Restrictions:
    """``fixed`` and ``constraints`` as they were given, checked and in full names; and the space that they leave."""

    fixed: dict[str, float]
    constraints: Equations
    space: ParameterSpace

    @classmethod
    def read(
        cls,
        parameters: Sequence[Parameter],
        aliases: Aliases,
        fixed: Mapping[str, float] | None,
        constraints: Hypothesis | None,
    ) -> "Restrictions":
        names = _unique_names(parameters)
        values = _fixed_values(fixed, names, aliases)
        equations = _constraint_equations(constraints, names, aliases)
        space = ParameterSpace.of(parameters, {names.index(name): value for name, value in values.items()})
        if not len(equations.values):
            return cls(values, equations, space)
        try:
            return cls(values, equations, space.constrained(equations))
        except Contradiction as found:
            raise _contradiction(Equations(*(part[found.rows] for part in equations)), names, values) from None

    @property
    def settings(self) -> dict[str, object]:
        return {"fixed": self.fixed, "constraints": tuple(self.constraints) if self.statements else None}

    @property
    def statements(self) -> list[str]:
        """The constraints in words."""
        return written(self.constraints, self.space.names)


def _unique_names(parameters: Sequence[Parameter]) -> list[str]:
    limits.within(len(parameters), limits.PARAMETERS, "Parameters", "Use fewer terms, classes or correlations.")
    names = [parameter.name for parameter in parameters]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise FormulaError(
            f"Two parameters would be named {listing(repeated)}. Rename the column, or use it in only one of parts 2 "
            "and 3."
        )
    return names


def _fixed_values(fixed: Mapping[str, float] | None, names: Sequence[str], aliases: Aliases) -> dict[str, float]:
    if fixed is None:
        return {}
    if not hasattr(fixed, "items"):
        raise FormulaError("fixed must be a dictionary of parameter names and values, such as {'cost': -1}.")
    values = {each: value for name, value in fixed.items() for each in aliases.get(name, [name])}
    for name, value in values.items():
        if name not in names:
            raise FormulaError(unknown("parameter in fixed", name, names))
        if not isinstance(value, int | float | np.number) or not np.isfinite(value):
            raise FormulaError(f"fixed needs a finite number for {shown(name)}, not {shown(value)}.")
    return {name: float(value) for name, value in values.items()}


def _is_in_words(constraints: Hypothesis) -> bool:
    if isinstance(constraints, list | tuple):
        return all(isinstance(each, str) for each in constraints)
    return isinstance(constraints, str | Mapping)


def _for_each_class(equations: Equations, names: Sequence[str], aliases: Aliases) -> Equations:
    """Equations in the names and then the aliases, as one for each class wherever an alias is used."""
    places = np.array([[names.index(name) for name in each] for each in aliases.values()]).T
    rows, values = [], []
    for weights, value in zip(*equations, strict=True):
        own, of_aliases = np.split(weights, [len(names)])
        copies = np.tile(own, (len(places), 1))
        copies[np.arange(len(places))[:, None], places] += of_aliases
        rows.append(copies if of_aliases.any() else copies[:1])
        values += [value] * len(rows[-1])
    return Equations(np.vstack(rows), np.array(values))


def _constraint_equations(constraints: Hypothesis | None, names: list[str], aliases: Aliases) -> Equations:
    if constraints is None or (_is_in_words(constraints) and not constraints):
        return Equations(np.zeros((0, len(names))), np.zeros(0))
    aliases = {alias: each for alias, each in aliases.items() if alias not in names and _is_in_words(constraints)}
    equations = read_equations(constraints, [*names, *aliases], "constraints", FormulaError)
    if not all(np.isfinite(part).all() for part in equations):
        raise FormulaError("constraints must have finite numbers only.")
    return _for_each_class(equations, names, aliases) if aliases else equations


def _contradiction(equations: Equations, names: Sequence[str], fixed: Mapping[str, float]) -> FormulaError:
    statements = " and ".join(map(shown, written(equations, names)))
    involved = (names[position] for position in np.flatnonzero(equations.matrix.any(axis=0)).tolist())
    if held := [f"{shown(name)}: {fixed[name]:g}" for name in involved if name in fixed]:
        statements += f", with fixed={{{', '.join(held)}}},"
    return FormulaError(f"The constraints are contradictory: {statements} cannot hold together. Drop or correct one.")


def table_in_order(table: pd.DataFrame, design: Design, what: str) -> pd.DataFrame:
    """An MNL's table of parameters, by its labels where those are the model's. ``MNLogit`` only numbers its columns."""
    terms = [column.name for column in design.parts["individual"].columns]
    outcomes = [label for slot, label in enumerate(design.alternatives) if slot != design.base]
    if set(table.index) == set(terms):
        table = table.loc[terms]
    if set(table.columns) == set(outcomes):
        return table.iloc[:, [table.columns.tolist().index(label) for label in outcomes]]
    base = design.alternatives[design.base]
    if base in table.columns.tolist() and table.columns.tolist() != list(range(table.shape[1])):
        raise LogitChoiceError(f"{what} has a column for the base, {shown(base)}. Give those of {listing(outcomes)}.")
    return table


def as_vector(params: Params, space: ParameterSpace, what: str, n_outcomes: int) -> Array:
    """Parameters in the model's order: by label from a Series or dictionary, and otherwise by position.

    With ``n_outcomes``, a table is read as ``MNLogit``'s is: one column after another, for each of them.
    """
    names = space.names
    if isinstance(params, Mapping | pd.Series) and any(isinstance(key, str) for key, _ in params.items()):
        given = {**space.fixed, **dict(params.items())}
        require_known(f"name in {what}", given, names)
        if lacking := [name for name in names if name not in given]:
            raise LogitChoiceError(f"{what} lacks {listing(lacking)}.")
        params = [given[name] for name in names]
    table = np.empty(0)
    with suppress(TypeError, ValueError):
        table = np.array(params, float)
    if n_outcomes and table.squeeze().ndim > 1 and table.shape[-1] != n_outcomes:
        raise LogitChoiceError(f"As a table, {what} needs a column for each of the {n_outcomes} outcomes but the base.")
    vector = table.reshape(-1, order="F" if n_outcomes else "C")
    if len(vector) != len(names) or not np.isfinite(vector).all():
        raise LogitChoiceError(f"{what} must be {len(names)} finite numbers, for {listing(names)}.")
    return vector
