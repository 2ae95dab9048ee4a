"""What every likelihood kernel provides."""

from typing import Any, NamedTuple, Protocol

from logitchoice._typing import Array


class Evaluation(NamedTuple):
    """The weighted log-likelihood, its score, and minus its Hessian."""

    value: float
    score: Array
    information: Array


class Kernel(Protocol):
    """A likelihood on one block. A block has ``weights`` and ``cases``, one for each independent term."""

    def evaluate(self, block: Any, params: Array) -> Evaluation:
        """Value, score and information in one fused pass."""

    def loglikes(self, block: Any, params: Array) -> Array:
        """The unweighted log-likelihood of each term, (n,)."""

    def scores(self, block: Any, params: Array) -> Array:
        """The unweighted score of each term, (P, n)."""
