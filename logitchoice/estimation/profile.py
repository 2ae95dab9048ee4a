"""The profile of a penalised likelihood: its maximum under linear constraints.

Positions are measured from the estimate along the columns of its root, so in the model's own standard errors. The
deviance is twice the fall from the maximum. Were the likelihood quadratic, it would be the squared distance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.newton import Search, cholesky, maximise
from logitchoice.estimation.search import FLAT
from logitchoice.exceptions import LogitChoiceError
from logitchoice.likelihoods.kernel import Evaluation

_TOLERANCE = 1e-8  # the Newton decrement at which to stop, as a share of the squared distance
_SHORTEST_STRIDE = 0.05  # as a share of the distance covered
_MOST_STRIDES = 100
_FAR = -np.log(FLAT) / 2  # Where the information is about to vanish, the penalty alone gives twice this deviance.


@dataclass(frozen=True)
class Surface:
    """An objective around its maximum. The rest is in the objective's own coordinates."""

    objective: Callable[[Array], Evaluation]
    centre: Array
    root: Array
    search: Search

    @cached_property
    def _height(self) -> float:
        return self.objective(self.centre).value

    def __call__(self, position: Array) -> Evaluation:
        """The value is from the maximum, and is minus infinity where rounding would swamp the information."""
        with np.errstate(all="ignore"):
            value, score, information = self.objective(self.centre + self.root @ position)
        information = self.root.T @ information @ self.root
        if cholesky(information - FLAT * np.eye(len(score))) is None:
            value = -np.inf
        return Evaluation(value, self.root.T @ score, information)


class Point(NamedTuple):
    """A constrained maximum."""

    distance: float
    deviance: float
    slope: float  # of the deviance
    nuisance: Array
    drift: Array  # the slope of ``nuisance``


class Path:
    """The maxima under ``constraints @ position = gaps``, as those gaps are stretched."""

    def __init__(self, surface: Surface, constraints: Array, gaps: Array) -> None:
        sizes = np.linalg.norm(constraints, axis=1)
        left, singular, right = np.linalg.svd(constraints / sizes[:, None])
        rank = np.count_nonzero(singular > 1e-11 * singular[0])
        nearest = (gaps / sizes) @ left[:, :rank] / singular[:rank] @ right[:rank]
        self.length = float(np.linalg.norm(nearest))  # the distance at which the gaps are as given
        self.origin = Point(0.0, 0.0, 0.0, *np.zeros((2, len(right) - rank)))
        self._surface, self._along, self._across = surface, nearest / (self.length or 1), right[rank:].T
        moves = surface.root @ self._across
        self._search = replace(surface.search, metric=moves.T @ surface.search.metric @ moves, most_halvings=12)

    def _maximum(self, start: Point, distance: float) -> Point | None:
        along, across, evaluations = self._along, self._across, []

        def objective(nuisance: Array) -> Evaluation:
            evaluations[:] = [found := self._surface(distance * along + across @ nuisance)]
            return Evaluation(found.value, across.T @ found.score, across.T @ found.information @ across)

        search = replace(self._search, tolerance=max(_TOLERANCE * distance**2, self._search.tolerance))
        optimum = maximise(objective, start.nuisance + start.drift * (distance - start.distance), search)
        if not optimum.converged:
            return None
        (last,) = evaluations
        coupling = across.T @ last.information @ along
        # At a maximum over the nuisance, the profile's slope is the objective's own.
        slope = last.score @ along - coupling @ optimum.last_step
        drift = -np.linalg.solve(optimum.evaluation.information, coupling)
        deviance = 2 * (self._surface._height - optimum.evaluation.value)
        return Point(distance, max(deviance, 0.0), -2 * slope, optimum.params, drift)

    def towards(self, distance: float, start: Point) -> Point:
        """The maximum at a distance. If the information vanishes on the way, the last one before that."""
        stride = distance - start.distance
        for _ in range(_MOST_STRIDES):
            if start.distance == distance or abs(stride) == 0:
                return start
            arrives = abs(stride) >= abs(distance - start.distance)
            if point := self._maximum(start, distance if arrives else start.distance + stride):
                start = point
            elif abs(stride := stride / 2) < _SHORTEST_STRIDE * abs(start.distance):
                break
        if start.deviance < _FAR:
            raise LogitChoiceError(
                "The penalised likelihood could not be maximised under a constraint, so it has no profile. Drop or "
                "coarsen the terms with the fewest cases; or for Wald's intervals use conf_int(method='wald')."
            )
        return start

    def deviance(self) -> float:
        """The deviance at the gaps as given. Once probabilities are all but 0 or 1, it goes on in a straight line."""
        point = self.towards(self.length, self.origin)
        return point.deviance + max(point.slope, 0) * (self.length - point.distance)
