"""Hypotheses about ratios, restated on the scale of their intervals, so that a test and an interval never disagree."""

from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.postestimation.inference import Hypotheses


@dataclass(frozen=True)
class Restating:
    """A second set of estimates, in which some hypotheses about the first are linear too."""

    estimates: Array
    root: Array

    def row(self, weights: Array, value: float) -> tuple[Array, float] | None:
        """One hypothesis as weights on these estimates and a value, or None if it is not linear in them."""
        raise NotImplementedError

    def __call__(self, stated: Hypotheses) -> Hypotheses:
        """The hypotheses, on the stated estimates followed by these."""
        first = len(stated.estimates)
        matrix = np.hstack([stated.matrix, np.zeros((len(stated.matrix), len(self.estimates)))])
        values = stated.values.copy()
        for number, (weights, value) in enumerate(zip(stated.matrix, stated.values, strict=True)):
            if restated := self.row(weights, value):
                matrix[number, :first] = 0
                matrix[number, first:], values[number] = restated
        estimates = np.concatenate([stated.estimates, self.estimates])
        return Hypotheses.of(matrix, values, estimates, np.vstack([stated.root, self.root]))


class InLogs(Restating):
    """The estimates are the logarithms of the ratios."""

    def row(self, weights: Array, value: float) -> tuple[Array, float] | None:
        used = weights[weights != 0]
        if len(used) == 1 and value / used[0] > 0:  # a r = c
            return np.sign(weights), np.sign(used[0]) * np.log(value / used[0])
        if len(used) == 2 and value == 0 and used[0] * used[1] < 0:  # a r = b s
            return np.sign(weights), np.log(-used.min() / used.max())
        return None


class AsNumerators(Restating):
    """Fieller's: the estimates are the numerators, then the denominators. A ratio is r where top - r bottom is zero."""

    def row(self, weights: Array, value: float) -> tuple[Array, float] | None:
        bottom, of_bottom = np.split(self.estimates, 2)[1], np.split(self.root, 2)[1]
        used = np.flatnonzero(weights)
        if not len(used) or (bottom[used] != bottom[used[0]]).any() or (of_bottom[used] != of_bottom[used[0]]).any():
            return None
        on_bottom = -value * (np.arange(len(weights)) == used[0])
        return np.sign(bottom[used[0]]) * np.concatenate([weights, on_bottom]), 0.0
