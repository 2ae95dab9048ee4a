"""What results predict for each case, and how well."""

from functools import cached_property, partial
from typing import Literal

import pandas as pd

from logitchoice._typing import Data, Labelled, Seed, Values
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.postestimation import fit_quality, forecasts, prediction
from logitchoice.public import public
from logitchoice.results.estimates import Estimates

Which = Literal["probability", "utility", "choice", "mean", "linear"]

PREDICT_OPTIONS = {
    "data": """DataFrame, optional
        Or an array, for a model built from arrays. The default is the estimation data. A Dask DataFrame gives a Dask
        collection, which for long data holds the ids beside the values.""",
    "which": """{"probability", "utility", "choice"}
        statsmodels' ``"mean"`` and ``"linear"`` mean the first two.""",
    "exog": """DataFrame, optional
        statsmodels' name for ``data``.""",
    "**columns": """array, optional
        ``case``, ``alt``, ``panel``, ``available`` or ``offset``, to go with an array.""",
}


class Predictions(Estimates):
    """`Estimates`, and what they say about each case. See `ChoiceResults`."""

    @documented({}, **PREDICT_OPTIONS)
    @public
    def predict(
        self, data: Data | None = None, which: Which = "probability", *, exog: Data | None = None, **columns: Values
    ) -> Labelled:
        """Predict, on the input's index.

        {parameters}

        Returns
        -------
        Series or DataFrame
            Logit: the event's. MNL: a column per outcome. Long data: a value per row. NaN for an incomplete case.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.predict(pd.DataFrame({"GPA": [3, 4]})).round(2).tolist()
        [0.23, 0.84]
        """
        fit = self.frozen_fit
        return forecasts.predict(fit.data, fit.population, data if exog is None else exog, which, columns)

    @documented(RESULT_OPTIONS)
    @public
    def get_prediction(self, data: Data | None = None) -> prediction.Prediction:
        """Probabilities with standard errors and intervals.

        {parameters}

        Returns
        -------
        Prediction

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.get_prediction(pd.DataFrame({"GPA": [3]})).summary_frame().round(2).to_dict("records")
        [{'predicted': 0.23, 'se': 0.09, 'ci_lower': 0.1, 'ci_upper': 0.45}]
        """
        fit = self.frozen_fit
        return prediction.get_prediction(fit.data.prediction_sample(data), fit.population, fit.root, fit.df)

    @documented(RESULT_OPTIONS)
    @public
    def simulate(self, data: Data | None = None, seed: Seed = None) -> Labelled:
        """Draw a new outcome column from the fitted model. A person keeps their coefficients over their cases.

        {parameters}

        Returns
        -------
        Series
            Coded as the model's outcome is, and missing in a case whose probabilities have no finite estimate.
            Successes and failures come as a DataFrame.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.simulate(seed=0).shape
        (32,)
        """
        fit = self.frozen_fit
        doubts = fit.population if fit.solution.undetermined else None
        return forecasts.simulate(fit.problem, fit.params, data, seed, doubts)

    @documented(RESULT_OPTIONS)
    @public
    def logsum(self, data: Data | None = None) -> pd.Series:
        """The expected maximum utility, without Euler's constant.

        {parameters}

        Returns
        -------
        Series
            By case.
        """
        fit = self.frozen_fit
        return prediction.case_values(fit.data.prediction_sample(data), fit.population.logsums, "logsum")

    @documented(
        RESULT_OPTIONS,
        threshold="""float, optional
            For Logit, the probability above which the event is predicted.""",
    )
    @public
    def pred_table(self, data: Data | None = None, *, threshold: float | None = None) -> pd.DataFrame:
        """Weighted counts of what was chosen against what was most probable.

        {parameters}

        Returns
        -------
        DataFrame
            Observed choices by predicted ones.
        """
        sample, _ = self.frozen_fit.averaging_sample(data, outcome=True)
        return fit_quality.pred_table(sample, self.frozen_fit.population, threshold)

    @documented(RESULT_OPTIONS)
    @public
    def evaluate(self, data: Data | None = None) -> fit_quality.Performance:
        """The log-likelihood, log loss, hit rate and shares on data with an outcome, such as a hold-out sample.

        {parameters}

        Returns
        -------
        Performance

        Examples
        --------
        >>> voters = sm.datasets.anes96.load_pandas().data
        >>> results = lc.Logit.from_formula("vote ~ PID", voters[::2]).fit()
        >>> round(results.evaluate(voters[1::2]).hit_rate, 2)
        0.9
        """
        fit = self.frozen_fit
        sample, _ = fit.averaging_sample(data, outcome=True)
        return fit_quality.performance(sample, fit.population, fit.llf_on(sample), fit.data.is_labelled)

    # The GLM, latent-utility and margin views.

    @property
    def fittedvalues(self) -> Labelled:
        """The fitted utilities, which is what statsmodels' Logit calls by this name."""
        return self.predict(which="utility")

    @cached_property
    @public
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from that of a saturated model."""
        return 2 * (self.frozen_fit.data.blocks.sum(fit_quality.saturated_loglike) - self.llf)

    @cached_property
    @public
    def pearson_chi2(self) -> float:
        """Pearson's statistic, over all cases and alternatives."""
        return self.frozen_fit.data.blocks.sum(partial(fit_quality.pearson_statistic, self.frozen_fit.population))

    @property
    @public
    def resid_response(self) -> Labelled:
        """Observed shares less probabilities, shaped as `predict`."""
        return fit_quality.response_residuals(self.frozen_fit.data.sample, self.frozen_fit.population)

    @property
    @public
    def resid_pearson(self) -> Labelled:
        """Residuals whose squares add up to `pearson_chi2`, shaped as `predict`."""
        return fit_quality.pearson_residuals(self.frozen_fit.data.sample, self.frozen_fit.population)

    @property
    @public
    def resid_dev(self) -> pd.Series:
        """The root of each case's deviance; signed for a binary outcome."""
        return fit_quality.deviance_residuals(self.frozen_fit.data.sample, self.frozen_fit.population)

    @property
    @public
    def classification_margins(self) -> pd.Series:
        """For each case, the utility of what was chosen less that of its best rival."""
        return fit_quality.classification_margins(self.frozen_fit.data.sample, self.frozen_fit.population)
