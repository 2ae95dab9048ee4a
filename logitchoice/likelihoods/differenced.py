"""The kernel of a choice rule that gives nothing but its log-probabilities. Its derivatives are central differences.

A rule's *arguments* are the J utilities of a case, and then its own L parameters. Cases are independent, so one
evaluation moves an argument in all of them at once, and the cost does not grow with the number of coefficients.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, first_order
from logitchoice.likelihoods.logit import log_combinations

_STEP = 1e-4  # Truncation then costs about 1e-9 of a slope, and rounding about 1e-8 of a second derivative.

# (J, n) utilities, the (J, n) alternative in each slot, and the rule's own (L,) parameters, to a value for each slot
# or for each case.
OfUtilities = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class _Point:
    """The arguments of a rule in every case of a block."""

    block: Block
    utilities: Array  # (J, n)
    own: Array  # (L,)

    @classmethod
    def of(cls, block: Block, params: Array) -> "_Point":
        coefs, own = np.split(params, [block.structure.size])
        return cls(block, block.utilities(coefs), own)

    def value(self, function: OfUtilities) -> Array:
        # A copy, since a rule may overwrite its utilities.
        return function(self.utilities.copy(), self.block.slot_alts, self.own)

    def slope(self, function: Callable[["_Point"], Array], in_utilities: Array, in_own: Array | float = 0.0) -> Array:
        """The derivative of a function of the arguments, along a direction."""
        above = function(self._moved(_STEP, in_utilities, in_own))
        below = function(self._moved(-_STEP, in_utilities, in_own))
        return (above - below) / (2 * _STEP)

    def _moved(self, step: float, in_utilities: Array, in_own: Array | float) -> "_Point":
        return replace(self, utilities=self.utilities + step * in_utilities, own=self.own + step * in_own)

    def slopes(self, function: Callable[["_Point"], Array]) -> Array:
        """Its derivative in each argument, along a new first axis."""
        slots = len(self.utilities)
        directions = np.eye(slots + len(self.own))
        return np.stack([self.slope(function, each[:slots, None], each[slots:]) for each in directions])

    def in_params(self, slopes: Array) -> Array:
        """The chain rule: (J + L, ..., n) derivatives in the arguments, as (P, ..., n) in the parameters."""
        in_utilities, in_own = np.split(slopes, [len(self.utilities)])
        in_coefs = self.block.case_sums(np.moveaxis(in_utilities, 0, -2))
        return np.concatenate([np.moveaxis(in_coefs, -2, 0), in_own])


@dataclass(frozen=True)
class DifferencedKernel(ChoiceKernel):
    """See `ChoiceKernel`."""

    log_probabilities: OfUtilities
    logsum: OfUtilities

    def _loglikes(self, point: _Point) -> Array:
        counts = point.block.outcome
        # A rule may give what was not chosen no probability at all.
        return (np.where(counts > 0, point.value(self.log_probabilities), 0) * counts).sum(axis=0)

    def loglikes(self, block: Block, params: Array) -> Array:
        return self._loglikes(_Point.of(block, params)) + log_combinations(block)

    def scores(self, block: Block, params: Array) -> Array:
        point = _Point.of(block, params)
        return point.in_params(point.slopes(self._loglikes))

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        value = float(self.loglikes(block, params) @ block.weights)
        score = self.scores(block, params) @ block.weights
        if order == 1:
            return first_order(value, score)
        hessian = np.zeros((len(params), len(params)))
        for piece in block.pieces(len(params) ** 2):
            point = _Point.of(piece, params)
            in_arguments = point.slopes(lambda moved: moved.slopes(self._loglikes))
            # The arguments are linear in the parameters, so the chain rule on each side is all there is.
            one_side = point.in_params(in_arguments)
            hessian += point.in_params(one_side.swapaxes(0, 1)) @ piece.weights
        return Evaluation(value, score, -hessian)

    def response(self, block: Block, vectors: Array) -> "DifferencedResponse":
        return DifferencedResponse(self, _Point.of(block, vectors[0]))


class DifferencedResponse:
    """See `Response`. It holds one vector."""

    def __init__(self, kernel: DifferencedKernel, point: _Point) -> None:
        self.kernel = kernel
        self.point = point
        self.log_probabilities = point.value(kernel.log_probabilities)[None]
        self.probabilities = np.exp(self.log_probabilities)

    def _logs(self, point: _Point) -> Array:
        """What is differenced. A slot with no probability at all counts as a constant, so that its slopes are zero."""
        logs = point.value(self.kernel.log_probabilities)
        return np.where(logs == -np.inf, 0, logs)

    def _logsum(self, point: _Point) -> Array:
        return point.value(self.kernel.logsum)

    def _slopes(self, alt: int, point: _Point) -> Array:
        return point.slope(self._logs, point.block.slot_alts == alt)

    def _gradient(self, function: Callable[[_Point], Array]) -> Array:
        return self.point.in_params(self.point.slopes(function))

    @lazy
    def _log_gradients(self) -> Array:
        """(P, J, n)."""
        return self._gradient(self._logs)

    def _by_alternative(self, gradients: Array) -> Array:
        """(P, J, n) terms, summed over the cases, as (1, A, P)."""
        return self.point.block.by_alternative(gradients).sum(axis=-1).T[None]

    @property
    def logsum(self) -> Array:
        return self._logsum(self.point)[None]

    def welfare(self) -> tuple[Array, Array]:
        return self.logsum, self._gradient(self._logsum)[None]

    def log_derivatives(self, directions: Array) -> Array:
        return np.tensordot(directions, self._log_gradients, 1)[None]

    def log_jacobian(self, slot_weights: Array) -> Array:
        return self._by_alternative(self._log_gradients * slot_weights)

    def log_slopes(self, alt: int) -> Array:
        return self._slopes(alt, self.point)[None]

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        slope_gradients = self._gradient(lambda point: self._slopes(alt, point))
        return self._by_alternative(slope_gradients * of_slopes + self._log_gradients * of_logs)
