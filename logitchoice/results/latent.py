"""The results of a latent class logit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import require_option
from logitchoice.postestimation.tastes import SegmentTastes
from logitchoice.results.heterogeneous import HeterogeneousResults
from logitchoice.results.summary import Facts
from logitchoice.results.undetermined import PartlyDeterminedResults

if TYPE_CHECKING:
    from logitchoice.models.latent import LatentClassLogit


class LatentClassResults(HeterogeneousResults, PartlyDeterminedResults):
    """`ChoiceResults`, and what describes the classes."""

    model: "LatentClassLogit"

    @property
    def class_shares(self) -> pd.Series:
        """The mean prior probability of each class, over people."""
        return pd.Series(self._solution.extras["class_shares"], self.model._classes, name="share")

    @property
    def n_starts(self) -> int:
        """How many starts were tried."""
        return self.mle_retvals["n_starts"]

    @property
    def n_best(self) -> int:
        """How many of them reached the best optimum."""
        return self.mle_retvals["n_best"]

    def class_probabilities(self, which: str = "posterior", *, data: Any = None) -> pd.DataFrame:
        """Each person's probability of each class.

        Parameters
        ----------
        which : {"posterior", "prior"}
            Given their choices, or given only their membership variables.
        data : DataFrame, optional
            Other people. The posterior needs their choices.
        """
        require_option("which", which, ("posterior", "prior"))
        kernel, params = self.model._kernel, self._solution.params
        sample = (
            self.model._sample
            if data is None
            else self.model._new_sample(data, outcome=which == "posterior", whole_units=True)
        )
        if which == "prior":
            values = np.exp(kernel.log_priors(self.model._unit_traits(sample), params))
        else:
            values = np.empty((sample.n_units, kernel.n_classes))
            for ranks, found in self.model._on(sample)._panels.map(
                lambda p: (p.ranks, kernel.class_probabilities(p, params)[1])
            ):
                values[ranks] = found
        return pd.DataFrame(values, sample.unit_index(), self.model._classes)

    @property
    def _tastes(self) -> SegmentTastes:
        return SegmentTastes(
            self._solution.params,
            self._root,
            self.model._coefficients,
            self.class_shares.to_numpy(),
            self.model._classes,
            n_undetermined=self._directions.shape[1],
        )

    def _more_facts(self) -> tuple[Facts, Facts]:
        shares = ", ".join(f"{share:.3f}" for share in self.class_shares)
        return [("Class shares:", shares)], [("Starts at this optimum:", f"{self.n_best} of {self.n_starts}")]

    def _posteriors(self, units: Array) -> Iterable[tuple[int, Array, Array]]:
        coefs, weights = self.model._coefficients(self._solution.params), self.class_probabilities().to_numpy()
        return ((unit, coefs, weights[unit]) for unit in units)

    def _individual_moments(self) -> tuple[list[str], Array, Array]:
        coefs, weights = self.model._coefficients(self._solution.params), self.class_probabilities().to_numpy()
        # Someone who may be in a class has no estimate of what that class has none of.
        unknown = (weights > 0) @ self.model._coefficients(self._unknown)
        means = np.where(unknown, np.nan, weights @ coefs)
        return [coefficient.name for coefficient in self.model._design.coefficients], means, weights @ coefs**2
