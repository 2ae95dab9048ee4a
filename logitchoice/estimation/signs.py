"""The signs of spreads. A shock is symmetric, so changing the sign of all that multiplies it changes nothing."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from logitchoice._typing import Array
from logitchoice.estimation.newton import Optimum
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.mixing import Mixing


class SignGroup(NamedTuple):
    """Spreads whose common sign is arbitrary: those of one shock, or of several that constraints tie together."""

    diagonal: int  # the spread that is reported as not negative
    free: tuple[int, ...]  # the positions of the free ones


@dataclass(frozen=True)
class Signs:
    """The groups of a space. A spread that is held away from zero, or tied to a mean, keeps the sign that it has."""

    space: ParameterSpace
    groups: tuple[SignGroup, ...]

    @classmethod
    def of(cls, mixing: Mixing, space: ParameterSpace) -> "Signs":
        # Which free parameters move each multiplier: that of the means first, and then each shock.
        multipliers = mixing.cells[1] == np.arange(1 + mixing.dimensions)[:, None]
        moved_by = space.contract_sizes(multipliers.T) > 0
        _, labels = connected_components(moved_by.T @ moved_by, directed=False)
        groups = []
        for label in dict.fromkeys(labels[labels != labels[0]].tolist()):
            members = multipliers[labels == label].any(axis=0)
            free = np.flatnonzero(members & space.free)
            if space.offset[members].any() or not len(free):
                continue
            diagonals = [mixing.diagonal(shock - 1) for shock in np.flatnonzero(labels == label).tolist()]
            diagonal = min(diagonals, key=lambda position: (not space.free[position], position))
            groups.append(SignGroup(diagonal, tuple(free.tolist())))
        return cls(space, tuple(groups))

    def negative(self, free_params: Array) -> list[SignGroup]:
        """The groups whose sign is the one that is not reported."""
        params = self.space.full(free_params)
        return [group for group in self.groups if params[group.diagonal] < 0]

    def _factors(self, free_params: Array) -> Array:
        factors = np.ones(len(self.space))
        for group in self.negative(free_params):
            factors[list(group.free)] = -1
        return factors[self.space.free]

    def positive(self, free_params: Array) -> Array:
        """The same distribution, with no negative group."""
        return free_params * self._factors(free_params)

    def mirrored(self, optimum: Optimum) -> Optimum:
        """The optimum with no negative group, as the mirror images of the draws would have given it."""
        factors = self._factors(optimum.params)
        value, score, information = optimum.evaluation
        evaluation = Evaluation(value, score * factors, information * np.outer(factors, factors))
        return replace(optimum, params=optimum.params * factors, evaluation=evaluation)
