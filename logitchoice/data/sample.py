"""A data set as model input, for fitting and for prediction alike."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.data.blocks import long_blocks, wide_blocks
from logitchoice.data.cases import Cases, case_ids
from logitchoice.data.design import Design
from logitchoice.data.selection import select_cases
from logitchoice.data.specification import CASE_PARTS, ROW_PARTS, Roles
from logitchoice.exceptions import DataError, counted, listing, unknown
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.factors import Factor, reads_other_rows
from logitchoice.formula.frames import require_columns
from logitchoice.formula.pointwise import is_pointwise

DEFAULT_ALT = "alt"


@dataclass(frozen=True)
class Sample:
    """One partition of a data set, or all of it. Cases are numbered in order of id."""

    blocks: list[Any]
    alternatives: tuple[Hashable, ...]
    roles: Roles
    table: Table  # every input row of the columns used
    rows: Array  # the input rows that are used, case after case
    sizes: Array  # (cases,)
    first: Array  # (cases,): the input row that speaks for each
    units: Array | None  # (cases,): the panel of each
    repeats: Array | None  # (cases,): frequency weights
    unavailable: Array  # input rows
    squares: dict[str, Array]  # by part, each design column's sum of squares
    dropped: dict[str, int]
    incomplete_rows: int = 0  # how many missing="alternative" dropped
    first_rank: int = 0  # how many units lie in earlier partitions

    @property
    def index(self) -> pd.Index:
        return self.table.frame.index

    @lazy
    def alternative_labels(self) -> pd.Index:
        return pd.Index(self.alternatives, tupleize_cols=False)

    @property
    def n_units(self) -> int:
        if self.units is None:
            return len(self.first)
        return int(self.units.max(initial=-1)) + 1

    def ids(self, cases: Array | slice = slice(None)) -> list[Hashable]:
        """How the user knows these cases."""
        return case_ids(self.table.frame, self.roles, self.first[cases])

    def case_index(self) -> pd.Index:
        """The cases' ids as an index; where there is one row per case, those rows' own labels."""
        return self._labels(self.first, self.roles.keys)

    @property
    def case_units(self) -> Array:
        """Each case's unit: its panel, or else itself."""
        if self.units is None:
            return np.arange(len(self.first))
        return self.units

    @property
    def unit_rows(self) -> Array:
        """The input row that speaks for each unit."""
        if self.units is None:
            return self.first
        _, first_cases = np.unique(self.units, return_index=True)
        return self.first[first_cases]

    def unit_index(self) -> pd.Index:
        """The units' ids as an index."""
        if self.units is None:
            return self.case_index()
        return self._labels(self.unit_rows, [self.roles.panel])

    def _labels(self, rows: Array, keys: list[Hashable]) -> pd.Index:
        if not keys:
            return self.index[rows]
        ids = self.table.frame[keys].iloc[rows]
        if len(keys) == 1:
            return pd.Index(ids[keys[0]])
        return pd.MultiIndex.from_frame(ids)

    def case_labels(self, column: Column, what: str) -> tuple[Array, pd.Index]:
        """Codes for each case, and their labels, from a column with a value for each input row."""
        column.require_exact_ids(what)
        if column.missing is not None:
            lacking = column.missing[self.first]
            if lacking.any():
                raise DataError(f"{what} is missing in {counted(lacking.sum(), 'case')}: {listing(self.ids(lacking))}.")
        if self.roles.long:
            self._require_one_per_case(column, what)
        return column.take(self.first).factorized()

    def _require_one_per_case(self, column: Column, what: str) -> None:
        differs = column.values[self.rows] != np.repeat(column.values[self.first], self.sizes)
        if column.missing is not None:
            differs &= ~column.missing[self.rows]
        if differs.any():
            split = np.unique(np.repeat(np.arange(len(self.sizes)), self.sizes)[differs])
            raise DataError(f"{what} varies within the cases {listing(self.ids(split))}. It needs one value per case.")

    @property
    def inside(self) -> Table:
        """The table at the rows used, less those of the outside option."""
        outside = self.blocks[0].structure.outside if self.blocks else None
        if outside is None:
            return self.table.take(self.rows)
        return self.table.take(np.concatenate([block.rows[block.slot_alts != outside] for block in self.blocks]))

    def by_case(self, of_blocks: Iterable[Any]) -> Array:
        """One value for each case, from each block's values for its own cases."""
        values = np.empty(len(self.first))
        for block, own in zip(self.blocks, of_blocks, strict=True):
            values[block.cases] = own
        return values

    def compacted(self) -> "Sample":
        """The same cases, as if the input had held no other rows."""
        used = np.sort(self.rows)
        blocks = [replace(block, rows=np.searchsorted(used, block.rows)) for block in self.blocks]
        rows, first = np.searchsorted(used, self.rows), np.searchsorted(used, self.first)
        none_left_out: dict[str, Any] = {"unavailable": used[:0], "dropped": {}, "incomplete_rows": 0}
        return replace(
            self, blocks=blocks, table=Table(self.table.frame.iloc[used]), rows=rows, first=first, **none_left_out
        )

    def with_blocks(self, blocks: list[Any]) -> "Sample":
        return replace(self, blocks=blocks)


def _alternatives(design: Design, cases: Cases, closed: bool) -> tuple[Hashable, ...]:
    """The model's alternatives, and any new ones in these data if the model can predict them."""
    known = set(design.alternatives)
    new = [label for label in cases.alt_labels if label not in known]
    if not new:
        return design.alternatives
    # A label may occur only in cases that were dropped.
    assert cases.alts is not None
    used = {cases.alt_labels[code] for code in np.unique(cases.alts)}
    new = [label for label in new if label in used]
    if new and design.structure.n_features:
        raise DataError(
            f"{unknown('alternative', new[0], design.alternatives)} The model has terms for particular alternatives, "
            "so it cannot predict a new one. Give it the label of the closest existing one, or fit without such terms."
        )
    if new and closed:
        raise DataError(
            f"{unknown('alternative', new[0], design.alternatives)} The model's nests, or its own choice rule, do not "
            "take new alternatives. Give it the label of the closest existing one."
        )
    return (*design.alternatives, *new)


def _weights(cases: Cases, mean_weight: float | None) -> tuple[Array, Array | None]:
    """Each case's whole weight, and its frequency weight. Sampling weights are divided by their mean."""
    sampling = cases.amounts(cases.roles.weights, "weights")
    repeats = cases.amounts(cases.roles.freq_weights, "freq_weights")
    weights = np.ones(len(cases)) if repeats is None else repeats.copy()
    if sampling is not None:
        total = sampling @ weights
        if total:
            weights *= sampling / (mean_weight or total / weights.sum())
    return weights, repeats


def _check_size(design: Design, cases: Cases) -> None:
    row_columns = sum(len(design.parts[part].columns) for part in ROW_PARTS)
    case_columns = sum(len(design.parts[part].columns) for part in CASE_PARTS)
    cells = row_columns * len(cases.rows) + case_columns * len(cases)
    limits.within(
        cells, limits.DESIGN_CELLS, "Cells of the design matrix", "Pass a Dask DataFrame, or use fewer terms."
    )


def build_sample(
    design: Design, cases: Cases, *, outcome: bool, closed: bool = False, mean_weight: float | None = None
) -> Sample:
    """Encode checked cases. With ``closed``, an alternative that the model has not seen is refused."""
    _check_size(design, cases)
    alternatives = _alternatives(design, cases, closed)
    weights, repeats = _weights(cases, mean_weight)
    if cases.roles.long:
        blocks, squares = long_blocks(design, cases, alternatives, weights)
    else:
        blocks, squares = wide_blocks(design, cases, weights, outcome)
    assert cases.unavailable is not None
    return Sample(
        blocks=blocks,
        alternatives=alternatives,
        roles=cases.roles,
        table=cases.table,
        rows=cases.rows,
        sizes=cases.sizes,
        first=cases.first,
        units=cases.units(),
        repeats=repeats,
        unavailable=cases.unavailable,
        squares=squares,
        dropped=cases.dropped,
        incomplete_rows=cases.incomplete_rows,
    )


def require_pointwise(factors: Iterable[Factor]) -> None:
    """Refuse a factor whose value in a row depends on the other rows."""
    for factor in factors:
        if not factor.pointwise:
            raise reads_other_rows(factor)


def _test_unknown_functions(design: Design, cases: Cases) -> None:
    """One that kept to its own row in the estimation data can still read others here, as to fill a rare code."""
    for factor in design.factors:
        if factor.is_opaque and not is_pointwise(factor, cases.inside):
            raise reads_other_rows(factor)


def new_sample(
    design: Design,
    frame: pd.DataFrame,
    *,
    outcome: bool = False,
    weights: bool = False,
    closed: bool = False,
    labelled: bool = False,
) -> Sample:
    """Encode data that the model was not fitted on.

    With ``labelled``, a model of unlabelled alternatives takes their labels from a column named ``alt``, if there is
    one.
    """
    if labelled and design.roles.long and design.roles.alt is None and DEFAULT_ALT in frame.columns:
        design = replace(design, roles=replace(design.roles, alt=DEFAULT_ALT))
    require_pointwise(design.factors)
    if outcome:
        # An outcome that is worked out within groups, as the best of each case, means the same on any data.
        require_pointwise(factor for factor in design.outcome if ".groupby(" not in factor.code)
    needs = design.needs(frame.columns, outcome=outcome, weights=weights)
    require_columns(frame, needs.columns, " The model was fitted with it, so new data need it too.")
    cases = select_cases(frame, needs, kept=None)
    _test_unknown_functions(design, cases)
    return build_sample(design, cases, outcome=outcome, closed=closed)


def _zero_where_missing(column: Column, name: Hashable) -> Array:
    missing = False if column.missing is None else column.missing
    return np.where(missing, 0, column.numbers(name, "group size"))


def with_group_sizes(design: Design, sample: Sample, frame: pd.DataFrame) -> Sample:
    """A sample of groups without their outcome, given the sizes that ``trials`` or their counts say they have."""
    advice = " It gives the size of each group."
    if design.roles.trials is not None:
        name = design.roles.trials
        require_columns(frame, [name], advice)
        sizes = _zero_where_missing(Table(frame).take(sample.first)[name], name)
    else:
        names = [name for factor in design.outcome for name in factor.columns]
        require_columns(frame, names, advice)
        name = names[0]
        table = Table(frame).take(sample.rows)
        columns = [responses.outcome_column(factor, table) for factor in design.outcome]
        sizes = np.asarray(sum(_zero_where_missing(column, name) for column in columns))
        if len(table):
            sizes = np.add.reduceat(sizes, np.cumsum(sample.sizes) - sample.sizes)
    sizes = responses.amounts(name, Column("number", sizes), "group size")
    return sample.with_blocks([replace(block, trials=sizes[block.cases]) for block in sample.blocks])
