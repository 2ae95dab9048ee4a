"""What every likelihood kernel provides."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from logitchoice._typing import Array


class Evaluation(NamedTuple):
    """The weighted log-likelihood, its score, and minus its Hessian."""

    value: float
    score: Array
    information: Array


def score_alone(score: Array) -> Evaluation:
    return Evaluation(np.nan, score, np.empty((0, 0)))


class Kernel(Protocol):
    """A likelihood on one block. A block has ``weights`` and ``cases``, one for each independent term."""

    def evaluate(self, block: Any, params: Array, order: int = 2) -> Evaluation:
        """Value, score and information in one fused pass. At ``order=1`` only the score is needed."""

    def loglikes(self, block: Any, params: Array) -> Array:
        """The unweighted log-likelihood of each term, (n,)."""

    def scores(self, block: Any, params: Array) -> Array:
        """The unweighted score of each term, (P, n). It is a SciPy sparse array for a sparse block."""
