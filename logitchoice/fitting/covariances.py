"""From a request for a covariance to that covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import firth
from logitchoice.estimation.covariance import (
    Clusters,
    Covariance,
    Meat,
    Scores,
    cluster_products,
    matrix_root,
    outer_products,
    robust_root,
    survey_products,
    two_way_products,
)
from logitchoice.estimation.newton import inverse_root
from logitchoice.estimation.search import Likelihood
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.exceptions import DataError, LogitChoiceError, counted, warn
from logitchoice.fitting.bootstrap import resampled
from logitchoice.fitting.clustering import COLUMN_OPTIONS, crossed, read_clustering, ways_of
from logitchoice.fitting.cov_options import KEYS, read_options
from logitchoice.fitting.problem import Problem

SANDWICHES = ("HC0", "HC1", "cluster", "bootstrap")  # The last is one in effect: it does not trust the likelihood.
_DESCRIPTIONS = {
    "nonrobust": "inverse Hessian",
    "opg": "outer product (opg)",
    "HC0": "sandwich (HC0)",
    "HC1": "sandwich (HC1)",
}


@dataclass(frozen=True)
class Request:
    """A covariance that was asked for, checked before any time is spent on a fit."""

    type: str
    options: dict[str, Any]
    problem: Problem  # with the columns that the clusters need
    ways: tuple[Clusters, ...] = ()

    @property
    def _n_cases(self) -> float:
        return self.problem.data.census.n_cases

    def likelihood(self, solution: Solution) -> Likelihood:
        return self.problem.heterogeneity.maximised(self.problem.data, solution)

    # The middle of the sandwich.

    def uncorrected(self, likelihood: Likelihood, scores: Scores, basis: Array) -> Meat:
        """The sum of outer products of some scores, over every way's clusters or else terms, with no correction."""
        pieces = likelihood.blocks.pieces
        if not self.ways:
            return Meat(outer_products(pieces, scores, basis, sandwich=self.type != "opg"), clusters=self._n_cases)
        meats = [cluster_products(pieces, scores, basis, way) for way in self.ways]
        # Each way's clusters would hold equal shares of the information, and those shares add up too.
        return Meat(np.sum([each.products for each in meats], axis=0), 1 / sum(1 / each.clusters for each in meats))

    def _residual_df(self) -> float:
        df = self._n_cases - self.problem.space.n_free
        if df <= 0:
            raise DataError(
                "This covariance divides by the cases less the parameters, and there are no more cases than parameters."
            )
        return df

    def _of_survey(self, likelihood: Likelihood, scores: Scores, basis: Array, design: Clusters) -> Meat:
        corrected = bool(self.options.get("use_correction", True))
        meat = survey_products(likelihood.blocks.pieces, scores, basis, design, corrected)
        if meat.clusters < 2:
            # The scores sum to zero at the estimates, so the one PSU's total is as empty as the others'.
            raise DataError(
                "Every case in use lies in one PSU, so the design cannot show how the estimates vary between "
                "PSUs. Widen the subpopulation; or, to describe that PSU alone, fit without cov_kwds."
            )
        return meat

    def _of_clusters(self, likelihood: Likelihood, scores: Scores, basis: Array, clusters: Clusters) -> Meat:
        if clusters.survey is not None:
            return self._of_survey(likelihood, scores, basis, clusters)
        meat = cluster_products(likelihood.blocks.pieces, scores, basis, clusters)
        if meat.clusters < 2:
            raise DataError("Clustered standard errors need at least two clusters. Use cov_type='nonrobust' or 'HC0'.")
        correction = self.options.get("use_correction", True)
        factor = 1.0
        if correction:
            factor *= meat.clusters / (meat.clusters - 1)
        if correction is True and self.type == "cluster":  # "stata" leaves this one out.
            factor *= (self._n_cases - 1) / self._residual_df()
        return meat._replace(products=meat.products * factor)

    def meat(self, likelihood: Likelihood, scores: Scores, basis: Array) -> Meat:
        """The sum of outer products of some scores, as this covariance forms and corrects it."""
        of_clusters = partial(self._of_clusters, likelihood, scores, basis)
        if len(self.ways) == 2:
            first, second = self.ways
            return two_way_products(of_clusters(first), of_clusters(second), of_clusters(crossed(first, second)))
        if self.ways:
            return of_clusters(self.ways[0])
        meat = self.uncorrected(likelihood, scores, basis)
        if self.type == "HC1":
            return meat._replace(products=meat.products * (self._n_cases / self._residual_df()))
        return meat

    # The root.

    def _penalised_root(self, solution: Solution, likelihood: Likelihood, scores: Scores, products: Array) -> Array:
        """The root after Firth's penalty, with what neither scores nor replicates can show where data are scarce."""
        root = solution.root
        sandwich = self
        seen = products
        if self.type == "opg":
            # The inverse outer product, written as a sandwich so that it allows for sampling weights.
            sandwich = replace(self, type="HC0")
            seen = sandwich.meat(likelihood, scores, root).products
            inverse = inverse_root(products)
            bread = inverse @ inverse.T
            products = bread @ seen @ bread
        meat_of = partial(sandwich.uncorrected, likelihood, basis=root)
        unseen = firth.unseen_products(likelihood.blocks, solution.params, root, seen, meat_of)
        return root @ matrix_root(products + unseen)

    def _root(self, solution: Solution, products: Array) -> Array:
        if solution.simulation and solution.simulation.at_zero:
            # Every score of a spread vanishes where the spread is zero, so its curvature has to speak for it.
            spreads = list(solution.simulation.at_zero)
            directions, _ = np.linalg.qr(solution.root[spreads].T)
            products = products + directions @ directions.T
        return robust_root(solution.root, products, self.type)

    def _resampled(self, solution: Solution) -> tuple[Array, Array]:
        """A bootstrap's covariance along the solution's root, which stands in for the meat; and its replicates."""
        size = solution.root.shape[1]
        if not (solution.converged and size):
            return np.full((size, size), np.nan), np.empty((0, len(solution.params)))
        positions, replicates = resampled(
            self.problem, solution, self.ways[0], self.options["reps"], self.options["seed"]
        )
        return np.atleast_2d(np.cov(positions.T)), replicates

    # What is said of it.

    @property
    def _is_clustered(self) -> bool:
        return any(key in self.options for key in COLUMN_OPTIONS)

    def _describe_clusters(self, meat: Meat) -> str:
        names = [getattr(way, "name", None) if np.ndim(way) else way for way in ways_of(self.options.get("groups"))]
        by = "" if any(name is None for name in names) else f" by {' and '.join(map(str, names))}"
        if meat.of_ways:
            first, second = meat.of_ways
            return f"clustered{by} ({first:,.0f} and {second:,.0f} clusters{', repaired' * meat.repaired})"
        if not meat.strata:
            return f"clustered{by} ({counted(meat.clusters, 'cluster')})"
        strata = "1 stratum" if meat.strata == 1 else f"{meat.strata:,} strata"
        details = [counted(meat.sampled, "PSU"), strata]
        if "fpc" in self.options:
            details.append("fpc")
        return f"survey design{by} ({', '.join(details)})"

    def _describe(self, meat: Meat, replicates: Array | None) -> str:
        if replicates is None:
            return self._describe_clusters(meat) if self.ways else _DESCRIPTIONS[self.type]
        reps = self.options["reps"]
        failed = f", {reps - len(replicates):,} failed" if len(replicates) < reps else ""
        bootstrap = f"bootstrap ({reps:,} replicates{failed})"
        return f"{bootstrap}, {self._describe_clusters(meat)}" if self._is_clustered else bootstrap

    def _cluster_df(self, meat: Meat, size: int) -> float:
        """The degrees of freedom that the clusters leave, for this many parameters."""
        if not self._is_clustered:
            return np.inf
        df = meat.clusters - 1
        if meat.strata:
            df = meat.sampled - meat.strata
        elif not self.options.get("df_correction", True):
            df = self._residual_df()
        return float(df if meat.clusters > size else min(df, meat.clusters - 1))

    def _df(self, meat: Meat, size: int) -> float:
        """Those of tests."""
        use_t = self.options.get("use_t")
        if not self._is_clustered:
            return self._residual_df() if use_t else np.inf
        df = self._cluster_df(meat, size)
        are_few = meat.clusters <= size
        if use_t is None:
            use_t = are_few or bool(meat.strata)
        if are_few:
            clusters = "PSUs with a case in use" if meat.strata else "clusters"
            tests = f" Tests use the t distribution, with df = {df:g}." if use_t else ""
            warn(
                f"There are only {meat.clusters:g} {clusters} for {size} parameters, so clustered errors are "
                f"unreliable.{tests}"
            )
        return df if use_t else np.inf

    def _unscaled(self, solution: Solution) -> Covariance:
        size = solution.root.shape[1]
        if self.type == "nonrobust":
            df = self._df(Meat(np.eye(size)), size)
            return Covariance(self.type, solution.root, _DESCRIPTIONS[self.type], self.options, df)

        likelihood = self.likelihood(solution)
        scores = partial(likelihood.kernel.scores, params=solution.params)
        meat = self.meat(likelihood, scores, solution.root)
        products, replicates = meat.products, None
        if self.type == "bootstrap":
            products, replicates = self._resampled(solution)
        if meat.repaired:
            warn(
                "The two-way covariance is not positive semi-definite, and has been repaired: where its variance was "
                "negative, it has the larger of the two one-way variances. Few clusters, or a dummy for each, "
                "cause this."
            )

        if solution.estimator is Estimator.FIRTH and size:
            root = self._penalised_root(solution, likelihood, scores, products)
        elif replicates is not None:
            root = solution.root @ matrix_root(products)
        else:
            root = self._root(solution, products)
        if solution.converged and not np.isfinite(root).all():
            raise DataError(
                "The outer product of the scores is singular: there are too few units. Use cov_type='nonrobust'."
            )
        return Covariance(
            type=self.type,
            root=root,
            description=self._describe(meat, replicates),
            options=self.options,
            df=self._df(meat, size),
            cluster_df=self._cluster_df(meat, size),
            replicates=replicates,
        )

    def covariance(self, solution: Solution) -> Covariance:
        found = self._unscaled(solution)
        factor = self.options.get("scaling_factor")
        if factor is None:
            return found
        return replace(found, root=found.root * np.sqrt(factor), description=f"{found.description}, times {factor:.4g}")


def request(
    problem: Problem, cov_type: str | None, cov_kwds: Mapping[str, object] | None, use_t: bool | None = None
) -> Request:
    """Check what the user asked for, and read the columns that it names."""
    cov_type, options = read_options(problem, cov_type, cov_kwds, use_t)
    if cov_type not in KEYS:
        return Request(cov_type, options, problem)
    return Request(cov_type, options, *read_clustering(problem, options))


def repeated_request(problem: Problem, covariance: Covariance) -> Request:
    """The sandwich that goes with a covariance, for other scores."""
    lost = [key for key in COLUMN_OPTIONS if key in covariance.options and covariance.options[key] is None]
    if lost:
        raise LogitChoiceError(
            f"cov_kwds[{lost[0]!r}] was an array, which stored results do not hold. Give it again, through "
            "get_robustcov_results; or name a column, which a pickle keeps."
        )
    if covariance.is_clustered:
        return request(
            problem, "cluster", {key: value for key, value in covariance.options.items() if key in KEYS["cluster"]}
        )
    return request(problem, "HC1" if covariance.type == "HC1" else "HC0", None)
