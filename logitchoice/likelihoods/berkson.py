"""Berkson's generalised least squares on log share ratios, written as a kernel with a quadratic objective.

Weighting the ratios by the inverse of their multinomial covariance is the same as taking the variance of
``ln share - v`` under the observed shares, which needs no base alternative.
"""

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.logit import LogitKernel


def _gaps(block: Block, params: Array) -> tuple[Array, Array]:
    """The observed shares, and ``ln share - v`` less its mean under them. Both are (J, n)."""
    shares = block.outcome / block.trials
    gaps = np.log(shares) - block.utilities(params)
    return shares, gaps - (gaps * shares).sum(axis=0)


class BerksonKernel(LogitKernel):
    """The logit's probabilities, with least squares in place of its likelihood."""

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        shares, gaps = _gaps(block, params)
        centred = block.centred(shares)
        weighted_gaps = gaps * shares * block.choice_weights
        value = -0.5 * float(np.vdot(weighted_gaps, gaps))
        return Evaluation(value, centred.total(weighted_gaps), centred.covariance(shares))

    def loglikes(self, block: Block, params: Array) -> Array:
        gaps = _gaps(block, params)[1]
        gaps **= 2
        return -0.5 * (block.outcome * gaps).sum(axis=0)

    def scores(self, block: Block, params: Array) -> Array:
        return block.case_matrix(block.outcome * _gaps(block, params)[1])
