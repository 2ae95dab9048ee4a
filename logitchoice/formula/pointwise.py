"""Testing a function of which nothing is known, for whether each row's value depends on that row alone."""

from collections.abc import Iterator

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.factors import Factor
from logitchoice.formula.values import Values, values_at

_BANDS = 4


def _subsets(factor: Factor, table: Table, values: Values) -> Iterator[Array]:
    """Every row again among others than before: in bands of each column and of the value. And the extremes alone."""
    rankings = [table[name].values for name in factor.columns]
    if isinstance(values, Column):
        rankings.append(values.values)
    else:
        rankings.append(values[:, 0])
    for ranking in rankings:
        order = np.argsort(ranking)
        # A lone row goes in twice, since many functions treat a single one as a scalar.
        for band in np.array_split(order, min(_BANDS, len(order))):
            yield np.resize(band, max(len(band), 2))
        yield order[[0, 0]]
        yield order[[-1, -1]]


def _labels(column: Column) -> Array:
    codes, labels = column.factorized()
    return np.asarray(labels, object)[codes]


def _same(first: Values, second: Values) -> bool:
    """Whether two results have the same labels, or the same numbers up to rounding."""
    if isinstance(first, Column) and isinstance(second, Column):
        if first.labels is not None or second.labels is not None:
            return bool((_labels(first) == _labels(second)).all())
        first = first.values.astype(float)
        second = second.values.astype(float)
    if isinstance(first, Column) or isinstance(second, Column) or first.shape != second.shape:
        return False
    return np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)


def is_pointwise(factor: Factor, table: Table) -> bool:
    """Whether every row keeps its value when the factor is computed on subsets of the rows."""
    if not len(table):
        return True
    values, _ = factor.evaluate(table)
    for rows in _subsets(factor, table, values):
        try:
            again, _ = factor.evaluate(table.take(rows))
        except LogitChoiceError:
            return False
        if not _same(again, values_at(values, rows)):
            return False
    return True
