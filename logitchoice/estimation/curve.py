"""A profile's deviance as a curve through a few knots, which needs no rows once it is traced."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.interpolate import CubicHermiteSpline, KroghInterpolator

from logitchoice._typing import Array
from logitchoice.estimation.profile import FAR, Path, Point, highest

_ACCURACY = 1e-4  # of the deviance between knots, as a share of it
_NARROWEST = 0.02  # gap between knots, as a share of their distance or of one standard error
_OVERSHOOT = 1.1  # so that one knot on each side will do where the likelihood is nearly quadratic


@dataclass(frozen=True)
class Curve:
    """Cubic pieces. ``knots`` has rows of distance, deviance and slope, by rising distance."""

    knots: Array

    @cached_property
    def _spline(self) -> CubicHermiteSpline:
        return CubicHermiteSpline(*self.knots.T, extrapolate=False)

    def deviance(self, distance: float) -> float:
        """NaN beyond the knots."""
        if len(self.knots) <= 1:
            return np.nan
        return float(np.maximum(self._spline(distance), 0))

    def _limit(self, deviance: float, side: int) -> float:
        """The furthest distance at which the curve has this deviance: below for a side of -1, and above for 1."""
        distance, reached, slope = self.knots[0 if side < 0 else -1]
        if deviance < reached:
            crossings = self._spline.solve(deviance)
            return side * np.max(side * crossings, initial=0)
        if reached < FAR:  # The search failed there.
            return np.nan
        # Past the last knot, keep its curvature. That is right for a parabola, and for the straight tail of a logit.
        rise = deviance - reached
        curvature = max(self._spline(distance, 2), 0)
        steepness = side * slope + np.sqrt(slope**2 + 2 * curvature * rise)
        if steepness > 0:
            return distance + side * (2 * rise / steepness)
        return side * np.inf

    def limits(self, deviance: float) -> Array:
        """The furthest distances, below and above, at which the curve has this deviance."""
        return np.array([self._limit(deviance, side) for side in (-1, 1)])


def _knots(points: list[Point]) -> Array:
    return np.array([(point.distance, point.deviance, point.slope) for point in points])


def _outwards(path: Path, reach: float, side: int) -> list[Point]:
    """Points on one side, from Wald's limit on, until the deviance is ``reach**2``."""
    points = [path.origin]
    distance = side * reach * _OVERSHOOT
    while True:
        point = path.towards(distance, points[-1])
        if point is points[-1]:  # The search got no further.
            break
        points.append(point)
        if point.deviance >= reach**2 or point.distance != distance:
            break
        lacking = (reach * _OVERSHOOT) ** 2 - point.deviance
        distance += side * lacking / max(side * point.slope, lacking / abs(distance))  # Along the tangent, or double.
    return points[1:]


def _hermite(knots: Array) -> KroghInterpolator:
    """The one polynomial with these deviances and slopes. A distance that is given twice takes a slope."""
    return KroghInterpolator(knots[:, 0].repeat(2), knots[:, 1:].ravel())


def _is_rough(knots: Array, gap: int, reach: float) -> bool:
    """Whether the cubic after this knot differs from the polynomial that its neighbours shape too."""
    ends = knots[gap : gap + 2]
    around = knots[max(gap - 1, 0) : gap + 3]
    middle = ends[:, 0].mean()
    width = np.ptp(ends[:, 0])
    if ends[:, 1].min() >= reach**2 or width < _NARROWEST * max(abs(middle), 1):
        return False
    cubic = _hermite(ends)(middle)
    finer = _hermite(around)(middle)
    return abs(cubic - finer) > _ACCURACY * abs(cubic)


def _refine(path: Path, points: list[Point], reach: float) -> None:
    """Halve the gaps until none is rough."""
    gap = 0
    while gap < len(points) - 1:
        if _is_rough(_knots(points), gap, reach):
            inner, outer = sorted(points[gap : gap + 2], key=lambda point: abs(point.distance))
            point = path.towards((inner.distance + outer.distance) / 2, inner)
            if point is not inner:
                points.insert(gap + 1, point)
                continue
        gap += 1


def _sweep(path: Path, points: list[Point]) -> None:
    """Where there can be several maxima, offer each point its neighbours', so that one lucky start serves them all."""
    pairs = [*pairwise(range(len(points))), *pairwise(reversed(range(len(points))))]
    for source, target in pairs:
        if points[source].faded and points[target].distance:
            points[target] = highest(points[target], path.continued(points[source], points[target].distance))


def trace(path: Path, reach: float) -> Curve:
    """The curve out to where the root of the deviance is ``reach``, with knots only where it needs them."""
    points = [*reversed(_outwards(path, reach, -1)), path.origin, *_outwards(path, reach, 1)]
    _refine(path, points, reach)
    _sweep(path, points)
    _refine(path, points, reach)
    return Curve(_knots(points))
