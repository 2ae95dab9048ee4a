"""How utility coefficients are spread over people: not at all, in classes, or continuously."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.covariance import numerical_root
from logitchoice.exceptions import LogitChoiceError, listing, shown, warn
from logitchoice.likelihoods.draws import population_nodes
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.likelihoods.money import MoneyMetric
from logitchoice.likelihoods.tilting import quadrature, tilts
from logitchoice.postestimation.taste_summaries import (
    hermite_grid,
    taste_covariance,
    taste_summary,
    weighted_description,
)

QUANTILES = (0.05, 0.25, 0.75, 0.95)

_LOG_NODES = 17
_MEDIAN_WINDOW = 0.005  # The median's derivative is the mean derivative of the draws this close to it in rank.
_LOG_NODES_PER_DRAW = 10
_DRAWS_WITH_NODES = 2_000
_LOG_NODES_FOR_MEANS = 14
_NEGLIGIBLE = 0.02  # a dependence on what is undetermined, in standard errors


class Estimates(NamedTuple):
    """Some quantities, and the root of their covariance."""

    values: Array
    root: Array


@dataclass(frozen=True)
class Ratios:
    """``-(attribute' b) / (price' b)`` for each row of two (M, K) matrices."""

    attribute: Array
    price: Array

    def __call__(self, coefs: Array) -> Array:
        """(..., K) coefficients to (..., M)."""
        with np.errstate(all="ignore"):
            return -(coefs @ self.attribute.T) / (coefs @ self.price.T)

    def each(self) -> list["Ratios"]:
        """The rows, one at a time."""
        return [Ratios(self.attribute[[row]], self.price[[row]]) for row in range(len(self.price))]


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


def is_undetermined(values: Array, root: Array, count: int) -> Array:
    """Which estimates move along the last ``count`` columns of their root: directions that the data leave open."""
    if not count:
        return np.zeros(len(values), bool)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.linalg.norm(root[:, :-count], axis=1)
        moves = np.linalg.norm(root[:, -count:], axis=1)
    # The last term is the rounding in a quantity that is zero whatever the parameters.
    return ~(moves <= _NEGLIGIBLE * errors + 1e-9 * np.abs(values) + 1e-12) | np.isinf(values)


def typical_traits(data: Dataset) -> str:
    """In words, the traits at which random coefficients are described."""
    columns = data.design.parts["means"].columns
    values = ", ".join(f"{column.name} = {mean:.5g}" for column, mean in zip(columns, data.trait_centre, strict=True))
    return f"traits at the sample's means ({values})"


def _drawn_params(params: Array, root: Array, count: int, seed: int) -> Array:
    """(count, P) draws from the estimates' normal distribution."""
    shocks = np.random.default_rng(seed).standard_normal((count, root.shape[1]))
    return params + shocks @ root.T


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

    def typical_slopes(self, slopes: Array) -> Estimates:
        """``a' b`` for each row of a matrix, in each segment in turn. NaN where it has no estimate."""

        def of(params: Array) -> Array:
            return (self.coefs(params) @ slopes.T).T.reshape(-1)

        values = of(self.params)
        root = numerical_root(of, self.params, self.root)
        return Estimates(np.where(is_undetermined(values, root, self.n_undetermined), np.nan, values), root)

    def mean_slopes(self, slopes: Array) -> Estimates:
        """The mean of each ``a' b`` in each segment, whose people are all alike."""
        return self.typical_slopes(slopes)

    def typical_ratios(self, ratios: Ratios) -> Estimates:
        """NaN for a class that ignores the price, or whose slopes have no estimate."""
        top, of_top = self.typical_slopes(-ratios.attribute)
        bottom, of_bottom = self.typical_slopes(ratios.price)
        if not bottom.reshape(-1, len(self.shares)).any(axis=1).all():
            raise LogitChoiceError("The price coefficient is exactly zero, so willingness to pay is undefined.")
        bottom = np.where(bottom == 0, np.nan, bottom)
        values = top / bottom
        root = (of_top - values[:, None] * of_bottom) / bottom[:, None]
        return Estimates(values, np.where(np.isnan(values)[:, None], 0.0, root))

    def drawn_ratios(self, ratios: Ratios, count: int, seed: int) -> Array:
        """The typical ratios at each of some draws of the parameters."""
        params = _drawn_params(self.params, self.root, count, seed)
        drawn = ratios(self.coefs(params)).swapaxes(1, 2).reshape(count, -1)
        return np.where(np.isnan(self.typical_ratios(ratios).values), np.nan, drawn)

    def is_ratio_of_means(self, ratios: Ratios) -> bool:
        return True

    def require_ratio_of_means(self, ratios: Ratios) -> None:
        """Always so."""

    def near_zero(self, price: Array) -> str | None:
        """Why the reciprocal of ``price' b`` has no mean, if it has none."""
        ignoring = (self.coefs(self.params) @ price.T == 0).any(axis=1)
        if self.segments is None or not ignoring.any():
            return None
        return f"is zero in {listing(self.segments[ignoring])}"

    def describe(self, ratios: Ratios, quantiles: Sequence[float], price: Label) -> pd.DataFrame:
        """How the ratios are spread over the segments, by their shares."""
        values = self.typical_ratios(ratios).values.reshape(-1, len(self.shares)).T
        lacking = np.isnan(values)
        if not lacking.any():
            return pd.DataFrame({"mean": self.shares @ values, **weighted_description(values, self.shares, quantiles)})
        assert self.segments is not None
        warn(
            f"Willingness to pay has no mean: it has no value in {listing(self.segments[lacking.any(axis=1)])}. The "
            "quantiles are those of the other classes, and share_undefined is the share left out."
        )
        found = []
        for own, known in zip(values.T, ~lacking.T, strict=True):
            if known.any():
                shares = self.shares[known] / self.shares[known].sum()
                found.append(pd.DataFrame(weighted_description(own[known, None], shares, quantiles)))
            else:
                found.append(pd.DataFrame(index=[0]))
        return pd.concat(found, ignore_index=True).assign(share_undefined=self.shares @ lacking)


@dataclass(frozen=True)
class RandomTastes:
    """Coefficients that follow a mixing distribution. What is typical is the population's median.

    Under ``means`` they are those of the people who have the (Z,) ``traits``.
    """

    params: Array
    root: Array
    mixing: Mixing
    segments: None = None
    notes: Sequence[str] = ("Medians over the population; distribution() gives the rest.",)
    traits: Array | None = None

    @classmethod
    def of(cls, params: Array, root: Array, mixing: Mixing, data: Dataset) -> "RandomTastes":
        """Those of people whose traits, if any matter, are at the sample's means."""
        return cls(params, root, mixing, traits=data.trait_centre if mixing.shifts else None)

    def _moved(self, params: Array) -> Array:
        return params if self.traits is None else self.mixing.moved(params, self.traits)

    @property
    def _centre(self) -> Array:
        """The one node at which every shock is zero."""
        return np.zeros((self.mixing.dimensions, 1))

    def _coefs(self, params: Array, nodes: Array) -> Array:
        """(R, K): the coefficients at each of (Q, R) nodes."""
        return self.mixing.vectors(self.mixing.tastes_at(params, nodes, self.traits))[: self.mixing.n_coefs].T

    def margins(self, params: Array) -> tuple[Array, Array]:
        """Each random taste's ``m``, and its ``s``: the length of its row of spreads."""
        loadings = self.mixing.loadings(self._moved(params))[list(self.mixing.random)]
        return loadings[:, 0], np.linalg.norm(loadings[:, 1:], axis=1)

    def curves(self, params: Array, z: Array) -> Array:
        """(Q, len(z)): each random taste at these values of its own standard normal."""
        margins = zip(self.mixing.distributions, *self.margins(params), strict=True)
        return np.array([distribution.taste(m, s, z) for distribution, m, s in margins])

    def summaries(self, params: Array) -> Array:
        """(Q, ...): mean, standard deviation, median, `QUANTILES` and the share above zero."""
        margins = zip(self.mixing.distributions, *self.margins(params), strict=True)
        return np.array([taste_summary(distribution, m, s, [0.5, *QUANTILES]) for distribution, m, s in margins], float)

    def covariance(self, params: Array) -> Array:
        """(Q, Q): that of the random tastes."""
        spreads = self.mixing.loadings(params)[list(self.mixing.random), 1:]
        return taste_covariance(self.curves(params, hermite_grid().z), spreads)

    def typical_slopes(self, slopes: Array) -> Estimates:
        """``a' b`` for each row of a matrix, where every shock is zero."""

        def of(params: Array) -> Array:
            return slopes @ self._coefs(params, self._centre)[0]

        return Estimates(of(self.params), numerical_root(of, self.params, self.root))

    def _mean_coefs(self, params: Array) -> Array:
        """(K,): the population's mean coefficients."""
        mixing = self.mixing
        means = mixing.central_tastes(params)
        means[list(mixing.random)] = self.curves(params, hermite_grid().z) @ hermite_grid().weights
        coefs = mixing.vectors(means)
        if mixing.price in mixing.random:
            # The mean of scale times willingness to pay is the product of their means, plus their covariance.
            with_scale = self.covariance(params)[mixing.random.index(mixing.price)]
            coefs[list(mixing.random)] += with_scale * np.not_equal(mixing.random, mixing.price)
        return coefs[: mixing.n_coefs]

    def mean_slopes(self, slopes: Array) -> Estimates:
        """The mean of ``a' b`` over the population, for each row of a matrix."""
        root = numerical_root(self._mean_coefs, self.params, self.root)
        return Estimates(slopes @ self._mean_coefs(self.params), slopes @ root)

    def _median_gradient(self, ratio: Ratios, nodes: Array) -> Array:
        """(P,): the mean gradient of one ratio over the nodes at which it is near its median."""
        both = self.mixing.vector_jacobian(self.params, nodes, self.traits)
        coefs, jacobian = (part[:, : self.mixing.n_coefs] for part in both)
        slopes = -(ratio.attribute + ratio(coefs) * ratio.price) / (coefs @ ratio.price.T)
        return np.einsum("rk,rkp->p", slopes, jacobian) / len(coefs)

    def typical_ratios(self, ratios: Ratios) -> Estimates:
        """The medians over the population."""
        nodes = population_nodes(self.mixing.dimensions, _LOG_NODES, 0)
        coefs = self._coefs(self.params, nodes)
        middle = nodes.shape[1] // 2
        reach = int(_MEDIAN_WINDOW * nodes.shape[1])
        medians = []
        gradients = []
        for ratio in ratios.each():
            if self._has_central_median(ratio):
                values = ratio(self._coefs(self.params, self._centre))[:, 0]
                near = self._centre
            else:
                values = ratio(coefs)[:, 0]
                order = np.argpartition(values, [middle - reach, middle + reach])
                near = nodes[:, order[middle - reach : middle + reach]]
            medians.append(np.median(values))
            gradients.append(self._median_gradient(ratio, near))
        return Estimates(np.array(medians), np.array(gradients) @ self.root)

    def _random_in(self, slopes: Array) -> list[int]:
        """The random dimensions that some row of slopes depends on. A common scale cancels from every ratio."""
        return [q for q, k in enumerate(self.mixing.random) if slopes[:, k].any() and k != self.mixing.price]

    def is_ratio_of_means(self, ratios: Ratios) -> bool:
        """Whether the ratios are symmetric over people, so that their medians are at zero shocks."""
        links = (self.mixing.distributions[q].link for q in self._random_in(ratios.attribute))
        return not self._random_in(ratios.price) and not any(links)

    def _is_lognormal(self, slopes: Array) -> bool:
        """Whether one row of slopes gives a multiple of a lognormal taste, or something that is not random."""
        families = {self.mixing.families[q].removeprefix("neg_") for q in self._random_in(slopes)}
        return not families or (families == {"lognormal"} and np.count_nonzero(slopes) == 1)

    def _has_central_median(self, ratio: Ratios) -> bool:
        """Whether one ratio, or its logarithm, is symmetric over people, so that its median needs no simulation."""
        is_lognormal = self._is_lognormal(ratio.attribute) and self._is_lognormal(ratio.price)
        return is_lognormal or self.is_ratio_of_means(ratio)

    def drawn_ratios(self, ratios: Ratios, count: int, seed: int) -> Array:
        """The medians at each of some draws of the parameters. There are fewer draws where each needs many nodes."""
        is_central = np.array([self._has_central_median(ratio) for ratio in ratios.each()])
        if not is_central.all():
            count = min(count, _DRAWS_WITH_NODES)
        draws = _drawn_params(self.params, self.root, count, seed)

        def medians(nodes: Array) -> Array:
            return np.median([ratios(self._coefs(params, nodes)) for params in draws], axis=1)

        central = medians(self._centre)
        if is_central.all():
            return central
        return np.where(is_central, central, medians(population_nodes(self.mixing.dimensions, _LOG_NODES_PER_DRAW, 0)))

    def require_ratio_of_means(self, ratios: Ratios) -> None:
        if not self.is_ratio_of_means(ratios):
            raise LogitChoiceError(
                "Fieller's interval is for a ratio of two estimates, and this median is not one: the price coefficient "
                "is random, or an attribute's is skewed. Use ci='krinsky-robb' or ci='delta'."
            )

    def near_zero(self, price: Array, cancels_scale: bool = False) -> str | None:
        """Why the reciprocal of ``price' b`` has no mean, if it has none."""
        mixing = self.mixing
        means, spreads = self.margins(self.params)
        involved = [
            q for q, k in enumerate(mixing.random) if price[:, k].any() and not (cancels_scale and k == mixing.price)
        ]
        for q in involved:
            if not mixing.distributions[q].avoids_zero(means[q], spreads[q]):
                return f"is {mixing.families[q]}, and so comes arbitrarily close to zero for some people"
        # Random terms that keep their sign can still cancel against each other, or against a fixed one.
        extremes = np.hstack([6 * np.sign(population_nodes(mixing.dimensions, 8, 0)), self._centre])
        slopes = self._coefs(self.params, extremes) @ price.T
        if involved and (np.sign(slopes) != np.sign(slopes[-1])).any():
            return "changes sign over people"
        return None

    def describe(self, ratios: Ratios, quantiles: Sequence[float], price: Label) -> pd.DataFrame:
        """How the ratios are spread over the population."""
        values = ratios(self._coefs(self.params, population_nodes(self.mixing.dimensions, _LOG_NODES, 0)))
        found = weighted_description(values, np.full(len(values), 1 / len(values)), quantiles)
        reason = self.near_zero(ratios.price, cancels_scale=True)
        if reason:
            warn(
                f"Willingness to pay has no mean: the coefficient of {shown(price)} {reason}. Report quantiles, or use "
                "a neg_lognormal price coefficient or wtp_space=."
            )
            return pd.DataFrame(found)
        return pd.DataFrame({"mean": self._mean_ratios(ratios), **found})

    def _mean_ratios(self, ratios: Ratios) -> Array:
        """The means over the population, by nodes that reach the tail where the price coefficient is small."""
        divisors = np.flatnonzero(ratios.price.any(axis=0))
        nodes, weights = quadrature(tilts(self.mixing, self.params, divisors), _LOG_NODES_FOR_MEANS)
        return np.average(ratios(self._coefs(self.params, nodes)), axis=0, weights=weights)
