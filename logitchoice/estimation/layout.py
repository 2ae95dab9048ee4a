"""The one owner of the map between the user's parameters and those that the optimiser moves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.newton import Optimum, inverse_root
from logitchoice.likelihoods.kernel import Evaluation


@dataclass(frozen=True)
class Solution:
    """A fit in the user's units. ``root @ root.T`` is the inverse of the information, with zeros for fixed values."""

    params: Array
    root: Array
    llf: float
    converged: bool
    retvals: dict[str, Any]
    notes: tuple[str, ...] = ()
    extras: dict[str, Any] = field(default_factory=dict)  # what only one model has


@dataclass(frozen=True)
class Layout:
    """User parameters are ``to_user`` times the kernel's, of which the optimiser moves the ``free`` ones.

    ``to_user`` leaves fixed and random coefficients alone.
    """

    free: Array
    held: Array
    to_user: Array | None = None

    @property
    def user_matrix(self) -> Array:
        """``to_user``, written out even where it is the identity."""
        return np.eye(len(self.free)) if self.to_user is None else self.to_user

    def full(self, free_params: Array) -> Array:
        """The kernel's parameters, (..., P)."""
        params = np.empty((*free_params.shape[:-1], len(self.held)))
        params[...] = self.held
        params.T[self.free] = free_params.T
        return params

    def user(self, free_params: Array) -> Array:
        return self.full(free_params) if self.to_user is None else self.to_user @ self.full(free_params)

    def from_user(self, params: Array) -> Array:
        params = np.where(self.free, params, self.held)
        return (params if self.to_user is None else np.linalg.solve(self.to_user, params))[self.free]

    def block(self, matrix: Array) -> Array:
        return matrix if np.count_nonzero(self.free) == len(self.free) else matrix[np.ix_(self.free, self.free)]

    def restrict(self, evaluation: Evaluation) -> Evaluation:
        return Evaluation(float(evaluation.value), evaluation.score[self.free], self.block(evaluation.information))

    def objective(self, evaluate: Callable[[Array], Evaluation]) -> Callable[[Array], Evaluation]:
        return lambda free_params: self.restrict(evaluate(self.full(free_params)))

    def directions(self, free_directions: Array) -> Array:
        """(free, D) changes in the optimiser's parameters as (P, D) changes in the user's."""
        directions = np.zeros((len(self.free), free_directions.shape[1]))
        directions[self.free] = free_directions
        return directions if self.to_user is None else self.to_user @ directions

    def solution(self, optimum: Optimum) -> Solution:
        retvals = {"converged": optimum.converged, "iterations": optimum.iterations, "decrement": optimum.decrement}
        root = self.directions(inverse_root(optimum.evaluation.information))
        return Solution(self.user(optimum.params), root, optimum.evaluation.value, optimum.converged, retvals)
