"""The options of a fit, and the search that every exactly computed likelihood shares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.identification import COARSE_STRIDE
from logitchoice.estimation.layout import Layout
from logitchoice.estimation.newton import Optimum, Search, inverse_root, is_flat, maximise
from logitchoice.likelihoods.kernel import Evaluation, Kernel
from logitchoice.partitions import Blocks

# statsmodels' names for SciPy's optimisers. SciPy is called directly, since statsmodels edits the warning filters.
_SCIPY_METHODS = {
    "bfgs": "BFGS",
    "lbfgs": "L-BFGS-B",
    "nm": "Nelder-Mead",
    "cg": "CG",
    "ncg": "Newton-CG",
    "powell": "Powell",
    "basinhopping": "L-BFGS-B",
    "minimize": "BFGS",
}
METHODS = ("newton", *_SCIPY_METHODS)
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

    def evaluate(self, params: Array, order: int = 2) -> Evaluation:
        return self.blocks.sum(partial(self.kernel.evaluate, params=params, order=order))

    def value(self, params: Array) -> float:
        kernel = self.kernel
        return float(self.blocks.sum(lambda block: kernel.loglikes(block, params) @ block.weights))


class _Whitened:
    """Minus an objective, per choice, in coordinates of unit curvature."""

    def __init__(self, objective: Callable[[Array], Evaluation], origin: Array, search: Search) -> None:
        self.objective, self.origin, self.root = objective, origin, inverse_root(search.metric)
        self.mass = search.mass
        self.last: tuple[bytes, Any] = (b"", None)

    def params(self, point: Array) -> Array:
        return self.origin + self.root @ point

    def _at(self, point: Array) -> Evaluation:
        if self.last[0] != point.tobytes():
            self.last = point.tobytes(), self.objective(self.params(point))
        return self.last[1]

    def loss(self, point: Array) -> float:
        return -self._at(point).value / self.mass

    def gradient(self, point: Array) -> Array:
        return -self.root.T @ self._at(point).score / self.mass

    def hessian(self, point: Array) -> Array:
        return self.root.T @ self._at(point).information @ self.root / self.mass


def _scipy_search(objective: Callable[[Array], Evaluation], start: Array, search: Search, method: str) -> Array:
    from scipy.optimize import basinhopping, minimize

    problem, origin = _Whitened(objective, start, search), np.zeros(len(start))
    arguments: dict[str, Any] = {"method": _SCIPY_METHODS[method], "options": {"maxiter": search.maxiter}}
    if method not in ("nm", "powell"):
        arguments["jac"] = problem.gradient
    if method == "ncg":
        arguments["hess"] = problem.hessian
    with np.errstate(all="ignore"):
        if method == "basinhopping":
            found = basinhopping(problem.loss, origin, niter=2, minimizer_kwargs=arguments, seed=0)
        else:
            found = minimize(problem.loss, origin, **arguments)
    return problem.params(np.atleast_1d(found.x))


def climb(objective: Callable[[Array], Evaluation], start: Array, search: Search, method: str = "newton") -> Optimum:
    """Maximise by the method asked for. Newton steps finish and judge the work of any other."""
    if method != "newton" and len(start):
        start = _scipy_search(objective, start, search, method)
    return maximise(objective, start, search)


def _approach(likelihood: Likelihood, layout: Layout, params: Array, information: Array, search: Search) -> Array:
    """Quasi-Newton steps on all the data, from the curvature of a part. A score costs a fraction of a Hessian."""
    root, last = inverse_root(information), None
    inverse = root @ root.T
    for _ in range(_COARSE_STEPS):
        score = likelihood.evaluate(layout.full(params), order=1).score[layout.free]
        if last is not None:
            last_params, last_score, last_decrement = last
            moved, turned = params - last_params, last_score - score
            # The slope along the step must have fallen, and must not have turned by more than it began with.
            if not abs(moved @ score) < moved @ last_score:
                return last_params
            pulled = inverse @ turned / (moved @ turned)
            inverse += np.outer(moved, moved * (1 + turned @ pulled) / (moved @ turned) - pulled)
            inverse -= np.outer(pulled, moved)
        step = inverse @ score
        decrement = step @ score
        if not search.length(step) < search.radius:
            return params
        shrinkage = 1.0 if last is None else decrement / last_decrement
        if decrement * shrinkage < search.tolerance / 2 or (last is not None and shrinkage > 0.3):
            return params + step
        params, last = params + step, (params, score, decrement)
    return params


def coarse_start(likelihood: Likelihood, layout: Layout, start: Array, search: Search) -> Array:
    """On a large data set, a point so near the optimum that one exact pass usually confirms it."""
    blocks = likelihood.blocks.thinned(COARSE_STRIDE)
    if blocks is likelihood.blocks or not search.maxiter or not len(start):
        return start
    mass = blocks.sum(lambda block: block.mass.sum())
    objective = layout.objective(Likelihood(likelihood.kernel, blocks).evaluate)
    rough = replace(search, mass=mass, tolerance=1.0, maxiter=min(_COARSE_STEPS, search.maxiter))
    optimum = maximise(objective, start, rough)
    if not optimum.converged or is_flat(optimum.evaluation.information, rough, 1e-3):
        return start
    return _approach(likelihood, layout, optimum.params, optimum.evaluation.information * search.mass / mass, search)


def checked(optimum: Optimum, search: Search) -> Optimum:
    """Withdraw a claim of convergence where the likelihood is all but flat in some direction."""
    return replace(optimum, converged=optimum.converged and not is_flat(optimum.evaluation.information, search, FLAT))
