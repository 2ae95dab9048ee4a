"""Covariances, each kept as a root ``R`` with ``R R'`` the covariance.

A root loses half as many digits as the matrix does when columns are nearly dependent, and whatever is derived from it
is positive semi-definite by construction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.data.sources import CaseLabels
from logitchoice.estimation.newton import inverse_root
from logitchoice.exceptions import DataError, listing
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.panel import Panel
from logitchoice.likelihoods.sparse import expandable, written_out
from logitchoice.parallel import thread_map, total
from logitchoice.partitions import Partitions

COV_TYPES = ("nonrobust", "opg", "HC0", "HC1", "cluster", "bootstrap")

_MOST_CANCELLATION = 1e7
_ROUNDING = 1e-12

Scores = Callable[[Any], Array]  # from a kernel's own kind of block to its terms' unweighted scores, (M, n)


@dataclass(frozen=True)
class Covariance:
    """The estimates' covariance, and how it was asked for."""

    type: str
    root: Array  # (P, D)
    description: str
    options: dict[str, Any]
    df: float = np.inf  # the degrees of freedom of its tests
    cluster_df: float = np.inf  # those that its clusters leave, which an F test has even where the others are normal
    replicates: Array | None = None  # (R, P): the estimates of a bootstrap's replicates that did not fail

    @property
    def is_clustered(self) -> bool:
        """Whether it allows for cases that are not independent draws, as the likelihood takes them to be."""
        return self.type == "cluster" or any(key in self.options for key in ("groups", "strata", "fpc"))


@dataclass(frozen=True)
class Clusters:
    """How to group the scores. Without ``groups``, by unit, with each repeat of a unit a cluster of its own."""

    groups: CaseLabels | None = None
    strata: CaseLabels | None = None
    survey: pd.DataFrame | None = None  # a survey's whole design; see `data.strata.strata_table`


class Meat(NamedTuple):
    """The middle of a sandwich."""

    products: Array
    clusters: float = 0  # those with a case in use; of two ways, the fewer
    strata: int = 0  # of a survey, those with a case in use
    sampled: float = 0  # all the PSUs of those strata
    of_ways: tuple[float, ...] = ()  # the clusters of each of two ways
    repaired: bool = False


class ClusterScores(NamedTuple):
    """The clusters in use, one by one."""

    sums: Array  # (G, D): their scores
    strata: Array  # (G,): rows of the survey's table
    repeats: Array  # (G,): how many alike each stands for
    of_cases: list[Array]  # for each partition, the cluster of each case


def matrix_root(matrix: Array) -> Array:
    """A square root of a matrix that may be singular, by Cholesky's method with pivots."""
    if not np.isfinite(matrix).all() or not len(matrix):
        return np.full(matrix.shape, np.nan)
    factor, pivots, rank, _ = lapack.dpstrf(matrix, 1e-13 * np.abs(np.diag(matrix)).max(), lower=True)
    root = np.zeros(matrix.shape)
    root[pivots - 1, :rank] = np.tril(factor)[:, :rank]
    return root


def _products(scores: Scores, projection: Array | None, sandwich: bool, sample: Sample) -> Array | sparse.sparray:
    """One partition's part of `outer_products`."""

    def of_block(block: Block | Panel) -> Array | sparse.sparray:
        if not sandwich:
            factors = np.sqrt(block.weights)
        elif sample.repeats is None:
            factors = block.weights
        else:
            factors = block.weights / np.sqrt(sample.repeats[block.cases])
        rooted = scores(block) * factors
        if projection is not None:
            rooted = projection.T @ rooted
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
    projected = basis.T @ plain @ basis
    uncancelled = np.diag(plain) @ basis**2
    if (uncancelled <= _MOST_CANCELLATION * np.diag(projected)).all():
        return projected
    return products(basis)


def _group_sums(sample: Sample, scores: Scores, basis: Array, codes: Array, count: int) -> Array:
    """(count, D): the scores along the basis, summed by each case's code."""

    def of_block(block: Block | Panel) -> tuple[Array, Array]:
        rows, present = pd.factorize(codes[block.cases])
        members = sparse.csc_array((block.weights, rows, np.arange(len(rows) + 1)), (len(present), len(rows)))
        return present, written_out(members @ scores(block).T)

    sums = np.zeros((count, len(basis)))
    for present, values in thread_map(of_block, expandable(sample.blocks)):
        sums[present] += values
    return sums @ basis


def _unit_sums(scores: Scores, basis: Array, sample: Sample) -> tuple[Array, Array]:
    """Scores summed by unit, with all its repeats; and how many those are."""
    units = sample.case_units
    repeats = np.ones(sample.n_units)
    if sample.repeats is not None:
        repeats[units] = sample.repeats
    return _group_sums(sample, scores, basis, units, len(repeats)), repeats


def _unit_products(scores: Scores, basis: Array, sample: Sample) -> tuple[Array, float]:
    """One partition's ``sum s s'`` over units, and how many clusters those make."""
    sums, repeats = _unit_sums(scores, basis, sample)
    sums /= np.sqrt(repeats)[:, None]
    return sums.T @ sums, repeats.sum()


def _case_strata(clusters: Clusters, sample: Sample) -> Array:
    """Each case's row in the survey's table."""
    if clusters.survey is None or clusters.strata is None:
        return np.zeros(len(sample.first), np.intp)
    codes, labels = clusters.strata(sample)
    return clusters.survey.index.get_indexer(labels)[codes]


def _unit_strata(clusters: Clusters, sample: Sample) -> Array:
    strata = np.empty(sample.n_units, np.intp)
    strata[sample.case_units] = _case_strata(clusters, sample)
    return strata


def _cluster_labels(clusters: Clusters, sample: Sample) -> tuple[Array, pd.Index]:
    """Each case's code, and the codes' labels. In a survey these are (stratum, id), as ids may restart."""
    assert clusters.groups is not None
    codes, labels = clusters.groups(sample)
    if clusters.survey is None:
        return codes, labels
    codes, cells = pd.factorize(_case_strata(clusters, sample) * len(labels) + codes, sort=True)
    levels = [np.arange(len(clusters.survey)), labels]
    return codes, pd.MultiIndex(levels=levels, codes=np.divmod(cells, len(labels)), verify_integrity=False)


def _labelled_sums(scores: Scores, basis: Array, clusters: Clusters, sample: Sample) -> tuple[Array, pd.Index] | None:
    """Scores summed by cluster, and the clusters' labels."""
    if not sample.blocks:
        return None
    codes, labels = _cluster_labels(clusters, sample)
    return _group_sums(sample, scores, basis, codes, len(labels)), labels


def _cluster_sums(pieces: Partitions, scores: Scores, basis: Array, clusters: Clusters) -> tuple[Array, pd.Index]:
    """One row for each named cluster, which may have cases in several partitions."""
    found = [each for each in pieces.gather(partial(_labelled_sums, scores, basis, clusters)) if each]
    if len(found) == 1:
        return found[0]
    sums = pd.concat(pd.DataFrame(*each) for each in found)
    sums = sums.groupby(level=list(range(sums.index.nlevels)), observed=True).sum()
    return sums.to_numpy(), sums.index


def cluster_products(pieces: Partitions, scores: Scores, basis: Array, clusters: Clusters) -> Meat:
    """``sum s s'`` over the clusters in use, with no correction, and no regard to strata but as part of their ids."""
    if clusters.groups is None:
        return Meat(*total(pieces.gather(partial(_unit_products, scores, basis))))
    sums, _ = _cluster_sums(pieces, scores, basis, clusters)
    return Meat(sums.T @ sums, len(sums))


def two_way_products(first: Meat, second: Meat, crossed: Meat) -> Meat:
    """Those of both ways, less those of their cells, which both count (Cameron, Gelbach and Miller)."""
    products = first.products + second.products - crossed.products
    counts = (first.clusters, second.clusters)
    if not (products.size and np.isfinite(products).all()):
        return Meat(products, min(counts), of_ways=counts)
    variances, directions = np.linalg.eigh(products)
    is_negative = variances < -_ROUNDING * np.trace(first.products + second.products)
    # The usual repair puts zero there, which would make the worst estimated directions look the most precise.
    one_way = [np.einsum("dk,de,ek->k", directions, way.products, directions) for way in (first, second)]
    variances = np.where(is_negative, np.maximum(*one_way), variances)
    return Meat((directions * variances) @ directions.T, min(counts), of_ways=counts, repaired=bool(is_negative.any()))


def _unit_scores(scores: Scores, basis: Array, clusters: Clusters, sample: Sample) -> tuple[Array, ...]:
    if not sample.blocks:
        none = np.zeros(0, np.intp)
        return np.zeros((0, basis.shape[1])), none, none, none
    sums, repeats = _unit_sums(scores, basis, sample)
    return sums, _unit_strata(clusters, sample), repeats, sample.case_units


def _positions_among(everywhere: pd.Index, clusters: Clusters, sample: Sample) -> Array:
    if not sample.blocks:
        return np.zeros(0, np.intp)
    codes, labels = _cluster_labels(clusters, sample)
    return everywhere.get_indexer(labels)[codes]


def cluster_scores(pieces: Partitions, scores: Scores, basis: Array, clusters: Clusters) -> ClusterScores:
    """A row for each cluster, brought to this process."""
    if clusters.groups is None:
        sums, strata, repeats, units = zip(*pieces.gather(partial(_unit_scores, scores, basis, clusters)), strict=True)
        firsts = np.cumsum([0, *map(len, sums)])
        of_cases = [own + first for own, first in zip(units, firsts, strict=False)]
        return ClusterScores(np.concatenate(sums), np.concatenate(strata), np.concatenate(repeats), of_cases)
    totals, labels = _cluster_sums(pieces, scores, basis, clusters)
    of_clusters = np.zeros(len(labels), np.intp) if clusters.survey is None else labels.get_level_values(0).to_numpy()
    of_cases = pieces.gather(partial(_positions_among, labels, clusters))
    return ClusterScores(totals, of_clusters, np.ones(len(labels)), of_cases)


class _Moments(NamedTuple):
    """Sums over PSUs, which add up over partitions."""

    products: Array  # (D, D): over PSUs, each times its stratum's factor
    totals: Array  # (strata, D)
    present: Array  # (strata,): the PSUs with a case in use


def _moments(sums: Array, strata: Array, repeats: Array | float, factors: Array) -> _Moments:
    """From each PSU's summed scores, stratum and repeats, and each stratum's factor."""
    totals = np.zeros((len(factors), sums.shape[1]))
    np.add.at(totals, strata, sums)
    products = (sums.T * (factors[strata] / repeats)) @ sums
    present = np.bincount(strata, np.broadcast_to(repeats, len(strata)), len(factors))
    return _Moments(products, totals, present)


def _unit_moments(scores: Scores, basis: Array, clusters: Clusters, factors: Array, sample: Sample) -> _Moments | None:
    """One partition's moments, where the units are the PSUs."""
    if not sample.blocks:
        return None
    sums, repeats = _unit_sums(scores, basis, sample)
    return _moments(sums, _unit_strata(clusters, sample), repeats, factors)


def _require_estimable(strata: pd.DataFrame) -> None:
    lacking = strata.index[strata.fraction.isna()]
    if len(lacking):
        raise DataError(f"fpc is missing in the strata {listing(lacking)}. Fill it in.")
    lone = strata.index[(strata.sampled <= 1) & (strata.fraction < 1)]
    if len(lone):
        raise DataError(
            f"The strata {listing(lone)} have one cluster each in the whole design, so their variance cannot be "
            "estimated. Merge each with a similar stratum; or, if its PSU was certain to be drawn, give it an fpc of 1."
        )


def survey_products(pieces: Partitions, scores: Scores, basis: Array, clusters: Clusters, corrected: bool) -> Meat:
    """Over strata, ``(1 - f) n / (n - 1) sum (s - mean)(s - mean)'``. A PSU with no case in use has ``s = 0``."""
    assert clusters.survey is not None
    sampled = clusters.survey.sampled.to_numpy()
    fraction = clusters.survey.fraction.fillna(0).to_numpy()
    factors = 1 - fraction
    if corrected:
        factors *= np.divide(sampled, sampled - 1, out=np.ones(len(sampled)), where=sampled > 1)
    if clusters.groups is None:
        moments = total(pieces.gather(partial(_unit_moments, scores, basis, clusters, factors)))
    else:
        sums, labels = _cluster_sums(pieces, scores, basis, clusters)
        moments = _moments(sums, labels.get_level_values(0).to_numpy(), 1.0, factors)
    used = moments.present > 0
    _require_estimable(clusters.survey[used])
    totals = moments.totals[used]
    products = moments.products - (totals.T * (factors[used] / sampled[used])) @ totals
    return Meat(
        products, clusters=float(moments.present.sum()), strata=int(used.sum()), sampled=float(sampled[used].sum())
    )


def robust_root(root: Array, products: Array, cov_type: str) -> Array:
    """A covariance's root, from the inverse information's and the products of scores projected on it."""
    if cov_type == "opg":
        return root @ inverse_root(products)
    return root @ matrix_root(products)


def numerical_root(function: Callable[[Array], Array], params: Array, root: Array) -> Array:
    """The delta method for any function, (M, D). Steps are a small part of a standard error, so units do not matter."""
    step = 1e-4
    changes = [(function(params + step * column) - function(params - step * column)) / (2 * step) for column in root.T]
    return np.array(changes).reshape(len(changes), np.size(function(params))).T
