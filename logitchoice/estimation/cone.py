"""The simplest rules that explain some separated choices, and how far those choices leave each one open.

The directions that separate the choices form a cone. Most of them use terms that they do not need, so only its parts
with the fewest terms are kept. Nothing in the data prefers one direction of those parts to another.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.separation import Program, find_separation
from logitchoice.estimation.space import ParameterSpace
from logitchoice.partitions import Blocks

_TILT = 1e-3  # of a linear program's gain, so that it ends at an edge of the cone and not inside a face


@dataclass(frozen=True)
class Cone:
    """The separating directions that use only some of the user's coefficients."""

    program: Program
    allowed: Array
    direction: Array  # one of them, which rules out all that can be

    @property
    def moved(self) -> Array:
        """The user's coefficients that ``direction`` moves."""
        return self.program.moved(self.direction)

    def edges(self) -> list[Array]:
        """The directions that push each coefficient furthest up and down, with the others as high and as low."""
        gains = self.program.user_rows[self.allowed & self.program.space.estimated]
        if len(gains) == 1:
            return []
        found = [
            self.program.best(sign * gain + tilt * gains.sum(axis=0), ~self.allowed)
            for gain, sign, tilt in product(gains, (1, -1), (_TILT, -_TILT))
        ]
        distinct = np.unique(np.round(found / self.program.scale, 9), axis=0, return_index=True)[1]
        return [found[index] for index in distinct if found[index].any()]


def _by_simplicity(columns: Array) -> Iterator[list[Array]]:
    """Sets of coefficients that are equally simple: the constants; any one column; any one with the constants."""
    constants = columns < 0
    singles = [columns == column for column in np.unique(columns[~constants])]
    yield [constants] if constants.any() else []
    yield singles
    yield [single | constants for single in singles if constants.any()]


def simplest_cones(blocks: Blocks, space: ParameterSpace, metric: Array, columns: Array) -> list[Cone]:
    """A cone for each of the simplest sets of terms that rule out all that any can. Empty without separation.

    ``columns`` numbers each coefficient's design column, with -1 for constants.
    """
    program = Program.of(blocks, space, metric)
    if not (count := program.separation()[1]):
        return []
    for sets in _by_simplicity(columns):
        trials = ((allowed, program.using(allowed, count)) for allowed in sets)
        if cones := [Cone(program, allowed, direction) for allowed, direction in trials if direction is not None]:
            return sorted(cones, key=lambda cone: len(cone.moved))
    pruned = find_separation(blocks, space, metric, columns + 1)
    return [] if pruned is None else [Cone(program, np.ones(len(columns), bool), pruned[0])]
