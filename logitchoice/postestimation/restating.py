"""Hypotheses about ratios, restated on the scale of their intervals, so that a test and an interval never disagree."""

from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation.inference import Hypotheses
from logitchoice.postestimation.ratios import PenalisedRatios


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
            restated = self.row(weights, value)
            if restated is None:
                continue
            new_weights, new_value = restated
            matrix[number, :first] = 0
            matrix[number, first:] = new_weights
            values[number] = new_value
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


@dataclass(frozen=True)
class InProfile(InLogs):
    """The logarithms are coefficients, which the penalised likelihood ratio tests."""

    ratios: PenalisedRatios
    selection: Array  # from the fit's parameters to those coefficients

    def _on_parameters(self, tested: Hypotheses) -> tuple[Array, Array]:
        """The matrix and the values of hypotheses that have all been restated in logs."""
        on_ratios, on_logs = np.split(tested.matrix, 2, axis=1)
        if on_ratios.any():
            raise LogitChoiceError(
                "After Firth's penalty an odds ratio is tested against a positive number or a multiple of another, "
                "as in 'a = 1' or 'a = 2 * b'. Where data are ample, delta_method gives Wald's test of anything else."
            )
        return on_logs @ self.selection, tested.values

    def signed_roots(self, tested: Hypotheses) -> Array:
        return self.ratios.signed_roots(*self._on_parameters(tested))

    def joint(self, tested: Hypotheses, wald: float) -> float:
        return self.ratios.joint(*self._on_parameters(tested), wald)

    def limits(self, tested: Hypotheses, alpha: float) -> Array:
        return self.ratios.limits(self._on_parameters(tested)[0], alpha)

    def interval(self, alpha: float) -> tuple[Array, Array]:
        with np.errstate(over="ignore"):
            lower, upper = np.exp(self.ratios.limits(self.selection, alpha)).T
        return lower, upper


class AsNumerators(Restating):
    """Fieller's: the estimates are the numerators, then the denominators. A ratio is r where top - r bottom is zero."""

    def row(self, weights: Array, value: float) -> tuple[Array, float] | None:
        _, bottom = np.split(self.estimates, 2)
        _, bottom_root = np.split(self.root, 2)
        used = np.flatnonzero(weights)
        if not len(used):
            return None
        # A combination of ratios is itself one only if they share a denominator.
        first = used[0]
        if (bottom[used] != bottom[first]).any() or (bottom_root[used] != bottom_root[first]).any():
            return None
        on_bottom = -value * (np.arange(len(weights)) == first)
        return np.sign(bottom[first]) * np.concatenate([weights, on_bottom]), 0.0
