"""Where the estimation data live: in this process, or on a Dask cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.learning import Census, Learned, encoded, learn
from logitchoice.data.sample import Sample
from logitchoice.data.specification import Roles, Specification
from logitchoice.data.strata import strata_table, tally
from logitchoice.exceptions import DataError
from logitchoice.formula.columns import Column, aligned, read_column, require_columns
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


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def unit_labels(what: str, column: Column, sample: Sample) -> tuple[Array, pd.Index]:
    """A column's codes for each case, if it keeps each unit of a panel whole."""
    codes, labels = sample.case_labels(column, what)
    if sample.units is not None:
        of_unit = np.empty(sample.n_units, codes.dtype)
        of_unit[sample.units] = codes
        if (split := codes != of_unit[sample.units]).any():
            people = sample.unit_index()[np.unique(sample.units[split])].tolist()
            raise DataError(
                f"{what} splits {sample.roles.panel} {', '.join(map(str, people[:5]))} between clusters. "
                "Cluster on the panel, or on something that contains it."
            )
    return codes, labels


@dataclass(frozen=True)
class LocalSource:
    """A frame, and the rows of it that ``subset`` picked."""

    frame: pd.DataFrame
    rows: Array | None = None
    is_whole: bool = True  # False in a pickle that left out the rows beyond a subset

    def learn(self, specification: Specification, ranked: bool) -> Learned:
        return learn(specification, InMemory(self.frame if self.rows is None else self.frame.iloc[self.rows]))

    def encoded(self, learned: Learned) -> Partitions:
        return encoded(learned)

    def _whole_column(self, what: str, values: Any) -> Column | None:
        """A column for every row of the frame; None if the values do not cover it."""
        if np.ndim(values) == 0:
            require_columns(self.frame, [values], f" ({what} names it.)")
            return read_column(self.frame[values], values)
        if np.ndim(values) > 1:
            raise DataError(f"{what} must be one column: two-way clustering is not supported.")
        if len(values) == len(self.frame) or (isinstance(values, pd.Series) and len(values) > len(self.frame)):
            return read_column(pd.Series(aligned(values, self.frame, what)), what)
        return None

    def _column(self, what: str, values: Any, sample: Sample) -> Column:
        if (whole := self._whole_column(what, values)) is not None:
            return whole.take(self.rows)
        if len(values) == len(sample.index):
            return read_column(pd.Series(aligned(values, sample.table.frame, what)), what)
        # One value for each case that was used: unambiguous only where the cases come in order.
        if len(values) == len(sample.first) and (np.diff(sample.first) > 0).all():
            if not sample.roles.long:
                values = aligned(values, sample.table.frame.iloc[sample.first], what)
            case_of_row = np.full(len(sample.index), -1)
            case_of_row[sample.rows] = np.repeat(np.arange(len(sample.first)), sample.sizes)
            column = read_column(pd.Series(values), what).take(case_of_row)
            unused = case_of_row < 0
            return replace(column, missing=unused if column.missing is None else unused | column.missing)
        raise DataError(f"{what} must name a column, or give one value for each of the {len(self.frame):,} rows.")

    def _design_column(self, what: str, values: Any, sample: Sample) -> Column:
        if self.rows is None and not sample.dropped:
            return self._column(what, values, sample)
        if (whole := self._whole_column(what, values)) is None:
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
        found = {what: unit_labels(what, self._column(what, values, sample), sample) for what, values in wanted.items()}
        return samples, {what: partial(_constant, labels) for what, labels in found.items()}


def _constant(value: Any, _: Sample) -> Any:
    return value
