"""Bayes' rule with Gaussian classes that share one covariance."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from logitchoice._typing import Array, ColumnOrValues, Data, Label, Values
from logitchoice.derivations.classes import CLASS_OPTIONS, Arguments, ClassRule, LinearRule, R, classes_of
from logitchoice.docstrings import documented
from logitchoice.estimation.identification import null_vectors
from logitchoice.estimation.pooled import conditioned
from logitchoice.exceptions import SeparationError, listing
from logitchoice.models.base import ChoiceModel, EvalEnv, Missing
from logitchoice.postestimation.priors import prior_shares
from logitchoice.public import public

Priors: TypeAlias = Mapping[Any, float] | pd.Series  # by label

_OPTIONS = CLASS_OPTIONS | {
    "exog": """array or DataFrame
        The regressors, with a constant.""",
    "priors": """dict, optional
        Each class's share of the population. The default is its share of the sample. They move only the constants.""",
    "unbiased": """bool
        Divide the pooled covariance by the cases less the classes, and not by the cases.""",
}

_NEGLIGIBLE_SPREAD = 1e-11  # as a share of a variable's largest value


class DiscriminantResults(LinearRule):
    """A fitted `GaussianDiscriminant`.

    Attributes
    ----------
    params : Series
        The logit coefficients that the classes imply.
    priors : Series
        Each class's share of the population.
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
        self.priors = priors
        self.means = means
        self.covariance = covariance


def _require_variation(root: Array, variables: Array, names: list[str]) -> None:
    """Refuse a singular covariance within the classes, given its triangular root, and name the variables at fault."""
    if not names:
        return
    negligible = _NEGLIGIBLE_SPREAD * np.abs(variables).max(axis=0)
    has_too_few_rows = len(root) < len(names)
    if not (has_too_few_rows or (np.abs(np.diag(root)) <= negligible).any()):
        return
    directions = null_vectors(root.T @ root, negligible) or [np.ones(len(names))]
    weights = directions[0] * variables.std(axis=0)
    terms = [name for name, weight in zip(names, weights, strict=True) if abs(weight) > 1e-7]
    raise SeparationError(
        f"{listing(terms)} does not vary within the classes, so their covariance is singular. Drop it.", terms
    )


def gaussian_plugin(logit: ChoiceModel, priors: Priors | None = None, unbiased: bool = False) -> DiscriminantResults:
    """The formulas under "Posterior" in docs/derivations.md, at the sample's moments."""
    classes = classes_of(logit, needs_constant="A Gaussian discriminant")
    conditioned(logit.problem.data, logit.problem.space)  # for its errors, if the design is short of rank
    labels = logit.alternatives

    # Without one constant column, the others can have a covariance of full rank.
    kept = np.delete(np.arange(len(classes.constant)), np.flatnonzero(classes.constant)[0])
    columns = logit.problem.design.parts["individual"].columns
    names = [columns[position].name for position in kept]
    variables = classes.design[:, kept]

    members = classes.indicators * classes.weights[:, None]
    sizes = members.sum(axis=0)
    shares = sizes / sizes.sum()
    if priors is not None:
        shares = prior_shares(priors, labels)
    means = members.T @ variables / sizes[:, None]

    # S = root' root. Solving with the root keeps the digits that forming S would lose.
    deviations = (variables - means[classes.labels]) * np.sqrt(classes.weights)[:, None]
    divisor = max(sizes.sum() - unbiased * classes.count, 1)
    root = np.linalg.qr(deviations, mode="r") / np.sqrt(divisor)
    _require_variation(root, variables, names)

    base_mean = means[classes.base]
    slopes = np.linalg.solve(root, np.linalg.solve(root.T, (means - base_mean).T))
    constants = np.log(shares / shares[classes.base]) - np.einsum("jk,kj->j", means + base_mean, slopes) / 2
    coefs = np.outer(classes.constant, constants)
    coefs[kept] += slopes
    return DiscriminantResults(
        logit,
        params=coefs[:, classes.others].reshape(-1),
        priors=pd.Series(shares, labels),
        means=pd.DataFrame(means, labels, names),
        covariance=pd.DataFrame(root.T @ root, names, names),
    )


@documented(_OPTIONS)
class GaussianDiscriminant(ClassRule):
    """Linear discriminant analysis, reported as the logit that it implies.

    {parameters}

    Examples
    --------
    >>> spector = sm.datasets.spector.load_pandas()
    >>> lc.GaussianDiscriminant(spector.endog, sm.add_constant(spector.exog)).fit().priors.round(2).tolist()
    [0.66, 0.34]
    """

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        priors: Priors | None = None,
        unbiased: bool = False,
        event: Label | None = None,
        base: Label | None = None,
        freq_weights: ColumnOrValues | None = None,
        missing: Missing = "drop",
    ) -> None:
        self._from_arrays(locals())

    @classmethod
    @documented(_OPTIONS)
    @public
    def from_formula(
        cls: type[R],
        formula: str,
        data: Data,
        subset: Values | None = None,
        *,
        priors: Priors | None = None,
        unbiased: bool = False,
        event: Label | None = None,
        base: Label | None = None,
        freq_weights: ColumnOrValues | None = None,
        missing: Missing = "drop",
        eval_env: EvalEnv = 0,
    ) -> R:
        """Build the estimator from a formula.

        {parameters}

        Returns
        -------
        GaussianDiscriminant

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> lc.GaussianDiscriminant.from_formula("GRADE ~ GPA", spector, priors={1: 0.25}).fit().priors.tolist()
        [0.75, 0.25]
        """
        return cls._from_formula(locals())

    def _configure(self, arguments: Arguments) -> None:
        self.priors = arguments["priors"]
        self.unbiased = arguments["unbiased"]

    @public
    def fit(self) -> DiscriminantResults:
        """Plug the sample's moments into Bayes' rule.

        Returns
        -------
        DiscriminantResults

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> lc.GaussianDiscriminant.from_formula("GRADE ~ GPA", spector).fit().means["GPA"].round(2).tolist()
        [2.95, 3.43]
        """
        return gaussian_plugin(self._logit, self.priors, self.unbiased)
