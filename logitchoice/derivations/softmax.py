"""From machine learning's softmax weights to base-normalised coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from logitchoice.exceptions import DataError
from logitchoice.formula.columns import plain_label
from logitchoice.postestimation.functions import normalised


def from_softmax(
    coef: Any,
    intercept: Any = None,
    *,
    classes: Sequence[Any] | None = None,
    features: Sequence[str] | None = None,
    base: Any = None,
) -> pd.DataFrame:
    """Turn scikit-learn's weights into coefficients measured from a base class, laid out as ``coef_matrix()``.

    Parameters
    ----------
    coef : array
        ``coef_``: a row for each class, or a single row for the second of two.
    intercept : array, optional
        ``intercept_``.
    classes : sequence, optional
        ``classes_``. The default is 0, 1, ...
    features : sequence of str, optional
        The default is ``x1``, ``x2``, ...
    base : label, optional
        The default is the first class.

    Returns
    -------
    DataFrame
    """
    try:
        weights = np.atleast_2d(np.asarray(coef, float))
        constants = (
            np.empty((len(weights), 0)) if intercept is None else np.asarray(intercept, float).reshape(len(weights), 1)
        )
        table = np.hstack([constants, weights])
    except (TypeError, ValueError):
        raise DataError(
            "coef must be a matrix of numbers with a row for each class, and intercept one number for each row."
        ) from None
    table = np.vstack([np.zeros_like(table), table]) if len(table) == 1 else table
    labels = (
        list(range(len(table))) if classes is None else [plain_label(label) for label in pd.Index(classes).tolist()]
    )
    names = [f"x{number + 1}" for number in range(weights.shape[1])] if features is None else list(features)
    if len(set(labels)) != len(table) or len(labels) != len(table) or len(names) != weights.shape[1]:
        raise DataError(
            f"coef is for {len(table)} classes and {weights.shape[1]} features, but {len(set(labels))} and "
            f"{len(names)} are named."
        )
    frame = pd.DataFrame(table.T, ["Intercept"] * constants.shape[1] + names, labels)
    return normalised(frame, labels[0] if base is None else base, "base")
