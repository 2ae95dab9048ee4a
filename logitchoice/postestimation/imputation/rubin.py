"""Rubin's rules, on covariance roots.

The pooled root has the variance within imputations in its first columns, and that between them in its last ``m``. Any
linear combination keeps that split, and so has degrees of freedom of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.postestimation import inference
from logitchoice.postestimation.inference import ChiSquaredTest, Hypotheses


def _narrowed(root: Array) -> Array:
    """A root of the same covariance, with no more columns than rows."""
    if root.shape[1] <= len(root):
        return root
    return np.asarray(np.linalg.qr(root.T, mode="r")).T


def combined(estimates: Array, roots: Sequence[Array]) -> tuple[Array, Array]:
    """The mean of (m, M) estimates, and the root of its total covariance. NaN where any imputation has none."""
    m = len(estimates)
    is_known = np.isfinite(estimates).all(axis=0)
    has_error = is_known & np.all([np.isfinite(root).all(axis=1) for root in roots], axis=0)
    estimates = np.where(is_known, estimates, 0)

    within = np.empty((estimates.shape[1], 0))
    for root in roots:
        within = _narrowed(np.hstack([within, np.where(has_error[:, None], root, 0) / np.sqrt(m)]))
    # From the first, so that equal estimates have exactly no variance between them.
    changes = estimates - estimates[0]
    mean_change = changes.mean(axis=0)
    between = (changes - mean_change).T * np.sqrt((1 + 1 / m) / (m - 1))

    mean = np.where(is_known, estimates[0] + mean_change, np.nan)
    return mean, np.where(has_error[:, None], np.hstack([within, between]), np.nan)


@dataclass(frozen=True)
class Imputations:
    """How many there are, and the degrees of freedom that complete data would have."""

    m: int
    df_complete: float

    def _missing_share(self, root: Array) -> Array:
        """Lambda: the part of each variance that is between imputations. NaN for what is known exactly."""
        total = (root**2).sum(axis=1)
        return (root[:, -self.m :] ** 2).sum(axis=1) / np.where(total > 0, total, np.nan)

    @property
    def _df_star(self) -> float:
        """The degrees of freedom where the imputations all agree."""
        return self.df_complete * (1 - 2 / (self.df_complete + 3))

    def df(self, root: Array) -> Array:
        """Barnard and Rubin's (1999), for each row of a pooled root."""
        share = self._missing_share(root)
        # A quantity that has no error within imputations is a plain mean of m values.
        with np.errstate(divide="ignore", invalid="ignore"):
            observed = np.where(root[:, : -self.m].any(axis=1), self._df_star * (1 - share), np.inf)
            return 1 / (share**2 / (self.m - 1) + 1 / observed)

    def fmi(self, root: Array) -> Array:
        """The fraction of missing information."""
        share = self._missing_share(root)
        return share + (1 - share) * 2 / (self.df(root) + 3)

    def _joint_df(self, r: float, k: int) -> float:
        """For k constraints, whose variance the missing data raise by a share of r."""
        t = k * (self.m - 1)
        star = self._df_star
        if t > 4:
            a = r * t / (t - 2)
            c1, c2 = star - 2 * (1 + a), star - 4 * (1 + a)
            if 0 < c2 < np.inf:  # Reiter's (2007)
                first_order = a**2 * c1 / ((1 + a) ** 2 * c2)
                second_order = (8 * c1 / c2 + 4) / (1 + a) + 4 / c1 + 16 * c1 / c2**2 + 8 / c2
                return 4 + 1 / (1 / c2 + (first_order + a**2 / c2 * second_order) / (t - 4))
            inverse = a**2 / (4 * a**2 + (t - 4) * (1 + a) ** 2)
        else:
            inverse = 2 * r**2 / (t * (1 + 1 / k) * (1 + r) ** 2)
        # Beyond the reach of his formula, the large-sample figure is capped as Barnard and Rubin cap theirs.
        inverse += (1 + r) / star
        return 1 / inverse if inverse else np.inf

    def joint_test(self, tested: Hypotheses) -> ChiSquaredTest:
        """Li, Raghunathan and Rubin's (1991) D1. On one constraint it is the square of the t-test."""
        name = "Pooled Wald test (D1)"
        root = inference.projected(tested.matrix, tested.root)
        wald, k = inference.wald_test(tested)
        if np.isnan(wald):
            return ChiSquaredTest(name, np.nan, np.nan, k)
        if k == 1:
            return inference.joint_test(name, wald, k, float(self.df(root)[0]))
        within, between = root[:, : -self.m], root[:, -self.m :]
        wald, rank = inference.wald_statistic(tested.gaps, within)
        if rank < k or np.isnan(wald):
            return ChiSquaredTest(name, np.nan, np.nan, k, "The fits' own covariances support fewer constraints.")
        r = sum(inference.wald_statistic(column, within)[0] for column in between.T) / k
        return inference.joint_test(name, wald / (1 + r), k, self._joint_df(r, k))
