"""Where the estimation data live: in this process, or on a Dask cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.learning import Census, Learned, encoded, learn
from logitchoice.data.sample import Sample
from logitchoice.data.specification import Roles, Specification
from logitchoice.data.strata import strata_table, tally
from logitchoice.exceptions import DataError
from logitchoice.formula.columns import Column, read_column
from logitchoice.formula.frames import aligned, require_columns
from logitchoice.partitions import InMemory, Partitions

CaseLabels = Callable[[Sample], tuple[Array, pd.Index]]  # a sample to its cases' codes, and the labels of the codes


class Source(Protocol):
    """The user's table, from which further columns can be read after the model is built."""

    def learn(self, specification: Specification, ranked: bool) -> Learned:
        """See `learning.learn`. With ``ranked``, each sample will know how many units have lower ids than its own."""

    def encoded(self, learned: Learned) -> Partitions:
        """See `learning.encoded`."""

    def with_labels(
        self, design: Design, census: Census, samples: Partitions, wanted: Mapping[str, Any]
    ) -> tuple[Partitions, dict[str, CaseLabels]]:
        """Samples from which each of the wanted columns can be read for each case, and how to read it."""

    def strata(self, roles: Roles, samples: Partitions, design: Mapping[str, Any]) -> pd.DataFrame:
        """See `strata.strata_table`. ``design`` has what the user gave for ``groups``, ``strata`` and ``fpc``."""


def is_dask(data: object) -> bool:
    return hasattr(type(data), "__dask_graph__")


@dataclass(frozen=True)
class LocalSource:
    """A frame, and the rows of it that ``subset`` picked."""

    frame: pd.DataFrame
    rows: Array | None = None
    is_whole: bool = True  # False in a pickle that left out the rows beyond a subset

    def learn(self, specification: Specification, ranked: bool) -> Learned:
        frame = self.frame if self.rows is None else self.frame.iloc[self.rows]
        return learn(specification, InMemory(frame))

    def encoded(self, learned: Learned) -> Partitions:
        return encoded(learned)

    def _whole_column(self, what: str, values: Any) -> Column | None:
        """A column for every row of the frame; None if the values do not cover it."""
        if np.ndim(values) == 0:
            require_columns(self.frame, [values], f" ({what} names it.)")
            return read_column(self.frame[values], values)
        if np.ndim(values) > 1:
            raise DataError(f"{what} must be one column. Only groups can have two, and no more.")
        if len(values) == len(self.frame) or (isinstance(values, pd.Series) and len(values) > len(self.frame)):
            return read_column(pd.Series(aligned(values, self.frame, what)), what)
        return None

    def _column(self, what: str, values: Any, sample: Sample) -> Column:
        """A column for the sample's rows, from a name or from values for the frame, the subset or the cases."""
        whole = self._whole_column(what, values)
        if whole is not None:
            return whole.take(self.rows)
        if len(values) == len(sample.index):
            return read_column(pd.Series(aligned(values, sample.table.frame, what)), what)
        # One value for each case that was used: unambiguous only where the cases come in order.
        if len(values) == len(sample.first) and (np.diff(sample.first) > 0).all():
            return _column_of_cases(what, values, sample)
        raise DataError(
            f"{what} must name a column, or give one value for each of the {len(self.frame):,} rows. Only groups can "
            "have two columns, and no more."
        )

    def _design_column(self, what: str, values: Any, sample: Sample) -> Column:
        """A column of a survey design, which covers the rows that the fit leaves out too."""
        if self.rows is None and not sample.dropped:
            return self._column(what, values, sample)
        whole = self._whole_column(what, values)
        if whole is None:
            raise DataError(
                f"A survey design includes the rows that the fit leaves out, so {what} must name a column, or give "
                f"one value for each of the {len(self.frame):,} rows."
            )
        return whole

    def strata(self, roles: Roles, samples: Partitions, design: Mapping[str, Any]) -> pd.DataFrame:
        if not self.is_whole:
            raise DataError(
                "A survey design includes the rows beyond subset=, which this pickle does not hold. Build the model "
                "again; or give the design before pickling, and the results will keep it."
            )
        (sample,) = samples.gather(lambda piece: piece)
        columns = {key: self._design_column(f"cov_kwds[{key!r}]", values, sample) for key, values in design.items()}
        return strata_table([tally(self.frame, roles, columns)])

    def with_labels(
        self, design: Design, census: Census, samples: Partitions, wanted: Mapping[str, Any]
    ) -> tuple[Partitions, dict[str, CaseLabels]]:
        (sample,) = samples.gather(lambda piece: piece)
        found = {what: sample.case_labels(self._column(what, values, sample), what) for what, values in wanted.items()}
        return samples, {what: partial(_constant, labels) for what, labels in found.items()}


def _column_of_cases(what: str, values: ArrayLike, sample: Sample) -> Column:
    """A value for each case, repeated on its rows. It is missing on the rows that are not used."""
    if not sample.roles.long:
        values = aligned(values, sample.table.frame.iloc[sample.first], what)
    case_of_row = np.full(len(sample.index), -1)
    case_of_row[sample.rows] = np.repeat(np.arange(len(sample.first)), sample.sizes)
    column = read_column(pd.Series(values), what).take(case_of_row)
    missing = case_of_row < 0
    if column.missing is not None:
        missing |= column.missing
    return replace(column, missing=missing)


def _constant(labels: tuple[Array, pd.Index], _: Sample) -> tuple[Array, pd.Index]:
    return labels
