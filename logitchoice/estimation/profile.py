"""The profile of a likelihood, penalised or not: its maximum under linear constraints.

Positions are measured from the estimate along the columns of its root, so in the model's own standard errors. The
deviance is twice the fall from the maximum. Were the likelihood quadratic, it would be the squared distance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.newton import Objective, Search, cholesky, maximise
from logitchoice.estimation.search import FLAT
from logitchoice.likelihoods.kernel import Evaluation

_TOLERANCE = 1e-8  # the Newton decrement at which to stop, as a share of the squared distance
_SHORTEST_STRIDE = 0.05  # as a share of the distance covered
_FADED = 0.5  # the share of the estimate's information below which one start is not trusted
_MORE_STARTS = 3
_NEAR = 0.15  # A stride this short, as a share of the distance, can rely on the starts that its neighbours tried.
_MOST_STRIDES = 100
_LAST_STEP = 1e-3  # as a share of the distance; it leaves an error of about its square
FAR = -np.log(FLAT) / 2  # Where the information is about to vanish, the penalty alone gives twice this deviance.


def _is_below(information: Array, share: float) -> bool:
    """Whether some direction has less than this share of the information that it has at the estimate."""
    return cholesky(information - share * np.eye(len(information))) is None


@dataclass(frozen=True)
class Surface:
    """An objective around its maximum. The rest is in the objective's own coordinates."""

    objective: Objective
    centre: Array
    root: Array
    search: Search
    is_penalised: bool  # by Firth's rule, whose curvature the information then leaves out

    @cached_property
    def height(self) -> float:
        return self.objective(self.centre).value

    def __call__(self, position: Array) -> Evaluation:
        """A penalised value is minus infinity where rounding would swamp the information."""
        with np.errstate(all="ignore"):
            value, score, information = self.objective(self.centre + self.root @ position)
        information = self.root.T @ information @ self.root
        if self.is_penalised and _is_below(information, FLAT):
            value = -np.inf
        return Evaluation(value, self.root.T @ score, information)


class Point(NamedTuple):
    """A constrained maximum."""

    distance: float
    deviance: float
    slope: float  # of the deviance
    nuisance: Array
    drift: Array  # the slope of ``nuisance``
    faded: bool = False  # whether, under a penalty, the nuisance has lost much of its information


class _Visit(NamedTuple):
    """Where the surface was evaluated, and what was found there."""

    nuisance: Array
    evaluation: Evaluation


def highest(*points: Point | None) -> Point:
    """Of the points that were found, the one with the highest likelihood."""
    return min(filter(None, points), key=lambda point: point.deviance)


def _with_secant(evaluation: Evaluation, step: Array, last_score: Array) -> Evaluation:
    """The information leaves out the penalty's curvature. A BFGS update supplies it along the last step."""
    value, score, information = evaluation
    seen = last_score - score
    expected = information @ step
    if not step @ seen > 0:
        return evaluation
    update = np.outer(seen, seen) / (step @ seen) - np.outer(expected, expected) / (step @ expected)
    return Evaluation(value, score, information + update)


class Path:
    """The maxima under ``constraints @ position = gaps``, as those gaps are stretched."""

    def __init__(self, surface: Surface, constraints: Array, gaps: Array) -> None:
        sizes = np.linalg.norm(constraints, axis=1)
        left, singular, right = np.linalg.svd(constraints / sizes[:, None])
        rank = np.count_nonzero(singular > 1e-11 * singular[0])
        nearest = (gaps / sizes) @ left[:, :rank] / singular[:rank] @ right[:rank]
        self.length = float(np.linalg.norm(nearest))  # the distance at which the gaps are as given
        n_nuisance = len(right) - rank
        self.origin = Point(
            distance=0.0, deviance=0.0, slope=0.0, nuisance=np.zeros(n_nuisance), drift=np.zeros(n_nuisance)
        )
        self._surface = surface
        self._along = nearest / (self.length or 1)  # the unit vector that stretches the gaps
        self._across = right[rank:].T  # the directions that leave them as they are
        moves = surface.root @ self._across
        self._search = replace(surface.search, metric=moves.T @ surface.search.metric @ moves, most_halvings=12)
        self._rng = np.random.default_rng(0)

    def _maximised(self, nuisance: Array, distance: float) -> Point | None:
        """The maximum at a distance, searched for from these nuisance values. None if the search fails."""
        along = self._along
        across = self._across
        last: _Visit | None = None

        def objective(nuisance: Array, order: int = 2) -> Evaluation:
            nonlocal last
            found = self._surface(distance * along + across @ nuisance)
            restricted = Evaluation(found.value, across.T @ found.score, across.T @ found.information @ across)
            if np.isfinite(found.value):
                if last and self._surface.is_penalised:
                    restricted = _with_secant(restricted, nuisance - last.nuisance, across.T @ last.evaluation.score)
                last = _Visit(nuisance, found)
            return restricted

        search = replace(self._search, tolerance=max(_TOLERANCE * distance**2, self._search.tolerance))
        optimum = maximise(objective, nuisance, search)
        if last is None or not optimum.converged:
            return None
        _, score, information = last.evaluation
        coupling = across.T @ information @ along
        own = across.T @ information @ across
        # At a maximum over the nuisance, the profile's slope is the objective's own.
        slope = score @ along - coupling @ optimum.last_step
        deviance = max(2 * (self._surface.height - optimum.evaluation.value), 0.0)
        drift = -np.linalg.solve(own, coupling)
        return Point(
            distance=distance,
            deviance=deviance,
            slope=-2 * slope,
            nuisance=optimum.params,
            drift=drift,
            faded=self._surface.is_penalised and _is_below(own, _FADED),
        )

    def continued(self, start: Point, distance: float) -> Point | None:
        """The maximum to which another leads, or None if the search fails."""
        return self._maximised(start.nuisance + start.drift * (distance - start.distance), distance)

    def _maximum(self, start: Point, distance: float) -> Point | None:
        """`continued`, or a higher maximum from other starts where one start cannot be trusted."""
        point = self.continued(start, distance)
        if point is None or not point.faded or abs(distance - start.distance) < _NEAR * abs(distance):
            return point
        # The penalty is not concave, so with little information there can be several maxima. Under separation the
        # highest is often near a multiple of the estimate.
        estimate = np.linalg.solve(self._surface.root, self._surface.centre)
        size = len(point.nuisance)
        scattered = self._rng.normal(0, abs(distance) / np.sqrt(size), (_MORE_STARTS, size))
        multiple = estimate @ self._across * distance / (estimate @ self._along or np.inf)
        rivals = (self._maximised(nuisance, distance) for nuisance in (multiple, *(point.nuisance + scattered)))
        return highest(point, *rivals)

    def towards(self, distance: float, start: Point) -> Point:
        """The maximum at a distance. If the search fails or the information vanishes, the last one before that."""
        stride = distance - start.distance
        for _ in range(_MOST_STRIDES):
            if start.distance == distance:
                return start
            arrives = abs(stride) >= abs(distance - start.distance)
            target = distance if arrives else start.distance + stride
            point = self._maximum(start, target)
            if point is not None:
                start = point
                continue
            stride /= 2
            if abs(stride) < _SHORTEST_STRIDE * abs(start.distance):
                break
        return start

    def crossing(self, critical: float, furthest: float) -> float:
        """The distance at which the root of the deviance first reaches a critical value, on the way to ``furthest``.

        It is ``furthest`` if the profile stays below, and NaN if the search fails.
        """
        side = np.sign(furthest)
        inside, outside = self.origin, furthest
        distance = side * critical
        for _ in range(_MOST_STRIDES):
            distance = side * min(side * distance, side * furthest)
            point = self.towards(distance, inside)
            root = np.sqrt(point.deviance)
            if point is inside:
                break
            if root > critical:
                outside = point.distance
            elif point.distance == furthest:
                return furthest
            else:
                inside = point

            # Newton's step on the root of the deviance, which is nearly a straight line. It may at most double.
            step = (critical - root) * 2 * root / point.slope if side * point.slope > 0 else side * np.inf
            if abs(step) < _LAST_STEP * max(abs(point.distance), 1):
                return point.distance + step
            distance = side * min(side * (point.distance + step), 2 * abs(point.distance))
            if outside != furthest and not side * inside.distance < side * distance < side * outside:
                distance = (inside.distance + outside) / 2
        return np.nan

    def deviance(self) -> float:
        """The deviance at the gaps as given, or NaN if the search fails.

        Once probabilities are all but 0 or 1, it goes on in a straight line.
        """
        point = self.towards(self.length, self.origin)
        if point.distance != self.length and point.deviance < FAR:
            return np.nan
        return point.deviance + max(point.slope, 0) * (self.length - point.distance)
