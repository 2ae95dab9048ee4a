"""The exact test for separation, by linear programming.

The maximum is at infinity if and only if some direction lowers no chosen alternative against any rival, and raises at
least one. That is one constraint per case and rival, of which only a few bind, so the program is solved on a growing
pool: each round is one cheap pass that adds the constraints that the last answer breaks most.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.equations import without_rounding
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import SeparationError
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.sparse import expandable
from logitchoice.parallel import total
from logitchoice.partitions import Blocks

_FEASIBLE = 1e-9
STRICT = 1e-7
_ADDED_PER_ROUND = 400
_MOST_PRUNED = 8

# Every program here is feasible and bounded, yet HiGHS now and then gives up on one. Another of its routes then works.
_TIGHT = {"primal_feasibility_tolerance": 1e-10}
_SOLVERS: tuple[dict[str, object], ...] = (
    {"method": "highs", "options": _TIGHT},
    {"method": "highs-ds", "options": {**_TIGHT, "presolve": False}},
    {"method": "highs-ipm", "options": _TIGHT},
    {"method": "highs-ipm", "options": {"presolve": False}},
)


class Separation(NamedTuple):
    """A direction along which the likelihood rises without end."""

    direction: Array  # in the kernel's coefficients
    moved: Array  # the positions of the user's parameters that it moves


class _Unsolved(Exception):
    """No solver finished a program, which says nothing about the data."""


def _solve(gain: Array, nonnegative: Array, zero: Array) -> Array:
    """The point of the unit box with the most gain, where the rows of one matrix are >= 0, and of the other 0."""
    from scipy.optimize import linprog

    constraints = {"A_ub": -nonnegative, "b_ub": np.zeros(len(nonnegative)), "A_eq": zero, "b_eq": np.zeros(len(zero))}
    for solver in _SOLVERS:
        answer = linprog(-gain, **constraints, bounds=(-1, 1), **solver)
        if answer.status == 0:
            return answer.x
    raise _Unsolved


def _slot_indicator(slots: Array, block: Block) -> Array:
    """(J, n): ones at the given slot of each case."""
    return (np.arange(block.shape[0])[:, None] == slots).astype(float)


def _chosen(block: Block) -> Array:
    return _slot_indicator(block.outcome.argmax(axis=0), block)


def ruled_out(block: Block, direction: Array) -> Array:
    """(J, n): the slots that fall behind the chosen one along a direction."""
    change = block.centred(_chosen(block)).predictor(direction)
    return (change * _chosen(block)).sum(axis=0) - change > STRICT


def _log_sizes(block: Block) -> tuple[Array, Array]:
    """For each coefficient, the summed log sizes of its nonzero gaps between the choice and one rival; and how many."""
    chosen = _chosen(block)
    rival = np.roll(chosen, 1, axis=0)
    gaps = np.abs(block.case_sums(chosen - rival))
    logs = np.log(np.where(gaps > 0, gaps, 1))
    return logs.sum(axis=1), np.count_nonzero(gaps, axis=1)


def _remaining_gain(direction: Array, block: Block) -> tuple[Array, int]:
    """The sum of the constraints that a direction leaves at zero, and how many it makes strict."""
    chosen = _chosen(block)
    strict = ruled_out(block, direction)
    tied = ~strict
    gain = block.centred(chosen).total(chosen * tied.sum(axis=0) - tied)
    return gain, int(strict.sum())


def _most_broken(direction: Array, count: int, block: Block) -> Array:
    """The constraints that a direction breaks most, as rows: at most ``count``, and one for any case."""
    change = block.centred(_chosen(block)).predictor(direction)
    weakest = np.where(block.outcome > 0, change, np.inf)
    deficit = change.max(axis=0) - weakest.min(axis=0)
    worst = np.argsort(-deficit)[: min(count, np.count_nonzero(deficit > 0))]
    if not len(worst):
        return np.empty((0, len(direction)))
    cases = block.take(worst)
    losers = weakest[:, worst].argmin(axis=0)
    winners = change[:, worst].argmax(axis=0)
    return cases.case_sums(_slot_indicator(losers, cases) - _slot_indicator(winners, cases)).T


@dataclass
class Program:
    """Directions are in units of ``scale``, so that one extreme value does not make the other rows look like zeros."""

    blocks: Blocks
    space: ParameterSpace
    scale: Array
    pool: Array  # the constraints found so far, as rows

    @classmethod
    def of(cls, blocks: Blocks, space: ParameterSpace, metric: Array) -> "Program":
        logs, counts = blocks.sum(lambda block: total(map(_log_sizes, expandable([block]))))
        with np.errstate(all="ignore"):
            by_geometric_mean = np.exp(-logs / counts)
            by_metric = np.nan_to_num(np.diag(metric) ** -0.5, posinf=1)
        scale = np.where(counts > 0, by_geometric_mean, by_metric)
        return cls(blocks, space, scale, np.empty((0, space.n_free)))

    @property
    def user_rows(self) -> Array:
        """(K, K): takes a direction to the user's parameters, each in units of its own range."""
        rows = self.space.user_matrix * self.space.estimated
        return rows / np.abs(rows * self.scale).max(axis=1, keepdims=True, initial=1e-300)

    def moved(self, direction: Array) -> Array:
        """The user's parameters that a direction moves."""
        return np.flatnonzero(np.abs(self.user_rows @ direction) > STRICT)

    def best(self, gain: Array, excluded: Array) -> Array:
        """The direction with the most gain that lowers no chosen alternative, without the excluded parameters."""
        space = self.space
        no_direction = np.zeros(len(self.scale))
        steps = 1 / space.contract_sizes(1 / self.scale)  # of the free parameters, at the corners of the box
        zeros = space.directions(np.diag(steps))[excluded & space.estimated]
        zeros /= np.abs(zeros).max(axis=1, keepdims=True, initial=1e-300)
        while True:
            point = _solve(space.contract(gain) * steps, self.pool, zeros)
            if np.abs(point).max() < 0.5:  # Any direction with a gain would be stretched to the side of the box.
                return no_direction
            direction = space.expand(point * steps)
            rows = np.concatenate(self.blocks.map(partial(_most_broken, direction, _ADDED_PER_ROUND)))
            rows = without_rounding(space.contract(rows.T), space.contract_sizes(rows.T)).T * steps
            rows /= np.abs(rows).max(axis=1, keepdims=True, initial=1e-300)
            slack = rows @ point
            broken = np.argsort(slack)[: min(_ADDED_PER_ROUND, np.count_nonzero(slack < -_FEASIBLE))]
            if not len(broken):
                return direction
            if (self.pool @ point < -_FEASIBLE).any():  # The solver broke what it was given, so more would not help.
                return no_direction
            self.pool = np.concatenate([self.pool, np.unique(rows[broken], axis=0)])

    def widest(self, excluded: Array, enough: float = np.inf) -> tuple[Array, int]:
        """A direction that makes every constraint strict that can be, without the excluded parameters; and how many."""
        direction = np.zeros(len(self.scale))
        gain, count = self.blocks.sum(partial(_remaining_gain, direction))
        while count < enough:
            try:
                trial = direction + self.best(gain, excluded)
            except _Unsolved:
                if count:  # Separation is proved already, if in fewer cases than it might be.
                    break
                raise
            gain, reached = self.blocks.sum(partial(_remaining_gain, trial))
            if reached <= count:
                break
            direction = trial
            count = reached
        return direction, count

    def separation(self) -> tuple[Array, int]:
        """`widest`, with every parameter."""
        try:
            return self.widest(np.zeros(len(self.scale), bool))
        except _Unsolved:
            raise SeparationError(
                "Separation is likely: the likelihood has no clear maximum, and the linear program that would name the "
                "terms failed numerically. Drop or coarsen rare levels, rescale extreme columns, or in a plain logit "
                "use fit(penalty='firth')."
            ) from None

    def using(self, allowed: Array, count: int) -> Array | None:
        """A direction in the allowed parameters that makes this many constraints strict, if there is one."""
        try:
            direction, reached = self.widest(~allowed, count)
        except _Unsolved:
            return None
        if reached < count:
            return None
        return direction


def find_separation(blocks: Blocks, space: ParameterSpace, metric: Array, groups: Array) -> Separation | None:
    """A separating direction in the kernel's coefficients, and the user's parameters that it moves; or None.

    It uses few of the ``groups``, which number the coefficients by design column; those below zero cost nothing.
    """
    program = Program.of(blocks, space, metric)
    direction, count = program.separation()
    if not count:
        return None

    def using(allowed: list[int]) -> Array | None:
        return program.using((groups < 0) | np.isin(groups, allowed), count)

    # 1. Keep only the groups that move most, if a few of them are enough.
    size = np.abs(program.user_rows @ direction)
    ranked = list(dict.fromkeys(groups[i] for i in np.argsort(-size) if groups[i] >= 0 and size[i] > STRICT))
    for length in (0, 1, 2, 4, _MOST_PRUNED):
        if length >= len(ranked):
            break
        trial = using(ranked[:length])
        if trial is not None:
            direction = trial
            ranked = ranked[:length]
            break

    # 2. Drop any of those that the others can do without, the least first.
    if 1 < len(ranked) <= _MOST_PRUNED:
        for group in ranked[::-1]:
            others = [other for other in ranked if other != group]
            trial = using(others)
            if trial is not None:
                direction = trial
                ranked = others
    return Separation(direction, program.moved(direction))
