"""The results of a logit with random coefficients."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.estimation.covariance import numerical_root
from logitchoice.parallel import thread_map
from logitchoice.postestimation.derived import DerivedFrame
from logitchoice.postestimation.tastes import QUANTILES, RandomTastes, quantile_name
from logitchoice.report import numbers
from logitchoice.results.heterogeneous import HeterogeneousResults
from logitchoice.results.summary import Facts

if TYPE_CHECKING:
    from logitchoice.models.mixed import MixedLogit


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

    def _described(
        self, title: str, function: Callable[[Array], Array], columns: list[str] | None = None
    ) -> DerivedFrame:
        order, params = self.model._random_order, self._solution.params
        names = pd.Index([self._names[self.model._mixing.random[dimension]] for dimension in order])

        def flat(params: Array) -> Array:
            table = function(params)[order]
            return (table if columns else table[:, order]).reshape(-1)

        root = numerical_root(flat, params, self._root)
        root[np.linalg.norm(root, axis=1) < 1e-10 * np.abs(flat(params))] = 0
        return DerivedFrame.of(self._derived(title, flat(params), root, names, pd.Index(columns) if columns else names))

    def random_summary(self) -> DerivedFrame:
        """The mean, standard deviation, median, quantiles and share above zero of each random coefficient.

        The DataFrame also has ``bse``, ``conf_int()`` and ``summary()``.
        """
        columns = ["mean", "sd", "median", *map(quantile_name, QUANTILES), "share_above_zero"]
        return self._described("Random coefficients", self._tastes.summaries, columns)

    def random_cov(self) -> DerivedFrame:
        """The covariance of the random coefficients themselves, with ``bse``."""
        return self._described("Covariance of the random coefficients", self._tastes.covariance)

    def random_corr(self) -> DerivedFrame:
        """Their correlation, with ``bse``."""
        tastes = self._tastes

        def correlation(params: Array) -> Array:
            covariance = tastes.covariance(params)
            spreads = np.sqrt(np.diag(covariance)).clip(1e-150)
            return np.where(np.eye(len(spreads)), 1.0, covariance / np.outer(spreads, spreads))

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
