"""Finding the design columns that serve as the alternatives' constants."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.cases import Cases
from logitchoice.formula.encoder import Encoder
from logitchoice.parallel import total
from logitchoice.partitions import Partitions

_HEAD = 100  # cases, which rule out most columns and so spare a pass over the rest
_ROUNDING = 1e-6  # of shares that may be in single precision


def _extremes(name: Hashable, cases: Cases) -> set[float]:
    """One value if a column is constant, and otherwise two."""
    column = cases.table.whole(name)
    if not len(cases):
        return set()
    values = column.values[cases.rows[:_HEAD]]
    if values.min() == values.max():
        values = column.values[cases.rows]
    return {values.min(), values.max()}


def _constant_column(individual: Encoder, cases: Partitions) -> list[str]:
    """A column of the data that is constant, as add_constant gives."""
    for column in individual.columns:
        factor, *others = individual.factors_of(column)
        if factor.bare and factor.width and not others:
            values = set().union(*cases.gather(partial(_extremes, factor.columns[0])))
            if len(values) == 1 and values != {0}:
                return [column.name]
    return []


def _looks_like_shares(individual: Encoder, which: list[int], cases: Cases) -> Array:
    head = individual.encode(cases.table.take(cases.first[:_HEAD]), which)
    return np.asarray(((head >= -_ROUNDING) & (head <= 1 + _ROUNDING)).all(axis=1))


def _moments(individual: Encoder, which: list[int], cases: Cases) -> tuple[Array, Array]:
    values = individual.encode(cases.view(cases.first), which)
    return values @ values.T, values.sum(axis=1)


def _largest_gap_from_one(individual: Encoder, which: list[int], cases: Cases) -> float:
    return float(np.abs(individual.encode(cases.view(cases.first), which).sum(axis=0) - 1).max(initial=0))


def _columns_that_add_up_to_one(individual: Encoder, cases: Partitions) -> list[str]:
    """Such as the dummies of ``pd.get_dummies``, or a whole basis of splines."""
    columns = individual.columns
    numeric = [
        at for at, each in enumerate(columns) if not any(factor.levels for factor in individual.factors_of(each))
    ]
    if len(numeric) < 2:
        return []
    shares = np.array(numeric)[np.all(cases.gather(partial(_looks_like_shares, individual, numeric)), axis=0)]
    if len(shares) < 2:
        return []
    with np.errstate(all="ignore"):  # What is not finite is reported by name, later.
        products, sums = total(cases.gather(partial(_moments, individual, shares.tolist())))
    if not np.isfinite(products).all():
        return []
    members = shares[np.linalg.lstsq(products, sums, rcond=None)[0] > 0.75].tolist()
    if len(members) < 2 or max(cases.gather(partial(_largest_gap_from_one, individual, members))) > _ROUNDING:
        return []
    return [columns[at].name for at in members]


def _dummies_of_alternatives(generic: Encoder, alt: Hashable) -> list[str]:
    of_alt = [each.code for each in generic.factors.values() if each.bare and each.levels and each.columns == (alt,)]
    return [column.name for column in generic.columns if column.term in of_alt]


def constant_columns(parts: Mapping[str, Encoder], alt: Hashable, cases: Partitions) -> tuple[str, ...]:
    """Empty unless they make a full set."""
    individual = parts["individual"]
    # An intercept, or a factor's full set of dummies.
    if terms := individual.constant_terms():
        return tuple(column.name for column in individual.columns if column.term == terms[0])
    return tuple(
        _constant_column(individual, cases)
        or _columns_that_add_up_to_one(individual, cases)
        or _dummies_of_alternatives(parts["generic"], alt)
    )
