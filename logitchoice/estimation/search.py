"""The options of a fit, and the search that every exactly computed likelihood shares."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from statsmodels.base.model import LikelihoodModel

from logitchoice._typing import Array
from logitchoice.estimation.identification import COARSE_STRIDE
from logitchoice.estimation.layout import Layout
from logitchoice.estimation.newton import Optimum, Search, inverse_root, is_flat, maximise
from logitchoice.likelihoods.kernel import Evaluation, Kernel
from logitchoice.parallel import Blocks

METHODS = ("newton", "bfgs", "lbfgs", "nm", "cg", "ncg", "powell", "basinhopping", "minimize")
FLAT = 1e-9  # A direction with less than this share of the metric's information is not estimated at all.

_COARSE_STEPS = 15


@dataclass(frozen=True)
class FitOptions:
    start_params: Array | None = None
    method: str = "newton"
    maxiter: int = 200
    penalty: str | None = None
    n_starts: int | None = None


@dataclass(frozen=True)
class Likelihood:
    """A kernel on all the blocks of a data set."""

    kernel: Kernel
    blocks: Blocks

    def evaluate(self, params: Array) -> Evaluation:
        return self.blocks.sum(partial(self.kernel.evaluate, params=params))

    def value(self, params: Array) -> float:
        kernel = self.kernel
        return float(self.blocks.sum(lambda block: kernel.loglikes(block, params) @ block.weights))

    def score(self, params: Array) -> Array:
        kernel = self.kernel
        return self.blocks.sum(lambda block: kernel.scores(block, params) @ block.weights)


class _Whitened(LikelihoodModel):
    """An objective in coordinates of unit curvature, for statsmodels' own optimisers."""

    def __init__(self, objective: Callable[[Array], Evaluation], origin: Array, search: Search) -> None:
        super().__init__(np.zeros(1), None, hasconst=False)
        self.objective, self.origin, self.root = objective, origin, inverse_root(search.metric)
        self.mass = search.mass
        self.last: tuple[bytes, Any] = (b"", None)

    def _at(self, point: Array) -> Evaluation:
        if self.last[0] != point.tobytes():
            self.last = point.tobytes(), self.objective(self.origin + self.root @ point)
        return self.last[1]

    def loglike(self, point: Array) -> float:
        return self._at(point).value / self.mass

    def score(self, point: Array) -> Array:
        return self.root.T @ self._at(point).score / self.mass

    def hessian(self, point: Array) -> Array:
        return -self.root.T @ self._at(point).information @ self.root / self.mass


def climb(objective: Callable[[Array], Evaluation], start: Array, search: Search, method: str = "newton") -> Optimum:
    """Maximise by the method asked for. Newton steps finish and judge the work of any other."""
    if method != "newton" and len(start):
        model = _Whitened(objective, start, search)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            extra = {"niter": 2, "seed": 0} if method == "basinhopping" else {}
            found = model.fit(np.zeros(len(start)), method, search.maxiter, disp=0, skip_hessian=True, **extra)
        start = start + model.root @ np.atleast_1d(found.params)
    return maximise(objective, start, search)


def coarse_start(likelihood: Likelihood, layout: Layout, start: Array, search: Search) -> Array:
    """The rough optimum on a part of a large data set, from which few passes over all of it are needed."""
    blocks = likelihood.blocks.thinned(COARSE_STRIDE)
    if blocks is likelihood.blocks:
        return start
    rough = replace(search, mass=search.mass / COARSE_STRIDE, tolerance=1.0, maxiter=min(_COARSE_STEPS, search.maxiter))
    optimum = maximise(layout.objective(Likelihood(likelihood.kernel, blocks).evaluate), start, rough)
    return optimum.params if optimum.converged and not is_flat(optimum.evaluation.information, rough, 1e-3) else start


def checked(optimum: Optimum, search: Search) -> Optimum:
    """Withdraw a claim of convergence where the likelihood is all but flat in some direction."""
    return replace(optimum, converged=optimum.converged and not is_flat(optimum.evaluation.information, search, FLAT))
