"""The logit's estimates by four routes. None uses the likelihood kernel or the Newton search of the main models."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import optimize, stats

from logitchoice._typing import Array, ColumnOrValues, Data, Label, Values
from logitchoice.derivations.classes import (
    CLASS_OPTIONS,
    Classes,
    classes_of,
    in_model_order,
    model_of_formula,
    require_finite_maximum,
)
from logitchoice.derivations.discriminant import gaussian_plugin
from logitchoice.derivations.margin import class_gram, minimise_risk
from logitchoice.docstrings import documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.models.base import EvalEnv, Missing
from logitchoice.models.reading import caller_environment
from logitchoice.public import public

_ERROR_STEP = 1 / 3  # The trapezoid rule is exact to about exp(-pi^2 / step) on these integrands.
_ROWS_PER_INTEGRAL = 200

# From (n, J) utilities: each case's log-likelihood, and its gradient in them.
CaseLikelihood = Callable[[Array], tuple[Array, Array]]


def by_irls(classes: Classes) -> Array:
    """The GLM: weighted least squares on the working response ``eta + V^-1 (y - mu)``, again and again."""
    design, rotation = classes.whitened()
    observed = classes.indicators[:, classes.others]
    # Start halfway between the outcomes and equal shares, where the link is finite.
    means = (observed + 1 / classes.count) / 2
    linear = np.log(means / (1 - means.sum(axis=1, keepdims=True)))
    coefs = np.array(np.inf)  # so that the first round is never the last
    for _ in range(200):
        variance = means[:, :, None] * (np.eye(means.shape[1]) - means[:, None, :])
        weighted_response = (np.einsum("nab,nb->na", variance, linear) + observed - means) * classes.weights[:, None]
        normal = class_gram(design, variance * classes.weights[:, None, None])
        previous = coefs
        coefs = np.linalg.solve(normal, (design.T @ weighted_response).reshape(-1)).reshape(design.shape[1], -1)
        if np.abs(coefs - previous).max() < 1e-10 * (1 + np.abs(coefs).max()):
            return (rotation @ coefs).reshape(-1)
        linear = design @ coefs
        means = np.exp(linear - np.logaddexp.reduce(linear, axis=1, initial=0, keepdims=True))
    raise LogitChoiceError("Iteratively reweighted least squares did not converge on these data. Use Logit or MNL.")


def _maximum(classes: Classes, likelihood: CaseLikelihood) -> Array:
    design, rotation = classes.whitened()
    weights = classes.weights / classes.weights.sum()

    def objective(point: Array) -> tuple[float, Array]:
        values, slopes = likelihood(design @ classes.with_base(point))
        return -weights @ values, -(design.T * weights @ slopes[:, classes.others]).reshape(-1)

    start = np.zeros(design.shape[1] * (classes.count - 1))
    point = optimize.minimize(objective, start, jac=True, method="BFGS", options={"gtol": 1e-7}).x
    # BFGS stops where the value is flat to rounding; the gradient can still be driven to zero.
    point = optimize.root(lambda point: objective(point)[1], point, tol=1e-11).x
    return (rotation @ point.reshape(len(rotation), -1)).reshape(-1)


def _threshold(classes: Classes, utilities: Array) -> tuple[Array, Array]:
    """``P(v + e >= 0)`` for a logistic error, from its distribution function."""
    sign = np.where(classes.indicators[:, 1], 1.0, -1.0)
    index = sign * (utilities[:, 1] - utilities[:, 0])
    values = stats.logistic.logcdf(index)
    return values, np.outer(sign * np.exp(stats.logistic.logpdf(index) - values), [-1, 1])


def _best_of_several(classes: Classes, utilities: Array) -> tuple[Array, Array]:
    """``P(v_y + e_y > v_j + e_j for all j)`` for Gumbel errors, integrated numerically over ``e_y``."""
    chosen = classes.indicators
    leads = np.where(chosen, np.inf, utilities[chosen][:, None] - utilities)
    # A choice that trails its best rival needs an error that much larger.
    worst_deficit = min(max(-leads.min(), 0), 200)
    errors = np.arange(-5, 35 + worst_deficit, _ERROR_STEP)
    log_density = stats.gumbel_r.logpdf(errors)
    values = np.empty(len(leads))
    slopes = np.empty(leads.shape)
    for start in range(0, len(leads), _ROWS_PER_INTEGRAL):
        rows = slice(start, start + _ROWS_PER_INTEGRAL)
        # The Gumbel's log-CDF is -exp(-x), whose slope is its own negative.
        log_cdfs = -np.exp(-np.maximum(leads[rows, :, None], -200) - errors)
        integrand = np.exp(log_density + log_cdfs.sum(axis=1)) * _ERROR_STEP
        probability = integrand.sum(axis=1).clip(1e-300)
        values[rows] = np.log(probability)
        slopes[rows] = (log_cdfs @ integrand[:, :, None])[:, :, 0] / probability[:, None]
    return values, slopes - chosen * slopes.sum(axis=1, keepdims=True)


def by_latent_utility(classes: Classes) -> Array:
    """Maximum likelihood, with probabilities taken from the distribution of the errors."""
    rule = _threshold if classes.count == 2 else _best_of_several
    return _maximum(classes, lambda utilities: rule(classes, utilities))


def by_bayes_rule(classes: Classes) -> Array:
    """Log-linear ratios of the class densities, fitted through the posterior; the priors then join the constants."""
    log_priors = np.log(classes.weights @ classes.indicators / classes.weights.sum())

    def log_posterior(log_densities: Array) -> tuple[Array, Array]:
        joint = log_densities + log_priors
        posterior = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
        return posterior[classes.indicators], classes.indicators - np.exp(posterior)

    prior_odds = (log_priors - log_priors[classes.base])[classes.others]
    return _maximum(classes, log_posterior) + np.outer(classes.constant, prior_odds).reshape(-1)


@documented(
    CLASS_OPTIONS,
    formula="""str
        A patsy formula with an intercept, whose outcome is each row's class.""",
)
@public
def representations(
    formula: str,
    data: Data,
    subset: Values | None = None,
    *,
    event: Label | None = None,
    base: Label | None = None,
    freq_weights: ColumnOrValues | None = None,
    missing: Missing = "drop",
    eval_env: EvalEnv = 0,
) -> pd.DataFrame:
    """Estimate one logit in four ways, for a binary or a multi-class outcome.

    {parameters}

    Returns
    -------
    DataFrame
        Parameters by route: ``glm``, ``latent``, ``margin`` and ``posterior``, which agree; and ``gaussian_plugin``,
        a different estimator, which need not.

    Examples
    --------
    >>> spector = sm.datasets.spector.load_pandas().data
    >>> lc.representations("GRADE ~ GPA", spector).loc["GPA"].round(2).to_dict()
    {'glm': 2.84, 'latent': 2.84, 'margin': 2.84, 'posterior': 2.84, 'gaussian_plugin': 3.03}
    """
    logit = model_of_formula(locals(), caller_environment(eval_env))
    classes = classes_of(logit, needs_constant="Bayes' rule")
    require_finite_maximum(logit)
    columns = {
        "glm": by_irls(classes),
        "latent": by_latent_utility(classes),
        "margin": minimise_risk(classes, "logistic", 0.0)[0],
        "posterior": by_bayes_rule(classes),
    }
    columns = {route: in_model_order(logit, coefs) for route, coefs in columns.items()}
    columns["gaussian_plugin"] = gaussian_plugin(logit).params.to_numpy()
    table = pd.DataFrame(columns, logit.data.param_names)
    return table.rename_axis(columns="route (gaussian_plugin is a different estimator)")
