"""The likelihoods that a fit is compared with: equal shares, and constants only."""

from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import log_combinations
from logitchoice.likelihoods.softmax import NEVER, Softmax
from logitchoice.partitions import Blocks


def chosen_totals(blocks: Blocks) -> Array:
    return blocks.sum(lambda block: block.alternative_totals(block.outcome * block.weights))


def _combinations(block: Block) -> float:
    if block.trials is None:
        return 0.0
    return float(block.weights @ log_combinations(block))


def _equal_shares(block: Block) -> float:
    return _combinations(block) - block.choice_weights.sum() * np.log(block.shape[0])


def equal_shares_loglike(blocks: Blocks) -> float:
    return float(blocks.sum(_equal_shares))


def _constants_only(constants: Array, block: Block) -> tuple[float, Array]:
    """The log-likelihood, and the expected count of each alternative."""
    utilities = constants[block.slot_alts]
    if block.offset is not None:
        utilities += block.offset
    logit = Softmax(utilities)
    value = np.vdot(block.outcome * block.weights, logit.log_probabilities) + _combinations(block)
    return value, block.alternative_totals(logit.probabilities * block.choice_weights)


def constants_only_loglike(blocks: Blocks) -> float:
    """Quasi-Newton from the log shares, which are the answer where all sets are full and there is no offset.

    It forms no Hessian, so thousands of alternatives cost no more than their rows.
    """
    from scipy.optimize import minimize

    chosen = chosen_totals(blocks)
    seen = chosen > 0
    scale = chosen[seen] ** -0.5  # about each constant's standard error, which makes the curvature near one

    def objective(point: Array) -> tuple[float, Array]:
        constants = np.full(len(chosen), NEVER)
        constants[seen] = np.log(chosen[seen]) + point * scale
        value, expected = blocks.sum(partial(_constants_only, constants))
        return -value, (expected - chosen)[seen] * scale

    options = {"gtol": 1e-7, "ftol": 1e-15, "maxcor": 30, "maxiter": 500}
    found = minimize(objective, np.zeros(seen.sum()), jac=True, method="L-BFGS-B", options=options)
    return -float(found.fun)
