"""From ``cov_type`` and ``cov_kwds`` to a covariance."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.sources import CaseLabels
from logitchoice.estimation import firth
from logitchoice.estimation.covariance import (
    COV_TYPES,
    Clusters,
    Covariance,
    Meat,
    Scores,
    cluster_products,
    matrix_root,
    outer_products,
    robust_root,
    survey_products,
)
from logitchoice.estimation.newton import inverse_root
from logitchoice.estimation.search import Likelihood
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.exceptions import DataError, LogitChoiceError, counted, require_option, shown, unknown, warn
from logitchoice.fitting.problem import Problem

SANDWICHES = ("HC0", "HC1", "cluster")
COLUMN_OPTIONS = ("groups", "strata", "fpc")

_CLUSTER_OPTIONS = (*COLUMN_OPTIONS, "use_correction", "df_correction")
_SANDWICH_NAMES = ("robust", "sandwich", "huber", "white", "hc", "hc2", "hc3")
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
    clusters: Clusters | None = None

    @property
    def _n_cases(self) -> float:
        return self.problem.data.census.n_cases

    def likelihood(self, solution: Solution) -> Likelihood:
        return self.problem.heterogeneity.maximised(self.problem.data, solution)

    def uncorrected(self, likelihood: Likelihood, scores: Scores, basis: Array) -> Meat:
        """The sum of outer products of some scores, over clusters or else terms, with no correction."""
        pieces = likelihood.blocks.pieces
        if self.clusters is not None:
            return cluster_products(pieces, scores, basis, self.clusters)
        products = outer_products(pieces, scores, basis, sandwich=self.type != "opg")
        return Meat(products, clusters=self._n_cases)

    def _residual_df(self) -> float:
        df = self._n_cases - self.problem.space.n_free
        if df <= 0:
            raise DataError(
                "This covariance divides by the cases less the parameters, and there are no more cases than parameters."
            )
        return df

    def meat(self, likelihood: Likelihood, scores: Scores, basis: Array) -> Meat:
        """The sum of outer products of some scores, as this covariance forms and corrects it."""
        correction = self.options.get("use_correction", True)
        if self.clusters is not None and self.clusters.survey is not None:
            meat = survey_products(likelihood.blocks.pieces, scores, basis, self.clusters, bool(correction))
            if meat.clusters < 2:
                # The scores sum to zero at the estimates, so the one PSU's total is as empty as the others'.
                raise DataError(
                    "Every case in use lies in one PSU, so the design cannot show how the estimates vary between "
                    "PSUs. Widen the subpopulation; or, to describe that PSU alone, fit without cov_kwds."
                )
            return meat
        meat = self.uncorrected(likelihood, scores, basis)
        factor = 1.0
        if self.type == "HC1":
            factor = self._n_cases / self._residual_df()
        if self.clusters is not None:
            if meat.clusters < 2:
                raise DataError(
                    "Clustered standard errors need at least two clusters. Use cov_type='nonrobust' or 'HC0'."
                )
            if correction:
                factor *= meat.clusters / (meat.clusters - 1)
            if correction is True:  # "stata" leaves this one out.
                factor *= (self._n_cases - 1) / self._residual_df()
        return meat._replace(products=meat.products * factor)

    def _penalised_root(self, solution: Solution, likelihood: Likelihood, scores: Scores, products: Array) -> Array:
        """The root after Firth's penalty, with what the scores cannot show where data are scarce."""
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

    def _describe_clusters(self, meat: Meat) -> str:
        groups = self.options.get("groups")
        by = ""
        if groups is not None and np.ndim(groups) == 0:
            by = f" by {groups}"
        if not meat.strata:
            return f"clustered{by} ({counted(meat.clusters, 'cluster')})"
        strata = "1 stratum" if meat.strata == 1 else f"{meat.strata:,} strata"
        details = [counted(meat.sampled, "PSU"), strata]
        if "fpc" in self.options:
            details.append("fpc")
        return f"survey design{by} ({', '.join(details)})"

    def _clustered(self, root: Array, meat: Meat) -> Covariance:
        """The covariance, with the degrees of freedom that its clusters leave."""
        df = np.inf
        if meat.strata:
            df = meat.sampled - meat.strata
        if meat.clusters <= root.shape[1]:
            df = min(df, float(meat.clusters - 1))
            clusters = "PSUs with a case in use" if meat.strata else "clusters"
            warn(
                f"There are only {meat.clusters:g} {clusters} for {root.shape[1]} parameters, so clustered errors are "
                f"unreliable. Tests use the t distribution, with df = {df:g}."
            )
        return Covariance(
            type=self.type, root=root, description=self._describe_clusters(meat), options=self.options, df=df
        )

    def covariance(self, solution: Solution) -> Covariance:
        if self.type == "nonrobust":
            return Covariance(self.type, solution.root, _DESCRIPTIONS[self.type], {})
        likelihood = self.likelihood(solution)
        scores = partial(likelihood.kernel.scores, params=solution.params)
        meat = self.meat(likelihood, scores, solution.root)
        if solution.estimator is Estimator.FIRTH and solution.root.size:
            root = self._penalised_root(solution, likelihood, scores, meat.products)
        else:
            root = self._root(solution, meat.products)
        if solution.converged and not np.isfinite(root).all():
            raise DataError(
                "The outer product of the scores is singular: there are too few units. Use cov_type='nonrobust'."
            )
        if self.clusters is None:
            return Covariance(self.type, root, _DESCRIPTIONS[self.type], {})
        return self._clustered(root, meat)


def is_survey(options: Mapping[str, object]) -> bool:
    return "strata" in options or "fpc" in options


def _read_type(problem: Problem, cov_type: str | None, options: Mapping[str, object]) -> str:
    """The name in `COV_TYPES` that was asked for, or else the default for these data."""
    roles = problem.design.roles
    if cov_type is None:
        if options or (roles.panel is not None and not problem.heterogeneity.varies):
            return "cluster"
        if roles.weights is not None:
            return "HC0"
        return "nonrobust"
    if str(cov_type).lower() in _SANDWICH_NAMES:
        # By spelling alone, the closest name to "robust" is its opposite.
        raise LogitChoiceError(
            f"Unknown cov_type {shown(cov_type)}. For the robust sandwich use 'HC0' or 'HC1', or with groups 'cluster'."
        )
    spellings = {name.lower(): name for name in COV_TYPES}
    cov_type = spellings.get(str(cov_type).lower(), cov_type)
    require_option("cov_type", cov_type, COV_TYPES)
    return cov_type


def _cluster_request(problem: Problem, options: dict[str, Any]) -> Request:
    """Check the options of a clustered covariance, and read the columns that they name."""
    roles = problem.design.roles
    if options.get("use_correction", True) not in (True, False, "stata"):
        raise LogitChoiceError(unknown("use_correction", options["use_correction"], (True, False, "stata")))
    if options.get("use_correction", "stata") != "stata":
        options["use_correction"] = bool(options["use_correction"])
    if roles.panel is not None:
        options.setdefault("groups", roles.panel)
    columns = {key: options[key] for key in COLUMN_OPTIONS if key in options}
    if not columns:
        raise LogitChoiceError("cov_type='cluster' needs cov_kwds={'groups': column or array}, or a model with panel=.")
    if roles.panel is not None and np.ndim(columns["groups"]) == 0 and columns["groups"] == roles.panel:
        del columns["groups"]  # The units are the clusters.
    survey = None
    if is_survey(options):
        samples = problem.data.pieces
        assert problem.data.source is not None
        survey = problem.data.source.strata(roles, samples, columns)
    wanted = {f"cov_kwds[{key!r}]": values for key, values in columns.items() if key != "fpc"}
    labels: dict[str, CaseLabels] = {}
    if wanted:
        data, labels = problem.data.with_labels(wanted)
        problem = problem.on(data)
    clusters = Clusters(labels.get("cov_kwds['groups']"), labels.get("cov_kwds['strata']"), survey)
    return Request("cluster", options, problem, clusters)


def request(
    problem: Problem, cov_type: str | None, cov_kwds: Mapping[str, object] | None, use_t: bool | None = None
) -> Request:
    """Check what the user asked for."""
    if not isinstance(cov_kwds, Mapping | None):
        raise LogitChoiceError("cov_kwds must be a dictionary, such as {'groups': 'firm'}.")
    options = dict(cov_kwds or {})
    cov_type = _read_type(problem, cov_type, options)
    for key in options:
        if key not in _CLUSTER_OPTIONS or cov_type != "cluster":
            raise TypeError(
                f"{unknown('key in cov_kwds', key, _CLUSTER_OPTIONS)} They apply to cov_type='cluster' only."
            )
    if cov_type != "cluster":
        return Request(cov_type, options, problem)
    given = {key: value for key, value in options.items() if value is not None or key not in COLUMN_OPTIONS}
    return _cluster_request(problem, given)


def repeated_request(problem: Problem, covariance: Covariance) -> Request:
    """The sandwich that goes with a covariance, for other scores."""
    lost = [key for key in COLUMN_OPTIONS if key in covariance.options and covariance.options[key] is None]
    if lost:
        raise LogitChoiceError(
            f"cov_kwds[{lost[0]!r}] was an array, which stored results do not hold. Give it again, through "
            "get_robustcov_results; or name a column, which a pickle keeps."
        )
    cov_type = covariance.type if covariance.type in SANDWICHES else "HC0"
    return request(problem, cov_type, covariance.options)
