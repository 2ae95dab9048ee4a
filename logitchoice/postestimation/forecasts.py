"""Predictions and simulated outcomes for the user's data, in memory or on Dask, at a fit or at any parameters."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from logitchoice._typing import Array, DaskFrame, Data, Labelled, Seed, Values
from logitchoice.data.dataset import Dataset
from logitchoice.data.distributed import DaskSource, map_cases
from logitchoice.data.sample import Sample, new_sample
from logitchoice.data.sources import is_dask
from logitchoice.fitting.problem import Problem
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.postestimation import prediction


def _on_dask(dataset: Dataset, population: Population, data: Data, which: str) -> DaskFrame:
    # The workers are sent the design, and not the estimation data.
    encode = partial(new_sample, dataset.design, closed=dataset.closed)
    is_long = dataset.design.roles.long

    def of_partition(frame: pd.DataFrame) -> Labelled:
        values = prediction.predict(encode(frame), population, which)
        return values.rename(prediction.meaning(which)) if is_long else values

    return map_cases(data, dataset.design, of_partition)


def predict(
    dataset: Dataset, population: Population, data: Data | None, which: str, columns: Mapping[str, Values]
) -> Labelled:
    if data is None and isinstance(dataset.source, DaskSource):
        data = dataset.source.data
    if data is None or not is_dask(data):
        return prediction.predict(dataset.prediction_sample(data, columns), population, which)
    if columns:
        raise TypeError("With a Dask DataFrame, predict takes no further arrays.")
    return _on_dask(dataset, population, data, which)


def _cases_to_draw(problem: Problem, data: Data | None) -> Sample:
    if problem.design.grouped:
        return problem.data.grouped_sample(data)
    return problem.data.prediction_sample(data, whole_units=problem.heterogeneity.varies)


def simulate(
    problem: Problem, params: Array, data: Data | None, seed: Seed, doubts: Population | None = None
) -> Labelled:
    """A new outcome. It is missing in the cases whose probabilities the population ``doubts`` leaves undetermined."""
    rng = np.random.default_rng(seed)
    sample = _cases_to_draw(problem, data)
    drawn = problem.heterogeneity.simulator(params, sample, rng)

    def log_probabilities(block: Block) -> Array:
        if doubts is None:
            return drawn(block)
        return np.where(doubts.open_cases(block), np.nan, drawn(block))

    return prediction.simulate(problem.design, sample, log_probabilities, rng)
