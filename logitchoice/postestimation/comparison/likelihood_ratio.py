"""The likelihood-ratio test."""

import numpy as np
from scipy.special import binom

from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation.comparison.nesting import require_nested
from logitchoice.postestimation.comparison.penalised import penalised_ratio
from logitchoice.postestimation.comparison.reproduction import varying_dimensions
from logitchoice.postestimation.comparison.shapes import assumes_nested_rule
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import ChiSquaredTest, chi2_tail


def _require_comparable(full: Fit, restricted: Fit) -> None:
    fits = full, restricted
    if any(fit.design.roles.weights is not None for fit in fits) or full.covariance.is_clustered:
        raise LogitChoiceError(
            "With sampling weights or clusters, a likelihood ratio is not chi-squared. Use wald_test on the "
            "unrestricted fit."
        )
    is_plain = all(fit.solution.converged and fit.is_maximum_likelihood for fit in fits)
    if not (is_plain or all(fit.ratios for fit in fits)):
        raise LogitChoiceError(
            "A likelihood ratio needs two converged fits, both by maximum likelihood or both with Firth's penalty. Use "
            "wald_test."
        )
    if len(full.problem.heterogeneity.places) != len(restricted.problem.heterogeneity.places):
        raise LogitChoiceError("With different numbers of classes, a likelihood ratio is not chi-squared. Compare bic.")


def _n_rule_classes(fit: Fit) -> int:
    return int(fit.unknown[fit.problem.heterogeneity.places].any(axis=1).sum())


def _n_parameters(full: Fit, restricted: Fit) -> tuple[int, int]:
    """Those that each fit estimates, and so not those that a class's rule leaves undetermined."""
    if _n_rule_classes(full) > _n_rule_classes(restricted):
        # The null denies that rule, and under the null its class's parameters would be estimated.
        return full.space.n_free, restricted.space.n_free
    return full.solution.root.shape[1], restricted.solution.root.shape[1]


def _spreads(fit: Fit) -> dict[str, int]:
    """For each coefficient whose spread is not held at zero, the position of that spread."""
    mixing = fit.problem.heterogeneity.mixing
    return {fit.space.names[mixing.random[q]]: mixing.diagonal(q) for q in varying_dimensions(fit.problem)}


def _n_bounded(full: Fit, restricted: Fit) -> int:
    """How many independent spreads the null puts at zero.

    Spreads that are tied to each other count once. One that is tied to anything else does not count: its sign matters,
    so zero is not the edge of its range.
    """
    ours = _spreads(full)
    theirs = _spreads(restricted)
    n_vanished = len(ours) - len(theirs)
    if n_vanished <= 0:
        return 0
    # Where a coefficient has another name these are too many, which can only raise the p-value.
    vanished = [position for name, position in ours.items() if name not in theirs]
    ties = full.space.tie_equations.matrix[:, vanished]
    n_ties = int(np.linalg.matrix_rank(ties)) if ties.size else 0
    return max(n_vanished - n_ties, 0)


def _mixture_tail(statistic: float, df: int, bounded: int) -> float:
    """A spread cannot be negative, so under the null each of the ``bounded`` is estimated as zero half of the time."""
    zeros = range(bounded + 1)
    tails = [chi2_tail(statistic, df - count) if df > count else float(statistic == 0) for count in zeros]
    return float(binom(bounded, zeros) @ tails / 2**bounded)


def lr_test(full: Fit, restricted: Fit) -> ChiSquaredTest:
    _require_comparable(full, restricted)
    ours, theirs = _n_parameters(full, restricted)
    df = ours - theirs
    if df <= 0:
        uncounted = " Those with no finite estimate do not count." if ours < full.space.n_free else ""
        raise LogitChoiceError(
            f"The restricted fit must have fewer free parameters ({theirs}) than the one that lr_test is called on "
            f"({ours}).{uncounted}"
        )
    places = require_nested(full, restricted)
    notes = []
    if places is None:
        notes.append("Without both fits' rows in memory, nesting was checked on their formulas only.")
    if full.ratios:
        statistic = penalised_ratio(full, restricted, places)
        if full.covariance.type != "nonrobust":
            notes.append("It trusts the likelihood. The fit's other tests allow for its covariance, and so differ.")
        return ChiSquaredTest(
            "Penalised likelihood-ratio test", statistic, chi2_tail(statistic, df), df, " ".join(notes)
        )

    statistic = 2 * (full.solution.llf - restricted.solution.llf)
    noise = sum(fit.solution.simulation.llf_error for fit in (full, restricted) if fit.solution.simulation)
    if statistic < -1e-6 - 8 * noise:
        raise LogitChoiceError(
            "The restricted fit has the higher likelihood, so the models are not nested. Compare aic or bic."
        )
    statistic = float(max(statistic, 0))

    bounded = min(_n_bounded(full, restricted), df)
    if bounded:
        notes.append("The p-value is from a mixture of chi-squared distributions, since the null puts spreads at zero.")
    if assumes_nested_rule(full, restricted):
        notes.append("It is assumed that some value of the larger model's rule's parameters gives the restricted rule.")
    return ChiSquaredTest(
        "Likelihood-ratio test", statistic, _mixture_tail(statistic, df, bounded), df, " ".join(notes)
    )
