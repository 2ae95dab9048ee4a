"""From utilities to probabilities."""

import numpy as np

from logitchoice._lazy import lazy
from logitchoice._typing import Array

NEVER = -1e4  # a utility whose probability is exactly zero, and whose products stay finite

_MODERATE = 40.0  # Up to this gap in utility, a log-probability is good to 1e-14 from any origin.


class Softmax:
    """The logit of (..., J, n) utilities, which it overwrites. Each attribute costs nothing until it is read."""

    def __init__(self, utilities: Array) -> None:
        first = utilities[..., :1, :]
        # Measured from the first slot, that slot's odds are one. This halves the exponentials of a binary logit.
        if utilities.max() - first.min() < _MODERATE:
            self._origin = first.copy()
            n_known = 1
        else:
            self._origin = utilities.max(axis=-2, keepdims=True)
            n_known = 0
        utilities -= self._origin
        self._utilities = utilities
        self._odds = np.empty(utilities.shape)
        self._odds[..., :n_known, :] = 1
        np.exp(utilities[..., n_known:, :], out=self._odds[..., n_known:, :])
        self._total = self._odds.sum(axis=-2, keepdims=True)

    @lazy
    def _log_total(self) -> Array:
        return np.log(self._total)

    @lazy
    def probabilities(self) -> Array:
        return np.divide(self._odds, self._total, out=self._odds)

    @lazy
    def log_probabilities(self) -> Array:
        return np.subtract(self._utilities, self._log_total, out=self._utilities)

    @lazy
    def logsum(self) -> Array:
        """(..., n)."""
        return (self._origin + self._log_total)[..., 0, :]
