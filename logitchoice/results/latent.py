"""The results of a latent class logit."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd

from logitchoice._typing import Data, Label
from logitchoice.estimation.solution import Segmentation
from logitchoice.exceptions import LogitChoiceError
from logitchoice.pieces.classes import LatentClasses
from logitchoice.postestimation.class_summary import class_summary
from logitchoice.postestimation.derived import DerivedFrame
from logitchoice.postestimation.posteriors import OverClasses, posteriors_of
from logitchoice.public import public
from logitchoice.report import numbers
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

    @property
    def _entropy(self) -> float | None:
        """None where it cannot be known."""
        if self._segmentation.entropy is not None:
            return self._segmentation.entropy
        fit = self.frozen_fit
        classes = fit.problem.heterogeneity
        assert isinstance(classes, LatentClasses)
        if fit.data.samples is None and len(classes.segments) > 1:
            return None
        return classes.entropy(fit.fitted_params, fit.data)

    @property
    def entropy(self) -> float:
        """Relative entropy: 1 if choices leave no doubt of anyone's class, and 0 if all classes stay equally likely.

        People count by their weights. It is NaN for one class.
        """
        entropy = self._entropy
        if entropy is None:
            raise LogitChoiceError("entropy needs the estimation rows, which these saved results do not hold. Refit.")
        return entropy

    @public
    def class_summary(self, traits: Label | Sequence[Label] | None = None) -> DerivedFrame:
        """Each class's share, and the mean traits of its people, weighted by their posterior probabilities.

        Parameters
        ----------
        traits : column or list of columns, optional
            Columns of the data with one value for each person. By default, those that ``membership`` reads. A factor
            gives the share of each level.

        Returns
        -------
        DataFrame
            The row ``share`` and then the traits, by classes. It also has ``bse``, ``conf_int()``, ``summary()`` and
            tests, and goes into `compare`.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> results = lc.LatentClassLogit.from_formula("choice ~ gc + ttme", travel, case="individual").fit()
        >>> table = results.class_summary(["hinc", "psize"])
        >>> table.index.tolist(), table.loc["share"].round(1).tolist()
        (['share', 'hinc', 'psize'], [0.9, 0.1])
        """
        return class_summary(self.frozen_fit, traits)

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
        left = [("Class shares:", shares)]
        if len(self.class_shares) > 1:
            entropy = self._entropy
            left.append(("Entropy:", "n/a" if entropy is None else numbers.statistic(entropy, 3)))
        left.append(("Starts at this optimum:", f"{self.n_best} of {self.n_starts}"))
        criteria = {"CAIC:": self.caic}
        if self.n_units is not None and self.bic_units is not None and self.caic_units is not None:
            criteria |= {"BIC, people:": self.bic_units, "CAIC, people:": self.caic_units}
        return Additions(left, [(label, numbers.statistic(value, 2)) for label, value in criteria.items()])
