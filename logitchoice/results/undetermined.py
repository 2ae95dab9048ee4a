"""Results in which some combinations of the parameters have no finite estimate, while the rest are as good as any.

The solution holds stand-in values for those, and the directions in which they could as well be moved. The directions
ride along as the last columns of the covariance's root, so the delta method itself shows whatever depends on them.
That is then reported as NaN. Where a prediction is certain at the stand-in, no small move shows anything. So the
solution also holds rivals, which fit as well and are far from it; see `Population`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults

from logitchoice._typing import Array
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.layout import Solution
from logitchoice.estimation.search import Likelihood
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.postestimation import inference, prediction
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.tastes import is_undetermined
from logitchoice.results.base import ChoiceResults

if TYPE_CHECKING:
    from logitchoice.models.base import ChoiceModel

_NOTE = "What is left blank depends on coefficients that have no finite estimate."
_SAME = 1e-4  # in log-likelihood
_STATISTICS = ("effect", "sd", "statistic", "tvalue", "fvalue", "pvalue")


def _blanked(values: Any, flags: Any) -> Any:
    return np.where(flags, np.nan, values)


def _tracer(root: Array, directions: Array) -> Array:
    """(P,): a gradient that the estimates' root takes to zero, and the open directions to a vector of length one."""
    units = np.linalg.norm(np.hstack([root, directions[:, :1]]), axis=1)
    units = np.where(units > 0, units, 1)
    estimated, first = root / units[:, None], directions[:, 0] / units
    tracer = (first - estimated @ np.linalg.lstsq(estimated, first, rcond=None)[0]) / units
    return tracer / np.linalg.norm(tracer @ directions)


class PartlyDeterminedResults(ChoiceResults):
    """`ChoiceResults` that give NaN for whatever the data leave undetermined."""

    def __init__(
        self, model: "ChoiceModel", solution: Solution, covariance: Covariance, priors: dict[str, Any] | None = None
    ) -> None:
        super().__init__(model, solution, covariance, priors)
        self._directions = solution.extras.get("undetermined", np.empty((len(solution.params), 0)))
        self._root = np.hstack([self._root, self._directions])
        self._unknown = self._directions.any(axis=1)
        self.params = self._series(_blanked(solution.params, self._unknown))

    @property
    def _rivals(self) -> Array:
        """(V, P) parameters that fit as well as the solution's."""
        return self._solution.params + self._solution.extras["rivals"].T

    @cached_property
    def _population(self) -> Population:
        population = self.model._population(self._solution.params)
        if not self._unknown.any():
            return population
        tracer = _tracer(np.nan_to_num(self._solution.root), self._directions)
        return replace(population, rivals=tuple(map(self.model._population, self._rivals)), tracer=tracer)

    def simulate(self, data: Any = None, seed: Any = None) -> pd.Series | pd.DataFrame:
        """As `ChoiceResults.simulate`. The outcome is missing in a case whose probabilities are undetermined."""
        if not self._unknown.any():
            return super().simulate(data, seed)
        rng, sample = np.random.default_rng(seed), self.model._prediction_sample(data, whole_units=True)
        drawn = self.model._simulator(self._solution.params, sample, rng)

        def utilities(block: Block) -> Array:
            return _blanked(drawn(block), self._population.open_cases(block))

        return prediction.simulate(self.model._design, sample, utilities, rng)

    def _llf_of(self, likelihood: Likelihood) -> float:
        """NaN where it rests on undetermined probabilities."""
        llf = super()._llf_of(likelihood)
        rivals = self._rivals if self._unknown.any() else ()
        return llf if all(abs(likelihood.value(rival) - llf) < _SAME for rival in rivals) else np.nan

    def _derived(
        self,
        title: str,
        values: Array,
        root: Array,
        rows: pd.Index,
        columns: pd.Index | None = None,
        notes: Sequence[str] = (),
    ) -> Derived:
        if self._unknown.any():
            unknown = is_undetermined(values, root, self._directions.shape[1])
            values, root = _blanked(values, unknown), root[:, : -self._directions.shape[1]]
            root = np.where(unknown[:, None], 0.0, root)
            notes = [*notes, _NOTE] if unknown.any() else notes
        return super()._derived(title, values, root, rows, columns, notes)

    @cached_property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that is fixed, or has no finite estimate."""
        errors = np.linalg.norm(self._root, axis=1)
        return self._series(_blanked(errors, self._unknown | ~self.model._free))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The table of estimates, as numbers."""
        frame = super().summary_frame(alpha)
        frame.loc[self._unknown] = np.nan
        return frame

    def _unknown_combinations(self, r_matrix: Any) -> Array:
        matrix = inference.constraints(r_matrix, self._names)[0]
        return np.abs(matrix @ self._directions).sum(axis=1) > 1e-7 * np.abs(matrix) @ np.abs(self._directions).sum(1)

    def cov_params(self, r_matrix: Any = None, column: Any = None) -> pd.DataFrame:
        """The covariance of the parameters, of some of them by name or position, or of linear combinations."""
        covariance = super().cov_params(r_matrix, column)
        if r_matrix is None:
            unknown = self._series(self._unknown)[covariance.index].to_numpy()
        else:
            unknown = self._unknown_combinations(r_matrix)
        return covariance.mask(unknown[:, None] | unknown)

    def t_test(self, r_matrix: Any) -> ContrastResults:
        """As `ChoiceResults.t_test`. A hypothesis about what has no finite estimate gives NaN."""
        return _without(super().t_test(r_matrix), self._unknown_combinations(r_matrix))

    def wald_test(self, r_matrix: Any, **options: Any) -> ContrastResults:
        """As `ChoiceResults.wald_test`. A hypothesis about what has no finite estimate gives NaN."""
        return _without(super().wald_test(r_matrix, **options), self._unknown_combinations(r_matrix).any())

    def odds_ratios(self) -> Derived:
        """``exp(b)`` for the utility coefficients. Intervals come from the log scale, and tests are against one."""
        found = super().odds_ratios()
        unknown = self.params[found.rows].isna().to_numpy()
        assert found.interval is not None
        return replace(
            found,
            values=_blanked(found.values, unknown),
            z=_blanked(found._z, unknown),
            interval=partial(_blanked_interval, found.interval, unknown),
        )


def _blanked_interval(
    interval: Callable[[float], tuple[Array, Array]], flags: Array, alpha: float
) -> tuple[Array, Array]:
    lower, upper = interval(alpha)
    return _blanked(lower, flags), _blanked(upper, flags)


def _without(test: ContrastResults, unknown: Any) -> ContrastResults:
    """The test, with NaN for these hypotheses."""
    if np.any(unknown):
        for name in _STATISTICS:
            if (value := getattr(test, name, None)) is not None:
                setattr(test, name, _blanked(value, unknown).reshape(np.shape(value))[()])
    return test
