"""SciPy's optimisers, under statsmodels' names. SciPy is called directly, since statsmodels edits warning filters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.newton import Objective, Search, inverse_root
from logitchoice.exceptions import LogitChoiceError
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
_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_HESSIAN = ("newton-cg", "dogleg", "trust-ncg", "trust-krylov", "trust-exact", "trust-constr")

# Each method's own keywords in statsmodels, with SciPy's names for them. Those with None say how to come by
# derivatives, or to steady or report a search. Here derivatives are exact and the search is scaled, so they are moot.
KEYWORDS: dict[str, dict[str, str | None]] = {
    "newton": {"ridge_factor": None},
    "bfgs": {"gtol": "gtol", "norm": "norm", "epsilon": None},
    "lbfgs": {
        "m": "maxcor",
        "pgtol": "gtol",
        "factr": "ftol",
        "maxfun": "maxfun",
        **dict.fromkeys(["epsilon", "approx_grad", "loglike_and_score", "iprint"]),
    },
    "nm": {"xtol": "xatol", "ftol": "fatol", "maxfun": "maxfev"},
    "cg": {"gtol": "gtol", "norm": "norm", "epsilon": None},
    "ncg": {"avextol": "xtol", "epsilon": None, "fhess_p": None},
    "powell": {"xtol": "xtol", "ftol": "ftol", "maxfun": "maxfev", "start_direc": None},
    "basinhopping": {
        **{name: name for name in ("niter", "niter_success", "T", "stepsize", "interval", "seed")},
        "minimizer": "minimizer_kwargs",
    },
    "minimize": {"min_method": "method"},
}


class Tuned(str):
    """The name of a method, which carries the user's `KEYWORDS` through any model's search."""

    keywords: Mapping[str, Any]

    @classmethod
    def of(cls, method: str, keywords: Mapping[str, Any]) -> "Tuned":
        tuned = cls(method)
        tuned.keywords = keywords
        return tuned


def _scipy_options(method: str) -> dict[str, Any]:
    given = dict(method.keywords) if isinstance(method, Tuned) else {}
    if "factr" in given:
        given["factr"] *= np.finfo(float).eps
    return {theirs: given[ours] for ours, theirs in KEYWORDS[method].items() if theirs and ours in given}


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

    options = _scipy_options(method)
    hops = method == "basinhopping"
    arguments: dict[str, Any] = {
        "method": options.pop("method", METHODS[method]),
        "options": {"maxiter": search.maxiter, **({} if hops else options)},
        **options.pop("minimizer_kwargs", {}),
    }
    if "bounds" in arguments or "constraints" in arguments:
        raise LogitChoiceError("minimizer takes no bounds or constraints. Use the model's fixed= or constraints=.")
    routine = str(arguments["method"]).lower()
    first_order_suffices = routine not in _WITH_HESSIAN and not np.isnan(objective(start, 1).value)
    problem = _Whitened(objective, start, search, order=1 if first_order_suffices else 2)
    if routine not in _WITHOUT_GRADIENT:
        arguments["jac"] = problem.gradient
    if routine in _WITH_HESSIAN:
        arguments["hess"] = problem.hessian
    origin = np.zeros(len(start))
    with np.errstate(all="ignore"):
        if hops:
            found = basinhopping(problem.loss, origin, minimizer_kwargs=arguments, **{"niter": 2, "seed": 0, **options})
        else:
            found = minimize(problem.loss, origin, **arguments)
    return problem.params(np.atleast_1d(found.x))
