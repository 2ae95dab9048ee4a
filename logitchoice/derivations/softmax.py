"""From machine learning's softmax weights to base-normalised coefficients."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label, Values
from logitchoice.exceptions import DataError
from logitchoice.formula.columns import plain_label
from logitchoice.postestimation.functions import normalised


def _table(coef: Values, intercept: Values | None) -> tuple[Array, int]:
    """The weights, led by a column of constants if there are any; and the number of features."""
    try:
        weights = np.atleast_2d(np.asarray(coef, float))
        constants = np.empty((len(weights), 0))
        if intercept is not None:
            constants = np.asarray(intercept, float).reshape(len(weights), 1)
        return np.hstack([constants, weights]), weights.shape[1]
    except (TypeError, ValueError):
        raise DataError(
            "coef must be a matrix of numbers with a row for each class, and intercept one number for each row."
        ) from None


def from_softmax(
    coef: Values,
    intercept: Values | None = None,
    *,
    classes: Sequence[Label] | Array | None = None,
    features: Sequence[str] | Array | None = None,
    base: Label | None = None,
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
        Terms by classes, without the base.

    Examples
    --------
    >>> lc.from_softmax([[1.0], [3.0]], classes=["bus", "car"], features=["income"]).to_dict()
    {'car': {'income': 2.0}}
    """
    table, n_features = _table(coef, intercept)
    if len(table) == 1:
        # Of two classes, scikit-learn keeps only the second's weights.
        table = np.vstack([np.zeros_like(table), table])

    labels: list[Label] = list(range(len(table)))
    if classes is not None:
        labels = [plain_label(label) for label in pd.Index(classes).tolist()]
    names = [f"x{number + 1}" for number in range(n_features)]
    if features is not None:
        names = list(features)
    if len(set(labels)) != len(table) or len(labels) != len(table) or len(names) != n_features:
        raise DataError(
            f"coef is for {len(table)} classes and {n_features} features, but {len(set(labels))} and "
            f"{len(names)} are named."
        )

    if intercept is not None:
        names = ["Intercept", *names]
    if base is None:
        base = labels[0]
    return normalised(pd.DataFrame(table.T, names, labels), base, "base")
