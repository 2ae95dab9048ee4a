"""Logit on counts or shares by group."""

from dataclasses import replace

import numpy as np

from logitchoice.data.outcomes import AGGREGATE
from logitchoice.data.sample import Sample
from logitchoice.estimation.layout import Layout, Solution
from logitchoice.estimation.newton import EXACT, Search, maximise
from logitchoice.estimation.search import METHODS, FitOptions, Likelihood
from logitchoice.exceptions import DataError, counted, listing
from logitchoice.likelihoods.berkson import BerksonKernel
from logitchoice.models.base import ChoiceModel
from logitchoice.models.data import LONG_OPTIONS
from logitchoice.models.pooled import conditioned

_BERKSON = "Berkson's least squares"


def _groups_with_zeros(sample: Sample) -> list[object]:
    return [case for block in sample.blocks for case in sample.ids(block.cases[(block.outcome == 0).any(axis=0)])]


class AggregateLogit(ChoiceModel):
    """Logit on long data whose outcome is a count, or a share, for each group and alternative.

    ``fit()`` is maximum likelihood, and equals the fit on the individuals' own rows. ``fit(method="berkson")`` is
    generalised least squares on the log share ratios.

    Parameters
    ----------
    endog : array
        Counts; or shares, with ``trials``.
    exog : array or DataFrame
    case : column or list of columns
        Ids of the groups.
    trials : column, optional
        Group sizes, when the outcome is a share.
    alt, base, outside, available, panel, weights, freq_weights, offset, fixed, missing
        As in `ConditionalLogit`.
    """

    _layout = AGGREGATE
    _data_options = (*LONG_OPTIONS, "trials")
    _methods = (*METHODS, "berkson")

    def _likelihood_of(self, solution: Solution, reported: bool = False) -> Likelihood:
        if solution.retvals.get("estimator") == _BERKSON and not reported:
            return Likelihood(BerksonKernel(), self._blocks)
        return super()._likelihood_of(solution)

    def _solve(self, options: FitOptions) -> Solution:
        if options.method != "berkson":
            return super()._solve(options)
        if zeros := [case for cases in self._pieces.gather(_groups_with_zeros) for case in cases]:
            raise DataError(
                f"Berkson's method takes the log of each share, and a share is zero in {counted(len(zeros), 'group')}: "
                f"{listing(zeros)}. Use maximum likelihood, fit(), which allows zeros."
            )
        found = conditioned(self, self._free, self._free)
        layout = Layout(self._free, self._held, found.to_user)
        search = Search(layout.block(found.metric), self._mass, EXACT * self._mass, options.maxiter, radius=np.inf)
        objective = layout.objective(Likelihood(BerksonKernel(), found.blocks).evaluate)
        solution = self._solution(maximise(objective, np.zeros(self._free.sum()), search), search, layout)
        return replace(solution, llf=self.loglike(solution.params), retvals={**solution.retvals, "estimator": _BERKSON})
