"""Columns of any pandas dtype, read into plain arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, listing, shown, unknown

_TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


def as_frame(data: Any) -> pd.DataFrame:
    """The user's table as a DataFrame that later changes to theirs do not rearrange."""
    if isinstance(data, pd.DataFrame):
        return data.copy(deep=False)
    if hasattr(data, "to_pandas"):
        return data.to_pandas()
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
    """Numbers or flags in ``values``, or codes into ``labels``. Values mean nothing where ``missing``."""

    kind: str  # number, flag, text, time, category or ordered
    values: Array
    labels: pd.Index | None = None
    missing: Array | None = None

    def take(self, rows: Array | None) -> "Column":
        if rows is None:
            return self
        return Column(self.kind, self.values[rows], self.labels, None if self.missing is None else self.missing[rows])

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

    def series(self, keep_categories: bool) -> pd.Series:
        """The column as a formula's Python code sees it."""
        if self.labels is None:
            return pd.Series(
                self.values.astype(np.int64) if self.values.dtype.kind in "iu" else self.values, copy=False
            )
        if self.kind == "ordered" or (keep_categories and self.kind == "category"):
            return pd.Series(pd.Categorical.from_codes(self.values, self.labels, ordered=self.kind == "ordered"))
        return pd.Series(self.labels.take(self.values))


def read_column(series: pd.Series, name: Any) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        values = series.to_numpy()
        if dtype.kind != "f":
            return Column("flag" if dtype.kind == "b" else "number", values)
        values = values.astype(float, copy=False)
        return Column("number", values, None, np.isnan(values) if len(values) and np.isnan(values.min()) else None)
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded("ordered" if dtype.ordered else "category", series.array.codes.astype(np.intp), dtype.categories)
    if types.is_float_dtype(dtype):
        return read_column(pd.Series(series.to_numpy(float, na_value=np.nan)), name)
    try:
        codes, labels = pd.factorize(series, sort=True)
    except (TypeError, NotImplementedError):
        raise DataError(f"{shown(name)} holds values that cannot be compared, such as lists or mixed types.") from None
    labels = pd.Index(labels.tolist(), tupleize_cols=False)
    inferred = types.infer_dtype(labels)
    if inferred == "complex":
        raise DataError(f"{shown(name)} holds complex numbers.")
    column = _coded("time" if inferred in _TIMES else "text", codes, labels)
    if inferred in ("string", "mixed", "mixed-integer") and column.missing is not None:
        # Blank cells do not make text of the numbers around them.
        inferred = types.infer_dtype([label for label in labels if not _blank(label)])
    plain = {"integer": np.int64, "boolean": bool}.get(inferred)
    if plain or inferred in ("floating", "mixed-integer-float", "decimal", "empty"):
        numbers = np.array([0 if _blank(label) else label for label in labels.tolist()] or [0], plain or float)
        return Column("flag" if plain is bool else "number", numbers[column.values], None, column.missing)
    return column


def _blank(label: Any) -> bool:
    return isinstance(label, str) and not label.strip()


def _coded(kind: str, codes: Array, labels: pd.Index) -> Column:
    missing = codes < 0
    if not types.is_numeric_dtype(labels) and any(blank := list(map(_blank, labels.tolist()))):
        missing |= np.array(blank)[codes]
    if not missing.any():
        return Column(kind, codes, labels)
    return Column(kind, np.maximum(codes, 0), labels if len(labels) else pd.Index([""]), missing)


@dataclass(frozen=True)
class Table:
    """Some rows of a frame, in some order. Each column is read once, whichever view asks for it first.

    ``replaced`` overrides columns. ``blends`` gives a factor, by its code, (rows, levels) shares in place of one level.
    """

    frame: pd.DataFrame
    rows: Array | None = None
    replaced: Mapping[Any, Column] = field(default_factory=dict)
    blends: Mapping[str, Array] = field(default_factory=dict)
    _read: dict[Any, Column] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # What was read shares the frame's memory, and would be pickled as a second copy.
        return Table, (self.frame, self.rows, self.replaced, self.blends)

    def __len__(self) -> int:
        return len(self.frame if self.rows is None else self.rows)

    def __getitem__(self, name: Any) -> Column:
        return self.replaced[name] if name in self.replaced else self.whole(name).take(self.rows)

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
            blends={code: shares[rows] for code, shares in self.blends.items()},
        )

    def replacing(self, name: Any, column: Column) -> "Table":
        return replace(self, replaced={**self.replaced, name: column})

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
