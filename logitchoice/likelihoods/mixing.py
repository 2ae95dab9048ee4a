"""From parameters and standard normal nodes to people's vectors, and the chain rule back.

Nodes ``z`` become shocks ``e``. The *index* ``u = m + D t + S e``, for a person with traits ``t``, is linear in the
parameters. A link turns it into *tastes*, which are the person's vector, except in willingness-to-pay space. See
`MoneyMetric`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.distributions import ALL_DISTRIBUTIONS, Distribution
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.money import MoneyMetric
from logitchoice.likelihoods.panel import Conditional, Panel, packed_entries, pair_runs


class Shift(NamedTuple):
    """An entry of ``D``. It moves a coefficient's mean at the *rate* of a trait less its origin."""

    coefficient: int
    trait: int
    origin: float = 0.0


@dataclass(frozen=True)
class Mixing:
    """The parameters are the ``size`` means, one spread for each (row, column) of ``S`` in ``spreads``, and the shifts.

    A method that is given no traits is for someone whose traits are all at their origins. See `moved`.
    """

    size: int
    random: tuple[int, ...]  # the coefficient of each random dimension
    families: tuple[str, ...]
    spreads: tuple[tuple[int, int], ...]  # pairs of random dimensions
    price: int | None = None  # in willingness-to-pay space, the coefficient whose taste is the scale
    n_others: int = 0  # the last entries of a vector, which are not coefficients and never random
    shifts: tuple[Shift, ...] = ()

    @property
    def n_coefs(self) -> int:
        return self.size - self.n_others

    @property
    def money(self) -> MoneyMetric | None:
        if self.price is None:
            return None
        return MoneyMetric(self.price, self.n_coefs)

    @property
    def dimensions(self) -> int:
        return len(self.random)

    @property
    def of_spreads(self) -> slice:
        """Where the spreads lie among the parameters."""
        return slice(self.size, self.size + len(self.spreads))

    @property
    def of_shifts(self) -> slice:
        """And the shifts."""
        return slice(self.of_spreads.stop, self.of_spreads.stop + len(self.shifts))

    @cached_property
    def distributions(self) -> list[Distribution]:
        return [ALL_DISTRIBUTIONS[name] for name in self.families]

    @property
    def uncensored(self) -> "Mixing":
        """The same, with each censored taste free to cross zero."""
        return replace(self, families=tuple(name.replace("censored_", "") for name in self.families))

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """``k`` and ``c``. For each parameter: the index that it moves, and its multiplier among (1, e_1, ..., e_Q).

        A shift has the cell of its mean. Whatever is derived for it from there must be multiplied by its rate.
        """
        k = list(range(self.size))
        c = [0] * self.size
        for row, column in self.spreads:
            k.append(self.random[row])
            c.append(column + 1)
        for shift in self.shifts:
            k.append(shift.coefficient)
            c.append(0)
        return np.array(k), np.array(c)

    def loadings(self, params: Array) -> Array:
        """``[m, S]``, (K, 1 + Q)."""
        loadings = np.zeros((self.size, 1 + self.dimensions))
        k, c = self.cells
        own = slice(self.of_shifts.start)
        loadings[k[own], c[own]] = params[own]
        return loadings

    def rates(self, traits: Array) -> Array:
        """(..., Z) traits to the rate of each shift, (..., shifts)."""
        return traits[..., [shift.trait for shift in self.shifts]] - [shift.origin for shift in self.shifts]

    def mean_changes(self, params: Array, traits: Array) -> Array:
        """``D t`` for (..., Z) traits, as (..., K)."""
        moves_mean = self.cells[0][self.of_shifts, None] == np.arange(self.size)
        return (self.rates(traits) * params[self.of_shifts]) @ moves_mean

    def moved(self, params: Array, traits: Array) -> Array:
        """The parameters, with the means of someone who has these (Z,) traits."""
        moved = np.array(params, float)
        moved[: self.size] += self.mean_changes(params, traits)
        return moved

    def moving(self, rates: Array) -> Array:
        """(P, P): the linear map that adds each shift, at these rates, to its mean."""
        k = self.cells[0]
        matrix = np.eye(len(k))
        matrix[k[self.of_shifts], np.arange(len(k))[self.of_shifts]] = rates
        return matrix

    def column(self, dimension: int) -> Array:
        """The parameters that multiply one shock. Changing all their signs changes no distribution."""
        return np.flatnonzero(self.cells[1] == dimension + 1)

    def diagonal(self, dimension: int) -> int:
        """The parameter by which a dimension's own shock moves its coefficient."""
        return self.size + self.spreads.index((dimension, dimension))

    @property
    def is_normal(self) -> bool:
        return not any(distribution.shock or distribution.link for distribution in self.distributions)

    @property
    def is_linear(self) -> bool:
        """Whether the coefficients are linear in the shocks, which makes every person's likelihood log-concave."""
        has_random_scale = self.price in self.random
        has_link = any(distribution.link for distribution in self.distributions)
        return not (has_random_scale or has_link)

    @cached_property
    def shiftable(self) -> Array:
        """The dimensions whose shock is the node itself, so that shifting the nodes is the same as moving a mean."""
        return np.array([distribution.shock is None for distribution in self.distributions])

    def shift_loadings(self, score: Array) -> Array:
        """``g' d2u / dz dparams`` for (n, K) scores of the index, as (n, Q, P)."""
        k, c = self.cells
        multiplies_shock = c == np.arange(1, self.dimensions + 1)[:, None]  # (Q, P)
        return score[:, None, k] * multiplies_shock

    def multipliers(self, nodes: Array) -> Array:
        """(Q, ...) nodes to ``x``, (1 + Q, ...): a one, then the shocks."""
        multipliers = np.empty((1 + self.dimensions, *nodes.shape[1:]))
        multipliers[0] = 1
        multipliers[1:] = nodes
        for dimension, distribution in enumerate(self.distributions):
            if distribution.shock:
                multipliers[dimension + 1] = distribution.shock(nodes[dimension], 0)[0]
        return multipliers

    def shock_slopes(self, nodes: Array) -> Array:
        """The derivative of each shock in its node, (Q, ...)."""
        slopes = np.ones_like(nodes)
        for dimension, distribution in enumerate(self.distributions):
            if distribution.shock:
                slopes[dimension] = distribution.shock(nodes[dimension], 1)[1]
        return slopes

    def tastes(
        self, params: Array, multipliers: Array, order: int = 0, traits: Array | None = None
    ) -> tuple[Array, dict[int, tuple[Array, ...]]]:
        """(K, ...) tastes, and the derivatives of the link of each that has one.

        ``traits`` are (Z,) for (1 + Q, R) multipliers, or (n, Z) for (1 + Q, n, R) ones.
        """
        # This is the index until the links overwrite their rows.
        tastes = self.loadings(params) @ multipliers.reshape(len(multipliers), -1)
        tastes = tastes.reshape(self.size, *multipliers.shape[1:])
        if self.shifts and traits is not None:
            tastes += self.mean_changes(params, traits).T[..., None]
        derivatives = {}
        for coefficient, distribution in zip(self.random, self.distributions, strict=True):
            if distribution.link:
                value, *rest = distribution.link(tastes[coefficient], order)
                tastes[coefficient] = value
                derivatives[coefficient] = tuple(rest)
        return tastes, derivatives

    def tastes_at(self, params: Array, nodes: Array, traits: Array | None = None) -> Array:
        """(K, ...) tastes at (Q, ...) nodes."""
        return self.tastes(params, self.multipliers(nodes), traits=traits)[0]

    def central_tastes(self, params: Array) -> Array:
        """The (K,) tastes of someone whose every shock is zero."""
        return self.tastes_at(params, np.zeros((self.dimensions, 1)))[:, 0]

    def vectors(self, tastes: Array) -> Array:
        """Both are (K, ...)."""
        if self.money is None:
            return tastes
        return self.money.vectors(tastes)

    def vector_jacobian(self, params: Array, nodes: Array, traits: Array | None = None) -> tuple[Array, Array]:
        """Vectors (R, K) at (Q, R) nodes and (Z,) traits, and their derivatives in the parameters, (R, K, P)."""
        multipliers = self.multipliers(nodes)
        tastes, links = self.tastes(params, multipliers, 1, traits)
        k, c = self.cells
        jacobian = np.zeros((self.size, len(params), nodes.shape[1]))
        jacobian[k, np.arange(len(params))] = multipliers[c]
        jacobian[:, self.of_shifts] *= 0 if traits is None else self.rates(traits)[:, None]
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
        tastes, links = self.mixing.tastes(params, multipliers, order, panel.means)
        given = self.in_tastes(panel, tastes, order, curvature)
        if order == 0 or not links:
            return given

        # The chain rule through the links, in place. The information comes first, as it needs the score in the tastes.
        _, score, information = given
        if order == 2:
            slopes = np.ones_like(score)
            for k, (slope, _) in links.items():
                slopes[k] = slope
            for row, run in pair_runs(len(tastes)):
                information[run] *= slopes[row] * slopes[row:]
        if order == 2 and curvature:
            entry = packed_entries(len(tastes))
            for k, (_, second_derivative) in links.items():
                information[entry[k, k]] -= score[k] * second_derivative
        for k, derivatives in links.items():
            score[k] *= derivatives[0]
        return given
