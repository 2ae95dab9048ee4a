"""Correcting a fit on a sample that was drawn on the outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.design import Coefficient, Design
from logitchoice.estimation.solution import Solution
from logitchoice.exceptions import LogitChoiceError, listing, require_known, shown
from logitchoice.likelihoods.null import chosen_totals
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.weighting import Priors


def given_shares(shares: object, labels: Sequence[Label], what: str) -> dict[Label, float]:
    """Shares by label, each of which is possible. ``what`` names them, in the plural."""
    if not hasattr(shares, "items"):
        raise LogitChoiceError(f"Give the {what} as a dictionary of shares, with the keys {listing(labels)}.")
    pairs = list(shares.items())
    given = dict(pairs)
    if len(given) < len(pairs):
        raise LogitChoiceError(f"The {what} name an alternative twice. Give each one share.")
    require_known(f"label in {what}", given, labels)
    if wrong := [label for label, share in pairs if not (isinstance(share, Real) and 0 < float(share) < 1)]:
        raise LogitChoiceError(
            f"Each of the {what} must be a share strictly between 0 and 1, and they must add up to one; that of "
            f"{shown(wrong[0])} is {given[wrong[0]]}. Divide counts or percentages by their sum. No constant gives a "
            "share of zero: leave such an alternative out of the data."
        )
    return {label: float(share) for label, share in pairs}


def complete_shares(given: Mapping[Label, float], labels: Sequence[Label], what: str, slack: float) -> Array:
    """Shares in the order of the labels. Of two, one is enough. Their sum may miss one by ``slack``."""
    absent = [label for label in labels if label not in given]
    if absent and (len(labels) > 2 or not given):
        raise LogitChoiceError(f"The {what} lack {listing(absent)}. Give a share for each, adding up to one.")
    shares = np.array([given.get(label, 1 - sum(given.values())) for label in labels], float)
    if abs(shares.sum() - 1) > slack:
        raise LogitChoiceError(
            f"The {what} must add up to one, not {shares.sum():.8g}. Correct them, or divide them by their sum."
        )
    return shares / shares.sum()


def prior_shares(priors: object, labels: Sequence[Label]) -> Array:
    """Population shares in the order of the labels."""
    return complete_shares(given_shares(priors, labels, "priors"), labels, "priors", slack=0.005)


def _constants(design: Design) -> dict[int, Coefficient]:
    """The alternatives' constants, by position."""
    coefficients = enumerate(design.coefficients)
    return {position: each for position, each in coefficients if each.constant and each.part == "individual"}


def _objection(fit: Fit) -> str | None:
    """Why the correction is not valid for a fit, if it is not."""
    roles = fit.design.roles
    if not fit.problem.is_plain_logit:
        return "it is not a plain logit"
    if fit.priors:
        return "it has been corrected already"
    if roles.weights is not None:
        return "it has sampling weights, which correct it already"
    if fit.covariance.is_clustered or roles.panel is not None:
        return "its cases are clustered, so they were not sampled on the outcome alone"
    if not (_constants(fit.design) and fit.problem.nests_constants):
        return "it lacks a free constant for every alternative but the base"
    return None


def _constant_directions(fit: Fit) -> Array:
    """(P, A): the change in the parameters that raises each alternative's utility by one."""
    design = fit.design
    constants = _constants(design)
    columns = list({coefficient.index_in_part for coefficient in constants.values()})
    # The user's own constant column may hold a number other than one.
    height = fit.data.blocks.map(lambda block: block.take(slice(1)).dense().individual[columns].sum())[0]
    directions = np.zeros((len(design.coefficients), len(design.alternatives)))
    for position, coefficient in constants.items():
        directions[position, coefficient.alternative] = 1 / height
    directions[:, design.base] = -directions.sum(axis=1)
    return directions


def uncorrected(fit: Fit) -> Solution:
    """The solution at the maximum of the sample's likelihood."""
    if fit.priors is None:
        return fit.solution
    return replace(fit.solution, params=fit.params - _constant_directions(fit) @ np.log(fit.priors.factors))


def corrected(fit: Fit, priors: Mapping[Label, float]) -> Fit:
    """The fit with its constants and their covariance corrected, and the weight that each choice then has."""
    fit.require_uncalibrated("with_priors")
    reason = _objection(fit)
    if reason:
        raise LogitChoiceError(
            f"The prior correction is not valid for this fit: {reason}. Where it does not apply, fit with weights= "
            "equal to the population share over the sample share of each case's choice."
        )
    directions = _constant_directions(fit)
    shares = prior_shares(priors, fit.design.alternatives)
    chosen = chosen_totals(fit.data.blocks)
    if not chosen.all():
        raise LogitChoiceError("The prior correction needs every alternative to be chosen in the sample.")
    factors = shares / (chosen / chosen.sum())
    root = fit.root
    # The sample's shares were set by design, so the variance that the fit puts down to them is not there.
    scale = np.linalg.norm(root, axis=1, keepdims=True).clip(1e-300)
    removed = np.linalg.lstsq(root / scale, directions / np.sqrt(chosen) / scale, rcond=None)[0]
    # That can leave a variance just below zero. Clipping eigenvalues, unlike pivots, does not depend on the base.
    variances, axes = np.linalg.eigh(np.eye(root.shape[1]) - removed @ removed.T)
    root = root @ (axes * np.sqrt(variances.clip(0)))
    params = fit.params + directions @ np.log(factors)
    return Fit(
        problem=fit.problem,
        solution=replace(fit.solution, params=params),
        covariance=replace(fit.covariance, root=root, replicates=None),
        priors=Priors(shares.tolist(), factors.tolist()),
    )
