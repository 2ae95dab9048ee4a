"""How every alternative's probability responds to a small change in each one's utility, with exact derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block, row_products
from logitchoice.likelihoods.population import Population
from logitchoice.parallel import add


@dataclass(frozen=True)
class Rates:
    """How fast each slot's utility moves with the attribute: ``offset + coefs[places[alt]] @ design``."""

    offset: Array  # (J, n)
    design: Array  # (E, J, n)
    places: Array  # (A, E); -1 where the alternative has no such coefficient

    def take(self, cases: Array) -> "Rates":
        return replace(self, offset=self.offset[:, cases], design=self.design[..., cases])

    def of(self, block: Block, alt: int, coefs: Array) -> tuple[Array, Array, Array]:
        """An alternative's rate (R, 1, n); the coefficients that it depends on; and its derivatives in them."""
        present = self.places[alt] >= 0
        places, design = self.places[alt, present], block.at_alternative(alt, self.design)[present]
        return (block.at_alternative(alt, self.offset) + coefs[:, places] @ design)[:, None, :], places, design


def _mean_slopes(population: Population, block: Block, rates: Rates, alts: Sequence[int]) -> list[Array]:
    """For each changed alternative, the slopes of the mixture's log-probabilities, (J, n)."""
    sums = None
    for run, response, weights, _ in population.weighted_runs(block, np.ones(1), logs=True):
        slopes = (response.log_slopes(alt) * rates.of(block, alt, population.vectors[run])[0] for alt in alts)
        sums = add(sums, tuple((each * weights).sum(axis=0) for each in slopes))
    return list(sums or ())


def add_slopes(
    sums: tuple[Array, Array], population: Population, block: Block, rates: Rates, alts: Sequence[int], logs: bool
) -> None:
    """Add the slopes of each probability, or its log, in the attribute of each of ``alts``.

    ``sums`` are (changed, responding) and their Jacobian. They can be far larger than a block, so they are reused.
    """
    if population.batches > 1 and not logs:
        for batch, cases in population.batched(block):
            add_slopes(sums, batch, block.take(cases), rates.take(cases), alts, logs)
        return
    block, (values, jacobian) = block.dense(), sums
    means = _mean_slopes(population, block, rates, alts) if logs and population.is_mixture else None
    for run, response, whole_weights, gradients in population.weighted_runs(block, block.mass, logs):
        for number, alt in enumerate(alts):
            rate, places, design = rates.of(block, alt, population.vectors[run])
            weights = whole_weights if block.alts is None else whole_weights * (block.alts == alt).any(axis=0)
            slopes = response.log_slopes(alt)
            slopes *= weights
            effects = slopes * rate
            values[alt] += block.alternative_totals(effects.sum(axis=0) if len(effects) > 1 else effects[0])
            if logs:
                # The weights are then posterior probabilities, and only the vectors' differences can move them.
                effects -= effects if means is None else weights * means[number]
            derivatives = response.slope_jacobian(alt, weights * rate, effects)
            if len(places):
                derivatives[:, :, places] += row_products(block.by_alternative(slopes), design[None])
            jacobian[alt] += population.chained(run, derivatives)
            if gradients is not None:
                jacobian[alt] += row_products(block.by_alternative(effects), gradients).sum(axis=0)
