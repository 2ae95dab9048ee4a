"""What every likelihood kernel provides. docs/mathematics.md has the formulas."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.panel import Conditional, Panel
from logitchoice.likelihoods.tasks import conditional_by_tasks


class Evaluation(NamedTuple):
    """The weighted log-likelihood, its score, and minus its Hessian.

    At first order the last is empty, and the value may be left out, as NaN.
    """

    value: float
    score: Array
    information: Array


def first_order(value: float, score: Array) -> Evaluation:
    return Evaluation(value, score, np.empty((0, 0)))


class Kernel(Protocol):
    """A likelihood on one block of cases, or one panel of people. Either has ``weights`` and ``cases``.

    Each kernel takes its own kind of ``block``: a `Block`, a `Panel`, or a panel with its nodes placed.
    """

    def evaluate(self, block: Any, params: Array, order: int = 2) -> Evaluation:
        """The score; and at second order the value and the information, in the same pass."""

    def loglikes(self, block: Any, params: Array) -> Array:
        """The unweighted log-likelihood of each independent term, (n,)."""

    def scores(self, block: Any, params: Array) -> Array:
        """The unweighted score of each term, (P, n). It is a SciPy sparse array for a sparse block."""


class Response(Protocol):
    """The probabilities of one block at R vectors of length K, and the derivatives that effects need.

    An alternative's *index* is the linear part of its utility, before any scale.
    """

    @property
    def probabilities(self) -> Array:
        """(R, J, n)."""

    @property
    def log_probabilities(self) -> Array:
        """(R, J, n)."""

    @property
    def logsum(self) -> Array:
        """The expected maximum utility, (R, n)."""

    def welfare(self) -> tuple[Array, Array]:
        """The log-sum in units of the index, (R, n), and its gradient, (R, K, n)."""

    def log_derivatives(self, directions: Array) -> Array:
        """The change in each log-probability along (D, K) directions, as (R, D, J, n)."""

    def log_jacobian(self, slot_weights: Array) -> Array:
        """The derivatives of ``sum_n c_j ln P_j`` for (R, J, n) weights, by alternative, as (R, A, K)."""

    def log_slopes(self, alt: int) -> Array:
        """The slope of each log-probability in the index of an alternative, where it is offered, (R, J, n)."""

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        """The derivatives of ``sum_n (a_j slope_j + b_j ln P_j)`` for (R, J, n) weights, by alternative, (R, A, K)."""


class ChoiceKernel(ABC):
    """How one person chooses, given their *vector*: the design's coefficients, then any other parameters.

    It is the `Kernel` of a model in which everyone is alike. Mixtures average it over many vectors.
    """

    is_linear_logit = False  # whether a log-odds is the difference of two indices
    is_log_concave = False  # whether the log-likelihood is concave in the coefficients
    takes_many_vectors = False  # whether one `response` can hold several

    @abstractmethod
    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        """See `Kernel`."""

    @abstractmethod
    def loglikes(self, block: Block, params: Array) -> Array:
        """See `Kernel`."""

    @abstractmethod
    def scores(self, block: Block, params: Array) -> Array:
        """See `Kernel`."""

    @abstractmethod
    def response(self, block: Block, vectors: Array) -> Response:
        """The probabilities at (R, K) vectors, which differ in their coefficients alone."""

    def conditional(self, panel: Panel, vectors: Array, order: int) -> Conditional:
        """Each person's likelihood at (K, n, R) vectors, with derivatives up to ``order``.

        Only mixtures need it. A kernel that writes its own, as the logit's does, makes them many times faster.
        """
        return conditional_by_tasks(self.loglikes, self.scores, panel, vectors, order)

    def utilities(self, block: Block, vectors: Array) -> Array:
        """The systematic utilities, (..., J, n), at (..., K) vectors."""
        return block.utilities(vectors[..., : block.structure.size])
