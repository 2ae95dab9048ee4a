"""How vectors differ between people. This is what joins the pieces, since it knows where each parameter goes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.data.sample import Sample
from logitchoice.estimation.parameters import Parameter
from logitchoice.estimation.search import FitOptions, Likelihood
from logitchoice.estimation.solution import Solution
from logitchoice.estimation.space import ParameterSpace
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.mixing import Mixing
from logitchoice.likelihoods.population import Population
from logitchoice.pieces.chooser import Chooser


class Level(NamedTuple):
    """Flags of the parameters that change when every person's utility is multiplied by one number."""

    multiplied: Array
    shifted: Array  # by its logarithm


class Heterogeneity(ABC):
    """The points and weights to average a chooser over, and the search that suits them.

    Attributes
    ----------
    varies
        Whether people differ, so that a panel's unit, and not the case, is the independent observation.
    segments
        The names of the classes. None where there are none.
    """

    varies = False
    segments: list[str] | None = None

    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser

    @property
    def settings(self) -> dict[str, object]:
        """The model's options that it was made from, as plain data."""
        return {}

    @property
    def mixing(self) -> Mixing:
        """How one class's vectors follow from its parameters and a person's shocks."""
        return self.chooser.same_for_all

    # Parameters.

    @abstractmethod
    def parameters(self) -> list[Parameter]:
        """All those of the model."""

    @property
    def places(self) -> Array:
        """(classes, K): where the design's coefficients, or their means, lie among the parameters."""
        return np.arange(self.chooser.n_coefs)[None]

    @property
    def aliases(self) -> dict[str, list[str]]:
        """Names for ``fixed`` and ``constraints`` that stand for one parameter in each class."""
        return {}

    def require_valid(self, space: ParameterSpace) -> None:  # noqa: B027
        """Refuse fixed values that have no meaning."""

    @property
    def level(self) -> Level:
        mixing = self.mixing
        moved = mixing.cells[0]
        carries = moved < mixing.n_coefs if mixing.price is None else moved == mixing.price
        lognormals = [k for k, each in zip(mixing.random, mixing.distributions, strict=True) if each.sign]
        in_logs = np.isin(moved, lognormals)
        is_mean = np.arange(len(moved)) < mixing.size
        return Level(multiplied=carries & ~in_logs, shifted=carries & in_logs & is_mean)

    # The likelihood, and its maximum.

    @abstractmethod
    def likelihood(self, data: Dataset, params: Array) -> Likelihood:
        """The likelihood in the user's units, good near these parameters."""

    def maximised(self, data: Dataset, solution: Solution) -> Likelihood:
        """What a fit maximised, whose scores make its sandwich."""
        return self.likelihood(data, solution.params)

    def reported(self, data: Dataset, solution: Solution) -> Likelihood:
        """What its ``llf`` is the value of."""
        return self.likelihood(data, solution.params)

    @abstractmethod
    def solve(self, data: Dataset, space: ParameterSpace, options: FitOptions) -> Solution:
        """Search for the maximum. The data may have another origin for the scale than the user's."""

    def finished(self, data: Dataset, solution: Solution) -> Solution:
        """The solution, with what must be computed on the user's own data and parameters."""
        return solution

    # Prediction.

    @abstractmethod
    def population(self, params: Array) -> Population:
        """What predictions for new people average over."""

    @abstractmethod
    def drawn_vectors(self, params: Array, sample: Sample, rng: np.random.Generator) -> Array:
        """(units, K): a vector drawn for each."""

    def simulator(self, params: Array, sample: Sample, rng: np.random.Generator) -> Callable[[Block], Array]:
        """A block's log-probabilities, once each unit's vector is drawn."""
        if not self.varies:
            return self.population(params).log_probabilities
        vectors = self.drawn_vectors(params, sample, rng)
        return partial(_personal_log_probabilities, self.chooser.kernel, vectors, sample.case_units)


def _personal_log_probabilities(kernel: ChoiceKernel, vectors: Array, units: Array, block: Block) -> Array:
    """People differ only in their coefficients, so each one's index can stand as an offset to one common vector."""
    size = block.structure.size
    index = np.einsum("kjn,nk->jn", block.expanded(), vectors[units[block.cases], :size])
    if block.offset is not None:
        index += block.offset
    common = np.r_[np.zeros(size), vectors[0, size:]]
    return kernel.response(replace(block, offset=index), common[None]).log_probabilities[0]
