"""Changing a data column and carrying the change through every term that uses it, one block at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._lazy import lazy
from logitchoice._typing import Array, Label
from logitchoice.data.blocks import inside_only
from logitchoice.data.design import Design
from logitchoice.data.sample import DEFAULT_ALT
from logitchoice.data.specification import ROW_PARTS
from logitchoice.exceptions import DataError, shown
from logitchoice.formula.columns import Column, Table, positions_of, read_column
from logitchoice.likelihoods.block import Block


class Edit(NamedTuple):
    """Some design columns of one part, and values for them. The offset is a part with no columns."""

    which: list[int]
    values: Array


Edits = dict[str, Edit]  # by part


@dataclass(frozen=True)
class OfAlternative:
    """A column in the rows of one alternative, as a key of a setting."""

    column: Label
    alternative: Label

    def __str__(self) -> str:
        return f"{self.column}:{self.alternative}"


def column_of(key: Label) -> Label:
    """The data column that a key of a setting is in."""
    return key.column if isinstance(key, OfAlternative) else key


def edits_of_cases(edits: Edits, cases: Array | slice) -> Edits:
    return {part: Edit(which, values[..., cases]) for part, (which, values) in edits.items()}


def as_in(column: Column, values: Sequence[object]) -> pd.Series:
    """Values for a column, in its order if it declares one. The terms of a file of format 1 do not remember that."""
    if column.kind == "ordered" and column.labels is not None and set(values) <= {None, *column.labels}:
        return pd.Series(pd.Categorical(values, column.labels, ordered=True))
    return pd.Series(values)


def with_value(table: Table, name: Label, value: object) -> Table:
    """The table with one value throughout a column. The terms that read it know what dtype it had at the fit."""
    single = as_in(table.whole(name), [value]) if name in table.frame.columns else pd.Series([value])
    repeated = read_column(single, name).take(np.zeros(len(table), np.intp))
    return table.replacing(name, repeated)


def with_value_in(table: Table, name: Label, value: object, rows: Array) -> Table:
    """The table with one value in the flagged rows of a column."""
    old = table[name]
    new = with_value(table, name, value)[name]
    missing = None if old.missing is None else old.missing & ~rows
    if old.labels is not None:
        labels = list(dict.fromkeys([*old.labels, value]))
        codes = np.where(rows, labels.index(value), old.values)
        column = replace(old, values=codes, labels=pd.Index(labels, tupleize_cols=False), missing=missing)
    elif new.labels is None:
        kind = old.kind if old.kind == new.kind else "number"
        column = Column(kind, np.where(rows, new.values, old.values), None, missing, old.precision, old.rounded)
    else:
        raise DataError(f"{shown(name)} holds numbers, so it cannot be set to {value!r}.")
    return table.replacing(name, column)


def span(design: Design, name: Label) -> tuple[float, float]:
    """The values beyond which a column's splines cannot be evaluated."""
    spans = [each for factor in design.factors_using(name) for each in factor.spans(name)]
    firsts, lasts = zip((-np.inf, np.inf), *spans, strict=True)
    return max(firsts), min(lasts)


def step_apart(design: Design, table: Table, name: Label, step: float = 1, start: float = 0) -> tuple[Table, Table]:
    """The data with ``start`` added to a column, and then a step. At the end of a spline, it is the last step."""
    column = table[name]
    first, last = span(design, name)
    lowest, highest = min(start, start + step), max(start, start + step)
    values = column.numbers(name, "a variable")
    if highest > 0:
        values = np.minimum(values, last - highest)
    if lowest < 0:
        values = np.maximum(values, first - lowest)
    before, after = (
        replace(column, kind="number", values=values + each, labels=None) for each in (start, start + step)
    )
    return table.replacing(name, before), table.replacing(name, after)


def encode_part(design: Design, part: str, table: Table, name: Label, outside: Array | None = None) -> Edit:
    """The columns of a part that depend on a data column, and their values."""
    encoder = design.parts[part]
    which = encoder.using(name)
    values = inside_only(lambda rows: encoder.encode(table.take(rows), which), outside)
    if not np.isfinite(values.sum()):
        is_finite = np.isfinite(values).all(axis=1)
        first = encoder.columns[which[is_finite.argmin()]].name
        raise DataError(f"{first} is infinite or undefined at the values of {shown(name)} that were asked for.")
    return Edit(which, values)


def part_slopes(design: Design, part: str, table: Table, name: Label, outside: Array | None, spread: float) -> Edit:
    """The same columns, and their derivatives in the data column. NaN where there is none."""
    encoder = design.parts[part]
    slopes = inside_only(lambda rows: encoder.slopes(table.take(rows), name, spread), outside)
    return Edit(encoder.using(name), slopes)


@dataclass(frozen=True)
class View:
    """A block beside the data that it was made from: its rows slot after slot, or one row per case."""

    design: Design
    block: Block
    table: Table

    @classmethod
    def of(cls, design: Design, block: Block, table: Table) -> "View":
        return cls(design, block, table.take(block.rows.reshape(-1)))

    @lazy
    def outside(self) -> Array | None:
        """(rows,) flags of the no-choice option."""
        outside = self.block.structure.outside
        if outside is None:
            return None
        return (self.block.slot_alts == outside).reshape(-1)

    @lazy
    def speakers(self) -> Array | None:
        """For each case, the row that its traits are read from."""
        slots, n = self.block.rows.shape
        if slots == 1:
            return None
        if self.outside is None:
            return np.arange(n)
        # Where the first slot is the outside option, the second speaks.
        return np.arange(n) + n * self.outside[:n]

    def inside(self, values: Mapping[Label, object]) -> Table:
        """The rows whose attributes count, with some columns set."""
        rows = None if self.outside is None else np.flatnonzero(~self.outside)
        return self.with_values(values).take(rows)

    def numbers(self, name: Label) -> Array:
        """A column's values, shaped as ``block.rows``, with zeros for missing. The outside option takes its case's."""
        column = self.table[name]
        values = column.numbers(name, "a variable to differentiate")
        if column.missing is not None:
            values = np.where(column.missing, 0, values)
        if self.outside is not None and self.speakers is not None:
            values = np.where(self.outside, np.tile(values[self.speakers], self.block.shape[0]), values)
        return values.reshape(self.block.rows.shape)

    def _by_part(self, table: Table, name: Label, encode: Callable[..., Edit]) -> Edits:
        """`encode_part` or `part_slopes` in each part that uses a column, shaped as the block holds that part."""
        edits: Edits = {}
        for part, encoder in self.design.parts.items():
            if name not in encoder.variables:
                continue
            if part in ROW_PARTS:
                which, values = encode(self.design, part, table, name, self.outside)
            else:
                which, values = encode(self.design, part, table.take(self.speakers), name, None)
            shape = getattr(self.block, part).shape[1:]
            edits[part] = Edit(which, values.reshape(len(which), *shape))
        return edits

    def _offset_cells(self, name: Label) -> Array | None:
        """(J, n) flags of where a column is the offset, or None if it is not one."""
        slots = [alternative for alternative, column in self.design.roles.offsets if column == name]
        if not slots:
            return None
        cells = np.zeros(self.block.shape, bool)
        if not self.design.roles.long:
            cells[[self.design.offset_slot(alternative) for alternative in slots]] = True
            return cells
        if self.outside is None:
            return ~cells
        return ~self.outside.reshape(cells.shape)

    def edits(self, table: Table, name: Label) -> Edits:
        """What changes in the block when the data become ``table``, which differs in the column ``name``."""
        edits = self._by_part(table, name, encode_part)
        cells = self._offset_cells(name)
        if cells is not None and self.block.offset is not None:
            values = table[name].numbers(name, "offset").reshape(self.block.rows.shape)
            edits["offset"] = Edit([], np.where(cells, values, self.block.offset))
        return edits

    def slopes(self, name: Label, spread: float) -> Edits:
        """The derivatives of `edits` in a numeric column."""
        slopes = self._by_part(self.table, name, partial(part_slopes, spread=spread))
        cells = self._offset_cells(name)
        if cells is not None:
            slopes["offset"] = Edit([], cells.astype(float))
        return slopes

    def becoming(self, table: Table, name: Label) -> "View":
        """The view of ``table``, with the terms in the column ``name`` computed afresh."""
        return View(self.design, edited(self.block, self.edits(table, name)), table)

    def _rows_of(self, alternative: Label) -> Array:
        """(rows,) flags. They go by label, since a new alternative's position differs between data sets."""
        codes, labels = self.table[self.design.roles.alt or DEFAULT_ALT].factorized()
        return (positions_of(labels, [alternative]) == 0)[codes]

    def with_values(self, values: Mapping[Label, object]) -> Table:
        """The table, with one value throughout each of some columns, or in one alternative's rows of them."""
        table = self.table
        for key, value in values.items():
            if not isinstance(key, OfAlternative):
                table = with_value(table, key, value)
            elif table.has(self.design.roles.alt or DEFAULT_ALT):  # A baseline may have no labels.
                table = with_value_in(table, key.column, value, self._rows_of(key.alternative))
        return table

    def at(self, values: Mapping[Label, object]) -> "View":
        """The view of `with_values`."""
        # All are set before any term is computed, since a term may be undefined where only some of them are.
        table = self.with_values(values)
        view = self
        for name in dict.fromkeys(map(column_of, values)):
            view = view.becoming(table, name)
        return view


def columns_of(block: Block, part: str, which: list[int]) -> Array:
    """Some columns of a part; or for none, all of the offset."""
    block, rows = block.holding(part, which)
    matrix = getattr(block, part)
    if not which:
        return matrix
    return matrix[rows]


def edited(block: Block, edits: Edits, slots: Array | None = None) -> Block:
    """The block with edits applied to these (J, n) slots, or else to all."""
    where = True if slots is None else slots
    for part, (which, values) in edits.items():
        block, rows = block.holding(part, which)
        matrix = getattr(block, part).copy()
        if which:
            for row, column in zip(rows, values, strict=True):
                np.copyto(matrix[row], column, where=where)
        else:
            np.copyto(matrix, values, where=where)
        block = replace(block, **{part: matrix})
    return block
