"""The mixed logit's score and Hessian, from posterior moments. The symbols are those of docs/mathematics.md.

``g`` and ``H`` are the score and Hessian of a unit's conditional log-likelihood in the index ``u = [m, S] x``, where
``x`` is a one and then the shocks. Parameter ``p`` moves entry ``k[p]`` of the index, at the rate ``x[c[p]]``. So the
derivatives in all the parameters can be read from one small table of posterior means for each unit:

- its rows are 1, then ``g``, then (at second order) the packed ``M = g g' + H``;
- its columns are ``x`` at first order, and the packed ``x x'`` at second. Those start with ``x``, since ``x[0]`` is 1.

A shift reads the entries of its mean, times the unit's *rate* for it. See `Shift`.

Stacks of tiny matrices avoid ``matmul`` here, because its calls to BLAS make threads queue for a lock.
"""

from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.distributions import normal_density
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.likelihoods.panel import Panel, packed_entries, packed_size, pair_products, posterior


class Integral(NamedTuple):
    """A sum over some of each unit's nodes."""

    log_total: Array  # (n,): the log of the sum of weight times likelihood
    means: Array  # (n, rows, columns): posterior means of whatever was asked for


def merge(left: Integral, right: Integral) -> Integral:
    """The sum over the nodes of both."""
    log_total = np.logaddexp(left.log_total, right.log_total)
    right_share = np.exp(right.log_total - log_total)[:, None, None]
    return Integral(log_total, left.means + right_share * (right.means - left.means))


def table_size(mixing: Mixing) -> int:
    """The doubles in one unit's table at second order."""
    return packed_size(1 + mixing.size) * packed_size(1 + mixing.dimensions)


def posterior_moments(
    choices: RandomChoices, params: Array, order: int, panel: Panel, nodes: Array, log_weights: Array
) -> Integral:
    """Each unit's table, on (Q, n, R) nodes with (n, R) log-weights."""
    x = choices.mixing.multipliers(nodes)
    loglike, g, information = choices.in_index(panel, params, x, order)
    log_total, pi = posterior(loglike + log_weights)
    if order == 0:
        return Integral(log_total, np.empty((len(panel), 0, 0)))

    first_of_M = 1 + len(g)
    rows = np.empty((first_of_M + len(information), *pi.shape))
    rows[0] = 1
    rows[1:first_of_M] = g
    if order == 1:
        means = rows.swapaxes(0, 1) @ (x * pi).transpose(1, 2, 0)
        return Integral(log_total, means)

    M = pair_products(g, out=rows[first_of_M:])
    M -= information
    # A root of the weight on each factor costs less than the weight on each product.
    means = rows.swapaxes(0, 1) @ pair_products(x * np.sqrt(pi)).transpose(1, 2, 0)
    _add_kinks(means[:, first_of_M:], choices, params, panel, nodes, log_weights - log_total[:, None])
    return Integral(log_total, means)


def _add_kinks(
    means_of_M: Array, choices: RandomChoices, params: Array, panel: Panel, nodes: Array, log_weights: Array
) -> None:
    """Add the curvature that sits at a kink of a link, where no node ever lands.

    It is the score on the hyperplane where the index is zero, times the density of the index there. ``log_weights``
    are already divided by each unit's total.
    """
    mixing = choices.mixing
    for k, distribution in zip(mixing.random, mixing.distributions, strict=True):
        if not distribution.kinked:
            continue
        loadings = mixing.loadings(params)[k]
        m = loadings[0] + mixing.mean_changes(params, panel.means)[:, [k]]  # (n, 1)
        sigma = np.linalg.norm(loadings[1:])
        if sigma == 0:
            continue

        # Slide each node along the hyperplane's normal until its index is zero.
        normal = loadings[1:] / sigma
        distance = np.tensordot(normal, nodes, 1) + m / sigma
        x = mixing.multipliers(nodes - normal[:, None, None] * distance)

        loglike, score, _ = choices.in_tastes(panel, mixing.tastes(params, x, traits=panel.means)[0], order=1)
        kappa = distribution.kink * score[k] * np.exp(loglike + log_weights) * normal_density(m / sigma) / sigma
        diagonal = packed_entries(mixing.size)[k, k]
        means_of_M[:, diagonal] += np.einsum("mnr,nr->nm", pair_products(x), kappa)


def unit_scores(mixing: Mixing, params: Array, means: Array, rates: Array, drift: Array | None) -> Array:
    """``s = E[g_k x_c] + D' E[S'g - z]``, (n, P). ``drift`` is ``D``, or None where the nodes stand still."""
    k, c = mixing.cells
    scores = means[:, 1 + k, c]
    scores[:, mixing.of_shifts] *= rates
    if drift is None:
        return scores

    S = mixing.loadings(params)[:, 1:]
    mean_g = scores[:, : mixing.size]
    # The table holds shocks, not nodes. They are the same in every dimension that drifts.
    mean_z = means[:, 0, 1 : 1 + mixing.dimensions]
    in_shift = mean_g @ S - mean_z
    return scores + np.einsum("nq,nqp->np", in_shift, drift)


def information_of(
    mixing: Mixing, params: Array, means: Array, rates: Array, drift: Array | None, scores: Array, weights: Array
) -> Array:
    """The weighted sum over units of ``s s' - A - D'B - B'D - D'CD``, (P, P)."""
    k, c = mixing.cells
    rows = _rows_of_M(mixing)[np.ix_(k, k)]
    columns = packed_entries(1 + mixing.dimensions)[np.ix_(c, c)]
    # A = E[M_kk x_c x_c] is linear in the table, so the units are added first.
    second_moment = np.tensordot(weights, means, 1)[rows, columns]
    # That does not hold where a shift enters, whose rate is each unit's own.
    shifts = mixing.of_shifts
    of_shifts = means[:, rows[shifts], columns[shifts]]  # (n, shifts, P)
    of_shifts[:, :, shifts] *= rates[:, None, :]
    second_moment[shifts] = np.einsum("ns,nsp->sp", rates * weights[:, None], of_shifts)
    second_moment[:, shifts] = second_moment[shifts].T
    if drift is not None:
        half = _half_of_drift_terms(mixing, params, means, rates, drift, weights)
        second_moment += half + half.T
    return (scores.T * weights) @ scores - second_moment


def _rows_of_M(mixing: Mixing) -> Array:
    """(K, K): the row of the table that holds each entry of ``M``."""
    return 1 + mixing.size + packed_entries(mixing.size)


def _half_of_drift_terms(mixing: Mixing, params: Array, means: Array, rates: Array, D: Array, weights: Array) -> Array:
    """The weighted sum of ``D'(B + C D / 2)``. With its transpose, it is all that moving nodes add to the Hessian."""
    K, Q = mixing.size, mixing.dimensions
    k, c = mixing.cells
    S = mixing.loadings(params)[:, 1:]
    column_of = packed_entries(1 + Q)
    z = slice(1, 1 + Q)

    # Posterior means, named after their factors.
    g = means[:, 1 : 1 + K, 0]  # (n, K)
    zz = means[:, 0, column_of[z, z]]  # (n, Q, Q)
    zgx = means[:, 1 + k, column_of[z, c]]  # (n, Q, P)
    rows = _rows_of_M(mixing)[:, k]

    # B = E[(S'M - z g')_k x_c], so far without the term from the spreads' own dependence on the nodes. (n, Q, P).
    B = np.tensordot(means[:, rows, c], S, (1, 0)).swapaxes(1, 2) - zgx
    B[:, :, mixing.of_shifts] *= rates[:, None, :]

    # C = E[(S'M - z g') S - S'g z' + z z' - I], (n, Q, Q). The first K parameters are the means, whose x is one.
    C = np.tensordot(B[:, :, :K], S, 1)
    C -= np.tensordot(zgx[:, :, :K], S, 1).swapaxes(1, 2)
    C += zz - np.eye(Q)

    B += mixing.shift_loadings(g) + np.einsum("nqr,nrp->nqp", C / 2, D)
    return np.tensordot(D * weights[:, None, None], B, ((0, 1), (0, 1)))
