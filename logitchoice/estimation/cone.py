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
        rounded = np.round(found / self.program.scale, 9)
        _, distinct = np.unique(rounded, axis=0, return_index=True)
        return [found[index] for index in distinct if found[index].any()]


def _by_simplicity(columns: Array) -> Iterator[list[Array]]:
    """Sets of coefficients that are equally simple: the constants; any one column; any one with the constants."""
    constants = columns < 0
    singles = [columns == column for column in np.unique(columns[~constants])]
    if constants.any():
        yield [constants]
    yield singles
    if constants.any():
        yield [single | constants for single in singles]


def simplest_cones(blocks: Blocks, space: ParameterSpace, metric: Array, columns: Array) -> list[Cone]:
    """A cone for each of the simplest sets of terms that rule out all that any can. Empty without separation.

    ``columns`` numbers each coefficient's design column, with -1 for constants.
    """
    program = Program.of(blocks, space, metric)
    _, n_strict = program.separation()
    if not n_strict:
        return []
    for sets in _by_simplicity(columns):
        cones = []
        for allowed in sets:
            direction = program.using(allowed, n_strict)
            if direction is not None:
                cones.append(Cone(program, allowed, direction))
        if cones:
            return sorted(cones, key=lambda cone: len(cone.moved))

    # No simple set is enough. Numbered from zero, the constants are pruned like any other column.
    pruned = find_separation(blocks, space, metric, columns + 1)
    if pruned is None:
        return []
    return [Cone(program, np.ones(len(columns), bool), pruned.direction)]
