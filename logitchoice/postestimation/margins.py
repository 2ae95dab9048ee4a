"""Predictive margins: the mean probabilities, with a column set to each of some values or moved by a step."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import total
from logitchoice.postestimation.differences import offering
from logitchoice.postestimation.editing import Edits, View, edited, edits_of_cases, step_apart, with_value
from logitchoice.postestimation.levels import LevelShifts, level_shifts
from logitchoice.postestimation.scenarios import Averaging, Setting, Sums, Totals, batch_sum
from logitchoice.postestimation.variables import Move


class Margins(NamedTuple):
    """The margins of one column: one at each of ``values``; or else as it is, and then with ``step`` added."""

    move: Move
    values: Sequence[Label] = ()
    step: float | None = None

    def edits(self, view: View) -> Iterator[Edits]:
        """What each margin changes in a block."""
        name = self.move.variable
        if self.step is None:
            return (view.edits(with_value(view.table, name, value), name) for value in self.values)
        return (view.edits(end, name) for end in step_apart(view.design, view.table, name, self.step))


def _shares(population: Population, block: Block) -> Sums:
    return Sums(*population.shares(block, block.choice_weights))


def _stacked(each: Iterable[Sums]) -> Sums:
    values, jacobians = zip(*each, strict=True)
    return Sums(np.stack(values), np.stack(jacobians))


def _of_trait(population: Population, margins: Margins, view: View) -> Sums:
    """Summed probabilities, (margins, A)."""
    return _stacked(_shares(population, edited(view.block, edits)) for edits in margins.edits(view))


def _of_attribute(population: Population, margins: Margins, whole: bool, view: View) -> Sums:
    """The same, (margins, A, A), with the attribute changed for the last axis' alternative alone."""
    block = view.block
    each_margin = list(margins.edits(view))
    count = block.structure.n_alts
    unchanged = Sums(np.zeros(count), np.zeros((count, population.n_params)))
    if whole:
        unchanged = _shares(population, block)
    values = np.tile(unchanged.values[:, None], (len(each_margin), 1, count))
    jacobian = np.tile(unchanged.jacobian[:, None], (len(each_margin), 1, count, 1))

    for alts, cases in offering(block, block.structure.outside):
        part = block.take(cases)
        own_edits = [edits_of_cases(edits, cases) for edits in each_margin]
        others = Sums(np.zeros_like(unchanged.values), np.zeros_like(unchanged.jacobian))
        if whole and not isinstance(cases, slice):
            others = unchanged - _shares(population, part)
            # Those cases do not offer it, and their rounding would swamp a tiny share.
            others.values[alts] = others.jacobian[alts] = 0
        for alt in alts:
            found = _stacked(_shares(population, edited(part, edits, part.slot_alts == alt)) for edits in own_edits)
            values[:, :, alt] = found.values + others.values
            jacobian[:, :, alt] = found.jacobian + others.jacobian
    return Sums(values, jacobian)


def _of_levels(shifts: LevelShifts, view: View) -> Sums:
    return shifts.sums(view.block, logs=False)


def mean_margins(averaging: Averaging, margins: Margins, whole: bool, views: list[View], setting: Setting) -> Sums:
    """One cell's margins, along the first axis.

    Unless they are to be ``whole``, an attribute's leave out the cases that it does not touch, as a difference may.
    """
    population = averaging.population
    shifts = level_shifts(averaging.design, views[0].block.structure, population, [margins.move])
    if shifts:
        of_view = partial(_of_levels, shifts[0])
    elif margins.move.case_level:
        of_view = partial(_of_trait, population, margins)
    else:
        of_view = partial(_of_attribute, population, margins, whole)

    def of_batch(batch: Iterable[View]) -> Totals:
        return total(Totals(of_view(view), view.block.choice_weights.sum()) for view in batch)

    means = batch_sum(population, of_batch, views, setting).mean()
    if not shifts:
        return means
    positions: Array = np.array([shifts[0].positions[value] for value in margins.values])
    return shifts[0].in_parameters(means).take(positions)
