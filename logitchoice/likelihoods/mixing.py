"""From parameters and standard normal nodes to people's vectors, and the chain rule back.

Nodes ``z`` become shocks ``e``. The *index* ``u = m + S e`` is linear in the parameters. A link turns it into *tastes*,
which are the person's vector, except in willingness-to-pay space. See `MoneyMetric`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.distributions import DISTRIBUTIONS, Distribution
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.money import MoneyMetric
from logitchoice.likelihoods.panel import Conditional, Panel, pair_runs, pairs


@dataclass(frozen=True)
class Mixing:
    """The parameters are the ``size`` means, then one spread for each (row, column) of ``S`` in ``spreads``."""

    size: int
    random: tuple[int, ...]  # the coefficient of each random dimension
    families: tuple[str, ...]
    spreads: tuple[tuple[int, int], ...]  # pairs of random dimensions
    price: int | None = None  # in willingness-to-pay space, the coefficient whose taste is the scale
    n_others: int = 0  # the last entries of a vector, which are not coefficients and never random

    @property
    def n_coefs(self) -> int:
        return self.size - self.n_others

    @property
    def money(self) -> MoneyMetric | None:
        return None if self.price is None else MoneyMetric(self.price, self.n_coefs)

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

    def vectors(self, tastes: Array) -> Array:
        """Both are (K, ...)."""
        return tastes if self.money is None else self.money.vectors(tastes)

    def vector_jacobian(self, params: Array, nodes: Array) -> tuple[Array, Array]:
        """Vectors (R, K) at (Q, R) nodes, and their derivatives in the parameters, (R, K, P)."""
        multipliers = self.multipliers(nodes)
        tastes, links = self.tastes(params, multipliers, 1)
        moved, multiplier = self.cells
        jacobian = np.zeros((self.size, len(params), nodes.shape[1]))
        jacobian[moved, np.arange(len(params))] = multipliers[multiplier]
        for coefficient, (slope,) in links.items():
            jacobian[coefficient] *= slope
        if self.money is not None:
            jacobian = self.money.push_forward(tastes, jacobian)
        return self.vectors(tastes).T, jacobian.transpose(2, 0, 1)


@dataclass(frozen=True)
class RandomChoices:
    """A person's likelihood given their shocks: a choice kernel, on the vector that the mixing gives them."""

    mixing: Mixing
    choice: ChoiceKernel

    def in_tastes(self, panel: Panel, tastes: Array, order: int, curvature: bool = True) -> Conditional:
        """The conditional likelihood, differentiated in the tastes."""
        given = self.choice.conditional(panel, self.mixing.vectors(tastes), order)
        money = self.mixing.money
        if money is None or order == 0:
            return given
        return money.pull_back(tastes, given, order, curvature)

    def in_index(
        self, panel: Panel, params: Array, multipliers: Array, order: int, curvature: bool = True
    ) -> Conditional:
        """The conditional likelihood, differentiated in the index.

        Without ``curvature`` the information leaves out the second derivatives of the map, and is never indefinite.
        """
        tastes, links = self.mixing.tastes(params, multipliers, order)
        loglike, score, information = self.in_tastes(panel, tastes, order, curvature)
        if order == 2 and links:
            entry = pairs(len(tastes))[2]
            slopes = np.ones_like(score)
            for coefficient, (slope, _) in links.items():
                slopes[coefficient] = slope
            for row, run in pair_runs(len(tastes)):
                information[run] *= slopes[row] * slopes[row:]
            for coefficient, (_, bend) in links.items() if curvature else ():
                information[entry[coefficient, coefficient]] -= score[coefficient] * bend
        for coefficient, derivatives in links.items() if order else ():
            score[coefficient] *= derivatives[0]
        return Conditional(loglike, score, information)
