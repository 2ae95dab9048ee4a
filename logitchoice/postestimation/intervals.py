"""Confidence limits for the parameters of a fit."""

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError, require_option
from logitchoice.postestimation import inference
from logitchoice.postestimation.fit import Fit


def limits(fit: Fit, alpha: float, method: str | None = None) -> Array:
    """(P, 2)."""
    require_option("method", method, (None, "wald", "profile"))
    if fit.ratios and method != "wald":
        found = fit.ratios.limits(np.eye(len(fit.params)), alpha)
        return np.where(fit.space.estimated[:, None], found, np.nan)
    if method == "profile":
        raise LogitChoiceError(
            "Only a converged fit(penalty='firth') has profile intervals, and one stored by version 0.1 must be "
            "fitted again. Otherwise use method='wald'."
        )
    reach = inference.critical_value(alpha, fit.df) * fit.errors
    return fit.params[:, None] + np.outer(reach, [-1, 1])
