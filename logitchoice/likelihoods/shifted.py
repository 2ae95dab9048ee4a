"""A population whose tastes depend on each case's traits. Cases with the same traits share a plain `Population`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.likelihoods.population import Population, Run
from logitchoice.parallel import total


@dataclass(frozen=True, kw_only=True)
class ShiftedPopulation(Population):
    """See `Population`. Its own ``vectors`` are those at traits of zero, and no prediction uses them."""

    mixing: Mixing
    params: Array
    nodes: Array  # (Q, R)

    @classmethod
    def of(
        cls, kernel: ChoiceKernel, mixing: Mixing, params: Array, nodes: Array, weights: Array | None
    ) -> "ShiftedPopulation":
        vectors, jacobian = mixing.vector_jacobian(params, nodes)
        return cls(kernel, vectors, jacobian, weights=weights, mixing=mixing, params=params, nodes=nodes)

    def _groups(self, block: Block, derivatives: bool = True) -> Iterator[tuple[Population, Array]]:
        """The population at each distinct set of traits, and the cases that have those."""
        distinct, which = np.unique(block.means.T, axis=0, return_inverse=True)
        order = np.argsort(which.reshape(-1), kind="stable")
        ends = np.cumsum(np.bincount(which.reshape(-1)))
        for traits, cases in zip(distinct, np.split(order, ends[:-1]), strict=False):
            if derivatives:
                vectors, jacobian = self.mixing.vector_jacobian(self.params, self.nodes, traits)
            else:
                vectors, jacobian = self.mixing.vectors(self.mixing.tastes_at(self.params, self.nodes, traits)).T, None
            yield Population(self.kernel, vectors, jacobian, weights=self.weights), cases

    def _by_case(self, predict: Callable[[Population, Block], Array], block: Block, shape: tuple[int, ...]) -> Array:
        values = np.empty(shape)
        for population, cases in self._groups(block, derivatives=False):
            values[..., cases] = predict(population, block.take(cases))
        return values

    def runs(self, block: Block, copies: int = 1) -> Iterator[Run]:
        raise NotImplementedError("Under means= the cases share no vectors. Take the runs of each part of `batched`.")

    def is_batched(self, logs: bool) -> bool:
        return True

    def batched(self, block: Block) -> Iterator[tuple[Population, Array]]:
        return self._groups(block)

    def probabilities(self, block: Block) -> Array:
        return self._by_case(Population.probabilities, block, block.shape)

    def log_probabilities(self, block: Block) -> Array:
        return self._by_case(Population.log_probabilities, block, block.shape)

    def utilities(self, block: Block) -> Array:
        return self._by_case(Population.utilities, block, block.shape)

    def logsums(self, block: Block) -> Array:
        return self._by_case(Population.logsums, block, block.shape[1:])

    def log_changes(self, block: Block, root: Array) -> tuple[Array, Array]:
        probabilities = np.empty(block.shape)
        changes = np.empty((root.shape[1], *block.shape))
        for population, cases in self._groups(block):
            probabilities[:, cases], changes[..., cases] = population.log_changes(block.take(cases), root)
        return probabilities, changes

    def surplus(self, block: Block, case_weights: Array, price: Array) -> tuple[tuple[Array, Array], int]:
        if self.for_ratios:
            return super().surplus(block, case_weights, price)
        return total(
            population.surplus(block.take(cases), case_weights[cases], price[:, cases])
            for population, cases in self._groups(block)
        )
