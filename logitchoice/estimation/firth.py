"""Firth's penalty, half the log-determinant of the information, for every model on the logit kernel."""

from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.layout import Layout
from logitchoice.estimation.newton import inverse_root
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.logit import LogitKernel, LogitResponse
from logitchoice.parallel import total
from logitchoice.partitions import Blocks


def _penalty_score(coefs: Array, root: Array, block: Block) -> Array:
    response = LogitResponse(block, coefs[None])
    probabilities, spread = response.probabilities[0], response.log_derivatives(root.T)[0]
    leverage = np.einsum("djn,djn->jn", spread, spread) * probabilities * block.mass
    return block.centred(probabilities).total(leverage - probabilities * leverage.sum(axis=0)) / 2


def penalty(information: Array) -> float:
    return float(np.linalg.slogdet(information)[1]) / 2


def penalised(blocks: Blocks, layout: Layout, free_params: Array) -> Evaluation:
    """The penalised value and score. The information is the unpenalised one, so the steps are Fisher's scoring."""
    coefs = layout.full(free_params)
    value, score, information = layout.restrict(blocks.sum(partial(LogitKernel().evaluate, params=coefs)))
    root = np.zeros((len(coefs), len(score)))
    root[layout.free] = inverse_root(information)
    if not np.isfinite(root).all():
        return Evaluation(-np.inf, score, information)
    slopes = blocks.sum(
        lambda block: total(_penalty_score(coefs, root, piece) for piece in block.pieces(len(score) // 4))
    )
    score = score + slopes[layout.free]
    return Evaluation(value + penalty(information), score, information)
