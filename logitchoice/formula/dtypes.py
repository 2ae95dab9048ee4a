"""What a column's dtype meant at the fit, and handing any later rows to a formula in that meaning."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, listing, shown
from logitchoice.formula.columns import Column, positions_of
from logitchoice.formula.programs import Use

_CATEGORICAL = ("category", "ordered")


@dataclass(frozen=True)
class ColumnType:
    """What is remembered of a dtype.

    Attributes
    ----------
    kind
        A `Column`'s kind, with ``"integer"`` and ``"float"`` for numbers. Or ``"plain"``, to take each as it comes,
        with floats at full precision.
    precision
        ``"float32"`` or ``"float16"``, at which comparisons are made.
    rounded
        Whether that precision has cost the values some digits, as it does not whole numbers.
    categories
        In their declared order, where the term can depend on it.
    """

    kind: str
    precision: str | None = None
    rounded: bool = False
    categories: tuple[Hashable, ...] | None = None

    @classmethod
    def of(cls, column: Column, reads_codes: bool) -> "ColumnType":
        """The type of a column. ``reads_codes`` says whether the term may depend on the order of its categories."""
        if column.kind == "number":
            kind = "float" if column.values.dtype.kind == "f" else "integer"
            return cls(kind, precision=column.precision, rounded=column.rounded)
        order_matters = column.kind == "ordered" or (column.kind == "category" and reads_codes)
        if column.labels is not None and order_matters:
            return cls(column.kind, categories=tuple(column.labels.tolist()))
        return cls(column.kind)


def _recoded(name: Hashable, column: Column, fitted: ColumnType) -> Column:
    """The column as a Categorical with the categories of the fit."""
    assert fitted.categories is not None
    present = column.present
    codes, labels = column.take(present).factorized()
    positions = positions_of(labels.tolist(), fitted.categories)
    if (positions < 0).any():
        raise DataError(
            f"{shown(name)} has the level {listing(labels[positions < 0])}, which has no place among the categories "
            f"that the model was fitted with: {listing(fitted.categories, 12)}. Recode or drop those rows."
        )
    values = np.zeros(len(column.values), np.intp)
    if present is None:
        values[:] = positions[codes]
    else:
        values[present] = positions[codes]
    return Column(fitted.kind, values, pd.Index(fitted.categories, tupleize_cols=False), column.missing)


def _as_fitted(name: Hashable, column: Column, fitted: ColumnType) -> Column:
    """The same values as the kind of column that the fit saw, where they can be."""
    if fitted.categories is not None:
        return _recoded(name, column, fitted)
    if fitted.kind == "plain":
        kind = "text" if column.kind == "category" else column.kind
        return replace(column, kind=kind, precision=None, rounded=False)
    if column.kind in _CATEGORICAL and column.kind != fitted.kind:
        return replace(column, kind="text")
    if column.labels is not None:
        if fitted.kind == "time" and column.labels.inferred_type == "string":
            return replace(column, labels=pd.to_datetime(column.labels, errors="coerce"))
        return column
    dtype = {"flag": bool, "integer": np.int64, "float": float}.get(fitted.kind)
    if dtype is None or column.values.dtype.kind == np.dtype(dtype).kind:
        return column
    with np.errstate(all="ignore"):
        values = column.values.astype(dtype)
    if (values == column.values).all():
        return replace(column, values=values)
    return column  # The cast would change them, as it would 2.5 in a column that was whole.


def narrowest(*precisions: str | None) -> str | None:
    """The narrowest of some float types, whose names sort by their width. None stands for double precision."""
    return min(filter(None, precisions), default=None)


def _precision(column: Column, fitted: ColumnType | None, use: Use) -> str | None:
    """The narrow float type to compute in. Smooth terms keep every digit of values that have them."""
    if use.in_step or use.in_unknown:
        if fitted is None:
            return column.precision
        return narrowest(column.precision, fitted.precision)
    return column.precision if column.rounded else None


def _copied_values(column: Column, fitted: ColumnType | None, use: Use) -> Array | pd.api.extensions.ExtensionArray:
    """The values in the dtype that suits their place in the code."""
    values = column.values
    if column.labels is not None:
        if column.kind == "ordered" or (column.kind == "category" and not use.as_values):
            return pd.Categorical.from_codes(values, column.labels, ordered=column.kind == "ordered")
        return column.labels.take(values).array
    if values.dtype.kind == "f":
        return values.astype(_precision(column, fitted, use) or float)
    # Small integers would overflow. Only the very largest need to stay unsigned.
    if values.dtype.kind in "iu" and values.max(initial=0) <= np.iinfo(np.int64).max:
        return values.astype(np.int64)
    return values.copy()


def as_series(column: Column, fitted: ColumnType | None, use: Use, index: pd.Index | None) -> pd.Series:
    """A copy of the column, as the formula's code sees it."""
    if fitted is not None:
        column = _as_fitted(use.column, column, fitted)
    series = pd.Series(_copied_values(column, fitted, use), index, name=use.column, copy=False)
    if column.present is None:
        return series
    return series.mask(column.missing)
