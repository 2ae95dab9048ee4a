"""How a likelihood with random coefficients is integrated, and on how many draws."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array
from logitchoice.estimation.search import Likelihood
from logitchoice.likelihoods.draws import Draws
from logitchoice.likelihoods.kernel import Evaluation
from logitchoice.likelihoods.mixed import MixedKernel, Noise
from logitchoice.likelihoods.mixing import Mixing, RandomChoices
from logitchoice.partitions import Blocks

MOST_AUTO_DRAWS = 16_384
_FIRST_AUTO_DRAWS = (128, 512)
_PILOT_FROM = 1024
_CHEAP_VALUE = 6_000_000  # choices times draws, in a pass for the log-likelihood alone
_DEAR_VALUE = 50_000_000
_CHEAP_TARGET = 0.1  # its error, while more draws are cheap
_DEAR_TARGET = 0.25


@dataclass(frozen=True)
class Integration:
    """How to integrate: everything but the number of draws."""

    choices: RandomChoices
    panels: Blocks  # of `Placed`
    kind: str
    seed: int

    @property
    def mixing(self) -> Mixing:
        return self.choices.mixing

    @property
    def is_adaptive(self) -> bool:
        return self.kind == "adaptive"

    def kernel(self, count: int) -> MixedKernel:
        return MixedKernel(self.choices, Draws(self.kind, count, self.mixing.dimensions, self.seed))

    def likelihood(self, params: Array, count: int, previous: Likelihood | None = None) -> Likelihood:
        """The likelihood, with adaptive nodes placed for these parameters. Those of a previous one are a start."""
        kernel = self.kernel(count)
        if not self.is_adaptive:
            return Likelihood(kernel, self.panels)
        pilot = count // 8 if count >= _PILOT_FROM else 0
        panels = previous.blocks if previous else self.panels
        return Likelihood(kernel, panels.transform(partial(kernel.recentred, params=params, pilot=pilot)))


def measure(likelihood: Likelihood, params: Array, order: int) -> tuple[Evaluation, Noise]:
    """A simulated likelihood, and its simulation error."""
    assert isinstance(likelihood.kernel, MixedKernel)
    return likelihood.blocks.sum(partial(likelihood.kernel.measure, params=params, order=order))


def difficulty(mixing: Mixing) -> int:
    """How many times the usual draws to begin with. In many dimensions, a few draws would only fit their own noise."""
    return 2 ** min(mixing.dimensions // 8, 2)


def first_draws(mixing: Mixing, affordable: float) -> int:
    """How many draws to begin with. On little data, more than the target needs cost next to nothing."""
    count = int(np.clip(2 ** np.floor(np.log2(affordable)), *_FIRST_AUTO_DRAWS)) * difficulty(mixing)
    # The noise of other tastes comes from a few people, and is easily missed.
    if not (mixing.is_normal and mixing.is_linear):
        count *= 4
    return min(count, MOST_AUTO_DRAWS)


def more_draws(count: int, excess: float) -> int:
    """Draws to cut an error by this factor. It falls a little faster than their square root."""
    doublings = int(np.clip(np.ceil(np.log2(excess) / 0.65), 1, 3))
    return min(count * 2**doublings, MOST_AUTO_DRAWS)


def is_at_cap(count: int) -> bool:
    return count >= MOST_AUTO_DRAWS


class Value(NamedTuple):
    """A simulated log-likelihood, and how it was found."""

    likelihood: Likelihood
    draws: int
    value: float
    error: float


def value_on(integration: Integration, params: Array, anchor: Array, count: int) -> Value:
    """The log-likelihood on ``count`` draws, with any adaptive nodes placed at the anchor."""
    likelihood = integration.likelihood(anchor, count)
    evaluation, noise = measure(likelihood, params, 0)
    return Value(likelihood, count, evaluation.value, noise.of_value)


def precise_value(integration: Integration, params: Array, anchor: Array, choices: float) -> Value:
    """The same on enough draws. Their number follows from the model and the parameters alone, never from a fit."""
    first = count = first_draws(integration.mixing, _CHEAP_VALUE / choices)
    while True:
        found = value_on(integration, params, anchor, count)
        target = _DEAR_TARGET if 4 * count * choices > _CHEAP_VALUE else _CHEAP_TARGET
        is_too_dear = count >= 8 * first and count * choices > _DEAR_VALUE
        if is_at_cap(count) or is_too_dear or not found.error > target:
            return found
        count = more_draws(count, found.error / target)
