"""Plain logit in willingness-to-pay space: the logit kernel, through the chain rule."""

from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.mixing import Mixing


@dataclass(frozen=True)
class ScaledKernel:
    """See `Kernel`. The mixing has a price and no random dimension."""

    mixing: Mixing

    def _chain(self, params: Array) -> tuple[Array, Array]:
        coefs, jacobian = self.mixing.coefficient_jacobian(params, np.empty((0, 1)))
        return coefs[0], jacobian[0]

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        coefs, jacobian = self._chain(params)
        value, score, information = LogitKernel().evaluate(block, coefs)
        scale = np.arange(len(params)) == self.mixing.price
        cross = np.outer(scale, score * ~scale)
        return Evaluation(value, score @ jacobian, jacobian.T @ information @ jacobian - cross - cross.T)

    def loglikes(self, block: Block, params: Array) -> Array:
        return LogitKernel().loglikes(block, self._chain(params)[0])

    def scores(self, block: Block, params: Array) -> Array:
        coefs, jacobian = self._chain(params)
        return jacobian.T @ LogitKernel().scores(block, coefs)
