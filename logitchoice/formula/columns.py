"""Columns of any pandas dtype, read into plain arrays."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, listing, shown
from logitchoice.formula.frames import aligned, as_frame, only_columns, require_columns

__all__ = [
    "Blend",
    "Column",
    "Table",
    "aligned",
    "as_frame",
    "only_columns",
    "plain_label",
    "positions_of",
    "read_column",
    "require_columns",
]

T = TypeVar("T")

_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


def positions_of(labels: Iterable[Hashable], known: Sequence[Hashable]) -> Array:
    """Where each label lies among those known, or -1."""
    lookup = {label: position for position, label in enumerate(known)}
    return np.array([lookup.get(label, -1) for label in labels], dtype=np.intp)


def plain_label(label: Any) -> Any:
    """A whole-number float as an integer."""
    if isinstance(label, float) and label.is_integer():
        return int(label)
    return label


@dataclass(frozen=True)
class Column:
    """Numbers or flags in ``values``, or codes into ``labels``. Values mean nothing where ``missing``.

    Floats are held in double precision. ``precision`` names the narrower type that they came in, and ``rounded`` says
    whether it may have cost them digits.
    """

    kind: str  # number, flag, text, time, category or ordered
    values: Array
    labels: pd.Index | None = None
    missing: Array | None = None
    precision: str | None = None
    rounded: bool = False

    def take(self, rows: Array | None) -> "Column":
        """The column at these rows, or at all for None."""
        if rows is None:
            return self
        return Column(
            kind=self.kind,
            values=self.values[rows],
            labels=self.labels,
            missing=None if self.missing is None else self.missing[rows],
            precision=self.precision,
            rounded=self.rounded,
        )

    @property
    def present(self) -> Array | None:
        """The rows that have a value, or None for all."""
        if self.missing is None or not self.missing.any():
            return None
        return np.flatnonzero(~self.missing)

    def differs(self, rows: Array, others: Array) -> Array:
        """Whether each of some rows differs from its counterpart. Two missing values are alike."""
        differs = self.values[rows] != self.values[others]
        if self.missing is None:
            return differs
        first = self.missing[rows]
        second = self.missing[others]
        return np.where(first | second, first != second, differs)

    def require_exact_ids(self, what: str) -> None:
        """Refuse floats that are too large to tell neighbouring whole numbers apart."""
        if self.values.dtype.kind != "f" or not len(self.values):
            return
        limit = 2.0 ** (np.finfo(self.precision or float).nmant + 1)
        if limit <= np.fmax.reduce(np.abs(self.values)) < np.inf:
            raise DataError(
                f"{what} holds ids as {self.precision or 'float64'}, which loses their last digits from {limit:,.0f} "
                "up, so different ids may have become one. Read the column from its source as text or as integers, "
                "as with dtype=str or dtype='Int64'."
            )

    def factorized(self) -> tuple[Array, pd.Index]:
        """Codes into the values that occur, in declared order for a Categorical and otherwise sorted."""
        if self.labels is not None:
            return _without_unused(self.values, self.labels)
        if self.values.dtype.kind == "i" and len(self.values):
            low = int(self.values.min())
            high = int(self.values.max())
            if high - low <= len(self.values):
                # Integers that lie close together are codes already, and need no hashing.
                return _without_unused(np.subtract(self.values, low, dtype=np.intp), pd.RangeIndex(low, high + 1))
        codes, found = pd.factorize(self.values, sort=True)
        return codes, pd.Index(found)

    def levels(self) -> list[Hashable]:
        return self.factorized()[1].tolist()

    def numbers(self, name: Hashable, role: str) -> Array:
        """The values as floats, where nothing but numbers will do."""
        if self.labels is None:
            return self.values.astype(float, copy=False)
        codes, labels = self.factorized()
        if labels.inferred_type in ("integer", "floating", "empty"):
            return np.asarray(labels, float)[codes]
        raise DataError(
            f"{shown(name)} ({role}) must hold numbers, but holds {listing(labels, 3)}. Convert it with pd.to_numeric."
        )


def _without_unused(codes: Array, labels: pd.Index) -> tuple[Array, pd.Index]:
    used = np.zeros(len(labels), bool)
    used[codes] = True
    if used.all():
        return codes, labels
    new_codes = np.cumsum(used) - 1
    return new_codes[codes], labels[used]


def _floats(values: Array) -> Column:
    """Floats in double precision, with a note of any narrower type that they came in."""
    precision = None
    rounded = False
    if values.dtype.itemsize < 8:
        precision = values.dtype.name
        exact = (values == np.rint(values)) & (np.abs(values) <= 2.0 ** (np.finfo(precision).nmant + 1))
        rounded = not (exact | np.isnan(values)).all()
    values = values.astype(float, copy=False)
    missing = None
    if len(values) and np.isnan(values.min()):  # The minimum finds a NaN without making a mask.
        missing = np.isnan(values)
    return Column("number", values, missing=missing, precision=precision, rounded=rounded)


def _numbers(labels: list[Any]) -> Array:
    """Python's numbers as an array. Whole ones never pass through a float, which could not hold a long id."""
    exact = [label for label in labels if not isinstance(label, float | np.floating)]
    whole = all(math.isfinite(label) and label == int(label) for label in labels)
    if not whole or not exact:
        return np.array(labels, float)
    has_floats = len(exact) < len(labels)
    if has_floats and max(map(abs, exact)) < 2**53:
        return np.array(labels, float)
    integers = [int(label) for label in labels]
    fits = min(integers) >= -(2**63) and max(integers) < 2**63
    return np.array(integers, np.int64 if fits else object)


def _from_objects(series: pd.Series, name: Hashable) -> Column:
    """A column whose dtype does not say what it holds, judged by its distinct values."""
    try:
        codes, labels = pd.factorize(series, sort=True)
    except (TypeError, NotImplementedError):
        raise DataError(f"{shown(name)} holds values that cannot be compared, such as lists or mixed types.") from None
    labels = labels.tolist()
    # Blank cells do not make text of the numbers around them.
    inferred = types.infer_dtype([label for label in labels if not _blank(label)])
    if inferred == "complex":
        raise DataError(f"{shown(name)} holds complex numbers.")
    if inferred not in (*_NUMBERS, "boolean"):
        kind = "time" if inferred in _TIMES else "text"
        return _coded(kind, codes, pd.Index(labels, tupleize_cols=False))
    coded = _coded("text", codes, pd.Index(labels, object, tupleize_cols=False))
    filled = [False if _blank(label) else label for label in labels] or [0]
    if inferred == "boolean":
        return Column("flag", np.array(filled, bool)[coded.values], missing=coded.missing)
    return Column("number", _numbers(filled)[coded.values], missing=coded.missing)


def read_column(series: pd.Series, name: Hashable) -> Column:
    """A Series of any dtype as a `Column`. The name is for messages."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        if dtype.kind == "f":
            return _floats(series.to_numpy())
        if dtype.kind in "iu":
            return Column("number", series.to_numpy())
        if dtype.kind == "b":
            return Column("flag", series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        kind = "ordered" if dtype.ordered else "category"
        return _coded(kind, series.array.codes.astype(np.intp), dtype.categories)
    if types.is_float_dtype(dtype):
        return _floats(series.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=np.nan))
    return _from_objects(series, name)


def _blank(label: Hashable) -> bool:
    return isinstance(label, str) and not label.strip()


def _coded(kind: str, codes: Array, labels: pd.Index) -> Column:
    """A column from pandas' codes, in which -1 is missing. So is a blank label."""
    missing = codes < 0
    if not types.is_numeric_dtype(labels):
        blank = [_blank(label) for label in labels.tolist()]
        if any(blank):
            missing |= np.array(blank)[codes]
    if not missing.any():
        return Column(kind, codes, labels)
    # Missing rows point at the first label, so there has to be one.
    if not len(labels):
        labels = pd.Index([""])
    return Column(kind, np.maximum(codes, 0), labels, missing)


class Blend(NamedTuple):
    """A column that takes several levels at once."""

    levels: Column
    shares: Array  # (rows, levels)


@dataclass(frozen=True)
class Table:
    """Some rows of a frame, in some order. Each column is read once, whichever view asks for it first.

    ``replaced`` and ``blends`` override columns. ``withheld`` flags the frame's rows that count as left out of it.
    """

    frame: pd.DataFrame
    rows: Array | None = None
    replaced: Mapping[Hashable, Column] = field(default_factory=dict)
    blends: Mapping[Hashable, Blend] = field(default_factory=dict)
    withheld: Array | None = None
    _read: dict[Hashable, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # What was read shares the frame's memory, and would be pickled as a second copy.
        return Table, (self.frame, self.rows, self.replaced, self.blends, self.withheld)

    def __len__(self) -> int:
        return len(self.frame if self.rows is None else self.rows)

    def __getitem__(self, name: Hashable) -> Column:
        if name in self.replaced:
            return self.replaced[name]
        return self.whole(name).take(self.rows)

    def has(self, name: Hashable) -> bool:
        return name in self.replaced or name in self.frame.columns

    @property
    def index(self) -> pd.Index:
        if self.rows is None:
            return self.frame.index
        return self.frame.index[self.rows]

    def remembered(self, key: tuple[Hashable, ...], compute: Callable[[], T]) -> T:
        """Something about the whole frame, computed once for all of its views."""
        if (Table, key) not in self._read:
            self._read[Table, key] = compute()
        return self._read[Table, key]

    def on_offer(self, having: Iterable[Hashable]) -> "Table":
        """All of the frame's rows that are not withheld and that have these columns, in order."""
        left_out = list(self.missing(having).values())
        if self.withheld is not None:
            left_out.append(self.withheld)
        rows = None
        if left_out:
            rows = np.flatnonzero(~np.logical_or.reduce(left_out))
        return replace(self, rows=rows, replaced={}, blends={})

    def whole(self, name: Hashable) -> Column:
        """A column of the frame itself, with every row and no replacement."""
        if name not in self._read:
            self._read[name] = read_column(self.frame[name], name)
        return self._read[name]

    def take(self, rows: Array | None) -> "Table":
        if rows is None:
            return self
        return replace(
            self,
            rows=rows if self.rows is None else self.rows[rows],
            replaced={name: column.take(rows) for name, column in self.replaced.items()},
            blends={name: Blend(levels, shares[rows]) for name, (levels, shares) in self.blends.items()},
        )

    def replacing(self, name: Hashable, column: Column) -> "Table":
        blends = {other: blend for other, blend in self.blends.items() if other != name}
        return replace(self, replaced={**self.replaced, name: column}, blends=blends)

    def missing(self, names: Iterable[Hashable]) -> dict[Hashable, Array]:
        """For those of the columns that have missing values, where in the whole frame they are."""
        masks = {name: self.whole(name).missing for name in names}
        return {name: mask for name, mask in masks.items() if mask is not None}
