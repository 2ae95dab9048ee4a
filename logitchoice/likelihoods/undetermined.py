"""How predictions show that the data leave them undetermined. See the ``rivals`` of a `Population`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.kernel import Response
from logitchoice.parallel import total

_SAME = 1e-6  # in probability or utility


def where_agreed(values: Array, of_rivals: Iterable[Array]) -> Array:
    """The values, with NaN wherever a rival's are different."""
    agreed = [np.isclose(values, theirs, rtol=0, atol=_SAME) for theirs in of_rivals]
    return np.where(np.all(agreed, axis=0), values, np.nan)


def disagreement(values: Array, of_rivals: Iterable[Array], n_rivals: int) -> Array:
    """How far the rivals' values are from these. They count unequally, so that they do not cancel."""
    counts = np.linspace(0.6, 1, n_rivals) ** 2.5
    gaps = total(count * (theirs - values) for count, theirs in zip(counts, of_rivals, strict=True))
    return np.where(np.abs(gaps) > _SAME, gaps, 0)


@dataclass(frozen=True)
class OpenResponse:
    """A `Response` with undetermined cases. Their slopes are so too, however certain these vectors make the choice."""

    inner: Response
    block: Block
    open_cases: Array  # (n,)
    tracers: Array  # (R, K)

    @property
    def probabilities(self) -> Array:
        return self.inner.probabilities

    @property
    def log_probabilities(self) -> Array:
        return self.inner.log_probabilities

    @property
    def logsum(self) -> Array:
        return self.inner.logsum

    def welfare(self) -> tuple[Array, Array]:
        return self.inner.welfare()

    def log_derivatives(self, directions: Array) -> Array:
        return self.inner.log_derivatives(directions)

    def log_jacobian(self, slot_weights: Array) -> Array:
        return self.inner.log_jacobian(slot_weights)

    def log_slopes(self, alt: int) -> Array:
        return self.inner.log_slopes(alt)

    def slope_jacobian(self, alt: int, of_slopes: Array, of_logs: Array) -> Array:
        """The inner one, plus the tracer for each open case that offers the responding alternative."""
        sizes = (np.abs(of_slopes) + np.abs(of_logs)).sum(axis=1) * self.open_cases  # (R, n)
        doubt = sizes @ self.block.by_alternative(np.ones(self.block.shape)).T  # (R, A)
        return self.inner.slope_jacobian(alt, of_slopes, of_logs) + doubt[:, :, None] * self.tracers[:, None, :]
