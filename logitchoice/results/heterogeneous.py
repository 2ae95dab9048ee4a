"""What results can say about particular people, where coefficients vary over people."""

from typing import Literal

import pandas as pd

from logitchoice._typing import Data, Labelled, Values
from logitchoice.docstrings import documented
from logitchoice.postestimation import individuals, matrices, posteriors
from logitchoice.public import public
from logitchoice.results.base import ChoiceResults
from logitchoice.results.predictions import PREDICT_OPTIONS, Which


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

    @documented(
        {},
        conditional="""bool
            Average each person's probabilities over their own posterior, given their choices in the estimation data.
            Otherwise predictions are for new people.""",
        **PREDICT_OPTIONS,
    )
    @public
    def predict(  # type: ignore[override]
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
        Series
            A value per row. NaN for an incomplete case.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> results = lc.LatentClassLogit.from_formula("choice ~ gc + ttme", travel, case="individual").fit()
        >>> round(float(results.predict(conditional=True).sum()))
        210
        """
        if not conditional:
            return super().predict(data, which, exog=exog, transform=transform, **columns)
        _, data = matrices.to_predict(self.frozen_fit.data, data, exog, transform)
        return individuals.predict(self.frozen_fit, data, which, columns)
