"""What a fit maximised, as a function of *positions*: moves from the estimate along the columns of its root.

In positions the constraints hold of themselves, a unit is a standard error, and the information is near the identity.
"""

from dataclasses import dataclass, replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import firth
from logitchoice.estimation.newton import Objective, Search
from logitchoice.estimation.pooled import conditioned
from logitchoice.estimation.profile import Surface
from logitchoice.estimation.search import FitOptions, Likelihood, in_positions
from logitchoice.estimation.solution import Estimator, Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.fitting.problem import Problem


@dataclass(frozen=True)
class Neighbourhood:
    """The likelihood takes the kernel's parameters of ``space``, and ``centre`` and ``root`` are in its free ones."""

    likelihood: Likelihood
    space: ParameterSpace
    centre: Array
    root: Array
    is_penalised: bool

    @classmethod
    def of(cls, problem: Problem, solution: Solution) -> "Neighbourhood":
        data, space = problem.data, problem.space
        if problem.is_plain_logit:
            # A year beside its square would otherwise cost the Hessian all its digits.
            found = conditioned(data, space)
            data, space = data.with_blocks(found.blocks), found.space
        return cls(
            likelihood=problem.heterogeneity.maximised(data, solution),
            space=space,
            centre=space.from_user(solution.params),
            root=space.from_user(solution.root),
            is_penalised=solution.estimator is Estimator.FIRTH,
        )

    def on(self, likelihood: Likelihood) -> "Neighbourhood":
        """The same positions, for the likelihood under other weights."""
        return replace(self, likelihood=likelihood)

    def surface(self, n_choices: float) -> Surface:
        identity = np.eye(self.root.shape[1])
        search = Search.exact(identity / n_choices, n_choices, FitOptions.maxiter)
        return Surface(self.objective, np.zeros(len(identity)), identity, search, self.is_penalised)

    @property
    def objective(self) -> Objective:
        if self.is_penalised:
            of_free = firth.objective(self.likelihood.blocks, self.space)
        else:
            of_free = self.space.objective(self.likelihood.evaluate)
        return in_positions(of_free, self.centre, self.root)
