"""z-values, intervals and linear tests for anything that has estimates and a covariance root."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
from scipy.special import chdtrc, ndtr, ndtri
from statsmodels.stats.contrast import ContrastResults

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError, require_alpha, unknown, warn

FRAME_COLUMNS = ["estimate", "std_err", "z", "p_value", "ci_lower", "ci_upper"]


@dataclass(frozen=True)
class ChiSquaredTest:
    """The result of a test.

    Attributes
    ----------
    name : str
    statistic : float
    pvalue : float
    df : int
    note : str
    """

    name: str
    statistic: float
    pvalue: float
    df: int
    note: str = ""

    def __repr__(self) -> str:
        return f"{self.name}: chi2({self.df}) = {self.statistic:.3f}, p = {self.pvalue:.4g}. {self.note}".rstrip()


def z_values(estimates: Array, errors: Array) -> Array:
    return estimates / np.where(errors > 0, errors, np.nan)


def p_values(z: Array) -> Array:
    return 2 * ndtr(-np.abs(z))


def critical_value(alpha: float) -> float:
    require_alpha(alpha)
    return float(-ndtri(alpha / 2))


def exponentiated_interval(logs: Array, errors: Array, alpha: float) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):
        return np.exp(logs - critical_value(alpha) * errors), np.exp(logs + critical_value(alpha) * errors)


def chi2_tail(statistic: float, df: float) -> float:
    return float(chdtrc(df, max(statistic, 0))) if df > 0 else np.nan


def constraints(hypothesis: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """``R`` and ``q`` of ``R b = q``, from anything that statsmodels accepts."""
    try:
        parsed = patsy.DesignInfo(list(names)).linear_constraint(hypothesis)
    except Exception as error:
        pieces = re.split(r"[=,+*/]| - ", hypothesis) if isinstance(hypothesis, str) else []
        strays = [piece.strip() for piece in pieces if re.search("[^\\W\\d]", piece) and piece.strip() not in names]
        reason = unknown("name", strays[0], names) if strays else f"{getattr(error, 'message', error)}."
        raise LogitChoiceError(f"Cannot read the hypothesis {hypothesis!r}. {reason}") from None
    return parsed.coefs, parsed.constants[:, 0]


def t_test(hypothesis: Any, names: Sequence[str], estimates: Array, root: Array) -> ContrastResults:
    matrix, values = constraints(hypothesis, names)
    effect, errors = matrix @ estimates, np.linalg.norm(matrix @ root, axis=1)
    return ContrastResults(effect=effect, statistic=z_values(effect - values, errors), sd=errors, distribution="norm")


def wald_statistic(gaps: Array, projected: Array) -> tuple[float, int]:
    """The statistic for gaps whose covariance root is ``projected``, and the rank of that."""
    errors = np.linalg.norm(projected, axis=1)
    if not np.isfinite(errors).all():
        return np.nan, len(gaps)
    left, singular, _ = np.linalg.svd(projected / errors[:, None], full_matrices=False)
    kept = singular > 1e-11 * singular[0]
    return float(np.sum(((gaps / errors) @ left[:, kept] / singular[kept]) ** 2)), int(kept.sum())


def wald_test(hypothesis: Any, names: Sequence[str], estimates: Array, root: Array) -> tuple[float, int]:
    matrix, values = constraints(hypothesis, names)
    projected = matrix @ root
    errors = np.linalg.norm(projected, axis=1)
    if (errors == 0).any():
        raise LogitChoiceError("The hypothesis is about values that are fixed, not estimated, so it cannot be tested.")
    statistic, rank = wald_statistic(matrix @ estimates - values, projected)
    if rank == len(matrix) or not np.isfinite(statistic):
        return statistic, rank
    scaled = np.column_stack([matrix * np.linalg.norm(root, axis=1), values - matrix @ estimates]) / errors[:, None]
    if rank < np.linalg.matrix_rank(scaled / np.abs(scaled).max(axis=0).clip(1e-300), 1e-9):
        warn(
            f"The covariance supports only {rank} independent constraints: there are too few clusters, or the "
            "constraints contradict each other. The joint test is undefined."
        )
        return np.nan, rank
    return statistic, rank
