"""How well results fit the cases."""

from functools import cached_property, partial

import pandas as pd

from logitchoice._typing import Data, Labelled
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.postestimation import calibration, fit_quality
from logitchoice.public import public
from logitchoice.results.influence import Influence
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
        sample, _ = fit_quality.observed_sample(self.frozen_fit, data)
        return fit_quality.pred_table(sample, self.frozen_fit.population, threshold)

    @documented(RESULT_OPTIONS)
    @public
    def evaluate(self, data: Data | None = None, *, conditional: bool = False) -> fit_quality.Performance:
        """The log-likelihood, log loss, hit rate, AUC, Brier score and shares, on the fit's data or a hold-out.

        {parameters}

        Returns
        -------
        Performance
            It says which predictions each figure uses. Conditional figures flatter the model on the estimation data.

        Examples
        --------
        >>> voters = sm.datasets.anes96.load_pandas().data
        >>> results = lc.Logit.from_formula("vote ~ PID", voters[::2]).fit()
        >>> performance = results.evaluate(voters[1::2])
        >>> round(performance.hit_rate, 2), round(performance.auc, 2)
        (0.9, 0.94)
        """
        return fit_quality.evaluate(self.frozen_fit, data, conditional)

    @documented(
        {},
        groups="""int
            How many groups of equal weight to cut the probabilities into. Ties stay together, and may leave fewer.""",
        data="""DataFrame, optional
            The default is the estimation data, which are also known when they are given. Any others are a hold-out
            sample, which has two more degrees of freedom.""",
    )
    @public
    def calibration_test(self, groups: int = 10, *, data: Data | None = None) -> calibration.CalibrationTest:
        """Hosmer and Lemeshow's test of observed against expected counts; for an MNL, Fagerland, Hosmer and Bofin's.

        With sampling weights, clusters or a survey design, it is an F test with Rao and Scott's correction.

        {parameters}

        Returns
        -------
        CalibrationTest

        Examples
        --------
        >>> voters = sm.datasets.anes96.load_pandas().data
        >>> test = lc.Logit.from_formula("vote ~ age + educ + income", voters).fit().calibration_test()
        >>> test.df, round(test.pvalue, 2)
        (8, 0.92)
        """
        return calibration.calibration_test(self.frozen_fit, groups, data)

    def get_influence(self) -> Influence:
        """Leverage, Cook's distance, and what leaving out each case would do to the estimates.

        Returns
        -------
        Influence

        Examples
        --------
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data).fit()
        >>> results.get_influence().summary_frame().cooks_d.nlargest(2).round(2).to_dict()
        {31: 0.42, 23: 0.18}
        """
        return Influence(self)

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
