"""``fit_regularized``: its options checked, the search, and the covariance."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal, cast

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Params
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.estimation.elastic_net import Trimming, fit_elastic_net
from logitchoice.estimation.proximal import TOLERANCE, Limits, Penalty
from logitchoice.estimation.search import FitOptions
from logitchoice.exceptions import LogitChoiceError, require_count, require_known, require_option, shown
from logitchoice.fitting.problem import Problem
from logitchoice.models.reading import Options
from logitchoice.models.running import fitted
from logitchoice.postestimation.fit import Fit
from logitchoice.public import public
from logitchoice.results.estimates import Model
from logitchoice.results.regularised import RegularisedResults, covariance_request

_ON_THE_SUM = ("l1", "l1_cvxopt_cp")
_ON_THE_MEAN = ("elastic_net", "l1_slsqp")
_ACCURACIES = ("acc", "abstol", "cnvrg_tol")
_TOLERANCES = (*_ACCURACIES, "auto_trim_tol", "size_trim_tol", "zero_tol", "qc_tol")
_FINEST = 1e-20  # The last step, which is taken as well, then leaves nothing but rounding.

_ALIAS = """float, optional
    Another of statsmodels' names for ``acc``."""
_OPTIONS = MODEL_OPTIONS | {
    "method": """{"l1", "elastic_net"}, optional
        What the penalty is set against. Under ``"l1"`` (or ``"l1_cvxopt_cp"``) it is the summed log-likelihood. Under
        ``"elastic_net"`` (or ``"l1_slsqp"``) it is that over the number of rows, as in statsmodels' ``GLM``. As in
        statsmodels, the default is ``"elastic_net"`` for ConditionalLogit, and otherwise ``"l1"``.""",
    "alpha": """float, array, Series or dict
        The weight of the penalty. One number is for every parameter, the constants too. An array has one for each,
        and for an MNL may be ``MNLogit``'s table. By name, it takes parameters, columns and terms, and whatever it
        leaves out has no penalty. Columns are not standardised.""",
    "L1_wt": """float
        The lasso's share of the penalty, from 1 to 0. The rest is the ridge's.""",
    "refit": """bool
        Estimate the coefficients that are not zero again, with no penalty.""",
    "trim_mode": """{"auto", "size", "off"}
        The zeros are exact in each. ``"size"`` makes more of them, by ``size_trim_tol``. Under ``"off"`` they count as
        estimates, with standard errors.""",
    "size_trim_tol": """float
        Under ``trim_mode="size"``, a penalised coefficient that is smaller than this is set to zero.""",
    "zero_tol": """float, optional
        The same under any ``trim_mode``.""",
    "acc": """float, optional
        Stop once a step promises less than this in the objective per choice. The default is 1e-12.""",
    "abstol": _ALIAS,
    "cnvrg_tol": _ALIAS,
    "auto_trim_tol": """float
        statsmodels trims a coefficient whose score is short of its penalty by this share. Here it is zero already.""",
    "qc_tol": """float
        statsmodels warns if a score exceeds its penalty by this share. In a converged fit here, none does.""",
    "qc_verbose": """bool
        Accepted as in statsmodels. A fit that fails always says why.""",
    "full_output": """bool
        Accepted as in statsmodels. The results always have ``mle_retvals``.""",
    "callback": """callable, optional
        Called with the parameters after each step.""",
    "cov_type": """{"nonrobust", "HC0", "HC1", "cluster"}, optional
        The covariance of the coefficients that are not zero. The default is as in `fit`.""",
    "cov_kwds": """dict, optional
        As in `fit`.""",
}


def _require_regularisable(problem: Problem, name: str) -> None:
    if problem.design.parts["scale"].columns:
        raise LogitChoiceError(
            "fit_regularized does not take a model with scale=, since the scale could undo the penalty. Leave it out."
        )
    if not problem.is_plain_logit:
        raise LogitChoiceError(
            f"fit_regularized is for Logit, MNL, ConditionalLogit and AggregateLogit, and not for this {name}, whose "
            "likelihood may have several maxima. Choose the terms in one of those, and then use fit()."
        )
    if problem.restrictions.statements:
        raise LogitChoiceError(
            "fit_regularized does not take a model with constraints=. Hold values with fixed=; and for two equal "
            "coefficients, use the sum of their columns."
        )


def _named_alphas(problem: Problem, given: Mapping[str, float]) -> list[float]:
    """A parameter's own name comes before its column's, and that before its term's."""
    names = [(each.name, each.column or each.name, each.term) for each in problem.space.parameters]
    require_known("name in alpha", given, dict.fromkeys(name for own in names for name in own))
    return [next((given[name] for name in own if name in given), 0.0) for own in names]


def _alphas(problem: Problem, alpha: Any) -> Array:
    """One for each parameter, and zero for those that are fixed."""
    size = len(problem.space)
    if isinstance(alpha, pd.DataFrame) and not isinstance(alpha.index, pd.RangeIndex):
        columns = list(dict.fromkeys(each.column for each in problem.space.parameters))
        require_known("row of alpha", alpha.index, columns)
        alpha = alpha.reindex(columns, fill_value=0.0)
    if isinstance(alpha, Mapping) or (isinstance(alpha, pd.Series) and not isinstance(alpha.index, pd.RangeIndex)):
        alpha = _named_alphas(problem, dict(alpha.items()))
    elif isinstance(alpha, Real | np.ndarray) and np.asarray(alpha).size == 1:
        alpha = np.full(size, np.asarray(alpha).item())
    alphas = problem.vector(alpha, "alpha")
    if (alphas < 0).any():
        raise LogitChoiceError(f"alpha must not be negative, and it has {alphas.min():g}.")
    return alphas * problem.space.free


def _n_rows(problem: Problem) -> float:
    """Those in use, with frequency weights as repeats."""
    if not problem.design.roles.long:
        return problem.data.census.n_cases
    return float(problem.data.blocks.sum(lambda block: block.shape[0] * block.weights.sum()))


def _penalty(problem: Problem, given: Options) -> tuple[Penalty, str]:
    """The penalty on the summed log-likelihood, and a note that says what it is."""
    design, method, share = problem.design, given["method"], given["L1_wt"]
    if method is None:
        method = "elastic_net" if design.roles.long and not design.grouped else "l1"
    require_option("method", method, (*_ON_THE_SUM, *_ON_THE_MEAN))
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise LogitChoiceError(f"L1_wt must be a number from 0 (ridge) to 1 (lasso), not {shown(share)}.")
    alphas, share = _alphas(problem, given["alpha"]), float(share)

    factor, against = 1.0, "the summed log-likelihood"
    if method in _ON_THE_MEAN:
        factor = _n_rows(problem)
        against = f"the log-likelihood per row ({factor:,.0f} rows)"
    positive = alphas[alphas > 0]
    note = "Penalty: none, since alpha is zero."
    if len(positive):
        name = {1.0: "lasso", 0.0: "ridge"}.get(share, f"elastic net with L1_wt = {share:g}")
        sizes = " to ".join(f"{size:g}" for size in np.unique([positive.min(), positive.max()]))
        note = f"Penalty: {name}, alpha = {sizes} on {len(positive)} of {len(alphas)} parameters, against {against}."
    if given["refit"]:
        note += " The coefficients that it kept were then estimated again without it."
    return Penalty(factor * alphas * share, factor * alphas * (1 - share)), note


def _require_tolerances(given: Options) -> None:
    for name in _TOLERANCES:
        value = given[name]
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) < np.inf):
            raise LogitChoiceError(f"{name} must be a number that is not negative, not {shown(value)}.")


def _limits(given: Options) -> Limits:
    maxiter, callback = given["maxiter"], given["callback"]
    if not (callback is None or callable(callback)):
        raise LogitChoiceError(f"callback must be a function of the parameters, not {shown(callback)}.")
    maxiter = FitOptions.maxiter if maxiter == "defined_by_method" else require_count("maxiter", maxiter, 0)
    tolerance = min((given[name] for name in _ACCURACIES if given[name] is not None), default=TOLERANCE)
    return Limits(max(tolerance, _FINEST), maxiter, callback)


def _trimming(given: Options) -> Trimming:
    mode, refit = given["trim_mode"], bool(given["refit"])
    require_option("trim_mode", mode, ("auto", "size", "off"))
    if refit and mode == "off":
        raise LogitChoiceError("refit=True leaves the zeros out, and trim_mode='off' keeps them. Use one or the other.")
    least_size = max(given["zero_tol"] or 0, (given["size_trim_tol"] or 0) if mode == "size" else 0)
    return Trimming(least_size, mode == "off", refit)


def _fit(problem: Problem, given: Options) -> Fit:
    _require_tolerances(given)
    limits, trimming = _limits(given), _trimming(given)
    start = None if given["start_params"] is None else problem.vector(given["start_params"], "start_params")
    covariance_options = given["cov_type"], given["cov_kwds"], given["use_t"]
    penalty, note = _penalty(problem, given)
    covariance_request(problem, None, *covariance_options)  # to refuse it before any time is spent on the search
    solution = fit_elastic_net(problem.data, problem.space, penalty, start, limits, trimming)
    solution = replace(solution, notes=(note, *solution.notes))
    return Fit(problem, solution, covariance_request(problem, solution, *covariance_options).covariance(solution))


class Regularisable:
    """The part of every model that fits it under an elastic net."""

    problem: Problem

    @documented(_OPTIONS)
    @public
    def fit_regularized(
        self,
        start_params: Params | None = None,
        *,
        method: str | None = None,
        alpha: float | Params = 0,
        L1_wt: float = 1.0,
        refit: bool = False,
        maxiter: int | Literal["defined_by_method"] = "defined_by_method",
        disp: bool | int | None = None,
        callback: Callable[[Array], object] | None = None,
        cov_type: Literal["nonrobust", "HC0", "HC1", "cluster"] | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        use_t: bool | None = None,
        n_jobs: int | None = None,
        trim_mode: Literal["auto", "size", "off"] = "auto",
        size_trim_tol: float = 1e-4,
        zero_tol: float | None = None,
        acc: float | None = None,
        abstol: float | None = None,
        cnvrg_tol: float | None = None,
        auto_trim_tol: float = 0.01,
        qc_tol: float = 0.03,
        qc_verbose: bool = False,
        full_output: bool | int = True,
    ) -> RegularisedResults:
        """Estimate a plain logit under the lasso, the ridge or the elastic net.

        It maximises the log-likelihood less ``sum alpha (L1_wt |b| + (1 - L1_wt) b^2 / 2)``.

        {parameters}

        Returns
        -------
        RegularisedResults
            With exact zeros. Its tables show no p-values or intervals, which would ignore the selection.

        Raises
        ------
        IdentificationError, SeparationError
            As `fit` does, if the terms that have no penalty are to blame.

        Examples
        --------
        >>> model = lc.Logit.from_formula("GRADE ~ GPA + TUCE + PSI", sm.datasets.spector.load_pandas().data)
        >>> model.fit_regularized(alpha=[0, 3, 3, 3]).params.round(3).to_dict()
        {'Intercept': -4.103, 'GPA': 0.0, 'TUCE': 0.155, 'PSI': 0.0}
        """
        given = dict(locals())
        _require_regularisable(self.problem, type(self).__name__)
        return RegularisedResults(cast(Model, self), fitted(given, partial(_fit, self.problem, given)))
