"""The mixed logit kernel: each unit's likelihood as a weighted sum over nodes.

Plain draws are the case of equal weights. Nodes are visited in cache-sized tiles, so memory is flat in their number.
`moments` turns the sums into derivatives.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK
from logitchoice.likelihoods.draws import HALVES, Draws
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.moments import Integral, information_of, merge, posterior_moments, table_size, unit_scores
from logitchoice.likelihoods.panel import Panel, packed_entries, pair_products, posterior
from logitchoice.likelihoods.proposal import Proposal, laplace
from logitchoice.parallel import add, stop_if_abandoned, total

_DOUBLES_PER_TILE = 2 * DOUBLES_PER_BLOCK  # Most steps work on a few rows of a tile.
_SHORTEST_RUN = 32  # nodes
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

    @property
    def drift(self) -> Array | None:
        """(n, Q, P): how the nodes move with the parameters. None where they stand still."""
        if self.proposal is None:
            return None
        return self.proposal.drift

    def __getitem__(self, units: slice | Array) -> "Placed":
        if self.proposal is None:
            return Placed(self.panel[units])
        return Placed(self.panel[units], self.proposal[units])

    def reweighted(self, factors: Array) -> "Placed":
        return Placed(self.panel.reweighted(factors), self.proposal)

    def moved_to(self, params: Array) -> "Placed":
        if self.proposal is None:
            return self
        return Placed(self.panel, self.proposal.moved_to(params))

    def stretched(self, stretch: Array) -> "Placed":
        if self.proposal is None:
            return self
        return Placed(self.panel, replace(self.proposal, stretch=stretch))


class Noise(NamedTuple):
    """The simulation error, from the two halves of the draws. The log-likelihood comes first, then the score."""

    variance: Array  # (1 + P, 1 + P)
    bias: Array  # (1 + P,)
    information: Array  # (P, P): half the difference between the halves

    @property
    def of_value(self) -> float:
        return float(np.sqrt(self.variance[0, 0] + self.bias[0] ** 2))


class _Estimate(NamedTuple):
    """What some of the draws say about a batch of units."""

    terms: Array  # (n, 1 + P): each unit's log-likelihood and score
    information: Array  # (P, P)
    weights: Array  # (n,)

    @property
    def evaluation(self) -> Evaluation:
        sums = self.weights @ self.terms
        return Evaluation(float(sums[0]), sums[1:], self.information)


# A panel, its (Q, n, R) nodes and their (n, R) log-weights, to the sum over those nodes.
Integrand = Callable[[Panel, Array, Array], Integral]


def _joined(tiles: list[Integral]) -> Integral:
    """The integrals of runs of units, end to end."""
    log_totals, means = zip(*tiles, strict=True)
    return Integral(np.concatenate(log_totals), np.concatenate(means))


def _noise(whole: _Estimate, first: _Estimate, second: _Estimate) -> Noise:
    """The error of the whole, from its two independent halves."""
    gaps = (first.terms - second.terms) * whole.weights[:, None] / 2
    # The bias of a log or a ratio of means falls as one over the draws, so a half has twice the whole's.
    bias = whole.weights @ ((first.terms + second.terms) / 2 - whole.terms)
    return Noise(gaps.T @ gaps, bias, (first.information - second.information) / 2)


def _nodes_and_their_products(nodes: Array, _tastes: Array) -> Array:
    return np.concatenate([nodes, pair_products(nodes)])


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

    def _integrate_half(self, tile: Placed, integrand: Integrand, half: int, run_length: int) -> Integral:
        """Sum over one half of the draws, a run at a time."""
        count = self.draws.half_size(half)
        runs = (slice(start, min(start + run_length, count)) for start in range(0, count, run_length))
        integrals = (integrand(tile.panel, *self.nodes(tile, half, run)) for run in runs)
        return reduce(merge, integrals)

    def _integrate(self, block: Placed, integrand: Integrand, order: int) -> list[Integral]:
        """Sum over each half of the draws. A tile is as many units as fit the cache with one run of nodes."""
        width = block.panel.width(self.mixing.size, order)
        run_length = max(_DOUBLES_PER_TILE // width, _SHORTEST_RUN)
        run_length = min(run_length, self.draws.half_size(0))
        units_per_tile = max(_DOUBLES_PER_TILE // (width * run_length), 1)

        halves: list[list[Integral]] = [[] for _ in range(HALVES)]
        for first in range(0, len(block.panel), units_per_tile):
            tile = block[first : first + units_per_tile]
            for half in range(HALVES):
                stop_if_abandoned()
                halves[half].append(self._integrate_half(tile, integrand, half, run_length))
        return [_joined(tiles) for tiles in halves]

    def _batches(self, block: Placed, params: Array, order: int) -> Iterator[tuple[Placed, list[Integral]]]:
        """Batches of units, each with its posterior moments on the two halves of its draws."""
        integrand = partial(posterior_moments, self.choices, params, order)
        step = max(_DOUBLES_OF_MOMENTS // table_size(self.mixing), 1)
        for first in range(0, len(block.panel), step):
            batch = block[first : first + step].moved_to(params)
            yield batch, self._integrate(batch, integrand, order)

    def _estimate(self, batch: Placed, params: Array, order: int, integral: Integral, count: int) -> _Estimate:
        """The likelihood and its derivatives up to ``order``, from an integral over ``count`` draws."""
        loglikes = integral.log_total - np.log(count)
        scores = np.empty((len(loglikes), 0))
        information = np.empty((0, 0))
        rates = self.mixing.rates(batch.panel.means)
        if order >= 1:
            scores = unit_scores(self.mixing, params, integral.means, rates, batch.drift)
        if order == 2:
            information = information_of(self.mixing, params, integral.means, rates, batch.drift, scores, batch.weights)
        return _Estimate(np.column_stack([loglikes, scores]), information, batch.weights)

    def _estimates(self, block: Placed, params: Array, order: int) -> Iterator[_Estimate]:
        for batch, halves in self._batches(block, params, order):
            yield self._estimate(batch, params, order, merge(*halves), self.draws.count)

    def measure(self, block: Placed, params: Array, order: int) -> tuple[Evaluation, Noise]:
        """The likelihood with derivatives up to ``order``, and its simulation error."""
        measured = None
        for batch, halves in self._batches(block, params, order):
            whole = self._estimate(batch, params, order, merge(*halves), self.draws.count)
            first = self._estimate(batch, params, order, halves[0], self.draws.half_size(0))
            second = self._estimate(batch, params, order, halves[1], self.draws.half_size(1))
            measured = add(measured, (whole.evaluation, _noise(whole, first, second)))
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

        def integrand(panel: Panel, nodes: Array, log_weights: Array) -> Integral:
            tastes = self.mixing.tastes_at(params, nodes, panel.means)
            loglike = self.choices.in_tastes(panel, tastes, order=0).loglike
            log_total, pi = posterior(loglike + log_weights)
            return Integral(log_total, function(nodes, tastes).swapaxes(0, 1) @ pi[:, :, None])

        halves = self._integrate(block.moved_to(params), integrand, order=0)
        return merge(*halves).means[:, :, 0]

    def recentred(self, block: Placed, params: Array, pilot: int = 0) -> Placed:
        """Place the nodes around each posterior mode, then match its moments on ``pilot`` draws of their own."""
        start = None
        if block.proposal is not None:
            start = block.proposal.moved_to(params).centre
        proposal = laplace(self.choices, block.panel, params, start)
        if pilot:
            proposal = self._matched(block.panel, proposal, params, pilot)
        return Placed(block.panel, proposal)

    def _matched(self, panel: Panel, proposal: Proposal, params: Array, pilot: int) -> Proposal:
        """The proposal, drawn towards the posterior's mean and covariance as a pilot set of draws measures them."""
        Q = self.mixing.dimensions
        pilot_draws = replace(self.draws, count=pilot, stream=self.draws.stream + 1)
        pilot_kernel = replace(self, draws=pilot_draws)
        moments = pilot_kernel.posterior_means(Placed(panel, proposal), params, _nodes_and_their_products)
        mean = moments[:, :Q]
        covariance = moments[:, Q:][:, packed_entries(Q)] - mean[:, :, None] * mean[:, None, :]

        # A share of the Laplace covariance keeps a pilot with one dominant draw from collapsing the proposal.
        kept = _LAPLACE_WORTH * Q / (_LAPLACE_WORTH * Q + pilot)
        centre = (1 - kept) * mean + kept * proposal.centre
        covariance = (1 - kept) * covariance + kept * proposal.root @ proposal.root.swapaxes(1, 2)
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(Q))
        return replace(proposal, centre=centre, root=root)
