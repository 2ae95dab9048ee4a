"""What statsmodels' discrete models have besides a likelihood, and what its tools ask of them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from logitchoice._typing import Array, Params, Values
from logitchoice.adapter import ModelAdapter
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError, NotApplicableError
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import residuals
from logitchoice.likelihoods.softmax import Softmax
from logitchoice.models.views import ModelData, of_used_rows
from logitchoice.postestimation.score_tests import restricting_equations
from logitchoice.public import public


class Origin(str):
    """The formula of a model that statsmodels takes apart into arrays, with the names that their columns lose."""

    columns: list[str]

    @classmethod
    def of(cls, data: ModelData, formula: str | None) -> "Origin":
        origin = cls(formula or f"{data.ynames} ~ 0 + {' + '.join(data.columns)}")
        origin.columns = data.columns
        return origin

    def named(self, exog: Values) -> Values:
        if np.shape(exog)[1:] != (len(self.columns),):
            return exog
        return pd.DataFrame(np.asarray(exog), columns=self.columns)


class DiscreteModel(ModelAdapter):
    """The part of every model that speaks of a design matrix and its linear indices. See `ChoiceModel`."""

    problem: Problem
    data: ModelData

    # The data.

    @property
    def endog(self) -> Array:
        """The outcome of the rows used: 0/1 or shares, or for an MNL each outcome's position."""
        return self.data.endog

    @property
    def exog(self) -> Array:
        """The design of the rows used. In long data it has a column for each utility coefficient."""
        return self.data.exog

    @property
    def k_constant(self) -> int:
        """1 if the model has constants, and otherwise 0."""
        return self.data.k_constant

    @property
    def J(self) -> int:
        """The number of outcomes, or of alternatives."""
        if not self.problem.design.alternatives:
            raise NotApplicableError("J counts the alternatives by their labels, and these have none. Give alt=.")
        return len(self.problem.design.alternatives)

    @property
    def K(self) -> int:
        """The number of columns of `exog`."""
        return len(self.data.columns)

    @property
    def df_model(self) -> int:
        """Free parameters, less the constants."""
        return self.problem.df_model

    @property
    def df_resid(self) -> float:
        """Cases less free parameters."""
        return self.problem.data.census.n_cases - self.problem.space.n_free

    # The link.

    def _require_logit(self, name: str, remedy: str, *, binary: bool = False, long: bool = False) -> None:
        """Refuse what is for the plain logit alone: by default, for Logit and MNL."""
        outcome = self.problem.design.roles.outcome
        if not self.problem.is_plain_logit or (binary and not outcome.is_binary) or (outcome.is_long and not long):
            models = "Logit" if binary else "the plain logit" if long else "Logit and MNL"
            raise NotApplicableError(f"{name} is for {models}, with no scale=. {remedy}")

    def cdf(self, X: Values) -> Array:
        """The probabilities at some linear indices.

        Parameters
        ----------
        X : array
            Such as ``exog @ params``. For an MNL, a column for each outcome but the base.

        Returns
        -------
        ndarray
            Logit: the event's. MNL: a column for each outcome.

        Examples
        --------
        >>> lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).cdf([0]).tolist()
        [0.5]
        """
        self._require_logit("cdf", "Use predict.")
        design, indices = self.problem.design, np.asarray(X, float)
        if design.roles.outcome.is_binary:
            return expit(indices)
        if self.J == 2 and indices.ndim == 1:
            indices = indices[:, None]
        if indices.shape[-1:] != (self.J - 1,):
            raise LogitChoiceError(f"X needs a column for each of the {self.J - 1} outcomes but the base.")
        return softmax(np.insert(indices, design.base, 0, axis=-1), axis=-1)

    def pdf(self, X: Values) -> Array:
        """The logistic density, which is the slope of a Logit's `cdf`.

        Parameters
        ----------
        X : array
            Linear indices.

        Returns
        -------
        ndarray
        """
        self._require_logit("pdf", "For the slopes of the probabilities use get_margeff.", binary=True)
        indices = np.asarray(X, float)
        return expit(indices) * expit(-indices)

    # Derivatives in the indices.

    def _not_base(self) -> Array:
        """The slots that have an index: of a binary outcome, the event's alone, which makes no axis."""
        design = self.problem.design
        others = np.delete(np.arange(self.J), design.base)
        return others[0] if design.roles.outcome.is_binary else others

    @documented(MODEL_OPTIONS)
    @public
    def score_factor(self, params: Params) -> Array:
        """The slope of the weighted log-likelihood in each row's index, so that `score` is ``exog.T @ score_factor``.

        {parameters}

        Returns
        -------
        ndarray
            A value for each row of `exog`; in an MNL, one for each outcome but the base.
        """
        self._require_logit("score_factor", "Use score_obs.", long=True)
        vector, sample = self.problem.vector(params), self.problem.data.sample

        def of_block(block: Block) -> Array:
            return block.weights * residuals(block, Softmax(block.utilities(vector)).probabilities)

        factors = of_used_rows(sample, of_block)
        return factors if sample.roles.long else factors[self._not_base()].T

    @documented(MODEL_OPTIONS)
    @public
    def hessian_factor(self, params: Params) -> Array:
        """The second derivatives of the weighted log-likelihood in each row's indices.

        {parameters}

        Returns
        -------
        ndarray
            A negative value for each row of `exog`; in an MNL, a (J - 1, J - 1) matrix for each.
        """
        self._require_logit("hessian_factor", "Use hessian.")
        vector, others = self.problem.vector(params), self._not_base()

        def of_block(block: Block) -> Array:
            probabilities = Softmax(block.utilities(vector)).probabilities
            # 1 - p is the sum of the other probabilities, which keeps its digits where p is all but 1.
            products = probabilities[:, None] * probabilities * (1 - np.eye(self.J))[..., None]
            products[np.diag_indices(self.J)] = -products.sum(axis=1)
            return products * block.choice_weights

        factors = np.moveaxis(of_used_rows(self.problem.data.sample, of_block), -1, 0)
        return factors[:, others][..., others]

    # For statsmodels' MLEInfluence.

    def _deriv_score_obs_dendog(self, params: Params) -> Array:
        self._require_logit("MLEInfluence", "Use get_influence.", binary=True)
        if self.problem.space.n_free < len(self.problem.space):
            raise LogitChoiceError("MLEInfluence takes no account of fixed or constraints. Use get_influence.")
        (weights,) = of_used_rows(self.problem.data.sample, lambda block: block.choice_weights[None])
        return self.exog * weights[:, None]

    def _deriv_mean_dparams(self, params: Params) -> Array:
        self._require_logit("MLEInfluence", "Use get_influence.", binary=True)
        vector = self.problem.vector(params)
        utilities = of_used_rows(self.problem.data.sample, lambda block: block.utilities(vector))
        return self.exog * self.pdf(utilities[1] - utilities[0])[:, None]

    # For its Mediation.

    def _get_init_kwds(self) -> dict[str, Any]:
        """The options with which to build this model again: from `endog` and `exog`, or from another frame."""
        design = self.problem.design
        name = "Rebuilding a model from its arrays, as statsmodels' Mediation does,"
        self._require_logit(name, "Use simulate and predict instead.", binary=True)
        if design.roles.columns or design.grouped:
            raise NotApplicableError(
                f"{name} would lose its weights, offset, panel, availability or group sizes. Build it without them."
            )
        options: dict[str, Any] = {"formula": Origin.of(self.data, design.formula), "event": design.alternatives[1]}
        equations = restricting_equations(self.problem.restrictions)
        if len(equations.values):
            options["constraints"] = tuple(equations)
        return options
