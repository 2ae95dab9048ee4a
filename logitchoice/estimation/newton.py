"""Newton's method with step control, and a stopping rule that does not depend on units."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from logitchoice._typing import Array
from logitchoice.likelihoods.kernel import Evaluation

EXACT = 1e-14  # The decrement per choice at which utilities are settled to about 1e-7.

_SUFFICIENT_RISE = 0.1
_ROUNDING = 1e-11
_SHORTEST_STEP = 1e-10
_SETTLED_LENGTH = 0.05
_DOUBTFUL = 1e-4  # as a share of the metric's information
_DAMPINGS = 2.0 ** np.arange(-33, 8)


@dataclass(frozen=True)
class Search:
    """How to search.

    Attributes
    ----------
    metric
        ``step' metric step`` is the mean squared change that a step makes in utility.
    mass
        The weighted number of choices, so that ``mass * metric`` is an information matrix.
    tolerance
        Stop once the Newton decrement ``g' H^-1 g``, the squared step in standard errors, is below this.
    radius
        The longest first step in the metric. It doubles whenever a step of that length succeeds.
    horizon
        A point and a distance from it, beyond which the estimates are taken to be diverging.
    """

    metric: Array
    mass: float
    tolerance: float
    maxiter: int
    radius: float = 10.0
    most_halvings: int = 40
    horizon: tuple[Array, float] | None = None

    def length(self, step: Array) -> float:
        return math.sqrt(abs(step @ self.metric @ step))

    def is_settled(self, length: float, params: Array) -> bool:
        """Estimates on their way to infinity have a tiny decrement too, but their steps stay long."""
        return length <= _SETTLED_LENGTH * max(1, 10 * math.sqrt(self.tolerance), 1e-3 * self.length(params))

    def is_diverging(self, params: Array) -> bool:
        return self.horizon is not None and self.length(params - self.horizon[0]) > self.horizon[1]


@dataclass(frozen=True)
class Optimum:
    """Where a search ended. ``converged`` means a tiny decrement and a negative definite Hessian."""

    params: Array
    evaluation: Evaluation
    converged: bool
    iterations: int
    decrement: float
    last_step: Array | None = None  # from where the information was evaluated to ``params``


def cholesky(matrix: Array) -> Array | None:
    """The lower factor, or None unless the matrix is finite and positive definite."""
    factor, failed = lapack.dpotrf(matrix, lower=True) if len(matrix) else (matrix, False)
    return None if failed or not math.isfinite(factor.sum()) else factor


def inverse_root(information: Array) -> Array:
    """``R`` with ``R R'`` the inverse of the information; NaN where there is none."""
    if (factor := cholesky(information)) is None:
        return np.full(information.shape, np.nan)
    return lapack.dtrtri(factor, lower=True)[0].T if len(factor) else factor


def curvatures(information: Array, search: Search) -> tuple[Array, Array]:
    """The information's eigenvalues relative to that of the metric, rising, and their directions."""
    whitener = inverse_root(search.mass * (search.metric + 1e-13 * np.diag(np.diag(search.metric))))
    values, vectors = np.linalg.eigh(whitener.T @ information @ whitener)
    return values, whitener @ vectors


def is_flat(information: Array, search: Search, threshold: float) -> bool:
    """Whether some direction has less than this share of the metric's information."""
    return cholesky(information - threshold * search.mass * search.metric) is None


def is_doubtful(optimum: Optimum, search: Search) -> bool:
    """Whether a search may have ended on a ridge or on its way to infinity: exact tests are then worth their cost."""
    return not optimum.converged or is_flat(optimum.evaluation.information, search, _DOUBTFUL)


def _direction(evaluation: Evaluation, search: Search, radius: float) -> tuple[Array, bool]:
    if not len(evaluation.score):
        return evaluation.score, True
    if (factor := cholesky(evaluation.information)) is not None:
        step = lapack.dpotrs(factor, evaluation.score, lower=True)[0]
        if math.isfinite(step.sum()):
            return step, True
    # Where the likelihood is not concave, the absolute eigenvalues still point uphill. Damping keeps the flattest
    # directions from using up the whole of a step.
    values, vectors = curvatures(evaluation.information, search)
    steps = vectors.T @ evaluation.score / (np.abs(values) + _DAMPINGS[:, None])
    short = np.linalg.norm(steps, axis=1) <= radius * np.sqrt(search.mass)
    return vectors @ steps[short.argmax() if short.any() else -1], False


def _is_finite(evaluation: Evaluation) -> bool:
    return math.isfinite(evaluation.value + evaluation.score.sum() + evaluation.information.sum())


def _is_better(trial: Evaluation, current: Evaluation, step: Array) -> bool:
    if not _is_finite(trial):
        return False
    slope, rise = current.score @ step, trial.value - current.value
    rounding = _ROUNDING * (1 + abs(current.value))
    # A rise too small to see in the value is judged by the slope on the far side.
    return (
        rise >= _SUFFICIENT_RISE * slope
        if slope > 100 * rounding
        else rise > -100 * rounding and trial.score @ step > -0.5 * slope
    )


def _steps(params: Array, search: Search) -> Generator[Array, Evaluation, Optimum]:
    """Yields points to evaluate, so that several searches can share each pass over the data."""
    current, radius = (yield params), search.radius
    if not _is_finite(current):
        return Optimum(params, current, False, 0, np.inf)
    for iteration in range(search.maxiter + 1):
        step, concave = _direction(current, search, radius)
        decrement, length = float(current.score @ step), search.length(step)
        if search.is_diverging(params):
            break
        if decrement <= search.tolerance and concave and search.is_settled(length, params):
            final = current._replace(value=current.value + decrement / 2, score=current.score * 0)
            return Optimum(params + step, final, True, iteration + 1, decrement, step)
        if iteration == search.maxiter or decrement <= min(search.tolerance, EXACT * search.mass):
            break
        step = step * min(1, radius / max(length, _SHORTEST_STEP))
        for halvings in range(search.most_halvings + 1):
            trial = yield params + step
            if _is_better(trial, current, step):
                if not halvings and length > radius / 2:
                    radius *= 2
                elif halvings and not concave:
                    radius = search.length(step)
                params, current = params + step, trial
                break
            step = step / 2
        else:
            break
    return Optimum(params, current, False, iteration, decrement)


def maximise_together(
    objective: Callable[[Array], Sequence[Evaluation]], starts: Sequence[Array], search: Search
) -> list[Optimum]:
    """Search from several starts in step. The objective takes (S, P) points."""
    searches = {index: _steps(start, search) for index, start in enumerate(starts)}
    points, optima = {index: next(steps) for index, steps in searches.items()}, {}
    while points:
        evaluations = objective(np.array(list(points.values())))
        with np.errstate(all="ignore"):
            for index, evaluation in zip(list(points), evaluations, strict=True):
                try:
                    points[index] = searches[index].send(evaluation)
                except StopIteration as finished:
                    optima[index] = finished.value
                    del points[index]
    return [optima[index] for index in searches]


def maximise(objective: Callable[[Array], Evaluation], start: Array, search: Search) -> Optimum:
    return maximise_together(lambda points: [objective(points[0])], [start], search)[0]
