"""Whether a scale is on its way to infinity.

Where the utility predicts some group's choices without fail, the likelihood rises for ever with that group's scale. It
flattens as the exponential of an exponential, so Newton's steps grow short and look like those near a maximum. The
profile likelihood tells the two apart: from a true maximum it falls on both sides.
"""

import numpy as np
from scipy.linalg import null_space

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.search import in_positions, refit
from logitchoice.estimation.solution import Solution
from logitchoice.likelihoods.block import Block
from logitchoice.pieces.heterogeneity import Heterogeneity

_VAGUE = 1.0  # a standard error of some case's log-scale, from which the profile is worth its cost
_ROUNDING = 1e-6  # in log-likelihood


def _vaguest(data: Dataset, root: Array) -> Array:
    """The (D,) root of the log-scale that has the largest standard error, from the (S, D) root of ``d``."""

    def of_block(block: Block) -> Array:
        roots = block.scale.T @ root
        return roots[np.einsum("nd,nd->n", roots, roots).argmax()]

    return max(data.blocks.map(of_block), key=lambda each: float(each @ each))


def runaway_direction(heterogeneity: Heterogeneity, data: Dataset, solution: Solution, of_scale: Array) -> Array | None:
    """A change in the parameters that moves some case's log-scale by one and loses nothing, if there is one."""
    root = _vaguest(data, solution.root[of_scale])
    if not np.linalg.norm(root) > _VAGUE:
        return None
    step = solution.root @ root / (root @ root)
    others = solution.root @ null_space(root[None])  # These leave that log-scale as it is.
    likelihood = heterogeneity.maximised(data, solution)
    height = likelihood.value(solution.params)
    for side in (step, -step):
        objective = in_positions(likelihood.evaluate, solution.params + side, others)
        profile = refit(objective, np.zeros(others.shape[1]), data.n_choices)
        if likelihood.value(solution.params + side + others @ profile.params) > height - _ROUNDING:
            return side
    return None
