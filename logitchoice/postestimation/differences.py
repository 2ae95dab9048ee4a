"""Effects as differences of weighted sums of probabilities, on data that differ in one column.

A model supplies those sums with their exact Jacobian in the parameters, and so gets every effect with its error.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.editing import Edits, View, edited
from logitchoice.postestimation.levels import LevelShifts, level_shifts
from logitchoice.postestimation.scenarios import Averaging, Sums, mean
from logitchoice.postestimation.variables import Move, constant_slopes

Sides = tuple[Edits, Edits, Array]  # the design above and below, and what to multiply the difference by in each row


def two_sides(view: View, move: Move, method: str) -> Sides:
    if move.levels is not None:
        lower, upper = (
            view.edits(move.table_at(view.design, view.table, level), move.variable) for level in move.levels
        )
        return upper, lower, np.ones(view.block.rows.shape)
    upper, lower, distance = view.nudged(move.variable, move.spread, move.step)
    factor = 1 / np.where(distance > 0, distance, np.inf)
    return upper, lower, factor * view.numbers(move.variable).reshape(factor.shape) if method.endswith("ex") else factor


def _weighted(population: Population, block: Block, weights: Array, logs: bool) -> Sums:
    if not logs:
        return population.shares(block, weights)
    log_probabilities = population.log_probabilities(block)
    jacobian = population.shares(block, weights * np.exp(-np.maximum(log_probabilities, -650)))[1]
    return block.alternative_totals(log_probabilities * weights), jacobian


def _difference(population: Population, logs: bool, block: Block, sides: Sides, slots: Array | None = None) -> Sums:
    """The weighted sums above less those below, with the edits made in these slots or else in all."""
    upper, lower, factor = sides
    weights = (factor[0] if slots is None else (factor * slots).sum(axis=0)) * block.mass
    high, low = (_weighted(population, edited(block, edits, slots), weights, logs) for edits in (upper, lower))
    return high[0] - low[0], high[1] - low[1]


def _by_changed(population: Population, logs: bool, block: Block, sides: Sides, skipped: int | None) -> Sums:
    """(A, A) sums, with the edits made for one alternative at a time."""
    count = block.structure.n_alts
    values, jacobian = np.zeros((count, count)), np.zeros((count, count, population.n_params))
    for alt in np.unique(block.slot_alts[:, : 1 if block.alts is None else None]):
        if alt != skipped:
            part, own_sides, slots = block, sides, block.slot_alts == alt
            if block.alts is not None:  # In ragged data, few cases may offer it.
                cases = np.flatnonzero(slots.any(axis=0))
                upper, lower = (
                    {key: (which, new[..., cases]) for key, (which, new) in side.items()} for side in sides[:2]
                )
                part, own_sides, slots = block.take(cases), (upper, lower, sides[2][:, cases]), slots[:, cases]
            values[:, alt], jacobian[:, alt] = _difference(population, logs, part, own_sides, slots)
    return values, jacobian


def effect(population: Population, method: str, view: View, move: Move) -> tuple[Sums, Array]:
    """Summed effects on each alternative (A,), or of each alternative's attribute (A, A); and the weight behind each.

    An effect on a log-probability exists only in the cases that offer the alternatives concerned.
    """
    block, logs, sides = view.block, method.startswith("ey"), two_sides(view, move, method)
    if move.case_level:
        sums = _difference(population, logs, block, sides)
    else:
        sums = _by_changed(population, logs, block, sides, block.structure.outside)
    return sums, _weight_behind(block, logs, move.case_level)


def _weight_behind(block: Block, logs: bool, case_level: bool) -> Array:
    if not logs:
        return np.array(block.mass.sum())
    offered = block.by_alternative(np.ones(block.shape))
    return offered @ block.mass if case_level else (offered * block.mass) @ offered.T


def _level_effects(shifts: LevelShifts, logs: bool, block: Block) -> dict[Move | None, tuple[Sums, Array]]:
    narrow, weight = shifts.narrowed(block), _weight_behind(block, logs, True)
    sums = {level: _weighted(population, narrow, block.mass, logs) for level, population in shifts.populations.items()}
    pairs = {move: [sums[level] for level in move.levels or ()] for move in shifts.moves}
    return {move: ((high[0] - low[0], high[1] - low[1]), weight) for move, (low, high) in pairs.items()}


def _effect_of_utility(population: Population, step: float, block: Block) -> tuple[Sums, Array]:
    """The summed effects (A, A) of each alternative's utility. Each row adds up to zero, which gives column 0."""
    offset = np.zeros(block.shape) if block.offset is None else block.offset
    sides: Sides = {"offset": ([], offset + step)}, {"offset": ([], offset - step)}, np.full(block.shape, 0.5 / step)
    values, jacobian = _by_changed(population, False, replace(block, offset=offset), sides, skipped=0)
    values[:, 0], jacobian[:, 0] = -values.sum(axis=1), -jacobian.sum(axis=1)
    return (values, jacobian), np.array(block.mass.sum())


def _chain_rule(population: Population, of_utility: Sums, move: Move, slopes: Array) -> Sums:
    """The effect of a column whose slope in each alternative's utility is ``slopes @ coefficients`` in every case."""
    (values, jacobian), coefs = of_utility, population.coefs[0]
    slopes = np.pad(slopes, ((0, 0), (0, len(coefs) - slopes.shape[1])))
    in_params = slopes if population.jacobian is None else slopes @ population.jacobian[0]
    values, jacobian = values * (slopes @ coefs), jacobian * (slopes @ coefs)[:, None] + values[:, :, None] * in_params
    return (values.sum(axis=1), jacobian.sum(axis=1)) if move.case_level else (values, jacobian)


def mean_effects(
    averaging: Averaging,
    population: Population,
    wanted: list[Move],
    method: str,
    views: list[View],
    setting: Mapping[Any, Any],
) -> list[Sums]:
    """Columns that enter linearly share one set of differences, in utility itself, where that saves work."""
    count = len(averaging.sample.alternatives)
    shared = method == "dydx" and len(population.coefs) == 1
    linear = {
        move: slopes
        for move in wanted
        if shared and (slopes := constant_slopes(averaging.design, move, count)) is not None
    }
    if sum(1 if move.case_level else count for move in linear) < count:
        linear = {}

    factors = level_shifts(averaging.design, views[0].block.structure, population, wanted)
    others = set(wanted) - set(linear) - {move for shifts in factors for move in shifts.moves}

    def of_view(view: View) -> dict[Move | None, Any]:
        view = view.at(setting)
        found: dict[Move | None, Any] = {move: effect(population, method, view, move) for move in others}
        for shifts in factors:
            found |= _level_effects(shifts, method.startswith("ey"), view.block)
        return {**found, None: _effect_of_utility(population, wanted[0].step, view.block)} if linear else found

    means = {move: mean(*sums) for move, sums in total(thread_map(of_view, views)).items()}
    return [
        _chain_rule(population, means[None], move, linear[move]) if move in linear else means[move] for move in wanted
    ]
