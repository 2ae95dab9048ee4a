"""Confidence limits for the parameters of a fit."""

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.profile import Path, Surface
from logitchoice.estimation.signs import Signs
from logitchoice.estimation.solution import Estimator
from logitchoice.exceptions import LogitChoiceError, listing, require_alpha, require_option, warn
from logitchoice.fitting.neighbourhood import Neighbourhood
from logitchoice.postestimation import inference, priors
from logitchoice.postestimation.fit import Fit

METHODS = (None, "wald", "profile", "percentile")
_VAGUE_LOG_SCALE = 1.0  # the standard error of a typical case's
_ENDLESS = 1e4  # A profile that has not fallen enough in this many standard errors never will.


def _wald(fit: Fit, alpha: float) -> Array:
    reach = inference.critical_value(alpha, fit.df) * fit.errors
    return fit.params[:, None] + np.outer(reach, [-1, 1])


def _percentiles(fit: Fit, alpha: float) -> Array:
    require_alpha(alpha)
    fit.require_uncalibrated("A percentile interval")
    replicates = fit.covariance.replicates
    if replicates is None:
        raise LogitChoiceError(
            "Percentile intervals are those of a bootstrap's replicates. Fit with cov_type='bootstrap', and without "
            "with_priors."
        )
    # The r-th smallest of R replicates has a share r / (R + 1) of their distribution below it.
    needed = int(np.ceil(2 / alpha - 1 - 1e-9))
    if len(replicates) < needed:
        raise LogitChoiceError(
            f"{len(replicates):,} replicates do not reach the tails for alpha={alpha:g}. That takes {needed:,}, and "
            "far more to be stable. Raise reps."
        )
    if fit.solution.estimator is Estimator.FIRTH:
        warn("Where data separate, so does every replicate, and percentile intervals are too short. Use the default.")
    return np.quantile(replicates, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull").T


def _profile_changes(fit: Fit, surface: Surface, position: int, critical: float, is_spread: bool) -> Array:
    """How far one parameter can fall, and rise, before the likelihood ratio rejects it."""
    by_model = np.linalg.norm(fit.solution.root[position])
    path = Path(surface, fit.solution.root[[position]], np.ones(1))
    # Rao and Scott: the ratio is divided by the design effect, so that with ample data the limits are Wald's.
    inflation = fit.errors[position] / by_model
    if is_spread and fit.covariance.replicates is not None:
        inflation = max(inflation, 1)  # Replicates pile up at zero, which is no gain from the design.
    critical *= inflation
    lowest = -fit.params[position] / by_model if is_spread else -_ENDLESS
    distances = np.array([path.crossing(critical, lowest) if lowest < 0 else 0.0, path.crossing(critical, _ENDLESS)])
    changes = np.where(np.abs(distances) == _ENDLESS, np.copysign(np.inf, distances), distances * by_model)
    if distances[0] == lowest and is_spread:
        changes[0] = -fit.params[position]  # so that the limit is exactly zero
    return changes


def _require_near_origin(fit: Fit) -> None:
    """The coefficients are those where the scale's columns are zero. Far from the data, they lie on a curved ridge."""
    if fit.solution.scale_centre is None:
        return
    of_scale = fit.space.positions(Role.SCALE)
    moves = fit.solution.scale_centre[:, None] * fit.solution.root[of_scale]
    if np.linalg.norm(moves.sum(axis=0)) > _VAGUE_LOG_SCALE:
        column = fit.space.parameters[of_scale[np.linalg.norm(moves, axis=1).argmax()]].column
        raise LogitChoiceError(
            f"The coefficients are those of a case whose {column} is zero, which is so far from the data that their "
            f"profiles span orders of magnitude. Use center({column}) in the scale."
        )


def _profile(fit: Fit, alpha: float) -> Array:
    if not (fit.is_maximum_likelihood and fit.solution.converged):
        raise LogitChoiceError(
            "Profile intervals need a converged fit, by maximum likelihood or with Firth's penalty; and one of the "
            "second kind that version 0.1 stored must be fitted again. Otherwise use method='wald'."
        )
    fit.require_uncalibrated("A profile interval")
    _require_near_origin(fit)
    critical = inference.critical_value(alpha, fit.df)
    surface = Neighbourhood.of(fit.problem, priors.uncorrected(fit)).surface(fit.data.n_choices)
    mixing = fit.problem.heterogeneity.mixing
    spreads = [group.diagonal for group in Signs.of(mixing, fit.space).groups] if mixing.dimensions else []

    limits = np.outer(fit.params, [1, 1])
    varying = np.flatnonzero(fit.errors > 0).tolist()
    for position in varying:
        limits[position] += _profile_changes(fit, surface, position, critical, position in spreads)
    if failed := [fit.space.names[position] for position in varying if np.isnan(limits[position]).any()]:
        warn(
            f"The likelihood has no clear maximum at some values of {listing(failed)}, so a limit is NaN. The data "
            "say little about that side, and Wald's limit there is too near."
        )
    return limits


def limits(fit: Fit, alpha: float, method: str | None = None) -> Array:
    """(P, 2); NaN for a parameter that is fixed, or has no finite estimate."""
    require_option("method", method, METHODS)
    if method == "percentile":
        found = _percentiles(fit, alpha)
    elif fit.ratios and method != "wald":
        found = fit.ratios.limits(np.eye(len(fit.params)), alpha)
    elif method == "profile":
        found = _profile(fit, alpha)
    else:
        return _wald(fit, alpha)
    return np.where(np.isnan(fit.errors)[:, None], np.nan, found)
