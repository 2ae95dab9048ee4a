"""What results can say about particular people, where coefficients vary over people."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import require_option
from logitchoice.postestimation import prediction
from logitchoice.postestimation.individuals import conditional_values
from logitchoice.results.base import ChoiceResults


class HeterogeneousResults(ChoiceResults):
    """Results with a posterior for each person's coefficients."""

    def _posteriors(self, units: Array) -> Iterable[tuple[int, Array, Array]]:
        raise NotImplementedError

    def _individual_moments(self) -> tuple[list[str], Array, Array]:
        """Names, and the posterior means and mean squares, (units, names)."""
        raise NotImplementedError

    def individual_params(self, statistic: str = "mean") -> pd.DataFrame:
        """Each person's coefficients, given their choices.

        Parameters
        ----------
        statistic : {"mean", "sd"}
            Of the person's posterior.
        """
        require_option("statistic", statistic, ("mean", "sd"))
        index, (names, means, squares) = self.model._sample.unit_index(), self._individual_moments()
        return pd.DataFrame(means if statistic == "mean" else np.sqrt(np.maximum(squares - means**2, 0)), index, names)

    def predict(
        self,
        data: Any = None,
        which: str = "probability",
        *,
        conditional: bool = False,
        exog: Any = None,
        **columns: Any,
    ) -> Any:
        """As `ChoiceResults.predict`, which is for new people.

        With ``conditional=True``, each person's probabilities are averaged over their own posterior, given their
        choices in the estimation data.
        """
        if not conditional:
            return super().predict(data, which, exog=exog, **columns)
        which, history = prediction.meaning(which), self.model._sample
        sample = self.model._prediction_sample(data if exog is None else exog, columns)
        values = conditional_values(history, sample, self._population, self._posteriors, which == "utility")
        if which != "choice":
            return prediction.labelled(sample, values)
        return prediction.choices(
            sample, prediction.row_values(sample, lambda block: prediction.best(values[block.rows]), 0.0)
        )
