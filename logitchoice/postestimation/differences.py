"""Effects as differences of weighted sums of probabilities, on data that differ in one column.

A model supplies those sums with their exact Jacobian in the parameters, and so gets every effect with its error. For a
small change in an attribute, which is made for each alternative in turn, only the design is differenced.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.design.design import Design
from logitchoice.design.specification import ROW_PARTS
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.substitution import Rates, substitution
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.editing import Edits, View, edited
from logitchoice.postestimation.levels import level_shifts
from logitchoice.postestimation.scenarios import Sums, mean, over_probabilities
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
    jacobian = population.shares(block, over_probabilities(weights, log_probabilities))[1]
    return block.alternative_totals(log_probabilities * weights), jacobian


def _difference(population: Population, logs: bool, block: Block, sides: Sides, slots: Array | None = None) -> Sums:
    """The weighted sums above less those below, with the edits made in these slots or else in all."""
    upper, lower, factor = sides
    weights = (factor[0] if slots is None else (factor * slots).sum(axis=0)) * block.mass
    high, low = (_weighted(population, edited(block, edits, slots), weights, logs) for edits in (upper, lower))
    return high[0] - low[0], high[1] - low[1]


def _offering(block: Block, skipped: int | None) -> Iterator[tuple[list[int], Any]]:
    """Alternatives, with the cases that offer them all."""
    if block.alts is None:
        yield [alt for alt in range(block.shape[0]) if alt != skipped], slice(None)
        return
    order = np.argsort(block.alts, axis=None, kind="stable")
    alts, starts = np.unique(block.alts.reshape(-1)[order], return_index=True)
    for alt, cases in zip(alts.tolist(), np.split(order % block.shape[1], starts[1:]), strict=True):
        if alt != skipped:
            yield [alt], cases


def _by_changed(
    population: Population, block: Block, skipped: int | None, sums: Callable[[Block, list[int], Any], Sums]
) -> Sums:
    """(A, A) sums with a column for each changed alternative, from those of each group of `_offering`."""
    count = block.structure.n_alts
    values, jacobian = np.zeros((count, count)), np.zeros((count, count, population.n_params))
    for alts, cases in _offering(block, skipped):
        values[alts], jacobian[alts] = sums(block.take(cases), alts, cases)
    return values.T, jacobian.swapaxes(0, 1)


def _contrasts(population: Population, logs: bool, sides: Sides, block: Block, alts: Sequence[int], cases: Any) -> Sums:
    upper, lower = ({part: (which, new[..., cases]) for part, (which, new) in side.items()} for side in sides[:2])
    found = [
        _difference(population, logs, block, (upper, lower, sides[2][:, cases]), block.slot_alts == a) for a in alts
    ]
    return np.array([values for values, _ in found]), np.array([jacobian for _, jacobian in found])


def _slopes(population: Population, logs: bool, rates: Rates, block: Block, alts: Sequence[int], cases: Any) -> Sums:
    return substitution(population, block, rates.take(cases), alts, logs)


def _rates(block: Block, sides: Sides) -> Rates:
    (upper, lower, factor), structure = sides, block.structure
    changes = {part: (values - lower[part][1]) * factor for part, (_, values) in upper.items()}
    generic, specific = (np.array(upper[part][0] if part in upper else [], int) for part in ROW_PARTS)
    places = np.hstack(
        [np.tile(generic, (structure.n_alts, 1)), structure.places[:, structure.n_individual + specific]]
    )
    design = np.concatenate([changes.get(part, np.empty((0, *block.shape))) for part in ROW_PARTS])
    return Rates(changes.get("offset", np.zeros(block.shape)), design, np.where(places < structure.size, places, -1))


def effect(population: Population, method: str, view: View, move: Move) -> tuple[Sums, Array]:
    """Summed effects on each alternative (A,), or of each alternative's attribute (A, A); and the weight behind each.

    An effect on a log-probability exists only in the cases that offer the alternatives concerned.
    """
    block, logs, sides = view.block, method.startswith("ey"), two_sides(view, move, method)
    if move.case_level:
        return _difference(population, logs, block, sides), _weight_behind(block, logs, True)
    sums = (
        partial(_contrasts, population, logs, sides)
        if move.levels
        else partial(_slopes, population, logs, _rates(block, sides))
    )
    return _by_changed(population, block, block.structure.outside, sums), _weight_behind(block, logs, False)


def _weight_behind(block: Block, logs: bool, case_level: bool) -> Array:
    if not logs:
        return np.array(block.mass.sum())
    offered = block.by_alternative(np.ones(block.shape))
    return offered @ block.mass if case_level else (offered * block.mass) @ offered.T


def _effect_of_utility(population: Population, block: Block) -> tuple[Sums, Array]:
    """The summed effects (A, A) of each alternative's utility. Each row adds up to zero, which gives column 0."""
    unit = Rates(np.ones(block.shape), np.empty((0, *block.shape)), np.empty((block.structure.n_alts, 0), int))
    values, jacobian = _by_changed(population, block, 0, partial(_slopes, population, False, unit))
    values[:, 0], jacobian[:, 0] = -values.sum(axis=1), -jacobian.sum(axis=1)
    return (values, jacobian), np.array(block.mass.sum())


def _chain_rule(population: Population, of_utility: Sums, move: Move, slopes: Array) -> Sums:
    """The effect of a column whose slope in each alternative's utility is ``slopes @ coefficients`` in every case."""
    (values, jacobian), size = of_utility, slopes.shape[1]
    rates = slopes @ population.coefs[0, :size]
    of_rates = np.zeros((len(slopes), population.n_params))
    if population.jacobian is None:
        of_rates[:, :size] = slopes
    else:
        of_rates = slopes @ population.jacobian[0, :size]
    if move.case_level:
        return values @ rates, rates @ jacobian + values @ of_rates
    return values * rates, jacobian * rates[:, None] + values[:, :, None] * of_rates


def _linear_moves(design: Design, wanted: list[Move], n_alts: int) -> dict[Move, Array]:
    """The columns that enter linearly, with their slopes, if the effects of utility cost less than theirs do."""
    linear = {move: slopes for move in wanted if (slopes := constant_slopes(design, move, n_alts)) is not None}
    return linear if sum(2 if move.case_level else n_alts for move in linear) >= n_alts else {}


def mean_effects(
    design: Design,
    population: Population,
    wanted: list[Move],
    method: str,
    views: list[View],
    setting: Mapping[Any, Any],
) -> list[Sums]:
    """The mean effect of each move. Linear columns share one pass, and so do the levels of a factor."""
    structure, logs = views[0].block.structure, method.startswith("ey")
    linear = _linear_moves(design, wanted, structure.n_alts) if method == "dydx" and len(population.coefs) == 1 else {}
    factors = level_shifts(design, structure, population, wanted)
    shared = {*linear, *(move for shifts in factors for move in shifts.moves)}
    others = [move for move in wanted if move not in shared]

    def of_view(view: View) -> tuple[Any, ...]:
        view = view.at(setting)
        block = view.block
        return (
            {move: effect(population, method, view, move) for move in others},
            tuple((shifts.sums(block, logs), _weight_behind(block, logs, True)) for shifts in factors),
            _effect_of_utility(population, block) if linear else None,
        )

    of_others, of_factors, of_utility = total(thread_map(of_view, views))
    means = {move: mean(*sums) for move, sums in of_others.items()}
    for shifts, sums in zip(factors, of_factors, strict=True):
        means |= shifts.contrasts(mean(*sums))
    if linear:
        of_utility = mean(*of_utility)
        means |= {move: _chain_rule(population, of_utility, move, slopes) for move, slopes in linear.items()}
    return [means[move] for move in wanted]
