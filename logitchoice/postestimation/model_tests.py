"""Tests that compare fits: the likelihood ratio, and independence of irrelevant alternatives."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import binom

from logitchoice._typing import Array
from logitchoice.estimation.covariance import matrix_root
from logitchoice.estimation.newton import EXACT, Search, inverse_root, maximise
from logitchoice.estimation.search import Likelihood, checked
from logitchoice.exceptions import LogitChoiceError, listing, one_or_many, require_known, require_option, warn
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.softmax import NEVER
from logitchoice.postestimation.coordinates import class_table
from logitchoice.postestimation.inference import ChiSquaredTest, chi2_tail, joint_test, wald_statistic
from logitchoice.postestimation.nesting import require_nested

if TYPE_CHECKING:
    from logitchoice.results.base import ChoiceResults


def _require_comparable(full: "ChoiceResults", restricted: "ChoiceResults") -> None:
    if not hasattr(restricted, "_solution"):
        raise LogitChoiceError("lr_test takes the results of a logitchoice fit: the restricted one.")
    models = (full.model, restricted.model)
    if any(model._design.roles.weights is not None for model in models) or full.cov_type == "cluster":
        raise LogitChoiceError(
            "With sampling weights or clusters, a likelihood ratio is not chi-squared. Use wald_test on the "
            "unrestricted fit."
        )
    if not (full.converged and restricted.converged) or not (
        full._is_maximum_likelihood and restricted._is_maximum_likelihood
    ):
        raise LogitChoiceError(
            "A likelihood ratio needs two converged, unpenalised maximum likelihood fits. Use wald_test."
        )
    if models[0]._n_segments != models[1]._n_segments:
        raise LogitChoiceError("With different numbers of classes, a likelihood ratio is not chi-squared. Compare bic.")


def _n_rule_classes(fit: "ChoiceResults") -> int:
    undetermined = fit._solution.extras.get("undetermined")
    return 0 if undetermined is None else int(class_table(fit.model, undetermined.any(axis=1)).any(axis=1).sum())


def _n_parameters(full: "ChoiceResults", restricted: "ChoiceResults") -> tuple[int, int]:
    """Those that each fit estimates, and so not those that a class's rule leaves undetermined."""
    if _n_rule_classes(full) > _n_rule_classes(restricted):
        # The null denies that rule, and under the null its class's parameters would be estimated.
        return full._n_free, restricted._n_free
    return full._solution.root.shape[1], restricted._solution.root.shape[1]


def lr_test(full: "ChoiceResults", restricted: "ChoiceResults") -> ChiSquaredTest:
    _require_comparable(full, restricted)
    ours, theirs = _n_parameters(full, restricted)
    df, statistic = ours - theirs, 2 * (full.llf - restricted.llf)
    if df <= 0:
        uncounted = " Those with no finite estimate do not count." if ours < full._n_free else ""
        raise LogitChoiceError(
            f"The restricted fit must have fewer free parameters ({theirs}) than the one that lr_test is called on "
            f"({ours}).{uncounted}"
        )
    has_rows = require_nested(full, restricted)
    noise = sum(getattr(fit, "llf_simulation_error", 0.0) for fit in (full, restricted))
    if statistic < -1e-6 - 8 * noise:
        raise LogitChoiceError(
            "The restricted fit has the higher likelihood, so the models are not nested. Compare aic or bic."
        )
    statistic = max(statistic, 0.0)
    # A spread cannot be negative, so under the null each is estimated as zero half of the time.
    bounded = int(np.clip(len(full.model._varying_coefficients) - len(restricted.model._varying_coefficients), 0, df))
    tails = [chi2_tail(statistic, df - zeros) if df > zeros else float(statistic == 0) for zeros in range(bounded + 1)]
    pvalue = float(binom(bounded, np.arange(bounded + 1)) @ tails / 2**bounded)
    notes = []
    if bounded:
        notes.append("The p-value is from a mixture of chi-squared distributions, since the null puts spreads at zero.")
    if not has_rows:
        notes.append("Without both fits' rows in memory, nesting was checked on their formulas only.")
    return ChiSquaredTest("Likelihood-ratio test", statistic, pvalue, df, " ".join(notes))


def _without(dropped: Array, block: Block) -> Block:
    gone = np.isin(block.slot_alts, dropped)
    counts = block.outcome * ~gone
    offset = np.where(gone, NEVER, 0.0 if block.offset is None else block.offset)
    return replace(block, counts=counts, offset=offset, trials=counts.sum(axis=0, dtype=float))


def iia_test(results: "ChoiceResults", drop: Any, method: str) -> ChiSquaredTest:
    require_option("method", method, ("suest", "hausman"))
    model, params = results.model, results.params.to_numpy()
    alternatives, labels = model._design.alternatives, one_or_many(drop)
    if not results._is_maximum_likelihood or results._priors or not results.converged or not model._is_plain_logit:
        raise LogitChoiceError(
            "The IIA test is for a converged maximum likelihood fit of a plain multinomial or conditional logit."
        )
    require_known("alternative", labels, alternatives)
    if not labels or len(set(alternatives) - set(labels)) < 2:
        raise LogitChoiceError("The IIA test needs at least one alternative dropped, and two left.")
    if method == "hausman" and (results.cov_type == "cluster" or model._design.roles.weights is not None):
        raise LogitChoiceError(
            "With sampling weights or clusters, the classical test is not valid. Use method='suest'."
        )
    kernel, restrict = LogitKernel(), partial(_without, np.array([alternatives.index(label) for label in labels]))
    restricted = Likelihood(kernel, model._blocks.transform(restrict))
    # In coordinates where the full fit has unit covariance, keep the directions that the smaller choice set still
    # estimates. They include contrasts between alternatives, so the base may be dropped too.
    root = results._solution.root
    values, vectors = np.linalg.eigh(root.T @ restricted.evaluate(params).information @ root)
    basis = root @ vectors[:, values > 1e-9]
    if not basis.shape[1]:
        raise LogitChoiceError(
            f"Without {listing(labels)} no coefficient can be estimated, so there is nothing to compare."
        )

    def objective(point: Array) -> Evaluation:
        value, score, information = restricted.evaluate(params + basis @ point)
        return Evaluation(value, basis.T @ score, basis.T @ information @ basis)

    mass = model._mass
    search = Search(np.eye(basis.shape[1]) / mass, mass, EXACT * mass, 100)
    optimum = checked(maximise(objective, np.zeros(basis.shape[1]), search), search)
    if not optimum.converged:
        raise LogitChoiceError(
            f"Without {listing(labels)} some choices are predicted perfectly, so the test is undefined."
        )
    gap, inverse = optimum.params, inverse_root(optimum.evaluation.information)
    covariance = inverse @ inverse.T
    if method == "hausman":
        statistic = float(gap @ np.linalg.pinv(covariance - np.eye(len(gap)), 1e-10, hermitian=True) @ gap)
        df = len(gap)
        if statistic < 0:
            warn("The classical Hausman statistic is negative, because its variance is indefinite. Use method='suest'.")
        return ChiSquaredTest(
            "Hausman-McFadden test of IIA", statistic, chi2_tail(statistic, df) if statistic >= 0 else np.nan, df
        )

    def influence(block: Block) -> Array:
        scores = kernel.scores(restrict(block), params + basis @ gap)
        return covariance @ basis.T @ scores - basis.T @ kernel.scores(block, params)

    projected = matrix_root(results._score_products(influence, len(gap)))
    statistic, df = wald_statistic(gap, projected)
    return joint_test(
        "Test of IIA (joint sandwich)", statistic, df, results._covariance.df, f"Dropped: {listing(labels)}."
    )
