"""Testing independence of irrelevant alternatives, by refitting without some of them."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitchoice._typing import Array, Label, Labels
from logitchoice.estimation.covariance import matrix_root
from logitchoice.estimation.newton import inverse_root
from logitchoice.estimation.search import Likelihood, in_positions, refit
from logitchoice.exceptions import LogitChoiceError, listing, one_or_many, require_known, require_option, warn
from logitchoice.fitting.covariances import repeated_request
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.softmax import NEVER
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import ChiSquaredTest, chi2_tail, joint_test, wald_statistic


def _without(dropped: Array, block: Block) -> Block:
    is_gone = np.isin(block.slot_alts, dropped)
    counts = block.outcome * ~is_gone
    offset = np.where(is_gone, NEVER, 0.0 if block.offset is None else block.offset)
    return replace(block, counts=counts, offset=offset, trials=counts.sum(axis=0, dtype=float))


def _require_testable(fit: Fit, labels: list[Label], method: str) -> None:
    alternatives = fit.design.alternatives
    require_option("method", method, ("suest", "hausman"))
    if not (fit.is_maximum_likelihood and fit.solution.converged and fit.problem.is_plain_logit) or fit.priors:
        raise LogitChoiceError(
            "The IIA test is for a converged maximum likelihood fit of a plain multinomial or conditional logit."
        )
    require_known("alternative", labels, alternatives)
    if not labels or len(set(alternatives) - set(labels)) < 2:
        raise LogitChoiceError("The IIA test needs at least one alternative dropped, and two left.")
    if method == "hausman" and (fit.covariance.is_clustered or fit.design.roles.weights is not None):
        raise LogitChoiceError(
            "With sampling weights or clusters, the classical test is not valid. Use method='suest'."
        )


def _hausman_test(gap: Array, covariance: Array) -> ChiSquaredTest:
    """In coordinates where the full fit's covariance is the identity."""
    variance = covariance - np.eye(len(gap))
    statistic = float(gap @ np.linalg.pinv(variance, 1e-10, hermitian=True) @ gap)
    pvalue = chi2_tail(statistic, len(gap))
    if statistic < 0:
        warn("The classical Hausman statistic is negative, because its variance is indefinite. Use method='suest'.")
        pvalue = np.nan
    return ChiSquaredTest("Hausman-McFadden test of IIA", statistic, pvalue, len(gap))


def iia_test(fit: Fit, drop: Labels, method: str) -> ChiSquaredTest:
    labels = one_or_many(drop)
    _require_testable(fit, labels, method)
    kernel, params = LogitKernel(), fit.params
    restrict = partial(_without, np.array([fit.design.alternatives.index(label) for label in labels]))
    restricted = Likelihood(kernel, fit.data.blocks.transform(restrict))

    # In coordinates where the full fit has unit covariance, keep the directions that the smaller choice set still
    # estimates. They include contrasts between alternatives, so the base may be dropped too.
    root = fit.solution.root
    values, vectors = np.linalg.eigh(root.T @ restricted.evaluate(params).information @ root)
    basis = root @ vectors[:, values > 1e-9]
    if not basis.shape[1]:
        raise LogitChoiceError(
            f"Without {listing(labels)} no coefficient can be estimated, so there is nothing to compare."
        )

    objective = in_positions(restricted.evaluate, params, basis)
    optimum = refit(objective, np.zeros(basis.shape[1]), fit.data.n_choices, needs_information=True)
    if not optimum.converged:
        raise LogitChoiceError(
            f"Without {listing(labels)} some choices are predicted perfectly, so the test is undefined."
        )
    gap = optimum.params
    inverse = inverse_root(optimum.evaluation.information)
    covariance = inverse @ inverse.T
    if method == "hausman":
        return _hausman_test(gap, covariance)

    def influence(block: Block) -> Array:
        """Each case's on the gap between the two fits."""
        scores = kernel.scores(restrict(block), params + basis @ gap)
        return covariance @ basis.T @ scores - basis.T @ kernel.scores(block, params)

    request = repeated_request(fit.problem, fit.covariance)
    meat = request.meat(request.likelihood(fit.solution), influence, np.eye(len(gap)))
    statistic, df = wald_statistic(gap, matrix_root(meat.products))
    return joint_test("Test of IIA (joint sandwich)", statistic, df, fit.df, f"Dropped: {listing(labels)}.")
