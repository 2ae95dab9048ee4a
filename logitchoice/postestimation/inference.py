"""Test statistics, intervals and linear tests for anything that has estimates and a covariance root.

``df`` is the covariance's degrees of freedom. Where it is finite, as in a survey, t and F stand in for the normal and
chi-squared distributions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, fdtrc, logit, ndtr, ndtri, stdtr, stdtrit

from logitchoice._typing import Array
from logitchoice.estimation.equations import without_rounding
from logitchoice.exceptions import LogitChoiceError, require_alpha, warn
from logitchoice.postestimation.tested import LinearTests, joint_document, joint_frame
from logitchoice.report import render
from logitchoice.report.tables import Document

FRAME_COLUMNS = ["estimate", "std_err", "z", "p_value", "ci_lower", "ci_upper"]


@dataclass(frozen=True)
class ChiSquaredTest:
    """The result of a test. It prints, and displays in Jupyter, as a table.

    Attributes
    ----------
    name : str
        Which test it is.
    statistic : float
        Chi-squared; or F, where `df_denom` is finite.
    pvalue : float
        The chance of a larger statistic under the hypothesis.
    df : int
        The number of independent constraints.
    note : str
        Anything to bear in mind.
    df_denom : float
        The covariance's degrees of freedom, as in a survey design. Infinite otherwise.
    constraints : tuple of str
        What was tested, where it can be put as equations.
    """

    name: str
    statistic: float
    pvalue: float
    df: int
    note: str = ""
    df_denom: float = np.inf
    constraints: tuple[str, ...] = ()

    @property
    def distribution(self) -> str:
        """What the statistic is referred to, as in ``chi2(3)`` or ``F(3, 12)``."""
        if np.isinf(self.df_denom):
            return f"chi2({self.df})"
        return f"F({self.df}, {self.df_denom:g})"

    def summary_frame(self) -> pd.DataFrame:
        """The test as numbers.

        Returns
        -------
        DataFrame
            One row: ``statistic``, ``pvalue``, ``df_constraint``, and for an F test ``df_denom``.
        """
        label = ", ".join(self.constraints) or self.name
        return joint_frame([label], [(self.statistic, self.pvalue, self.df)], self.df_denom)

    def _document(self) -> Document:
        return joint_document(self.name, self.constraints, self.summary_frame(), [self.note] if self.note else [])

    def _repr_html_(self) -> str:
        return render.as_html(self._document())

    def __str__(self) -> str:
        return render.as_text(self._document())

    def __repr__(self) -> str:
        return f"{self.name}: {self.distribution} = {self.statistic:.3f}, p = {self.pvalue:.4g}. {self.note}".rstrip()


def z_values(estimates: Array, errors: Array) -> Array:
    return estimates / np.where(errors > 0, errors, np.nan)


def p_values(z: Array, df: float = np.inf) -> Array:
    if np.isinf(df):
        return 2 * ndtr(-np.abs(z))
    return 2 * stdtr(df, -np.abs(z))


def critical_value(alpha: float, df: float = np.inf) -> float:
    require_alpha(alpha)
    if np.isinf(df):
        return float(-ndtri(alpha / 2))
    return float(-stdtrit(df, alpha / 2))


def exponentiated_interval(logs: Array, errors: Array, alpha: float, df: float = np.inf) -> tuple[Array, Array]:
    reach = critical_value(alpha, df) * errors
    with np.errstate(over="ignore"):
        return np.exp(logs - reach), np.exp(logs + reach)


def proportion_interval(shares: Array, errors: Array, alpha: float, df: float = np.inf) -> tuple[Array, Array]:
    """Symmetric in the log-odds, and so inside [0, 1]."""
    shares = np.clip(shares, 0, 1)
    variance = shares * (1 - shares)
    reach = critical_value(alpha, df) * errors / np.where(variance > 0, variance, np.inf)
    return expit(logit(shares) - reach), expit(logit(shares) + reach)


def interval_with_shares(values: Array, errors: Array, is_share: Array, df: float, alpha: float) -> tuple[Array, Array]:
    """Symmetric, but for the flagged shares, whose limits stay inside [0, 1]."""
    reach = critical_value(alpha, df) * errors
    lower, upper = proportion_interval(values, errors, alpha, df)
    return np.where(is_share, lower, values - reach), np.where(is_share, upper, values + reach)


def chi2_tail(statistic: float, df: float) -> float:
    if df > 0:
        return float(chdtrc(df, max(statistic, 0)))
    return np.nan


def joint_test(
    name: str, wald: float, rank: int, df: float, note: str = "", labels: Sequence[str] = ()
) -> ChiSquaredTest:
    """A Wald statistic on ``rank`` constraints, referred to its distribution."""
    if np.isinf(df) or not rank:
        return ChiSquaredTest(name, wald, chi2_tail(wald, rank), rank, note, constraints=tuple(labels))
    return ChiSquaredTest(name, wald / rank, float(fdtrc(rank, df, wald / rank)), rank, note, df, tuple(labels))


def projected(matrix: Array, root: Array) -> Array:
    """The root of some linear combinations. It is exactly zero for one that a constraint decides."""
    return without_rounding(matrix @ root, np.abs(matrix) @ np.abs(root))


class Hypotheses(NamedTuple):
    """``matrix @ estimates = values``, where the estimates have the covariance ``root @ root.T``."""

    matrix: Array
    values: Array
    estimates: Array
    root: Array

    @classmethod
    def of(cls, matrix: Array, values: Array, estimates: Array, root: Array) -> "Hypotheses":
        # An estimate that is undefined must not spoil the hypotheses that leave it out.
        used = np.count_nonzero(matrix, axis=0) > 0
        return cls(matrix, values, np.where(used, estimates, 0), np.where(used[:, None], root, 0))

    @property
    def gaps(self) -> Array:
        return self.matrix @ self.estimates - self.values

    @property
    def errors(self) -> Array:
        return np.linalg.norm(projected(self.matrix, self.root), axis=1)

    @property
    def z(self) -> Array:
        return z_values(self.gaps, self.errors)


def t_test(stated: Hypotheses, df: float | Array, statistic: Array, labels: Sequence[str] = ()) -> LinearTests:
    """The test of each hypothesis, given its z-value or what stands in for that."""
    effect = stated.matrix @ stated.estimates
    if np.isinf(df).all():
        test = LinearTests(effect=effect, statistic=statistic, sd=stated.errors, distribution="norm")
    else:
        test = LinearTests(effect=effect, t=statistic, sd=stated.errors, df_denom=df)
    test.c_names = list(labels) or test.c_names
    return test


def wald_statistic(gaps: Array, root: Array) -> tuple[float, int]:
    """The statistic for gaps whose covariance root is given, and the rank of that."""
    errors = np.linalg.norm(root, axis=1)
    if not (np.isfinite(errors) & (errors > 0)).all():
        return np.nan, len(gaps)
    # In units of their errors, so that the rank does not depend on the gaps' scales.
    left, singular, _ = np.linalg.svd(root / errors[:, None], full_matrices=False)
    kept = singular > 1e-11 * singular[0]
    whitened = (gaps / errors) @ left[:, kept] / singular[kept]
    return float(np.sum(whitened**2)), int(kept.sum())


def wald_test(hypotheses: Hypotheses) -> tuple[float, int]:
    """The chi-squared statistic, and how many independent constraints it is on."""
    matrix = hypotheses.matrix
    root = hypotheses.root
    gaps = hypotheses.gaps
    errors = hypotheses.errors
    if (errors == 0).any():
        raise LogitChoiceError(
            "The hypothesis is about values that are fixed or decided by the constraints, not estimated, so it cannot "
            "be tested."
        )
    statistic, rank = wald_statistic(gaps, matrix @ root)
    if rank == len(matrix) or not np.isfinite(statistic):
        return statistic, rank
    # Constraints that only repeat each other are harmless. Those have no more rank than their covariance has.
    scaled = np.column_stack([matrix * np.linalg.norm(root, axis=1), gaps]) / errors[:, None]
    scaled /= np.abs(scaled).max(axis=0).clip(1e-300)
    n_distinct = np.linalg.matrix_rank(scaled, 1e-9)
    if n_distinct <= rank:
        return statistic, rank
    if n_distinct > np.linalg.matrix_rank(scaled[:, :-1], 1e-9):
        warn("The hypotheses contradict each other, or the model's constraints. The joint test is undefined.")
    else:
        warn(
            f"The covariance supports only {rank} independent constraints: some estimates follow from the others, or "
            "there are too few clusters. The joint test is undefined."
        )
    return np.nan, rank
