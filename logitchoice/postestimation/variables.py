"""How each data column can be moved: by a small step, by one unit, or from one value to another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array, Label, Labels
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
_LONGEST_STEP = 3e-3  # of a central difference, as a share of the spread


@dataclass(frozen=True, eq=False)
class Move:
    """An edit of one column: a derivative, unless it has ``levels``, goes ``by_unit`` or ``is_count``."""

    label: str
    variable: Label
    case_level: bool
    levels: tuple[Label, Label] | None = None  # from, to
    by_unit: bool = False
    is_count: bool = False  # half the change from one less to one more
    change: str = ""  # in words, to show beside the label
    spread: float = 1.0
    step: float = 5e-5  # of a central difference, as a share of the spread
    units: Mapping[str, Array] = field(default_factory=dict)  # by part, (2, K): see `_column_units`
    sample: Sample | None = None  # where the spread is from

    @property
    def is_derivative(self) -> bool:
        return self.levels is None and not self.by_unit and not self.is_count


def _between(move: Move, steps: Sequence[State]) -> list[Move]:
    """From the first step to each of the others."""
    base, *others = steps
    return [
        replace(move, label=step.label, levels=(base.value, step.value), change=f"{step.text} vs {base.text}")
        for step in others
    ]


def steps_of(design: Design, name: Label, sample: Sample | None) -> Sequence[State]:
    """The values between which a column is moved, the base first. None at all for a quantity."""
    for factor in design.factors_using(name):
        if factor.levels and factor.shows_column:
            levels = list(factor.levels)
            base = levels.pop(design.reference_level(factor) or 0)
            return states.as_states(name, [base, *levels])
    if name in design.states or not states.may_have_steps(design, name):
        return design.states.get(name, ())
    if sample is None:
        written = states.written_values(design, name)
        if not written:
            return ()
        return states.states_among(design, name, written)
    if sample.table.whole(name).kind == "ordered" and not states.holds_labels(design, name):
        return states.as_states(name, sample.inside[name].levels())  # A file of format 1 does not know their order.
    return states.states_in(design, name, InMemory(sample.inside), limits.FACTOR_LEVELS) or ()


def _as_dummy(move: Move) -> Move:
    return replace(move, levels=(0, 1), change="1 vs 0")


def _present_rows(sample: Sample, name: Label) -> Array:
    missing = sample.table.whole(name).missing
    return sample.rows if missing is None else sample.rows[~missing[sample.rows]]


def _numbers(sample: Sample, name: Label, rows: Array) -> Array:
    return sample.table.whole(name).take(rows).numbers(name, "a variable")


def is_dummy(sample: Sample, name: Label) -> bool:
    """Whether a numeric column holds nothing but 0 and 1."""
    values = _numbers(sample, name, _present_rows(sample, name))
    return bool(((values == 0) | (values == 1)).all())


def _is_count(sample: Sample, name: Label) -> bool:
    """Whether it holds whole numbers from zero up, and is no dummy."""
    values = _numbers(sample, name, _present_rows(sample, name))
    return bool(((values >= 0) & (values % 1 == 0)).all() and (values > 1).any())


def plain_move(design: Design, name: Label) -> Move:
    """A derivative in a column, from which its other moves are made."""
    require_pointwise(design.factors_using(name))
    return Move(label=str(name), variable=name, case_level=not design.roles.long or name in design.case_level)


def moves_of(
    design: Design, name: Label, sample: Sample | None, dummy: bool = False, count: bool = False
) -> list[Move]:
    """One column's moves: one for a quantity, or one to each step but the base."""
    move = plain_move(design, name)
    steps = steps_of(design, name, sample)
    if steps:
        return _between(move, steps)
    if sample is None:
        return [move]
    column = sample.table.whole(name)
    if column.kind != "number" and states.holds_labels(design, name) and column.labels is not None:
        raise LogitChoiceError(
            f"{shown(name)} is not a number, and has no few levels to compare. Leave it out with variables=, or "
            "compute its term as a column before fitting."
        )
    if dummy and is_dummy(sample, name):
        return [_as_dummy(move)]
    if count and _is_count(sample, name):
        return [replace(move, is_count=True, change="one unit, centred")]
    rows = _present_rows(sample, name)
    stride = len(rows) // _VALUES_FOR_SPREAD + 1
    values = _numbers(sample, name, rows[::stride])
    return [replace(move, spread=spread_of(values), sample=sample)]


def variable_names(design: Design, variables: Labels | None) -> list[Label]:
    """The named columns, or all that the formula uses."""
    names = model_variables(design) if variables is None else one_or_many(variables)
    for name in names:
        require_variable(design, name)
    if not names:
        raise LogitChoiceError("There is no variable whose effect could be measured.")
    return list(dict.fromkeys(names))


def moves(
    design: Design, sample: Sample | None, variables: Labels | None = None, dummy: bool = False, count: bool = False
) -> list[Move]:
    """The moves of each of `variable_names`."""
    names = variable_names(design, variables)
    return [move for name in names for move in moves_of(design, name, sample, dummy, count)]


def product_shape(factors: Iterable[Factor], name: Label) -> Shape:
    """How a product of factors moves with a column. Two that read it make a curve, unless both are flat."""
    shapes = [factor.shape(name) for factor in factors if name in factor.columns]
    roughest = max(shapes, default=Shape.CONSTANT)
    if len(shapes) > 1 and not roughest.is_flat:
        return max(roughest, Shape.CURVED)
    return roughest


def utility_shape(design: Design, name: Label) -> Shape:
    """How utility moves with a column, by the syntax of the terms."""
    found = set()
    if name in design.roles.offset_columns:
        found.add(Shape.LINEAR)
    for encoder in design.parts.values():
        products = {tuple(dict(encoder.columns[index].pieces)) for index in encoder.using(name)}
        for codes in products:
            found.add(product_shape((encoder.factors[code] for code in codes), name))
    roughest = max(found)
    if roughest.is_flat or roughest >= Shape.CURVED or found == {Shape.LINEAR}:
        return roughest
    if Shape.STAIRS in found:
        return Shape.CURVED
    return Shape.LINEAR_WITH_STEPS


def _has_derivative(design: Design, move: Move, tables: Sequence[Table], at_zero: bool) -> bool:
    """Whether utility has a derivative in the column at all these rows, and is not flat in it throughout."""
    name = move.variable
    factors = [factor for factor in design.factors_using(name) if factor.shape(name) is not Shape.LINEAR]
    if utility_shape(design, name).is_flat:
        return False
    if any(not factor.levels and factor.expression.root.rounds(name) for factor in factors):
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
    if move.sample is None:
        return False
    rows = move.sample.inside
    return any(np.nan_to_num(slopes(factor, rows, name, move.spread).values).any() for factor in factors)


def _has_jumps(factor: Factor, name: Label) -> bool:
    if factor.shape(name).is_flat:
        return True
    if factor.bare:
        return False
    return any(node.is_step and name in node.columns for node in factor.expression.root.walk())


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
        if any(_has_jumps(factor, name) for factor in design.factors_using(name)):
            return replace(move, change="slope between jumps")
        return move
    # Three values of each table are enough to show that it is not a dummy.
    values = {value for table in tables for value in table[name].take(table[name].present).levels()[:3]}
    if values == {0, 1}:
        return _as_dummy(move)
    return replace(move, by_unit=True, change="one more unit")


def no_derivative(design: Design, name: Label, what: str) -> LogitChoiceError:
    """The error for quantities, named by ``what``, that have no discrete counterpart."""
    terms = [factor.code for factor in design.factors_using(name) if factor.shape(name) is not Shape.LINEAR]
    return LogitChoiceError(
        f"{what} need a derivative in {shown(name)}, and at these values {', '.join(dict.fromkeys(terms))} has none. "
        "get_margeff() gives the effect of a discrete change, and shares(data, baseline=) that of any other."
    )


def _column_units(design: Design, sample: Sample, weights: Array) -> dict[str, Array]:
    """By part, (2, K): each column's change that moves utility by one; and that or its own size, whichever is more.

    ``weights`` are the sizes of the coefficients.
    """
    largest = {part: np.zeros(len(squares)) for part, squares in sample.squares.items()}
    for coefficient, weight in zip(design.coefficients, weights, strict=True):
        own = largest[coefficient.part]
        own[coefficient.index_in_part] = max(own[coefficient.index_in_part], weight)
    units = {}
    for part, squares in sample.squares.items():
        known = largest[part] > 0
        in_utility = known / np.where(known, largest[part], 1)
        size = np.sqrt(squares / len(sample.rows))
        units[part] = np.stack([in_utility, np.maximum(in_utility, np.where(size > 0, size, 1))])
    return units


def with_steps(found: list[Move], design: Design, sample: Sample, coefs: Array) -> list[Move]:
    """The moves, with what a central difference needs to know of the size of utility."""
    squares = np.array([sample.squares[each.part][each.index_in_part] for each in design.coefficients])
    sizes = np.sqrt(squares / len(sample.rows))
    weights = np.abs(coefs).mean(axis=0)
    # Steps are longer where utility is a small difference of huge terms, as with a timestamp and its square.
    rounding = float(np.finfo(float).eps * weights @ sizes)
    step = min(rounding ** (1 / 3), _LONGEST_STEP)
    units = _column_units(design, sample, weights)
    return [replace(move, step=max(step, move.step), units=units) if move.is_derivative else move for move in found]


def constant_slopes(design: Design, move: Move, n_alts: int) -> Array | None:
    """(A, K) flags of the coefficients that a column multiplies in each utility, if that is all it does."""
    name = move.variable
    if not move.is_derivative or name in design.roles.offset_columns:
        return None
    if not all(factor.bare for factor in design.factors_using(name)):
        return None
    encoders = {part: encoder for part, encoder in design.parts.items() if name in encoder.variables}
    if not set(encoders) <= set(UTILITY_PARTS):
        return None
    used = {(part, index) for part, encoder in encoders.items() for index in encoder.using(name)}
    if any(len(encoders[part].columns[index].pieces) != 1 for part, index in used):  # an interaction
        return None

    is_inside = np.arange(n_alts) != design.structure.outside
    slopes = np.zeros((n_alts, len(design.coefficients)))
    for position, coefficient in enumerate(design.coefficients):
        if (coefficient.part, coefficient.index_in_part) not in used:
            continue
        if coefficient.alternative is None:
            slopes[is_inside, position] = 1
        else:
            slopes[coefficient.alternative, position] = 1
    return slopes
