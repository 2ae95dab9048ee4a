"""How each data column can be moved: by a small step, or from one level to another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.design.columns import Table, plain_label
from logitchoice.design.design import Design
from logitchoice.design.factors import Factor
from logitchoice.design.sample import Sample
from logitchoice.exceptions import LogitChoiceError, one_or_many
from logitchoice.postestimation.editing import with_value
from logitchoice.postestimation.scenarios import model_variables, require_variable

_VALUES_FOR_SPREAD = 2_000


@dataclass(frozen=True, eq=False)
class Move:
    """A derivative in a column, or a contrast between two of its levels, or of a factor made from it."""

    label: str
    variable: Any
    case_level: bool
    levels: tuple[Any, Any] | None = None  # from, to
    factor: Factor | None = None  # such as I(age > 65), whose levels are not values of the column
    spread: float = 1.0
    step: float = 5e-5  # of a central difference, as a share of the spread

    def table_at(self, design: Design, table: Table, level: Any) -> Table:
        if self.factor is None:
            return with_value(design, table, self.variable, level)
        shares = np.array([[level == each for each in self.factor.levels or ()]], float).repeat(len(table), axis=0)
        return replace(table, blends={**table.blends, self.factor.code: shares})


def _reference(design: Design, factor: Factor) -> int:
    """The level that has no dummy, or else the first."""
    columns = (column for part in design.parts.values() for column in part.columns)
    coded = {
        pick for column in columns for code, pick in column.pieces if code == factor.code and len(column.pieces) == 1
    }
    uncoded = [level for level in range(len(factor.levels or ())) if level not in coded]
    return uncoded[0] if len(uncoded) == 1 else 0


def _from_reference(move: Move, levels: Sequence[Any], reference: int) -> list[Move]:
    return [
        replace(
            move,
            label=move.label if len(levels) == 2 else f"{move.label}[{plain_label(level)}]",
            levels=(levels[reference], level),
        )
        for index, level in enumerate(levels)
        if index != reference
    ]


def _contrasts(design: Design, move: Move, factor: Factor) -> list[Move]:
    return _from_reference(move, factor.levels or (), _reference(design, factor))


def _moves_of(design: Design, name: Any, sample: Sample | None, dummy: bool) -> list[Move]:
    factors = design.factors_using(name)
    move = Move(str(name), name, not design.roles.long or name in design.case_level)
    for factor in factors:
        if factor.levels and factor.shows_column:
            return _contrasts(design, move, factor)
    if factors and all(factor.levels for factor in factors):
        return [
            contrast
            for factor in {factor.code: factor for factor in factors}.values()
            for contrast in _contrasts(design, replace(move, label=factor.code, factor=factor), factor)
        ]
    if sample is None:
        return [move]
    column = sample.table.whole(name)
    rows = sample.rows if column.missing is None else sample.rows[~column.missing[sample.rows]]
    if column.kind != "number":
        return _from_reference(move, column.take(rows).levels(), 0)
    if dummy and np.isin(column.values[rows], (0, 1)).all():
        return _from_reference(move, (0, 1), 0)
    values = np.sort(column.values[rows[:: len(rows) // _VALUES_FOR_SPREAD + 1]]).astype(float)
    # The quartiles ignore an extreme value, which would make the step too long for all the others.
    spread = values[3 * len(values) // 4] - values[len(values) // 4] or values.std() or np.abs(values).max() or 1.0
    return [replace(move, spread=float(spread))]


def moves(design: Design, sample: Sample | None, variables: Any = None, dummy: bool = False) -> list[Move]:
    """The moves of the named columns, or of all that the formula uses."""
    names = model_variables(design) if variables is None else one_or_many(variables)
    for name in names:
        require_variable(design, name)
    if not names:
        raise LogitChoiceError("There is no variable whose effect could be measured.")
    return list({move.label: move for name in names for move in _moves_of(design, name, sample, dummy)}.values())


def above_rounding(found: list[Move], design: Design, sample: Sample, coefs: Array) -> list[Move]:
    """Longer steps where utility is a small difference of huge terms, as with a timestamp and its square."""
    sizes = np.sqrt(np.array([sample.squares[c.part][c.index_in_part] for c in design.coefficients]) / len(sample.rows))
    rounding = np.finfo(float).eps * np.abs(coefs[:, : len(sizes)]).mean(axis=0) @ sizes
    step = min(float(rounding) ** (1 / 3), 3e-3)
    return [replace(move, step=step) if step > move.step else move for move in found]


def constant_slopes(design: Design, move: Move, n_alts: int) -> Array | None:
    """(A, K) flags of the coefficients that a column multiplies in each utility, if that is all it does."""
    if move.levels:
        return None
    name = move.variable
    encoders = {part: encoder for part, encoder in design.parts.items() if name in encoder.variables}
    used = {
        (part, index): encoder.columns[index] for part, encoder in encoders.items() for index in encoder.using(name)
    }
    plain = all(factor.bare for factor in design.factors_using(name)) and all(len(c.pieces) == 1 for c in used.values())
    if not plain or "membership" in encoders or name in design.roles.offset_columns:
        return None
    slopes = np.zeros((n_alts, len(design.coefficients)))
    for position, coefficient in enumerate(design.coefficients):
        if (coefficient.part, coefficient.index_in_part) in used:
            generic = np.arange(n_alts) != design.structure.outside
            slopes[generic if coefficient.alternative is None else coefficient.alternative, position] = 1
    return slopes
