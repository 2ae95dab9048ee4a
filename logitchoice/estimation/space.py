"""The one owner of the parameters: what they are, which values they may take, and what the optimiser moves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.equations import Equations, solved, without_rounding
from logitchoice.estimation.newton import Objective
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.likelihoods.kernel import Evaluation, first_order


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """The parameters as ``to_user @ (offset + basis @ x)``, where the optimiser moves ``x``.

    Each parameter is of one of three kinds. A *free* one is an entry of ``x``. A *tied* one follows from free ones, by
    a constraint. A *fixed* one is its offset. So the basis is the identity in the free rows,
    ``ties`` in the tied rows, and zero in the rest, and it is never written out.

    ``to_user`` undoes the conditioning of the design, and leaves fixed parameters alone. What it is applied to are the
    *kernel's* parameters, and it is those that are free, tied or fixed.
    """

    parameters: tuple[Parameter, ...]
    free: Array  # (P,) flags
    offset: Array  # (P,): zero where free
    tied: Array  # (T,) positions
    ties: Array  # (T, F)
    to_user: Array | None = None

    @classmethod
    def of(cls, parameters: Sequence[Parameter], fixed: Mapping[int, float] | None = None) -> "ParameterSpace":
        """The space in which only some values, given by position, are held."""
        free, offset = np.ones(len(parameters), bool), np.zeros(len(parameters))
        for position, value in (fixed or {}).items():
            free[position] = False
            offset[position] = value
        return cls(tuple(parameters), free, offset, np.zeros(0, np.intp), np.zeros((0, np.count_nonzero(free))))

    # What the parameters are.

    def __len__(self) -> int:
        return len(self.parameters)

    @cached_property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def positions(self, role: Role) -> Array:
        return np.flatnonzero([parameter.role is role for parameter in self.parameters])

    @property
    def n_free(self) -> int:
        return self.ties.shape[1]

    @property
    def has_ties(self) -> bool:
        return bool(len(self.tied))

    @cached_property
    def estimated(self) -> Array:
        """Flags of the parameters that are not fixed."""
        flags = self.free.copy()
        flags[self.tied] = True
        return flags

    @cached_property
    def unconstrained(self) -> Array:
        """Flags of the free parameters to which no other is tied."""
        flags = self.free.copy()
        flags[self.free] = ~self.ties.any(axis=0)
        return flags

    @cached_property
    def may_be_zero(self) -> Array:
        """Flags of the free parameters that no constraint with a constant involves."""
        flags = self.free.copy()
        flags[self.free] = ~self.ties[self.offset[self.tied] != 0].any(axis=0)
        return flags

    @cached_property
    def fixed(self) -> dict[str, float]:
        """The fixed values, by name."""
        return {self.names[position]: float(self.offset[position]) for position in np.flatnonzero(~self.estimated)}

    @property
    def tie_equations(self) -> Equations:
        matrix = np.zeros((len(self.tied), len(self)))
        matrix[:, self.free] = -self.ties
        matrix[np.arange(len(self.tied)), self.tied] = 1
        return Equations(matrix, self.offset[self.tied])

    def contains(self, params: Array) -> bool:
        """Whether these values obey every constraint, and are as fixed."""
        sizes = np.abs(self.offset) + self.magnitudes(params[self.free])
        return not without_rounding(params - self.full(params[self.free]), 1e3 * sizes).any()

    # Other spaces.

    def conditioned(self, to_user: Array | None, variation: Array | None = None) -> "ParameterSpace":
        """The same values of the user's parameters, reached through those of a kernel.

        ``variation`` is the information in each of the kernel's, or zero. A constraint is solved for one that the data
        pin down loosely: the other way round, a free column would be swamped by a multiple of the tied one.
        """
        if not self.has_ties:
            return replace(self, to_user=to_user)
        matrix, values = self.tie_equations
        if to_user is not None:
            matrix = without_rounding(matrix @ to_user, np.abs(matrix) @ np.abs(to_user))
        with np.errstate(divide="ignore"):
            units = None if variation is None else variation**-0.5
        fixed = {position: self.offset[position] for position in np.flatnonzero(~self.estimated).tolist()}
        return replace(self.of(self.parameters, fixed).constrained(Equations(matrix, values), units), to_user=to_user)

    def constrained(self, equations: Equations, units: Array | None = None) -> "ParameterSpace":
        """The part of the space in which these equations hold too. Raises `Contradiction` if there is none."""
        free_units = None if units is None else units[self.free]
        pivots, (matrix, values) = solved(self.in_free_parameters(equations), free_units)
        kept = np.ones(self.n_free, bool)
        kept[pivots] = False
        # The old free parameters, in terms of those that stay so.
        shift = np.zeros(self.n_free)
        shift[pivots] = values
        new_ties = -matrix[:, kept]
        through_pivots = self.ties[:, pivots]
        sizes = np.abs(self.ties[:, kept]) + np.abs(through_pivots) @ np.abs(new_ties)
        old_ties = without_rounding(self.ties[:, kept] + through_pivots @ new_ties, sizes)
        tied = np.concatenate([self.tied, np.flatnonzero(self.free)[pivots]])
        return self._with_free(kept, self.full(shift), tied, np.vstack([old_ties, new_ties]))

    def holding(self, flags: Array, params: Array) -> "ParameterSpace":
        """The part of the space in which the flagged free parameters have their values in ``params``."""
        held = flags[self.free]
        offset = self.full(np.where(held, params[self.free], 0))
        return self._with_free(~held, offset, self.tied, self.ties[:, ~held])

    def _with_free(self, kept: Array, offset: Array, tied: Array, ties: Array) -> "ParameterSpace":
        free = self.free.copy()
        free[self.free] = kept
        still_tied = ties.any(axis=1)  # What follows from no free parameter is fixed.
        return replace(self, free=free, offset=offset, tied=tied[still_tied], ties=ties[still_tied])

    def part(self, positions: Array) -> "ParameterSpace":
        """The values that some of the parameters can take, whatever the others are."""
        fixed = {number: self.offset[at] for number, at in enumerate(positions) if not self.estimated[at]}
        part = ParameterSpace.of([self.parameters[at] for at in positions], fixed)
        if not self.has_ties:
            return part
        # With the others last, they are what the equations are solved for. Those that are left do not involve them.
        matrix, values = self.tie_equations
        order = np.concatenate([positions, np.setdiff1d(np.arange(len(self)), positions)])
        pivots, (matrix, values) = solved(Equations(matrix[:, order], values))
        own = pivots < len(positions)
        return part.constrained(Equations(matrix[own, : len(positions)], values[own]))

    # From the optimiser's parameters to the kernel's and the user's.

    def expand(self, changes: Array) -> Array:
        """``basis @ changes``: (F, ...) to (P, ...)."""
        expanded = np.zeros((len(self), *changes.shape[1:]))
        expanded[self.free] = changes
        if self.has_ties:
            expanded[self.tied] = self.ties @ changes
        return expanded

    def magnitudes(self, changes: Array) -> Array:
        """`expand` with no cancelling: the total size of the terms of each of its sums."""
        return replace(self, ties=np.abs(self.ties)).expand(np.abs(changes))

    def full(self, free_params: Array) -> Array:
        """The kernel's parameters: (..., F) to (..., P)."""
        return self.expand(free_params.T).T + self.offset

    def user(self, free_params: Array) -> Array:
        params = self.full(free_params)
        return params if self.to_user is None else self.to_user @ params

    def directions(self, changes: Array) -> Array:
        """(F, D) changes in the optimiser's parameters as (P, D) changes in the user's."""
        directions = self.expand(changes)
        return directions if self.to_user is None else self.to_user @ directions

    @property
    def user_matrix(self) -> Array:
        """``to_user``, written out even where it is the identity."""
        return np.eye(len(self)) if self.to_user is None else self.to_user

    # And back.

    def from_user(self, values: Array) -> Array:
        """The optimiser's parameters, or changes in them, from the user's. Only the free ones are read."""
        if self.to_user is not None:
            values = np.linalg.solve(self.to_user, values)
        return values[self.free]

    def nearest(self, params: Array, weights: Array) -> Array:
        """The optimiser's parameters, (..., F), of the point nearest to (..., P) others, by weighted least squares."""
        if not self.has_ties:
            return params[..., self.free]
        normal = self.restrict_matrix(np.diag(weights))
        return np.linalg.solve(normal, self.contract(((params - self.offset) * weights).T)).T

    def contract(self, slopes: Array) -> Array:
        """``basis' @ slopes``, the chain rule: (P, ...) to (F, ...)."""
        if self.has_ties:
            return slopes[self.free] + self.ties.T @ slopes[self.tied]
        return slopes if self.n_free == len(self) else slopes[self.free]

    def contract_sizes(self, sizes: Array) -> Array:
        """`contract` with no cancelling."""
        return replace(self, ties=np.abs(self.ties)).contract(np.abs(sizes))

    def in_free_parameters(self, equations: Equations) -> Equations:
        """The same equations on ``x``. Where the space decides one, its row is exactly zero."""
        matrix, values = equations
        weights = without_rounding(self.contract(matrix.T), self.contract_sizes(matrix.T)).T
        gaps = without_rounding(values - matrix @ self.offset, np.abs(values) + np.abs(matrix) @ np.abs(self.offset))
        return Equations(weights, gaps)

    def restrict_matrix(self, matrix: Array) -> Array:
        """``basis' @ matrix @ basis``."""
        return self.contract(self.contract(matrix).T).T

    def restrict(self, evaluation: Evaluation) -> Evaluation:
        value, score, information = evaluation
        if not information.size:
            return first_order(float(value), self.contract(score))
        return Evaluation(float(value), self.contract(score), self.restrict_matrix(information))

    def objective(self, evaluate: Objective) -> Objective:
        """A function of the kernel's parameters, as one of the optimiser's."""

        def objective(free_params: Array, order: int = 2) -> Evaluation:
            return self.restrict(evaluate(self.full(free_params), order))

        return objective
