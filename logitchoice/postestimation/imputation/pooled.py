"""Estimates that are pooled over imputations, of which each has its own degrees of freedom."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from logitchoice._typing import Array, Hypothesis
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.estimation.equations import without_rounding
from logitchoice.exceptions import require_alpha
from logitchoice.postestimation import inference
from logitchoice.postestimation.derived import Derived
from logitchoice.postestimation.imputation.rubin import Imputations
from logitchoice.postestimation.inference import ChiSquaredTest, Hypotheses
from logitchoice.postestimation.restating import InLogs
from logitchoice.report import numbers
from logitchoice.report.entries import Entry
from logitchoice.report.summary import Summary
from logitchoice.report.tables import Document, figures, words


def _each(function: Callable[..., Any], first: Array | float, df: Array) -> Array:
    """A function that takes one df, at each of many. What has no df is known exactly, and any will do."""
    return np.vectorize(function, otypes=[float])(first, np.where(np.isnan(df), np.inf, df))


@dataclass(frozen=True)
class Scale:
    """What each estimate is pooled as: a ratio by its logarithm, a share by its log-odds, and the rest as it is."""

    is_ratio: bool
    is_share: Array

    def to_pooled(self, values: Array) -> Array:
        """Of anything but ratios, which keep their own logarithms."""
        return np.where(self.is_share, logit(np.where(self.is_share, values, 0.5)), values)

    def back(self, pooled: Array) -> Array:
        if not self.is_ratio:
            return np.where(self.is_share, expit(pooled), pooled)
        with np.errstate(over="ignore"):
            return np.exp(pooled)

    def slopes(self, values: Array) -> Array:
        """(M, 1): those of `back`, where it gives these values."""
        if self.is_ratio:
            return values[:, None]
        return np.where(self.is_share, values * (1 - values), 1)[:, None]


def _interval(scale: Scale, pooled: Array, errors: Array, df: Array, alpha: float) -> tuple[Array, Array]:
    require_alpha(alpha)
    reach = _each(inference.critical_value, alpha, df) * errors
    return scale.back(pooled - reach), scale.back(pooled + reach)


def _with_blanks_apart(hypotheses: Hypotheses) -> Hypotheses:
    """An estimate that is NaN spoils the hypotheses that use it, and no others."""
    matrix, values, estimates, root = hypotheses
    is_blank = np.isnan(estimates) | np.isnan(root).any(axis=1)
    matrix = np.where(matrix[:, is_blank].any(axis=1, keepdims=True), np.nan, matrix)
    return Hypotheses(matrix, values, np.where(is_blank, 0, estimates), np.where(is_blank[:, None], 0, root))


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Pooled(Derived):
    """What `pool` makes of derived quantities: a `Derived` whose tests are t, on each estimate's own `df`.

    Attributes
    ----------
    df : Series or DataFrame
        Barnard and Rubin's degrees of freedom.
    fmi : Series or DataFrame
        The fraction of missing information.
    nobs, n_units : float
        The mean number of cases, and of people in a panel.
    """

    df: Any
    fmi: pd.Series | pd.DataFrame
    imputations: Imputations
    nobs: float
    n_units: float | None

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The estimates."""
        return self.estimate

    @property
    def n_imputations(self) -> int:
        """How many fits were pooled."""
        return self.imputations.m

    @property
    def _p(self) -> Array:
        return _each(inference.p_values, self._z, np.ravel(self.df))

    def _hypotheses(self, r_matrix: Hypothesis) -> tuple[Hypotheses, Hypotheses]:
        stated, tested = map(_with_blanks_apart, super()._hypotheses(r_matrix))
        # What a constraint decides in every fit has only rounding left for an error.
        sizes = np.abs(tested.matrix) @ (np.abs(tested.estimates) + np.linalg.norm(tested.root, axis=1))
        is_decided = without_rounding(tested.errors, sizes) == 0
        return stated, tested._replace(matrix=np.where(is_decided[:, None], 0.0, tested.matrix))

    def _df_of(self, hypotheses: Hypotheses) -> Array:
        return self.imputations.df(inference.projected(hypotheses.matrix, hypotheses.root))

    def _reach(self, hypotheses: Hypotheses, alpha: float) -> Array:
        return _each(inference.critical_value, alpha, self._df_of(hypotheses)) * hypotheses.errors

    @documented(RESULT_OPTIONS)
    def wald_test(self, r_matrix: Hypothesis) -> ChiSquaredTest:
        """Test linear hypotheses jointly, by Li, Raghunathan and Rubin's D1.

        {parameters}

        Returns
        -------
        ChiSquaredTest
            An F test.
        """
        _, tested = self._hypotheses(r_matrix)
        return replace(self.imputations.joint_test(tested), constraints=tuple(self._in_words(r_matrix)))

    @documented(RESULT_OPTIONS)
    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A tidy table, with a row for each estimate.

        {parameters}

        Returns
        -------
        DataFrame
            ``estimate``, ``std_err``, ``z`` (here t), ``p_value``, ``ci_lower``, ``ci_upper``, ``df`` and ``fmi``.
        """
        return self._frame(alpha).assign(df=np.ravel(self.df)[self._defined], fmi=np.ravel(self.fmi)[self._defined])

    @documented(RESULT_OPTIONS)
    def summary(self, alpha: float = 0.05) -> Summary:
        """The estimates, with their tests, intervals, degrees of freedom and fractions of missing information.

        {parameters}

        Returns
        -------
        Summary
            To print, display or export.

        Examples
        --------
        >>> voters = sm.datasets.anes96.load_pandas().data
        >>> fits = [lc.Logit.from_formula("vote ~ age", voters.assign(age=voters.age + k)).fit() for k in (0, 1)]
        >>> lc.pool(fits).summary().data[0][-2:]
        ['df', 'fmi']
        """
        frame = self.summary_frame(alpha)
        remarks = dict.fromkeys(np.flatnonzero(frame.std_err == 0).tolist(), "(fixed)")
        grid = self._grid(alpha, self.imputations.m, remarks)
        extras = zip(frame["df"], frame["fmi"], strict=True)
        cells = (figures([numbers.statistic(df, 1), numbers.statistic(fmi, 3)]) for df, fmi in extras)
        rows = [
            replace(
                row, cells=[replace(row.cells[0], span=grid.width + 2)] if row.heading else [*row.cells, *next(cells)]
            )
            for row in grid.rows
        ]
        grid = replace(grid, header=[[*grid.header[0], *words("df", "fmi")]], rows=rows)
        notes = [*self._footer, f"Cases: {numbers.count(self.nobs)}."]
        return Summary(Document(self.title, [grid], notes))

    @documented(RESULT_OPTIONS)
    def table_entry(self, alpha: float) -> Entry:
        """What `compare` and the plots show of these estimates.

        {parameters}

        Returns
        -------
        Entry
        """
        # Of a fit's statistics it has the numbers of cases and of people, and no likelihood.
        return replace(super().table_entry(alpha), is_fit=True)


def pooled_estimates(
    like: Derived,
    scale: Scale,
    pooled: Array,
    root: Array,
    imputations: Imputations,
    nobs: float,
    n_units: float | None,
) -> Pooled:
    """From estimates and a root on the scale on which they were pooled. ``like`` has their labels and their words."""
    errors = np.linalg.norm(root, axis=1)
    df = imputations.df(root)
    values = scale.back(pooled)
    with np.errstate(over="ignore", invalid="ignore"):
        own_root = scale.slopes(values) * root
    z = inference.z_values(pooled, errors) if scale.is_ratio else None
    if like.z is not None and np.isnan(like.z).all():  # It has no test, as an importance has none.
        z = like.z
    return Pooled(
        title=like.title,
        values=values,
        root=own_root,
        rows=like.rows,
        columns=like.columns,
        notes=like.notes,
        interval=partial(_interval, scale, pooled, errors, df),
        z=z,
        facts=like.facts,
        df=replace(like, values=df).estimate,
        restate=InLogs(pooled, root) if scale.is_ratio else None,
        changes=like.changes,
        null=like.null,
        n_by=like.n_by,
        subjects=like.subjects,
        variable=like.variable,
        fmi=replace(like, values=imputations.fmi(root)).estimate,
        imputations=imputations,
        nobs=nobs,
        n_units=n_units,
    )
