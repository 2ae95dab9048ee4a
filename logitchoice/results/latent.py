"""The results of a latent class logit."""

from typing import Literal

import pandas as pd

from logitchoice._typing import Data
from logitchoice.estimation.solution import Segmentation
from logitchoice.postestimation.posteriors import OverClasses, posteriors_of
from logitchoice.public import public
from logitchoice.results.heterogeneous import HeterogeneousResults
from logitchoice.results.summary import Additions


class LatentClassResults(HeterogeneousResults):
    """`ChoiceResults`, and what describes the classes."""

    @property
    def _segmentation(self) -> Segmentation:
        assert self.frozen_fit.solution.segmentation is not None
        return self.frozen_fit.solution.segmentation

    @property
    def class_shares(self) -> pd.Series:
        """The mean prior probability of each class, over people."""
        classes = pd.Index(self.frozen_fit.problem.heterogeneity.segments, name="class")
        return pd.Series(self._segmentation.shares.copy(), classes, name="share")

    @property
    def n_starts(self) -> int:
        """How many starts were tried."""
        return self._segmentation.n_starts

    @property
    def n_best(self) -> int:
        """How many of them reached the best optimum."""
        return self._segmentation.n_best

    @public
    def class_probabilities(
        self, which: Literal["posterior", "prior"] = "posterior", *, data: Data | None = None
    ) -> pd.DataFrame:
        """Each person's probability of each class.

        Parameters
        ----------
        which : {"posterior", "prior"}
            Given their choices, or given only their membership variables.
        data : DataFrame, optional
            Other people. The posterior needs their choices.

        Returns
        -------
        DataFrame
            People by classes.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> results = lc.LatentClassLogit.from_formula("choice ~ gc + ttme", travel, case="individual").fit()
        >>> results.class_probabilities().shape
        (210, 2)
        """
        posteriors = posteriors_of(self.frozen_fit)
        assert isinstance(posteriors, OverClasses)
        return posteriors.probabilities(which, data)

    def _additions(self) -> Additions:
        shares = ", ".join(f"{share:.3f}" for share in self.class_shares)
        return Additions(
            left=[("Class shares:", shares)],
            right=[("Starts at this optimum:", f"{self.n_best} of {self.n_starts}")],
        )
