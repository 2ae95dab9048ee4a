"""Covariances, each kept as a root ``R`` with ``R R'`` the covariance.

A root loses half as many digits as the matrix does when columns are nearly dependent, and whatever is derived from it
is positive semi-definite by construction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from logitchoice._typing import Array
from logitchoice.design.sample import Sample
from logitchoice.design.sources import CaseLabels
from logitchoice.estimation.newton import inverse_root
from logitchoice.exceptions import DataError, listing
from logitchoice.parallel import Partitions, thread_map, total

COV_TYPES = ("nonrobust", "opg", "HC0", "HC1", "cluster")

Scores = Callable[[Any], Array]  # a block to its terms' unweighted scores, (M, n)


@dataclass(frozen=True)
class Covariance:
    type: str
    root: Array  # (P, D)
    description: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Clusters:
    """How to group the scores. Without ``groups``, by unit, with each repeat of a unit a cluster of its own."""

    groups: CaseLabels | None = None
    strata: CaseLabels | None = None


def matrix_root(matrix: Array) -> Array:
    if not np.isfinite(matrix).all():
        return np.full(matrix.shape, np.nan)
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.where(values > 1e-13 * values.max(initial=0), values, 0))


def outer_products(pieces: Partitions, scores: Scores, sandwich: bool) -> Array:
    """``sum s s'`` over terms. Repeats count once; sampling weights twice in a sandwich, and once otherwise."""

    def of_piece(sample: Sample) -> Any:
        def of_block(block: Any) -> Array:
            repeats = 1 if sample.repeats is None else sample.repeats[block.cases]
            rooted = scores(block) * (block.weights / np.sqrt(repeats) if sandwich else np.sqrt(block.weights))
            return np.dot(rooted, rooted.T)

        return total(thread_map(of_block, sample.blocks))

    return total(pieces.gather(of_piece))


def _group_sums(sample: Sample, scores: Scores, codes: Array, count: int) -> Array:
    def of_block(block: Any) -> tuple[Array, Array]:
        rows, present = pd.factorize(codes[block.cases])
        members = sparse.csc_array((block.weights, rows, np.arange(len(rows) + 1)), (len(present), len(rows)))
        return present, members @ scores(block).T

    sums = np.zeros((count, 0))
    for present, values in thread_map(of_block, sample.blocks):
        sums = sums if sums.shape[1] else np.zeros((count, values.shape[1]))
        sums[present] += values
    return sums


def _unit_products(scores: Scores, sample: Sample) -> tuple[Array, float] | None:
    if not sample.blocks:
        return None
    units = sample.case_units
    repeats = np.ones(sample.n_units)
    if sample.repeats is not None:
        repeats[units] = sample.repeats
    sums = _group_sums(sample, scores, units, len(repeats))
    return (sums.T / repeats) @ sums, repeats.sum()


def _labelled_sums(scores: Scores, clusters: Clusters, sample: Sample) -> pd.DataFrame | None:
    """Scores summed by (stratum, cluster). Cluster ids may restart in each stratum."""
    if not sample.blocks:
        return None
    assert clusters.groups is not None
    codes, labels = clusters.groups(sample)
    strata, names = clusters.strata(sample) if clusters.strata else (0, pd.Index([0]))
    codes, cells = pd.factorize(strata * len(labels) + codes) if clusters.strata else (codes, np.arange(len(labels)))
    index = pd.MultiIndex(levels=[names, labels], codes=np.divmod(cells, len(labels)), verify_integrity=False)
    return pd.DataFrame(_group_sums(sample, scores, codes, len(cells)), index, copy=False)


def cluster_products(pieces: Partitions, scores: Scores, clusters: Clusters, corrected: bool) -> tuple[Array, float]:
    """``sum s s'`` over clusters, times G / (G - 1) if ``corrected``; and G. Strata are centred and corrected apart."""
    if clusters.groups is None:
        products, count = total(pieces.gather(lambda sample: _unit_products(scores, sample)))
    else:
        frames = [f for f in pieces.gather(lambda sample: _labelled_sums(scores, clusters, sample)) if f is not None]
        sums = frames[0] if len(frames) == 1 else pd.concat(frames).groupby(level=[0, 1], sort=False).sum()
        values, count = sums.to_numpy(), len(sums)
        if clusters.strata:
            by_stratum = sums.groupby(level=0, sort=False)
            sizes = by_stratum[0].transform("size").to_numpy()[:, None]
            if (sizes < 2).any():
                lonely = sums.index.get_level_values(0)[sizes[:, 0] < 2]
                raise DataError(
                    f"The strata {listing(lonely)} have one cluster each. Merge each with a similar stratum."
                )
            values = (values - by_stratum.transform("mean").to_numpy()) * np.sqrt(
                sizes / (sizes - 1) if corrected else 1
            )
            return values.T @ values, count
        products = values.T @ values
    if count < 2:
        raise DataError("Clustered standard errors need at least two clusters. Use cov_type='nonrobust' or 'HC0'.")
    return products * (count / (count - 1) if corrected else 1), count


def robust_root(root: Array, products: Array, cov_type: str) -> Array:
    """A covariance's root, from the inverse information's and the products of scores projected on it."""
    return root @ (inverse_root(products) if cov_type == "opg" else matrix_root(products))


def numerical_root(function: Callable[[Array], Array], params: Array, root: Array) -> Array:
    """The delta method for any function, (M, D). Steps are a small part of a standard error, so units do not matter."""
    step = 1e-4
    changes = [(function(params + step * column) - function(params - step * column)) / (2 * step) for column in root.T]
    return np.array(changes).reshape(len(changes), np.size(function(params))).T
