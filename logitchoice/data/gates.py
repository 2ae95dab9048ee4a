"""The gates of a column: the pieces of the formula through which alone it reaches the design.

Two values of a column lie on one step if every gate is the same at both.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import Column, Table, read_column
from logitchoice.formula.expressions import Node
from logitchoice.formula.factors import Factor

Step = tuple[Any, ...]  # What each gate is there: a label, a number, a row of numbers, or None for missing.


class Gate(NamedTuple):
    """A piece of a factor that reads one column and no other."""

    factor: Factor
    node: Node

    @property
    def text(self) -> str:
        return self.factor.expression.code.written(self.node.syntax)

    @property
    def is_categorical(self) -> bool:
        return bool(self.factor.levels) and self.node.syntax is self.factor.expression.root.syntax

    def codes(self, table: Table) -> tuple[Array, list[Hashable]]:
        """Each row's position among the values that it takes here, where missing comes last."""
        value, _ = self.factor.evaluate(table, self.node)
        if not isinstance(value, Column):
            found, codes = np.unique(value, axis=0, return_inverse=True)
            return codes.reshape(-1), list(map(tuple, found.tolist()))
        codes, labels = value.take(value.present).factorized()
        if value.present is None:
            return codes, labels.tolist()
        with_missing = np.full(len(table), len(labels))
        with_missing[value.present] = codes
        return with_missing, [*labels.tolist(), None]


def gates_of(design: Design, name: Hashable) -> list[Gate]:
    """A column's gates. One that several factors share is listed once."""
    by_text = {}
    for factor in design.factors_using(name):
        for node in factor.expression.root.gates(name):
            gate = Gate(factor, node)
            by_text[gate.text] = gate
    return list(by_text.values())


def combined_codes(keys: Sequence[Array]) -> Array:
    """A code for each combination of the keys, in order of appearance."""
    codes = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        codes = pd.factorize(codes * (key.max() + 1) + key)[0]
    return codes


def table_of(name: Hashable, column: Column) -> Table:
    """A table of this column alone."""
    return Table(pd.DataFrame(index=range(len(column.values))), replaced={name: column})


def steps_at(gates: Sequence[Gate], name: Hashable, values: Sequence[Hashable]) -> list[Step]:
    """The step that each of these values of the column is on."""
    table = table_of(name, read_column(pd.Series(values, dtype=object), name))
    by_gate = []
    for gate in gates:
        codes, labels = gate.codes(table)
        by_gate.append([labels[code] for code in codes])
    return list(zip(*by_gate, strict=True))


def _rounded(value: Hashable) -> list[float]:
    """A number to one significant digit, to two, and so on."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not np.isfinite(float(value)):
        return []
    return [type(value)(float(f"{value:.{digits}g}")) for digits in range(1, 16)]


def roundest(gates: Sequence[Gate], name: Hashable, steps: dict[Step, Hashable]) -> dict[Step, Hashable]:
    """The steps, each with its value rounded as far as it can be without leaving the step."""
    candidates = [each for value in steps.values() for each in _rounded(value)]
    if not candidates:
        return steps
    try:
        reached = steps_at(gates, name, candidates)
    except LogitChoiceError:
        return steps
    first_to_reach: dict[Step, Hashable] = {}
    for step, candidate in zip(reached, candidates, strict=True):
        first_to_reach.setdefault(step, candidate)
    return {step: first_to_reach.get(step, value) for step, value in steps.items()}
