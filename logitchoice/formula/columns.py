"""Columns of any pandas dtype, read into plain arrays."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from pandas.api import types

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, listing, shown, unknown

T = TypeVar("T")

_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def _from_arrow(data: Any) -> pd.DataFrame:
    # An integer column with a null would otherwise become floats, which cannot hold a long id.
    frame = data.to_pandas(integer_object_nulls=True)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
            # It declares no order: its categories come as they were first met.
            frame[name] = frame[name].cat.reorder_categories(dtype.categories.sort_values())
    return frame


def as_frame(data: Any, kept: bool = False) -> pd.DataFrame:
    """The user's table as a DataFrame of our own. If it is to be ``kept``, no later edit of theirs reaches it."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=kept and not _COPIES_ON_WRITE)
    if hasattr(data, "to_pandas"):
        return _from_arrow(data)
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        try:
            return pd.DataFrame(data)
        except ValueError as error:
            raise DataError(f"The data cannot be read as a table: {error}.") from None
    raise DataError(f"The data must be a DataFrame, or a polars or pyarrow table, not {type(data).__name__}.")


def require_columns(frame: pd.DataFrame, names: Iterable[Any], advice: str = "") -> None:
    for name in names:
        if name not in frame.columns:
            raise DataError(unknown("column", name, frame.columns) + advice)
        if not isinstance(frame.columns.get_loc(name), int):
            raise DataError(f"The data have several columns named {shown(name)}. Rename or drop all but one.")


def index_advice(name: Any, frame: pd.DataFrame) -> str:
    return " It is in the index: use data.reset_index()." if name in frame.index.names else ""


def only_columns(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    # By position, since pandas takes several times as long to look up a list of names.
    return frame.take([frame.columns.get_loc(name) for name in dict.fromkeys(names)], axis=1)


def positions_of(labels: Iterable[Any], known: Sequence[Any]) -> Array:
    """Where each label lies among those known, or -1."""
    lookup = {label: position for position, label in enumerate(known)}
    return np.array([lookup.get(label, -1) for label in labels], dtype=np.intp)


def plain_label(label: Any) -> Any:
    """A whole-number float as an integer."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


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
        if rows is None:
            return self
        missing = None if self.missing is None else self.missing[rows]
        return Column(self.kind, self.values[rows], self.labels, missing, self.precision, self.rounded)

    @property
    def present(self) -> Array | None:
        """The rows that have a value, or None for all."""
        return np.flatnonzero(~self.missing) if self.missing is not None and self.missing.any() else None

    def differs(self, rows: Array, others: Array) -> Array:
        """Whether each of some rows differs from its counterpart. Two missing values are alike."""
        differs = self.values[rows] != self.values[others]
        if self.missing is None:
            return differs
        first, second = self.missing[rows], self.missing[others]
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
        codes, labels = self.values, self.labels
        if labels is None:
            low, high = (int(codes.min()), int(codes.max())) if codes.dtype.kind == "i" and len(codes) else (0, np.inf)
            if high - low > len(codes):
                codes, found = pd.factorize(codes, sort=True)
                return codes, pd.Index(found)
            # Integers that lie close together are codes already, and need no hashing.
            codes, labels = np.subtract(codes, low, dtype=np.intp), pd.RangeIndex(low, int(high) + 1)
        used = np.zeros(len(labels), bool)
        used[codes] = True
        return (codes, labels) if used.all() else ((np.cumsum(used) - 1)[codes], labels[used])

    def levels(self) -> list[Any]:
        return self.factorized()[1].tolist()

    def numbers(self, name: Any, role: str) -> Array:
        """The values as floats, where nothing but numbers will do."""
        if self.labels is None:
            return self.values.astype(float, copy=False)
        codes, labels = self.factorized()
        if labels.inferred_type in ("integer", "floating", "empty"):
            return np.asarray(labels, float)[codes]
        raise DataError(
            f"{shown(name)} ({role}) must hold numbers, but holds {listing(labels, 3)}. Convert it with pd.to_numeric."
        )


def _floats(values: Array) -> Column:
    precision = values.dtype.name if values.dtype.itemsize < 8 else None
    rounded = False
    if precision:
        exact = (values == np.rint(values)) & (np.abs(values) <= 2.0 ** (np.finfo(precision).nmant + 1))
        rounded = not (exact | np.isnan(values)).all()
    values = values.astype(float, copy=False)
    missing = np.isnan(values) if len(values) and np.isnan(values.min()) else None
    return Column("number", values, None, missing, precision, rounded)


def _numbers(labels: list[Any]) -> Array:
    """Python's numbers as an array. Whole ones never pass through a float, which could not hold a long id."""
    exact = [label for label in labels if not isinstance(label, float | np.floating)]
    whole = all(math.isfinite(label) and label == int(label) for label in labels)
    if not whole or not exact or (len(exact) < len(labels) and max(map(abs, exact)) < 2**53):
        return np.array(labels, float)
    integers = [int(label) for label in labels]
    return np.array(integers, np.int64 if min(integers) >= -(2**63) and max(integers) < 2**63 else object)


def read_column(series: pd.Series, name: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        values = series.to_numpy()
        return _floats(values) if dtype.kind == "f" else Column("flag" if dtype.kind == "b" else "number", values)
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded("ordered" if dtype.ordered else "category", series.array.codes.astype(np.intp), dtype.categories)
    if types.is_float_dtype(dtype):
        return _floats(series.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=np.nan))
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
        return _coded("time" if inferred in _TIMES else "text", codes, pd.Index(labels, tupleize_cols=False))
    column = _coded("text", codes, pd.Index(labels, object, tupleize_cols=False))
    filled = [False if _blank(label) else label for label in labels] or [0]
    if inferred == "boolean":
        return Column("flag", np.array(filled, bool)[column.values], None, column.missing)
    return Column("number", _numbers(filled)[column.values], None, column.missing)


def _blank(label: Any) -> bool:
    return isinstance(label, str) and not label.strip()


def _coded(kind: str, codes: Array, labels: pd.Index) -> Column:
    missing = codes < 0
    if not types.is_numeric_dtype(labels) and any(blank := list(map(_blank, labels.tolist()))):
        missing |= np.array(blank)[codes]
    if not missing.any():
        return Column(kind, codes, labels)
    return Column(kind, np.maximum(codes, 0), labels if len(labels) else pd.Index([""]), missing)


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
    replaced: Mapping[Any, Column] = field(default_factory=dict)
    blends: Mapping[Any, Blend] = field(default_factory=dict)
    withheld: Array | None = None
    _read: dict[Any, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # What was read shares the frame's memory, and would be pickled as a second copy.
        return Table, (self.frame, self.rows, self.replaced, self.blends, self.withheld)

    def __len__(self) -> int:
        return len(self.frame if self.rows is None else self.rows)

    def __getitem__(self, name: Any) -> Column:
        return self.replaced[name] if name in self.replaced else self.whole(name).take(self.rows)

    def has(self, name: Any) -> bool:
        return name in self.replaced or name in self.frame.columns

    @property
    def index(self) -> pd.Index:
        return self.frame.index if self.rows is None else self.frame.index[self.rows]

    def remembered(self, key: tuple[Any, ...], compute: Callable[[], T]) -> T:
        """Something about the whole frame, computed once for all of its views."""
        if (Table, key) not in self._read:
            self._read[Table, key] = compute()
        return self._read[Table, key]

    def on_offer(self, having: Iterable[Any]) -> "Table":
        """All of the frame's rows that are not withheld and that have these columns, in order."""
        masks = [*self.missing(having).values(), *([] if self.withheld is None else [self.withheld])]
        rows = np.flatnonzero(~np.logical_or.reduce(masks)) if masks else None
        return replace(self, rows=rows, replaced={}, blends={})

    def whole(self, name: Any) -> Column:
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

    def replacing(self, name: Any, column: Column) -> "Table":
        blends = {other: blend for other, blend in self.blends.items() if other != name}
        return replace(self, replaced={**self.replaced, name: column}, blends=blends)

    def missing(self, names: Iterable[Any]) -> dict[Any, Array]:
        """For those of the columns that have missing values, where in the whole frame they are."""
        return {name: mask for name in names if (mask := self.whole(name).missing) is not None}


def aligned(values: Any, frame: pd.DataFrame, what: str) -> Any:
    """One value for each row of the frame: by label for a Series, otherwise by position."""
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        if not (values.index.is_unique and frame.index.isin(values.index).all()):
            raise DataError(
                f"The index of {what} does not match that of the data. Pass it as a column, or as an array."
            )
        values = values.reindex(frame.index)
    if np.ndim(values) != 1 or len(values) != len(frame):
        raise DataError(f"{what} must name a column, or give one value for each of the {len(frame):,} rows.")
    return values.array.copy() if isinstance(values, pd.Series) else pd.Series(values, copy=True).array
