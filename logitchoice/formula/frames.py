"""The user's tables: taking our own copy, finding columns in it, and lining values up with its rows."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from logitchoice.exceptions import DataError, shown, unknown

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def _from_arrow(data: Any) -> pd.DataFrame:
    """A polars or pyarrow table as a DataFrame."""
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


def require_columns(frame: pd.DataFrame, names: Iterable[Hashable], advice: str = "") -> None:
    """Refuse a name that no column has, or that several have."""
    for name in names:
        if name not in frame.columns:
            raise DataError(unknown("column", name, frame.columns) + advice)
        if not isinstance(frame.columns.get_loc(name), int):
            raise DataError(f"The data have several columns named {shown(name)}. Rename or drop all but one.")


def index_advice(name: Hashable, frame: pd.DataFrame) -> str:
    """What to add to the report of an unknown column, if the index has its name."""
    if name in frame.index.names:
        return " It is in the index: use data.reset_index()."
    return ""


def only_columns(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    # By position, since pandas takes several times as long to look up a list of names.
    return frame.take([frame.columns.get_loc(name) for name in dict.fromkeys(names)], axis=1)


def aligned(values: Any, frame: pd.DataFrame, what: str) -> pd.api.extensions.ExtensionArray:
    """One value for each row of the frame: by label for a Series, otherwise by position."""
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        if not (values.index.is_unique and frame.index.isin(values.index).all()):
            raise DataError(
                f"The index of {what} does not match that of the data. Pass it as a column, or as an array."
            )
        values = values.reindex(frame.index)
    if np.ndim(values) != 1 or len(values) != len(frame):
        raise DataError(f"{what} must name a column, or give one value for each of the {len(frame):,} rows.")
    if isinstance(values, pd.Series):
        return values.array.copy()
    return pd.Series(values, copy=True).array
