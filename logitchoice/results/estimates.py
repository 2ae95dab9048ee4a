"""The core of every result: estimates, fit statistics and tests."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults, WaldTestResults

from logitchoice._typing import Array
from logitchoice.estimation.covariance import Covariance, Scores
from logitchoice.estimation.layout import Solution
from logitchoice.exceptions import LogitChoiceError, one_or_many, require_known, require_option, unknown
from logitchoice.postestimation import inference
from logitchoice.postestimation.ratios import PenalisedRatios
from logitchoice.results import covariances

if TYPE_CHECKING:
    from logitchoice.models.base import ChoiceModel


class Estimates(LikelihoodModelResults, ResultsWrapper):
    """Labelled estimates and their covariance. See `ChoiceResults`."""

    # Table makers recognise labelled results by ResultsWrapper, but these need no wrapping.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    model: "ChoiceModel"

    def __init__(
        self, model: "ChoiceModel", solution: Solution, covariance: Covariance, priors: dict[str, Any] | None = None
    ) -> None:
        self._solution, self._covariance, self._priors = solution, covariance, priors
        self.model, self._root, self._names = model, covariance.root, model._names
        LikelihoodModelResults.__init__(self, model, self._series(solution.params.copy()))
        del self.normalized_cov_params
        self.converged, self.mle_retvals = solution.converged, dict(solution.retvals)
        self.cov_type, self.cov_kwds = covariance.type, {**covariance.options, "description": covariance.description}
        self.use_t = self._has_finite_df = math.isfinite(covariance.df)
        if self._has_finite_df:
            self.df_resid_inference = covariance.df  # statsmodels' name for the degrees of freedom of tests

    @property
    def _index(self) -> pd.Index:
        return self.model._name_index.view()  # so that naming one table's index names no other's

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, self._index, copy=False)

    @property
    def _terms(self) -> dict[str, list[int]]:
        """The positions of each term's free parameters."""
        terms: dict[str, list[int]] = {}
        for position in np.flatnonzero(self.model._free).tolist():
            terms.setdefault(self.model._parameters[position].term, []).append(position)
        return terms

    @property
    def _slopes(self) -> list[int]:
        """The positions of the parameters that are zero if the model explains nothing."""
        model = self.model
        slopes = [p.slope and not (p.constant and model._nests_constants) for p in model._parameters]
        return np.flatnonzero(np.array(slopes) & self.bse.notna().to_numpy()).tolist()

    @cached_property
    def _ratios(self) -> PenalisedRatios | None:
        """The tests and intervals after Firth's penalty. None where they are Wald's."""
        if "profile" not in self._solution.extras:
            return None
        build_surface = None if self.model._samples is None else partial(self.model._penalised_surface, self._solution)
        groups = [tuple(group) for group in (*self._terms.values(), self._slopes) if group]
        return PenalisedRatios.of(self._solution, self._covariance, build_surface, groups)

    def _solution_without_rows(self) -> Solution:
        """The solution, with what its tests and intervals need once the rows are gone."""
        if self._ratios is None:
            return self._solution
        extras = self._solution.extras
        return replace(self._solution, extras={**extras, "profile": {**extras["profile"], **self._ratios.record()}})

    @cached_property
    def normalized_cov_params(self) -> pd.DataFrame:
        return self.cov_params()

    @cached_property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that is fixed."""
        return self._series(np.where(self.model._free, np.linalg.norm(self._root, axis=1), np.nan))

    @cached_property
    def tvalues(self) -> pd.Series:
        """z-values, or t-values where `use_t`.

        After Firth's penalty they are the signed roots of the penalised likelihood ratios, and not ``params / bse``.
        """
        if self._ratios:
            return self._series(self._ratios.signed_roots(np.eye(len(self._names)), np.zeros(len(self._names))))
        return self._series(inference.z_values(self._solution.params, self.bse.to_numpy()))

    @cached_property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values, from the normal distribution; where `use_t`, from t on ``df_resid_inference``."""
        return self._series(inference.p_values(self.tvalues.to_numpy(), self._covariance.df))

    def _limits(self, alpha: float, method: str | None = None) -> Array:
        if self._ratios and method != "wald":
            return np.where(self.model._free[:, None], self._ratios.limits(np.eye(len(self._names)), alpha), np.nan)
        reach = np.outer(self.bse, [-1, 1]) * inference.critical_value(alpha, self._covariance.df)
        return self._solution.params[:, None] + reach

    def conf_int(self, alpha: float = 0.05, *, method: str | None = None) -> pd.DataFrame:
        """Confidence limits, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
        method : {"wald", "profile"}, optional
            The default is Wald's; and after Firth's penalty, the profile of the penalised likelihood.
        """
        require_option("method", method, (None, "wald", "profile"))
        if method == "profile" and not self._ratios:
            raise LogitChoiceError(
                "Only a converged fit(penalty='firth') has profile intervals, and one stored by version 0.1 must be "
                "fitted again. Otherwise use method='wald'."
            )
        return pd.DataFrame(self._limits(alpha, method), self._index)

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> pd.DataFrame:
        """The covariance of the parameters, of some of them by name or position, or of linear combinations."""
        if r_matrix is not None:
            projected = inference.constraints(r_matrix, self._names)[0] @ self._root
            return pd.DataFrame(projected @ projected.T)
        full = pd.DataFrame(self._root @ self._root.T, self._index, self._index, copy=False)
        if column is None:
            return full
        names = [self._names[each] if isinstance(each, int | np.integer) else each for each in one_or_many(column)]
        require_known("parameter", names, self._names)
        return full.loc[names, names]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of estimates, as numbers."""
        columns = np.column_stack([self._solution.params, self.bse, self.tvalues, self.pvalues, self._limits(alpha)])
        return pd.DataFrame(columns, self._index, inference.FRAME_COLUMNS)

    def get_robustcov_results(
        self, cov_type: str = "HC1", cov_kwds: Mapping[str, Any] | None = None, **options: Any
    ) -> Any:
        """The same estimates with another covariance.

        Parameters
        ----------
        cov_type : {"nonrobust", "opg", "HC0", "HC1", "cluster"}
        cov_kwds : dict, optional
        **options
            The keys of ``cov_kwds``, given directly as in statsmodels.
        """
        if self._priors:
            raise LogitChoiceError("Choose the covariance first, and then call with_priors.")
        request = covariances.request(self.model, cov_type, {**(cov_kwds or {}), **options})
        results = type(self)(self.model, self._solution, request.covariance(self._solution))
        if self._ratios and results._ratios:
            results._ratios.at_zero = self._ratios.at_zero  # They do not depend on the covariance.
        return results

    def _score_products(self, scores: Scores, size: int) -> Array:
        """The middle of a sandwich for any scores, clustered as this fit's covariance is."""
        request = covariances.repeated_request(self.model, self._covariance)
        return request.meat(request.model._likelihood_of(self._solution), scores, np.eye(size)).products

    @property
    def nobs(self) -> float:
        """The number of cases; frequency weights count as repeats."""
        cases = self.model._census.n_cases
        return int(cases) if cases.is_integer() else cases

    @property
    def n_units(self) -> float | None:
        """The number of people in a panel; None without one."""
        return None if self.model._design.roles.panel is None else self.model._census.n_units

    @property
    def _n_free(self) -> int:
        return int(self.model._free.sum())

    @property
    def df_model(self) -> int:
        """Free parameters, less the constants."""
        return self.model.df_model

    @property
    def df_resid(self) -> float:
        """Cases less free parameters."""
        return self.nobs - self._n_free

    @property
    def llf(self) -> float:
        """The log-likelihood."""
        return float(self._solution.llf)

    @property
    def llnull(self) -> float:
        """The log-likelihood with constants only, keeping offset and weights. NaN for unlabelled alternatives."""
        return self.model._llnull

    @property
    def llzero(self) -> float:
        """The log-likelihood at equal shares."""
        return self.model._llzero

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, against `llnull`."""
        return 1 - self.llf / self.llnull if self.llnull else np.nan

    @property
    def prsquared_zero(self) -> float:
        """The same against `llzero`."""
        return 1 - self.llf / self.llzero

    @property
    def llr(self) -> float:
        """The likelihood ratio against `llnull` if the model has constants, and otherwise against `llzero`."""
        return 2 * (self.llf - (self.llnull if self.model._nests_constants else self.llzero))

    @property
    def _is_maximum_likelihood(self) -> bool:
        return self._solution.retvals.get("estimator") is None

    @property
    def _llr_is_chi2(self) -> bool:
        model = self.model
        nested = not model._held.any() and (model._nests_constants or not model._design.roles.offsets)
        return (
            nested
            and self._is_maximum_likelihood
            and self.cov_type != "cluster"
            and model._design.roles.weights is None
        )

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`. NaN where that is not chi-squared, as with sampling weights or clusters."""
        return inference.chi2_tail(self.llr, self.df_model) if self._llr_is_chi2 else np.nan

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return 2 * (self._n_free - self.llf)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the number of cases."""
        return float(np.log(self.nobs) * self._n_free - 2 * self.llf)

    def _hypotheses(self, r_matrix: Any) -> inference.Hypotheses:
        matrix, values = inference.constraints(r_matrix, self._names)
        return inference.Hypotheses.of(matrix, values, self._solution.params, self._root)

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """Test linear hypotheses one by one. After Firth's penalty, by the signed root of the penalised ratio.

        Parameters
        ----------
        r_matrix : str, array or (array, array)
            As in statsmodels: ``"time = 2 * cost, income:bus = 0"``, ``R``, or ``(R, q)``.
        """
        stated = self._hypotheses(r_matrix)
        if not self._ratios:
            return inference.t_test(stated, self._covariance.df, stated.z)
        test = inference.t_test(stated, self._covariance.df, self._ratios.signed_roots(stated.matrix, stated.values))
        test.conf_int = partial(self._ratios.limits, stated.matrix)
        return test

    def wald_test(self, r_matrix: Any, *, use_f: bool | None = None, scalar: bool = True) -> ContrastResults:
        """Test linear hypotheses jointly. After Firth's penalty, by the penalised likelihood ratio.

        Parameters
        ----------
        r_matrix : str, array or (array, array)
            As in `t_test`.
        use_f : bool, optional
            Refer the statistic to an F distribution. That is the default where `use_t`, as in a survey design.
        scalar : bool
            Accepted as in statsmodels. The statistic is always a number.
        """
        stated = self._hypotheses(r_matrix)
        statistic, df = inference.wald_test(stated)
        if self._ratios:
            statistic = self._ratios.joint(stated.matrix, stated.values, statistic)
        if use_f or (use_f is None and self._has_finite_df):
            denominator = self._covariance.df if self._has_finite_df else self.df_resid
            test = ContrastResults(F=statistic / df, df_num=df, df_denom=denominator)
        else:
            test = ContrastResults(
                chi2=statistic, statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,)
            )
        test.pvalue, test.df = float(test.pvalue), df
        return test

    def t_test_pairwise(self, term_name: str, *_: Any, **__: Any) -> None:
        """Not supported: statsmodels' version would read the wrong parameters. Use `t_test`."""
        raise LogitChoiceError(
            f"Compare levels of {term_name} with t_test, as in 'g[T.b] = g[T.c]', or with shares(at=)."
        )

    def f_test(self, r_matrix: Any) -> ContrastResults:
        """`wald_test`, referred to an F distribution."""
        return self.wald_test(r_matrix, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] = (),
        combine_terms: Sequence[str] = (),
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test each term of the formula: all its columns, for all alternatives, at once.

        Parameters
        ----------
        skip_single : bool
            Leave out terms with one parameter.
        extra_constraints : list of (name, hypothesis)
        combine_terms : list of str
            For each, one more test of all the terms whose names contain it.
        scalar : bool
            Accepted as in statsmodels.
        """
        terms, identity = self._terms, np.eye(len(self._names))
        hypotheses = [(term, identity[rows]) for term, rows in terms.items() if len(rows) > 1 or not skip_single]
        for part in combine_terms or ():
            if not (rows := [row for term, own in terms.items() if part in term for row in own]):
                raise LogitChoiceError(unknown("term", part, terms))
            hypotheses.append((part, identity[rows]))
        hypotheses += extra_constraints or ()
        tests = [self.wald_test(hypothesis) for _, hypothesis in hypotheses]
        found = [(test.statistic, test.pvalue, test.df) for test in tests]
        table = pd.DataFrame(found, [name for name, _ in hypotheses], ["statistic", "pvalue", "df_constraint"])
        if self._has_finite_df:
            table["df_denom"] = self._covariance.df
        tested = WaldTestResults(None, "F" if self._has_finite_df else "chi2", None, table=table)
        tested.pvalue = tested.pvalues
        return tested

    def coef_matrix(self, base: Any = None, normalization: str = "base") -> pd.DataFrame:
        """The coefficients of the chooser's traits and the constants, terms by alternatives.

        Parameters
        ----------
        base : label, optional
            The alternative to measure from, which is left out. The default is the model's.
        normalization : {"base", "sum_zero"}
            Under ``"sum_zero"`` every alternative has a column and each row adds up to zero, as scikit-learn's do.
        """
        return self.model._coef_matrix(self._solution.params, base, normalization)


def normalised(table: pd.DataFrame, base: Any, normalization: str) -> pd.DataFrame:
    """Coefficients with a column for every alternative, measured from one of them or from their mean."""
    require_option("normalization", normalization, ("base", "sum_zero"))
    if base not in table.columns.tolist():
        raise LogitChoiceError(unknown("base", base, table.columns))
    if normalization == "sum_zero":
        return table.sub(table.mean(axis=1), axis=0)
    position = table.columns.tolist().index(base)
    return table.sub(table.iloc[:, position], axis=0).iloc[:, np.arange(table.shape[1]) != position]
