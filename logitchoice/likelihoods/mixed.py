"""The mixed logit kernel: each unit's likelihood as a weighted sum over nodes.

Plain draws are the case of equal weights. Nodes are visited in cache-sized tiles, so memory is flat in their number.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK
from logitchoice.likelihoods.distributions import normal_density
from logitchoice.likelihoods.draws import HALVES, Draws
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.panel import Panel, pair_products, pairs, posterior
from logitchoice.likelihoods.proposal import Proposal, laplace
from logitchoice.parallel import add, stop_if_abandoned, total

_DOUBLES_PER_TILE = 2 * DOUBLES_PER_BLOCK  # Most steps work on a few rows of a tile.
_DOUBLES_OF_MOMENTS = 1_000_000
_LAPLACE_WORTH = 8.0  # in effective draws, when blended with moments measured on a pilot set


@dataclass(frozen=True)
class Placed:
    """A panel, and where its nodes are placed: around its posteriors, or on the prior if there is no proposal."""

    panel: Panel
    proposal: Proposal | None = None

    @property
    def weights(self) -> Array:
        return self.panel.weights

    @property
    def cases(self) -> Array:
        return self.panel.cases

    def __getitem__(self, units: slice | Array) -> "Placed":
        return Placed(self.panel[units], self.proposal and self.proposal[units])

    def reweighted(self, factors: Array) -> "Placed":
        return Placed(self.panel.reweighted(factors), self.proposal)

    def moved_to(self, params: Array) -> "Placed":
        return Placed(self.panel, self.proposal and self.proposal.moved_to(params))

    def stretched(self, stretch: Array) -> "Placed":
        return Placed(self.panel, self.proposal and replace(self.proposal, stretch=stretch))


class Noise(NamedTuple):
    """The simulation error, from the two halves of the draws. The log-likelihood comes first, then the score."""

    variance: Array  # (1 + P, 1 + P)
    bias: Array  # (1 + P,)
    information: Array  # (P, P): half the difference between the halves

    @property
    def of_value(self) -> float:
        return float(np.sqrt(self.variance[0, 0] + self.bias[0] ** 2))


class _Integral(NamedTuple):
    """A likelihood in logs (n,), and posterior means (n, ., .) of whatever was asked for."""

    log_total: Array
    means: Array


class _Estimate(NamedTuple):
    terms: Array  # (n, 1 + P): each unit's log-likelihood and score
    information: Array
    weights: Array

    @property
    def evaluation(self) -> Evaluation:
        sums = self.weights @ self.terms
        return Evaluation(float(sums[0]), sums[1:], self.information)


Integrand = Callable[[Panel, Array, Array], _Integral]


def _merge(left: _Integral, right: _Integral) -> _Integral:
    log_total = np.logaddexp(left.log_total, right.log_total)
    share = np.exp(right.log_total - log_total)[:, None, None]
    return _Integral(log_total, left.means + share * (right.means - left.means))


@dataclass(frozen=True)
class MixedKernel:
    """See `Kernel`."""

    choices: RandomChoices
    draws: Draws

    @property
    def mixing(self) -> Mixing:
        return self.choices.mixing

    def nodes(self, block: Placed, half: int, run: slice) -> tuple[Array, Array]:
        """(Q, n, R) nodes, and log-weights (n, R) that average one in expectation."""
        if block.proposal:
            return block.proposal.nodes(self.draws, block.panel.ranks, half, run)
        nodes = self.draws.normals(block.panel.ranks, half, run)
        return nodes, np.zeros(nodes.shape[1:])

    def _integrate(self, block: Placed, integrand: Integrand, order: int) -> list[_Integral]:
        """Sum over each half of the draws, a tile at a time."""
        width = block.panel.width(self.mixing.size, order)
        run_length = min(max(_DOUBLES_PER_TILE // width, 32), self.draws.half_size(0))
        units_per_tile = max(_DOUBLES_PER_TILE // (width * run_length), 1)
        halves: list[list[_Integral]] = [[] for _ in range(HALVES)]
        for first in range(0, len(block.panel), units_per_tile):
            tile = block[first : first + units_per_tile]
            for half, tiles in enumerate(halves):
                stop_if_abandoned()
                count = self.draws.half_size(half)
                runs = (slice(start, min(start + run_length, count)) for start in range(0, count, run_length))
                tiles.append(reduce(_merge, (integrand(tile.panel, *self.nodes(tile, half, run)) for run in runs)))
        return [_Integral(*map(np.concatenate, zip(*tiles, strict=True))) for tiles in halves]

    def _moments(self, params: Array, order: int) -> Integrand:
        """Posterior means of each of 1, ``g`` and packed ``g g' + H`` (rows) times each multiplier or pair of them."""
        mixing = self.mixing

        def integrand(panel: Panel, nodes: Array, log_weights: Array) -> _Integral:
            multipliers = mixing.multipliers(nodes)
            loglike, score, information = self.choices.in_index(panel, params, multipliers, order)
            log_total, shares = posterior(loglike + log_weights)
            if order == 0:
                return _Integral(log_total, np.empty((len(panel), 0, 0)))
            rows = np.empty((1 + len(score) + len(information), *shares.shape))
            rows[0], rows[1 : 1 + len(score)] = 1, score
            if order == 1:
                return _Integral(log_total, rows.swapaxes(0, 1) @ (multipliers * shares).transpose(1, 2, 0))
            products = pair_products(score, rows[1 + len(score) :])
            products -= information
            means = rows.swapaxes(0, 1) @ pair_products(multipliers * np.sqrt(shares)).transpose(1, 2, 0)
            self._add_kinks(means[:, 1 + len(score) :], panel, params, nodes, log_weights - log_total[:, None])
            return _Integral(log_total, means)

        return integrand

    def _add_kinks(self, second: Array, panel: Panel, params: Array, nodes: Array, log_weights: Array) -> None:
        """Add the curvature that sits at a kink of a link, where no node ever lands.

        It is the score on the hyperplane where the index is zero, times the density of the index there.
        """
        mixing = self.mixing
        for coefficient, distribution in zip(mixing.random, mixing.distributions, strict=True):
            if not distribution.kinked:
                continue
            mean, *row = mixing.loadings(params)[coefficient]
            if not (spread := np.linalg.norm(row)):
                continue
            direction = np.array(row) / spread
            distance = np.tensordot(direction, nodes, 1) + mean / spread
            multipliers = mixing.multipliers(nodes - direction[:, None, None] * distance)
            loglike, score, _ = self.choices.in_tastes(panel, mixing.tastes(params, multipliers)[0], 1)
            height = score[coefficient] * np.exp(loglike + log_weights) * normal_density(mean / spread) / spread
            entry = pairs(mixing.size)[2][coefficient, coefficient]
            second[:, entry] += np.einsum("mnr,nr->nm", pair_products(multipliers), height)

    def _derivatives(self, block: Placed, params: Array, means: Array, order: int) -> tuple[Array, Array]:
        """Scores (n, P) and the information, from the posterior means of `_moments`.

        It avoids ``matmul`` on stacks of tiny matrices, whose calls to BLAS make threads queue for its lock.
        """
        if order == 0:
            return np.empty((len(means), 0)), np.empty((0, 0))
        mixing, weights, size = self.mixing, block.weights, self.mixing.size
        (moved, multiplier), spreads = mixing.cells, mixing.loadings(params)[:, 1:]
        scores, shocks = means[:, 1 + moved, multiplier], slice(1, 1 + mixing.dimensions)
        of_index = scores[:, :size]
        if block.proposal:
            # Nodes that move with the parameters add the derivatives of the integrand in a shift of the nodes.
            drift, of_shift = block.proposal.drift, of_index @ spreads - means[:, 0, shocks]
            scores = scores + np.einsum("nq,nqp->np", of_shift, drift)
        if order == 1:
            return scores, np.empty((0, 0))
        row, column = 1 + size + pairs(size)[2][np.ix_(moved, moved)], pairs(1 + mixing.dimensions)[2]
        second = np.tensordot(weights, means, 1)[row, column[np.ix_(multiplier, multiplier)]]
        if block.proposal:
            with_nodes = means[:, 1 + moved, column[shocks, multiplier]]
            cross = np.tensordot(means[:, row[:size], multiplier], spreads, (1, 0)).swapaxes(1, 2) - with_nodes
            inner = np.tensordot(cross[:, :, :size], spreads, 1)
            inner -= np.tensordot(with_nodes[:, :, :size], spreads, 1).swapaxes(1, 2)
            inner += means[:, 0, column[shocks, shocks]] - np.eye(mixing.dimensions)
            cross += mixing.shift_loadings(of_index) + np.einsum("nqr,nrp->nqp", inner / 2, drift)
            moving = np.tensordot(drift * weights[:, None, None], cross, ((0, 1), (0, 1)))
            second += moving + moving.T
        return scores, (scores.T * weights) @ scores - second

    def _batches(self, block: Placed, params: Array, order: int) -> Iterator[tuple[Placed, list[_Integral]]]:
        """Batches of units, each with the integrals over the two halves of its draws."""
        moments = len(pairs(1 + self.mixing.size)[0]) * len(pairs(1 + self.mixing.dimensions)[0])
        step = max(_DOUBLES_OF_MOMENTS // moments, 1)
        for first in range(0, len(block.panel), step):
            batch = block[first : first + step].moved_to(params)
            yield batch, self._integrate(batch, self._moments(params, order), order)

    def _estimate(self, batch: Placed, params: Array, order: int, integral: _Integral, count: int) -> _Estimate:
        scores, information = self._derivatives(batch, params, integral.means, order)
        return _Estimate(np.column_stack([integral.log_total - np.log(count), scores]), information, batch.weights)

    def _estimates(self, block: Placed, params: Array, order: int) -> Iterator[_Estimate]:
        for batch, halves in self._batches(block, params, order):
            yield self._estimate(batch, params, order, _merge(*halves), self.draws.count)

    def measure(self, block: Placed, params: Array, order: int) -> tuple[Evaluation, Noise]:
        """The likelihood with derivatives up to ``order``, and its simulation error."""
        measured = None
        for batch, halves in self._batches(block, params, order):
            estimate = partial(self._estimate, batch, params, order)
            whole = estimate(_merge(*halves), self.draws.count)
            one, two = (estimate(integral, self.draws.half_size(half)) for half, integral in enumerate(halves))
            gaps = (one.terms - two.terms) * batch.weights[:, None] / 2
            # The bias of a log or a ratio of means falls as one over the draws, so a half has twice the whole's.
            bias = batch.weights @ ((one.terms + two.terms) / 2 - whole.terms)
            noise = Noise(gaps.T @ gaps, bias, (one.information - two.information) / 2)
            measured = add(measured, (whole.evaluation, noise))
        assert measured is not None
        return measured

    def evaluate(self, block: Placed, params: Array, order: int = 2) -> Evaluation:
        return total(estimate.evaluation for estimate in self._estimates(block, params, order))

    def loglikes(self, block: Placed, params: Array) -> Array:
        return np.concatenate([estimate.terms[:, 0] for estimate in self._estimates(block, params, 0)])

    def scores(self, block: Placed, params: Array) -> Array:
        return np.concatenate([estimate.terms[:, 1:] for estimate in self._estimates(block, params, 1)]).T

    def posterior_means(self, block: Placed, params: Array, function: Callable[[Array, Array], Array]) -> Array:
        """Each unit's posterior mean (n, M) of ``function(nodes, tastes)``, which gives (M, n, R)."""

        def integrand(panel: Panel, nodes: Array, log_weights: Array) -> _Integral:
            tastes = self.mixing.tastes_at(params, nodes)
            loglike = self.choices.in_tastes(panel, tastes, 0).loglike
            log_total, shares = posterior(loglike + log_weights)
            return _Integral(log_total, function(nodes, tastes).swapaxes(0, 1) @ shares[:, :, None])

        return _merge(*self._integrate(block.moved_to(params), integrand, 0)).means[:, :, 0]

    def posterior_nodes(self, block: Placed, params: Array) -> tuple[Array, Array]:
        """Vectors (K, n, R) at every node, and their posterior weights (n, R)."""
        moved = block.moved_to(params)
        halves = (self.nodes(moved, half, slice(0, self.draws.half_size(half))) for half in range(HALVES))
        nodes, log_weights = (np.concatenate(parts, axis=-1) for parts in zip(*halves, strict=True))
        tastes = self.mixing.tastes_at(params, nodes)
        loglike = self.choices.in_tastes(block.panel, tastes, 0).loglike
        return self.mixing.vectors(tastes), posterior(loglike + log_weights)[1]

    def recentred(self, block: Placed, params: Array, pilot: int = 0) -> Placed:
        """Place the nodes around each posterior mode, then match its moments on ``pilot`` draws of their own."""
        start = block.proposal.moved_to(params).centre if block.proposal else None
        proposal = laplace(self.choices, block.panel, params, start)
        if not pilot:
            return Placed(block.panel, proposal)
        size = self.mixing.dimensions
        piloted = replace(self, draws=replace(self.draws, count=pilot, stream=self.draws.stream + 1))
        moments = piloted.posterior_means(
            Placed(block.panel, proposal), params, lambda nodes, _: np.concatenate([nodes, pair_products(nodes)])
        )
        mean = moments[:, :size]
        covariance = moments[:, size:][:, pairs(size)[2]] - mean[:, :, None] * mean[:, None, :]
        # A share of the Laplace covariance keeps a pilot with one dominant draw from collapsing the proposal.
        kept = _LAPLACE_WORTH * size / (_LAPLACE_WORTH * size + pilot)
        covariance = (1 - kept) * covariance + kept * proposal.root @ proposal.root.swapaxes(1, 2)
        centre, root = (1 - kept) * mean + kept * proposal.centre, np.linalg.cholesky(covariance + 1e-12 * np.eye(size))
        return Placed(block.panel, replace(proposal, centre=centre, root=root))
