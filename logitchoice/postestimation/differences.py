"""Effects as differences of weighted sums of probabilities, on data that differ in one column.

A model supplies those sums with their exact Jacobian in the parameters, and so gets every effect with its error. A
small change in an attribute, which is made for each alternative in turn, needs only the slopes of the design.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.specification import ROW_PARTS
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.substitution import Rates, add_slopes
from logitchoice.parallel import add, total
from logitchoice.postestimation.editing import Edit, Edits, View, edited
from logitchoice.postestimation.levels import LevelShifts, level_shifts
from logitchoice.postestimation.posteriors import Predictor
from logitchoice.postestimation.scenarios import Setting, Sums, Totals, batch_sum
from logitchoice.postestimation.sides import Sides, design_slopes, logs_outcome, two_sides
from logitchoice.postestimation.variables import Move, constant_slopes

_CASES_WORTH_PICKING_FROM = 300


def _difference(population: Predictor, logs: bool, block: Block, sides: Sides, slots: Array | None = None) -> Sums:
    """The weighted sums above less those below, with the edits made in these slots or else in all."""
    factor = sides.factor[0] if slots is None else (sides.factor * slots).sum(axis=0)
    weights = factor * block.choice_weights
    above = Sums(*population.shares(edited(block, sides.upper, slots), weights, logs))
    below = Sums(*population.shares(edited(block, sides.lower, slots), weights, logs))
    return above - below


def offering(block: Block, skipped: int | None) -> Iterator[tuple[list[int], Any]]:
    """Alternatives, with an index of cases that include all those that offer them."""
    if block.alts is None or block.shape[1] < _CASES_WORTH_PICKING_FROM:
        offered = range(block.shape[0]) if block.alts is None else np.unique(block.alts).tolist()
        yield [alt for alt in offered if alt != skipped], slice(None)
        return
    order = np.argsort(block.alts, axis=None, kind="stable")
    alts, starts = np.unique(block.alts.reshape(-1)[order], return_index=True)
    for alt, cases in zip(alts.tolist(), np.split(order % block.shape[1], starts[1:]), strict=True):
        if alt != skipped:
            yield [alt], cases


def _no_effects(population: Predictor, block: Block) -> Sums:
    """Zeros to add effects to, with the changed alternative first."""
    count = block.structure.n_alts
    return Sums(np.zeros((count, count)), np.zeros((count, count, population.n_params)))


def _transposed(sums: Sums) -> Sums:
    """With the changed alternative second, as effects are reported."""
    return Sums(sums.values.T, sums.jacobian.swapaxes(0, 1))


def _add_contrasts(sums: Sums, population: Predictor, logs: bool, block: Block, sides: Sides) -> None:
    """Add the differences between two sides of each alternative's attribute."""
    for alts, cases in offering(block, block.structure.outside):
        part = block.take(cases)
        own_sides = sides.take(cases)
        for alt in alts:
            found = _difference(population, logs, part, own_sides, part.slot_alts == alt)
            sums.values[alt] += found.values
            sums.jacobian[alt] += found.jacobian


def _add_slopes(
    sums: Sums, population: Population, logs: bool, block: Block, rates: Rates, skipped: int | None
) -> None:
    """Add the effects of a small change in each alternative but the skipped one."""
    for alts, cases in offering(block, skipped):
        add_slopes(sums, population, block.take(cases), rates.take(cases), alts, logs)


def _rates(block: Block, slopes: Edits) -> Rates:
    """The design's slopes, with the coefficient that each multiplies in each alternative."""
    structure = block.structure
    unchanged = Edit([], np.empty((0, *block.shape)))
    generic, specific = (slopes.get(part, unchanged) for part in ROW_PARTS)
    generic_places = np.tile(np.array(generic.which, int), (structure.n_alts, 1))
    specific_places = structure.places[:, structure.n_individual + np.array(specific.which, int)]
    places = np.hstack([generic_places, specific_places])
    offset = slopes["offset"].values if "offset" in slopes else np.zeros(block.shape)
    return Rates(
        offset=offset,
        design=np.concatenate([generic.values, specific.values]),
        places=np.where(places < structure.size, places, -1),
    )


def _weight_behind(block: Block, logs: bool, case_level: bool) -> Array:
    """The weight of all the cases; or for logs, of those that offer each alternative, or each pair."""
    if not logs:
        return np.array(block.choice_weights.sum())
    offered = block.by_alternative(np.ones(block.shape))
    if case_level:
        return offered @ block.choice_weights
    return (offered * block.choice_weights) @ offered.T


def _of_trait(population: Predictor, method: str, move: Move, view: View) -> Totals:
    logs = logs_outcome(method)
    sums = _difference(population, logs, view.block, two_sides(view, move, method))
    return Totals(sums, _weight_behind(view.block, logs, case_level=True))


def effect(population: Predictor, method: str, move: Move, views: Iterable[View]) -> Totals:
    """Summed effects on each alternative (A,), or of each alternative's attribute (A, A); and the weight behind each.

    An effect on a log-probability exists only in the cases that offer the alternatives concerned.
    """
    if move.case_level:
        return total(_of_trait(population, method, move, view) for view in views)
    logs = logs_outcome(method)
    sums = None
    weight = None
    for view in views:
        block = view.block
        if sums is None:
            sums = _no_effects(population, block)
        weight = add(weight, _weight_behind(block, logs, case_level=False))
        # Slopes need vectors that all the cases share. People with their own get a central difference.
        if move.is_derivative and isinstance(population, Population):
            rates = _rates(block, design_slopes(view, move, method))
            _add_slopes(sums, population, logs, block, rates, block.structure.outside)
        else:
            _add_contrasts(sums, population, logs, block, two_sides(view, move, method))
    assert sums is not None and weight is not None
    return Totals(_transposed(sums), weight)


def _effect_of_utility(population: Population, views: Iterable[View]) -> Totals:
    """The summed effects (A, A) of each alternative's utility. They add up to zero, which gives the first one's."""
    sums = None
    weight = 0.0
    for view in views:
        block = view.block
        if sums is None:
            sums = _no_effects(population, block)
        weight += block.choice_weights.sum()
        unit = Rates(
            offset=np.ones(block.shape),
            design=np.empty((0, *block.shape)),
            places=np.empty((block.structure.n_alts, 0), int),
        )
        _add_slopes(sums, population, False, block, unit, skipped=0)
    assert sums is not None
    for part in sums:
        part[0] = -part.sum(axis=0)
    return Totals(_transposed(sums), weight)


def _level_sums(shifts: LevelShifts, logs: bool, views: Iterable[View]) -> Totals:
    def of_block(block: Block) -> Totals:
        return Totals(shifts.sums(block, logs), _weight_behind(block, logs, case_level=True))

    return total(of_block(view.block) for view in views)


def _chain_rule(population: Population, of_utility: Sums, move: Move, slopes: Array) -> Sums:
    """The effect of a column whose slope in each alternative's utility is ``slopes @ coefficients`` in every case."""
    values, jacobian = of_utility
    size = slopes.shape[1]
    rates = slopes @ population.vectors[0, :size]
    if population.jacobian is None:
        of_rates = np.zeros((len(slopes), population.n_params))
        of_rates[:, :size] = slopes
    else:
        of_rates = slopes @ population.jacobian[0, :size]
    if move.case_level:
        return Sums(values @ rates, rates @ jacobian + values @ of_rates)
    return Sums(values * rates, jacobian * rates[:, None] + values[:, :, None] * of_rates)


def _linear_moves(design: Design, wanted: list[Move], n_alts: int) -> dict[Move, Array]:
    """The columns that enter linearly, with their slopes, if the effects of utility cost less than theirs do."""
    linear = {}
    for move in wanted:
        slopes = constant_slopes(design, move, n_alts)
        if slopes is not None:
            linear[move] = slopes
    # A trait takes a pass for each side. An attribute takes one for each alternative, and so does utility.
    passes = sum(2 if move.case_level else n_alts for move in linear)
    if passes < n_alts:
        return {}
    return linear


def mean_effects(
    design: Design, population: Population, wanted: list[Move], method: str, views: list[View], setting: Setting
) -> list[Sums]:
    """The mean effect of each move. Linear columns share one pass, and so do the levels of a factor."""
    structure = views[0].block.structure

    def averaged(function: Callable[[Iterable[View]], Totals]) -> Sums:
        return batch_sum(population, function, views, setting).mean()

    means: dict[Move, Sums] = {}
    if method == "dydx" and not population.is_mixture:
        linear = _linear_moves(design, wanted, structure.n_alts)
        if linear:
            of_utility = averaged(partial(_effect_of_utility, population))
            means = {move: _chain_rule(population, of_utility, move, slopes) for move, slopes in linear.items()}
    for shifts in level_shifts(design, structure, population, wanted):
        by_level = averaged(partial(_level_sums, shifts, logs_outcome(method)))
        means |= shifts.contrasts(by_level)
    for move in wanted:
        if move not in means:
            means[move] = averaged(partial(effect, population, method, move))
    return [means[move] for move in wanted]
