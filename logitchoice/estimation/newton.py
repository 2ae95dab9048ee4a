"""The one driver: quasi-Newton steps on scores alone, then Newton's, with a stopping rule that has no units."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from logitchoice._typing import Array
from logitchoice.likelihoods.kernel import Evaluation

EXACT = 1e-14  # The decrement per choice at which utilities are settled to about 1e-7.
_ARMIJO = 0.1  # the share of the rise that the slope promises, which a step must deliver
_ROUNDING = 1e-9  # of a log-likelihood, with a margin
_SHORTEST_STEP = 1e-10
_SETTLED_LENGTH = 0.05
_DOUBTFUL = 1e-4  # as a share of the metric's information
_DAMPINGS = 2.0 ** np.arange(-33, 8)
_MOST_SCORE_STEPS = 15
_SLOW = 0.3  # A decrement that shrinks by less than this in a step calls for a Hessian.


class Objective(Protocol):
    """A function to maximise. At first order it may leave out the information, and the value."""

    def __call__(self, params: Array, order: int = 2, /) -> Evaluation: ...


@dataclass(frozen=True)
class Search:
    """How to search.

    Attributes
    ----------
    metric
        ``step' metric step`` is the mean squared change that a step makes in utility.
    n_choices
        The weighted number of choices, so that ``n_choices * metric`` is an information matrix.
    tolerance
        Stop once the Newton decrement ``g' H^-1 g``, the squared step in standard errors, is below this.
    radius
        The longest first step in the metric. It doubles whenever a step of that length succeeds.
    horizon
        A point and a distance from it, beyond which the estimates are taken to be diverging.
    """

    metric: Array
    n_choices: float
    tolerance: float
    maxiter: int
    radius: float = 10.0
    most_halvings: int = 40
    horizon: tuple[Array, float] | None = None

    @classmethod
    def exact(cls, metric: Array, n_choices: float, maxiter: int) -> "Search":
        """A search that goes on until the estimates are settled to their last useful digit."""
        return cls(metric, n_choices, EXACT * n_choices, maxiter)

    def among(self, kept: Array) -> "Search":
        """The same search over the flagged parameters alone."""
        return replace(self, metric=self.metric[np.ix_(kept, kept)], horizon=None)

    def length(self, step: Array) -> float:
        return math.sqrt(abs(step @ self.metric @ step))

    def is_settled(self, length: float, params: Array) -> bool:
        """Estimates on their way to infinity have a tiny decrement too, but their steps stay long."""
        return length <= _SETTLED_LENGTH * max(1, 10 * math.sqrt(self.tolerance), 1e-3 * self.length(params))

    def is_diverging(self, params: Array) -> bool:
        if self.horizon is None:
            return False
        origin, distance = self.horizon
        return self.length(params - origin) > distance


@dataclass(frozen=True)
class Optimum:
    """Where a search ended. ``converged`` means a tiny decrement, and a negative definite Hessian if there is one."""

    params: Array
    evaluation: Evaluation
    converged: bool
    iterations: int
    decrement: float
    last_step: Array | None = None  # from where the objective was evaluated to ``params``


def cholesky(matrix: Array) -> Array | None:
    """The lower factor, or None unless the matrix is finite and positive definite."""
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix, lower=True)
    if failed or not math.isfinite(factor.sum()):
        return None
    return factor


def inverse_root(information: Array) -> Array:
    """``R`` with ``R R'`` the inverse of the information; NaN where there is none."""
    factor = cholesky(information)
    if factor is None:
        return np.full(information.shape, np.nan)
    if not len(factor):
        return factor
    return lapack.dtrtri(factor, lower=True)[0].T


def curvatures(information: Array, search: Search) -> tuple[Array, Array]:
    """The information's eigenvalues relative to that of the metric, rising, and their directions."""
    ridge = 1e-13 * np.diag(np.diag(search.metric))
    whitener = inverse_root(search.n_choices * (search.metric + ridge))
    values, vectors = np.linalg.eigh(whitener.T @ information @ whitener)
    return values, whitener @ vectors


def is_flat(information: Array, search: Search, threshold: float) -> bool:
    """Whether some direction has less than this share of the metric's information."""
    return cholesky(information - threshold * search.n_choices * search.metric) is None


def is_doubtful(optimum: Optimum, search: Search) -> bool:
    """Whether a search may have ended on a ridge or on its way to infinity: exact tests are then worth their cost."""
    return not optimum.converged or is_flat(optimum.evaluation.information, search, _DOUBTFUL)


def _is_finite(evaluation: Evaluation) -> bool:
    return math.isfinite(evaluation.value + evaluation.score.sum() + evaluation.information.sum())


def _is_sufficient(trial: Evaluation, current: Evaluation, step: Array) -> bool:
    """Armijo's rule."""
    if not _is_finite(trial):
        return False
    slope = current.score @ step
    rise = trial.value - current.value
    rounding = _ROUNDING * (1 + abs(current.value))
    if slope > rounding:
        return rise >= _ARMIJO * slope
    # A rise too small to see in the value is judged by the slope on the far side.
    return rise > -rounding and trial.score @ step > -0.5 * slope


def _arrived(params: Array, current: Evaluation, step: Array, iterations: int) -> Optimum:
    """The last step is so short that the quadratic model says where it ends, with no further pass."""
    decrement = float(current.score @ step)
    final = current._replace(value=current.value + decrement / 2, score=current.score * 0)
    return Optimum(params + step, final, True, iterations, decrement, step)


# Steps on scores alone.


def _bfgs_update(inverse: Array, step: Array, fall: Array) -> Array:
    """The inverse information, after the score has fallen by this much over a step."""
    curvature = step @ fall
    pulled = inverse @ fall / curvature
    return inverse + np.outer(step, step * (1 + fall @ pulled) / curvature - pulled) - np.outer(pulled, step)


def _is_uphill(trial: Evaluation, current: Evaluation, step: Array) -> bool:
    """Armijo's rule. Where the values are left out, the rise is taken from the slopes at both ends."""
    if math.isnan(current.value):
        rise = float((current.score + trial.score) @ step) / 2
        trial, current = trial._replace(value=rise), current._replace(value=0.0)
    return _is_sufficient(trial, current, step)


def _score_steps(objective: Objective, params: Array, information: Array, search: Search) -> Optimum:
    """BFGS steps from a guess at the information, for as long as they make good progress."""
    root = inverse_root(information)
    inverse = root @ root.T
    current = objective(params, 1)
    last_decrement, decrement = np.nan, np.inf
    for iteration in range(min(_MOST_SCORE_STEPS, search.maxiter)):
        step = inverse @ current.score
        decrement = float(step @ current.score)
        if not search.length(step) < search.radius:
            return Optimum(params, current, False, iteration, decrement)

        # Each step should shrink the decrement as much as the last one did.
        shrinkage = decrement / last_decrement if iteration else 1.0
        if decrement * shrinkage < search.tolerance / 2:
            return _arrived(params, current, step, iteration + 1)
        if iteration and shrinkage > _SLOW:
            return Optimum(params + step, current, False, iteration + 1, decrement)

        trial = objective(params + step, 1)
        fall = current.score - trial.score
        if not (_is_uphill(trial, current, step) and step @ fall > 0):
            return Optimum(params, current, False, iteration, decrement)
        inverse = _bfgs_update(inverse, step, fall)
        params, current, last_decrement = params + step, trial, decrement
    return Optimum(params, current, False, min(_MOST_SCORE_STEPS, search.maxiter), decrement)


# Newton's steps. They yield the points to evaluate, so that several searches can share each pass over the data.


def _direction(evaluation: Evaluation, search: Search, radius: float) -> tuple[Array, bool]:
    """A step uphill, and whether the objective is concave, which makes it Newton's."""
    if not len(evaluation.score):
        return evaluation.score, True
    factor = cholesky(evaluation.information)
    if factor is not None:
        step = lapack.dpotrs(factor, evaluation.score, lower=True)[0]
        if math.isfinite(step.sum()):
            return step, True
    # The absolute eigenvalues still point uphill. Levenberg's damping keeps the flattest directions from using up the
    # whole of a step: take the least that brings it within the radius.
    values, vectors = curvatures(evaluation.information, search)
    steps = vectors.T @ evaluation.score / (np.abs(values) + _DAMPINGS[:, None])
    is_short = np.linalg.norm(steps, axis=1) <= radius * np.sqrt(search.n_choices)
    is_short[-1] = True
    return vectors @ steps[is_short.argmax()], False


def _backtrack(
    params: Array, current: Evaluation, step: Array, search: Search
) -> Generator[Array, Evaluation, tuple[Array, Evaluation, int] | None]:
    """Halve a step until it is sufficient. Gives the step, the objective at its end, and the number of halvings."""
    for halvings in range(search.most_halvings + 1):
        trial = yield params + step
        if _is_sufficient(trial, current, step):
            return step, trial, halvings
        step = step / 2
    return None


def _newton_steps(params: Array, search: Search) -> Generator[Array, Evaluation, Optimum]:
    current = yield params
    if not _is_finite(current):
        return Optimum(params, current, False, 0, np.inf)
    radius = search.radius
    for iteration in range(search.maxiter + 1):
        # 1. Find the direction.
        step, is_concave = _direction(current, search, radius)
        decrement = float(current.score @ step)
        length = search.length(step)

        # 2. Stop at a maximum, or where no more can be done.
        if search.is_diverging(params):
            break
        if decrement <= search.tolerance and is_concave and search.is_settled(length, params):
            return _arrived(params, current, step, iteration + 1)
        if iteration == search.maxiter or decrement <= min(search.tolerance, EXACT * search.n_choices):
            break

        # 3. Search along it, within the trust radius.
        step = step * min(1, radius / max(length, _SHORTEST_STEP))
        found = yield from _backtrack(params, current, step, search)
        if found is None:
            break
        step, current, halvings = found
        params = params + step

        # 4. Trust longer steps after one that succeeded, and shorter ones after a guess that did not.
        if not halvings and length > radius / 2:
            radius *= 2
        elif halvings and not is_concave:
            radius = search.length(step)
    return Optimum(params, current, False, iteration, decrement)


def maximise_together(
    objective: Callable[[Array], Sequence[Evaluation]], starts: Sequence[Array], search: Search
) -> list[Optimum]:
    """Search from several starts in step. The objective takes (S, P) points."""
    searches = [_newton_steps(start, search) for start in starts]
    points = {number: next(steps) for number, steps in enumerate(searches)}
    optima = {}
    while points:
        evaluations = objective(np.array(list(points.values())))
        with np.errstate(all="ignore"):
            for number, evaluation in zip(list(points), evaluations, strict=True):
                try:
                    points[number] = searches[number].send(evaluation)
                except StopIteration as finished:
                    optima[number] = finished.value
                    del points[number]
    return [optima[number] for number in range(len(searches))]


def maximise(
    objective: Objective, start: Array, search: Search, guess: Array | None = None, needs_information: bool = True
) -> Optimum:
    """Find a maximum.

    Given a ``guess`` at the information, the search goes as far as it can on scores, which cost far less than Hessians.
    Newton's steps then finish it, unless it has converged and the information there is not needed.
    """
    iterations = 0
    if guess is not None:
        with np.errstate(all="ignore"):
            near = _score_steps(objective, start, guess, search)
        if near.converged and not needs_information:
            return near
        start, iterations = near.params, near.iterations
    (optimum,) = maximise_together(lambda points: [objective(points[0])], [start], search)
    if not optimum.converged:
        return optimum  # Its count says whether maxiter stopped it.
    return replace(optimum, iterations=iterations + optimum.iterations)
