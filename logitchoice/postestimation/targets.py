"""Moving a fit's constants until it predicts given shares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import helmert

from logitchoice._typing import Array, Data, Label
from logitchoice.data.sample import Sample
from logitchoice.exceptions import LogitChoiceError, listing
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.sparse import expandable
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.constants import has_any_constant, raising_directions
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.priors import complete_shares, given_shares
from logitchoice.postestimation.scenarios import alternative_index
from logitchoice.postestimation.weighting import Calibration

_TOLERANCE = 1e-12  # in the log-odds of the shares
_SLACK = 1e-6  # in the sum of the targets, which may be in single precision
_STEPS = 100
_HALVINGS = 40
_ROUNDING = 1e-9


class _Goal(NamedTuple):
    """Shares for some alternatives, and as many ways to move the parameters as they have degrees of freedom."""

    shares: dict[Label, float]
    members: Array  # (T + 1, A) flags: the alternatives with a target of their own, and last all the others together
    targets: Array  # (T + 1,)
    directions: Array  # (P, T)


def _mean_probabilities(population: Population, sample: Sample) -> tuple[Array, Array]:
    """(A,), and their (A, P) Jacobian."""
    blocks = list(expandable(sample.blocks))
    sums, jacobian = total(thread_map(lambda block: population.shares(block, block.choice_weights), blocks))
    weight = sum(block.choice_weights.sum() for block in blocks)
    return sums / weight, jacobian / weight


def _offers(sample: Sample) -> Array:
    """(A,): the share of the cases in which each alternative is on offer."""
    offers = total(block.alternative_totals(block.choice_weights * np.ones(block.shape)) for block in sample.blocks)
    return offers / sum(block.choice_weights.sum() for block in sample.blocks)


def _immovable(fit: Fit, labels: Sequence[Label]) -> LogitChoiceError:
    if has_any_constant(fit, labels):
        return LogitChoiceError(
            "calibrate moves the alternatives' constants, and none of those on offer is free to move alone: they are "
            "fixed, tied by constraints, or set to zero by a penalty. Fit with free constants."
        )
    remedy = "Add `| 1` to the formula, or name an opt-out in outside=" if fit.design.roles.long else "Add an intercept"
    return LogitChoiceError(f"calibrate moves the alternatives' constants, and this model has none. {remedy}.")


def _require_partial(given: dict[Label, float], movable: list[Label], others: list[Label]) -> None:
    """Where several alternatives have no constant to move, the model decides how they split what is left."""
    if set(given) != set(movable):
        example = ", ".join(f"{label!r}: ..." for label in movable)
        raise LogitChoiceError(
            f"{listing(others)} have no free constants of their own (the model lacks them, or they are fixed or "
            f"tied), so their shares cannot be set. Give only the others', as {{{example}}}; or fit with a free "
            "constant for each alternative, by `| 1`."
        )
    if sum(given.values()) >= 1:
        raise LogitChoiceError(f"The target shares must add up to less than one, to leave some for {listing(others)}.")


def _goal(fit: Fit, sample: Sample, shares: object) -> _Goal:
    labels = sample.alternatives
    raising = raising_directions(fit, labels)
    offered = np.flatnonzero(_offers(sample))
    is_movable = raising[:, offered].any(axis=0)
    if not is_movable.any():
        raise _immovable(fit, labels)
    if len(offered) < 2:
        raise LogitChoiceError("The data offer a single alternative, whose share is one. Pass data with several.")

    given = given_shares(shares, labels, "target shares")
    on_offer, movable, others = (
        [labels[alt] for alt in alts] for alts in (offered, offered[is_movable], offered[~is_movable])
    )
    if absent := [label for label in given if label not in on_offer]:
        raise LogitChoiceError(f"{listing(absent)} is not on offer in these data. Leave it out of the target shares.")
    if len(others) > 1:
        _require_partial(given, movable, others)
    else:
        complete = complete_shares(given, on_offer, "target shares", _SLACK)
        given = dict(zip(on_offer, complete.tolist(), strict=True))

    moved = offered[is_movable]
    directions = raising[:, moved]
    if not others:
        # The changes average zero, so that an alternative that is not on offer keeps its place whatever the base.
        directions, moved = directions @ helmert(len(moved)).T, moved[:-1]
    members = moved[:, None] == np.arange(len(labels))
    targets = [given[labels[alt]] for alt in moved]
    rest = sum(given[label] for label in given.keys() - {labels[alt] for alt in moved}) or 1 - sum(targets)
    return _Goal(given, np.vstack([members, ~members.any(axis=0)]), np.array([*targets, rest]), directions)


def _gaps(fit: Fit, sample: Sample, goal: _Goal, params: Array) -> tuple[Array, Array]:
    """The log-odds of the predicted shares less those of the targets, (T,); and their (T, P) Jacobian."""
    with np.errstate(all="ignore"):  # A trial step may be wild.
        shares, jacobian = _mean_probabilities(fit.problem.heterogeneity.population(params), sample)
        shares, jacobian = goal.members @ shares, goal.members @ jacobian
        logs, slopes = np.log(shares / goal.targets), jacobian / shares[:, None]
        return logs[:-1] - logs[-1], slopes[:-1] - slopes[-1]


def _solved(
    gaps_at: Callable[[Array], tuple[Array, Array]], params: Array, directions: Array
) -> tuple[Array, Array] | None:
    """Newton's method along the directions: where the gaps close, and their Jacobian there. None if they do not."""
    gaps, jacobian = gaps_at(params)
    for _ in range(_STEPS):
        if not np.isfinite(jacobian).all():
            return None
        if np.abs(gaps).max() < _TOLERANCE:
            break
        step = directions @ np.linalg.lstsq(jacobian @ directions, -gaps, rcond=None)[0]
        for length in 0.5 ** np.arange(_HALVINGS):
            new_gaps, new_jacobian = gaps_at(params + length * step)
            if np.linalg.norm(new_gaps) < (1 - length / 10) * np.linalg.norm(gaps):
                params, gaps, jacobian = params + length * step, new_gaps, new_jacobian
                break
        else:
            break
    # Where utility is a small difference of huge terms, rounding stops the search a little short.
    return (params, jacobian) if np.abs(gaps).max() < _ROUNDING else None


def _require_attainable(sample: Sample, shares: dict[Label, float]) -> None:
    """No constant gives an alternative more than the cases in which it is offered."""
    for label, ceiling in zip(sample.alternatives, _offers(sample), strict=True):
        if shares.get(label, -1) >= ceiling:
            raise LogitChoiceError(
                f"{listing([label])} is on offer in a share {ceiling:.4g} of the cases, so no constant gives it "
                f"{shares[label]:.4g}. Lower its target, or pass data= in which it is offered more often."
            )


def _require_determined(fit: Fit, sample: Sample) -> None:
    if not fit.solution.undetermined:
        return
    shares, jacobian = _mean_probabilities(fit.population, sample)
    if np.isnan(fit.derived("", shares, jacobian @ fit.root, alternative_index(sample)).values).any():
        raise LogitChoiceError(
            "These shares depend on coefficients that have no finite estimate, so they cannot be calibrated. Use fewer "
            "classes, or hold those coefficients with fixed=."
        )


def _following(root: Array, directions: Array, response: Array) -> Array:
    """A (P, D) root, once the constants move by ``response`` with the other parameters so as to keep the shares."""
    moved = root + directions @ (response @ root)
    # What the targets alone decide has no error, rather than one of rounding.
    is_decided = np.linalg.norm(moved, axis=1) < _ROUNDING * np.linalg.norm(root, axis=1)
    return np.where(is_decided[:, None], 0.0, moved)


def calibrated(fit: Fit, shares: object, data: Data | None) -> Fit:
    """The fit whose constants give these shares, as means over the data."""
    sample, _ = fit.averaging_sample(data)
    if not sample.alternatives:
        raise LogitChoiceError("calibrate moves the constants of labelled alternatives. Fit with alt=, and add `| 1`.")
    goal = _goal(fit, sample, shares)
    _require_attainable(sample, goal.shares)
    found = _solved(lambda params: _gaps(fit, sample, goal, params), fit.params, goal.directions)
    if found is None:
        raise LogitChoiceError(
            "No constants give these target shares. Some alternatives may be on offer too seldom to reach theirs, or "
            "have a predicted share of zero; or the model may bound the shares. Check the targets against shares()."
        )
    params, jacobian = found

    # The implicit function theorem. The targets and the data are taken as known.
    response = -np.linalg.solve(jacobian @ goal.directions, jacobian)
    solution = replace(fit.solution, params=params)
    if simulation := solution.simulation:
        noise = _following(simulation.noise, goal.directions, response)
        solution = replace(solution, simulation=replace(simulation, noise=noise))
    if solution.profile:
        # The deviances at zero that it remembers are those of the old constants.
        at_zero = {key: value for key, value in solution.profile.at_zero.items() if not goal.directions[[*key]].any()}
        solution = replace(solution, profile=replace(solution.profile, at_zero=at_zero))
    root = _following(fit.covariance.root, goal.directions, response)
    result = replace(
        fit,
        solution=solution,
        covariance=replace(fit.covariance, root=root, replicates=None),
        calibration=Calibration(
            list(goal.shares), list(goal.shares.values()), data is None, fit.fitted_params, fit.fitted_root
        ),
    )
    _require_determined(result, sample)
    return result
