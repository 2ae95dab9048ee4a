"""What a person's past choices say about their next ones."""

from collections.abc import Mapping

import numpy as np

from logitchoice._typing import Array, Data, Labelled, Values
from logitchoice.data.sample import Sample
from logitchoice.likelihoods.block import Block
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.people import People, known_units
from logitchoice.postestimation.posteriors import Predictor
from logitchoice.postestimation.prediction import best, choices, labelled, meaning, row_values


def _conditional_values(fit: Fit, sample: Sample, utility: bool) -> Array:
    """Probabilities, or utilities, for each input row, averaged over its person's posterior."""
    units = known_units(fit, sample, allow_strangers=True)

    def predicted(population: Predictor, block: Block) -> Array:
        return population.utilities(block) if utility else population.probabilities(block)

    def of_cohort(population: Predictor, blocks: list[Block]) -> list[tuple[Array, Array]]:
        return [(block.rows, predicted(population, block)) for block in blocks]

    # People with no history get the population's values.
    strangers = [block.take(units[block.cases] < 0) for block in sample.blocks if (units[block.cases] < 0).any()]
    unavailable = np.nan if utility else 0.0
    values = row_values(sample.with_blocks(strangers), lambda block: predicted(fit.population, block), unavailable)
    for found in People.of(fit, sample, units).map(of_cohort):
        for rows, own in found:
            values[rows] = own
    return values


def predict(fit: Fit, data: Data | None, which: str, columns: Mapping[str, Values]) -> Labelled:
    """Predictions that are conditional on each person's choices in the estimation data."""
    which = meaning(which)
    sample = fit.data.prediction_sample(data, columns)
    values = _conditional_values(fit, sample, utility=which == "utility")
    if which == "variance":
        values = values * (1 - values)
    if which != "choice":
        return labelled(sample, values)
    return choices(sample, row_values(sample, lambda block: best(values[block.rows]), 0.0))
