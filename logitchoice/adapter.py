"""The one door to statsmodels: its base classes, made to stand aside, and the types of its tests and warnings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults, WaldTestResults
from statsmodels.tools.sm_exceptions import ConvergenceWarning

__all__ = ["ContrastResults", "ConvergenceWarning", "ModelAdapter", "ResultsAdapter", "WaldTestResults"]


class ModelAdapter(LikelihoodModel):
    """A ``LikelihoodModel`` that leaves the data to its subclass."""

    def _introduce(self, formula: str | None, outcome: str, names: Sequence[str]) -> None:
        """Set what statsmodels' own methods, and the tools that are built on it, look for."""
        # Given no data, the base class makes no copies and runs no decompositions.
        LikelihoodModel.__init__(self, np.zeros(1), None, hasconst=False)
        del self.endog, self.exog
        self.formula = formula
        self.data.ynames = outcome
        self.data.xnames = list(names)


class ResultsAdapter(LikelihoodModelResults, ResultsWrapper):
    """``LikelihoodModelResults`` that are labelled already."""

    # Table makers recognise labelled results by ResultsWrapper, but these need no wrapping.
    __getattribute__ = object.__getattribute__
    __dir__ = object.__dir__

    def _introduce(self, model: object, params: pd.Series, df: float) -> None:
        """As `ModelAdapter._introduce`. ``df`` is that of tests."""
        LikelihoodModelResults.__init__(self, model, params)
        del self.normalized_cov_params
        self.use_t = bool(np.isfinite(df))
        if self.use_t:
            self.df_resid_inference = df
