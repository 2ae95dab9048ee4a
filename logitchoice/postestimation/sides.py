"""What a move does to a block's design: its slopes, or the two designs between which a difference is taken."""

from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.specification import CASE_PARTS
from logitchoice.postestimation.editing import (
    Edit,
    Edits,
    View,
    columns_of,
    edits_of_cases,
    step_apart,
    with_value,
)
from logitchoice.postestimation.variables import Move


def logs_outcome(method: str) -> bool:
    """Whether a method, such as ``"eydx"``, takes the probability in logs."""
    return method.startswith("ey")


def logs_variable(method: str) -> bool:
    """Whether a method, such as ``"dyex"``, takes the column in logs."""
    return method.endswith("ex")


class Sides(NamedTuple):
    """The design above and below, and what to multiply the difference by in each row."""

    upper: Edits
    lower: Edits
    factor: Array

    def take(self, cases: Array | slice) -> "Sides":
        return Sides(edits_of_cases(self.upper, cases), edits_of_cases(self.lower, cases), self.factor[:, cases])


def design_slopes(view: View, move: Move, method: str) -> Edits:
    """The design's derivatives in the column, or in its logarithm."""
    slopes = view.slopes(move.variable, move.spread)
    if not logs_variable(method):
        return slopes
    x = view.numbers(move.variable)
    scaled = {}
    for part, (which, values) in slopes.items():
        own = x[0] if part in CASE_PARTS else x
        # A zero stays zero, whatever the slope is there.
        scaled[part] = Edit(which, np.where(own == 0, 0, values) * own)
    return scaled


def _step_lengths(view: View, move: Move, slopes: Edits, method: str) -> Array:
    """For each case, how far to go along its slopes: a small part of the spread, or less where a term is steep."""
    reach = np.full(view.block.shape[1], move.spread)
    if logs_variable(method):
        sizes = np.abs(view.numbers(move.variable)).max(axis=0)
        reach /= np.where(sizes > 0, sizes, move.spread)
    if all(factor.bare for factor in view.design.factors_using(move.variable)):
        return move.step * reach
    # Far out, a logarithm is so flat that a step of the spread would be lost in rounding.
    bounds = np.full((2, len(reach)), np.inf)
    for part, (which, values) in slopes.items():
        units = move.units[part][:, which] if which else np.ones((2, 1))
        steepness = np.abs(values).reshape(units.shape[1], -1, len(reach)).max(axis=1)
        np.minimum(bounds, (units[:, :, None] / steepness.clip(1e-100)).min(axis=1), out=bounds)
    shortest, longest = bounds
    return move.step * np.clip(reach, shortest, longest)


def two_sides(view: View, move: Move, method: str) -> Sides:
    """A discrete change; or a central difference, along the tangent of the design."""
    name = move.variable
    ones = np.ones(view.block.rows.shape)
    if move.levels is not None:
        lower, upper = (view.edits(with_value(view.table, name, level), name) for level in move.levels)
        return Sides(upper, lower, ones)
    if move.is_count:
        lower, upper = (view.edits(end, name) for end in step_apart(view.design, view.table, name, step=2, start=-1))
        return Sides(upper, lower, ones / 2)
    if move.by_unit:
        lower, upper = (view.edits(end, name) for end in step_apart(view.design, view.table, name))
        return Sides(upper, lower, ones)
    slopes = design_slopes(view, move, method)
    step = _step_lengths(view, move, slopes, method)
    upper = {}
    lower = {}
    for part, (which, values) in slopes.items():
        now = columns_of(view.block, part, which)
        change = values * step
        upper[part] = Edit(which, now + change)
        lower[part] = Edit(which, now - change)
    return Sides(upper, lower, ones / (2 * step))
