"""The score test: whether the likelihood would rise, were the model let go in some directions."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Params, Values
from logitchoice.data.arrays import exog_frame
from logitchoice.data.dataset import Dataset
from logitchoice.data.sample import Sample
from logitchoice.data.sources import LocalSource
from logitchoice.estimation.covariance import matrix_root
from logitchoice.estimation.equations import Equations, written
from logitchoice.estimation.newton import inverse_root
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.search import Likelihood
from logitchoice.exceptions import DataError, LogitChoiceError, listing, require_count, require_option
from logitchoice.fitting import covariances
from logitchoice.fitting.restrictions import Restrictions
from logitchoice.formula.frames import aligned
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation, Kernel
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import ChiSquaredTest, joint_test, wald_statistic

_FLAT = 1e-11  # A direction that keeps less than this share of its information repeats the estimated ones.


@dataclass(frozen=True, repr=False)
class ScoreTest(ChiSquaredTest):
    """A `ChiSquaredTest` that also unpacks as ``statistic, pvalue``, as statsmodels' score test does."""

    @property
    def k_constraint(self) -> int:
        """statsmodels' name for ``df``."""
        return self.df

    def __len__(self) -> int:
        return 2

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def __getitem__(self, index: int) -> float:
        return tuple(self)[index]


class _Wider(NamedTuple):
    """A model that holds the fitted one, and the point in it at which to test."""

    params: Array
    estimated: Array  # (P, F): the directions in which the fit was free
    tested: Array  # (P, T): those in which it was not
    labels: list[str]
    widen: Callable[[Block], Block] | None = None  # where it has more columns

    def evaluate(self, kernel: Kernel, block: Block) -> Evaluation:
        return kernel.evaluate(self.widen(block) if self.widen else block, self.params)

    def scores(self, kernel: Kernel, block: Block) -> Array:
        return kernel.scores(self.widen(block) if self.widen else block, self.params)


# Further columns.


def _extra_columns(data: Dataset, given: Values) -> tuple[list[str], Array]:
    """Their names, and their (K, rows) values for every row of the estimation sample."""
    sample, frame = data.sample, exog_frame(given)
    if not frame.shape[1]:
        raise DataError("exog_extra has no columns.")
    used = np.sort(sample.rows)
    if isinstance(given, pd.Series | pd.DataFrame):
        if frame.index.equals(sample.index):
            frame = frame.iloc[used]
        frame = pd.DataFrame(
            {name: aligned(frame[name], sample.table.frame.iloc[used], "exog_extra") for name in frame}
        )
    elif isinstance(data.source, LocalSource) and data.source.rows is not None and len(frame) == len(data.source.frame):
        frame = frame.iloc[data.source.rows[used]]
    elif len(frame) == len(sample.index):
        frame = frame.iloc[used]
    elif len(frame) != len(used):
        raise DataError(f"exog_extra needs a row for each row of the data, or for each of the {len(used):,} in use.")
    values = np.zeros((frame.shape[1], len(sample.index)))
    values[:, used] = frame.to_numpy(float, na_value=np.nan).T
    if (lacking := ~np.isfinite(values).all(axis=1)).any():
        raise DataError(
            f"exog_extra has missing or infinite values of {listing(frame.columns[lacking])} in rows that the fit "
            "used. Fit the model without those rows."
        )
    return frame.columns.tolist(), values


def _within_cases(sample: Sample, names: list[str], values: Array) -> None:
    """Measure columns of long data from each case's first row. Their information is then no mere rounding."""
    values[:, sample.rows] -= values[:, np.repeat(sample.first, sample.sizes)]
    if idle := [name for name, column in zip(names, values, strict=True) if not column.any()]:
        raise DataError(
            f"{listing(idle)} in exog_extra does not vary between the alternatives of any case, so it cancels. To test "
            "a trait of the chooser, give its product with a dummy for each alternative but one."
        )


def _with_columns(values: Array, is_long: bool, block: Block) -> Block:
    """In long data they are the first generic columns; otherwise, the first of the chooser's traits."""
    block, count = block.dense(), len(values)
    structure, extra = block.structure, values[:, block.rows]
    if is_long:
        structure = replace(structure, n_generic=structure.n_generic + count)
        return replace(block, structure=structure, generic=np.concatenate([extra, block.generic]))
    structure = replace(structure, n_individual=structure.n_individual + count)
    return replace(block, structure=structure, individual=np.concatenate([extra[:, 0], block.individual]))


def _with_extra(fit: Fit, params: Array, exog_extra: Values) -> _Wider:
    if not fit.problem.is_plain_logit:
        raise LogitChoiceError(
            "exog_extra is for the plain logit, with no scale=. Add the terms to the formula, hold them at zero with "
            "fixed=, and call score_test()."
        )
    design = fit.design
    names, values = _extra_columns(fit.data, exog_extra)
    if design.roles.long:
        _within_cases(fit.data.sample, names, values)
    elif fit.problem.nests_constants:
        # The constants take up any shift, and a column that is far from zero would look like one of them.
        values -= values[:, fit.data.sample.rows].mean(axis=1, keepdims=True)
    is_new = np.arange(len(names) + len(params)) < len(names)
    if design.roles.outcome.is_multinomial:
        others = [label for slot, label in enumerate(design.alternatives) if slot != design.base]
        is_new = np.tile(np.arange(len(names) + design.structure.n_individual) < len(names), len(others))
        names = [design.roles.outcome.coefficient_name(name, label) for label in others for name in names]
    identity = np.eye(len(is_new))
    old = identity[:, ~is_new]
    widen = partial(_with_columns, values, design.roles.long)
    return _Wider(old @ params, old @ fit.solution.root, identity[:, is_new], [f"{name} = 0" for name in names], widen)


# The model's own restrictions.


def restricting_equations(restrictions: Restrictions) -> Equations:
    """``fixed`` and ``constraints`` together."""
    names, (matrix, values) = restrictions.space.names, restrictions.constraints
    held = np.zeros((len(restrictions.fixed), len(names)))
    held[np.arange(len(held)), [names.index(name) for name in restrictions.fixed]] = 1
    return Equations(np.vstack([held, matrix]), np.append(list(restrictions.fixed.values()), values))


def _released(fit: Fit, params: Array) -> _Wider:
    space = fit.space
    if space.free.all():
        raise LogitChoiceError(
            "There is nothing to test. Give exog_extra; or params_constrained and k_constraints; or call score_test on "
            "the results of fit_constrained."
        )
    if at_zero := [space.names[at] for at in space.positions(Role.SPREAD) if not space.free[at] and not params[at]]:
        raise LogitChoiceError(f"The score of {listing(at_zero)} vanishes at zero, whatever the data. Use lr_test.")
    labels = written(restricting_equations(fit.problem.restrictions), space.names)
    return _Wider(params, fit.solution.root, np.eye(len(params))[:, ~space.free], labels)


# The statistic.


def _indefinite() -> LogitChoiceError:
    return LogitChoiceError(
        "The information is not positive definite under the hypothesis, so the score test is undefined. Use "
        "cov_type='opg', or lr_test."
    )


def _whitened_directions(information: Array, wider: _Wider) -> tuple[Array, Array]:
    """The estimated directions, and what the tested ones add to them. Together they have unit information."""
    estimated = wider.estimated @ inverse_root(wider.estimated.T @ information @ wider.estimated)
    if np.isnan(estimated).any():
        raise _indefinite()
    sizes = np.sqrt(np.abs(np.diag(wider.tested.T @ information @ wider.tested)))
    tested = wider.tested / np.where(sizes > 0, sizes, 1)
    tested = tested - estimated @ (estimated.T @ information @ tested)
    values, vectors = np.linalg.eigh(tested.T @ information @ tested)
    if (values < -1e3 * _FLAT).any():
        raise _indefinite()
    kept = values > _FLAT
    return estimated, tested @ vectors[:, kept] / np.sqrt(values[kept])


def _information(request: covariances.Request, likelihood: Likelihood, wider: _Wider) -> tuple[Array, Array]:
    """The score, and the information as this covariance measures it."""
    _, score, information = likelihood.blocks.sum(partial(wider.evaluate, likelihood.kernel))
    if request.type == "opg":
        information = request.meat(likelihood, partial(wider.scores, likelihood.kernel), np.eye(len(score))).products
    return score, information


def _sandwich_statistic(
    request: covariances.Request, likelihood: Likelihood, wider: _Wider, score: Array, tested: Array
) -> float:
    gaps = tested.T @ score
    products = request.meat(likelihood, partial(wider.scores, likelihood.kernel), tested).products
    if request.type != "cluster":
        # As in statsmodels, the scores' variance is that of a sample: about their mean, and on n - 1.
        census = request.problem.data.census
        n = census.n_units if request.problem.heterogeneity.varies else census.n_cases
        factor = census.n_cases / (census.n_cases - request.problem.space.n_free)
        products = (products - np.outer(gaps, gaps) / n * (factor if request.type == "HC1" else 1)) * n / (n - 1)
    statistic, rank = wald_statistic(gaps, matrix_root(products))
    if rank < len(gaps):
        raise DataError(f"There are too few clusters for a score test of {len(gaps)} constraints. Test fewer.")
    return statistic


def _request(
    fit: Fit, cov_type: str | None, cov_kwds: Mapping[str, object] | None
) -> tuple[covariances.Request, float]:
    """How to measure the score's variance, and the degrees of freedom that leaves."""
    own = fit.covariance
    if cov_kwds is None and cov_type in (None, own.type):
        if own.type in ("nonrobust", "opg"):
            return covariances.request(fit.problem, own.type, None), fit.df
        return covariances.repeated_request(fit.problem, own), fit.df
    if str(cov_type).lower() == "bootstrap":
        raise LogitChoiceError("The score test has no bootstrap. Use cov_type='HC0' or 'cluster'.")
    request = covariances.request(fit.problem, cov_type, cov_kwds)
    return request, request.covariance(fit.solution).df if request.type == "cluster" else np.inf


def require_offered(fit: Fit, hypothesis: str, observed: bool) -> None:
    if hypothesis == "separate":
        raise LogitChoiceError(
            "hypothesis='separate' would not allow for the estimated parameters. Call score_test for each column."
        )
    require_option("hypothesis", hypothesis, ("joint",))
    fit.require_uncalibrated("score_test")
    if not observed and not fit.problem.is_plain_logit:
        raise LogitChoiceError("observed=False is for the plain logit. For this model, cov_type='opg' estimates it.")
    if not (fit.is_maximum_likelihood and fit.solution.converged) or fit.priors or fit.solution.undetermined:
        raise LogitChoiceError(
            "score_test is for a converged maximum likelihood fit, with finite estimates, no penalty and no priors."
        )


def score_test(
    fit: Fit,
    exog_extra: Values | None,
    params_constrained: Params | None,
    k_constraints: int | None,
    cov_type: str | None,
    cov_kwds: Mapping[str, object] | None,
) -> ScoreTest:
    request, df = _request(fit, cov_type, cov_kwds)
    is_sandwich = request.type in covariances.SANDWICHES
    params = fit.params if params_constrained is None else fit.problem.vector(params_constrained, "params_constrained")
    if k_constraints is not None:
        k_constraints = require_count("k_constraints", k_constraints)

    # Of constraints that the model does not hold, only the number is known.
    is_counted = exog_extra is None and params_constrained is not None and k_constraints is not None
    if exog_extra is not None:
        wider = _with_extra(fit, params, exog_extra)
    elif is_counted and fit.space.free.all():
        wider = _Wider(params, fit.solution.root, np.empty((len(params), 0)), [])
    else:
        wider, is_counted = _released(fit, params), False
    if is_counted and is_sandwich:
        raise LogitChoiceError("A robust score test needs the constraints. Call it on the results of fit_constrained.")

    likelihood = request.likelihood(fit.solution)
    score, information = _information(request, likelihood, wider)
    estimated, tested = _whitened_directions(information, wider)
    rank = (k_constraints or 0) if is_counted else tested.shape[1]
    if not rank:
        raise DataError("What is to be tested is collinear with what was estimated, so it has no score of its own.")
    if k_constraints not in (None, rank) or rank > len(score):
        raise LogitChoiceError(f"k_constraints is {k_constraints}, but there are {min(rank, len(score))} to test.")

    if is_sandwich:
        statistic = _sandwich_statistic(request, likelihood, wider, score, tested)
    else:
        statistic = float(np.sum((score @ np.hstack([estimated, tested])) ** 2))
    name = "Score test" if request.type == "nonrobust" else f"Score test ({request.type})"
    note = "Some constraints repeat others, or only identify the model." if rank < wider.tested.shape[1] else ""
    test = joint_test(name, statistic, rank, df, note, wider.labels)
    return ScoreTest(**{**vars(test), "statistic": np.float64(test.statistic), "pvalue": np.float64(test.pvalue)})
