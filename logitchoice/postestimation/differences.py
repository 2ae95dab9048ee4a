"""Effects as differences of weighted sums of probabilities, on data that differ in one column.

A model supplies those sums with their exact Jacobian in the parameters, and so gets every effect with its error. A
small change in an attribute, which is made for each alternative in turn, needs only the slopes of the design.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.specification import CASE_PARTS, ROW_PARTS
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.substitution import Rates, add_slopes
from logitchoice.parallel import add, total
from logitchoice.postestimation.editing import Edits, View, columns_of, edited, one_unit_apart, with_value
from logitchoice.postestimation.levels import LevelShifts, level_shifts
from logitchoice.postestimation.scenarios import Sums, batch_sum, mean
from logitchoice.postestimation.variables import Move, constant_slopes

_CASES_WORTH_PICKING_FROM = 300

Sides = tuple[Edits, Edits, Array]  # the design above and below, and what to multiply the difference by in each row


def _slopes(view: View, move: Move, method: str) -> Edits:
    """The design's derivatives in the column, or in its logarithm."""
    slopes = view.slopes(move.variable, move.spread)
    if not method.endswith("ex"):
        return slopes
    x, scaled = view.numbers(move.variable), {}
    for part, (which, values) in slopes.items():
        own = x[0] if part in CASE_PARTS else x
        scaled[part] = which, np.where(own == 0, 0, values) * own  # A zero stays one, whatever the slope is there.
    return scaled


def _step_lengths(view: View, move: Move, slopes: Edits, method: str) -> Array:
    """For each case, how far to go along its slopes: a small part of the spread, or less where a term is steep."""
    reach = np.full(view.block.shape[1], move.spread)
    if method.endswith("ex"):
        sizes = np.abs(view.numbers(move.variable)[0])
        reach /= np.where(sizes > 0, sizes, move.spread)
    if all(factor.bare for factor in view.design.factors_using(move.variable)):
        return move.step * reach
    # Far out, a logarithm is so flat that a step of the spread would be lost in rounding.
    bounds = np.full((2, len(reach)), np.inf)
    for part, (which, values) in slopes.items():
        units = move.units[part][:, which] if which else np.ones((2, 1))
        steepness = np.abs(values).reshape(units.shape[1], -1, len(reach)).max(axis=1)
        np.minimum(bounds, (units[:, :, None] / steepness.clip(1e-100)).min(axis=1), out=bounds)
    return move.step * np.clip(reach, bounds[0], bounds[1])


def two_sides(view: View, move: Move, method: str) -> Sides:
    """A discrete change; or a central difference in a trait, along the tangent of the design."""
    name, table, ones = move.variable, view.table, np.ones(view.block.rows.shape)
    if move.levels is not None:
        lower, upper = (view.edits(with_value(table, name, level), name) for level in move.levels)
        return upper, lower, ones
    if move.by_unit:
        lower, upper = (view.edits(end, name) for end in one_unit_apart(view.design, table, name))
        return upper, lower, ones
    slopes = _slopes(view, move, method)
    step = _step_lengths(view, move, slopes, method)
    upper, lower = {}, {}
    for part, (which, values) in slopes.items():
        now, change = columns_of(view.block, part, which), values * step
        upper[part], lower[part] = (which, now + change), (which, now - change)
    return upper, lower, ones / (2 * step)


def _difference(population: Population, logs: bool, block: Block, sides: Sides, slots: Array | None = None) -> Sums:
    """The weighted sums above less those below, with the edits made in these slots or else in all."""
    upper, lower, factor = sides
    weights = (factor[0] if slots is None else (factor * slots).sum(axis=0)) * block.mass
    high, low = (population.shares(edited(block, edits, slots), weights, logs) for edits in (upper, lower))
    return high[0] - low[0], high[1] - low[1]


def _offering(block: Block, skipped: int | None) -> Iterator[tuple[list[int], Any]]:
    """Alternatives, with cases that include all those that offer them."""
    if block.alts is None or block.shape[1] < _CASES_WORTH_PICKING_FROM:
        offered = range(block.shape[0]) if block.alts is None else np.unique(block.alts).tolist()
        yield [alt for alt in offered if alt != skipped], slice(None)
        return
    order = np.argsort(block.alts, axis=None, kind="stable")
    alts, starts = np.unique(block.alts.reshape(-1)[order], return_index=True)
    for alt, cases in zip(alts.tolist(), np.split(order % block.shape[1], starts[1:]), strict=True):
        if alt != skipped:
            yield [alt], cases


def _no_effects(population: Population, block: Block) -> Sums:
    count = block.structure.n_alts
    return np.zeros((count, count)), np.zeros((count, count, population.n_params))


def _add_contrasts(sums: Sums, population: Population, logs: bool, block: Block, sides: Sides) -> None:
    for alts, cases in _offering(block, block.structure.outside):
        upper, lower = ({part: (which, new[..., cases]) for part, (which, new) in side.items()} for side in sides[:2])
        part, own_sides = block.take(cases), (upper, lower, sides[2][:, cases])
        for alt in alts:
            for running, found in zip(
                sums, _difference(population, logs, part, own_sides, part.slot_alts == alt), strict=True
            ):
                running[alt] += found


def _add_slopes(
    sums: Sums, population: Population, logs: bool, block: Block, rates: Rates, skipped: int | None
) -> None:
    for alts, cases in _offering(block, skipped):
        add_slopes(sums, population, block.take(cases), rates.take(cases), alts, logs)


def _rates(block: Block, slopes: Edits) -> Rates:
    structure, changes = block.structure, {part: values for part, (_, values) in slopes.items()}
    generic, specific = (np.array(slopes[part][0] if part in slopes else [], int) for part in ROW_PARTS)
    places = np.hstack(
        [np.tile(generic, (structure.n_alts, 1)), structure.places[:, structure.n_individual + specific]]
    )
    design = np.concatenate([changes.get(part, np.empty((0, *block.shape))) for part in ROW_PARTS])
    return Rates(changes.get("offset", np.zeros(block.shape)), design, np.where(places < structure.size, places, -1))


def _of_trait(population: Population, method: str, move: Move, view: View) -> tuple[Sums, Array]:
    block, logs = view.block, method.startswith("ey")
    return _difference(population, logs, block, two_sides(view, move, method)), _weight_behind(block, logs, True)


def effect(population: Population, method: str, move: Move, views: Iterable[View]) -> tuple[Sums, Array]:
    """Summed effects on each alternative (A,), or of each alternative's attribute (A, A); and the weight behind each.

    An effect on a log-probability exists only in the cases that offer the alternatives concerned.
    """
    if move.case_level:
        return total(_of_trait(population, method, move, view) for view in views)
    logs, sums, weight = method.startswith("ey"), None, None
    for view in views:
        block = view.block
        sums, weight = sums or _no_effects(population, block), add(weight, _weight_behind(block, logs, False))
        if move.is_derivative:
            rates = _rates(block, _slopes(view, move, method))
            _add_slopes(sums, population, logs, block, rates, block.structure.outside)
        else:
            _add_contrasts(sums, population, logs, block, two_sides(view, move, method))
    assert sums is not None and weight is not None
    return (sums[0].T, sums[1].swapaxes(0, 1)), weight


def _weight_behind(block: Block, logs: bool, case_level: bool) -> Array:
    if not logs:
        return np.array(block.mass.sum())
    offered = block.by_alternative(np.ones(block.shape))
    return offered @ block.mass if case_level else (offered * block.mass) @ offered.T


def _effect_of_utility(population: Population, views: Iterable[View]) -> tuple[Sums, float]:
    """The summed effects (A, A) of each alternative's utility. They add up to zero, which gives the first one's."""
    sums, mass = None, 0.0
    for block in (view.block for view in views):
        unit = Rates(np.ones(block.shape), np.empty((0, *block.shape)), np.empty((block.structure.n_alts, 0), int))
        sums, mass = sums or _no_effects(population, block), mass + block.mass.sum()
        _add_slopes(sums, population, False, block, unit, skipped=0)
    assert sums is not None
    for part in sums:
        part[0] = -part.sum(axis=0)
    return (sums[0].T, sums[1].swapaxes(0, 1)), mass


def _level_sums(shifts: LevelShifts, logs: bool, views: Iterable[View]) -> tuple[Sums, Array]:
    return total((shifts.sums(view.block, logs), _weight_behind(view.block, logs, True)) for view in views)


def _chain_rule(population: Population, of_utility: Sums, move: Move, slopes: Array) -> Sums:
    """The effect of a column whose slope in each alternative's utility is ``slopes @ coefficients`` in every case."""
    (values, jacobian), size = of_utility, slopes.shape[1]
    rates = slopes @ population.vectors[0, :size]
    if population.jacobian is None:
        of_rates = np.zeros((len(slopes), population.n_params))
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
    structure = views[0].block.structure

    def averaged(function: Callable[..., tuple[Sums, Any]], *arguments: Any) -> Sums:
        return mean(*batch_sum(population, partial(function, *arguments), views, setting))

    means: dict[Move, Sums] = {}
    if method == "dydx" and not population.is_mixture and (linear := _linear_moves(design, wanted, structure.n_alts)):
        of_utility = averaged(_effect_of_utility, population)
        means = {move: _chain_rule(population, of_utility, move, slopes) for move, slopes in linear.items()}
    for shifts in level_shifts(design, structure, population, wanted):
        means |= shifts.contrasts(averaged(_level_sums, shifts, method.startswith("ey")))
    return [means[move] if move in means else averaged(effect, population, method, move) for move in wanted]
