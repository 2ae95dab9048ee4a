"""How utility coefficients are spread over people: not at all, in classes, or continuously."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from logitchoice._typing import Array
from logitchoice.estimation.covariance import numerical_root
from logitchoice.exceptions import LogitChoiceError, listing, shown, warn
from logitchoice.likelihoods.distributions import normal_density
from logitchoice.likelihoods.draws import population_nodes
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.likelihoods.money import MoneyMetric
from logitchoice.likelihoods.tilting import quadrature, tilts

QUANTILES = (0.05, 0.25, 0.75, 0.95)

_LOG_NODES = 17
_MEDIAN_WINDOW = 0.005  # The median's derivative is the mean derivative of the draws this close to it in rank.
_LOG_NODES_PER_DRAW = 10
_DRAWS_WITH_NODES = 2_000
_LOG_NODES_FOR_MEANS = 14
_NEGLIGIBLE = 0.02  # a dependence on what is undetermined, in standard errors


@dataclass(frozen=True)
class Ratios:
    """``-(attribute' b) / (price' b)`` for each row of two (M, K) matrices."""

    attribute: Array
    price: Array

    def __call__(self, coefs: Array) -> Array:
        """(..., K) coefficients to (..., M)."""
        with np.errstate(all="ignore"):
            return -(coefs @ self.attribute.T) / (coefs @ self.price.T)


@dataclass(frozen=True)
class SegmentCoefficients:
    """From (..., P) parameters to each class's coefficients, (..., classes, K)."""

    places: Array
    price: int | None = None  # in willingness-to-pay space

    def __call__(self, params: Array) -> Array:
        tastes = params[..., self.places]
        if self.price is None:
            return tastes
        return MoneyMetric(self.price, self.places.shape[1]).vectors(tastes.T).T


def quantile_name(quantile: float) -> str:
    return "median" if quantile == 0.5 else f"{100 * quantile:g}%"


def is_undetermined(values: Array, root: Array, count: int) -> Array:
    """Which estimates move along the last ``count`` columns of their root: directions that the data leave open."""
    if not count:
        return np.zeros(len(values), bool)
    with np.errstate(over="ignore", invalid="ignore"):
        errors, moves = (np.linalg.norm(part, axis=1) for part in (root[:, :-count], root[:, -count:]))
    # The last term is the rounding in a quantity that is zero whatever the parameters.
    return ~(moves <= _NEGLIGIBLE * errors + 1e-9 * np.abs(values) + 1e-12) | np.isinf(values)


def _description(values: Array, weights: Array, quantiles: Sequence[float]) -> dict[str, Array]:
    """Of (R, M) values."""
    order = np.argsort(values, axis=0)
    ranked, cumulative = np.take_along_axis(values, order, 0), np.cumsum(weights[order], axis=0)
    columns = np.arange(values.shape[1])
    found = {
        quantile_name(q): ranked[(cumulative < q).sum(axis=0).clip(max=len(values) - 1), columns] for q in quantiles
    }
    return {**found, "share_above_zero": weights @ (values > 0)}


@dataclass(frozen=True)
class SegmentTastes:
    """A few coefficient vectors: one for everybody, or one for each class."""

    params: Array
    root: Array
    coefs: Callable[[Array], Array]  # (..., P) to (..., segments, K)
    shares: Array
    segments: pd.Index | None = None
    notes: Sequence[str] = ()
    n_undetermined: int = 0  # See `is_undetermined`.

    def _delta(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        def flat(params: Array) -> Array:
            return function(self.coefs(params)).T.reshape(-1)

        return flat(self.params), numerical_root(flat, self.params, self.root)

    def typical_slopes(self, slopes: Array) -> tuple[Array, Array]:
        """``a' b`` for each row of a matrix, and the root of their covariance. NaN where it has no estimate."""
        values, root = self._delta(lambda coefs: coefs @ slopes.T)
        return np.where(is_undetermined(values, root, self.n_undetermined), np.nan, values), root

    def typical_ratios(self, ratios: Ratios) -> tuple[Array, Array]:
        """NaN for a class that ignores the price, or whose slopes have no estimate."""
        (top, of_top), (bottom, of_bottom) = self.typical_slopes(-ratios.attribute), self.typical_slopes(ratios.price)
        if not bottom.reshape(-1, len(self.shares)).any(axis=1).all():
            raise LogitChoiceError("The price coefficient is exactly zero, so willingness to pay is undefined.")
        bottom = np.where(bottom == 0, np.nan, bottom)
        values = top / bottom
        root = (of_top - values[:, None] * of_bottom) / bottom[:, None]
        return values, np.where(np.isnan(values)[:, None], 0.0, root)

    def drawn_ratios(self, ratios: Ratios, count: int, seed: int) -> Array:
        params = self.params + np.random.default_rng(seed).standard_normal((count, self.root.shape[1])) @ self.root.T
        drawn = ratios(self.coefs(params)).swapaxes(1, 2).reshape(count, -1)
        return np.where(np.isnan(self.typical_ratios(ratios)[0]), np.nan, drawn)

    def require_ratio_of_means(self, ratios: Ratios) -> None:
        """Always so."""

    def near_zero(self, price: Array) -> str | None:
        """Why the reciprocal of ``price' b`` has no mean, if it has none."""
        ignoring = (self.coefs(self.params) @ price.T == 0).any(axis=1)
        if self.segments is None or not ignoring.any():
            return None
        return f"is zero in {listing(self.segments[ignoring])}"

    def describe(self, ratios: Ratios, quantiles: Sequence[float], price: Any) -> pd.DataFrame:
        values = self.typical_ratios(ratios)[0].reshape(-1, len(self.shares)).T
        lacking = np.isnan(values)
        if not lacking.any():
            return pd.DataFrame({"mean": self.shares @ values, **_description(values, self.shares, quantiles)})
        assert self.segments is not None
        warn(
            f"Willingness to pay has no mean: it has no value in {listing(self.segments[lacking.any(axis=1)])}. The "
            "quantiles are those of the other classes, and share_undefined is the share left out."
        )
        found = [
            pd.DataFrame(_description(own[~out, None], self.shares[~out] / self.shares[~out].sum(), quantiles))
            if not out.all()
            else pd.DataFrame(index=[0])
            for own, out in zip(values.T, lacking.T, strict=True)
        ]
        return pd.concat(found, ignore_index=True).assign(share_undefined=self.shares @ lacking)


@cache
def _hermite_grid() -> tuple[Array, Array, Array]:
    """A fine grid of standard normal values, its weights, and the orthonormal Hermite polynomials from degree one."""
    grid = np.linspace(-20, 20, 8001)
    weights = normal_density(grid) * (grid[1] - grid[0])
    polynomials = [np.ones_like(grid), grid]
    for degree in range(1, 80):
        polynomials.append((grid * polynomials[-1] - np.sqrt(degree) * polynomials[-2]) / np.sqrt(degree + 1))
    return grid, weights, np.array(polynomials[1:]) * weights


@dataclass(frozen=True)
class RandomTastes:
    """Coefficients that follow a mixing distribution. What is typical is the population's median."""

    params: Array
    root: Array
    mixing: Mixing
    segments: None = None
    notes: Sequence[str] = ("Medians over the population; distribution() gives the rest.",)

    def _coefs(self, params: Array, nodes: Array) -> Array:
        return self.mixing.vectors(self.mixing.tastes_at(params, nodes))[: self.mixing.n_coefs].T

    def margins(self, params: Array) -> tuple[Array, Array]:
        """Each random taste's ``m``, and its ``s``: the length of its row of spreads."""
        loadings = self.mixing.loadings(params)[list(self.mixing.random)]
        return loadings[:, 0], np.linalg.norm(loadings[:, 1:], axis=1)

    def curves(self, params: Array, z: Array) -> Array:
        """(Q, len(z)): each random taste at these values of its own standard normal."""
        return np.array(
            [d.taste(m, s, z) for d, m, s in zip(self.mixing.distributions, *self.margins(params), strict=True)]
        )

    def summaries(self, params: Array) -> Array:
        """(Q, ...): mean, standard deviation, median, `QUANTILES` and the share above zero."""
        grid, weights, _ = _hermite_grid()
        curves, rows = self.curves(params, grid), []
        for distribution, curve, m, s in zip(self.mixing.distributions, curves, *self.margins(params), strict=True):
            mean = curve @ weights
            quantiles = distribution.taste(m, s, ndtri([0.5, *QUANTILES]) * (distribution.sign or 1))
            shocks = distribution.shock(grid, 0)[0] if distribution.shock else grid
            above = (
                distribution.sign > 0 if distribution.sign else ndtr(-np.interp(-m / s, shocks, grid)) if s else m > 0
            )
            rows.append([mean, np.sqrt((curve - mean) ** 2 @ weights) if s else 0.0, *quantiles, above])
        return np.array(rows, float)

    def covariance(self, params: Array) -> Array:
        """Of the random tastes, by Mehler's expansion in the correlation of the normals behind them."""
        grid, weights, polynomials = _hermite_grid()
        curves, spreads = self.curves(params, grid), self.mixing.loadings(params)[list(self.mixing.random), 1:]
        curves -= (curves @ weights)[:, None]
        lengths = self.margins(params)[1]
        directions = spreads / lengths.clip(1e-300)[:, None]
        terms = curves @ polynomials.T
        powers = (directions @ directions.T)[:, :, None] ** np.arange(1, len(polynomials) + 1)
        covariance = np.einsum("ad,bd,abd->ab", terms, terms, powers)
        np.fill_diagonal(covariance, curves**2 @ weights * (lengths > 0))
        return covariance

    def typical_slopes(self, slopes: Array) -> tuple[Array, Array]:
        def of(params: Array) -> Array:
            return slopes @ self._coefs(params, np.zeros((self.mixing.dimensions, 1)))[0]

        return of(self.params), numerical_root(of, self.params, self.root)

    def typical_ratios(self, ratios: Ratios) -> tuple[Array, Array]:
        nodes = population_nodes(self.mixing.dimensions, _LOG_NODES, 0)
        values, reach = ratios(self._coefs(self.params, nodes)), int(_MEDIAN_WINDOW * nodes.shape[1])
        middle = nodes.shape[1] // 2
        near = np.argpartition(values, [middle - reach, middle + reach], axis=0)[middle - reach : middle + reach]
        roots = []
        for row, draws in enumerate(near.T):
            one, around = Ratios(ratios.attribute[[row]], ratios.price[[row]]), nodes[:, draws]
            around = np.hstack([around, -around]) if self._is_symmetric(one) else around
            coefs, jacobian = (
                part[:, : self.mixing.n_coefs] for part in self.mixing.vector_jacobian(self.params, around)
            )
            slopes = -(one.attribute + one(coefs) * one.price) / (coefs @ one.price.T)
            roots.append(np.einsum("rk,rkp->p", slopes, jacobian) / len(coefs) @ self.root)
        return np.median(values, axis=0), np.array(roots)

    def _random_in(self, slopes: Array) -> list[int]:
        """The random dimensions that some row of slopes depends on. A common scale cancels from every ratio."""
        return [q for q, k in enumerate(self.mixing.random) if slopes[:, k].any() and k != self.mixing.price]

    def _is_symmetric(self, ratios: Ratios) -> bool:
        links = (self.mixing.distributions[q].link for q in self._random_in(ratios.attribute))
        return not self._random_in(ratios.price) and not any(links)

    def drawn_ratios(self, ratios: Ratios, count: int, seed: int) -> Array:
        symmetric = self._is_symmetric(ratios)
        count = count if symmetric else min(count, _DRAWS_WITH_NODES)
        nodes = (
            np.zeros((self.mixing.dimensions, 1))
            if symmetric
            else population_nodes(self.mixing.dimensions, _LOG_NODES_PER_DRAW, 0)
        )
        draws = self.params + np.random.default_rng(seed).standard_normal((count, self.root.shape[1])) @ self.root.T
        return np.median([ratios(self._coefs(params, nodes)) for params in draws], axis=1)

    def require_ratio_of_means(self, ratios: Ratios) -> None:
        if not self._is_symmetric(ratios):
            raise LogitChoiceError(
                "Fieller's interval is for a ratio of two estimates, and this median is not one: the price coefficient "
                "is random, or an attribute's is skewed. Use ci='krinsky-robb' or ci='delta'."
            )

    def near_zero(self, price: Array, cancels_scale: bool = False) -> str | None:
        """Why the reciprocal of ``price' b`` has no mean, if it has none."""
        mixing, (means, spreads) = self.mixing, self.margins(self.params)
        involved = [
            q for q, k in enumerate(mixing.random) if price[:, k].any() and not (cancels_scale and k == mixing.price)
        ]
        for q in involved:
            if not mixing.distributions[q].avoids_zero(means[q], spreads[q]):
                return f"is {mixing.families[q]}, and so comes arbitrarily close to zero for some people"
        # Random terms that keep their sign can still cancel against each other, or against a fixed one.
        extremes = np.hstack([6 * np.sign(population_nodes(mixing.dimensions, 8, 0)), np.zeros((mixing.dimensions, 1))])
        slopes = self._coefs(self.params, extremes) @ price.T
        if involved and (np.sign(slopes) != np.sign(slopes[-1])).any():
            return "changes sign over people"
        return None

    def describe(self, ratios: Ratios, quantiles: Sequence[float], price: Any) -> pd.DataFrame:
        values = ratios(self._coefs(self.params, population_nodes(self.mixing.dimensions, _LOG_NODES, 0)))
        found = _description(values, np.full(len(values), 1 / len(values)), quantiles)
        if reason := self.near_zero(ratios.price, cancels_scale=True):
            warn(
                f"Willingness to pay has no mean: the coefficient of {shown(price)} {reason}. Report quantiles, or use "
                "a neg_lognormal price coefficient or wtp_space=."
            )
            return pd.DataFrame(found)
        return pd.DataFrame({"mean": self._mean_ratios(ratios), **found})

    def _mean_ratios(self, ratios: Ratios) -> Array:
        divisors = np.flatnonzero(ratios.price.any(axis=0))
        nodes, weights = quadrature(tilts(self.mixing, self.params, divisors), _LOG_NODES_FOR_MEANS)
        return np.average(ratios(self._coefs(self.params, nodes)), axis=0, weights=weights)
