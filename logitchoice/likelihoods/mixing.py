"""From parameters and standard normal nodes to coefficients, and the chain rule back.

Nodes ``z`` become shocks ``e``. The *index* ``u = m + S e`` is linear in the parameters. A link turns it into *tastes*,
which are the coefficients, except in willingness-to-pay space, where they are multiplied by the scale.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.distributions import DISTRIBUTIONS, Distribution
from logitchoice.likelihoods.panel import Conditional, Panel, conditional, pair_runs, pairs


@dataclass(frozen=True)
class Mixing:
    """The parameters are the ``size`` means, then one spread for each (row, column) of ``S`` in ``spreads``."""

    size: int
    random: tuple[int, ...]  # the coefficient of each random dimension
    families: tuple[str, ...]
    spreads: tuple[tuple[int, int], ...]  # pairs of random dimensions
    price: int | None = None  # in willingness-to-pay space, the coefficient whose taste is the scale

    @property
    def dimensions(self) -> int:
        return len(self.random)

    @cached_property
    def distributions(self) -> list[Distribution]:
        return [DISTRIBUTIONS[name] for name in self.families]

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """For each parameter: the index that it moves, and its multiplier among (1, e_1, ..., e_Q)."""
        moved = [*range(self.size), *(self.random[row] for row, _ in self.spreads)]
        return np.array(moved), np.array([0] * self.size + [column + 1 for _, column in self.spreads])

    def loadings(self, params: Array) -> Array:
        """``[m, S]``, (K, 1 + Q)."""
        loadings = np.zeros((self.size, 1 + self.dimensions))
        loadings[self.cells] = params
        return loadings

    def column(self, dimension: int) -> Array:
        """The parameters that multiply one shock. Changing all their signs changes no distribution."""
        return np.flatnonzero(self.cells[1] == dimension + 1)

    def diagonal(self, dimension: int) -> int:
        return self.size + self.spreads.index((dimension, dimension))

    @property
    def is_normal(self) -> bool:
        return not any(distribution.shock or distribution.link for distribution in self.distributions)

    @property
    def is_linear(self) -> bool:
        """Whether the coefficients are linear in the shocks, which makes every person's likelihood log-concave."""
        return self.price not in self.random and not any(distribution.link for distribution in self.distributions)

    @cached_property
    def shiftable(self) -> Array:
        """The dimensions whose shock is the node itself, so that shifting the nodes is the same as moving a mean."""
        return np.array([distribution.shock is None for distribution in self.distributions])

    def shift_loadings(self, score: Array) -> Array:
        """``g' d2u / dz dparams`` for (n, K) scores of the index, as (n, Q, P)."""
        moved, multiplier = self.cells
        return score[:, None, moved] * (multiplier == np.arange(1, self.dimensions + 1)[:, None])

    def multipliers(self, nodes: Array) -> Array:
        """(Q, ...) nodes to (1 + Q, ...): a one, then the shocks."""
        multipliers = np.empty((1 + self.dimensions, *nodes.shape[1:]))
        multipliers[0], multipliers[1:] = 1, nodes
        for dimension, distribution in enumerate(self.distributions):
            if distribution.shock:
                multipliers[dimension + 1] = distribution.shock(nodes[dimension], 0)[0]
        return multipliers

    def shock_slopes(self, nodes: Array) -> Array:
        slopes = np.ones_like(nodes)
        for dimension, distribution in enumerate(self.distributions):
            if distribution.shock:
                slopes[dimension] = distribution.shock(nodes[dimension], 1)[1]
        return slopes

    def tastes(self, params: Array, multipliers: Array, order: int = 0) -> tuple[Array, dict[int, tuple[Array, ...]]]:
        """(K, ...) tastes, and the derivatives of the link of each that has one."""
        tastes = self.loadings(params) @ multipliers.reshape(len(multipliers), -1)
        tastes = tastes.reshape(self.size, *multipliers.shape[1:])
        derivatives = {}
        for coefficient, distribution in zip(self.random, self.distributions, strict=True):
            if distribution.link:
                value, *rest = distribution.link(tastes[coefficient], order)
                tastes[coefficient], derivatives[coefficient] = value, tuple(rest)
        return tastes, derivatives

    def tastes_at(self, params: Array, nodes: Array) -> Array:
        """(K, ...) tastes at (Q, ...) nodes."""
        return self.tastes(params, self.multipliers(nodes))[0]

    def central_tastes(self, params: Array) -> Array:
        """The (K,) tastes of someone whose every shock is zero."""
        return self.tastes_at(params, np.zeros((self.dimensions, 1)))[:, 0]

    def _in_money(self, tastes: Array) -> Array:
        """Coefficients per unit of scale: willingness to pay, and minus one for the price."""
        money = tastes.copy()
        money[self.price] = -1
        return money

    def coefficients(self, tastes: Array) -> Array:
        return tastes if self.price is None else self._in_money(tastes) * tastes[self.price]

    def coefficient_jacobian(self, params: Array, nodes: Array) -> tuple[Array, Array]:
        """Coefficients (R, K) at (Q, R) nodes, and their derivatives in the parameters, (R, K, P)."""
        multipliers = self.multipliers(nodes)
        tastes, links = self.tastes(params, multipliers, 1)
        moved, multiplier = self.cells
        jacobian = np.zeros((self.size, len(params), nodes.shape[1]))
        jacobian[moved, np.arange(len(params))] = multipliers[multiplier]
        for coefficient, (slope,) in links.items():
            jacobian[coefficient] *= slope
        if self.price is not None:
            of_scale = jacobian[self.price].copy()
            jacobian[self.price] = 0
            jacobian = jacobian * tastes[self.price] + self._in_money(tastes)[:, None, :] * of_scale
        return self.coefficients(tastes).T, jacobian.transpose(2, 0, 1)

    def in_tastes(self, panel: Panel, tastes: Array, order: int, curvature: bool = True) -> Conditional:
        """The conditional likelihood, differentiated in the tastes."""
        loglike, score, information = conditional(panel, self.coefficients(tastes), order)
        if self.price is None or order == 0:
            return Conditional(loglike, score, information)
        scale, money, entry = tastes[self.price], self._in_money(tastes), pairs(self.size)[2]
        if order == 2:
            along = np.stack([np.einsum("knr,knr->nr", information[row], money) for row in entry])
            information *= scale * scale
            information[entry[self.price]] = along * scale - (score if curvature else 0)
            information[entry[self.price, self.price]] = np.einsum("knr,knr->nr", along, money)
        of_scale = np.einsum("knr,knr->nr", score, money)
        score *= scale
        score[self.price] = of_scale
        return Conditional(loglike, score, information)

    def in_index(
        self, panel: Panel, params: Array, multipliers: Array, order: int, curvature: bool = True
    ) -> Conditional:
        """The conditional likelihood, differentiated in the index.

        Without ``curvature`` the information leaves out the second derivatives of the map, and is never indefinite.
        """
        tastes, links = self.tastes(params, multipliers, order)
        loglike, score, information = self.in_tastes(panel, tastes, order, curvature)
        if order == 2 and links:
            entry = pairs(self.size)[2]
            slopes = np.ones_like(score)
            for coefficient, (slope, _) in links.items():
                slopes[coefficient] = slope
            for row, run in pair_runs(self.size):
                information[run] *= slopes[row] * slopes[row:]
            for coefficient, (_, bend) in links.items() if curvature else ():
                information[entry[coefficient, coefficient]] -= score[coefficient] * bend
        for coefficient, derivatives in links.items() if order else ():
            score[coefficient] *= derivatives[0]
        return Conditional(loglike, score, information)
