"""From ``cov_type`` and ``cov_kwds`` to a covariance."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.covariance import (
    COV_TYPES,
    Clusters,
    Covariance,
    Scores,
    cluster_products,
    outer_products,
    robust_root,
)
from logitchoice.estimation.layout import Solution
from logitchoice.estimation.search import Likelihood
from logitchoice.exceptions import DataError, LogitChoiceError, require_option, unknown, warn
from logitchoice.report import numbers

if TYPE_CHECKING:
    from logitchoice.models.base import ChoiceModel

_CLUSTER_OPTIONS = ("groups", "strata", "use_correction", "df_correction")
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
    model: "ChoiceModel"  # with the columns that the clusters need
    clusters: Clusters | None = None

    def products(self, likelihood: Likelihood, scores: Scores, basis: Array) -> tuple[Array, float]:
        """The sum of outer products of some scores, as this covariance forms and corrects it; and how many clusters."""
        pieces, n, k = likelihood.blocks.pieces, self.model._census.n_cases, self.model._free.sum()
        correction = self.options.get("use_correction", True)
        if n <= k and (self.type == "HC1" or (self.clusters and correction is True)):
            raise DataError(
                "This covariance divides by the cases less the parameters, and there are no more cases than parameters."
            )
        if self.clusters is None:
            products = outer_products(pieces, scores, basis, sandwich=self.type != "opg")
            return products * (n / (n - k) if self.type == "HC1" else 1), 0
        products, count = cluster_products(pieces, scores, basis, self.clusters, bool(correction))
        return products * ((n - 1) / (n - k) if correction is True else 1), count

    def covariance(self, solution: Solution) -> Covariance:
        if self.type == "nonrobust":
            return Covariance(self.type, solution.root, _DESCRIPTIONS[self.type], {})
        root, likelihood = solution.root, self.model._likelihood_of(solution)
        products, count = self.products(likelihood, partial(likelihood.kernel.scores, params=solution.params), root)
        if len(spreads := solution.extras.get("at_zero", ())):
            # Every score of a spread vanishes where the spread is zero, so its curvature has to speak for it.
            directions = np.linalg.qr(root[list(spreads)].T)[0]
            products = products + directions @ directions.T
        robust = robust_root(root, products, self.type)
        if solution.converged and not np.isfinite(robust).all():
            raise DataError(
                "The outer product of the scores is singular: there are too few units. Use cov_type='nonrobust'."
            )
        if self.clusters is None:
            return Covariance(self.type, robust, _DESCRIPTIONS[self.type], {})
        if count <= root.shape[1]:
            warn(
                f"There are only {count:g} clusters for {root.shape[1]} parameters, so clustered errors are "
                "unreliable, and usually too small."
            )
        groups = self.options["groups"]
        by = f" by {groups}" if np.ndim(groups) == 0 else ""
        strata = ", in strata" if self.clusters.strata else ""
        return Covariance(self.type, robust, f"clustered{by} ({numbers.count(count)} clusters{strata})", self.options)


def request(model: "ChoiceModel", cov_type: str | None, cov_kwds: Mapping[str, Any] | None) -> Request:
    if not isinstance(cov_kwds, Mapping | None):
        raise LogitChoiceError("cov_kwds must be a dictionary, such as {'groups': 'firm'}.")
    roles, options = model._design.roles, dict(cov_kwds or {})
    if cov_type is None:
        clustered = options or (roles.panel is not None and not model._has_heterogeneity)
        cov_type = "cluster" if clustered else "nonrobust" if roles.weights is None else "HC0"
    cov_type = {name.lower(): name for name in COV_TYPES}.get(str(cov_type).lower(), cov_type)
    require_option("cov_type", cov_type, COV_TYPES)
    for key in options:
        if key not in _CLUSTER_OPTIONS or cov_type != "cluster":
            raise TypeError(
                f"{unknown('key in cov_kwds', key, _CLUSTER_OPTIONS)} They apply to cov_type='cluster' only."
            )
    if cov_type != "cluster":
        return Request(cov_type, options, model)
    if options.get("use_correction", True) not in (True, False, "stata"):
        raise LogitChoiceError(unknown("use_correction", options["use_correction"], (True, False, "stata")))
    if options.get("use_correction", "stata") != "stata":
        options["use_correction"] = bool(options["use_correction"])
    if options.setdefault("groups", roles.panel) is None:
        raise LogitChoiceError("cov_type='cluster' needs cov_kwds={'groups': column or array}, or a model with panel=.")
    wanted = {f"cov_kwds[{key!r}]": options[key] for key in ("groups", "strata") if options.get(key) is not None}
    if len(wanted) == 1 and np.ndim(options["groups"]) == 0 and options["groups"] == roles.panel:
        return Request(cov_type, options, model, Clusters())
    model, labels = model._with_labels(wanted)
    return Request(cov_type, options, model, Clusters(*labels.values()))
