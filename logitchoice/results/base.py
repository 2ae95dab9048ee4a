"""The results of every model. Each method is a line or two over `postestimation`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation import firth
from logitchoice.estimation.covariance import numerical_root
from logitchoice.estimation.layout import Solution
from logitchoice.estimation.search import Likelihood
from logitchoice.exceptions import LogitChoiceError, unknown
from logitchoice.likelihoods.population import Population
from logitchoice.postestimation import (
    effects,
    fit_quality,
    markets,
    model_tests,
    odds,
    prediction,
    priors,
    welfare,
    willingness,
)
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.inference import ChiSquaredTest
from logitchoice.postestimation.scenarios import reweighted, warn_of_incomplete
from logitchoice.postestimation.tastes import RandomTastes, SegmentTastes
from logitchoice.report.entries import Entry
from logitchoice.report.summary import Displayed, Summary
from logitchoice.report.tables import Document, Grid
from logitchoice.results import summary
from logitchoice.results.estimates import Estimates
from logitchoice.storage import files, schema

At = Mapping[Any, Any] | None


class ChoiceResults(Displayed, Estimates):
    """The results of a fit.

    Methods that take ``data`` use the estimation data by default. Those that average take ``by``, a column, a list of
    columns or an aligned array, for subgroups; and ``at``, ``{column: value or list}``, for predictive margins.

    Attributes
    ----------
    params : Series
        The estimates, by name.
    converged : bool
    mle_retvals : dict
        The number of iterations, the last Newton decrement, and why a search failed, if it did.
    cov_type : str
    """

    # What a model's own results may add or replace.

    def _more_facts(self) -> tuple[summary.Facts, summary.Facts]:
        return [], []

    def _more_grids(self, alpha: float) -> list[Grid]:
        return []

    @property
    def _tastes(self) -> SegmentTastes | RandomTastes:
        return SegmentTastes(self._solution.params, self._root, self.model._coefficients, np.ones(1))

    # Shared machinery.

    @cached_property
    def _population(self) -> Population:
        return self.model._population(self._solution.params)

    @property
    def _is_penalised(self) -> bool:
        return firth.is_penalised(self._solution)

    @property
    def _test_facts(self) -> dict[str, str]:
        """Which tests the parameters have, where there is a choice."""
        if not self._is_penalised:
            return {}
        return {"Tests": "profile likelihood" if self._ratios else "Wald"}

    def _derived(
        self,
        title: str,
        values: Array,
        root: Array,
        rows: pd.Index,
        columns: pd.Index | None = None,
        notes: Sequence[str] = (),
    ) -> Derived:
        notes = notes if self.converged else ["The fit did NOT converge, so these are not valid.", *notes]
        facts = {"Covariance": self._covariance.description, **({"Tests": "Wald"} if self._is_penalised else {})}
        return Derived(title, values, root, rows, columns, notes, facts=facts, df=self._covariance.df)

    def _averaging_sample(self, data: Any, outcome: bool = False) -> tuple[Sample, pd.DataFrame]:
        """A sample with its weights, and the frame behind it."""
        sample, frame = self.model._weighted_sample(data, outcome)
        if data is not None:
            warn_of_incomplete(sample)
        if self._priors and (factors := priors.factors_for(self, sample, frame, data is None or outcome)) is not None:
            sample = reweighted(sample, factors)
        return sample, frame

    def _entry(self, alpha: float) -> Entry:
        return summary.entry(self, alpha)

    def _document(self) -> Document:
        return self.summary().document

    # Display.

    def summary(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """The estimates and the facts of the fit, to print, display or export.

        ``yname``, ``xname`` and ``title`` replace the names of the outcome, the parameters and the table.
        """
        if xname is not None and len(xname) != len(self._names):
            raise LogitChoiceError(f"xname must have {len(self._names)} names, one for each parameter.")
        return Summary(summary.document(self, alpha, title, yname, xname))

    def summary2(
        self,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """As `summary`, but with DataFrames for its ``tables``."""
        found = self.summary(yname, xname, title, alpha)
        statistic = "z" if np.isinf(self._covariance.df) else "t"
        columns = ["Coef.", "Std.Err.", statistic, f"P>|{statistic}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        return Summary(
            found.document, [pd.DataFrame(found.tables[0].data), self.summary_frame(alpha).set_axis(columns, axis=1)]
        )

    # Tests.

    def lr_test(self, restricted: "ChoiceResults") -> ChiSquaredTest:
        """The likelihood-ratio test against a nested fit on the same cases. It allows for spreads at zero."""
        return model_tests.lr_test(self, restricted)

    def iia_test(self, drop: Any, method: str = "suest") -> ChiSquaredTest:
        """Test independence of irrelevant alternatives, by refitting without some.

        Parameters
        ----------
        drop : label or list
        method : {"suest", "hausman"}
            The joint sandwich, which is never negative; or the classical difference of covariances.
        """
        return model_tests.iia_test(self, drop, method)

    # Prediction.

    def predict(self, data: Any = None, which: str = "probability", *, exog: Any = None, **columns: Any) -> Any:
        """Predict, on the input's index.

        Parameters
        ----------
        data : DataFrame, optional
            Or an array, for a model built from arrays. A Dask DataFrame gives a Dask collection, which for long data
            holds the ids beside the values.
        which : {"probability", "utility", "choice"}
            statsmodels' ``"mean"`` and ``"linear"`` mean the first two.
        exog
            statsmodels' name for ``data``.
        **columns
            ``case``, ``alt``, ``panel``, ``available`` or ``offset``, as arrays to go with an array.

        Returns
        -------
        Series or DataFrame
            Logit: the event's. MNL: a column per outcome. Long data: a value per row. NaN for an incomplete case.
        """
        return self.model._predict(self._population, data if exog is None else exog, which, columns)

    def get_prediction(self, data: Any = None) -> prediction.Prediction:
        """Probabilities with standard errors and intervals."""
        sample = self.model._prediction_sample(data)
        return prediction.get_prediction(sample, self._population, self._root, self._covariance.df)

    def simulate(self, data: Any = None, seed: Any = None) -> pd.Series | pd.DataFrame:
        """Draw a new outcome column from the fitted model. A person keeps their coefficients over their cases."""
        return self.model.simulate(self._solution.params, data, seed=seed)

    def logsum(self, data: Any = None) -> pd.Series:
        """The expected maximum utility of each case, without Euler's constant."""
        return prediction.case_values(self.model._prediction_sample(data), self._population.logsums, "logsum")

    def pred_table(self, data: Any = None, *, threshold: float | None = None) -> pd.DataFrame:
        """Weighted counts of observed choices (rows) by the most probable alternative (columns).

        For Logit, ``threshold`` is the probability above which the event is predicted.
        """
        return fit_quality.pred_table(self._averaging_sample(data, outcome=True)[0], self._population, threshold)

    def evaluate(self, data: Any = None) -> fit_quality.Performance:
        """The log-likelihood, log loss, hit rate and shares on data with an outcome, such as a hold-out sample."""
        sample = self._averaging_sample(data, outcome=True)[0]
        llf = self._llf_of(self.model._on(sample)._likelihood_of(self._solution, reported=True))
        return fit_quality.performance(sample, self._population, llf, self.model._is_labelled)

    def _llf_of(self, likelihood: Likelihood) -> float:
        return likelihood.value(self._solution.params)

    # The GLM, latent-utility, margin and posterior views.

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The fitted utilities, which is what statsmodels' Logit calls by this name."""
        return self.predict(which="utility")

    @cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from that of a saturated model."""
        return 2 * (self.model._blocks.sum(fit_quality.saturated_loglike) - self.llf)

    @cached_property
    def pearson_chi2(self) -> float:
        """Pearson's statistic, over all cases and alternatives."""
        return self.model._blocks.sum(partial(fit_quality.pearson_statistic, self._population))

    @property
    def resid_response(self) -> pd.Series | pd.DataFrame:
        """Observed shares less probabilities, shaped as `predict`."""
        return fit_quality.response_residuals(self.model._sample, self._population)

    @property
    def resid_pearson(self) -> pd.Series | pd.DataFrame:
        """Residuals whose squares add up to `pearson_chi2`, shaped as `predict`."""
        return fit_quality.pearson_residuals(self.model._sample, self._population)

    @property
    def resid_dev(self) -> pd.Series:
        """The root of each case's deviance; signed for a binary outcome."""
        return fit_quality.deviance_residuals(self.model._sample, self._population)

    @property
    def classification_margins(self) -> pd.Series:
        """For each case, the utility of what was chosen less that of its best rival."""
        return fit_quality.classification_margins(self.model._sample, self._population)

    def with_priors(self, shares: Mapping[Any, float]) -> "ChoiceResults":
        """Correct the constants, and their covariance, of a fit on a sample that was drawn on the outcome.

        Parameters
        ----------
        shares : dict
            Each alternative's share of the population.

        Returns
        -------
        ChoiceResults
            Its averages reweight any data that have the outcome column. Data without it count as the population's.
        """
        params, root, found = priors.corrected(self, shares)
        return type(self)(
            self.model, replace(self._solution, params=params), replace(self._covariance, root=root), found
        )

    # Derived quantities.

    def shares(self, data: Any = None, baseline: Any = None, *, by: Any = None, at: At = None) -> Derived:
        """The mean probability of each alternative; with ``baseline``, its change from those data."""
        return effects.shares(self, data, baseline, by, at)

    def get_margeff(
        self,
        at: str | Mapping[Any, Any] = "overall",
        method: str = "dydx",
        variables: Any = None,
        *,
        dummy: bool = False,
        data: Any = None,
        by: Any = None,
    ) -> Derived:
        """The effect of each data column on the probabilities, through every term that uses it.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"} or dict
            Average over cases; evaluate at one typical case; give every case's, without errors; or set columns.
        method : {"dydx", "eyex", "dyex", "eydx"}
            An ``e`` takes that side in logs.
        variables : str or list, optional
        dummy : bool
            Treat numeric 0/1 columns as factors, which always give changes from their base level.
        data, by
            See the class.

        Returns
        -------
        Derived
            Logit: by variable. Traits of the chooser: variables by alternatives. An attribute: as `elasticities`.
        """
        return effects.marginal_effects(self, at, method, variables, dummy, data, by)

    def elasticities(
        self, variable: Any, average: str = "probability", *, data: Any = None, by: Any = None, at: At = None
    ) -> Derived:
        """Rows are the alternative whose share responds; columns, the one whose attribute changes.

        ``average="probability"`` gives the elasticity of the aggregate share, and ``"simple"`` the mean over the cases
        that offer both alternatives.
        """
        return effects.elasticities(self, variable, average, data, by, at)

    def diversion_ratios(self, variable: Any, *, data: Any = None, by: Any = None, at: At = None) -> Derived:
        """Where the share that each column's alternative loses goes. Each column adds up to one."""
        return effects.diversion_ratios(self, variable, data, by, at)

    def wtp(
        self, price: Any, ci: str = "delta", *, at: At = None, variables: Any = None, data: Any = None, seed: int = 0
    ) -> willingness.WillingnessToPay:
        """Willingness to pay, ``-(dV/dx) / (dV/dprice)``, for each attribute. The value of time is its negative.

        Parameters
        ----------
        price : str
        ci : {"delta", "fieller", "krinsky-robb"}
        at : dict, optional
            Where to evaluate slopes that vary, as with ``np.log(cost)`` or an interaction.
        variables : str or list, optional
        data : DataFrame, optional
            Used only to learn whether slopes vary.
        seed : int
            For Krinsky and Robb's draws.

        Returns
        -------
        WillingnessToPay
            With random coefficients, the population's median; with classes, a column for each.
        """
        return willingness.willingness_to_pay(self, price, ci, at, variables, data, seed)

    def consumer_surplus(
        self, data: Any, price: Any, baseline: Any = None, *, by: Any = None, at: At = None
    ) -> Derived:
        """The mean change per case, in money, from ``baseline`` to ``data``. Positive is better off."""
        return welfare.consumer_surplus(self, data, price, baseline, by, at)

    def market(
        self, products: Any, label: Any = "product", *, data: Any = None, no_choice: bool = True
    ) -> pd.DataFrame:
        """Offer a table of products to each person in the sample: long data for `shares` and the rest.

        Where a trait changes between a person's tasks, it is offered in each of those.

        Parameters
        ----------
        products : DataFrame
            A row for each product, with its attributes.
        label : str
            The column, or index, that names them.
        data : DataFrame, optional
            Long data from which to take the people.
        no_choice : bool
            Add the model's outside option, if it has one.
        """
        if self._priors and data is None:
            raise LogitChoiceError("This sample is not the population. Pass people from the population as data=.")
        return markets.market(self.model._design, self._averaging_sample(data)[0], products, label, no_choice)

    def odds_ratios(self) -> Derived:
        """``exp(b)`` for the utility coefficients. Intervals come from the log scale, and tests are against one.

        After Firth's penalty both are the profile's, as the coefficients' are.
        """
        return odds.odds_ratios(self)

    def delta_method(self, func: Callable[[pd.Series], Any]) -> Derived:
        """Any function of the labelled parameters that gives a number, an array, a dict, a Series or a DataFrame."""

        def labelled(params: Array) -> pd.Series | pd.DataFrame:
            try:
                value = func(self._series(params.copy()))
            except KeyError as error:
                raise LogitChoiceError(unknown("parameter", error.args[0], self._names)) from error
            return (
                pd.DataFrame(value)
                if np.ndim(value) == 2
                else pd.Series(value if np.ndim(value) or isinstance(value, dict) else {"value": value})
            )

        def flat(params: Array) -> Array:
            return labelled(params).to_numpy(float).reshape(-1)

        params, shape = self._solution.params, labelled(self._solution.params)
        return self._derived("Delta method", flat(params), numerical_root(flat, params, self._root), *shape.axes)

    # Storage.

    def _state(self, solution: Solution | None = None) -> dict[str, Any]:
        fit = schema.dump_fit(solution or self._solution_without_rows(), self._covariance, self._priors)
        return {**self.model._state(), "fit": fit}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to a JSON file that holds none of the data's rows. Open it with `load`."""
        schema.refuse_rows(self.model._design, self.model._census)
        files.save(self._state(), schema.own_objects(self.model._design), path)

    load = staticmethod(files.load)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.model._reduced(self._state(self._solution if self.model._has_local_rows else None))

    def remove_data(self) -> None:
        """Forget the estimation rows, leaving what `save` keeps."""
        self._solution = self._solution_without_rows()
        if self._ratios:
            self._ratios.forget_rows()
        self.model = self.model._without_rows()
