"""From the plain logit fit to a start for a model with other parameters, or with random ones."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.parameters import Role
from logitchoice.estimation.pooled import Pooled, fit_pooled
from logitchoice.estimation.signs import Signs
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import shown, warn
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.shifts import rate_products

_STARTING_SPREAD = 0.7  # in utility, per standard deviation of the column; or in logs
_STARTING_GROWTH = 1.3  # Coefficients grow once the mixing takes over part of the error.
_FLOORS = (0.5, 0.1, 0.02)  # shares of its usual start, at which to hold a spread or a lambda that a constraint sinks
_INSISTENT = 1e8  # a weight beside which the others give way


def pooled_start(data: Dataset, space: ParameterSpace, mixing: Mixing) -> Pooled:
    """The plain logit fit, under what the space says about the coefficients or their means."""
    size = mixing.n_coefs
    coefs = space.part(np.arange(size))
    # Means become coefficients through their links. A tie between logs has no linear twin, so it keeps its direction.
    means = np.zeros(len(space))
    means[:size] = coefs.offset
    tastes = mixing.central_tastes(means)
    is_linked = tastes[:size] != coefs.offset
    tastes[:size][coefs.free | (coefs.estimated & is_linked)] = 0
    coefs = replace(coefs, offset=mixing.vectors(tastes)[:size])

    # A column that has a spread, or is the unit of money, must stay as it is.
    rotatable = space.estimated[:size].copy()
    rotatable[list(mixing.random)] = False
    if mixing.price is not None:
        rotatable[mixing.price] = False
    return fit_pooled(data, coefs, rotatable=rotatable)


def _tastes_near(pooled: Pooled, mixing: Mixing) -> tuple[Array, Array, Array]:
    """Tastes like the plain fit's, their z-values there, and the change in each that moves utility by about one."""
    tastes = pooled.coefs * (_STARTING_GROWTH if mixing.dimensions else 1)
    errors = pooled.errors
    z = pooled.coefs / np.where(errors > 0, errors, np.inf)
    units = np.diag(pooled.metric) ** -0.5
    if (price := mixing.price) is None:
        return tastes, z, units
    scale = -tastes[price] or 0.1 * units[price]
    tastes /= scale
    tastes[price] = scale
    z *= np.sign(scale)
    z[price] = abs(z[price]) * np.sign(scale)
    units[np.arange(len(units)) != price] /= abs(scale)
    return tastes, z, units


def _warn_of_sign(name: str, family: str, z: float) -> None:
    other = family.removeprefix("neg_") if family.startswith("neg_") else f"neg_{family}"
    warn(
        f"{shown(name)} is {family}, which cannot be {'negative' if z < 0 else 'positive'}, but its estimate with "
        f"fixed coefficients clearly is (z = {z:.1f}). Did you mean {other!r}?"
    )


def _nearest_above(space: ParameterSpace, params: Array, weights: Array, positive: Array, floor: Array) -> Array | None:
    """The nearest free parameters, with each flagged one that sinks held at its floor. None if they cannot all be."""
    is_held = np.zeros(len(params), bool)
    while True:
        start = space.nearest(np.where(is_held, floor, params), weights * np.where(is_held, _INSISTENT, 1))
        is_sunk = positive & (space.full(start) < floor / 2)
        if not is_sunk.any():
            return start
        if is_held[is_sunk].all():
            return None
        is_held |= is_sunk


def _nearest_start(space: ParameterSpace, params: Array, weights: Array) -> Array:
    """The nearest free parameters. If they can, spreads and lambdas stay above zero, and others give way."""
    if not space.has_ties:
        return params[space.free]
    # A spread that is a multiple of a mean must not pull that mean across zero.
    follows = np.zeros(len(params), bool)
    for position in space.positions(Role.SPREAD):
        follows[position] = _is_a_multiple_of_means(space, position)
    weights = weights / np.where(follows, _INSISTENT, 1)
    positive = np.array([each.role in (Role.SPREAD, Role.RULE) for each in space.parameters])
    positive &= space.estimated & (params > 0) & ~follows

    for share in _FLOORS:
        start = _nearest_above(space, params, weights, positive, share * params)
        if start is not None:
            return start
    return space.nearest(params, weights)


def _is_a_multiple_of_means(space: ParameterSpace, position: int) -> bool:
    """Whether a spread is tied to means alone, as in ``sd.x = x``. The tie then holds between absolute values."""
    matrix, values = space.tie_equations
    own = matrix[:, position] != 0
    other_spreads = np.setdiff1d(space.positions(Role.SPREAD), position)
    return bool(own.any()) and not values[own].any() and not matrix[own][:, other_spreads].any()


def negative_spreads(mixing: Mixing, space: ParameterSpace, free_params: Array) -> list[int]:
    """The dimensions whose spread is below zero, where that sign matters."""
    params = space.full(Signs.of(mixing, space).positive(free_params))
    negative = [dimension for dimension in range(mixing.dimensions) if params[mixing.diagonal(dimension)] < 0]
    return [dimension for dimension in negative if not _is_a_multiple_of_means(space, mixing.diagonal(dimension))]


def mirrored_start(mixing: Mixing, space: ParameterSpace, free_params: Array, negative: list[int]) -> Array:
    """A start on the other side of zero from the `negative_spreads`."""
    params = space.full(Signs.of(mixing, space).positive(free_params))
    is_flipped = np.isin(mixing.cells[1] - 1, negative)
    return space.nearest(np.where(is_flipped, -params, params), np.where(is_flipped, _INSISTENT, 1))


def starting_point(chooser: Chooser, mixing: Mixing, pooled: Pooled, space: ParameterSpace) -> tuple[Array, Array]:
    """Free parameters near the plain fit, and a metric for them in which a unit step changes utility by about one."""
    tastes, z, units = _tastes_near(pooled, mixing)
    params = np.zeros(len(space))
    params[: mixing.size] = np.r_[tastes, chooser.others_start]
    others_metric = chooser.others_metric(pooled)
    least = np.r_[units**-2.0, np.diag(others_metric)]  # of the metric's diagonal

    for dimension, (position, distribution) in enumerate(zip(mixing.random, mixing.distributions, strict=True)):
        sign = distribution.side
        if sign * z[position] < -2:
            _warn_of_sign(space.names[position], mixing.families[dimension], z[position])
        size = max(sign * tastes[position], 0.1 * units[position])
        spread = _STARTING_SPREAD * units[position]
        if distribution.sign:
            params[position] = np.log(size)
            spread = _STARTING_SPREAD
            least[position] = 1  # A log is never measured more coarsely than in its own units.
        elif distribution.kinked:
            params[position] = size
        elif position == mixing.price:
            spread = 0.3 * abs(tastes[position])
        params[mixing.diagonal(dimension)] = 2 * spread if distribution.shock else spread

    products = rate_products(mixing, pooled.data)
    start = _nearest_start(space, params, least[mixing.cells[0]] * np.diag(products))
    (jacobian,) = mixing.vector_jacobian(space.full(start), np.zeros((mixing.dimensions, 1)))[1]
    metric = jacobian.T @ block_diag(pooled.metric, others_metric) @ jacobian
    # A spread is measured as its mean is.
    diagonal = np.maximum(np.diag(metric)[: mixing.size], least)
    np.fill_diagonal(metric, diagonal[mixing.cells[0]])
    # And so is a shift, but for its rate.
    alike = np.arange(len(space))
    alike[mixing.of_shifts] = mixing.cells[0][mixing.of_shifts]
    metric = metric[np.ix_(alike, alike)] * products
    metric[np.diag_indices(len(space))] *= 1 + 1e-9
    return start, space.restrict_matrix(metric)
