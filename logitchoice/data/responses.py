"""Reading outcomes: flags, labels, counts and shares."""

from collections.abc import Hashable, Sequence

import numpy as np

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.exceptions import DataError, FormulaError, listing, shown, unknown
from logitchoice.formula.columns import Column, Table, plain_label, positions_of
from logitchoice.formula.factors import Factor
from logitchoice.formula.labels import refuse_near_twins

_KNOWN_PAIRS = ((0, 1), (-1, 1), ("no", "yes"), ("false", "true"), ("0", "1"), ("-1", "1"))


class ManyOutcomes(DataError):
    """An outcome that should have two values has more."""


def outcome_column(factor: Factor, table: Table) -> Column:
    value, _ = factor.raw(table)
    if not isinstance(value, Column):
        raise FormulaError(f"The outcome {factor.code} must be one column.")
    return value


def _folded(label: Hashable) -> Hashable:
    """A label without regard to letter case or outer spaces."""
    if isinstance(label, str):
        return label.strip().casefold()
    return label


def _known_pair(levels: Sequence[Hashable], event: Hashable) -> tuple[Hashable, Hashable] | None:
    """The non-event and the event as the data spell them, if they are a usual pair such as no and yes."""
    spelling = {_folded(level): level for level in reversed(levels)}
    for pair in _KNOWN_PAIRS:
        if set(spelling) <= set(pair) and (event is None or _folded(event) in pair):
            zero, one = (spelling.get(label, label) for label in pair)
            if isinstance(levels[0], bool):
                zero, one = False, True
            if event is None or _folded(event) == pair[1]:
                return zero, one
            return one, zero
    return None


def binary_pair(name: str, levels: Sequence[Hashable], event: Hashable, advice: str) -> tuple[Hashable, Hashable]:
    """The labels that stand for 0 and for 1."""
    levels = [plain_label(level) for level in levels]
    pair = _known_pair(levels, event)
    if pair is not None:
        return pair
    refuse_near_twins(levels, f"The outcome {name}")
    if len(levels) > 2:
        raise ManyOutcomes(f"The outcome {name} must have two values, but has {listing(levels)}. {advice}")
    if len(levels) < 2:
        raise DataError(f"The outcome {name} takes the one value {listing(levels)}, so there is nothing to explain.")
    if event is None:
        raise DataError(
            f"The outcome {name} has the values {listing(levels)}, and it is not clear which one is the event. "
            f"Say so, as in event={shown(levels[1])}."
        )
    if event not in levels:
        raise DataError(unknown("event", event, levels))
    if event == levels[1]:
        return levels[0], levels[1]
    return levels[1], levels[0]


def multinomial_levels(name: str, levels: Sequence[Hashable], n_cases: float) -> tuple[Hashable, ...]:
    """The labels of a multinomial outcome, unless they look like a quantity or like slips of typing."""
    levels = [plain_label(level) for level in levels]
    remedy = "If it is a quantity, bin it with pd.cut, or use a regression."
    limits.within(len(levels), limits.OUTCOME_LEVELS, f"Values of the outcome {name}", remedy)
    if len(levels) > max(10, n_cases / 3) and any(isinstance(level, float) for level in levels):
        raise DataError(
            f"The outcome {name} looks continuous: {len(levels)} values, such as {listing(levels, 3)}. {remedy}"
        )
    if len(levels) < 2:
        raise DataError(f"The outcome {name} takes the one value {listing(levels)}, so there is nothing to explain.")
    refuse_near_twins(levels, f"The outcome {name}")
    return tuple(levels)


def label_codes(name: Hashable, column: Column, known: Sequence[Hashable]) -> Array:
    """Each row's position among the known outcomes."""
    codes, labels = column.factorized()
    positions = positions_of(map(_folded, labels.tolist()), [_folded(label) for label in known])
    if (positions < 0).any():
        raise DataError(
            f"The outcome {name} has the value {listing(labels[positions < 0])}; expected {listing(known)}."
        )
    return positions[codes]


def flags(name: Hashable, column: Column, role: str) -> Array:
    """A 0/1 column, however it is spelled, as booleans."""
    if not len(column.values):
        return np.zeros(0, bool)
    levels = column.levels()
    for pair in _KNOWN_PAIRS:
        if set(map(_folded, levels)) <= set(pair):
            return label_codes(name, column, pair) == 1
    raise DataError(f"{shown(name)} ({role}) must be 0/1, True/False or yes/no, but has {listing(levels)}.")


def amounts(name: Hashable, column: Column, role: str) -> Array:
    """Numbers that are finite and not negative."""
    values = column.numbers(name, role)
    if len(values) and not (values.min() >= 0 and values.max() < np.inf):
        wrong = np.unique(values[~((values >= 0) & (values < np.inf))])
        raise DataError(f"{shown(name)} ({role}) must be finite and not negative, but has {listing(wrong, 3)}.")
    return values


def shares(name: str, column: Column) -> Array:
    """Numbers from 0 to 1."""
    values = amounts(name, column, "the outcome")
    if len(values) and values.max() > 1:
        raise DataError(
            f"With trials=, the outcome {name} is a share between 0 and 1, but it reaches {shown(values.max())}. "
            "Divide percentages by 100, and counts by the trials."
        )
    return values
