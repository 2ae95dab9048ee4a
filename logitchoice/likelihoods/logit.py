"""The logit kernel: binary, multinomial and conditional logit, on single choices or counts."""

import numpy as np
from scipy.special import gammaln

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block, row_products
from logitchoice.likelihoods.kernel import Evaluation, score_alone
from logitchoice.likelihoods.softmax import Softmax


def log_combinations(block: Block) -> Array | float:
    """The multinomial coefficient of grouped cases, in logs."""
    if block.trials is None:
        return 0.0
    return gammaln(block.trials + 1) - gammaln(block.outcome + 1).sum(axis=0)


def residuals(block: Block, probabilities: Array) -> Array:
    """Observed less expected counts, (J, n)."""
    return block.outcome - (probabilities if block.trials is None else probabilities * block.trials)


def equal_shares_information(block: Block) -> Array:
    """The information where every alternative is equally likely. It has the rank of the design within cases."""
    shares = np.full(block.shape, 1 / block.shape[0])
    return block.centred(shares).covariance(shares)


class LogitKernel:
    """See `Kernel`."""

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        logit, observed = Softmax(block.utilities(params)), block.outcome * block.weights
        probabilities = logit.probabilities
        value = np.vdot(observed, logit.log_probabilities) if order == 2 else np.nan
        del logit  # Its utilities would crowd the cache.
        observed -= probabilities * block.mass
        if order == 1:
            return score_alone(block.total(observed))
        if block.trials is not None:
            value += block.weights @ log_combinations(block)
        centred = block.centred(probabilities)
        return Evaluation(float(value), centred.total(observed), centred.covariance(probabilities))

    def loglikes(self, block: Block, params: Array) -> Array:
        logs = Softmax(block.utilities(params)).log_probabilities
        logs *= block.outcome
        return logs.sum(axis=0) + log_combinations(block)

    def scores(self, block: Block, params: Array) -> Array:
        return block.case_matrix(residuals(block, Softmax(block.utilities(params)).probabilities))


class LogitResponse(Softmax):
    """Probabilities at each of R coefficient vectors, and their derivatives. See `population.Response`."""

    def __init__(self, block: Block, coefs: Array) -> None:
        super().__init__(block.utilities(coefs))
        self.block = block

    @lazy
    def logsum_gradient(self) -> Array:
        return self.block.case_sums(self.probabilities)

    def log_derivatives(self, directions: Array) -> Array:
        changes = self.block.predictor(directions)
        means = np.einsum("djn,rjn->rdn", changes, self.probabilities)[:, :, None, :]
        return np.subtract(changes, means, out=changes[None] if len(means) == 1 else None)

    def log_jacobian(self, slot_weights: Array) -> Array:
        moved = self.block.crossed_sums(self.block.by_alternative(slot_weights), self.probabilities)
        return self.block.alternative_sums(slot_weights) - moved

    def log_slopes(self, alt: int) -> Array:
        return (self.block.slot_alts == alt) - self.block.at_alternative(alt, self.probabilities)[:, None, :]

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        # With m the gradient of the log-sum, ln P_j has the gradient d_j - m, and every slope has -P_alt (d_alt - m).
        block, (places, design) = self.block, self.block.design_of(alt)
        pulled = of_slopes * block.at_alternative(alt, self.probabilities)[:, None, :]
        jacobian = block.alternative_sums(of_logs)
        jacobian[:, :, places] -= row_products(block.by_alternative(pulled), design[None])
        pulled -= of_logs
        jacobian += row_products(block.by_alternative(pulled), self.logsum_gradient)
        return jacobian
