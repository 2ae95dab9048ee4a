"""The products that a study offered, which an opt-out is not one of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitchoice._typing import Array, Label
from logitchoice.data.sample import Sample
from logitchoice.formula.columns import Table


class Profiles(NamedTuple):
    """Rows of the data, with the alternative and the weight of each."""

    table: Table
    alts: Array
    weights: Array

    @classmethod
    def of(cls, sample: Sample) -> "Profiles":
        """Every alternative of every case, but the outside option."""
        rows, alts, weights = [], [], []
        for block in sample.blocks:
            slots = block.slot_alts[: len(block.rows)]
            is_inside = slots != block.structure.outside
            rows.append(block.rows[is_inside])
            alts.append(slots[is_inside])
            weights.append(np.broadcast_to(block.choice_weights, slots.shape)[is_inside])
        return cls(sample.table.take(np.concatenate(rows)), np.concatenate(alts), np.concatenate(weights))

    def _numbers(self, name: Label) -> Array | None:
        column = self.table[name]
        return column.values if column.labels is None else None

    def marks_one_alternative(self, name: Label) -> bool:
        """Whether a column is one in all the rows of some alternative, and zero in every other."""
        values = self._numbers(name)
        return values is not None and np.array_equal(values, self.alts == self.alts[values.argmax()])

    def without_blanks(self, names: Sequence[Label]) -> "Profiles":
        """Less any alternative whose numbers are all zero throughout. It is an opt-out that was coded by hand."""
        numbers = [values for name in names if (values := self._numbers(name)) is not None]
        if not numbers:
            return self
        is_product = np.bincount(self.alts, np.any(numbers, axis=0)) > 0
        if not is_product.any() or is_product[self.alts].all():
            return self
        rows = np.flatnonzero(is_product[self.alts])
        return Profiles(self.table.take(rows), self.alts[rows], self.weights[rows])
