"""Every model's predictions in one form: a weighted average, over coefficient vectors, of a choice kernel.

Plain and nested logit have one vector, latent class models one per class, and mixed logit one per node. All that is
computed from a fit works from the methods of `Population`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import logsumexp

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK, Block, row_products
from logitchoice.likelihoods.draws import scramble
from logitchoice.likelihoods.kernel import ChoiceKernel, Response
from logitchoice.parallel import add, total

_TINY = np.finfo(float).tiny
_SAME = 1e-6  # in probability or utility


class _OpenResponse:
    """A response with undetermined cases. Their slopes are so too, however certain these vectors make the choice."""

    def __init__(self, inner: Response, block: Block, open_cases: Array, tracers: Array) -> None:
        self.inner = inner
        self.block = block
        self.open_cases = open_cases  # (n,)
        self.tracers = tracers  # (R, K)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        sizes = (np.abs(of_slopes) + np.abs(of_logs)).sum(axis=1) * self.open_cases
        doubt = sizes @ self.block.by_alternative(np.ones(self.block.shape)).T
        return self.inner.slope_jacobian(alt, of_slopes, of_logs) + doubt[:, :, None] * self.tracers[:, None, :]


Membership = Callable[[Block], tuple[Array, Array]]
Run = tuple[slice, Response, Array, Array | None]  # some vectors, their response, weights and weight gradients


def _log_terms(response: Response, weights: Array) -> Array:
    return response.log_probabilities + np.log(np.maximum(weights, _TINY))[:, None, :]


@dataclass(frozen=True)
class Population:
    """Coefficient vectors, and how they and their weights depend on the model's parameters.

    Attributes
    ----------
    kernel
        How someone with one of the vectors chooses.
    vectors : (R, K)
    jacobian : (R, K, P), or None where the one coefficient vector is the parameters.
    membership
        Gives each case's weights (R, n) and the gradients of their logs (R, P, n). None for plain ``weights``.
    batches
        `shares` splits the cases into this many batches, each of which uses its own part of the vectors. A sum over
        many cases is then as good as with all of them; a sum of logs is not.
    weights : (R,), or None where they are equal.
    for_ratios
        Given the positions of some coefficients, the same population on vectors that suit a mean divided by those.
    rivals
        Where the data leave some coefficients undetermined, populations that fit them just as well. A prediction on
        which they disagree is NaN.
    tracer : (P,)
        With rivals, the gradient of something undetermined. It is added to that of a sum in proportion to their
        disagreement, so that whatever is made from the sum is seen to be undetermined, unless the disagreement cancels.
    """

    kernel: ChoiceKernel
    vectors: Array
    jacobian: Array | None = None
    membership: Membership | None = None
    batches: int = 1
    weights: Array | None = None
    for_ratios: Callable[[Array], "Population"] | None = None
    rivals: tuple["Population", ...] = ()
    tracer: Array | None = None

    @property
    def is_mixture(self) -> bool:
        return len(self.vectors) > 1

    @property
    def n_params(self) -> int:
        return (self.vectors if self.jacobian is None else self.jacobian).shape[-1]

    def _weights_in(self, block: Block) -> tuple[Array, Array | None]:
        """The vectors' weights, (R, n) or (R, 1), and the gradients of their logs if they have any."""
        if self.membership:
            return self.membership(block)
        count = len(self.vectors)
        return np.full((count, 1), 1 / count) if self.weights is None else self.weights[:, None], None

    @property
    def _alone(self) -> "Population":
        return replace(self, rivals=(), tracer=None)

    def determined(self, predict: Callable[["Population"], Array]) -> Array:
        """A prediction, with NaN wherever a rival's is different."""
        if not self.rivals:
            return predict(self)
        values = predict(self._alone)
        agreed = [np.isclose(values, predict(rival), rtol=0, atol=_SAME) for rival in self.rivals]
        return np.where(np.all(agreed, axis=0), values, np.nan)

    def open_cases(self, block: Block) -> Array:
        """(n,) flags of the cases in which some probability is undetermined."""
        return np.isnan(self.probabilities(block).sum(axis=0))

    def runs(self, block: Block, copies: int = 1) -> Iterator[Run]:
        """Cache-sized runs of the vectors."""
        count, (slots, n) = len(self.vectors), block.shape
        weights, gradients = self._weights_in(block)
        step = max(DOUBLES_PER_BLOCK // (slots * n * max(copies, 1)), 1) if self.kernel.takes_many_vectors else 1
        for run in (slice(start, start + step) for start in range(0, count, step)):
            yield (
                run,
                self.kernel.response(block, self.vectors[run]),
                weights[run],
                None if gradients is None else gradients[run],
            )

    def _average(self, values: Array, weights: Array) -> Array:
        if not self.is_mixture:
            return values[0]
        return (
            np.tensordot(weights[:, 0], values, 1)
            if weights.shape[1] == 1
            else np.einsum("r...n,rn->...n", values, weights)
        )

    def chained(self, run: slice, derivatives: Array) -> Array:
        """(R, M, K) derivatives in the coefficients, summed to (M, P) in the parameters."""
        return (
            derivatives[0] if self.jacobian is None else np.tensordot(derivatives, self.jacobian[run], ((0, 2), (0, 1)))
        )

    def probabilities(self, block: Block) -> Array:
        """(J, n)."""
        return self.determined(lambda population: population._probabilities(block))

    def _probabilities(self, block: Block) -> Array:
        if not self.is_mixture:
            return self.kernel.response(block, self.vectors).probabilities[0]
        return total(self._average(response.probabilities, weights) for _, response, weights, _ in self.runs(block))

    def log_probabilities(self, block: Block) -> Array:
        """(J, n), finite even where the probability underflows."""
        return self.determined(lambda population: population._log_probabilities(block))

    def _log_probabilities(self, block: Block) -> Array:
        if not self.is_mixture:
            return self.kernel.response(block, self.vectors).log_probabilities[0]
        runs = self.runs(block)
        return reduce(
            np.logaddexp, (logsumexp(_log_terms(response, weights), axis=0) for _, response, weights, _ in runs)
        )

    def weighted_runs(self, block: Block, slot_weights: Array, logs: bool) -> Iterator[Run]:
        """`runs`, with the (R, J, n) weight of each vector's log-probabilities in a change of `shares`."""
        mixture = self._log_probabilities(block) if logs and self.is_mixture else None
        open_cases = self.open_cases(block) if self.rivals else None
        for run, response, weights, gradients in self.runs(block, copies=2):
            if open_cases is not None and open_cases.any():
                assert self.jacobian is not None
                response = _OpenResponse(response, block, open_cases, self.jacobian[run] @ self.tracer)
            if not logs:
                amounts = response.probabilities * (slot_weights * weights[:, None, :])
            elif mixture is None:
                amounts = np.broadcast_to(slot_weights, (1, *block.shape))
            else:
                amounts = np.exp(_log_terms(response, weights) - mixture) * slot_weights
            yield run, response, amounts, gradients

    def utilities(self, block: Block) -> Array:
        """The expected systematic utility, (J, n)."""
        return self.determined(lambda population: population._utilities(block))

    def _utilities(self, block: Block) -> Array:
        if self.membership is None:
            return self.kernel.utilities(block, np.average(self.vectors, axis=0, weights=self.weights))
        return self._average(self.kernel.utilities(block, self.vectors), self.membership(block)[0])

    def batched(self, block: Block) -> Iterator[tuple["Population", Array]]:
        """Each batch's population and its cases. Nodes come as points and then their mirror images, and it has both."""
        assert self.jacobian is not None
        # A hash, since every eighth case could be the same task of a questionnaire.
        batch_of = scramble(block.cases.astype(np.uint64)) % np.uint64(self.batches)
        for batch, own in enumerate(np.arange(len(self.vectors)).reshape(2, self.batches, -1).swapaxes(0, 1)):
            if len(cases := np.flatnonzero(batch_of == batch)):
                own = own.ravel()
                weights = None if self.weights is None else self.weights[own] / self.weights[own].sum()
                yield Population(self.kernel, self.vectors[own], self.jacobian[own], weights=weights), cases

    def shares(self, block: Block, slot_weights: Array, logs: bool = False) -> tuple[Array, Array]:
        """``sum_n c_j P_j``, or ``sum_n c_j ln P_j``, by alternative, (A,); and its Jacobian (A, P)."""
        if self.tracer is not None:
            values, jacobian = self._alone.shares(block, slot_weights, logs)
            return values, jacobian + np.outer(self._disagreement(block, slot_weights, logs), self.tracer)
        if self.batches > 1 and not logs:
            return total(
                batch.shares(block.take(cases), slot_weights[..., cases]) for batch, cases in self.batched(block)
            )
        sums: Any = None
        for run, response, amounts, gradients in self.weighted_runs(block, slot_weights, logs):
            jacobian = self.chained(run, response.log_jacobian(amounts))
            if gradients is not None:
                jacobian += row_products(block.by_alternative(amounts), gradients).sum(axis=0)
            sums = add(sums, (amounts.sum(axis=0), jacobian))
        values, jacobian = sums
        if logs:
            values *= response.log_probabilities[0] if not self.is_mixture else self.log_probabilities(block)
        return block.alternative_totals(values), jacobian

    def _disagreement(self, block: Block, slot_weights: Array, logs: bool) -> Array:
        """(A,): how far the rivals' `shares` are from these. They count unequally, so that they do not cancel."""
        predict = Population._log_probabilities if logs else Population._probabilities
        own, counts = predict(self._alone, block), np.linspace(0.6, 1, len(self.rivals)) ** 2.5
        gaps = total(count * (predict(rival, block) - own) for count, rival in zip(counts, self.rivals, strict=True))
        return block.alternative_totals(np.where(np.abs(gaps) > _SAME, gaps, 0) * slot_weights)

    def _log_changes(self, block: Block, root: Array) -> tuple[Array, Array]:
        """Probabilities (J, n), and the changes in their logs along the columns of ``root``, (D, J, n)."""
        if not self.is_mixture:
            response = self.kernel.response(block, self.vectors)
            directions = root if self.jacobian is None else self.jacobian[0] @ root
            return response.probabilities[0], response.log_derivatives(directions.T)[0]
        assert self.jacobian is not None
        size, moved_by = self.vectors.shape[1], [np.flatnonzero(row) for row in np.abs(self.jacobian).sum(axis=0)]
        probabilities, changes = np.zeros(block.shape), np.zeros((self.n_params, *block.shape))
        for run, response, weights, gradients in self.runs(block, copies=size // 4):
            shares, logs = response.probabilities * weights[:, None, :], response.log_derivatives(np.eye(size))
            probabilities += shares.sum(axis=0)
            # Few parameters move any one coefficient.
            for coefficient, params in enumerate(moved_by):
                changes[params] += np.tensordot(
                    self.jacobian[run, coefficient][:, params], logs[:, coefficient] * shares, (0, 0)
                )
            if gradients is not None:
                changes += np.einsum("rpn,rjn->pjn", gradients, shares)
        return probabilities, np.tensordot(root, changes / np.maximum(probabilities, _TINY), (0, 0))

    def log_odds(self, block: Block, root: Array) -> tuple[Array, Array]:
        """Each slot's log-odds and their standard error, (J, n), under the covariance ``root @ root.T``."""
        if self.rivals:
            odds, errors = np.where(np.isnan(self.probabilities(block)), np.nan, self._alone.log_odds(block, root))
            return odds, errors
        probabilities, logs = self._log_changes(block, root)
        # Near one, a probability and its change are known accurately only through those of the other slots.
        likely = probabilities > 0.5
        others = probabilities * ~likely
        of_others = np.einsum("djn,jn->dn", logs, others / np.maximum(others.sum(axis=0), _TINY))
        rest = np.where(likely, others.sum(axis=0), 1 - probabilities)
        variances = np.where(likely, np.einsum("dn,dn->n", of_others, of_others), np.einsum("djn,djn->jn", logs, logs))
        return np.log(probabilities) - np.log(rest), np.sqrt(variances) / np.where(likely, probabilities, rest)

    def logsums(self, block: Block) -> Array:
        """The expected maximum utility, (n,)."""
        return self.determined(lambda population: population._logsums(block))

    def _logsums(self, block: Block) -> Array:
        return total(self._average(response.logsum, weights) for _, response, weights, _ in self.runs(block))

    def surplus(self, block: Block, case_weights: Array, price: Array) -> tuple[tuple[Array, Array], int]:
        """``sum_n c logsum / -(price' b)``, (1,), with its Jacobian (1, P); and how often the divisor is not positive.

        ``price`` is each case's slope, (K, n).
        """
        if self.for_ratios:
            return self.for_ratios(np.flatnonzero(price.any(axis=1))).surplus(block, case_weights, price)
        parts, open_cases = [], self.open_cases(block) if self.rivals else None
        for run, response, weights, gradients in self.runs(block):
            marginal_utility = -self.vectors[run] @ price
            wrong_sign = ~(marginal_utility > 0)
            money = 1 / np.where(wrong_sign, np.nan, marginal_utility)
            scaled = money * weights * case_weights
            logsum, logsum_gradient = response.welfare()
            values = logsum * scaled
            derivatives = (logsum_gradient @ scaled[:, :, None])[:, :, 0] + (values * money) @ price.T
            jacobian = self.chained(run, derivatives[:, None, :])
            if gradients is not None:
                jacobian += np.einsum("rpn,rn->p", gradients, values)
            if open_cases is not None:
                jacobian += self.tracer * values[:, open_cases].sum()
            parts.append(((values.sum().reshape(1), jacobian), np.count_nonzero(wrong_sign)))
        return total(parts)
