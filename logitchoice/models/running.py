"""The one ``fit``: its options checked, the search, and the covariance."""

from collections.abc import Collection

from logitchoice import limits
from logitchoice.adapter import ConvergenceWarning
from logitchoice.config import UNCHANGED, config_context
from logitchoice.estimation.search import METHODS, FitOptions
from logitchoice.estimation.solution import Estimator
from logitchoice.exceptions import LogitChoiceError, require_count, require_option, warn
from logitchoice.fitting import covariances
from logitchoice.fitting.problem import Problem
from logitchoice.models.reading import Options
from logitchoice.parallel import SingleThreadedBlas
from logitchoice.postestimation.fit import Fit
from logitchoice.progress import announce

BERKSON = "berkson"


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


def fit(problem: Problem, methods: Collection[str], given: Options) -> Fit:
    options = _checked(problem, methods, given)
    n_jobs, disp = given["n_jobs"], given["disp"]
    settings = config_context(
        n_jobs=UNCHANGED if n_jobs is None else n_jobs,
        progress=UNCHANGED if disp is None else bool(disp),
    )
    announce("Fitting")
    with settings, SingleThreadedBlas():
        # A covariance that cannot be had is refused before any time is spent on the search.
        request = covariances.request(problem, given["cov_type"], given["cov_kwds"], given["use_t"])
        solution = problem.solve(options)
        covariance = request.covariance(solution)
    if not solution.converged:
        warn(f"The fit did not converge. {solution.convergence.message}", ConvergenceWarning)
    return Fit(problem, solution, covariance)
