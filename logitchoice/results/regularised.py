"""The results of ``fit_regularized``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NoReturn, cast

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Hypothesis
from logitchoice.adapter import ContrastResults
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.estimation.equations import read_equations
from logitchoice.estimation.solution import Solution
from logitchoice.exceptions import LogitChoiceError, listing
from logitchoice.fitting import covariances
from logitchoice.fitting.problem import Problem
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.statistics import Statistics
from logitchoice.report.summary import Summary
from logitchoice.results.base import ChoiceResults
from logitchoice.results.estimates import Model

_AFTER_SELECTION = "its p-values would ignore the selection. Test the terms with fit() on other data"
_NO_COVARIANCE = {
    "opg": "the outer product stands in for the information only where the scores add up to zero",
    "bootstrap": "the bootstrap is not valid for coefficients that can be exactly zero",
}


def covariance_request(
    problem: Problem,
    solution: Solution | None,
    cov_type: str | None,
    cov_kwds: Mapping[str, object] | None,
    use_t: bool | None,
) -> covariances.Request:
    """As `covariances.request`. Its corrections count only the coefficients that the solution keeps."""
    if reason := _NO_COVARIANCE.get(str(cov_type).lower()):
        raise LogitChoiceError(f"fit_regularized has no cov_type={cov_type!r}: {reason}. Use 'HC0' or 'cluster'.")
    if solution is not None:
        space = problem.space.holding(solution.held_at_zero, solution.params)
        problem = replace(problem, restrictions=replace(problem.restrictions, space=space))
    return covariances.request(problem, cov_type, cov_kwds, use_t)


def _refuse(call: str, reason: str) -> NoReturn:
    raise LogitChoiceError(f"{call} is not valid after fit_regularized: {reason}.")


class RegularisedResults(ChoiceResults):
    """The results of ``fit_regularized``.

    Standard errors are those of the coefficients that are not zero, as if they had been chosen in advance. So are
    ``tvalues``, ``pvalues``, `conf_int` and the Wald tests, which are there as in statsmodels, and which no summary,
    table or plot shows.

    Attributes
    ----------
    trimmed : Series
        Flags of the coefficients that the penalty set to zero.
    nnz_params : int
        The number of the others, less any that are fixed. ``aic``, ``bic`` and the degrees of freedom count these.
    """

    def __init__(self, model: Model, fit: Fit) -> None:
        super().__init__(model, fit)
        self.trimmed = self._series(fit.trimmed.copy())
        self.nnz_params = Statistics(fit).n_params
        self.mle_retvals["trimmed"] = fit.trimmed.copy()

    @property
    def df_model(self) -> int:
        """`nnz_params`, less the constants."""
        return max(super().df_model - int(self.frozen_fit.trimmed.sum()), 0)

    @property
    def df_resid(self) -> float:
        """Cases less `nnz_params`."""
        return self.nobs - self.nnz_params

    def _request(self, cov_type: str, options: Mapping[str, object], use_t: bool | None) -> covariances.Request:
        return covariance_request(self.frozen_fit.problem, self.frozen_fit.solution, cov_type, options, use_t)

    def _zeros_in(self, r_matrix: Hypothesis) -> Array:
        """For each combination of the parameters, flags of the zeros that it involves."""
        return (read_equations(r_matrix, self.frozen_fit.space.names).matrix != 0) & self.frozen_fit.trimmed

    def cov_params(
        self, r_matrix: Hypothesis | None = None, column: str | int | Sequence[str | int] | None = None
    ) -> pd.DataFrame:
        """The covariance. It is NaN for whatever involves a coefficient that was set to zero.

        Parameters
        ----------
        r_matrix : str or array, optional
            Linear combinations, as in `t_test`.
        column : str, int or list, optional
            The names or positions of some parameters.

        Returns
        -------
        DataFrame
        """
        covariance = super().cov_params(r_matrix, column)
        if r_matrix is None:
            is_blank = self.frozen_fit.trimmed[self._names.get_indexer(covariance.index)]
        else:
            is_blank = self._zeros_in(r_matrix).any(axis=1)
        return covariance.mask(is_blank[:, None] | is_blank)

    @documented(
        RESULT_OPTIONS,
        method="""{"wald"}, optional
            There is no other.""",
    )
    def conf_int(self, alpha: float = 0.05, *, method: str | None = None) -> pd.DataFrame:
        """statsmodels' Wald limits, which allow for neither the selection nor the shrinkage.

        {parameters}

        Returns
        -------
        DataFrame
            The lower limits in column 0, and the upper in column 1.
        """
        if method not in (None, "wald"):
            _refuse(f"conf_int(method={method!r})", "it needs a maximum likelihood fit. Use fit()")
        return super().conf_int(alpha, method="wald")

    @documented(RESULT_OPTIONS)
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of estimates, as numbers.

        {parameters}

        Returns
        -------
        DataFrame
            ``estimate`` and ``std_err``. The usual columns of tests and limits are NaN.
        """
        frame = super().summary_frame(alpha)
        frame.iloc[:, 2:] = np.nan
        return frame

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """As `summary`, but with DataFrames for its ``tables``.

        Parameters
        ----------
        yname, xname, title, alpha
            As in `summary`.

        Returns
        -------
        Summary
        """
        found = super().summary2(yname, xname, title, alpha)
        facts, estimates = cast(list[pd.DataFrame], found.tables)
        return Summary(found.document, [facts, estimates.iloc[:, :2]])

    @documented(RESULT_OPTIONS)
    def t_test(self, r_matrix: Hypothesis) -> ContrastResults:
        """statsmodels' tests, which ignore the selection. One that involves a zero gives NaN.

        {parameters}

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        test = super().t_test(r_matrix)
        is_blank = self._zeros_in(r_matrix).any(axis=1)
        for name in ("sd", "statistic", "tvalue", "pvalue"):
            figures = getattr(test, name)
            setattr(test, name, np.where(is_blank.reshape(np.shape(figures)), np.nan, figures))
        return test

    def wald_test(self, r_matrix: Hypothesis, *, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """statsmodels' joint test, which ignores the selection. One that involves a zero is refused.

        Parameters
        ----------
        r_matrix, use_f, scalar
            As in `ChoiceResults.wald_test`.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        if len(zeros := self._names[self._zeros_in(r_matrix).any(axis=0)]):
            raise LogitChoiceError(
                f"The penalty set {listing(zeros)} to zero, with no standard error. Leave that out of the hypothesis."
            )
        return super().wald_test(r_matrix, use_f=use_f, scalar=scalar)

    # What would mislead.

    def wald_test_terms(self, *_: object, **__: object) -> NoReturn:
        """Refused, since the terms were chosen on the same data."""
        _refuse("wald_test_terms", _AFTER_SELECTION)

    def t_test_pairwise(self, *_: object, **__: object) -> NoReturn:
        """Refused, since the levels were chosen on the same data."""
        _refuse("t_test_pairwise", _AFTER_SELECTION)

    def combine_test(self, *_: object, **__: object) -> NoReturn:
        """Refused, since the penalty itself draws the outcomes together."""
        _refuse("combine_test", _AFTER_SELECTION)

    def rebase(self, *_: object, **__: object) -> NoReturn:
        """Refused, since the penalty depends on the base."""
        _refuse("rebase", "the penalty depends on the base. Fit again with base=, or see coef_matrix(base=)")

    def with_priors(self, *_: object, **__: object) -> NoReturn:
        """Refused, since the correction is for maximum likelihood."""
        _refuse("with_priors", "fit with weights= equal to the population share over the sample share of each choice")
