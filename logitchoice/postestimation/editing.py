"""Changing a data column and carrying the change through every term that uses it, one block at a time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.design.blocks import inside_only
from logitchoice.design.columns import Column, Table, read_column
from logitchoice.design.design import Design
from logitchoice.design.sample import require_pointwise
from logitchoice.design.specification import ROW_PARTS
from logitchoice.exceptions import DataError, LogitChoiceError, shown
from logitchoice.likelihoods.block import Block

Edits = dict[str, tuple[list[int], Array]]  # by part: some design columns, and their new values


def constant_column(name: Any, value: Any, size: int, like: Column | None = None) -> Column:
    """A column with one value throughout."""
    if np.ndim(value) or pd.isna(value):
        raise DataError(f"at needs a value, or a list of values, for {shown(name)}; got {value!r}.")
    if like is not None and like.labels is not None and value in like.labels:
        return Column(like.kind, np.full(size, like.labels.get_loc(value)), like.labels)
    return read_column(pd.Series([value]), name).take(np.zeros(size, np.intp))


def with_value(design: Design, table: Table, name: Any, value: Any) -> Table:
    """The data with a column set to one value, which also ends any blending of its levels."""
    ended = {factor.code for factor in design.factors_using(name) if factor.shows_column}
    table = replace(table, blends={code: shares for code, shares in table.blends.items() if code not in ended})
    like = table.whole(name) if name in table.frame.columns else None
    return table.replacing(name, constant_column(name, value, len(table), like))


def encode_part(
    design: Design, part: str, table: Table, name: Any, outside: Array | None = None, held: Table | None = None
) -> tuple[list[int], Array]:
    """The columns of a part that depend on a data column, and their values."""
    require_pointwise(design.factors_using(name))
    encoder = design.parts[part]
    which = encoder.using(name)
    values = inside_only(
        lambda rows: encoder.encode(table.take(rows), which, None if held is None else held.take(rows)), outside
    )
    if not np.isfinite(values.sum()):
        first = encoder.columns[which[np.isfinite(values).all(axis=1).argmin()]].name
        raise DataError(f"{first} is infinite or undefined at the values of {shown(name)} that were asked for.")
    return which, values


def around(values: Array, spread: float, relative_step: float, encode: Any) -> tuple[Any, Any, Array]:
    """``encode`` a little above and a little below some values, and the distance between.

    The step shrinks near zero, for logarithms. A side that leaves a term's domain, as at a spline's last knot, stops at
    the extreme value.
    """
    step = relative_step * np.clip(np.abs(values), 1e-3 * spread, spread)
    sides, points = [], []
    for moved in (values + step, values - step):
        try:
            sides.append(encode(moved))
        except LogitChoiceError:
            moved = np.clip(moved, values.min(), values.max())
            sides.append(encode(moved))
        points.append(moved)
    return sides[0], sides[1], points[0] - points[1]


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
        return None if outside is None else (self.block.slot_alts == outside).reshape(-1)

    @lazy
    def speakers(self) -> Array | None:
        """For each case, the row that its traits are read from."""
        slots, n = self.block.rows.shape
        if slots == 1:
            return None
        return np.arange(n) if self.outside is None else np.arange(n) + n * self.outside[:n]

    def numbers(self, name: Any) -> Array:
        """A column's values. The outside option, which has none, borrows its case's."""
        values = self.table[name].numbers(name, "a variable to differentiate")
        if self.outside is None or self.speakers is None:
            return values
        return np.where(self.outside, np.tile(values[self.speakers], self.block.shape[0]), values)

    def edits(self, table: Table, name: Any, hold_factors: bool = False) -> Edits:
        """What changes in the block when the data become ``table``, which differs in the column ``name``."""
        edits: Edits = {}
        for part, encoder in self.design.parts.items():
            if name not in encoder.variables:
                continue
            rows = None if part in ROW_PARTS else self.speakers
            outside, held = self.outside if part in ROW_PARTS else None, self.table.take(rows) if hold_factors else None
            which, values = encode_part(self.design, part, table.take(rows), name, outside, held)
            edits[part] = which, values.reshape(len(which), *getattr(self.block, part).shape[1:])
        for alternative, column in self.design.roles.offsets:
            if column == name and self.block.offset is not None:
                offset, values = self.block.offset.copy(), table[name].numbers(name, "offset")
                if self.design.roles.long:
                    offset = np.where(False if self.outside is None else self.outside, offset.reshape(-1), values)
                else:
                    offset[self.design.offset_slot(alternative)] = values
                edits["offset"] = [], offset.reshape(self.block.shape)
        return edits

    def becoming(self, table: Table, name: Any) -> "View":
        return View(self.design, edited(self.block, self.edits(table, name)), table)

    def at(self, values: Mapping[Any, Any]) -> "View":
        view = self
        for name, value in values.items():
            view = view.becoming(with_value(self.design, view.table, name, value), name)
        return view

    def nudged(self, name: Any, spread: float, relative_step: float) -> tuple[Edits, Edits, Array]:
        """Edits a little above and below a numeric column, and the distance between them, shaped as ``block.rows``."""

        def encode(values: Array) -> Edits:
            return self.edits(self.table.replacing(name, Column("number", values)), name, hold_factors=True)

        upper, lower, distance = around(self.numbers(name), spread, relative_step, encode)
        distance = distance.reshape(self.block.rows.shape)
        if not all(factor.bare for factor in self.design.factors_using(name)):
            distance = distance * self._step_off_jumps(upper, lower)
        return upper, lower, distance

    def _step_off_jumps(self, upper: Edits, lower: Edits) -> Array:
        """Where a term jumps on one side of a row's value, use the other side alone. Gives the step's share left."""
        shape = self.block.rows.shape
        moves = np.zeros((2, *shape))
        for side, edits in enumerate((upper, lower)):
            for part, (which, values) in edits.items():
                if which:
                    now = columns_of(self.block, part, which)
                    size = np.abs(now).max(axis=tuple(range(1, now.ndim)), keepdims=True).clip(1e-300)
                    moves[side] += (np.abs(values - now) / size).max(axis=0)
        jumps = (moves > 1e-4) & (moves > 1e3 * moves[::-1]) & (moves > 50 * np.median(moves))
        for jumped, edits in zip(jumps, (upper, lower), strict=True):
            for part, (which, values) in edits.items() if jumped.any() else ():
                now = columns_of(self.block, part, which) if which else getattr(self.block, part)
                np.copyto(values, now, where=jumped if part in (*ROW_PARTS, "offset") else jumped[0])
        return np.where(jumps.any(axis=0), 0.5, 1.0)


def columns_of(block: Block, part: str, which: list[int]) -> Array:
    block, rows = block.holding(part, which)
    return getattr(block, part)[rows]


def edited(block: Block, edits: Edits, slots: Array | None = None) -> Block:
    """The block with edits applied to these (J, n) slots."""
    for part, (which, values) in edits.items():
        block, rows = block.holding(part, which)
        matrix = getattr(block, part).copy()
        for target, column in zip([matrix[row] for row in rows], values, strict=True) if which else [(matrix, values)]:
            np.copyto(target, column, where=True if slots is None else slots)
        block = replace(block, **{part: matrix})
    return block
