"""Predictions and simulated outcomes for the user's data, in memory or on Dask, at a fit or at any parameters."""

from collections.abc import Mapping
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from logitchoice._typing import Array, DaskFrame, Data, Labelled, Seed, Values
from logitchoice.data.dataset import Dataset
from logitchoice.data.distributed import DaskSource, map_cases
from logitchoice.data.sample import Sample, new_sample, with_group_sizes
from logitchoice.data.sources import is_dask
from logitchoice.exceptions import DataError, NotApplicableError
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


class Distribution(Protocol):
    """One of SciPy's frozen distributions."""

    def rvs(self, size: int | None = None, random_state: Seed = None) -> Array: ...


def distribution(dataset: Dataset, population: Population, data: Data | None, offset: Values | None) -> Distribution:
    """That of a binary outcome in each row of the data, or else in each row that the fit used."""
    from scipy import stats

    design = dataset.design
    if not design.roles.outcome.is_binary:
        raise NotApplicableError("get_distribution is for Logit. For other models use predict, or simulate to draw.")
    if data is None and offset is None:
        sample, rows = dataset.sample, np.sort(dataset.sample.rows)
    else:
        sample = dataset.prediction_sample(data, {} if offset is None else {"offset": offset})
        rows = np.arange(len(sample.index))
        if design.grouped:
            sample = with_group_sizes(design, sample, dataset.frame_of(sample.table.frame if data is None else data))
    probabilities = prediction.row_values(sample, population.probabilities)[-1, rows]
    if not design.grouped:
        return stats.bernoulli(probabilities)
    trials = prediction.row_values(sample, lambda block: np.asarray(block.trials)[None])[0, rows]
    if (np.abs(trials - np.rint(trials)) > 1e-6).any():
        raise DataError("get_distribution needs groups of whole sizes. For the mean alone, use predict.")
    return stats.binom(np.rint(trials) if np.isnan(trials).any() else np.rint(trials).astype(np.int64), probabilities)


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
