"""The results of a logit with random coefficients."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.estimation.covariance import numerical_root
from logitchoice.parallel import thread_map
from logitchoice.postestimation.derived import DerivedFrame
from logitchoice.postestimation.inference import critical_value, proportion_interval
from logitchoice.postestimation.tastes import QUANTILES, RandomTastes, quantile_name
from logitchoice.report import numbers
from logitchoice.results.heterogeneous import HeterogeneousResults
from logitchoice.results.summary import Facts

if TYPE_CHECKING:
    from logitchoice.models.mixed import MixedLogit

_CHORD = 1.959964  # in standard errors
_NUDGE = 1e-5


def _summary_interval(values: Array, errors: Array, is_share: Array, df: float, alpha: float) -> tuple[Array, Array]:
    """Symmetric, but for the shares of people, whose limits stay inside [0, 1]."""
    reach = critical_value(alpha, df) * errors
    lower, upper = proportion_interval(values, errors, alpha, df)
    return np.where(is_share, lower, values - reach), np.where(is_share, upper, values + reach)


class MixedResults(HeterogeneousResults):
    """`ChoiceResults`, and what describes random coefficients."""

    model: "MixedLogit"

    @property
    def draws(self) -> int:
        """The number of draws per unit."""
        return self._solution.extras["draws"]

    @property
    def simulation_error(self) -> pd.Series:
        """How far each estimate is likely to lie from that of the exactly integrated likelihood, in its own units."""
        return self._series(self._solution.extras["simulation_error"].copy())

    @property
    def llf_simulation_error(self) -> float:
        """The same for the log-likelihood."""
        return self._solution.extras["llf_simulation_error"]

    @property
    def _tastes(self) -> RandomTastes:
        return RandomTastes(self._solution.params, self._root, self.model._mixing)

    def _more_facts(self) -> tuple[Facts, Facts]:
        ratios = (self.simulation_error / self.bse).dropna()
        worst = f"{ratios.max():.3f} SE ({ratios.idxmax()})" if len(ratios) else "n/a"
        left = [("Draws per unit:", f"{self.draws:,} {self.model.draw_type}"), ("Worst simulation error:", worst)]
        return left, [("Log-lik. simulation error:", numbers.significant(self.llf_simulation_error, 2) or "n/a")]

    def _delta_root(self, function: Callable[[Array], Array]) -> Array:
        """The delta method for a function of the spreads that is blind to their sign, and so has no slope at zero.

        A spread at zero gets the slope to its right. Where that vanishes too, as a variance's does, it gets the slope
        of the chord to its upper 95% limit, so that the function's interval ends where the spread's does.
        """
        mixing, params = self.model._mixing, self._solution.params
        errors = np.linalg.norm(self._root, axis=1)
        at_zero = (np.arange(len(params)) >= mixing.size) & (params == 0) & (errors > 0)
        root = numerical_root(function, params, self._root * ~at_zero[:, None])
        for dimension in range(mixing.dimensions):
            # The chords of a column follow on from each other, since a covariance needs two of its entries to move.
            start = params
            for position in (position for position in mixing.column(dimension) if at_zero[position]):
                reach = _CHORD * errors[position]
                step = reach * (np.arange(len(params)) == position)
                tangent = (function(params + _NUDGE * step) - function(params)) / (_NUDGE * reach)
                chord = (function(start + step) - function(start)) / reach
                has_tangent = (np.abs(chord) / 100 < np.abs(tangent)) & (np.abs(tangent) < np.abs(chord) * 100)
                root += np.outer(np.where(has_tangent, tangent, chord), self._root[position])
                start = start + step
        return root

    def _described(
        self, title: str, function: Callable[[Array], Array], columns: list[str] | None = None
    ) -> DerivedFrame:
        order, params = self.model._random_order, self._solution.params
        names = pd.Index([self._names[self.model._mixing.random[dimension]] for dimension in order])

        def flat(params: Array) -> Array:
            table = function(params)[order]
            return (table if columns else table[:, order]).reshape(-1)

        root = self._delta_root(flat)
        root[np.linalg.norm(root, axis=1) < 1e-10 * np.abs(flat(params))] = 0
        return DerivedFrame.of(self._derived(title, flat(params), root, names, pd.Index(columns) if columns else names))

    def random_summary(self) -> DerivedFrame:
        """The mean, standard deviation, median, quantiles and share above zero of each random coefficient.

        The DataFrame also has ``bse``, ``conf_int()`` and ``summary()``.
        """
        columns = ["mean", "sd", "median", *map(quantile_name, QUANTILES), "share_above_zero"]
        found = self._described("Random coefficients", self._tastes.summaries, columns)._derived
        is_share = np.tile(np.array(columns) == "share_above_zero", len(found.rows))
        interval = partial(_summary_interval, found.values, found._errors, is_share, found.df)
        return DerivedFrame.of(replace(found, interval=interval))

    def random_cov(self) -> DerivedFrame:
        """The covariance of the random coefficients themselves, with ``bse``."""
        return self._described("Covariance of the random coefficients", self._tastes.covariance)

    def random_corr(self) -> DerivedFrame:
        """Their correlation, with ``bse``. It is NaN where it is estimated, but one of the two does not vary."""
        tastes, mixing = self._tastes, self.model._mixing
        shocks = mixing.loadings(self.model._free | (self._solution.params != 0))[list(mixing.random), 1:]
        related = shocks @ shocks.T > 0

        def correlation(params: Array) -> Array:
            covariance = tastes.covariance(params)
            spreads = np.sqrt(np.diag(covariance))
            spreads[spreads == 0] = np.nan
            correlations = np.where(related, covariance / np.outer(spreads, spreads), 0.0)
            return np.where(np.eye(len(spreads)), 1.0, correlations)

        return self._described("Correlation of the random coefficients", correlation)

    def _posteriors(self, units: Array) -> Iterable[tuple[int, Array, Array]]:
        kernel, blocks = self.model._posterior_nodes(self._solution)
        for block in blocks:
            for unit in np.flatnonzero(np.isin(block.panel.ranks, units)):
                coefs, weights = kernel.posterior_nodes(block[unit : unit + 1], self._solution.params)
                yield block.panel.ranks[unit], coefs[:, 0].T, weights[0]

    def _individual_moments(self) -> tuple[list[str], Array, Array]:
        (kernel, blocks), params = self.model._posterior_nodes(self._solution), self._solution.params
        random = [self.model._mixing.random[dimension] for dimension in self.model._random_order]

        def moments(nodes: Array, tastes: Array) -> Array:
            return np.concatenate([tastes[random], tastes[random] ** 2])

        found = np.concatenate(list(thread_map(lambda block: kernel.posterior_means(block, params, moments), blocks)))
        found = found[np.argsort(np.concatenate([block.panel.ranks for block in blocks]))]
        return [self._names[position] for position in random], found[:, : len(random)], found[:, len(random) :]
