"""Arrays as a frame and a formula, so that they pass through the same checks as any other data."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, listing, shown
from logitchoice.formula.columns import read_column
from logitchoice.formula.frames import aligned
from logitchoice.formula.parsing import Formula
from logitchoice.parallel import thread_map

_DOUBLES_PER_TRANSPOSE = 60_000


def _numeric(values: Any, what: str) -> Array:
    """Any array, dense or sparse, as an (n, K) matrix of floats."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        matrix = np.asarray(values)
        # Floats keep their type, since the rank test has to know how precise the values are.
        if matrix.dtype.kind != "f":
            matrix = matrix.astype(float)
    except (TypeError, ValueError):
        raise DataError(f"{what} must be a table of numbers. For text or categories, use from_formula.") from None
    if matrix.ndim not in (1, 2):
        raise DataError(
            f"{what} must have one row per observation and one column per variable; got shape {matrix.shape}."
        )
    if matrix.ndim == 1:
        return matrix[:, None]
    return matrix


def _columns_first(matrix: Array) -> Array:
    """A (K, n) copy, made in pieces that fit in the cache."""
    copy = np.empty(matrix.shape[::-1], matrix.dtype)
    step = max(_DOUBLES_PER_TRANSPOSE // max(matrix.shape[1], 1), 1)

    def move(start: int) -> None:
        copy[:, start : start + step] = matrix[start : start + step].T

    list(thread_map(move, range(0, len(matrix), step)))
    return copy


def _default_names(columns: Array) -> list[str]:
    """statsmodels' names: ``const`` for the first constant column, and ``x1``, ``x2``, ... for the others."""
    names = [f"x{number + 1}" for number in range(len(columns))]
    if columns.shape[1] <= 1:  # In a single row, every column looks constant.
        return names
    for index, column in enumerate(columns):
        # The first rows rule out most columns cheaply.
        if (column[:100] == column[0]).all() and (column == column[0]).all():
            return [*names[:index], "const", *names[index:-1]]
    return names


def unused_name(name: str, frame: pd.DataFrame) -> str:
    """The name, with as many underscores after it as it takes to be new to the frame."""
    while name in frame.columns:
        name += "_"
    return name


def _numeric_frame(frame: pd.DataFrame, what: str) -> pd.DataFrame:
    """The user's frame with text names, and flags as numbers. Any other column that is not of numbers is refused."""
    frame = frame.rename(columns=str)  # a copy, which no later edit of the user's reaches
    if frame.columns.has_duplicates:
        raise DataError(f"{what} has several columns named {listing(frame.columns[frame.columns.duplicated()])}.")
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype) and read_column(frame[name], name).labels is not None:
            raise DataError(
                f"The column {shown(name)} of {what} does not hold numbers. For text or categories, use from_formula."
            )
    flags = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_bool_dtype(dtype)]
    if flags:
        frame = frame.astype(dict.fromkeys(flags, "Float64"))
    return frame


def exog_frame(exog: Any, names: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """Regressors as a frame of numbers with text names. ``names`` are those of the fit, for arrays to predict from."""
    if hasattr(exog, "to_pandas"):
        exog = exog.to_pandas()
    if isinstance(exog, pd.Series):
        exog = exog.to_frame("x1" if exog.name is None else exog.name)
    if isinstance(exog, pd.DataFrame):
        return _numeric_frame(exog, "exog")
    matrix = _numeric(exog, "exog")
    if names is not None:
        if np.ndim(exog) == 1 and len(names) > 1:
            matrix = matrix.T  # It is one row to predict.
        if matrix.shape[1] != len(names):
            raise DataError(
                f"The array has {matrix.shape[1]} columns, and the model has {len(names)}: {listing(names)}."
            )
    columns = _columns_first(matrix)
    return pd.DataFrame(columns.T, columns=names or _default_names(columns), copy=False)


def _option_columns(option: str, table: Any, frame: pd.DataFrame) -> dict[str, pd.Series | Array]:
    """The columns by name. Those that have none are ``z1``, ``z2``, ..., and never take a name of the frame's."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.Series):
        table = table.to_frame(unused_name("z1", frame) if table.name is None else table.name)
    if isinstance(table, pd.DataFrame):
        return dict(_numeric_frame(table, option).items())
    matrix = _numeric(table, option)
    return {unused_name(f"z{number}", frame): column for number, column in enumerate(matrix.T, 1)}


def _same_numbers(first: pd.Series, second: pd.Series) -> bool:
    """Whether two columns hold the same numbers and the same gaps, whatever their dtypes."""
    present = first.notna().to_numpy()
    if not np.array_equal(present, second.notna()):
        return False
    return np.array_equal(first[present], second[present])


def join_values(option: str, table: Any, frame: pd.DataFrame) -> list[str]:
    """Add the values that an option gives to the frame, our own copy, and give the names of their columns."""
    columns = _option_columns(option, table, frame)
    for name, given in columns.items():
        values = aligned(given, frame, option)
        if name not in frame.columns:
            frame[name] = values
        elif not _same_numbers(frame[name], pd.Series(values)):
            raise DataError(
                f"{option} has a column named {shown(name)}, and so do the model's other data, with different values. "
                "Rename one of them."
            )
    return list(columns)


def _labels_of_dummies(endog: ArrayLike | pd.DataFrame) -> pd.Series | pd.Categorical:
    """For each row, the label of the column that has its 1. Those of a DataFrame keep its index."""
    dummies = pd.DataFrame(endog)
    if not (dummies.isin([0, 1]).all(axis=None) and (dummies.sum(axis=1) == 1).all()):
        raise DataError(
            "endog must be one column of labels, or dummies with a single 1 in each row. For counts, "
            "use AggregateLogit."
        )
    labels = pd.Categorical.from_codes(dummies.to_numpy().argmax(axis=1), dummies.columns)
    if isinstance(endog, pd.DataFrame):
        return pd.Series(labels, dummies.index)
    return labels


def _outcome_columns(endog: Any) -> dict[Hashable, ArrayLike]:
    if isinstance(endog, pd.DataFrame):
        return dict(endog.items())
    if np.ndim(endog) == 2:
        return {f"y{number}": column for number, column in enumerate(np.asarray(endog).T, 1)}
    return {getattr(endog, "name", None) or "y": endog}


def from_arrays(endog: Any, exog: Any, multinomial: bool) -> tuple[Formula, pd.DataFrame]:
    """A formula with one term per column and no intercept, and the frame that it reads."""
    frame = exog_frame(exog)
    terms = tuple((name,) for name in frame.columns)
    if multinomial and np.ndim(endog) == 2 and np.shape(endog)[1] > 1:
        endog = _labels_of_dummies(endog)
    labelled = pd.Series | pd.DataFrame
    if isinstance(endog, labelled) and not isinstance(exog, labelled) and len(endog) == len(frame):
        frame.index = endog.index
    names = []
    for label, values in _outcome_columns(endog).items():
        name = unused_name(str(label), frame)
        frame[name] = aligned(values, frame, "endog")
        names.append(name)
    return Formula(outcome=tuple(names), parts=(terms,)), frame
