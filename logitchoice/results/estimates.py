"""The core of every result: estimates, their uncertainty, and fit statistics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Hypothesis, Label
from logitchoice.adapter import ResultsAdapter, Unlabelled
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.docstrings import MODEL_OPTIONS, RESULT_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known
from logitchoice.fitting import covariances
from logitchoice.fitting.problem import Problem
from logitchoice.postestimation import functions, hypotheses, inference, intervals
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.statistics import Statistics
from logitchoice.public import public
from logitchoice.storage.state import Storable

R = TypeVar("R", bound="Estimates")


class Model(Storable, Protocol):
    """What results ask of the model that they came from."""

    def with_problem(self, problem: Problem) -> "Model": ...

    def with_design(
        self, design: Design, options: Mapping[str, Any], dataset_of: Callable[[Design], Dataset]
    ) -> "Model": ...


def _retvals(fit: Fit) -> dict[str, object]:
    solution = fit.solution
    retvals: dict[str, object] = dict(vars(solution.convergence))
    if not fit.is_maximum_likelihood:
        retvals["estimator"] = solution.estimator.value
    if solution.segmentation:
        retvals.update(n_starts=solution.segmentation.n_starts, n_best=solution.segmentation.n_best)
    return retvals


class Estimates(ResultsAdapter):
    """Labelled estimates and their covariance. See `ChoiceResults`."""

    model: Model

    def __init__(self, model: Model, fit: Fit) -> None:
        self.frozen_fit = fit
        self._names = pd.Index(fit.space.names)
        self._introduce(model, self._series(fit.estimates.copy()), fit.df, fit.covariance.cluster_df)
        self.converged = fit.solution.converged
        self.mle_retvals = _retvals(fit)
        self.cov_type = fit.covariance.type
        self.cov_kwds = {**fit.covariance.options, "description": fit.covariance.description}
        if fit.covariance.replicates is not None:
            self.cov_kwds["failed"] = self.cov_kwds["reps"] - len(fit.covariance.replicates)

    @property
    def _index(self) -> pd.Index:
        return self._names.view()  # so that naming one table's index names no other's

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._index, copy=False)

    @property
    def _results(self) -> Unlabelled:
        """What statsmodels' tools read. They expect a value for each row of ``model.exog``, and for no other."""
        fit = self.frozen_fit
        if not fit.data.has_local_rows or len(fit.data.sample.rows) == len(fit.data.sample.index):
            return Unlabelled(self)
        problem = fit.problem.on(fit.data.on(fit.data.sample.compacted()))
        return Unlabelled(type(self)(self.model, replace(fit, problem=problem)))

    # Estimates and their uncertainty.

    @cached_property
    def normalized_cov_params(self) -> pd.DataFrame:
        """statsmodels' name for `cov_params`."""
        return self.cov_params()

    @cached_property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that is fixed, or has no finite estimate."""
        return self._series(self.frozen_fit.errors.copy())

    @cached_property
    @public
    def tvalues(self) -> pd.Series:
        """z-values, or t-values where ``use_t``.

        After Firth's penalty they are the signed roots of the penalised likelihood ratios, and not ``params / bse``.
        """
        return self._series(hypotheses.z_values(self.frozen_fit))

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the normal distribution; where ``use_t``, from t on ``df_resid_inference``."""
        return self._series(inference.p_values(self.tvalues.to_numpy(), self.frozen_fit.df))

    @documented(
        RESULT_OPTIONS,
        method="""{"wald", "profile", "percentile"}, optional
            The default is Wald's; and after Firth's penalty, the profile's. A profile interval holds the values that
            the likelihood-ratio test does not reject. Percentiles are those of a bootstrap's replicates.""",
    )
    @public
    def conf_int(
        self, alpha: float = 0.05, *, method: Literal["wald", "profile", "percentile"] | None = None
    ) -> pd.DataFrame:
        """Confidence limits.

        {parameters}

        Returns
        -------
        DataFrame
            The lower limits in column 0, and the upper in column 1.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.conf_int().loc["GPA"].round(2).tolist()
        [0.63, 5.05]
        >>> results.conf_int(method="profile").loc["GPA"].round(2).tolist()
        [0.88, 5.4]
        """
        return pd.DataFrame(intervals.limits(self.frozen_fit, alpha, method), self._index)

    @property
    def replicates(self) -> pd.DataFrame | None:
        """After a bootstrap, the estimates of each replicate that did not fail. Otherwise None."""
        replicates = self.frozen_fit.covariance.replicates
        if replicates is None:
            return None
        return pd.DataFrame(np.where(self.frozen_fit.unknown, np.nan, replicates), columns=self._index)

    def cov_params(
        self, r_matrix: Hypothesis | None = None, column: str | int | Sequence[str | int] | None = None
    ) -> pd.DataFrame:
        """The covariance of the parameters, of some of them, or of linear combinations.

        Parameters
        ----------
        r_matrix : str or array, optional
            The combinations, as in `t_test`.
        column : str, int or list, optional
            The names or positions of the parameters.

        Returns
        -------
        DataFrame
        """
        covariance = hypotheses.covariance_of(self.frozen_fit, r_matrix)
        if r_matrix is not None:
            return pd.DataFrame(covariance)
        full = pd.DataFrame(covariance, self._index, self._index, copy=False)
        if column is None:
            return full
        names = [self._names[each] if isinstance(each, int | np.integer) else each for each in one_or_many(column)]
        require_known("parameter", names, self.frozen_fit.space.names)
        return full.loc[names, names]

    @documented(RESULT_OPTIONS)
    @public
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of estimates, as numbers.

        {parameters}

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``z``, ``p_value``, ``ci_lower`` and ``ci_upper``.
        """
        fit = self.frozen_fit
        columns = [fit.estimates, self.bse, self.tvalues, self.pvalues, intervals.limits(fit, alpha)]
        return pd.DataFrame(np.column_stack(columns), self._index, inference.FRAME_COLUMNS)

    def _request(self, cov_type: str, options: Mapping[str, object], use_t: bool | None) -> covariances.Request:
        return covariances.request(self.frozen_fit.problem, cov_type, options, use_t)

    @documented(
        MODEL_OPTIONS,
        cov_type="""{"nonrobust", "opg", "HC0", "HC1", "cluster", "bootstrap"}
            The covariance.""",
        **{
            "**options": """optional
                The keys of ``cov_kwds``, given directly as in statsmodels."""
        },
    )
    @public
    def get_robustcov_results(
        self: R,
        cov_type: str = "HC1",
        cov_kwds: Mapping[str, object] | None = None,
        *,
        use_t: bool | None = None,
        **options: object,
    ) -> R:
        """The same estimates with another covariance.

        {parameters}

        Returns
        -------
        ChoiceResults
            Of the same class as these.

        Examples
        --------
        >>> results = lc.Logit.from_formula("vote ~ age", sm.datasets.anes96.load_pandas().data).fit()
        >>> results.get_robustcov_results("cluster", groups="income").cov_kwds["description"]
        'clustered by income (24 clusters)'
        """
        fit = self.frozen_fit
        fit.require_uncalibrated("get_robustcov_results")
        if fit.priors:
            raise LogitChoiceError("Choose the covariance first, and then call with_priors.")
        # A choice of t or normal tests holds until another is made.
        options = {"use_t": fit.covariance.options.get("use_t"), **(cov_kwds or {}), **options}
        request = self._request(cov_type, options, use_t)
        return type(self)(self.model, fit.with_covariance(request.covariance(fit.solution)))

    def coef_matrix(
        self, base: Label | None = None, normalization: Literal["base", "sum_zero"] = "base"
    ) -> pd.DataFrame:
        """The coefficients of the chooser's traits and the constants.

        Parameters
        ----------
        base : label, optional
            The alternative to measure from, which is left out. The default is the model's.
        normalization : {"base", "sum_zero"}
            Under ``"sum_zero"`` every alternative has a column and each row adds up to zero, as scikit-learn's do.

        Returns
        -------
        DataFrame
            Terms by alternatives.
        """
        return functions.coef_matrix(self.frozen_fit.problem, self.frozen_fit.estimates, base, normalization)

    # The fit as a whole.

    @property
    def nobs(self) -> float:
        """The number of cases; frequency weights count as repeats."""
        return Statistics(self.frozen_fit).nobs

    @property
    def n_units(self) -> float | None:
        """The number of people in a panel; None without one."""
        return Statistics(self.frozen_fit).n_units

    @property
    def df_model(self) -> int:
        """Free parameters, less the constants. Each fixed value or independent constraint takes one away."""
        return self.frozen_fit.problem.df_model

    @property
    def df_resid(self) -> float:
        """Cases less free parameters."""
        return self.nobs - self.frozen_fit.space.n_free

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return Statistics(self.frozen_fit).llf

    @property
    @public
    def llnull(self) -> float:
        """The log-likelihood with constants only, keeping offset and weights. NaN for unlabelled alternatives."""
        return self.frozen_fit.data.llnull

    @property
    def llzero(self) -> float:
        """The log-likelihood at equal shares."""
        return self.frozen_fit.data.llzero

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, against `llnull`."""
        return Statistics(self.frozen_fit).prsquared

    @property
    def prsquared_zero(self) -> float:
        """The same against `llzero`."""
        return 1 - self.llf / self.llzero

    @property
    def llr(self) -> float:
        """The likelihood ratio against `llnull` if the model has constants, and otherwise against `llzero`."""
        return Statistics(self.frozen_fit).llr

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`. NaN where that is not chi-squared, as with sampling weights or clusters."""
        return Statistics(self.frozen_fit).llr_pvalue

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return Statistics(self.frozen_fit).aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the number of cases."""
        return Statistics(self.frozen_fit).bic

    @property
    def caic(self) -> float:
        """Bozdogan's consistent AIC, with the number of cases: `bic` plus the number of free parameters."""
        return Statistics(self.frozen_fit).caic

    @property
    def bic_units(self) -> float | None:
        """`bic` with the number of people. None where there is no panel and everyone has the same tastes."""
        return Statistics(self.frozen_fit).bic_units

    @property
    def caic_units(self) -> float | None:
        """`caic` with the number of people, or None as for `bic_units`."""
        return Statistics(self.frozen_fit).caic_units
