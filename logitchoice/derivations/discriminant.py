"""Bayes' rule with Gaussian classes that share one covariance."""

from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.derivations.classes import ClassRule, LinearRule, classes_of
from logitchoice.estimation.identification import null_vectors
from logitchoice.estimation.pooled import conditioned
from logitchoice.exceptions import SeparationError, listing
from logitchoice.models.base import ChoiceModel
from logitchoice.postestimation.priors import prior_shares


class DiscriminantResults(LinearRule):
    """A fitted `GaussianDiscriminant`.

    Attributes
    ----------
    params : Series
        The logit coefficients that the classes imply.
    priors : Series
    means : DataFrame
        Classes by variables.
    covariance : DataFrame
        The pooled covariance within classes.
    """

    def __init__(
        self, logit: ChoiceModel, params: Array, priors: pd.Series, means: pd.DataFrame, covariance: pd.DataFrame
    ) -> None:
        shares = ", ".join(f"{label} {share:.4g}" for label, share in priors.items())
        notes = [f"Priors: {shares}.", "These equal the logit's estimates only in large samples of Gaussian classes."]
        super().__init__(logit, params, "Gaussian discriminant: implied logit coefficients", notes)
        self.priors, self.means, self.covariance = priors, means, covariance


def gaussian_plugin(logit: ChoiceModel, priors: Any = None, unbiased: bool = False) -> DiscriminantResults:
    classes = classes_of(logit, needs_constant="A Gaussian discriminant")
    conditioned(logit.problem.data, logit.problem.space)
    kept = np.delete(np.arange(len(classes.constant)), np.flatnonzero(classes.constant)[0])
    names, labels = [logit.problem.design.parts["individual"].columns[k].name for k in kept], logit.alternatives
    variables, members = classes.design[:, kept], classes.indicators * classes.weights[:, None]
    sizes = members.sum(axis=0)
    shares = sizes / sizes.sum() if priors is None else prior_shares(priors, labels)
    means = members.T @ variables / sizes[:, None]
    deviations = (variables - means[classes.labels]) * np.sqrt(classes.weights)[:, None]
    root = np.linalg.qr(deviations, mode="r") / np.sqrt(max(sizes.sum() - unbiased * classes.count, 1))
    if len(kept) and (len(root) < len(kept) or (np.abs(np.diag(root)) <= 1e-11 * np.abs(variables).max(axis=0)).any()):
        vector = (null_vectors(root.T @ root, 1e-11 * np.abs(variables).max(axis=0)) or [np.ones(len(kept))])[0]
        terms = [name for name, weight in zip(names, vector * variables.std(axis=0), strict=True) if abs(weight) > 1e-7]
        raise SeparationError(
            f"{listing(terms)} does not vary within the classes, so their covariance is singular. Drop it.", terms
        )
    slopes = np.linalg.solve(root, np.linalg.solve(root.T, (means - means[classes.base]).T))
    constants = np.log(shares / shares[classes.base]) - np.einsum("jk,kj->j", means + means[classes.base], slopes) / 2
    coefs = np.outer(classes.constant, constants)
    coefs[kept] += slopes
    frames = pd.DataFrame(means, labels, names), pd.DataFrame(root.T @ root, names, names)
    return DiscriminantResults(logit, coefs[:, classes.others].reshape(-1), pd.Series(shares, labels), *frames)


class GaussianDiscriminant(ClassRule):
    """Linear discriminant analysis, reported as the logit that it implies.

    Parameters
    ----------
    endog, exog
        As in `Logit` or `MNL`. ``exog`` needs a constant.
    priors : dict, optional
        Each class's share of the population. The default is its share of the sample. They move only the constants.
    unbiased : bool
        Divide the pooled covariance by the cases less the classes, and not by the cases.
    event, base, freq_weights, missing
        As in `Logit` and `MNL`.
    """

    def _configure(self, priors: Any = None, unbiased: bool = False, **options: Any) -> dict[str, Any]:
        self.priors, self.unbiased = priors, unbiased
        return options

    def fit(self) -> DiscriminantResults:
        """Plug the sample's moments into Bayes' rule."""
        return gaussian_plugin(self._logit, self.priors, self.unbiased)
