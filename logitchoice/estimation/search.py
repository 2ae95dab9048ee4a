"""The options of a fit, and the searches that every exactly computed likelihood shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation import optimisers
from logitchoice.estimation.identification import COARSE_STRIDE
from logitchoice.estimation.newton import Objective, Optimum, Search, is_flat, maximise
from logitchoice.estimation.solution import Estimator
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.kernel import Evaluation, Kernel, first_order
from logitchoice.partitions import Blocks

METHODS = ("newton", *optimisers.METHODS)
FLAT = 1e-9  # A direction with less than this share of the metric's information is not estimated at all.
_COARSE_STEPS = 15
_POOR_GUESS = 1e-3  # A part of the data with less than this share in some direction cannot speak for the whole.


@dataclass(frozen=True)
class FitOptions:
    """What ``fit`` was asked for, checked."""

    start_params: Array | None = None
    method: str = "newton"
    maxiter: int = 200
    estimator: Estimator = Estimator.MAXIMUM_LIKELIHOOD
    n_starts: int | None = None


def _reweighted(factors_of: Callable[[Sample], Array], sample: Sample) -> Sample:
    factors = factors_of(sample)
    return sample.with_blocks([block.reweighted(factors) for block in sample.blocks])


@dataclass(frozen=True)
class Likelihood:
    """A kernel on all the blocks of a data set."""

    kernel: Kernel
    blocks: Blocks

    def evaluate(self, params: Array, order: int = 2) -> Evaluation:
        return self.blocks.sum(partial(self.kernel.evaluate, params=params, order=order))

    def value(self, params: Array) -> float:
        kernel = self.kernel  # so that Dask is sent this alone
        return float(self.blocks.sum(lambda block: kernel.loglikes(block, params) @ block.weights))

    def reweighted(self, factors_of: Callable[[Sample], Array]) -> "Likelihood":
        """The likelihood with its weights multiplied: by a factor for each case, which is one number within a unit."""
        return Likelihood(self.kernel, Blocks(self.blocks.pieces.transform(partial(_reweighted, factors_of))))


class Start(NamedTuple):
    """Where to start, and a guess at the information there if there is one."""

    params: Array
    information: Array | None = None


def maximise_by(method: str, objective: Objective, start: Start, search: Search) -> Optimum:
    """Maximise by the method asked for. Newton steps finish and judge the work of any other."""
    if method != "newton" and len(start.params):
        start = Start(optimisers.maximise(method, objective, start.params, search))
    return maximise(objective, start.params, search, start.information)


def coarse_start(likelihood: Likelihood, space: ParameterSpace, params: Array, search: Search) -> Start:
    """On a large data set, the maximum of a part of it. From there one Hessian on all the data is usually enough."""
    blocks = likelihood.blocks.thinned(COARSE_STRIDE)
    if blocks is likelihood.blocks or not search.maxiter or not len(params):
        return Start(params)
    n_choices = blocks.sum(lambda block: block.choice_weights.sum())
    objective = space.objective(Likelihood(likelihood.kernel, blocks).evaluate)
    rough = replace(search, n_choices=n_choices, tolerance=1.0, maxiter=min(_COARSE_STEPS, search.maxiter))
    optimum = maximise(objective, params, rough)
    if not optimum.converged or is_flat(optimum.evaluation.information, rough, _POOR_GUESS):
        return Start(params)
    return Start(optimum.params, optimum.evaluation.information * search.n_choices / n_choices)


def checked(optimum: Optimum, search: Search) -> Optimum:
    """Withdraw a claim of convergence where the likelihood is all but flat in some direction."""
    if optimum.converged and is_flat(optimum.evaluation.information, search, FLAT):
        return replace(optimum, converged=False)
    return optimum


def refit(
    likelihood: Likelihood, params: Array, root: Array, n_choices: float, needs_information: bool = False
) -> Optimum:
    """Maximise a likelihood that is near one whose estimates and root are known, from that warm start.

    The answer is a position: the new estimates are ``params + root @ position``. In positions, the constraints hold
    of themselves, and the identity is a good guess at the information.
    """

    def objective(position: Array, order: int = 2) -> Evaluation:
        value, score, information = likelihood.evaluate(params + root @ position, order)
        if order == 1:
            return first_order(value, root.T @ score)
        return Evaluation(value, root.T @ score, root.T @ information @ root)

    identity = np.eye(root.shape[1])
    search = Search.exact(identity / n_choices, n_choices, FitOptions.maxiter)
    optimum = maximise(objective, np.zeros(len(identity)), search, identity, needs_information)
    return checked(optimum, search) if optimum.evaluation.information.size else optimum
