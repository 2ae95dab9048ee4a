"""Arrays as a frame and a formula, so that they pass through the same checks as any other data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, listing, shown
from logitchoice.formula.columns import aligned, read_column
from logitchoice.formula.parsing import Formula
from logitchoice.parallel import thread_map

_DOUBLES_PER_TRANSPOSE = 60_000


def _numeric(values: Any, what: str) -> Array:
    try:
        matrix = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        # The rank test has to know how precise the values are.
        matrix = matrix if matrix.dtype.kind == "f" else matrix.astype(float)
    except (TypeError, ValueError):
        raise DataError(f"{what} must be a table of numbers. For text or categories, use from_formula.") from None
    if matrix.ndim not in (1, 2):
        raise DataError(
            f"{what} must have one row per observation and one column per variable; got shape {matrix.shape}."
        )
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _columns_first(matrix: Array) -> Array:
    """A (K, n) copy, made in pieces that fit in the cache."""
    copy, step = np.empty(matrix.shape[::-1], matrix.dtype), max(_DOUBLES_PER_TRANSPOSE // max(matrix.shape[1], 1), 1)

    def move(start: int) -> None:
        copy[:, start : start + step] = matrix[start : start + step].T

    list(thread_map(move, range(0, len(matrix), step)))
    return copy


def _default_names(columns: Array) -> list[str]:
    """statsmodels' names: ``const`` for the first constant column, and ``x1``, ``x2``, ... for the others."""
    names = [f"x{number + 1}" for number in range(len(columns))]
    for index, column in enumerate(columns if columns.shape[1] > 1 else ()):
        if (column[:100] == column[0]).all() and (column == column[0]).all():
            return [*names[:index], "const", *names[index:-1]]
    return names


def exog_frame(exog: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """Regressors as a frame of numbers with text names. ``names`` are those of the fit, for arrays to predict from."""
    if hasattr(exog, "to_pandas"):
        exog = exog.to_pandas()
    if isinstance(exog, pd.Series | pd.DataFrame):
        frame = exog.to_frame("x1" if exog.name is None else exog.name) if exog.ndim == 1 else exog
        frame = frame.rename(columns=str)  # a copy, which no later edit of the user's reaches
        if frame.columns.has_duplicates:
            raise DataError(f"exog has several columns named {listing(frame.columns[frame.columns.duplicated()])}.")
        for name in frame.columns[[not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]]:
            if read_column(frame[name], name).labels is not None:
                raise DataError(
                    f"The column {shown(name)} of exog does not hold numbers. For text or categories, use from_formula."
                )
        flags = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_bool_dtype(dtype)]
        return frame.astype(dict.fromkeys(flags, "Float64")) if flags else frame
    matrix = _numeric(exog, "exog")
    if names is not None and np.ndim(exog) == 1 and len(names) > 1:
        matrix = matrix.T
    if names is not None and matrix.shape[1] != len(names):
        raise DataError(f"The array has {matrix.shape[1]} columns, and the model has {len(names)}: {listing(names)}.")
    columns = _columns_first(matrix)
    return pd.DataFrame(columns.T, columns=names or _default_names(columns), copy=False)


def _labels_of_dummies(endog: Any) -> pd.Series:
    dummies = pd.DataFrame(endog)
    if not (dummies.isin([0, 1]).all(axis=None) and (dummies.sum(axis=1) == 1).all()):
        raise DataError(
            "endog must be one column of labels, or dummies with a single 1 in each row. For counts, "
            "use AggregateLogit."
        )
    return pd.Series(pd.Categorical.from_codes(dummies.to_numpy().argmax(axis=1), dummies.columns), dummies.index)


def from_arrays(endog: Any, exog: Any, multinomial: bool) -> tuple[Formula, pd.DataFrame]:
    """A formula with one term per column and no intercept, and the frame that it reads."""
    frame = exog_frame(exog)
    if multinomial and np.ndim(endog) == 2 and np.shape(endog)[1] > 1:
        endog = _labels_of_dummies(endog) if isinstance(endog, pd.DataFrame) else _labels_of_dummies(endog).array
    terms = tuple((name,) for name in frame.columns)
    labelled = isinstance(endog, pd.Series | pd.DataFrame)
    if labelled and not isinstance(exog, pd.Series | pd.DataFrame) and len(endog) == len(frame):
        frame.index = endog.index
    if np.ndim(endog) == 2:
        outcomes = dict(endog.items()) if labelled else {f"y{i + 1}": y for i, y in enumerate(np.asarray(endog).T)}
    else:
        outcomes = {getattr(endog, "name", None) or "y": endog}
    names = []
    for label, values in outcomes.items():
        names.append(str(label))
        while names[-1] in frame.columns:
            names[-1] += "_"
        frame[names[-1]] = aligned(values, frame, "endog")
    return Formula(tuple(names), (terms,)), frame
