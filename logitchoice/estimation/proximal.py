"""Proximal Newton steps: the logit's likelihood is replaced by a quadratic, and the elastic net is kept as it is."""

import enum
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.active_set import lasso
from logitchoice.estimation.identification import COARSE_STRIDE
from logitchoice.estimation.newton import cholesky
from logitchoice.estimation.quadratic import Expansion, Surface, coefficient_sizes, whole_columns
from logitchoice.estimation.solution import Convergence
from logitchoice.estimation.space import ParameterSpace

TOLERANCE = 1e-12  # a decrement per choice. The last step, which is taken as well, all but squares it.
_STALLED = 1e-26  # one at which rounding has the last word
_SETTLED = 2e-5  # the change in any utility, as a share of its size or of one
_ARMIJO = 0.1  # the share of the promised rise that a step must deliver
_UNSEEN_RISE = 1e-10  # as a share of the log-likelihood
_MOST_HALVINGS = 200
_NEARLY = 0.99  # A zero is in play once its score is this share of its penalty.
_CANDIDATES = 128  # Of the zeros, only so many are in play; or as many as the others, if that is more.
_FORESEEN = 16  # the same, where their scores are a forecast
_WORTH_ROTATING = 1e-7  # the share of a column's information that those before it leave unexplained

_CHEAP_HESSIAN = 32  # With up to this many coefficients, it costs little more than the score.
_NEAR = 5e-3  # After a step with less than this decrement per choice, the information has all but stopped changing.
_SLOW = 0.3  # A decrement that shrinks by less than this in a step calls for an exact information.


class Penalty(NamedTuple):
    """``lasso' |b| + ridge' b^2 / 2``, which is taken from the summed log-likelihood."""

    lasso: Array
    ridge: Array

    def rise(self, start: Array, end: Array) -> float:
        """From one point to another, coefficient by coefficient so that a short step keeps its digits."""
        return float(self.lasso @ (np.abs(end) - np.abs(start)) + self.ridge @ ((end - start) * (end + start)) / 2)


class Limits(NamedTuple):
    """When to stop, and whom to tell of each step."""

    tolerance: float  # of the decrement per choice
    maxiter: int
    callback: Callable[[Array], object] | None = None


class Arrival(NamedTuple):
    """Where a search ended."""

    params: Array
    surface: Surface
    expansion: Expansion
    convergence: Convergence
    widest_gap: float = np.inf  # in utility, within a case


class _Kind(enum.Enum):
    """Where an information comes from. Only an exact one can end a search."""

    ROUGH = enum.auto()  # a part of the data
    EXACT = enum.auto()
    STALE = enum.auto()  # an earlier point


class Climb:
    """One search for the maximum of the penalised likelihood."""

    def __init__(self, data: Dataset, space: ParameterSpace, penalty: Penalty, limits: Limits) -> None:
        self.data, self.space, self.penalty, self.limits = data, space, penalty, limits
        self.surface = Surface.of(data, np.zeros(len(space), bool))
        self.sizes = coefficient_sizes(data).clip(1e-300)
        self.is_large = data.blocks.thinned(COARSE_STRIDE).stride > 1

    def _in_play(self, params: Array, current: Expansion, candidates: int = _CANDIDATES) -> Array:
        """Flags of the coefficients that the lasso does not hold at zero, and of those that it is closest to losing."""
        flags = self.space.free & ((params != 0) | (self.penalty.lasso == 0))
        excess = (np.abs(self.surface.user_score(current)) - _NEARLY * self.penalty.lasso) / self.sizes
        excess[flags | ~self.space.free] = 0
        count = min((excess > 0).sum(), max(flags.sum(), candidates))
        flags[np.argsort(-excess, kind="stable")[:count]] = True
        return flags

    def _conditioned(self, params: Array, current: Expansion) -> Expansion:
        """An exact expansion, made again on other columns if those in play are nearly dependent."""
        used = self._in_play(params, current) & current.selection.flags
        if self.space.n_free > self.data.census.n_rows:  # The candidates are bound to be, and most will stay at zero.
            used &= (params != 0) | (self.penalty.lasso == 0)
        inner = used[current.selection.flags]
        information = current.information[inner][:, inner] + np.diag(self.penalty.ridge[used])
        factor = cholesky(information)
        if factor is not None and (np.diag(factor) ** 2 > _WORTH_ROTATING * np.diag(information)).all():
            return current
        structure = self.data.design.structure
        rotated = whole_columns(structure, used | self.surface.rotated) & ~whole_columns(structure, ~self.space.free)
        if np.array_equal(rotated, self.surface.rotated):
            return current
        self.surface = Surface.of(self.data, rotated)
        return self.surface.expansion(params, current.selection.flags)

    def _proposal(self, params: Array, current: Expansion, used: Array) -> tuple[Array, float]:
        """The maximum of the quadratic less the penalty, and the decrement: the squared step, in standard errors."""
        proposal = params.copy()
        if not used.any():
            return proposal, 0.0
        matrix, target = self.surface.least_squares(current, params, self.penalty.ridge, used)
        proposal[used] = lasso(matrix, target, params[used], self.penalty.lasso[used])
        return proposal, float(np.sum((matrix @ (proposal - params)[used]) ** 2))

    def _expansion(self, kind: _Kind, params: Array, wanted: Array, last: Expansion) -> Expansion:
        if kind is _Kind.EXACT:
            return self.surface.expansion(params, wanted)
        found = self.surface.expansion(params, params != 0, order=1)
        if kind is _Kind.ROUGH:
            return self.surface.roughly(found, params, self._in_play(params, found))
        return last._replace(value=found.value, score=found.score)

    def _next_kind(self, kind: _Kind, n_wanted: int, decrement: float, last_decrement: float) -> _Kind:
        """Which information to have at the end of a step. The decrements are per choice."""
        progress = decrement / last_decrement
        if not self.is_large or n_wanted <= _CHEAP_HESSIAN or progress > _SLOW:
            return _Kind.EXACT
        if kind is _Kind.ROUGH:
            return _Kind.ROUGH if decrement > 4 * _NEAR else _Kind.EXACT
        # An exact step squares the decrement, and a stale one shrinks it as the last one did.
        expected = decrement * (decrement if kind is _Kind.EXACT else progress)
        return _Kind.STALE if decrement < _NEAR and expected > self.limits.tolerance else _Kind.EXACT

    def _is_sufficient(self, params: Array, current: Expansion, end: Array, trial: Expansion, slope: float) -> bool:
        """Armijo's rule, with an allowance for rounding."""
        rise = trial.value - current.value - self.penalty.rise(params, end)
        return rise >= _ARMIJO * slope - _UNSEEN_RISE * (1 + abs(current.value))

    def _backtrack(self, params: Array, current: Expansion, proposal: Array, decrement: float) -> Array | None:
        """The end of the longest sufficient part of a step that was not sufficient as a whole."""
        for length in 0.5 ** np.arange(1, _MOST_HALVINGS):
            end = params + length * (proposal - params)
            trial = self.surface.expansion(end, end != 0, order=1)
            if self._is_sufficient(params, current, end, trial, length * decrement):
                return end
        return None

    def _start(self, given: Array | None) -> tuple[Array, Expansion]:
        """There is one maximum, so a start that is worse than zero could only cost steps."""
        origin = self.space.offset.copy()
        points = [origin] if given is None else [origin, np.where(self.space.free, given, origin)]
        starts = [(point, self.surface.expansion(point, point != 0, order=1)) for point in points]
        return max(starts, key=lambda start: start[1].value - self.penalty.rise(origin, start[0]))

    def _arrival(self, params: Array, current: Expansion, proposal: Array, convergence: Convergence) -> Arrival | None:
        """None if the last step is long: estimates on their way to infinity have a tiny decrement too."""
        step = proposal - params
        widest_gap, change = self.surface.utility_gaps(params, step, current.selection)
        if change > max(_SETTLED, 20 * np.sqrt(self.limits.tolerance)):
            return None
        return Arrival(proposal, self.surface, self.surface.shifted(current, step), convergence, widest_gap)

    def run(self, start: Array | None) -> Arrival:
        surface, limits, n_choices = self.surface, self.limits, self.data.n_choices
        params, current = self._start(start)
        wanted = self._in_play(params, current)
        kind = _Kind.ROUGH if self.is_large else _Kind.EXACT
        current = surface.roughly(current, params, wanted) if self.is_large else surface.expansion(params, wanted)
        iteration, last_decrement = 0, np.inf
        while True:
            # 1. Find the step, among the coefficients whose information is at hand.
            if kind is _Kind.EXACT:
                current = self._conditioned(params, current)
            wanted, seen = self._in_play(params, current), current.selection.flags
            proposal, decrement = self._proposal(params, current, wanted & seen)

            # 2. Stop at the maximum, once an exact information of all that are in play has shown it.
            is_last = iteration == limits.maxiter
            is_short = decrement <= limits.tolerance * n_choices
            if (is_short or is_last) and (kind is not _Kind.EXACT or (wanted & ~seen).any()):
                kind, current = _Kind.EXACT, self.surface.expansion(params, wanted | seen)
                continue
            convergence = Convergence(True, iteration, decrement)
            if is_short and (arrival := self._arrival(params, current, proposal, convergence)):
                return arrival
            if is_last or not decrement > _STALLED * n_choices:
                break

            # 3. Take it, or a part of it. An information that is not exact gets no second try.
            wanted = self._in_play(proposal, self.surface.shifted(current, proposal - params), _FORESEEN)
            next_kind = self._next_kind(kind, wanted.sum(), decrement / n_choices, last_decrement / n_choices)
            trial = self._expansion(next_kind, proposal, wanted, current)
            if self._is_sufficient(params, current, proposal, trial, decrement):
                kind, params, current = next_kind, proposal, trial
            elif kind is not _Kind.EXACT:
                kind, current = _Kind.EXACT, self.surface.expansion(params, wanted)
                continue
            elif (end := self._backtrack(params, current, proposal, decrement)) is not None:
                params, current = end, self.surface.expansion(end, wanted)
            else:
                break
            iteration, last_decrement = iteration + 1, decrement
            if limits.callback:
                limits.callback(params.copy())

        message = "No step raised the penalised likelihood any further, short of its maximum. Raise alpha."
        if is_last:
            message = f"The search stopped at maxiter={limits.maxiter}. Raise it."
        return Arrival(params, self.surface, current, Convergence(False, iteration, decrement, message))
