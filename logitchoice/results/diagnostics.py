"""How well results fit the cases."""

from functools import cached_property, partial

import pandas as pd

from logitchoice._typing import Data, Labelled
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.postestimation import fit_quality
from logitchoice.public import public
from logitchoice.results.predictions import Predictions


class Diagnostics(Predictions):
    """`Predictions`, held against the outcomes. See `ChoiceResults`."""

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
