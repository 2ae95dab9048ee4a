"""Setting a factor to each of its levels without writing out its dummies.

Where a trait of the chooser enters on its own, giving everyone one level only moves the constants. Its columns can then
be replaced by a single column of ones, which turns work of the order of levels squared into work of the order of
levels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.design.design import Design
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.structure import Structure
from logitchoice.postestimation.variables import Move


@dataclass(frozen=True)
class LevelShifts:
    """For each level of one factor, the population that predicts it on narrowed blocks."""

    moves: Sequence[Move]
    structure: Structure
    kept: Array  # the other traits
    populations: Mapping[Any, Population]

    def narrowed(self, block: Block) -> Block:
        block = block.dense()
        traits = np.vstack([block.individual[self.kept], np.ones(block.shape[1])])
        return replace(block, structure=self.structure, individual=traits)


def _shifts(design: Design, wide: Structure, population: Population, moves: list[Move]) -> LevelShifts:
    encoder, name = design.parts["individual"], moves[0].variable
    own, levels = encoder.using(name), design.factors_using(name)[0].levels or ()
    picks = (encoder.columns[index].pieces[0][1] for index in own)
    coding = np.array([np.arange(len(levels)) == pick if isinstance(pick, int) else pick for pick in picks], float)
    kept = np.delete(np.arange(wide.n_individual), own)
    narrow = replace(wide, n_individual=len(kept) + 1)
    places = np.zeros((wide.n_alts, wide.n_features), int)
    places[wide.cells] = np.arange(wide.n_generic, wide.size)
    alts, features = narrow.cells
    origin = np.r_[kept, 0, wide.n_individual : wide.n_features][features]
    size = population.coefs.shape[1]
    carried = np.r_[: wide.n_generic, places[alts, origin], wide.size : size]
    ones = np.flatnonzero(features == len(kept))
    populations = {}
    for level, values in zip(levels, coding.T, strict=True):
        mapping = 1.0 * (carried[:, None] == np.arange(size))
        mapping[wide.n_generic + ones] = 0
        mapping[wide.n_generic + ones[:, None], places[alts[ones]][:, own]] = values
        jacobian = mapping[None] if population.jacobian is None else mapping @ population.jacobian
        populations[level] = replace(population, coefs=population.coefs @ mapping.T, jacobian=jacobian)
    return LevelShifts(moves, narrow, kept, populations)


def _stands_alone(design: Design, name: Any) -> bool:
    encoder, factors = design.parts["individual"], design.factors_using(name)
    columns = [encoder.columns[index] for index in encoder.using(name)]
    plain = (
        len(factors) == 1 and factors[0].levels and factors[0].shows_column and name not in design.roles.offset_columns
    )
    return bool(plain and columns and all(len(column.pieces) == 1 for column in columns))


def level_shifts(design: Design, structure: Structure, population: Population, wanted: list[Move]) -> list[LevelShifts]:
    """Those of the wanted contrasts that can be found in this way, by factor."""
    by_variable: dict[Any, list[Move]] = {}
    for move in wanted if len(population.coefs) == 1 else ():
        by_variable.setdefault(move.variable, []).append(move)
    found = (moves for name, moves in by_variable.items() if _stands_alone(design, name))
    return [_shifts(design, structure, population, moves) for moves in found]
