"""Importance sampling around each unit's posterior. The symbols are those of docs/mathematics.md."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import gammaln

from logitchoice._typing import Array
from logitchoice.likelihoods.draws import Draws, cell_centres, normal_quantiles
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.panel import Panel, packed_entries
from logitchoice.parallel import shared_table

_WIDENING = 1.12
_DEFENSIVE_SHARE = 0.25
_MODE_STEPS = 30
_MODE_TOLERANCE = 0.1  # on the Newton decrement. A proposal need only be near the mode.
_LONGEST_MODE_STEP = 2.0
_FARTHEST_START = 6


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
    centres = cell_centres()
    lower = stats.t(degrees, scale=_WIDENING).ppf(centres[: len(centres) // 2])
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
        taken = replace(self, centre=self.centre[units], drift=self.drift[units], root=self.root[units])
        if self.prior_centre is None:
            return taken
        return replace(taken, prior_centre=self.prior_centre[units])

    def moved_to(self, params: Array) -> "Proposal":
        # All the nodes move as one, so that the density of the proposal at each stays as it is.
        shift = self.drift @ (params - self.anchor)
        prior_centre = self.prior_centre
        if prior_centre is not None:
            prior_centre = prior_centre + shift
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

        n_defensive = int(_DEFENSIVE_SHARE * draws.half_size(half))
        if self.prior_centre is not None and n_defensive:
            # The first nodes of the half come from the prior instead.
            defensive = slice(max(n_defensive - run.start, 0))
            origin = self.prior_centre.T[:, :, None]
            stretch = self._stretch_or_ones()[:, None, None]
            nodes[:, :, defensive] = origin + stretch * normal_quantiles().take(cells[:, :, defensive])
            log_proposal[:, defensive] = self._log_t_density(nodes[:, :, defensive]) - log_volume

            # Every node is weighted by the mixture, whichever part it came from.
            alpha = n_defensive / draws.half_size(half)
            log_defensive = _log_normal((nodes - origin) / stretch) - np.log(stretch).sum()
            log_proposal = np.logaddexp(np.log1p(-alpha) + log_proposal, np.log(alpha) + log_defensive)
        return nodes, _log_normal(nodes) - log_proposal

    def _stretch_or_ones(self) -> Array:
        if self.stretch is None:
            return np.ones(self.centre.shape[1])
        return self.stretch

    def _log_t_density(self, nodes: Array) -> Array:
        """That of the coordinates ``t`` behind any (Q, n, R) nodes, as (n, R)."""
        coordinates = np.linalg.inv(self.root) @ (nodes.swapaxes(0, 1) - self.centre[:, :, None])
        return _log_t(coordinates, self.degrees).sum(axis=1)


class _LogPosterior(NamedTuple):
    """Each unit's log-posterior at one point, and there the derivatives of its likelihood in the index."""

    value: Array  # (n,)
    g: Array  # (n, K): the score
    G: Array  # (n, K, K): the Gauss-Newton information, which is never indefinite

    def accept(self, units: Array, trial: "_LogPosterior", better: Array) -> None:
        """Take the ``better`` rows of a trial, which are these units'."""
        self.value[units] = trial.value[better]
        self.g[units] = trial.g[better]
        self.G[units] = trial.G[better]


def _log_posterior(choices: RandomChoices, panel: Panel, params: Array, z: Array) -> _LogPosterior:
    """At (n, Q) points."""
    mixing = choices.mixing
    x = mixing.multipliers(z.T[:, :, None])
    loglike, score, information = choices.in_index(panel, params, x, order=2, curvature=False)
    value = loglike[:, 0] - 0.5 * (z * z).sum(axis=1)
    G = information[:, :, 0].T[:, packed_entries(mixing.size)]
    return _LogPosterior(value, score[:, :, 0].T, G)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


class _NewtonStep(NamedTuple):
    """A step towards each unit's mode. ``U`` is the derivative of the index in the node, (K, Q)."""

    step: Array  # (n, Q)
    decrement: Array  # (n,): twice the gain that the step promises
    precision: Array  # (n, Q, Q): U'GU + I
    UG: Array  # (n, Q, K): U'G


def _without_negative_curvature(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * values.clip(0)[:, None, :]) @ vectors.swapaxes(1, 2)


def _newton_step(choices: RandomChoices, S: Array, z: Array, here: _LogPosterior) -> _NewtonStep:
    mixing = choices.mixing
    U_transposed = S.T * mixing.shock_slopes(z.T).T[:, :, None]
    UG = np.einsum("nqk,nlk->nql", U_transposed, here.G)
    precision = _finite(np.einsum("nqk,nrk->nqr", UG, U_transposed))
    if not choices.choice.is_log_concave:
        precision = _without_negative_curvature(precision)
    # The prior adds the identity. A little more keeps rounding in an enormous curvature from making it indefinite.
    largest = precision.diagonal(0, 1, 2).max(axis=1)
    precision += np.eye(mixing.dimensions) * (1 + 1e-10 * largest[:, None, None])

    gradient = np.einsum("nqk,nk->nq", U_transposed, here.g) - z
    step = np.linalg.solve(precision, gradient[:, :, None])[:, :, 0]
    return _NewtonStep(step, (step * gradient).sum(axis=1), precision, UG)


def _drift(mixing: Mixing, traits: Array, z: Array, g: Array, UG: Array, covariance: Array) -> Array:
    """``D``, (n, Q, P): the derivative of the mode in the parameters, by the implicit function theorem."""
    k, c = mixing.cells
    x = mixing.multipliers(z.T).T
    # How each parameter changes the gradient of the log-posterior.
    F = mixing.shift_loadings(g) - UG[:, :, k] * x[:, None, c]
    F[:, :, mixing.of_shifts] *= mixing.rates(traits)[:, None, :]
    return _finite(np.einsum("nqr,nrp->nqp", covariance, F)) * mixing.shiftable[:, None]


def _tail_degrees(mixing: Mixing) -> int:
    """Heavy tails cost little in few dimensions, and tastes that are not normal have the most lopsided posteriors."""
    if mixing.is_normal:
        return min(2 + 3 * mixing.dimensions, 12)
    return min(2 + mixing.dimensions, 8)


def laplace(choices: RandomChoices, panel: Panel, params: Array, start: Array | None = None) -> Proposal:
    """Centre on each unit's posterior mode, found by damped Newton steps on all the units at once."""
    mixing = choices.mixing
    S = mixing.loadings(params)[:, 1:]
    if start is None:
        z = np.zeros((len(panel), mixing.dimensions))
    else:
        z = np.clip(start, -_FARTHEST_START, _FARTHEST_START)
    here = _log_posterior(choices, panel, params, z)
    damping = np.ones(len(panel))

    for steps_left in reversed(range(_MODE_STEPS)):
        # 1. Only the units that still have something to gain move on.
        newton = _newton_step(choices, S, z, here)
        moving = np.flatnonzero(damping * newton.decrement > _MODE_TOLERANCE)
        if len(moving) == 0 or steps_left == 0:
            break

        # 2. Shorten their steps by their damping, and to a length at which the quadratic model may hold.
        step = newton.step[moving]
        within_reach = np.minimum(1, _LONGEST_MODE_STEP / np.abs(step).max(axis=1))
        step *= (damping[moving] * within_reach)[:, None]

        # 3. Keep the steps that raise the posterior, and damp the others harder.
        trial = _log_posterior(choices, panel[moving], params, z[moving] + step)
        better = trial.value > here.value[moving]
        accepted = moving[better]
        z[accepted] += step[better]
        here.accept(accepted, trial, better)
        damping[moving] = np.where(better, np.minimum(1, 2 * damping[moving]), damping[moving] / 4)

    covariance = np.linalg.inv(newton.precision)
    drift = _drift(mixing, panel.means, z, here.g, newton.UG, covariance)
    if steps_left:
        # The last steps are short. Those of undamped units are safe to take without a trial.
        z += np.where(damping[:, None] == 1, newton.step, 0)

    prior_centre = None
    if not mixing.is_linear:
        prior_centre = np.zeros_like(z)
    return Proposal(params, z, drift, np.linalg.cholesky(covariance), _tail_degrees(mixing), prior_centre)
