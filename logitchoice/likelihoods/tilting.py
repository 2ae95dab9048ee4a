"""Weighted nodes for population means of quantities that grow with a lognormal coefficient.

The mean of ``exp(a'z) h(z)`` over a standard normal ``z`` comes from around ``z = a``. With a wide spread that is
beyond the last of any practical set of nodes. So each such *tilt* ``a`` gets a set of nodes centred on it, and every
node is weighted by the normal density over that of the mixture of the sets. Weight times integrand is then bounded.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from logitchoice._typing import Array
from logitchoice.likelihoods.draws import population_nodes
from logitchoice.likelihoods.mixing import Mixing

_FULL_SETS = 4  # Beyond this many, the sets shrink so that the work stays bounded.
_FEWEST_LOG_NODES = 8
_RIDGE = 1e-9


class Quadrature(NamedTuple):
    """Nodes, and weights that add up to one."""

    nodes: Array  # (Q, R)
    weights: Array | None  # (R,); None where they are equal


def _exponents(mixing: Mixing, params: Array) -> dict[int, Array]:
    """For each coefficient that is lognormal, or has a lognormal factor, the ``a`` in its ``exp(a'z)``."""
    spreads = mixing.loadings(params)[:, 1:]
    own = {}
    for k, distribution in zip(mixing.random, mixing.distributions, strict=True):
        if distribution.sign:
            own[k] = spreads[k]
    if mixing.price not in own:
        return own
    # A lognormal scale is a factor of every coefficient.
    scale = own.pop(mixing.price)
    return {k: scale + own.get(k, 0) for k in range(mixing.n_coefs)}


def tilts(mixing: Mixing, params: Array, divisors: Array | None = None) -> Array:
    """(L, Q) tilts for what is linear in the coefficients; or for that, divided by those at ``divisors``."""
    exponents = _exponents(mixing, params)
    zero = np.zeros(mixing.dimensions)
    numerators = [zero, *exponents.values()]
    denominators = [zero]
    if divisors is not None:
        denominators = [exponents.get(int(k), zero) for k in divisors]

    # A dictionary drops repeats and keeps the order. Zero comes first.
    distinct = {tuple(zero): zero}
    for denominator in denominators:
        for numerator in numerators:
            tilt = numerator - denominator
            distinct[tuple(tilt)] = tilt
    return np.array(list(distinct.values()))


def quadrature(tilts: Array, log_size: int) -> Quadrature:
    """Nodes around each of the (L, Q) tilts, of which the first is zero. They come as `population_nodes` do.

    The mean of each ``exp(a'z)``, and of its product with ``z``, is exact, and so is that of every coefficient.
    """
    count, dimensions = tilts.shape
    if not dimensions:
        return Quadrature(np.empty((0, 1)), None)
    if count == 1:
        return Quadrature(population_nodes(dimensions, log_size, 0), None)
    halvings = ((count - 1) // _FULL_SETS).bit_length()
    log_size = max(log_size - halvings, _FEWEST_LOG_NODES)
    sets = [population_nodes(dimensions, log_size, seed) + tilt[:, None] for seed, tilt in enumerate(tilts)]
    nodes = np.stack(sets, axis=-1).reshape(dimensions, -1)
    # Row l holds weights for the normal centred on tilt l. Row 0 times exp(a'z) is proportional to it.
    weights = softmax(tilts @ nodes - 0.5 * (tilts**2).sum(axis=1, keepdims=True), axis=0) / 2**log_size
    return Quadrature(nodes, _calibrated(weights, nodes, tilts))


def _calibrated(weights: Array, nodes: Array, tilts: Array) -> Array:
    """The first row of weights, after the least change that gives every row its known total and centre."""
    deviations = nodes - tilts[:, :, None]
    moments = np.concatenate([weights, (weights[:, None] * deviations).reshape(-1, nodes.shape[1])])
    known = np.arange(len(moments)) < len(tilts)  # Totals are one, and mean deviations zero.
    products = moments @ moments.T
    # Nearby tilts repeat each other's conditions.
    products += _RIDGE * products[0, 0] * np.eye(len(products))
    lagrange_multipliers = np.linalg.solve(products, known - moments.sum(axis=1))
    calibrated = weights[0] * (1 + lagrange_multipliers @ moments)
    return calibrated / calibrated.sum()
