"""Hosmer and Lemeshow's test, which holds observed against expected counts in groups of like risk."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from logitchoice._typing import Array, Data
from logitchoice.data.sample import Sample
from logitchoice.data.sources import LocalSource
from logitchoice.estimation.solution import Estimator
from logitchoice.exceptions import DataError, LogitChoiceError, counted, require_count
from logitchoice.fitting.clustering import COLUMN_OPTIONS
from logitchoice.fitting.covariances import Request, repeated_request
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import residuals
from logitchoice.likelihoods.sparse import expandable
from logitchoice.parallel import thread_map, total
from logitchoice.postestimation.comparison import matching
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.fit_quality import observed_sample
from logitchoice.postestimation.inference import chi2_tail
from logitchoice.postestimation.ranking import Ranking
from logitchoice.report import numbers
from logitchoice.report.summary import Displayed
from logitchoice.report.tables import Document, Grid, Row, facts_grid, figures, words

_ROUNDING = 1e-6  # of a count
_NO_VARIANCE = 1e-8  # beside about 1 for each degree of freedom of a simple random sample


@dataclass(frozen=True, repr=False, eq=False)
class CalibrationTest(Displayed):
    """A test of whether the predicted probabilities are the frequencies that are observed.

    Attributes
    ----------
    name : str
        Which test it is.
    statistic : float
        Chi-squared; or F, where `df_denom` is finite.
    pvalue : float
        The chance of a larger statistic if the model is right.
    df, df_denom : float
        The degrees of freedom. Those of the design-based F are not whole numbers.
    table : DataFrame
        A row for each group, from the lowest risk: its weighted size ``n``, and the ``observed`` and ``expected``
        events. An MNL has such columns for each outcome, as in ``observed:bus``.
    note : str
        Anything to bear in mind.
    """

    name: str
    statistic: float
    pvalue: float
    df: float
    df_denom: float
    table: pd.DataFrame
    note: str = ""

    @property
    def distribution(self) -> str:
        """What the statistic is referred to, as in ``chi2(8)`` or ``F(6.31, 94.6)``."""
        if np.isinf(self.df_denom):
            return f"chi2({self.df:g})"
        return f"F({round(self.df, 2):g}, {round(self.df_denom, 1):g})"

    def _grid(self) -> Grid:
        """Whole counts are shown as such, and the others to two places."""
        is_whole = (self.table == self.table.round()).all().tolist()
        rows = [
            Row([*words(group), *figures(map(numbers.statistic, counts, np.where(is_whole, 0, 2).tolist()))])
            for group, *counts in self.table.itertuples(name=None)
        ]
        return Grid([words("group", *self.table.columns)], rows)

    def _document(self) -> Document:
        left = [(f"{self.distribution}:", numbers.statistic(self.statistic))]
        right = [("p-value:", numbers.p_value(self.pvalue))]
        return Document(self.name, [facts_grid(left, right), self._grid()], [self.note] if self.note else [])


@dataclass(frozen=True)
class _Groups:
    """A sample's cases in groups, numbered from the lowest risk."""

    sample: Sample
    codes: Array  # (cases,)
    count: int

    @classmethod
    def of(cls, sample: Sample, ranking: Ranking, wanted: int) -> "_Groups":
        """Cut at the weighted quantiles of risk. Unweighted, these are the groups of ``pd.qcut``."""
        trials = sample.by_case(1.0 if block.trials is None else block.trials for block in sample.blocks)
        n = trials.sum() if sample.repeats is None else trials @ sample.repeats
        weights = sample.by_case(block.choice_weights for block in sample.blocks)
        below = np.cumsum(ranking.totals(weights)) * (n / weights.sum())
        last_ranks = np.floor(1 + (n - 1) * np.arange(1, wanted) / wanted + _ROUNDING)
        last_levels = np.unique(np.searchsorted(below, last_ranks - _ROUNDING))
        of_level = np.searchsorted(last_levels, np.arange(len(below)))
        return cls(sample, ranking.of_cases(of_level), int(of_level[-1]) + 1)

    def members(self, block: Block) -> Array:
        """(groups, n) flags."""
        return self.codes[block.cases] == np.arange(self.count)[:, None]

    def sums(self, block: Block, values: Array) -> Array:
        """(J, n) values, summed to (groups, J)."""
        return np.transpose([np.bincount(self.codes[block.cases], each, self.count) for each in values])


def _counts(fit: Fit, groups: _Groups, as_sampled: bool = False) -> tuple[Array, Array]:
    """Observed and expected, (groups, J). With ``as_sampled``, the correction for priors is undone."""

    def of_block(block: Block) -> tuple[Array, Array]:
        observed = block.outcome * block.weights
        probabilities = fit.population.probabilities(block)
        if as_sampled and fit.priors:
            factors = np.array(fit.priors.factors)[:, None]
            observed = observed / factors
            probabilities = probabilities / factors
            probabilities /= probabilities.sum(axis=0)
        return groups.sums(block, observed), groups.sums(block, probabilities * observed.sum(axis=0))

    return total(thread_map(of_block, groups.sample.blocks))


def _table(fit: Fit, observed: Array, expected: Array) -> pd.DataFrame:
    columns = {"n": observed.sum(axis=1)}
    if fit.design.roles.outcome.is_binary:
        columns |= {"observed": observed[:, 1], "expected": expected[:, 1]}
    else:
        for slot, label in enumerate(fit.design.alternatives):
            columns |= {f"observed:{label}": observed[:, slot], f"expected:{label}": expected[:, slot]}
    return pd.DataFrame(columns, pd.RangeIndex(1, len(observed) + 1, name="group"))


def _chi2_df(fit: Fit, n_groups: int, is_held_out: bool) -> int:
    """Fitting takes up two for each outcome but the base; or fewer, if there are fewer free parameters."""
    n_odds = len(fit.design.alternatives) - 1
    spent = 0 if is_held_out else min(2 * n_odds, fit.space.n_free)
    df = n_groups * n_odds - spent
    if df < 1:
        raise DataError(
            f"The predictions fall into only {counted(n_groups, 'group')}, which the model fits by construction, so "
            "there is nothing to test. The test needs at least three groups with different probabilities."
        )
    return df


def _has_design(fit: Fit) -> bool:
    """Whether the cases are not a simple random sample."""
    return fit.design.roles.weights is not None or fit.covariance.is_clustered


def _request_on(fit: Fit, sample: Sample, frame: pd.DataFrame) -> Request:
    """The fit's sandwich, with its clusters and strata read from other data."""
    for key in COLUMN_OPTIONS:
        name = fit.covariance.options.get(key, "")
        if name is None or np.shape(name) not in ((), (2,)):  # Two-way clusters have two names.
            raise LogitChoiceError(
                f"cov_kwds[{key!r}] was an array, so it cannot be read from data=. Name a column through "
                "get_robustcov_results, and test those results."
            )
    data = replace(fit.data.on(sample), source=LocalSource(frame))
    return repeated_request(fit.problem.on(data), fit.covariance)


def _expected_slopes(fit: Fit, groups: _Groups) -> Array:
    """(groups J, P): the derivatives of the expected counts in the parameters."""

    def of_block(block: Block) -> Array:
        weights = groups.members(block) * block.choice_weights
        return np.vstack([fit.population.shares(block, of_group)[1] for of_group in weights])

    return total(thread_map(of_block, expandable(groups.sample.blocks)))


def _design_covariance(fit: Fit, groups: _Groups, request: Request, is_held_out: bool) -> tuple[Array, float]:
    """That of the observed less the expected counts, (groups J, groups J); and its degrees of freedom."""
    if not (is_held_out or fit.is_maximum_likelihood or fit.solution.estimator is Estimator.FIRTH):
        raise LogitChoiceError(
            f"The design-based test does not allow for estimates by {fit.solution.estimator.value}. Pass a hold-out "
            "sample as data=."
        )
    likelihood = request.likelihood(fit.solution)
    scores = partial(likelihood.kernel.scores, params=fit.params)
    root = fit.solution.root
    slopes = None if is_held_out else _expected_slopes(fit, groups) @ root

    def influence(block: Block) -> Array:
        """Each case's: through its own residuals, and through the estimates."""
        own = groups.members(block)[:, None, :] * residuals(block, fit.population.probabilities(block))
        own = own.reshape(-1, block.shape[1])
        return own if slopes is None else own - slopes @ (root.T @ scores(block))

    meat = request.meat(likelihood, influence, np.eye(groups.count * len(fit.design.alternatives)))
    return meat.products, meat.sampled - meat.strata if meat.strata else meat.clusters - 1


def _rao_scott(pearson: float, covariance: Array, design_df: float) -> tuple[float, float, float]:
    """F and its degrees of freedom, for a sum of squares of terms with this covariance, by its first two moments."""
    mean = np.trace(covariance)
    if not mean > _NO_VARIANCE:
        raise DataError(
            "The groups' residuals have no variance under the design, so there is nothing to test. That is so where "
            "the model has a parameter for each group."
        )
    df = mean**2 / np.sum(covariance**2)
    return float(pearson / mean), float(df), float(df * design_df)


def _require_testable(fit: Fit) -> None:
    if fit.design.roles.long:
        raise LogitChoiceError(
            "calibration_test is for Logit and MNL. In long data, cases differ in their choice sets, and have no one "
            "risk to be grouped by. Use evaluate(), which holds the predicted shares against those observed."
        )
    if not fit.solution.converged:
        raise LogitChoiceError("calibration_test needs a fit that converged. Fit again, with a larger maxiter.")


def _is_estimation_sample(fit: Fit, data: Data) -> bool:
    """Whether these are the fit's own cases and choices, as saved results have to be given them."""
    sample, _ = fit.data.weighted_sample(data, outcome=True)
    return matching.fingerprints_agree(fit.data, fit.data.on(sample))


def calibration_test(fit: Fit, wanted: int, data: Data | None) -> CalibrationTest:
    _require_testable(fit)
    sample, frame = observed_sample(fit, data)
    is_held_out = data is not None and not _is_estimation_sample(fit, data)
    if not is_held_out:
        fit.require_uncalibrated("calibration_test on the estimation data")
    wanted = require_count("groups", wanted, least=1 if is_held_out else 3)
    is_binary = sample.roles.outcome.is_binary
    groups = _Groups.of(sample, Ranking.of(sample, fit.population, 0 if is_binary else fit.design.base), wanted)

    observed, expected = _counts(fit, groups)
    table = _table(fit, observed, expected)
    notes = []
    if is_held_out:
        notes.append("The data are taken to be new to the fit.")
    if groups.count < wanted:
        notes.append(f"Tied probabilities are kept together, which leaves {counted(groups.count, 'group')}.")
    if fit.priors:
        # What was drawn on the outcome is random only given its own shares.
        observed, expected = _counts(fit, groups, as_sampled=True)
        notes.append("The table is weighted to the priors. The statistic is from the same groups, as sampled.")
    spreads = np.sqrt(np.maximum(expected, np.finfo(float).tiny))
    pearson = float(np.sum(((observed - expected) / spreads) ** 2))
    df = _chi2_df(fit, groups.count, is_held_out)

    name = "Hosmer-Lemeshow test" if is_binary else "Fagerland-Hosmer-Bofin test"
    if not _has_design(fit):
        if pearson < _NO_VARIANCE and not is_held_out:
            raise DataError(
                "The model has a parameter for each group, so it fits them by construction: there is nothing to test."
            )
        return CalibrationTest(name, pearson, chi2_tail(pearson, df), df, np.inf, table, " ".join(notes))
    request = repeated_request(fit.problem, fit.covariance) if data is None else _request_on(fit, sample, frame)
    covariance, design_df = _design_covariance(fit, groups, request, is_held_out)
    statistic, df_num, df_denom = _rao_scott(pearson, covariance / np.outer(spreads, spreads), design_df)
    pvalue = float(fdtrc(df_num, df_denom, statistic))
    notes.append("Rao and Scott's correction allows for the weights and clusters.")
    return CalibrationTest(f"Design-based {name}", statistic, pvalue, df_num, df_denom, table, " ".join(notes))
