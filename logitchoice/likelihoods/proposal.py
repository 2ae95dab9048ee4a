"""Importance sampling around each unit's posterior."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.special import gammaln

from logitchoice._typing import Array
from logitchoice.likelihoods.draws import Draws, cell_centres, normal_quantiles
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.panel import Panel, pairs
from logitchoice.parallel import shared_table

_WIDENING = 1.12
_DEFENSIVE_SHARE = 0.25
_MODE_STEPS = 30
_MODE_TOLERANCE = 0.1
_LONGEST_MODE_STEP = 2.0


def _log_normal(nodes: Array) -> Array:
    """The log density of (Q, n, R) standard normal nodes. Here every density is over the normal constant."""
    return -0.5 * np.einsum("qnr,qnr->nr", nodes, nodes)


def _log_t(values: Array, degrees: int) -> Array:
    """The log density of the widened Student's t."""
    at_zero = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - 0.5 * np.log(degrees / 2) - np.log(_WIDENING)
    return at_zero - (degrees + 1) / 2 * np.log1p((values / _WIDENING) ** 2 / degrees)


@shared_table
def _heavy_tailed(degrees: int) -> Array:
    """Student's t quantiles at the cell centres, and the log density at each."""
    lower = stats.t(degrees, scale=_WIDENING).ppf(cell_centres()[: len(cell_centres()) // 2])
    quantiles = np.concatenate([lower, -lower[::-1]])
    return np.stack([quantiles, _log_t(quantiles, degrees)])


@dataclass(frozen=True)
class Proposal:
    """For each unit, nodes ``centre + root @ t``, with independent Student's t coordinates.

    Their tails are heavier than the prior's in every direction, so the weights stay bounded wherever the posterior
    lies. As the parameters leave ``anchor``, the centre follows the posterior mode to first order. Were it to stand
    still, the derivatives of a long panel would be small differences of large, noisy terms.

    Where coefficients are not linear in the shocks, the posterior can be a funnel: with a scale near zero, choices say
    nothing about the other tastes. The curvature at the mode misses that part, and so would both halves of the draws,
    which then understate their error. There, a share of *defensive* nodes comes from the prior (Hesterberg's mixture).
    """

    anchor: Array  # (P,)
    centre: Array  # (n, Q)
    drift: Array  # (n, Q, P)
    root: Array  # (n, Q, Q), lower triangular
    degrees: int
    prior_centre: Array | None = None  # (n, Q): zero until it moves with the centre. None where no node is defensive.
    stretch: Array | None = None  # (Q,): how much wider than the prior the defensive nodes are spread

    def __getitem__(self, units: slice | Array) -> "Proposal":
        arrays = ("centre", "drift", "root", "prior_centre")
        return replace(self, **{name: value[units] for name in arrays if (value := getattr(self, name)) is not None})

    def moved_to(self, params: Array) -> "Proposal":
        # All the nodes move as one, so that the density of the proposal at each stays as it is.
        shift = self.drift @ (params - self.anchor)
        prior_centre = None if self.prior_centre is None else self.prior_centre + shift
        return replace(self, anchor=params, centre=self.centre + shift, prior_centre=prior_centre)

    def nodes(self, draws: Draws, ranks: Array, half: int, run: slice) -> tuple[Array, Array]:
        """(Q, n, R) nodes, and the log of prior over proposal at each, (n, R)."""
        quantiles, log_densities = _heavy_tailed(self.degrees)
        cells = draws.cells(ranks, half, run)
        nodes = np.empty(cells.shape)
        np.matmul(self.root, quantiles.take(cells).swapaxes(0, 1), out=nodes.swapaxes(0, 1))
        nodes += self.centre.T[:, :, None]
        log_volume = np.log(self.root.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
        log_proposal = log_densities.take(cells).sum(axis=0) - log_volume
        if self.prior_centre is not None and (defensive := int(_DEFENSIVE_SHARE * draws.half_size(half))):
            # The first nodes of the half come from the prior instead, and every node is weighted by the mixture.
            own = slice(max(defensive - run.start, 0))
            origin = self.prior_centre.T[:, :, None]
            stretch = (np.ones(len(nodes)) if self.stretch is None else self.stretch)[:, None, None]
            nodes[:, :, own] = origin + stretch * normal_quantiles().take(cells[:, :, own])
            log_proposal[:, own] = self._log_t_density(nodes[:, :, own]) - log_volume
            share = defensive / draws.half_size(half)
            log_prior = _log_normal((nodes - origin) / stretch) - np.log(stretch).sum()
            log_proposal = np.logaddexp(np.log1p(-share) + log_proposal, np.log(share) + log_prior)
        return nodes, _log_normal(nodes) - log_proposal

    def _log_t_density(self, nodes: Array) -> Array:
        """That of the coordinates ``t`` behind any (Q, n, R) nodes, as (n, R)."""
        coordinates = np.linalg.inv(self.root) @ (nodes.swapaxes(0, 1) - self.centre[:, :, None])
        return _log_t(coordinates, self.degrees).sum(axis=1)


def _log_posterior(choices: RandomChoices, panel: Panel, params: Array, point: Array) -> tuple[Array, Array, Array]:
    """Its value (n,) at one point per unit, and there the score (n, K) and Gauss-Newton information of the index."""
    mixing = choices.mixing
    multipliers = mixing.multipliers(point.T[:, :, None])
    loglike, score, information = choices.in_index(panel, params, multipliers, 2, curvature=False)
    value = loglike[:, 0] - 0.5 * (point * point).sum(axis=1)
    return value, score[:, :, 0].T, information[:, :, 0].T[:, pairs(mixing.size)[2]]


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _tail_degrees(mixing: Mixing) -> int:
    """Heavy tails cost little in few dimensions, and tastes that are not normal have the most lopsided posteriors."""
    return min(2 + 3 * mixing.dimensions, 12) if mixing.is_normal else min(2 + mixing.dimensions, 8)


def laplace(choices: RandomChoices, panel: Panel, params: Array, start: Array | None = None) -> Proposal:
    """Centre on each unit's posterior mode, found by damped Newton steps on all the units at once."""
    mixing = choices.mixing
    identity, spreads = np.eye(mixing.dimensions), mixing.loadings(params)[:, 1:]
    point = np.zeros((len(panel), mixing.dimensions)) if start is None else np.clip(start, -6, 6)
    value, score, information = _log_posterior(choices, panel, params, point)
    damping = np.ones(len(panel))
    for steps_left in reversed(range(_MODE_STEPS)):
        slopes = spreads.T * mixing.shock_slopes(point.T).T[:, :, None]
        pulled = np.einsum("nqk,nlk->nql", slopes, information)
        curvature = _finite(np.einsum("nqk,nrk->nqr", pulled, slopes))
        # Rounding in an enormous curvature must not make it indefinite.
        curvature += identity * (1 + 1e-10 * curvature.diagonal(0, 1, 2).max(axis=1)[:, None, None])
        gradient = np.einsum("nqk,nk->nq", slopes, score) - point
        step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        moving = np.flatnonzero(damping * (step * gradient).sum(axis=1) > _MODE_TOLERANCE)
        if not len(moving) or not steps_left:
            break
        step = step[moving]
        step *= (damping[moving] * np.minimum(1, _LONGEST_MODE_STEP / np.abs(step).max(axis=1)))[:, None]
        trial = _log_posterior(choices, panel[moving], params, point[moving] + step)
        better = trial[0] > value[moving]
        accepted = moving[better]
        point[accepted] += step[better]
        value[accepted], score[accepted], information[accepted] = (part[better] for part in trial)
        damping[moving] = np.where(better, np.minimum(1, 2 * damping[moving]), damping[moving] / 4)
    covariance = np.linalg.inv(curvature)
    moved, multiplier = mixing.cells
    pull = mixing.shift_loadings(score) - pulled[:, :, moved] * mixing.multipliers(point.T).T[:, None, multiplier]
    drift = _finite(np.einsum("nqr,nrp->nqp", covariance, pull)) * mixing.shiftable[:, None]
    point += np.where(damping[:, None] == 1, step, 0) if steps_left else 0
    prior_centre = None if mixing.is_linear else np.zeros_like(point)
    return Proposal(params, point, drift, np.linalg.cholesky(covariance), _tail_degrees(mixing), prior_centre)
