"""The search for a model with a scale.

A case whose scale column is extreme has an extreme scale at any ``d`` but a tiny one. A few such cases can raise a wall
between the plain logit, where the search starts, and the maximum. So the search is also tried from the fit in which
their values are ordinary.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.search import FitOptions
from logitchoice.estimation.solution import Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import DataError, LogitChoiceError, muted, shown
from logitchoice.fitting.centring import CentredScale
from logitchoice.fitting.runaway import runaway_direction
from logitchoice.likelihoods.block import Block
from logitchoice.pieces.heterogeneity import Heterogeneity

# In standard deviations from the mean.
_EXTREME = 5.5  # which a normal column does not reach
_ORDINARY = 3.0
_ABSURD = 1000.0  # in those of the ordinary values
_CLEARLY_HIGHER = 1e-3  # in log-likelihood


def _moments(data: Dataset, centre: Array, reach: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of each column, among its values within ``reach`` of the centre."""

    def sums(block: Block) -> tuple[Array, Array, Array]:
        gaps = block.scale - centre[:, None]
        is_near = np.abs(gaps) <= reach[:, None]
        return (
            is_near @ block.choice_weights,
            (is_near * gaps) @ block.choice_weights,
            (is_near * gaps**2) @ block.choice_weights,
        )

    count, total, squares = data.blocks.sum(sums)
    shift = total / count
    return centre + shift, np.sqrt(np.maximum(squares / count - shift**2, 0))


def _with_ordinary_values(centre: Array, reach: Array, stand_ins: Array, block: Block) -> Block:
    is_near = np.abs(block.scale - centre[:, None]) <= reach[:, None]
    return replace(block, scale=np.where(is_near, block.scale, stand_ins[:, None]))


def _require_plausible(data: Dataset, has_tail: Array, centre: Array, spread: Array) -> None:
    """Any ``d`` that matters to the other cases would give such a value a scale beyond the floats."""
    lowest, highest = data.scale_range
    farthest = np.where(highest - centre > centre - lowest, highest, lowest)
    is_absurd = has_tail & (np.abs(farthest - centre) > _ABSURD * spread)
    if is_absurd.any():
        index = is_absurd.argmax()
        raise DataError(
            f"In the scale, {shown(data.design.parts['scale'].columns[index].name)} reaches {farthest[index]:.7g}, "
            f"while its ordinary values have a mean of {centre[index]:.3g} and a standard deviation of "
            f"{spread[index]:.3g}. If that is a code for a missing value, make it NaN. Otherwise take logs."
        )


def _without_extremes(data: Dataset) -> Dataset | None:
    """The data with the far values of each long-tailed column at the mean of its others. None if there is no tail."""
    centre = data.scale_centre
    lowest, highest = data.scale_range
    _, spread = _moments(data, centre, np.full(len(centre), np.inf))
    has_tail = np.maximum(highest - centre, centre - lowest) > _EXTREME * spread
    if not has_tail.any():
        return None
    reach = np.where(has_tail, _ORDINARY * spread, np.inf)
    stand_ins, spread_left = _moments(data, centre, reach)
    # A rare dummy is all tail: without it there would be no column.
    has_tail &= spread_left > 1e-6 * np.abs(stand_ins - centre)
    if not has_tail.any():
        return None
    _require_plausible(data, has_tail, stand_ins, spread_left)
    reach = np.where(has_tail, reach, np.inf)
    return data.with_blocks(data.blocks.transform(partial(_with_ordinary_values, centre, reach, stand_ins)))


def _from_one_start(
    data: Dataset, heterogeneity: Heterogeneity, space: ParameterSpace, options: FitOptions
) -> Solution:
    of_scale = space.positions(Role.SCALE)
    centred = CentredScale.of(data, space, heterogeneity.level)
    if options.start_params is not None:
        options = replace(options, start_params=centred.from_user(options.start_params))
    solution = replace(heterogeneity.solve(centred.data, space, options), estimator=options.estimator)
    if solution.converged and space.estimated[of_scale].any():
        direction = runaway_direction(heterogeneity, centred.data, solution, of_scale)
        if direction is not None:
            solution = solution.failed(centred.why_diverging(direction))
    return replace(centred.to_user(solution), scale_centre=data.scale_centre)


def solve_with_scale(
    data: Dataset, heterogeneity: Heterogeneity, space: ParameterSpace, options: FitOptions
) -> Solution:
    """The maximum, in the user's parameters."""
    tamed = _without_extremes(data)
    first = _from_one_start(data, heterogeneity, space, options)
    if tamed is None or options.start_params is not None:
        return first
    # The first search has given any warning or error that is about the user's own data.
    with muted(), np.errstate(all="ignore"), suppress(LogitChoiceError):
        start = _from_one_start(tamed, heterogeneity, space, options).params
        second = _from_one_start(data, heterogeneity, space, replace(options, start_params=start, n_starts=None))
        if second.converged and (not first.converged or second.llf > first.llf + _CLEARLY_HIGHER):
            return second
    return first
