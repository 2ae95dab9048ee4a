"""The options of a fit, and the searches that every exactly computed likelihood shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation import optimisers
from logitchoice.estimation.identification import COARSE_STRIDE
from logitchoice.estimation.newton import EXACT, Objective, Optimum, Search, is_flat, maximise
from logitchoice.estimation.solution import Estimator
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.kernel import Evaluation, Kernel, first_order
from logitchoice.partitions import Blocks

METHODS = ("newton", *optimisers.METHODS)
FLAT = 1e-9  # A direction with less than this share of the metric's information is not estimated at all.
_LOST = 1e-6  # the share of a direction's information at which a refit no longer estimates it
_REFIT_STEPS = 50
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


def _reweighted(factors_of: Callable[[Any], Array], piece: Any) -> Any:
    factors = factors_of(piece)
    return piece.with_blocks([block.reweighted(factors) for block in piece.blocks])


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

    def reweighted(self, factors_of: Callable[[Any], Array]) -> "Likelihood":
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


def in_positions(objective: Objective, centre: Array, root: Array) -> Objective:
    """An objective as a function of the position ``x`` that stands for ``centre + root @ x``."""

    def of_position(position: Array, order: int = 2) -> Evaluation:
        value, score, information = objective(centre + root @ position, order)
        if order == 1:
            return first_order(value, root.T @ score)
        return Evaluation(value, root.T @ score, root.T @ information @ root)

    return of_position


def refit(
    objective: Objective,
    start: Array,
    n_choices: float,
    needs_information: bool = False,
    tolerance: float | None = None,
) -> Optimum:
    """Maximise an objective that is near one whose estimates are known, in positions along their root.

    There the identity is a good guess at the information. ``tolerance`` is in squared standard errors, and by default
    that of an exact fit.
    """
    identity = np.eye(len(start))
    tolerance = tolerance or EXACT * n_choices
    # Steps are measured in standard errors, so that one parameter's drift to infinity shows among many cases.
    search = Search(identity, 1.0, tolerance, _REFIT_STEPS, radius=Search.radius * np.sqrt(n_choices))
    optimum = maximise(objective, start, search, identity, needs_information)
    if (
        optimum.converged
        and optimum.evaluation.information.size
        and is_flat(optimum.evaluation.information, search, _LOST)
    ):
        return replace(optimum, converged=False)
    return optimum
