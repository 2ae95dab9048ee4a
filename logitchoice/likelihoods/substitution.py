"""How every alternative's probability responds to a small change in each one's utility, with exact derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logitchoice._typing import Array
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.products import row_products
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
        places = self.places[alt, present]
        design = block.at_alternative(alt, self.design)[present]
        rate = block.at_alternative(alt, self.offset) + coefs[:, places] @ design
        return rate[:, None, :], places, design


def _mean_slopes(population: Population, block: Block, rates: Rates, alts: Sequence[int]) -> list[Array]:
    """For each changed alternative, the slopes of the mixture's log-probabilities, (J, n)."""
    sums = None
    for run, response, weights, _ in population.weighted_runs(block, np.ones(1), logs=True):
        slopes = (response.log_slopes(alt) * rates.of(block, alt, population.vectors[run])[0] for alt in alts)
        sums = add(sums, tuple((each * weights).sum(axis=0) for each in slopes))
    return list(sums or ())


def _over_vectors(values: Array) -> Array:
    """The sum over the first axis, without a copy where there is one vector."""
    if len(values) == 1:
        return values[0]
    return values.sum(axis=0)


def add_slopes(
    sums: tuple[Array, Array], population: Population, block: Block, rates: Rates, alts: Sequence[int], logs: bool
) -> None:
    """Add the slopes of each probability, or its log, in the attribute of each of ``alts``.

    ``sums`` are (changed, responding) and their Jacobian. They can be far larger than a block, so they are reused.
    """
    if population.is_batched(logs):
        for batch, cases in population.batched(block):
            add_slopes(sums, batch, block.take(cases), rates.take(cases), alts, logs)
        return
    block = block.dense()
    values, jacobian = sums
    mean_slopes = None
    if logs and population.is_mixture:
        mean_slopes = _mean_slopes(population, block, rates, alts)

    for run, response, run_weights, gradients in population.weighted_runs(block, block.choice_weights, logs):
        for number, alt in enumerate(alts):
            rate, places, design = rates.of(block, alt, population.vectors[run])
            weights = run_weights
            if block.alts is not None:
                is_offered = (block.alts == alt).any(axis=0)
                weights = run_weights * is_offered
            slopes = response.log_slopes(alt)
            slopes *= weights
            effects = slopes * rate
            values[alt] += block.alternative_totals(_over_vectors(effects))

            # From here on, effects are the factors of the changes in the weights' logs. For log-probabilities the
            # weights are posterior probabilities, and only the vectors' differences can move them.
            if mean_slopes is not None:
                effects -= weights * mean_slopes[number]
            elif logs:
                effects -= effects

            # The product rule: the slopes and the weights move, then the rate, then the vectors' own weights.
            derivatives = response.slope_jacobian(alt, weights * rate, effects)
            if len(places):
                derivatives[:, :, places] += row_products(block.by_alternative(slopes), design[None])
            jacobian[alt] += population.chained(run, derivatives)
            if gradients is not None:
                jacobian[alt] += row_products(block.by_alternative(effects), gradients).sum(axis=0)
