"""What results can say about particular people, where coefficients vary over people."""

from typing import Literal

import pandas as pd

from logitchoice.postestimation import posteriors
from logitchoice.public import public
from logitchoice.results.base import ChoiceResults


class HeterogeneousResults(ChoiceResults):
    """Results with a posterior for each person's coefficients."""

    @public
    def individual_params(self, statistic: Literal["mean", "sd"] = "mean") -> pd.DataFrame:
        """Each person's coefficients, given their choices.

        Parameters
        ----------
        statistic : {"mean", "sd"}
            Of the person's posterior.

        Returns
        -------
        DataFrame
            People by the coefficients that vary.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> results = lc.LatentClassLogit.from_formula("choice ~ gc + ttme", travel, case="individual").fit()
        >>> results.individual_params().columns.tolist()
        ['gc', 'ttme']
        """
        return posteriors.individual_params(self.frozen_fit, statistic)
