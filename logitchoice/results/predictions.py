"""What results predict for each case."""

from typing import Literal

import pandas as pd

from logitchoice._typing import Data, Labelled, Seed, Values
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.exceptions import NotApplicableError
from logitchoice.postestimation import fit_quality, forecasts, individuals, matrices, people, prediction
from logitchoice.postestimation.forecasts import Distribution
from logitchoice.public import public
from logitchoice.results.hypotheses import HypothesisTests

Which = Literal["probability", "utility", "choice", "mean", "linear", "var"]

PREDICT_OPTIONS = {
    "data": """DataFrame, optional
        Or an array, for a model built from arrays. The default is the estimation data. A Dask DataFrame gives a Dask
        collection, which for long data holds the ids beside the values.""",
    "which": """{"probability", "utility", "choice"}
        statsmodels' ``"mean"`` and ``"linear"`` mean the first two, and its ``"var"`` is ``p * (1 - p)``.""",
    "conditional": RESULT_OPTIONS["conditional"],
    "exog": """DataFrame, optional
        statsmodels' name for ``data``.""",
    "transform": """bool
        False if the data are the design matrix itself, as ``model.exog`` is. That is for Logit and MNL.""",
    "**columns": """array, optional
        ``case``, ``alt``, ``panel``, ``available`` or ``offset``, to go with an array.""",
}
_OPTIONS = RESULT_OPTIONS | {
    "exog": PREDICT_OPTIONS["exog"],
    "transform": PREDICT_OPTIONS["transform"],
    "offset": """array, optional
        The model's offset, to go with an array.""",
}


class Predictions(HypothesisTests):
    """`Estimates`, and what they say about each case. See `ChoiceResults`."""

    @documented({}, **PREDICT_OPTIONS)
    @public
    def predict(
        self,
        data: Data | None = None,
        which: Which = "probability",
        *,
        conditional: bool = False,
        exog: Data | None = None,
        transform: bool = True,
        **columns: Values,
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
        dataset, data = matrices.to_predict(fit.data, data, exog, transform)
        if people.is_conditional(fit, conditional):
            return individuals.predict(fit, data, which, columns)
        return forecasts.predict(dataset, fit.population, data, which, columns)

    @documented(_OPTIONS)
    @public
    def get_prediction(
        self,
        data: Data | None = None,
        *,
        exog: Data | None = None,
        transform: bool = True,
        offset: Values | None = None,
    ) -> prediction.Prediction:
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
        dataset, data = matrices.to_predict(fit.data, data, exog, transform)
        sample = dataset.prediction_sample(data, {} if offset is None else {"offset": offset})
        return prediction.get_prediction(sample, fit.population, fit.root, fit.df)

    @documented(_OPTIONS)
    @public
    def get_distribution(
        self,
        data: Data | None = None,
        transform: bool = True,
        *,
        exog: Data | None = None,
        offset: Values | None = None,
    ) -> Distribution:
        """The distribution of a Logit's outcome in each row. By default the rows are those of ``model.endog``.

        {parameters}

        Returns
        -------
        scipy.stats distribution
            A frozen ``bernoulli``; or for groups, ``binom``.

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.get_distribution(pd.DataFrame({"GPA": [3, 4]})).var().round(2).tolist()
        [0.18, 0.13]
        """
        fit = self.frozen_fit
        dataset, data = matrices.to_predict(fit.data, data, exog, transform)
        return forecasts.distribution(dataset, fit.population, data, offset)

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

    @property
    def fittedvalues(self) -> Labelled:
        """The fitted utilities, which is what statsmodels' Logit calls by this name."""
        return self.predict(which="utility")

    @property
    @public
    def resid_generalized(self) -> Labelled:
        """The slope of the log-likelihood of one choice in each utility. In a logit that is ``resid_response``."""
        fit = self.frozen_fit
        if not fit.problem.is_plain_logit:
            raise NotApplicableError(
                "resid_generalized is for the plain logit, with no scale=. Use resid_response or model.score_obs."
            )
        return fit_quality.response_residuals(fit.data.sample, fit.population)

    @property
    @public
    def resid_misclassified(self) -> pd.Series:
        """For each case, 1 if what was chosen was not the most probable, and else 0. For a group, the share so."""
        return prediction.misclassified(self.frozen_fit.data.sample, self.frozen_fit.population)
