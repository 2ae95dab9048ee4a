"""Drawing the weights of a bootstrap replicate, by the rule of Rao and Wu.

A stratum of ``m`` clusters gives ``m - 1`` draws with replacement, each weighted by ``m / (m - 1)``. Drawing all ``m``
would miss a share ``1 / m`` of the variance, which is half of it in a survey with two PSUs to a stratum.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.estimation.covariance import ClusterScores
from logitchoice.estimation.search import Likelihood
from logitchoice.partitions import Blocks

_NOTABLE = 0.01  # the leverage of a cluster that may be one of a few to inform some direction
_LITTLE_LEFT = 0.25  # of the scores' variance in a direction; the clusters that are not notable can leave 0.15
_SINGULAR = 1e-8


@dataclass(frozen=True)
class Urns:
    """The clusters in use, and the strata that they are drawn from.

    Attributes
    ----------
    strata, repeats
        For each cluster, its stratum and how many alike it stands for.
    sizes, fractions
        For each stratum, its clusters, also those with no case in use; and their share of the population's.
    """

    strata: Array
    repeats: Array
    sizes: Array
    fractions: Array

    @classmethod
    def of(cls, found: ClusterScores, survey: pd.DataFrame | None) -> "Urns":
        if survey is None:
            return cls(found.strata, found.repeats, np.array([found.repeats.sum()]), np.zeros(1))
        used, strata = np.unique(found.strata, return_inverse=True)
        return cls(strata, found.repeats, survey.sampled.to_numpy()[used], survey.fraction.to_numpy()[used])

    @cached_property
    def _n_draws(self) -> Array:
        return (np.rint(self.sizes) - 1).clip(1).astype(np.int64)

    @cached_property
    def _members(self) -> list[Array]:
        """The clusters of each stratum."""
        order = np.argsort(self.strata, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.strata))[:-1])

    @cached_property
    def _tickets(self) -> tuple[Array, Array, Array]:
        """With the strata's clusters numbered end to end: each draw's first number and range, and each cluster's."""
        starts = np.cumsum(self.sizes) - self.sizes
        ranks = pd.Series(self.strata).groupby(self.strata).cumcount().to_numpy()
        numbers = starts[self.strata].astype(np.intp) + ranks
        return np.repeat(starts, self._n_draws), np.repeat(self.sizes, self._n_draws), numbers

    @cached_property
    def _has_repeats(self) -> bool:
        return bool((self.repeats != 1).any() or (self.sizes % 1).any())

    def _counts(self, rng: np.random.Generator) -> Array:
        """How often each cluster is drawn."""
        if not self._has_repeats:
            firsts, ranges, numbers = self._tickets
            drawn = (firsts + ranges * rng.random(len(firsts))).astype(np.intp)
            return np.bincount(drawn, minlength=int(self.sizes.sum()))[numbers]
        # Frequencies can stand for billions, which are too many to draw one by one.
        counts = np.empty(len(self.strata))
        for members, size, n_draws in zip(self._members, self.sizes, self._n_draws, strict=True):
            chances = self.repeats[members] / max(size, self.repeats[members].sum())
            counts[members] = rng.multinomial(n_draws, np.append(chances, 0))[:-1]  # The last takes what is left.
        return counts

    @cached_property
    def _line(self) -> tuple[Array, Array]:
        """The factor of a cluster that is not drawn, and what each draw adds to it. It is 1 on average."""
        spread = np.sqrt(1 - self.fractions)
        per_draw = spread * self.sizes / self._n_draws
        return (1 - spread)[self.strata], per_draw[self.strata] / self.repeats

    def factors(self, rng: np.random.Generator) -> Array:
        """What one replicate multiplies each cluster's weights by."""
        undrawn, per_draw = self._line
        return undrawn + per_draw * self._counts(rng)


@dataclass(frozen=True)
class Support:
    """The clusters on which some direction of the parameters may rest.

    A replicate without any of them has a score of zero in that direction, so only its Hessian shows the loss.
    """

    notable: Array | None  # None if the scores leave out a direction even with every cluster
    scores: Array  # theirs, scaled so that the products of all the clusters' add up to the identity

    @classmethod
    def of(cls, sums: Array) -> "Support":
        variances, directions = np.linalg.eigh(sums.T @ sums)
        if variances[0] <= _SINGULAR * variances[-1]:
            return cls(None, sums[:0])
        whitened = sums @ (directions / np.sqrt(variances))
        notable = np.flatnonzero(np.einsum("gd,gd->g", whitened, whitened) > _NOTABLE)
        return cls(notable, whitened[notable])

    def may_be_lost(self, factors: Array) -> bool:
        if self.notable is None:
            return True
        absent = self.scores[factors[self.notable] == 0]
        return bool(len(absent)) and np.linalg.eigvalsh(absent.T @ absent)[-1] > 1 - _LITTLE_LEFT


@dataclass(frozen=True)
class _Numbered:
    """A partition's blocks, and the number of each case's cluster."""

    blocks: list[Any]
    clusters: Array

    @classmethod
    def of(cls, sample: Sample, clusters: Array) -> "_Numbered":
        return cls(sample.blocks, clusters)

    def with_blocks(self, blocks: list[Any]) -> "_Numbered":
        return replace(self, blocks=blocks)


def numbered(likelihood: Likelihood, found: ClusterScores) -> Likelihood:
    """The same likelihood, in the form that `resampled` takes."""
    return Likelihood(likelihood.kernel, Blocks(likelihood.blocks.pieces.transform(_Numbered.of, found.of_cases)))


def resampled(likelihood: Likelihood, factors: Array) -> Likelihood:
    """A `numbered` likelihood, with each cluster's weights multiplied."""
    return likelihood.reweighted(lambda piece: factors[piece.clusters])
