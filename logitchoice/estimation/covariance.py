"""Covariances, each kept as a root ``R`` with ``R R'`` the covariance.

A root loses half as many digits as the matrix does when columns are nearly dependent, and whatever is derived from it
is positive semi-definite by construction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from logitchoice._typing import Array
from logitchoice.design.sample import Sample
from logitchoice.design.sources import CaseLabels
from logitchoice.estimation.newton import inverse_root
from logitchoice.exceptions import DataError, listing
from logitchoice.likelihoods.sparse import expandable, written_out
from logitchoice.parallel import thread_map, total
from logitchoice.partitions import Partitions

COV_TYPES = ("nonrobust", "opg", "HC0", "HC1", "cluster")

_MOST_CANCELLATION = 1e7

Scores = Callable[[Any], Array]  # a block to its terms' unweighted scores, (M, n)


@dataclass(frozen=True)
class Covariance:
    type: str
    root: Array  # (P, D)
    description: str
    options: dict[str, Any]
    df: float = np.inf  # the degrees of freedom of its tests


@dataclass(frozen=True)
class Clusters:
    """How to group the scores. Without ``groups``, by unit, with each repeat of a unit a cluster of its own."""

    groups: CaseLabels | None = None
    strata: CaseLabels | None = None


def matrix_root(matrix: Array) -> Array:
    """A square root of a matrix that may be singular, by Cholesky's method with pivots."""
    if not np.isfinite(matrix).all() or not len(matrix):
        return np.full(matrix.shape, np.nan)
    factor, pivots, rank, _ = lapack.dpstrf(matrix, 1e-13 * np.abs(np.diag(matrix)).max(), lower=True)
    root = np.zeros(matrix.shape)
    root[pivots - 1, :rank] = np.tril(factor)[:, :rank]
    return root


def _products(scores: Scores, projection: Array | None, sandwich: bool, sample: Sample) -> Any:
    def of_block(block: Any) -> Any:
        repeats = 1 if sample.repeats is None else sample.repeats[block.cases]
        rooted = scores(block) * (block.weights / np.sqrt(repeats) if sandwich else np.sqrt(block.weights))
        rooted = rooted if projection is None else projection.T @ rooted
        return rooted.dot(rooted.T)

    return total(thread_map(of_block, expandable(sample.blocks)))


def outer_products(pieces: Partitions, scores: Scores, basis: Array, sandwich: bool) -> Array:
    """``sum s s'`` over terms, with ``s`` the scores along the columns of ``basis``.

    Repeats count once; sampling weights twice in a sandwich, and once otherwise.
    """

    def products(projection: Array | None) -> Array:
        return written_out(total(pieces.gather(partial(_products, scores, projection, sandwich))))

    # Projecting each score costs more than all the rest. Projecting their sum does as well, unless it cancels.
    plain = products(None)
    projected, bound = basis.T @ plain @ basis, np.diag(plain) @ basis**2
    return projected if (bound <= _MOST_CANCELLATION * np.diag(projected)).all() else products(basis)


def _group_sums(sample: Sample, scores: Scores, basis: Array, codes: Array, count: int) -> Array:
    """(count, D): the scores along the basis, summed by each case's code."""

    def of_block(block: Any) -> tuple[Array, Array]:
        rows, present = pd.factorize(codes[block.cases])
        members = sparse.csc_array((block.weights, rows, np.arange(len(rows) + 1)), (len(present), len(rows)))
        return present, written_out(members @ scores(block).T)

    sums = np.zeros((count, len(basis)))
    for present, values in thread_map(of_block, expandable(sample.blocks)):
        sums[present] += values
    return sums @ basis


def _unit_products(scores: Scores, basis: Array, sample: Sample) -> tuple[Array, float]:
    units, repeats = sample.case_units, np.ones(sample.n_units)
    if sample.repeats is not None:
        repeats[units] = sample.repeats
    sums = _group_sums(sample, scores, basis, units, len(repeats)) / np.sqrt(repeats)[:, None]
    return sums.T @ sums, repeats.sum()


def _labelled_sums(scores: Scores, basis: Array, clusters: Clusters, sample: Sample) -> tuple[Array, pd.Index] | None:
    """Scores summed by cluster, and the clusters' labels. These are (stratum, id) in strata, where ids may restart."""
    if not sample.blocks:
        return None
    assert clusters.groups is not None
    codes, labels = clusters.groups(sample)
    if clusters.strata:
        strata, names = clusters.strata(sample)
        codes, cells = pd.factorize(strata * len(labels) + codes)
        labels = pd.MultiIndex(levels=[names, labels], codes=np.divmod(cells, len(labels)), verify_integrity=False)
    return _group_sums(sample, scores, basis, codes, len(labels)), labels


def _merged(found: list[tuple[Array, pd.Index]]) -> tuple[Array, pd.Index]:
    """One row for each cluster, which may have cases in several partitions."""
    if len(found) == 1:
        return found[0]
    sums = pd.concat(pd.DataFrame(*each) for each in found)
    sums = sums.groupby(level=list(range(sums.index.nlevels)), sort=False).sum()
    return sums.to_numpy(), sums.index


def _stratified_products(sums: Array, strata: pd.Index, corrected: bool) -> Array:
    by_stratum = pd.DataFrame(sums, strata).groupby(level=0, sort=False)
    sizes = by_stratum[0].transform("size").to_numpy()
    if (sizes < 2).any():
        raise DataError(
            f"The strata {listing(strata[sizes < 2])} have one cluster each. Merge each with a similar stratum."
        )
    centred = sums - by_stratum.transform("mean").to_numpy()
    return (centred.T * (sizes / (sizes - 1) if corrected else 1)) @ centred


def cluster_products(
    pieces: Partitions, scores: Scores, basis: Array, clusters: Clusters, corrected: bool
) -> tuple[Array, float]:
    """``sum s s'`` over clusters, times G / (G - 1) if ``corrected``; and G. Strata are centred and corrected apart."""
    if clusters.groups is None:
        products, count = total(pieces.gather(partial(_unit_products, scores, basis)))
    else:
        sums, labels = _merged(
            [each for each in pieces.gather(partial(_labelled_sums, scores, basis, clusters)) if each]
        )
        if clusters.strata:
            return _stratified_products(sums, labels.get_level_values(0), corrected), len(sums)
        products, count = sums.T @ sums, len(sums)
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
