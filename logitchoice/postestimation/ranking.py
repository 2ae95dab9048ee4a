"""Cases in order of predicted risk, with ties together; and the ROC curve, which follows from that order."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import thread_map

# Equal rows can differ in their last digits by where they lie in a block, so log-odds this close are tied.
_TIED = 1e-9


class Ranking(NamedTuple):
    """The cases from the lowest risk to the highest. A *level* is a run of them whose risks are tied."""

    order: Array  # (cases,)
    starts: Array  # (levels,): where each begins in that order
    log_odds: Array  # (levels,)

    @classmethod
    def of(cls, sample: Sample, population: Population, base: int = 0) -> "Ranking":
        """By the probability of any outcome but the base, for data with one row per case."""

        def of_block(block: Block) -> Array:
            logs = population.log_probabilities(block)
            others = np.delete(logs, base, axis=0)
            return (others[0] if len(others) == 1 else logsumexp(others, axis=0)) - logs[base]

        log_odds = sample.by_case(thread_map(of_block, sample.blocks))
        order = np.argsort(log_odds)
        log_odds = log_odds[order]
        starts = np.flatnonzero(np.diff(log_odds, prepend=-np.inf) > _TIED)
        return cls(order, starts, log_odds[starts])

    def totals(self, values: Array) -> Array:
        """A value for each case, summed by level."""
        return np.add.reduceat(values[self.order], self.starts)

    def of_cases(self, values: Array) -> Array:
        """A value for each level, given to each of its cases."""
        spread = np.empty(len(self.order), values.dtype)
        spread[self.order] = np.repeat(values, np.diff(self.starts, append=len(self.order)))
        return spread


class RocCurve(NamedTuple):
    """The rates when the event is predicted from each threshold upwards. It runs from (0, 0) to (1, 1)."""

    false_positive_rate: Array
    true_positive_rate: Array
    threshold: Array

    @property
    def area(self) -> float:
        """By trapezoids, so that a tied pair counts as half."""
        heights = (self.true_positive_rate[1:] + self.true_positive_rate[:-1]) / 2
        return float(np.diff(self.false_positive_rate) @ heights)


def roc_curve(sample: Sample, population: Population) -> RocCurve:
    """Of two outcomes, with the second as the event. A rate is NaN if its outcome never occurs."""
    ranking = Ranking.of(sample, population)

    def rate(slot: int) -> Array:
        counts = sample.by_case(block.outcome[slot] * block.weights for block in sample.blocks)
        above = np.append(0, np.cumsum(ranking.totals(counts)[::-1]))
        return above / (above[-1] or np.nan)

    return RocCurve(rate(0), rate(1), np.append(np.inf, expit(ranking.log_odds[::-1])))
