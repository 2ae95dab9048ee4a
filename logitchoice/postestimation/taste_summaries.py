"""Moments and quantiles of tastes: over weighted points, or over the normal behind a random coefficient."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from logitchoice._typing import Array
from logitchoice.likelihoods.distributions import Distribution, normal_density


def quantile_name(quantile: float) -> str:
    return "median" if quantile == 0.5 else f"{100 * quantile:g}%"


def weighted_description(values: Array, weights: Array, quantiles: Sequence[float]) -> dict[str, Array]:
    """The quantiles and the share above zero of each column of (R, M) values, whose rows' weights add up to one."""
    order = np.argsort(values, axis=0)
    ranked = np.take_along_axis(values, order, 0)
    cumulative = np.cumsum(weights[order], axis=0)
    columns = np.arange(values.shape[1])
    found = {}
    for quantile in quantiles:
        ranks = (cumulative < quantile).sum(axis=0).clip(max=len(values) - 1)
        found[quantile_name(quantile)] = ranked[ranks, columns]
    found["share_above_zero"] = weights @ (values > 0)
    return found


class HermiteGrid(NamedTuple):
    """For integrals over one standard normal."""

    z: Array  # a fine grid of its values
    weights: Array
    polynomials: Array  # the orthonormal Hermite polynomials from degree one, times the weights


@cache
def hermite_grid() -> HermiteGrid:
    z = np.linspace(-20, 20, 8001)
    weights = normal_density(z) * (z[1] - z[0])
    polynomials = [np.ones_like(z), z]
    for degree in range(1, 80):
        polynomials.append((z * polynomials[-1] - np.sqrt(degree) * polynomials[-2]) / np.sqrt(degree + 1))
    return HermiteGrid(z, weights, np.array(polynomials[1:]) * weights)


def _share_above_zero(distribution: Distribution, m: float, s: float) -> float:
    if distribution.sign or distribution.side < 0:
        return distribution.side > 0
    if not s:
        return m > 0
    z = hermite_grid().z
    shocks = distribution.shock(z, 0)[0] if distribution.shock else z
    return ndtr(-np.interp(-m / s, shocks, z))


def taste_summary(distribution: Distribution, m: float, s: float, levels: Sequence[float]) -> list[float]:
    """One random taste's mean, standard deviation, quantiles at these levels, and share above zero."""
    z, weights, _ = hermite_grid()
    curve = distribution.taste(m, s, z)
    mean = float(curve @ weights)
    deviation = float(np.sqrt((curve - mean) ** 2 @ weights)) if s else 0.0
    # A taste that is never positive falls as its normal rises.
    quantiles = distribution.taste(m, s, ndtri(levels) * (distribution.side or 1))
    return [mean, deviation, *quantiles, _share_above_zero(distribution, m, s)]


def taste_covariance(curves: Array, spreads: Array) -> Array:
    """The covariance of random tastes, by Mehler's expansion in the correlation of the normals behind them.

    ``curves`` has each taste's values on `hermite_grid`, and ``spreads`` its loadings on the independent normals.
    """
    _, weights, polynomials = hermite_grid()
    centred = curves - (curves @ weights)[:, None]
    lengths = np.linalg.norm(spreads, axis=1)
    directions = spreads / lengths.clip(1e-300)[:, None]
    correlations = directions @ directions.T
    terms = centred @ polynomials.T
    powers = correlations[:, :, None] ** np.arange(1, len(polynomials) + 1)
    covariance = np.einsum("ad,bd,abd->ab", terms, terms, powers)
    np.fill_diagonal(covariance, centred**2 @ weights * (lengths > 0))
    return covariance
