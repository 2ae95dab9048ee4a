"""Utility in willingness-to-pay space: ``scale * (sum of wtp * attribute - price)``.

The *tastes* are a vector in which the price's entry is that scale, and the other coefficients are in money.
"""

from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Evaluation, Kernel, first_order
from logitchoice.likelihoods.panel import Conditional, packed_entries, pair_runs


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
        price = self.price
        coefs = slice(self.n_coefs)
        # The Jacobian is diagonal but for the scale's column, which is a.
        a = self.per_unit_scale(tastes)
        slopes = np.ones_like(tastes)
        slopes[coefs] = tastes[price]

        # The information comes first, as it needs the score in the vector.
        if order == 2:
            entry = packed_entries(len(tastes))
            information_a = np.stack([np.einsum("knr,knr->nr", information[row], a) for row in entry])
            for row, run in pair_runs(len(tastes)):
                information[run] *= slopes[row] * slopes[row:]
            information[entry[price]] = information_a * slopes
            if curvature:
                # The only second derivatives of the map are those of scale * wtp.
                information[entry[price, coefs]] -= score[coefs]
            information[entry[price, price]] = np.einsum("knr,knr->nr", information_a, a)

        in_scale = np.einsum("knr,knr->nr", score, a)
        score *= slopes
        score[price] = in_scale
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
        price = self.metric.price
        coefs = slice(self.metric.n_coefs)
        cross = np.zeros(information.shape)
        cross[price, coefs] = score[coefs]
        cross[price, price] = 0
        information = jacobian.T @ information @ jacobian - cross - cross.T
        return Evaluation(value, score @ jacobian, information)

    def loglikes(self, block: Block, params: Array) -> Array:
        return self.inner.loglikes(block, self.metric.vectors(params))

    def scores(self, block: Block, params: Array) -> Array:
        in_vector = self.inner.scores(block, self.metric.vectors(params))
        return self.metric.jacobian(params).T @ in_vector
