"""Every model's predictions in one form: a weighted average, over coefficient vectors, of a choice kernel.

Plain and nested logit have one vector, latent class models one per class, and mixed logit one per node. All that is
computed from a fit works from the methods of `Population`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import logsumexp

from logitchoice._typing import Array
from logitchoice.likelihoods.block import DOUBLES_PER_BLOCK, Block
from logitchoice.likelihoods.draws import scramble
from logitchoice.likelihoods.kernel import ChoiceKernel, Response
from logitchoice.likelihoods.odds import log_odds_and_errors
from logitchoice.likelihoods.products import row_products
from logitchoice.likelihoods.undetermined import OpenResponse, disagreement, where_agreed
from logitchoice.parallel import add, total

_TINY = np.finfo(float).tiny


Membership = Callable[[Block], tuple[Array, Array]]
Run = tuple[slice, Response, Array, Array | None]  # some vectors, their response, weights and weight gradients


def _log_terms(response: Response, weights: Array) -> Array:
    """The log of each vector's term in the mixture, (R, J, n)."""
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
        which they disagree is NaN. They have no rivals of their own.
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
        if self.jacobian is None:
            return self.vectors.shape[-1]
        return self.jacobian.shape[-1]

    def _weights_in(self, block: Block) -> tuple[Array, Array | None]:
        """The vectors' weights, (R, n) or (R, 1), and the gradients of their logs if they have any."""
        if self.membership:
            return self.membership(block)
        if self.weights is not None:
            return self.weights[:, None], None
        count = len(self.vectors)
        return np.full((count, 1), 1 / count), None

    @property
    def _alone(self) -> "Population":
        return replace(self, rivals=(), tracer=None)

    def determined(self, predict: Callable[["Population"], Array]) -> Array:
        """A prediction, with NaN wherever a rival's is different."""
        if not self.rivals:
            return predict(self)
        return where_agreed(predict(self._alone), map(predict, self.rivals))

    def open_cases(self, block: Block) -> Array:
        """(n,) flags of the cases in which some probability is undetermined."""
        return np.isnan(self.probabilities(block).sum(axis=0))

    def runs(self, block: Block, copies: int = 1) -> Iterator[Run]:
        """Cache-sized runs of the vectors."""
        slots, n = block.shape
        weights, gradients = self._weights_in(block)
        step = 1
        if self.kernel.takes_many_vectors:
            step = max(DOUBLES_PER_BLOCK // (slots * n * max(copies, 1)), 1)
        for start in range(0, len(self.vectors), step):
            run = slice(start, start + step)
            own_gradients = None if gradients is None else gradients[run]
            yield run, self.kernel.response(block, self.vectors[run]), weights[run], own_gradients

    def _average(self, values: Array, weights: Array) -> Array:
        """(R, ..., n) values, summed with (R, n) or (R, 1) weights."""
        if not self.is_mixture:
            return values[0]
        if weights.shape[1] == 1:
            return np.tensordot(weights[:, 0], values, 1)
        return np.einsum("r...n,rn->...n", values, weights)

    def chained(self, run: slice, derivatives: Array) -> Array:
        """(R, M, K) derivatives in the coefficients, summed to (M, P) in the parameters."""
        if self.jacobian is None:
            return derivatives[0]
        return np.tensordot(derivatives, self.jacobian[run], ((0, 2), (0, 1)))

    def probabilities(self, block: Block) -> Array:
        """(J, n)."""
        if self.rivals:
            return self.determined(lambda population: population.probabilities(block))
        if not self.is_mixture:
            return self.kernel.response(block, self.vectors).probabilities[0]
        return total(self._average(response.probabilities, weights) for _, response, weights, _ in self.runs(block))

    def log_probabilities(self, block: Block) -> Array:
        """(J, n), finite even where the probability underflows."""
        if self.rivals:
            return self.determined(lambda population: population.log_probabilities(block))
        if not self.is_mixture:
            return self.kernel.response(block, self.vectors).log_probabilities[0]
        by_run = (logsumexp(_log_terms(response, weights), axis=0) for _, response, weights, _ in self.runs(block))
        return reduce(np.logaddexp, by_run)

    def utilities(self, block: Block) -> Array:
        """The expected systematic utility, (J, n)."""
        if self.rivals:
            return self.determined(lambda population: population.utilities(block))
        if self.membership is None:
            # Utility is linear in the coefficients, so its mean is that of the mean vector.
            return self.kernel.utilities(block, np.average(self.vectors, axis=0, weights=self.weights))
        return self._average(self.kernel.utilities(block, self.vectors), self.membership(block)[0])

    def logsums(self, block: Block) -> Array:
        """The expected maximum utility, (n,)."""
        if self.rivals:
            return self.determined(lambda population: population.logsums(block))
        return total(self._average(response.logsum, weights) for _, response, weights, _ in self.runs(block))

    def weighted_runs(self, block: Block, slot_weights: Array, logs: bool) -> Iterator[Run]:
        """`runs`, with the (R, J, n) weight of each vector's log-probabilities in a change of `shares`."""
        log_mixture = None
        if logs and self.is_mixture:
            log_mixture = self._alone.log_probabilities(block)
        open_cases = self.open_cases(block) if self.rivals else None

        for run, response, weights, gradients in self.runs(block, copies=2):
            if open_cases is not None and open_cases.any():
                assert self.jacobian is not None
                response = OpenResponse(response, block, open_cases, self.jacobian[run] @ self.tracer)
            if not logs:
                amounts = response.probabilities * (slot_weights * weights[:, None, :])
            elif log_mixture is None:
                amounts = np.broadcast_to(slot_weights, (1, *block.shape))
            else:
                # The posterior probability of each vector, were that slot chosen.
                amounts = np.exp(_log_terms(response, weights) - log_mixture) * slot_weights
            yield run, response, amounts, gradients

    def is_batched(self, logs: bool) -> bool:
        """Whether a sum of probabilities, or of their logs, is taken over the parts of `batched`."""
        return self.batches > 1 and not logs

    def dealt(self, block: Block) -> tuple[Array, Array]:
        """Each case's batch, and each batch's vectors. Nodes come as points and then their mirrors, and it has both."""
        # A hash, since every eighth case could be the same task of a questionnaire.
        batch_of = scramble(block.cases.astype(np.uint64)) % np.uint64(self.batches)
        positions = np.arange(len(self.vectors)).reshape(2, self.batches, -1)
        return batch_of, positions.swapaxes(0, 1).reshape(self.batches, -1)

    def batched(self, block: Block) -> Iterator[tuple["Population", Array]]:
        """Each batch's population and its cases."""
        assert self.jacobian is not None
        batch_of, positions = self.dealt(block)
        for batch, own in enumerate(positions):
            cases = np.flatnonzero(batch_of == batch)
            if len(cases) == 0:
                continue
            weights = None
            if self.weights is not None:
                weights = self.weights[own] / self.weights[own].sum()
            yield Population(self.kernel, self.vectors[own], self.jacobian[own], weights=weights), cases

    def shares(self, block: Block, slot_weights: Array, logs: bool = False) -> tuple[Array, Array]:
        """``sum_n c_j P_j``, or ``sum_n c_j ln P_j``, by alternative, (A,); and its Jacobian (A, P)."""
        if self.tracer is not None:
            values, jacobian = self._alone.shares(block, slot_weights, logs)
            return values, jacobian + np.outer(self._disagreement(block, slot_weights, logs), self.tracer)
        if self.is_batched(logs):
            batches = self.batched(block)
            return total(batch.shares(block.take(cases), slot_weights[..., cases], logs) for batch, cases in batches)

        sums: tuple[Array, Array] | None = None
        for run, response, amounts, gradients in self.weighted_runs(block, slot_weights, logs):
            # The parameters move the vectors, and with classes their weights too.
            jacobian = self.chained(run, response.log_jacobian(amounts))
            if gradients is not None:
                jacobian += row_products(block.by_alternative(amounts), gradients).sum(axis=0)
            sums = add(sums, (amounts.sum(axis=0), jacobian))
        assert sums is not None
        values, jacobian = sums

        # For logs, the amounts have added up to c itself.
        if logs and self.is_mixture:
            values *= self.log_probabilities(block)
        elif logs:
            values *= response.log_probabilities[0]
        return block.alternative_totals(values), jacobian

    def _disagreement(self, block: Block, slot_weights: Array, logs: bool) -> Array:
        """(A,): how far the rivals' `shares` are from these."""
        predict = Population.log_probabilities if logs else Population.probabilities
        of_rivals = (predict(rival, block) for rival in self.rivals)
        gaps = disagreement(predict(self._alone, block), of_rivals, len(self.rivals))
        return block.alternative_totals(gaps * slot_weights)

    def log_changes(self, block: Block, root: Array) -> tuple[Array, Array]:
        """Probabilities (J, n), and the changes in their logs along the columns of ``root``, (D, J, n)."""
        if not self.is_mixture:
            response = self.kernel.response(block, self.vectors)
            directions = root if self.jacobian is None else self.jacobian[0] @ root
            return response.probabilities[0], response.log_derivatives(directions.T)[0]

        assert self.jacobian is not None
        size = self.vectors.shape[1]
        # Few parameters move any one coefficient.
        moved_by = [np.flatnonzero(row) for row in np.abs(self.jacobian).sum(axis=0)]
        probabilities = np.zeros(block.shape)
        changes = np.zeros((self.n_params, *block.shape))
        for run, response, weights, gradients in self.runs(block, copies=size // 4):
            terms = response.probabilities * weights[:, None, :]
            log_derivatives = response.log_derivatives(np.eye(size))
            probabilities += terms.sum(axis=0)
            for k, params in enumerate(moved_by):
                slopes = self.jacobian[run, k][:, params]
                changes[params] += np.tensordot(slopes, log_derivatives[:, k] * terms, (0, 0))
            if gradients is not None:
                changes += np.einsum("rpn,rjn->pjn", gradients, terms)
        return probabilities, np.tensordot(root, changes / np.maximum(probabilities, _TINY), (0, 0))

    def log_odds(self, block: Block, root: Array) -> tuple[Array, Array]:
        """Each slot's log-odds and their standard error, (J, n), under the covariance ``root @ root.T``."""
        if self.rivals:
            undetermined = np.isnan(self.probabilities(block))
            odds, errors = np.where(undetermined, np.nan, self._alone.log_odds(block, root))
            return odds, errors
        return log_odds_and_errors(*self.log_changes(block, root))

    def surplus(self, block: Block, case_weights: Array, price: Array) -> tuple[tuple[Array, Array], int]:
        """``sum_n c logsum / -(price' b)``, (1,), with its Jacobian (1, P); and how often the divisor is not positive.

        ``price`` is each case's slope, (K, n).
        """
        if self.for_ratios:
            divisors = np.flatnonzero(price.any(axis=1))
            return self.for_ratios(divisors).surplus(block, case_weights, price)
        open_cases = self.open_cases(block) if self.rivals else None

        parts = []
        for run, response, weights, gradients in self.runs(block):
            marginal_utility = -self.vectors[run] @ price  # (R, n)
            wrong_sign = ~(marginal_utility > 0)
            money_per_util = 1 / np.where(wrong_sign, np.nan, marginal_utility)
            factors = money_per_util * weights * case_weights
            logsum, logsum_gradient = response.welfare()
            values = logsum * factors

            # The quotient rule, (R, K).
            of_logsum = (logsum_gradient @ factors[:, :, None])[:, :, 0]
            of_divisor = (values * money_per_util) @ price.T
            jacobian = self.chained(run, (of_logsum + of_divisor)[:, None, :])
            if gradients is not None:
                jacobian += np.einsum("rpn,rn->p", gradients, values)
            if open_cases is not None:
                jacobian += self.tracer * values[:, open_cases].sum()
            surplus = values.sum().reshape(1)
            parts.append(((surplus, jacobian), np.count_nonzero(wrong_sign)))
        return total(parts)
