"""Hashes of a data set's cases, choices and columns, which do not depend on the order of its rows."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import Sample
from logitchoice.formula.columns import Column, plain_label
from logitchoice.likelihoods.null import chosen_totals
from logitchoice.parallel import total
from logitchoice.partitions import Blocks

# Enough to tell samples apart, and too few to work back from a stored hash to anyone's choice.
_STORED_HASHES = 2**16


def flattened(arrays: Iterable[Array]) -> Array:
    """One (J, n) array for each block, as one value for each slot."""
    return np.concatenate([array.reshape(-1) for array in arrays])


def hashed(*parts: Array) -> Array:
    """One hash of several arrays of hashes, element by element."""
    hashes = parts[0]
    for part in parts[1:]:
        hashes = pd.util.hash_array(hashes) + part
    return pd.util.hash_array(hashes)


def _number_hashes(values: Array) -> Array:
    return pd.util.hash_array(values + 0.0)  # so that 1, 1.0 and True agree, and 0.0 with -0.0


def label_text(label: Label) -> str:
    """A label as text that does not depend on its dtype."""
    if isinstance(label, bool | np.bool_):
        return str(int(label))
    return str(plain_label(label))


def label_hashes(labels: Iterable[Label]) -> Array:
    return pd.util.hash_array(np.array([label_text(label) for label in labels], object), categorize=False)


def _value_hashes(column: Column) -> Array:
    """A hash for each value of a column, and zero where it is missing."""
    if column.labels is None:
        hashes = _number_hashes(column.values)
    elif column.labels.dtype.kind in "fiub":
        hashes = _number_hashes(column.labels.to_numpy())[column.values]
    else:
        hashes = label_hashes(column.labels)[column.values]
    if column.missing is None:
        return hashes
    return hashes * ~column.missing


def _id_hashes(ids: pd.Index) -> Array:
    if ids.dtype.kind not in "if":
        ids = ids.map(str)
    return pd.util.hash_pandas_object(ids, index=False).to_numpy()


def _sum(hashes: Array) -> int:
    """One hash of many, whatever their order."""
    return int(hashes.sum(dtype=np.uint64)) % 2**64


class Slots:
    """Every alternative of every case of a sample."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        blocks = sample.blocks
        self.case = flattened(np.broadcast_to(block.cases, block.shape) for block in blocks)
        self.row = flattened(np.broadcast_to(block.rows, block.shape) for block in blocks)
        self.alternative = flattened(block.slot_alts for block in blocks)
        # In single precision, since shares times trials give counts only up to rounding.
        counts = flattened(block.outcome * block.weights for block in blocks).astype(np.float32)
        self.chosen = np.flatnonzero(counts)
        self.outcome = counts.view(np.uint32).astype(np.uint64)

    def ids(self) -> Array:
        """A hash for each case: of its id, without the panel's, or of its index label."""
        index = self.sample.case_index()
        roles = self.sample.roles
        if roles.long:
            levels = [roles.keys.index(name) for name in dict.fromkeys(roles.case)]
        else:
            levels = list(range(index.nlevels))
        return hashed(*(_id_hashes(index.get_level_values(level)) for level in levels))

    def values(self, name: Label) -> Array:
        """A hash for each input row, of a column."""
        return _value_hashes(self.sample.table.whole(name))

    def column_hashes(self, names: Iterable[Label], labels: Array) -> dict[Label, int]:
        """For each column, a hash of which values go with which choices. It does not depend on the rows' order."""
        choices = hashed(self.outcome[self.chosen], labels[self.chosen])
        rows = self.row[self.chosen]
        return {name: _sum(pd.util.hash_array(self.values(name)[rows] + choices)) for name in names}

    def few_values(self, name: Label) -> set[int]:
        """The hashes of up to three of a column's values. Those of an outside option are never read."""
        outside = self.sample.blocks[0].structure.outside
        rows = self.row
        if outside is not None:
            rows = rows[self.alternative != outside]
        return set(pd.unique(self.values(name)[rows])[:3].tolist())

    def case_hashes(self, names: Iterable[Label], labels: Array) -> Array:
        """A hash for each case, of its choice and its values in some columns."""
        hashes = np.zeros(len(self.sample.first), np.uint64)
        np.add.at(hashes, self.case, hashed(self.outcome, labels, *(self.values(name)[self.row] for name in names)))
        return hashes


def utility_columns(design: Design) -> list[Label]:
    """The data columns that utility depends on, with the offsets."""
    return list(dict.fromkeys([*design.variables(), *design.roles.offset_columns]))


class _Sums(NamedTuple):
    """Hashes that add up over partitions."""

    ids: dict[str, int]  # by the column of ids
    sets: int  # of the choices with their choice sets
    cases: int  # of the choices with their ids
    columns: dict[Label, int]  # of the choices with each column


class _Partition(NamedTuple):
    sums: _Sums
    few_values: dict[Label, set[int]]  # by column


def _partition_hashes(columns: Sequence[Label], labelled: bool, sample: Sample) -> _Partition | None:
    """One partition's part of the fingerprint. None if it has no cases."""
    if not sample.blocks:
        return None
    index = sample.case_index()
    slots = Slots(sample)
    keys = [str(key) for key in sample.roles.keys] or [""]
    labels = label_hashes(sample.alternatives)[slots.alternative] if labelled else np.zeros_like(slots.outcome)
    sums = _Sums(
        ids={key: _sum(_id_hashes(index.get_level_values(level))) for level, key in enumerate(keys)},
        sets=_sum(hashed(slots.case_hashes([], labels))),
        cases=_sum(hashed(slots.outcome, labels, slots.ids()[slots.case])),
        columns=slots.column_hashes(columns, labels),
    )
    return _Partition(sums, {name: slots.few_values(name) for name in columns})


def _many_valued(names: Iterable[Label], values: Sequence[dict[Label, set[int]]]) -> list[str]:
    """The columns with more than two values over all partitions. Any function of the others is a straight line."""
    return [str(name) for name in names if len(set().union(*(each[name] for each in values))) > 2]


def fingerprint(design: Design, blocks: Blocks, labelled: bool, llzero: float) -> dict[str, Any]:
    """What stored results keep of their cases.

    Two models of the same cases agree on every key that they share but ``pairings``, which ties the choices to their
    sets, their ids and each column, and is comparable only between models whose alternatives have the same ``labels``.
    """
    partitions = blocks.pieces.gather(partial(_partition_hashes, utility_columns(design), labelled))
    sums, values = zip(*filter(None, partitions), strict=True)
    hashes = total(sums)
    found: dict[str, Any] = {f"ids {name}": f"{value % 2**64:x}" for name, value in hashes.ids.items()}
    found["sets"] = f"{llzero:.9g}"
    labels = None
    if labelled:
        labels = _sum(label_hashes(design.alternatives)) % _STORED_HASHES
    found["pairings"] = {
        "labels": labels,
        "sets": hashes.sets % _STORED_HASHES,
        "cases": hashes.cases % _STORED_HASHES,
        "columns": {str(name): value % _STORED_HASHES for name, value in hashes.columns.items()},
        "many_valued": _many_valued(design.variables(), values),
    }
    if labelled:
        found["choices"] = " ".join(f"{count:.9g}" for count in np.sort(chosen_totals(blocks)))
    return found
