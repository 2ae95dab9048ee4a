"""Information criteria, with those that allow for a model that is wrong."""

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError, require_option
from logitchoice.fitting import covariances
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.statistics import Statistics


def _variance_ratios(fit: Fit) -> Array:
    """The eigenvalues of the sandwich times the information. They are near 1 if the model is right."""
    covariance = fit.covariance
    if covariance.type in ("nonrobust", "opg"):
        covariance = covariances.request(fit.problem, "HC0", None).covariance(fit.solution)
    # In units of the errors, so that no column's scale decides what counts as zero.
    errors = np.linalg.norm(fit.solution.root, axis=1, keepdims=True)
    units = np.where(errors > 0, errors, 1)
    whitened = np.linalg.lstsq(fit.solution.root / units, covariance.root / units, rcond=None)[0]
    return np.linalg.eigvalsh(whitened @ whitened.T)


def information_criterion(fit: Fit, name: str, more_parameters: float) -> float | tuple[float, float]:
    require_option("crit", name, ("aic", "bic", "tic", "gbic"))
    statistics = Statistics(fit)
    if name == "aic":
        return statistics.aic + 2 * more_parameters
    if name == "bic":
        return statistics.bic + float(np.log(statistics.nobs)) * more_parameters

    if more_parameters:
        raise LogitChoiceError(f"dk_params is for 'aic' and 'bic'; {name!r} estimates its own penalty.")
    if not (fit.is_maximum_likelihood and fit.solution.converged) or fit.priors or fit.solution.undetermined:
        raise LogitChoiceError(
            f"{name!r} is for a converged maximum likelihood fit, with finite estimates and no priors."
        )
    ratios = _variance_ratios(fit)
    if name == "tic":
        return float(2 * (ratios.sum() - statistics.llf))
    if ratios.size and ratios[0] < 1e-12 * ratios[-1]:
        raise LogitChoiceError("'gbic' needs a covariance of full rank, and there are too few clusters for that.")
    gbic = statistics.bic - float(np.log(ratios).sum())
    return gbic, gbic + float(ratios.sum())
