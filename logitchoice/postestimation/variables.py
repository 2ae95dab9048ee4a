"""How each data column can be moved: by a small step, by one unit, or from one value to another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.data import states
from logitchoice.data.design import Design, State
from logitchoice.data.sample import Sample, require_pointwise
from logitchoice.data.specification import UTILITY_PARTS
from logitchoice.exceptions import LogitChoiceError, one_or_many, shown
from logitchoice.formula.columns import Table
from logitchoice.formula.expressions import Shape
from logitchoice.formula.factors import Factor
from logitchoice.formula.slopes import slopes, spread_of
from logitchoice.partitions import InMemory
from logitchoice.postestimation.scenarios import model_variables, require_variable

_VALUES_FOR_SPREAD = 2_000


@dataclass(frozen=True, eq=False)
class Move:
    """An edit of one column: a derivative, unless it has ``levels`` or goes ``by_unit``."""

    label: str
    variable: Any
    case_level: bool
    levels: tuple[Any, Any] | None = None  # from, to
    by_unit: bool = False
    change: str = ""  # in words, to show beside the label
    spread: float = 1.0
    step: float = 5e-5  # of a central difference, as a share of the spread
    units: Mapping[str, Array] = field(default_factory=dict)  # by part, (2, K): see `with_steps`
    sample: Sample | None = None  # where the spread is from

    @property
    def is_derivative(self) -> bool:
        return self.levels is None and not self.by_unit


def _between(move: Move, steps: Sequence[State]) -> list[Move]:
    """From the first step to each of the others."""
    base, *others = steps
    return [
        replace(move, label=step.label, levels=(base.value, step.value), change=f"{step.text} vs {base.text}")
        for step in others
    ]


def steps_of(design: Design, name: Any, sample: Sample | None) -> Sequence[State]:
    """The values between which a column is moved, the base first. None at all for a quantity."""
    for factor in design.factors_using(name):
        if factor.levels and factor.shows_column:
            levels = list(factor.levels)
            base = levels.pop(design.reference_level(factor) or 0)
            return states.as_states(name, [base, *levels])
    if name in design.states or not states.may_have_steps(design, name):
        return design.states.get(name, ())
    if sample is not None and sample.table.whole(name).kind == "ordered" and not states.holds_labels(design, name):
        return states.as_states(name, sample.inside[name].levels())  # A file of format 1 does not know their order.
    if sample is not None:
        return states.states_in(design, name, InMemory(sample.inside), limits.FACTOR_LEVELS) or ()
    written = states.written_values(design, name)
    return states.states_among(design, name, written) if written else ()


def _as_dummy(move: Move) -> Move:
    return replace(move, levels=(0, 1), change="1 vs 0")


def moves_of(design: Design, name: Any, sample: Sample | None, dummy: bool = False) -> list[Move]:
    require_pointwise(design.factors_using(name))
    move = Move(str(name), name, not design.roles.long or name in design.case_level)
    if steps := steps_of(design, name, sample):
        return _between(move, steps)
    if sample is None:
        return [move]
    column = sample.table.whole(name)
    if column.kind != "number" and states.holds_labels(design, name) and column.labels is not None:
        raise LogitChoiceError(
            f"{shown(name)} is not a number, and has no few levels to compare. Leave it out with variables=, or "
            "compute its term as a column before fitting."
        )
    rows = sample.rows if column.missing is None else sample.rows[~column.missing[sample.rows]]
    if dummy and np.isin(column.take(rows).numbers(name, "a dummy"), (0, 1)).all():
        return [_as_dummy(move)]
    values = column.take(rows[:: len(rows) // _VALUES_FOR_SPREAD + 1]).numbers(name, "a variable")
    return [replace(move, spread=spread_of(values), sample=sample)]


def moves(design: Design, sample: Sample | None, variables: Any = None, dummy: bool = False) -> list[Move]:
    """The moves of the named columns, or of all that the formula uses."""
    names = model_variables(design) if variables is None else one_or_many(variables)
    for name in names:
        require_variable(design, name)
    if not names:
        raise LogitChoiceError("There is no variable whose effect could be measured.")
    return [move for name in dict.fromkeys(names) for move in moves_of(design, name, sample, dummy)]


def utility_shape(design: Design, name: Any) -> Shape:
    """How utility moves with a column, by the syntax of the terms."""
    found = {Shape.LINEAR} if name in design.roles.offset_columns else set()
    for encoder in design.parts.values():
        for codes in {tuple(dict(encoder.columns[index].pieces)) for index in encoder.using(name)}:
            shapes = [encoder.factors[code].shape(name) for code in codes if name in encoder.factors[code].columns]
            is_product = len(shapes) > 1 and not max(shapes).is_flat
            found.add(max(*shapes, Shape.CURVED) if is_product else max(shapes))
    roughest = max(found)
    if roughest.is_flat or roughest >= Shape.CURVED or found == {Shape.LINEAR}:
        return roughest
    return Shape.CURVED if Shape.STAIRS in found else Shape.LINEAR_WITH_STEPS


def _has_derivative(design: Design, move: Move, tables: Sequence[Table], at_zero: bool) -> bool:
    name = move.variable
    factors = [factor for factor in design.factors_using(name) if factor.shape(name) is not Shape.LINEAR]
    if utility_shape(design, name).is_flat or any(not f.levels and f.expression.root.rounds(name) for f in factors):
        return False
    # A step that is a factor of its own adds nothing to a derivative, whichever side of it a row is on.
    factors = [factor for factor in factors if not factor.shape(name).is_flat]
    is_offset = name in design.roles.offset_columns
    # Only its slopes can tell whether an unknown function is flat.
    may_be_flat = not is_offset and all(
        factor.shape(name).is_flat or factor.shape(name) is Shape.UNKNOWN for factor in design.factors_using(name)
    )
    for table in tables:
        counted = slice(None) if at_zero else table[name].numbers(name, "a variable") != 0
        for factor in factors:
            values, at_jump = slopes(factor, table, name, move.spread)
            if np.isnan(values[:, counted]).any() or (factor.is_opaque and at_jump[counted].any()):
                return False
            may_be_flat = may_be_flat and not values.any()
    if not (may_be_flat and tables):
        return True
    # It may be flat only at the values that were asked for.
    rows = None if move.sample is None else move.sample.inside
    return rows is not None and any(np.nan_to_num(slopes(f, rows, name, move.spread).values).any() for f in factors)


def _has_jumps(factor: Factor, name: Any) -> bool:
    nodes = [] if factor.bare else factor.expression.root.walk()
    return factor.shape(name).is_flat or any(node.is_step and name in node.columns for node in nodes)


def resolved(design: Design, move: Move, tables: Iterable[Table], at_zero: bool = True) -> Move:
    """The move, or the change from one more unit if it asks for a derivative that some of these rows do not have.

    Without ``at_zero``, rows where the column is zero need none, since a change by a percentage leaves them there.
    """
    if not move.is_derivative:
        return move
    name = move.variable
    if all(factor.shape(name) is Shape.LINEAR for factor in design.factors_using(name)):
        return move
    tables = [table for table in tables if len(table)]
    if _has_derivative(design, move, tables, at_zero):
        jumps = any(_has_jumps(factor, name) for factor in design.factors_using(name))
        return replace(move, change="slope between jumps") if jumps else move
    values = {value for table in tables for value in table[name].take(table[name].present).levels()[:3]}
    return _as_dummy(move) if values == {0, 1} else replace(move, by_unit=True, change="one more unit")


def no_derivative(design: Design, name: Any, what: str) -> LogitChoiceError:
    terms = [factor.code for factor in design.factors_using(name) if factor.shape(name) is not Shape.LINEAR]
    return LogitChoiceError(
        f"{what} need a derivative in {shown(name)}, and at these values {', '.join(dict.fromkeys(terms))} has none. "
        "get_margeff() gives the effect of a discrete change, and shares(data, baseline=) that of any other."
    )


def with_steps(found: list[Move], design: Design, sample: Sample, coefs: Array) -> list[Move]:
    """The moves, with what a central difference needs to know of the size of utility."""
    coefficients = design.coefficients
    sizes = np.sqrt(np.array([sample.squares[c.part][c.index_in_part] for c in coefficients]) / len(sample.rows))
    weights = np.abs(coefs).mean(axis=0)
    # Steps are longer where utility is a small difference of huge terms, as with a timestamp and its square.
    step = min(float(np.finfo(float).eps * weights @ sizes) ** (1 / 3), 3e-3)
    largest = {part: np.zeros(len(squares)) for part, squares in sample.squares.items()}
    for coefficient, weight in zip(coefficients, weights, strict=True):
        own = largest[coefficient.part]
        own[coefficient.index_in_part] = max(own[coefficient.index_in_part], weight)
    # For each column, the change that moves utility by one; and that change or its own size, whichever is more.
    units = {}
    for part, squares in sample.squares.items():
        known = largest[part] > 0
        in_utility = known / np.where(known, largest[part], 1)
        size = np.sqrt(squares / len(sample.rows))
        units[part] = np.stack([in_utility, np.maximum(in_utility, np.where(size > 0, size, 1))])
    return [replace(move, step=max(step, move.step), units=units) if move.is_derivative else move for move in found]


def constant_slopes(design: Design, move: Move, n_alts: int) -> Array | None:
    """(A, K) flags of the coefficients that a column multiplies in each utility, if that is all it does."""
    if not move.is_derivative:
        return None
    name = move.variable
    encoders = {part: encoder for part, encoder in design.parts.items() if name in encoder.variables}
    used = {
        (part, index): encoder.columns[index] for part, encoder in encoders.items() for index in encoder.using(name)
    }
    plain = all(factor.bare for factor in design.factors_using(name)) and all(len(c.pieces) == 1 for c in used.values())
    if not plain or not set(encoders) <= set(UTILITY_PARTS) or name in design.roles.offset_columns:
        return None
    slopes = np.zeros((n_alts, len(design.coefficients)))
    for position, coefficient in enumerate(design.coefficients):
        if (coefficient.part, coefficient.index_in_part) in used:
            generic = np.arange(n_alts) != design.structure.outside
            slopes[generic if coefficient.alternative is None else coefficient.alternative, position] = 1
    return slopes
