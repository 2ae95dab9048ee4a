"""What a column's dtype meant at the fit, and handing any later rows to a formula in that meaning."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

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
    categories: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, column: Column, reads_codes: bool) -> "ColumnType":
        if column.kind == "number":
            return cls("float" if column.values.dtype.kind == "f" else "integer", column.precision, column.rounded)
        if column.labels is not None and (column.kind == "ordered" or (column.kind == "category" and reads_codes)):
            return cls(column.kind, categories=tuple(column.labels.tolist()))
        return cls(column.kind)


def _recoded(name: Any, column: Column, fitted: ColumnType) -> Column:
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
    values[slice(None) if present is None else present] = positions[codes]
    return Column(fitted.kind, values, pd.Index(fitted.categories, tupleize_cols=False), column.missing)


def _as_fitted(name: Any, column: Column, fitted: ColumnType) -> Column:
    """The same values as the kind of column that the fit saw, where they can be."""
    if fitted.categories is not None:
        return _recoded(name, column, fitted)
    if fitted.kind == "plain":
        kind = "text" if column.kind == "category" else column.kind
        return replace(column, kind=kind, precision=None, rounded=False)
    if column.kind in _CATEGORICAL and column.kind != fitted.kind:
        return replace(column, kind="text")
    if column.labels is not None:
        as_dates = fitted.kind == "time" and column.labels.inferred_type == "string"
        return replace(column, labels=pd.to_datetime(column.labels, errors="coerce")) if as_dates else column
    dtype = {"flag": bool, "integer": np.int64, "float": float}.get(fitted.kind)
    if dtype is None or column.values.dtype.kind == np.dtype(dtype).kind:
        return column
    with np.errstate(all="ignore"):
        values = column.values.astype(dtype)
    return replace(column, values=values) if (values == column.values).all() else column


def narrowest(*precisions: str | None) -> str | None:
    return min(filter(None, precisions), default=None)


def _precision(column: Column, fitted: ColumnType | None, use: Use) -> str | None:
    """The narrow float type to compute in. Smooth terms keep every digit of values that have them."""
    if use.in_step or use.in_unknown:
        return narrowest(column.precision, None if fitted is None else fitted.precision)
    return column.precision if column.rounded else None


def as_series(column: Column, fitted: ColumnType | None, use: Use, index: pd.Index | None) -> pd.Series:
    """A copy of the column, as the formula's code sees it."""
    if fitted is not None:
        column = _as_fitted(use.column, column, fitted)
    values: Any = column.values
    if column.labels is None and values.dtype.kind == "f":
        values = values.astype(_precision(column, fitted, use) or float)
    elif column.labels is None:
        # Small integers would overflow. Only the very largest need to stay unsigned.
        fits = values.dtype.kind in "iu" and values.max(initial=0) <= np.iinfo(np.int64).max
        values = values.astype(np.int64 if fits else values.dtype)
    elif column.kind == "ordered" or (column.kind == "category" and not use.as_values):
        values = pd.Categorical.from_codes(values, column.labels, ordered=column.kind == "ordered")
    else:
        values = column.labels.take(values).array
    series = pd.Series(values, index, name=use.column, copy=False)
    return series if column.present is None else series.mask(column.missing)
