"""Mixing distributions. Each coefficient is ``link(m + s * shock(z))``, with ``z`` standard normal.

A function here returns its value and its first ``order`` derivatives.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from logitchoice._typing import Array

Curve = Callable[[Array, int], tuple[Array, ...]]


def normal_density(z: Array) -> Array:
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def _uniform(z: Array, order: int) -> tuple[Array, ...]:
    value = 2 * ndtr(z) - 1
    if order == 0:
        return (value,)
    return value, 2 * normal_density(z)


def _triangular(z: Array, order: int) -> tuple[Array, ...]:
    tail = np.sqrt(2 * ndtr(-np.abs(z)))
    value = np.copysign(1 - tail, z)
    if order == 0:
        return (value,)
    return value, normal_density(z) / np.maximum(tail, 1e-150)


def _exponential(index: Array, order: int) -> tuple[Array, ...]:
    # The cap keeps a wild trial step finite. Every derivative is the value itself.
    value = np.exp(np.minimum(index, 100.0))
    return (value,) * (order + 1)


def _negative_exponential(index: Array, order: int) -> tuple[Array, ...]:
    value = -_exponential(index, 0)[0]
    return (value,) * (order + 1)


def _positive_part(index: Array, order: int) -> tuple[Array, ...]:
    value = np.maximum(index, 0)
    slope = index > 0
    second_derivative = np.zeros(1)  # but for the kink, which the kernel adds
    return (value, slope, second_derivative)[: order + 1]


def _negated(index: Array, order: int) -> tuple[Array, ...]:
    return (-index, -np.ones(1), np.zeros(1))[: order + 1]


def _negated_positive_part(index: Array, order: int) -> tuple[Array, ...]:
    return tuple(0.0 - each for each in _positive_part(index, order))


@dataclass(frozen=True)
class Distribution:
    """One family of tastes.

    Attributes
    ----------
    shock, link
        None stands for the identity. A shock lies in [-1, 1].
    sign
        Nonzero where every coefficient has that sign and ``m`` is in logs.
    kink
        The slope to which that of the link jumps, from nothing, at zero. Zero where the link is smooth.
    """

    shock: Curve | None = None
    link: Curve | None = None
    sign: int = 0
    kink: int = 0

    @property
    def kinked(self) -> bool:
        return bool(self.kink)

    @property
    def side(self) -> int:
        """The sign of every coefficient that is not zero, or zero if they can have either."""
        return self.sign or self.kink

    def taste(self, mean: float, spread: float, z: Array) -> Array:
        """The coefficient at standard normal values, in which it is monotone."""
        shock = z
        if self.shock:
            shock = self.shock(z, 0)[0]
        index = mean + spread * shock
        if self.link:
            return self.link(index, 0)[0]
        return index

    def avoids_zero(self, mean: float, spread: float) -> bool:
        """Whether the reciprocal of the coefficient has a mean."""
        if self.sign or spread == 0:
            return bool(self.taste(mean, spread, np.zeros(1))[0])
        return self.shock is not None and abs(mean) > spread


DISTRIBUTIONS = {
    "normal": Distribution(),
    "lognormal": Distribution(link=_exponential, sign=1),
    "neg_lognormal": Distribution(link=_negative_exponential, sign=-1),
    "censored_normal": Distribution(link=_positive_part, kink=1),
    "neg_censored_normal": Distribution(link=_negated_positive_part, kink=-1),
    "uniform": Distribution(shock=_uniform),
    "triangular": Distribution(shock=_triangular),
}
# With what is left of those when their censoring is lifted, which users have no need to name.
ALL_DISTRIBUTIONS = DISTRIBUTIONS | {"neg_normal": Distribution(link=_negated)}
