"""Setting a factor to each of its levels without writing out its dummies.

Where a trait of the chooser enters on its own, giving everyone one level only moves the constants. Its columns can then
be replaced by a single column of ones, and each level becomes one more coefficient vector for the same block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.structure import Structure
from logitchoice.postestimation.scenarios import Sums
from logitchoice.postestimation.variables import Move


@dataclass(frozen=True)
class LevelShifts:
    """One factor's levels, for a population of one coefficient vector."""

    population: Population
    moves: Sequence[Move]
    levels: Sequence[Any]
    wide: Structure
    own: list[int]  # the factor's columns among the traits
    coding: Array  # (levels, own)

    @cached_property
    def _kept(self) -> list[int]:
        return np.delete(np.arange(self.wide.n_individual), self.own).tolist()

    @cached_property
    def _narrow(self) -> Structure:
        return replace(self.wide, n_individual=len(self._kept) + 1)

    @cached_property
    def _origins(self) -> tuple[Array, Array, Array]:
        """Where each narrow coefficient comes from; which multiply the ones; and the (ones, own) that those replace."""
        wide, (alts, features) = self.wide, self._narrow.cells
        origin = np.r_[self._kept, self.own[0], wide.n_individual : wide.n_features].astype(int)[features]
        carried = np.r_[: wide.n_generic, wide.places[alts, origin], wide.size : self.population.vectors.shape[1]]
        ones = np.flatnonzero(features == len(self._kept))
        return carried, wide.n_generic + ones, wide.places[alts[ones]][:, self.own]

    @cached_property
    def _each_level(self) -> Population:
        (carried, ones, replaced), coefs = self._origins, self.population.vectors[0]
        by_level = np.tile(coefs[carried], (len(self.levels), 1))
        by_level[:, ones] = self.coding @ coefs[replaced].T
        return replace(self.population, vectors=by_level, jacobian=None, membership=None)

    def sums(self, block: Block, logs: bool) -> Sums:
        """Summed probabilities, or their logs, (levels, A); and their derivatives in the narrow coefficients."""
        block, values, jacobians = block.dense(), [], []
        traits = np.vstack([block.individual[self._kept], np.ones(block.shape[1])])
        block = replace(block, structure=self._narrow, individual=traits)
        for _, response, _, _ in self._each_level.runs(block, copies=2):
            found = response.log_probabilities if logs else response.probabilities
            values.append(block.by_alternative(found) @ block.mass)
            jacobians.append(
                response.log_jacobian(np.broadcast_to(block.mass, found.shape) if logs else found * block.mass)
            )
        return np.concatenate(values), np.concatenate(jacobians)

    def contrasts(self, sums: Sums) -> dict[Move, Sums]:
        """Each move's difference in `sums`, with its Jacobian in the model's parameters."""
        (values, narrow), (carried, ones, replaced) = sums, self._origins
        jacobian = np.zeros((*values.shape, self.population.vectors.shape[1]))
        jacobian[:, :, carried] = narrow
        jacobian[:, :, replaced] = narrow[:, :, ones, None] * self.coding[:, None, None, :]
        jacobian = jacobian if self.population.jacobian is None else jacobian @ self.population.jacobian[0]
        position = {level: number for number, level in enumerate(self.levels)}
        ends = {move: [position[level] for level in move.levels or ()] for move in self.moves}
        return {
            move: (values[to] - values[start], jacobian[to] - jacobian[start]) for move, (start, to) in ends.items()
        }


def _shifts(design: Design, wide: Structure, population: Population, moves: list[Move]) -> LevelShifts:
    encoder, name = design.parts["individual"], moves[0].variable
    own, levels = encoder.using(name), design.factors_using(name)[0].levels or ()
    picks = (encoder.columns[index].pieces[0][1] for index in own)
    coding = np.array([np.arange(len(levels)) == pick if isinstance(pick, int) else pick for pick in picks], float)
    return LevelShifts(population, moves, levels, wide, own, coding.T)


def _stands_alone(design: Design, name: Any) -> bool:
    encoder, factors = design.parts["individual"], design.factors_using(name)
    if len(factors) != 1 or not (factors[0].levels and factors[0].shows_column) or name in design.roles.offset_columns:
        return False
    return bool(own := encoder.using(name)) and all(len(encoder.columns[index].pieces) == 1 for index in own)


def level_shifts(design: Design, structure: Structure, population: Population, wanted: list[Move]) -> list[LevelShifts]:
    """Those of the wanted contrasts that can be found in this way, by factor."""
    by_variable: dict[Any, list[Move]] = {}
    for move in wanted if not population.is_mixture else ():
        by_variable.setdefault(move.variable, []).append(move)
    found = (moves for name, moves in by_variable.items() if _stands_alone(design, name))
    return [_shifts(design, structure, population, moves) for moves in found]
