"""The first-choice rule: whoever has a vector takes the alternative of highest systematic utility."""

from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.personal import Personal
from logitchoice.likelihoods.population import Population

_TIED = 1e-12  # of the largest utility's size. Equal rows can differ in their last digits by where they lie in a block.

People = TypeVar("People", Population, Personal)


class _Picks(NamedTuple):
    probabilities: Array  # (R, J, n)


class _FirstChoice:
    """As much of a `ChoiceKernel` as probabilities need. No scale, nest or rule changes the order of utilities."""

    takes_many_vectors = True

    def response(self, block: Block, vectors: Array) -> _Picks:
        utilities = block.utilities(vectors[:, : block.structure.size])
        highest = utilities.max(axis=1, keepdims=True)
        is_best = utilities >= highest - _TIED * np.abs(utilities).max(axis=1, keepdims=True)
        return _Picks(is_best / is_best.sum(axis=1, keepdims=True))


def taking_the_best(population: People) -> People:
    """The same people, whose ``probabilities`` are those of first choices, with ties split equally."""
    population = replace(population, kernel=cast(ChoiceKernel, _FirstChoice()))
    if isinstance(population, Personal):
        return population
    return replace(population, rivals=tuple(map(taking_the_best, population.rivals)))
