"""What a factor's code returns, checked and read as a column or a matrix."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import FormulaError
from logitchoice.formula.columns import Column, Table, positions_of, read_column
from logitchoice.formula.transforms import Categorised

Values = Column | Array  # one column of any kind, or (rows, width) numbers


def values_at(values: Values, rows: Array) -> Values:
    if isinstance(values, Column):
        return values.take(rows)
    return values[rows]


def unboxed(result: object) -> tuple[object, Categorised | None]:
    """What is inside any calls of ``C()``, and the other arguments of the outermost."""
    if not isinstance(result, Categorised):
        return result, None
    data, _ = unboxed(result.data)
    return data, replace(result, data=None)


def in_row_order(result: object, table: Table, code: str) -> object:
    """A labelled result, such as one computed by group, back in the order of the rows."""
    if not isinstance(result, pd.Series | pd.DataFrame) or len(result) != len(table):
        return result
    index = table.index
    if result.index.equals(index):
        return result
    if result.index.is_unique and index.is_unique and index.isin(result.index).all():
        return result.reindex(index)
    if result.index.equals(pd.RangeIndex(len(table))):  # It was made from an array, and has no labels of its own.
        return result
    raise FormulaError(f"The index of {code} does not match that of the data. Compute it as a column before fitting.")


def read_values(result: Any, n_rows: int, code: str) -> Values:
    """A result as a column or a matrix, if it has one value or one row of numbers for each row."""
    wrong_shape = f"{code} must give one value, or one row of numbers, for each row of the data."
    if not isinstance(result, pd.Series | pd.Categorical):
        if not isinstance(result, np.ndarray | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray | list):
            raise FormulaError(wrong_shape)
        result = np.asarray(result)
        if result.shape[1:] == (1,):
            result = result[:, 0]
    if result.shape[:1] != (n_rows,):
        raise FormulaError(wrong_shape)
    if result.ndim == 1:
        return read_column(pd.Series(result), code)
    if result.ndim > 2 or result.dtype.kind not in "fiub":
        raise FormulaError(wrong_shape)
    return result.astype(float, copy=False)


def level_positions(labels: pd.Index, levels: Sequence[Hashable], precision: str | None) -> Array:
    """Where labels lie among the levels. 3.3 is one level, whether it is held in single or double precision."""
    positions = positions_of(labels.tolist(), levels)
    floats = labels.dtype.kind == "f" and all(isinstance(level, float) for level in levels)
    if precision is None or not floats or (positions >= 0).all():
        return positions
    return positions_of(np.array(labels, precision).tolist(), np.array(levels, precision).tolist())
