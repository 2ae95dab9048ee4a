"""Setting a factor to each of its levels without writing out its dummies.

Where a trait of the chooser enters on its own, giving everyone one level only moves the constants. Its columns can then
be replaced by a single column of ones, and each level becomes one more coefficient vector for the same block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.structure import Structure
from logitchoice.postestimation.scenarios import Sums
from logitchoice.postestimation.variables import Move


class _Origins(NamedTuple):
    """How the narrow coefficients, which have a column of ones for the factor, relate to the wide ones."""

    carried: Array  # the wide position that each narrow coefficient comes from
    ones: Array  # the narrow positions of those that multiply the ones
    replaced: Array  # (ones, own): the wide positions that each of those stands for


@dataclass(frozen=True)
class LevelShifts:
    """One factor's levels, for a population of one coefficient vector."""

    population: Population
    moves: Sequence[Move]
    levels: Sequence[Label]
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
    def _origins(self) -> _Origins:
        wide = self.wide
        alts, features = self._narrow.cells
        wide_features = np.r_[self._kept, self.own[0], wide.n_individual : wide.n_features].astype(int)[features]
        n_coefs = self.population.vectors.shape[1]
        carried = np.r_[: wide.n_generic, wide.places[alts, wide_features], wide.size : n_coefs]
        ones = np.flatnonzero(features == len(self._kept))
        return _Origins(carried=carried, ones=wide.n_generic + ones, replaced=wide.places[alts[ones]][:, self.own])

    @cached_property
    def _each_level(self) -> Population:
        """A vector of narrow coefficients for each level."""
        carried, ones, replaced = self._origins
        coefs = self.population.vectors[0]
        by_level = np.tile(coefs[carried], (len(self.levels), 1))
        by_level[:, ones] = self.coding @ coefs[replaced].T
        return replace(self.population, vectors=by_level, jacobian=None, membership=None)

    def sums(self, block: Block, logs: bool) -> Sums:
        """Summed probabilities, or their logs, (levels, A); and their derivatives in the narrow coefficients."""
        block = block.dense()
        traits = np.vstack([block.individual[self._kept], np.ones(block.shape[1])])
        block = replace(block, structure=self._narrow, individual=traits)
        values = []
        jacobians = []
        for _, response, _, _ in self._each_level.runs(block, copies=2):
            if logs:
                found = response.log_probabilities
                weights = np.broadcast_to(block.choice_weights, found.shape)
            else:
                found = response.probabilities
                weights = found * block.choice_weights  # since dp = p d(log p)
            values.append(block.by_alternative(found) @ block.choice_weights)
            jacobians.append(response.log_jacobian(weights))
        return Sums(np.concatenate(values), np.concatenate(jacobians))

    @cached_property
    def positions(self) -> dict[Label, int]:
        return {level: number for number, level in enumerate(self.levels)}

    def in_parameters(self, sums: Sums) -> Sums:
        """`sums`, with their Jacobian in the model's parameters."""
        carried, ones, replaced = self._origins
        jacobian = np.zeros((*sums.values.shape, self.population.vectors.shape[1]))
        jacobian[:, :, carried] = sums.jacobian
        jacobian[:, :, replaced] = sums.jacobian[:, :, ones, None] * self.coding[:, None, None, :]
        if self.population.jacobian is not None:
            jacobian = jacobian @ self.population.jacobian[0]
        return Sums(sums.values, jacobian)

    def contrasts(self, sums: Sums) -> dict[Move, Sums]:
        """Each move's difference in `sums`."""
        by_level = self.in_parameters(sums)
        contrasts = {}
        for move in self.moves:
            assert move.levels is not None
            start, end = move.levels
            contrasts[move] = by_level.take(self.positions[end]) - by_level.take(self.positions[start])
        return contrasts


def _shifts(design: Design, wide: Structure, population: Population, moves: list[Move]) -> LevelShifts:
    """For the moves of one factor."""
    encoder = design.parts["individual"]
    name = moves[0].variable
    own = encoder.using(name)
    levels = design.factors_using(name)[0].levels or ()
    coding = np.zeros((len(own), len(levels)))
    for row, index in enumerate(own):
        _, pick = encoder.columns[index].pieces[0]  # one level's dummy, or a weight for each level
        coding[row] = np.arange(len(levels)) == pick if isinstance(pick, int) else pick
    return LevelShifts(population=population, moves=moves, levels=levels, wide=wide, own=own, coding=coding.T)


def _stands_alone(design: Design, name: Label) -> bool:
    """Whether a column is a trait that enters as one factor, in no interaction."""
    factors = design.factors_using(name)
    if len(factors) != 1 or name in design.roles.offset_columns:
        return False
    if not (factors[0].levels and factors[0].shows_column):
        return False
    encoder = design.parts["individual"]
    own = encoder.using(name)
    return bool(own) and all(len(encoder.columns[index].pieces) == 1 for index in own)


def level_shifts(design: Design, structure: Structure, population: Population, wanted: list[Move]) -> list[LevelShifts]:
    """Those of the wanted contrasts that can be found in this way, by factor."""
    if population.is_mixture:
        return []
    by_variable: dict[Label, list[Move]] = {}
    for move in wanted:
        by_variable.setdefault(move.variable, []).append(move)
    found = (moves for name, moves in by_variable.items() if _stands_alone(design, name))
    return [_shifts(design, structure, population, moves) for moves in found]
