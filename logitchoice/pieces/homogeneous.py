"""No heterogeneity: everyone has the same vector."""

from dataclasses import replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.data.sample import Sample
from logitchoice.estimation.diagnostics import solution_at
from logitchoice.estimation.newton import is_doubtful
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.estimation.pooled import fit_pooled
from logitchoice.estimation.search import FitOptions, Likelihood, Start, checked, coarse_start, maximise_by
from logitchoice.estimation.solution import Estimator, Profile, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import DataError, counted, listing
from logitchoice.likelihoods.berkson import BerksonKernel
from logitchoice.likelihoods.kernel import Kernel
from logitchoice.likelihoods.money import MoneyMetricKernel
from logitchoice.likelihoods.population import Population
from logitchoice.pieces.heterogeneity import Heterogeneity
from logitchoice.pieces.identified import require_others
from logitchoice.pieces.starts import pooled_start, starting_point


def _groups_with_zeros(sample: Sample) -> list[object]:
    return [case for block in sample.blocks for case in sample.ids(block.cases[(block.outcome == 0).any(axis=0)])]


def _require_positive_shares(data: Dataset) -> None:
    if zeros := [case for cases in data.pieces.gather(_groups_with_zeros) for case in cases]:
        raise DataError(
            f"Berkson's method takes the log of each share, and a share is zero in {counted(len(zeros), 'group')}: "
            f"{listing(zeros)}. Use maximum likelihood, fit(), which allows zeros."
        )


class Homogeneous(Heterogeneity):
    """See `Heterogeneity`. The parameters are the one vector, or in willingness-to-pay space its tastes."""

    def parameters(self) -> list[Parameter]:
        return [*self.chooser.utility.coefficients(), *self.chooser.others]

    def _kernel(self, estimator: Estimator = Estimator.MAXIMUM_LIKELIHOOD) -> Kernel:
        kernel = self.chooser.kernel
        if estimator is Estimator.BERKSON:
            kernel = self.chooser.utility.kernel(BerksonKernel())
        money = self.mixing.money
        return kernel if money is None else MoneyMetricKernel(money, kernel)

    def likelihood(self, data: Dataset, params: Array) -> Likelihood:
        return Likelihood(self._kernel(), data.blocks)

    def maximised(self, data: Dataset, solution: Solution) -> Likelihood:
        return Likelihood(self._kernel(solution.estimator), data.blocks)

    def population(self, params: Array) -> Population:
        if self.mixing.money is None:
            return Population(self.chooser.kernel, params[None])
        return Population(self.chooser.kernel, *self.mixing.vector_jacobian(params, np.empty((0, 1))))

    def drawn_vectors(self, params: Array, sample: Sample, rng: np.random.Generator) -> Array:
        return np.tile(self.mixing.vectors(params), (sample.n_units, 1))

    def solve(self, data: Dataset, space: ParameterSpace, options: FitOptions) -> Solution:
        if options.estimator is Estimator.BERKSON:
            _require_positive_shares(data)
        elif self.chooser.is_plain_logit:
            pooled = fit_pooled(data, space, options)
            return solution_at(pooled.optimum, pooled.search, pooled.space)
        return self._from_pooled(data, space, options)

    def finished(self, data: Dataset, solution: Solution) -> Solution:
        if solution.estimator is Estimator.FIRTH and solution.converged:
            return replace(solution, profile=Profile(centre=solution.params))
        if solution.estimator is Estimator.BERKSON:
            return replace(solution, llf=self.reported(data, solution).value(solution.params))
        return solution

    def _from_pooled(self, data: Dataset, space: ParameterSpace, options: FitOptions) -> Solution:
        chooser = self.chooser
        pooled = pooled_start(data, space, self.mixing)
        space = pooled.conditioning(space)
        usual, metric = starting_point(chooser, self.mixing, pooled, space)
        search = replace(pooled.search, metric=metric, radius=chooser.rule.first_step, maxiter=options.maxiter)
        likelihood = Likelihood(self._kernel(options.estimator), pooled.data.blocks)

        if options.start_params is None:
            starts = [coarse_start(likelihood, space, usual, search)]
        else:
            starts = [Start(space.from_user(options.start_params))]
        rng = np.random.default_rng(0)
        starts += [Start(self._scattered(space, usual, metric, rng)) for _ in range(1, options.n_starts or 1)]

        objective = space.objective(likelihood.evaluate)
        optima = [checked(maximise_by(options.method, objective, start, search), search) for start in starts]
        best = max(optima, key=lambda optimum: (optimum.converged, optimum.evaluation.value))
        if chooser.others and is_doubtful(best, search):
            require_others(chooser, Likelihood(self._kernel(), likelihood.blocks), space, usual, metric)
        return solution_at(best, search, space)

    def _scattered(self, space: ParameterSpace, usual: Array, metric: Array, rng: np.random.Generator) -> Array:
        """Another start, with the rule's parameters and the scale moved at random."""
        params = space.full(usual)
        params[space.positions(Role.RULE)], factor = self.chooser.rule.scattered(rng)
        params[self.level.multiplied] *= factor
        start = params[space.free]
        of_scale = np.isin(np.flatnonzero(space.free), space.positions(Role.SCALE))
        start[of_scale] += rng.standard_normal(of_scale.sum()) / np.sqrt(of_scale.sum() * np.diag(metric)[of_scale])
        return start
