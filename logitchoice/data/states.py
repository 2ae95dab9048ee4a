"""The steps of a column that enters the formula by steps alone, and a value that stands on each.

An effect is then the change from setting the column to one such value and not another, however the steps are spelt.
The values are the roundest that will do, so that they are no row's own.
"""

import ast
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.design import Design, State
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import Column, Table, plain_label, read_column
from logitchoice.formula.expressions import Node, Shape
from logitchoice.formula.factors import Factor
from logitchoice.partitions import Partitions

_MOST_KEPT = 50  # A column of labels with more is looked at again when its effects are asked for.
_OTHER_WORDS = ("(other)", "{other}")  # One sorts before any word, and one after.


class _Gate(NamedTuple):
    """A piece of a factor that reads one column and no other."""

    factor: Factor
    node: Node

    @property
    def text(self) -> str:
        return self.factor.expression.code.written(self.node.syntax)

    @property
    def is_categorical(self) -> bool:
        return bool(self.factor.levels) and self.node.syntax is self.factor.expression.root.syntax

    def codes(self, table: Table) -> tuple[Array, list[Any]]:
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


def _gates(design: Design, name: Any) -> list[_Gate]:
    found = (_Gate(f, node) for f in design.factors_using(name) for node in f.expression.root.gates(name))
    return list({gate.text: gate for gate in found}.values())


def holds_labels(design: Design, name: Any) -> bool:
    kinds = {factor.types[name].kind for factor in design.factors_using(name)}
    return not kinds <= {"integer", "float", "plain"}


def may_have_steps(design: Design, name: Any) -> bool:
    """Whether no term is known to move smoothly with the column, and none shows its levels as they are."""
    factors = design.factors_using(name)
    if name in design.roles.offset_columns or any(f.shows_column or not f.pointwise for f in factors):
        return False
    shapes = {factor.shape(name) for factor in factors}
    return holds_labels(design, name) or all(shape.is_flat or shape is Shape.UNKNOWN for shape in shapes)


def _python_values(column: Column, rows: Array) -> list[Any]:
    picked = column.take(rows)
    values = (picked.values if picked.labels is None else picked.labels[picked.values]).tolist()
    if picked.missing is None:
        return values
    return [None if missing else value for value, missing in zip(values, picked.missing, strict=True)]


def _combined(keys: Sequence[Array]) -> Array:
    """A code for each combination of the keys, in order of appearance."""
    codes = pd.factorize(keys[0])[0]
    for key in keys[1:]:
        codes = pd.factorize(codes * (key.max() + 1) + key)[0]
    return codes


def _alone(name: Any, column: Column) -> Table:
    return Table(pd.DataFrame(index=range(len(column.values))), replaced={name: column})


def step_codes(design: Design, name: Any, column: Column) -> Array:
    """Which step each value of a column is on, numbered in order of appearance."""
    return _combined([gate.codes(_alone(name, column))[0] for gate in _gates(design, name)])


def _examples(gates: Sequence[_Gate], name: Any, most: int, table: Table) -> list[Any] | None:
    """A value on each step that these rows reach, or each of their labels. None if there are too many steps."""
    if not len(table):
        return []
    column = table[name]
    if column.labels is None:
        state = _combined([gate.codes(table)[0] for gate in gates])
    else:
        state = _combined([column.values, *([] if column.missing is None else [column.missing])])
    if state.max() >= most:
        return None
    rows = np.empty(state.max() + 1, np.intp)
    rows[state] = np.arange(len(state))
    return _python_values(column, rows)


def _rounded(value: Any) -> list[Any]:
    """A number to one significant digit, to two, and so on."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not np.isfinite(float(value)):
        return []
    return [type(value)(float(f"{value:.{digits}g}")) for digits in range(1, 16)]


def _steps_at(gates: Sequence[_Gate], name: Any, values: Sequence[Any]) -> list[tuple[Any, ...]]:
    """What each gate is at each of these values."""
    table = _alone(name, read_column(pd.Series(values, dtype=object), name))
    found = (gate.codes(table) for gate in gates)
    return list(zip(*([labels[code] for code in codes] for codes, labels in found), strict=True))


def _roundest(gates: Sequence[_Gate], name: Any, steps: dict[tuple[Any, ...], Any]) -> dict[tuple[Any, ...], Any]:
    candidates = [each for value in steps.values() for each in _rounded(value)]
    if not candidates:
        return steps
    try:
        reached = _steps_at(gates, name, candidates)
    except LogitChoiceError:
        return steps
    roundest = dict(zip(reversed(reached), reversed(candidates), strict=True))
    return {step: roundest.get(step, value) for step, value in steps.items()}


def _rank(design: Design, gate: _Gate, value: Any) -> tuple[Any, ...]:
    """Orders a gate's values, with its base first."""
    levels = gate.factor.levels or ()
    if gate.is_categorical and value in levels:
        position = levels.index(value)
        return False, -1 if position == design.reference_level(gate.factor) else position
    return (True, 0) if value is None else (False, value)


def _named(gates: Sequence[_Gate], steps: dict[tuple[Any, ...], Any]) -> tuple[State, ...]:
    """The first step is the base, and each other is named by the gates that differ from it."""
    base, counts = next(iter(steps)), [len(set(values)) for values in zip(*steps, strict=True)]
    states = []
    for step, value in steps.items():
        texts = ["missing" if each is None else str(plain_label(each)) for each in step]
        labels = [
            gate.text if count == 2 else f"{gate.text}[{text}]"
            for gate, count, text, own, first in zip(gates, counts, texts, step, base, strict=True)
            if own != first
        ]
        states.append(State(value, ", ".join(labels), ", ".join(texts)))
    return tuple(states)


def as_states(name: Any, levels: Sequence[Any]) -> tuple[State, ...]:
    """Each of a column's levels as a step of its own."""
    texts = [str(plain_label(level)) for level in levels]
    labels = [str(name) if len(levels) == 2 else f"{name}[{text}]" for text in texts]
    return tuple(map(State, levels, labels, texts))


def _in_order(design: Design, name: Any, values: Sequence[Any]) -> list[Any]:
    declared = design.factors_using(name)[0].types[name].categories
    present = set(values) - {None}
    return sorted(present) if declared is None else [level for level in declared if level in present]


def states_among(design: Design, name: Any, values: Sequence[Any]) -> tuple[State, ...]:
    """The steps on which these values of a column lie, the base first. None at all if it is better moved by a unit."""
    gates = _gates(design, name)
    steps = dict(zip(_steps_at(gates, name, values), values, strict=True))
    counts = [len(set(each)) for each in zip(*steps, strict=True)]
    scores = [gate for gate, count in zip(gates, counts, strict=True) if count > 2 and not gate.is_categorical]
    is_text = any(isinstance(value, str) for value in values)  # Files of format 1 do not say.
    is_date = any(factor.types[name].kind == "time" for factor in design.factors_using(name))
    if scores and (is_text or holds_labels(design, name)) and not is_date:
        return as_states(name, _in_order(design, name, values))
    if len(steps) < 2 or any(gate.node.shape(name) is not Shape.STEPS for gate in scores):
        return ()
    ranks = {step: [_rank(design, gate, each) for gate, each in zip(gates, step, strict=True)] for step in steps}
    base = min(steps, key=ranks.__getitem__)
    order = sorted(steps, key=lambda step: (step != base, ranks[step][::-1]))
    steps = {step: steps[step] for step in order}
    return _named(gates, steps if holds_labels(design, name) else _roundest(gates, name, steps))


def _has_many_values(name: Any, table: Table) -> bool:
    values = table[name].values
    return bool(len(values)) and bool(((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any())


def states_in(design: Design, name: Any, tables: Partitions, most: int) -> tuple[State, ...] | None:
    """The steps that the data reach, or None if those are more than ``most``."""
    gates = _gates(design, name)
    if not holds_labels(design, name):
        most = limits.FACTOR_LEVELS if any(gate.is_categorical for gate in gates) else most
        # An unknown function of a column with two values need not be a step.
        unknown = any(factor.shape(name) is Shape.UNKNOWN for factor in design.factors_using(name))
        if unknown and not any(tables.gather(partial(_has_many_values, name))):
            return ()
    found = tables.gather(partial(_examples, gates, name, most))
    if None in found:
        return None
    return states_among(design, name, [value for values in found for value in values or ()])


def learn_states(design: Design, tables: Partitions) -> dict[Any, tuple[State, ...]]:
    names = [name for name in design.variables() if may_have_steps(design, name)]
    found = {name: states_in(design, name, tables, _MOST_KEPT) for name in names}
    return {
        name: states or () for name, states in found.items() if states is not None or not holds_labels(design, name)
    }


def saved_states(design: Design) -> dict[Any, tuple[State, ...]]:
    """Those that a file may hold. A chooser's label or date, unlike a round number, could be one person's own."""
    personal = {name for name in design.states if name in design.case_level and holds_labels(design, name)}
    return {name: states for name, states in design.states.items() if name not in personal}


def _is_in_domain(factors: Sequence[Factor], name: Any, value: Any) -> bool:
    table = _alone(name, read_column(pd.Series([value, value]), name))
    try:
        return all(np.isfinite(factor.values(table)).all() for factor in factors if factor.columns == (name,))
    except LogitChoiceError:
        return False


def written_values(design: Design, name: Any) -> list[Any]:
    """Where there are no data: the values that the terms themselves mention, and some on either side of each."""
    factors = design.factors_using(name)
    fitted = factors[0].types[name]
    if fitted.categories is not None or fitted.kind == "flag":
        return list(fitted.categories or (False, True))
    if fitted.kind == "time":
        return []
    nodes = (node for factor in factors for node in ast.walk(factor.expression.code.root))
    written: list[Any] = [node.value for node in nodes if isinstance(node, ast.Constant)]
    for value in (value for factor in factors for value in factor.environment.values()):
        written += list(value) if isinstance(value, list | tuple | set | dict) else [value]
    words = [value for value in written if isinstance(value, str) and value != name]
    numbers = [float(value) for value in written if isinstance(value, int | float)]
    if words and (holds_labels(design, name) or not numbers):
        values: list[Any] = [*words, *_OTHER_WORDS]
    else:
        values = [sign * number + move for number in numbers for sign in (1, -1) for move in (0, -1, 1)]
    return [value for value in dict.fromkeys(values) if _is_in_domain(factors, name, value)]
