"""SciPy's optimisers, under statsmodels' names. SciPy is called directly, since statsmodels edits warning filters."""

from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.newton import Objective, Search, inverse_root
from logitchoice.likelihoods.kernel import Evaluation

METHODS = {
    "bfgs": "BFGS",
    "lbfgs": "L-BFGS-B",
    "nm": "Nelder-Mead",
    "cg": "CG",
    "ncg": "Newton-CG",
    "powell": "Powell",
    "basinhopping": "L-BFGS-B",
    "minimize": "BFGS",
}
_WITHOUT_GRADIENT = ("nm", "powell")
_WITH_HESSIAN = ("ncg",)


class _Whitened:
    """Minus an objective, per choice, in coordinates of unit curvature."""

    def __init__(self, objective: Objective, origin: Array, search: Search, order: int) -> None:
        self.objective = objective
        self.origin = origin
        self.root = inverse_root(search.metric)
        self.n_choices = search.n_choices
        self.order = order
        self.latest: dict[bytes, Evaluation] = {}

    def params(self, point: Array) -> Array:
        return self.origin + self.root @ point

    def _at(self, point: Array) -> Evaluation:
        # SciPy asks for the value and each derivative apart, and one pass gives them all.
        key = point.tobytes()
        if key not in self.latest:
            self.latest = {key: self.objective(self.params(point), self.order)}
        return self.latest[key]

    def loss(self, point: Array) -> float:
        return -self._at(point).value / self.n_choices

    def gradient(self, point: Array) -> Array:
        return -self.root.T @ self._at(point).score / self.n_choices

    def hessian(self, point: Array) -> Array:
        return self.root.T @ self._at(point).information @ self.root / self.n_choices


def maximise(method: str, objective: Objective, start: Array, search: Search) -> Array:
    """Where one of `METHODS` stops."""
    from scipy.optimize import basinhopping, minimize

    first_order_suffices = method not in _WITH_HESSIAN and not np.isnan(objective(start, 1).value)
    problem = _Whitened(objective, start, search, order=1 if first_order_suffices else 2)
    arguments: dict[str, Any] = {"method": METHODS[method], "options": {"maxiter": search.maxiter}}
    if method not in _WITHOUT_GRADIENT:
        arguments["jac"] = problem.gradient
    if method in _WITH_HESSIAN:
        arguments["hess"] = problem.hessian
    origin = np.zeros(len(start))
    with np.errstate(all="ignore"):
        if method == "basinhopping":
            found = basinhopping(problem.loss, origin, niter=2, minimizer_kwargs=arguments, seed=0)
        else:
            found = minimize(problem.loss, origin, **arguments)
    return problem.params(np.atleast_1d(found.x))
