"""The logit kernel: binary, multinomial and conditional logit, on single choices or counts."""

import numpy as np
from scipy.special import gammaln

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import ChoiceKernel, Evaluation, first_order
from logitchoice.likelihoods.panel import Conditional, Panel, pair_products, pair_runs
from logitchoice.likelihoods.products import row_products
from logitchoice.likelihoods.softmax import Softmax

_SAFE_EXPONENT = 600.0  # Sums of exponentials below this cannot overflow.


def log_combinations(block: Block) -> Array | float:
    """The multinomial coefficient of grouped cases, in logs."""
    if block.trials is None:
        return 0.0
    return gammaln(block.trials + 1) - gammaln(block.outcome + 1).sum(axis=0)


def residuals(block: Block, probabilities: Array) -> Array:
    """Observed less expected counts, (J, n)."""
    if block.trials is None:
        return block.outcome - probabilities
    return block.outcome - probabilities * block.trials


def equal_shares_information(block: Block) -> Array:
    """The information where every alternative is equally likely. It has the rank of the design within cases."""
    shares = np.full(block.shape, 1 / block.shape[0])
    return block.centred(shares).covariance(shares)


class LogitKernel(ChoiceKernel):
    """The logit rule on a linear utility, fused into one pass."""

    is_linear_logit = True
    is_log_concave = True
    takes_many_vectors = True

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        logit = Softmax(block.utilities(params))
        weighted = block.outcome * block.weights
        probabilities = logit.probabilities
        # At first order the logs would be a third of the work.
        value = np.nan if order == 1 else float(np.vdot(weighted, logit.log_probabilities))
        del logit  # Its utilities would crowd the cache.

        weighted -= probabilities * block.choice_weights  # The weighted counts become the weighted residuals.
        if order == 1:
            return first_order(value, block.total(weighted))
        if block.trials is not None:
            value += float(block.weights @ log_combinations(block))
        # A case's residuals add up to zero, so centring leaves the score as it is.
        centred = block.centred(probabilities)
        return Evaluation(value, centred.total(weighted), centred.covariance(probabilities))

    def loglikes(self, block: Block, params: Array) -> Array:
        logs = Softmax(block.utilities(params)).log_probabilities
        logs *= block.outcome
        return logs.sum(axis=0) + log_combinations(block)

    def scores(self, block: Block, params: Array) -> Array:
        return block.case_matrix(residuals(block, Softmax(block.utilities(params)).probabilities))

    def response(self, block: Block, vectors: Array) -> "LogitResponse":
        return LogitResponse(block, vectors)

    def conditional(self, panel: Panel, vectors: Array, order: int) -> Conditional:
        n, slots, tasks, size = panel.design.shape
        draws = vectors.shape[-1]
        rows = panel.design.reshape(n, -1, size)
        not_asked = np.empty(0)

        # One (n, J, T, R) array holds in turn the log-odds against the choice, the odds, and the probabilities.
        odds = (rows @ vectors.swapaxes(0, 1)).reshape(n, slots, tasks, draws)
        if panel.offset is not None:
            odds += panel.offset[..., None]
        shift: Array | float = 0.0
        if not odds.max() < _SAFE_EXPONENT:
            shift = np.maximum(odds.max(axis=1), 0)
            odds -= np.expand_dims(shift, 1)
        np.exp(odds, out=odds)
        total = odds.sum(axis=1)
        total += np.exp(-shift)  # the chosen alternative's own odds
        logsums = np.log(total)
        logsums += shift
        loglike = -logsums.sum(axis=1)
        if order == 0:
            return Conditional(loglike, not_asked, not_asked)

        # The score is minus the sum over tasks of E[d], since the chosen row is zero.
        odds *= np.reciprocal(total, out=total)[:, None]
        probabilities = odds.reshape(n, -1, draws)
        columns = np.ascontiguousarray(rows.transpose(2, 0, 1))
        score = np.empty((size, n, draws))
        np.matmul(-columns.swapaxes(0, 1), probabilities, out=score.swapaxes(0, 1))
        if order == 1:
            return Conditional(loglike, score, not_asked)

        # The information is the sum over tasks of E[d d'] - E[d] E[d]'.
        squares = pair_products(columns)
        information = np.empty((len(squares), n, draws))
        np.matmul(squares.swapaxes(0, 1), probabilities, out=information.swapaxes(0, 1))
        means = np.empty((size, n, tasks, draws))
        np.matmul(panel.design.transpose(0, 2, 3, 1), odds.swapaxes(1, 2), out=means.transpose(1, 2, 0, 3))
        for row, run in pair_runs(size):
            information[run] -= np.einsum("ntr,kntr->knr", means[row], means[row:])
        return Conditional(loglike, score, information)


class LogitResponse(Softmax):
    """Probabilities at each of R coefficient vectors, and their derivatives. See `Response`."""

    def __init__(self, block: Block, coefs: Array) -> None:
        super().__init__(block.utilities(coefs))
        self.block = block

    @lazy
    def logsum_gradient(self) -> Array:
        return self.block.case_sums(self.probabilities)

    def welfare(self) -> tuple[Array, Array]:
        return self.logsum, self.logsum_gradient

    def log_derivatives(self, directions: Array) -> Array:
        changes = self.block.predictor(directions)
        means = np.einsum("djn,rjn->rdn", changes, self.probabilities)[:, :, None, :]
        if len(means) == 1:
            return np.subtract(changes, means, out=changes[None])
        return changes - means

    def log_jacobian(self, slot_weights: Array) -> Array:
        of_logsum = self.block.crossed_sums(self.block.by_alternative(slot_weights), self.probabilities)
        return self.block.alternative_sums(slot_weights) - of_logsum

    def log_slopes(self, alt: int) -> Array:
        is_alt = self.block.slot_alts == alt
        return is_alt - self.block.at_alternative(alt, self.probabilities)[:, None, :]

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        # With m the gradient of the log-sum, ln P_j has the gradient d_j - m, and every slope has -P_alt (d_alt - m).
        block = self.block
        places, design = block.design_of(alt)
        factors = of_slopes * block.at_alternative(alt, self.probabilities)[:, None, :]
        # The terms in d_j, in d_alt, and in m.
        jacobian = block.alternative_sums(of_logs)
        jacobian[:, :, places] -= row_products(block.by_alternative(factors), design[None])
        factors -= of_logs
        jacobian += row_products(block.by_alternative(factors), self.logsum_gradient)
        return jacobian
