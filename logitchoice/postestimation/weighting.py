"""The cases that an average is over, their weights, and the shares from outside the sample that a fit was given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data, Label
from logitchoice.data.cases import MISSING
from logitchoice.data.dataset import Dataset
from logitchoice.data.sample import Sample
from logitchoice.data.sources import LocalSource
from logitchoice.data.specification import named
from logitchoice.exceptions import DataError, counted, listing, warn
from logitchoice.likelihoods.block import Block


@dataclass(frozen=True)
class Priors:
    """For each alternative, its share of the population, and that over its share of the sample."""

    shares: Sequence[float]
    factors: Sequence[float]

    def case_factors(self, sample: Sample) -> Array:
        """Each case's weight, by what it chose."""

        def of_block(block: Block) -> Array:
            shares = block.outcome / block.outcome.sum(axis=0)
            return (np.array(self.factors)[block.slot_alts] * shares).sum(axis=0)

        return sample.by_case(map(of_block, sample.blocks))


@dataclass(frozen=True)
class Calibration:
    """The shares that a fit's constants were moved to reproduce."""

    alternatives: Sequence[Label]
    shares: Sequence[float]
    on_sample: bool  # whether on the estimation data
    fitted_params: Array  # from before they were moved
    fitted_root: Array  # of the covariance of those, in the same columns as the calibrated fit's

    @property
    def description(self) -> str:
        shares = ", ".join(f"{label}: {share:.4g}" for label, share in zip(self.alternatives, self.shares, strict=True))
        return f"calibrated to the shares {shares} on {'the estimation' if self.on_sample else 'other'} data"


def _scenario_factors(dataset: Dataset, priors: Priors, sample: Sample, frame: pd.DataFrame) -> Array | None:
    """The same for a sample that was read without its outcome. Data that lack one are the population's: None."""
    if not all(name in frame.columns for factor in dataset.design.outcome for name in factor.columns):
        return None
    # A scenario may have withdrawn what was chosen, so the estimation data are asked first.
    if sample.roles.long and dataset.has_local_rows:
        known = dataset.sample.case_index().get_indexer(sample.case_index())
        if (known >= 0).all() and sample.index.isin(dataset.sample.index).all():
            return priors.case_factors(dataset.sample)[known]
    observed = dataset.new_sample(frame, outcome=True)
    if len(observed.first) != len(sample.first):
        raise DataError(
            "With priors, averages weight each case by what it chose, and some cases have no outcome. Drop them."
        )
    return priors.case_factors(observed)


def _warn_of_incomplete(sample: Sample) -> None:
    if not sample.blocks:
        raise DataError("The data have no complete case to average over.")
    counts = {"row": sample.incomplete_rows, "case": sample.dropped.get(MISSING)}
    if left_out := [counted(count, noun) for noun, count in counts.items() if count]:
        warn(f"Left out {' and '.join(left_out)} with missing values.")


def _rows_by_id(sample: Sample, rows: Array) -> Counter[tuple[object, ...]]:
    """How many of these rows each case has of each alternative."""
    ids = sample.table.frame[[*sample.roles.keys, *named(sample.roles.alt)]].iloc[rows]
    return Counter(ids.dropna().itertuples(index=False, name=None))


def _incomplete(sample: Sample) -> Counter[tuple[object, ...]]:
    left_out = np.setdiff1d(np.arange(len(sample.index)), np.concatenate([sample.rows, sample.unavailable]))
    return _rows_by_id(sample, left_out)


def require_same_gaps(after: Sample, before: Sample) -> None:
    """A row that only one side drops for a missing value would pass for an alternative that comes or goes."""
    if not (after.incomplete_rows or before.incomplete_rows):
        return
    gaps = _incomplete(after), _incomplete(before)
    for own, others, other in ((gaps[0], gaps[1], before), (gaps[1], gaps[0], after)):
        if strays := sorted((own - others).keys() & _rows_by_id(other, other.rows).keys(), key=str):
            raise DataError(
                f"Some rows have missing values in only one of the scenario and its baseline: {listing(strays)}. They "
                "would count as alternatives that are added or withdrawn. Fill them in, or drop them from both and "
                "pass baseline=."
            )


def _estimation_frame(dataset: Dataset) -> pd.DataFrame:
    """The estimation's input rows, with the columns that the model does not use too."""
    dataset.require_local_rows()
    source = dataset.source
    assert isinstance(source, LocalSource)
    return source.frame if source.rows is None else source.frame.iloc[source.rows]


def averaging_sample(
    dataset: Dataset, priors: Priors | None, data: Data | None, outcome: bool
) -> tuple[Sample, pd.DataFrame]:
    """The user's data, or else the estimation's, with their weights; and the frame behind them."""
    sample, frame = dataset.weighted_sample(data, outcome)
    if data is None:
        frame = _estimation_frame(dataset)
    else:
        _warn_of_incomplete(sample)
    if priors is None:
        return sample, frame
    has_outcome = data is None or outcome
    factors = priors.case_factors(sample) if has_outcome else _scenario_factors(dataset, priors, sample, frame)
    if factors is None:
        return sample, frame
    return sample.with_blocks([block.reweighted(factors) for block in sample.blocks]), frame
