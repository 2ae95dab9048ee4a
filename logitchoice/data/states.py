"""The steps of a column that enters the formula by steps alone, and a value that stands on each.

An effect is then the change from setting the column to one such value and not another, however the steps are spelt.
The values are the roundest that will do, so that they are no row's own.
"""

import ast
from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data.design import Design, State
from logitchoice.data.gates import Gate, Step, combined_codes, gates_of, roundest, steps_at, table_of
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import Column, Table, plain_label, read_column
from logitchoice.formula.expressions import Shape
from logitchoice.formula.factors import Factor
from logitchoice.partitions import Partitions

_MOST_KEPT = 50  # A column of labels with more is looked at again when its effects are asked for.
_OTHER_WORDS = ("(other)", "{other}")  # One sorts before any word, and one after.


def holds_labels(design: Design, name: Hashable) -> bool:
    """Whether a column held anything but numbers at the fit."""
    kinds = {factor.types[name].kind for factor in design.factors_using(name)}
    return not kinds <= {"integer", "float", "plain"}


def may_have_steps(design: Design, name: Hashable) -> bool:
    """Whether no term is known to move smoothly with the column, and none shows its levels as they are."""
    factors = design.factors_using(name)
    if name in design.roles.offset_columns or any(f.shows_column or not f.pointwise for f in factors):
        return False
    shapes = {factor.shape(name) for factor in factors}
    return holds_labels(design, name) or all(shape.is_flat or shape is Shape.UNKNOWN for shape in shapes)


def _python_values(column: Column, rows: Array) -> list[Hashable]:
    """The values of these rows, with None for missing."""
    picked = column.take(rows)
    values = picked.values
    if picked.labels is not None:
        values = picked.labels[values]
    if picked.missing is None:
        return values.tolist()
    return [None if missing else value for value, missing in zip(values.tolist(), picked.missing, strict=True)]


def step_codes(design: Design, name: Hashable, column: Column) -> Array:
    """Which step each value of a column is on, numbered in order of appearance."""
    return combined_codes([gate.codes(table_of(name, column))[0] for gate in gates_of(design, name)])


def _examples(gates: Sequence[Gate], name: Hashable, most: int, table: Table) -> list[Hashable] | None:
    """A value on each step that these rows reach, or each of their labels. None if there are too many steps."""
    if not len(table):
        return []
    column = table[name]
    if column.labels is None:
        state = combined_codes([gate.codes(table)[0] for gate in gates])
    elif column.missing is None:
        state = combined_codes([column.values])
    else:
        state = combined_codes([column.values, column.missing])
    if state.max() >= most:
        return None
    row_of_state = np.empty(state.max() + 1, np.intp)
    row_of_state[state] = np.arange(len(state))
    return _python_values(column, row_of_state)


def _rank(design: Design, gate: Gate, value: Hashable) -> tuple[bool, Hashable]:
    """Orders a gate's values, with its base first and missing last."""
    levels = gate.factor.levels or ()
    if gate.is_categorical and value in levels:
        position = levels.index(value)
        if position == design.reference_level(gate.factor):
            position = -1
        return False, position
    if value is None:
        return True, 0
    return False, value


def _value_counts(steps: Iterable[Step]) -> list[int]:
    """How many values each gate takes."""
    return [len(set(values)) for values in zip(*steps, strict=True)]


def _effect_name(variable: Hashable, level: str, n_levels: int) -> str:
    """With two levels there is one effect, which needs no level in its name."""
    if n_levels == 2:
        return str(variable)
    return f"{variable}[{level}]"


def _named(gates: Sequence[Gate], steps: dict[Step, Hashable]) -> tuple[State, ...]:
    """The first step is the base, and each other is named by the gates that differ from it."""
    base = next(iter(steps))
    counts = _value_counts(steps)
    states = []
    for step, value in steps.items():
        texts = ["missing" if each is None else str(plain_label(each)) for each in step]
        labels = [_effect_name(gate.text, texts[i], counts[i]) for i, gate in enumerate(gates) if step[i] != base[i]]
        states.append(State(value, label=", ".join(labels), text=", ".join(texts)))
    return tuple(states)


def as_states(name: Hashable, levels: Sequence[Hashable]) -> tuple[State, ...]:
    """Each of a column's levels as a step of its own."""
    texts = [str(plain_label(level)) for level in levels]
    labels = [_effect_name(name, text, len(levels)) for text in texts]
    return tuple(map(State, levels, labels, texts))


def _in_order(design: Design, name: Hashable, values: Sequence[Any]) -> list[Hashable]:
    """The distinct values, in their declared order or else sorted."""
    declared = design.factors_using(name)[0].types[name].categories
    present = set(values) - {None}
    if declared is None:
        return sorted(present)
    return [level for level in declared if level in present]


def states_among(design: Design, name: Hashable, values: Sequence[Hashable]) -> tuple[State, ...]:
    """The steps on which these values of a column lie, the base first. None at all if it is better moved by a unit."""
    gates = gates_of(design, name)
    steps = dict(zip(steps_at(gates, name, values), values, strict=True))

    # A score is a gate that gives numbers, and more than two. Labels that are scored are compared one by one.
    counts = _value_counts(steps)
    scores = [gate for gate, count in zip(gates, counts, strict=True) if count > 2 and not gate.is_categorical]
    is_text = any(isinstance(value, str) for value in values)  # Files of format 1 do not say.
    is_date = any(factor.types[name].kind == "time" for factor in design.factors_using(name))
    if scores and (is_text or holds_labels(design, name)) and not is_date:
        return as_states(name, _in_order(design, name, values))
    if len(steps) < 2 or any(gate.node.shape(name) is not Shape.STEPS for gate in scores):
        return ()

    # After the base, the first gate varies fastest.
    ranks = {step: [_rank(design, gate, each) for gate, each in zip(gates, step, strict=True)] for step in steps}
    base = min(steps, key=lambda step: ranks[step])
    order = sorted(steps, key=lambda step: (step != base, ranks[step][::-1]))
    steps = {step: steps[step] for step in order}
    if not holds_labels(design, name):
        steps = roundest(gates, name, steps)
    return _named(gates, steps)


def _has_many_values(name: Hashable, table: Table) -> bool:
    """Whether any value lies strictly between the extremes."""
    values = table[name].values
    if not len(values):
        return False
    between = (values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))
    return bool(between.any())


def states_in(design: Design, name: Hashable, tables: Partitions, most: int) -> tuple[State, ...] | None:
    """The steps that the data reach, or None if those are more than ``most``."""
    gates = gates_of(design, name)
    if not holds_labels(design, name):
        if any(gate.is_categorical for gate in gates):
            most = limits.FACTOR_LEVELS
        # An unknown function of a column with two values need not be a step.
        unknown = any(factor.shape(name) is Shape.UNKNOWN for factor in design.factors_using(name))
        if unknown and not any(tables.gather(partial(_has_many_values, name))):
            return ()
    found = tables.gather(partial(_examples, gates, name, most))
    if None in found:
        return None
    return states_among(design, name, [value for values in found for value in values or ()])


def learn_states(design: Design, tables: Partitions) -> dict[Hashable, tuple[State, ...]]:
    """The steps of each column that may have some. A column of too many labels is left out, and so stays open."""
    learned = {}
    for name in design.variables():
        if not may_have_steps(design, name):
            continue
        states = states_in(design, name, tables, _MOST_KEPT)
        if states is not None:
            learned[name] = states
        elif not holds_labels(design, name):
            learned[name] = ()
    return learned


def saved_states(design: Design) -> dict[Hashable, tuple[State, ...]]:
    """Those that a file may hold. A chooser's label or date, unlike a round number, could be one person's own."""
    personal = {name for name in design.states if name in design.case_level and holds_labels(design, name)}
    return {name: states for name, states in design.states.items() if name not in personal}


def _is_in_domain(factors: Sequence[Factor], name: Hashable, value: Hashable) -> bool:
    """Whether the factors that read this column alone are finite at a value."""
    table = table_of(name, read_column(pd.Series([value, value]), name))
    try:
        return all(np.isfinite(factor.values(table)).all() for factor in factors if factor.columns == (name,))
    except LogitChoiceError:
        return False


def _mentioned(factors: Sequence[Factor]) -> list[object]:
    """The constants in the factors' code, and then those that they take from the caller."""
    nodes = (node for factor in factors for node in ast.walk(factor.expression.code.root))
    found: list[object] = [node.value for node in nodes if isinstance(node, ast.Constant)]
    for factor in factors:
        for value in factor.environment.values():
            if isinstance(value, list | tuple | set | dict):
                found.extend(value)
            else:
                found.append(value)
    return found


def written_values(design: Design, name: Hashable) -> list[Hashable]:
    """Where there are no data: the values that the terms themselves mention, and some on either side of each."""
    factors = design.factors_using(name)
    fitted = factors[0].types[name]
    if fitted.categories is not None or fitted.kind == "flag":
        return list(fitted.categories or (False, True))
    if fitted.kind == "time":
        return []
    written = _mentioned(factors)
    words = [value for value in written if isinstance(value, str) and value != name]
    numbers = [float(value) for value in written if isinstance(value, int | float)]
    values: list[Hashable]
    if words and (holds_labels(design, name) or not numbers):
        values = [*words, *_OTHER_WORDS]
    else:
        # The syntax keeps a number's sign apart from it.
        values = [sign * number + move for number in numbers for sign in (1, -1) for move in (0, -1, 1)]
    return [value for value in dict.fromkeys(values) if _is_in_domain(factors, name, value)]
