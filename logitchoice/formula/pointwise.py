"""Testing a function of which nothing is known, for whether each row's value depends on that row alone."""

from collections.abc import Iterator

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.factors import Factor

_BANDS = 4


def _companies(factor: Factor, table: Table, value: Column | Array) -> Iterator[Array]:
    """Every row again among others than before: in bands of each column and of the value. And the extremes alone."""
    rankings = [table[name].values for name in factor.columns]
    rankings.append(value.values if isinstance(value, Column) else value[:, 0])
    for ranking in rankings:
        order = np.argsort(ranking)
        # A row goes in twice, since many functions treat a single one as a scalar.
        yield from (np.resize(band, max(len(band), 2)) for band in np.array_split(order, min(_BANDS, len(order))))
        yield from (order[[end, end]] for end in (0, -1))


def _same(first: Column | Array, second: Column | Array) -> bool:
    if isinstance(first, Column) and isinstance(second, Column):
        if first.labels is not None or second.labels is not None:
            (codes, labels), (other_codes, other_labels) = first.factorized(), second.factorized()
            return bool((np.asarray(labels, object)[codes] == np.asarray(other_labels, object)[other_codes]).all())
        first, second = first.values.astype(float), second.values.astype(float)
    if isinstance(first, Column) or isinstance(second, Column) or first.shape != second.shape:
        return False
    return np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)


def is_pointwise(factor: Factor, table: Table) -> bool:
    """Whether every row keeps its value in other company."""
    if not len(table):
        return True
    value, _ = factor.evaluate(table)
    for rows in _companies(factor, table, value):
        try:
            again, _ = factor.evaluate(table.take(rows))
        except LogitChoiceError:
            return False
        if not _same(again, value.take(rows) if isinstance(value, Column) else value[rows]):
            return False
    return True
