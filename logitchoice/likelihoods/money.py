"""Utility in willingness-to-pay space: ``scale * (sum of wtp * attribute - price)``.

The *tastes* are a vector in which the price's entry is that scale, and the other coefficients are in money.
"""

from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation, Kernel, first_order
from logitchoice.likelihoods.panel import Conditional, pair_runs, pairs


@dataclass(frozen=True)
class MoneyMetric:
    """The map from tastes to a vector, and the chain rule back. Entries past ``n_coefs`` are the same in both."""

    price: int
    n_coefs: int

    def per_unit_scale(self, tastes: Array) -> Array:
        """The vector's derivative in the scale: willingness to pay, and minus one for the price."""
        money = tastes.copy()
        money[self.price] = -1
        money[self.n_coefs :] = 0
        return money

    def vectors(self, tastes: Array) -> Array:
        """Both are (K, ...)."""
        vectors = self.per_unit_scale(tastes) * tastes[self.price]
        vectors[self.n_coefs :] = tastes[self.n_coefs :]
        return vectors

    def tastes(self, vector: Array) -> Array:
        """The inverse of `vectors`."""
        scale = -vector[self.price]
        tastes = vector.copy()
        tastes[: self.n_coefs] /= scale
        tastes[self.price] = scale
        return tastes

    def push_forward(self, tastes: Array, changes: Array) -> Array:
        """The (K, D, ...) changes in the vector that follow from those in the (K, ...) tastes."""
        moved = changes.copy()
        moved[self.price] = 0
        moved[: self.n_coefs] *= tastes[self.price]
        return moved + self.per_unit_scale(tastes)[:, None] * changes[self.price]

    def jacobian(self, tastes: Array) -> Array:
        """(K, K), at one set of tastes."""
        return self.push_forward(tastes, np.eye(len(tastes)))

    def pull_back(self, tastes: Array, given: Conditional, order: int, curvature: bool) -> Conditional:
        """Turn derivatives in the vector into those in the (K, n, R) tastes, in place."""
        loglike, score, information = given
        size, price = len(tastes), self.price
        money = self.per_unit_scale(tastes)
        slopes = np.ones_like(tastes)  # of each entry in its own taste
        slopes[: self.n_coefs] = tastes[price]
        if order == 2:
            entry = pairs(size)[2]
            along = np.stack([np.einsum("knr,knr->nr", information[row], money) for row in entry])
            for row, run in pair_runs(size):
                information[run] *= slopes[row] * slopes[row:]
            information[entry[price]] = along * slopes
            if curvature:
                information[entry[price, : self.n_coefs]] -= score[: self.n_coefs]
            information[entry[price, price]] = np.einsum("knr,knr->nr", along, money)
        of_scale = np.einsum("knr,knr->nr", score, money)
        score *= slopes
        score[price] = of_scale
        return Conditional(loglike, score, information)


@dataclass(frozen=True)
class MoneyMetricKernel:
    """A `Kernel` whose parameters are everyone's tastes, from one whose parameters are their vector."""

    metric: MoneyMetric
    inner: Kernel

    def evaluate(self, block: Block, params: Array, order: int = 2) -> Evaluation:
        jacobian = self.metric.jacobian(params)
        value, score, information = self.inner.evaluate(block, self.metric.vectors(params), order)
        if order == 1:
            return first_order(value, score @ jacobian)
        # The only second derivatives of the map are those of scale * wtp.
        cross = np.zeros(information.shape)
        cross[self.metric.price, : self.metric.n_coefs] = score[: self.metric.n_coefs]
        cross[self.metric.price, self.metric.price] = 0
        return Evaluation(value, score @ jacobian, jacobian.T @ information @ jacobian - cross - cross.T)

    def loglikes(self, block: Block, params: Array) -> Array:
        return self.inner.loglikes(block, self.metric.vectors(params))

    def scores(self, block: Block, params: Array) -> Array:
        return self.metric.jacobian(params).T @ self.inner.scores(block, self.metric.vectors(params))
