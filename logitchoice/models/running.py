"""The one ``fit``: its options checked, the search, and the covariance."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import ParamSpec, TypeVar

from logitchoice import limits
from logitchoice.adapter import ConvergenceWarning
from logitchoice.config import UNCHANGED, config_context
from logitchoice.estimation.optimisers import KEYWORDS, Tuned
from logitchoice.estimation.search import METHODS, FitOptions
from logitchoice.estimation.solution import Estimator
from logitchoice.exceptions import LogitChoiceError, require_count, require_option, require_positive, shown, warn
from logitchoice.fitting import covariances
from logitchoice.fitting.problem import Problem
from logitchoice.fitting.tolerance import settled
from logitchoice.models.reading import Options
from logitchoice.parallel import SingleThreadedBlas
from logitchoice.postestimation.fit import Fit
from logitchoice.progress import announce

P = ParamSpec("P")
T = TypeVar("T")

BERKSON = "berkson"


def tunable(fit: Callable[P, T]) -> Callable[P, T]:
    """Let a ``fit`` take the keywords of the optimiser that it is asked for, and still refuse any other."""

    @wraps(fit)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        method = str(options.get("method", "newton"))
        keywords = {name: options.pop(name) for name in KEYWORDS.get(method, ()) if name in options}
        for name in options:
            if owners := [each for each, own in KEYWORDS.items() if name in own]:
                raise TypeError(f"{name} is an option of method={shown(owners[0])}, and not of {shown(method)}.")
        if keywords:
            options["method"] = Tuned.of(method, keywords)
        return fit(*arguments, **options)

    return call


def _estimator(method: str, penalty: str | None) -> Estimator:
    require_option("penalty", penalty, (None, "firth"))
    if method == BERKSON and penalty:
        raise LogitChoiceError("penalty='firth' is for maximum likelihood fits, and not for Berkson's method.")
    if method == BERKSON:
        return Estimator.BERKSON
    return Estimator.FIRTH if penalty else Estimator.MAXIMUM_LIKELIHOOD


def _checked(problem: Problem, methods: Collection[str], given: Options) -> FitOptions:
    method, n_starts, start = given["method"], given["n_starts"], given["start_params"]
    require_option("method", method, methods)
    if n_starts is not None:
        n_starts = require_count("n_starts", n_starts)
        limits.within(n_starts, limits.STARTS, "Starts", "Use fewer.", LogitChoiceError)
    return FitOptions(
        start_params=None if start is None else problem.vector(start, "start_params"),
        method=method if method in METHODS else "newton",
        maxiter=require_count("maxiter", given["maxiter"], 0),
        estimator=_estimator(method, given["penalty"]),
        n_starts=n_starts,
    )


def fitted(given: Options, estimate: Callable[[], Fit]) -> Fit:
    """Run an estimator under the call's own ``n_jobs`` and ``disp``, and warn if it did not converge."""
    n_jobs, disp = given["n_jobs"], given["disp"]
    settings = config_context(
        n_jobs=UNCHANGED if n_jobs is None else n_jobs,
        progress=UNCHANGED if disp is None else bool(disp),
    )
    announce("Fitting")
    with settings, SingleThreadedBlas():
        found = estimate()
    if not found.solution.converged:
        warn(f"The fit did not converge. {found.solution.convergence.message}", ConvergenceWarning)
    return found


def fit(problem: Problem, methods: Collection[str], given: Options) -> Fit:
    options = _checked(problem, methods, given)
    tol = None if given["tol"] is None else require_positive("tol", given["tol"])

    def estimate() -> Fit:
        # A covariance that cannot be had is refused before any time is spent on the search.
        request = covariances.request(problem, given["cov_type"], given["cov_kwds"], given["use_t"])
        solution = problem.solve(options)
        if tol is not None:
            solution = settled(problem, solution, tol)
        return Fit(problem, solution, request.covariance(solution))

    return fitted(given, estimate)
