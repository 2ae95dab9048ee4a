"""The kinds of outcome: the first of the four pieces of a model.

A new kind is a subclass of `Outcome`, and an entry in `OUTCOMES`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.exceptions import DataError, FormulaError, shown
from logitchoice.formula.columns import Table, plain_label
from logitchoice.formula.factors import Factor
from logitchoice.formula.labels import refuse_near_twins

_SHARE_ROUNDING = 0.02


class Endog(NamedTuple):
    """The left side of the formula, and the options that say how to read it."""

    factors: Sequence[Factor]
    event: Hashable = None
    trials: Hashable = None
    alt: Hashable = None

    @property
    def name(self) -> str:
        return self.factors[0].code

    @property
    def is_grouped(self) -> bool:
        """Whether it is written as successes and failures, or as shares of some trials."""
        return len(self.factors) == 2 or self.trials is not None


class Coded(NamedTuple):
    """A response as numbers."""

    counts: Array  # (rows,) in long data; otherwise (outcomes, rows)
    levels: tuple[Hashable, ...] = ()  # the labels that the numbers stand for, if any


class Grouping(Protocol):
    """What an outcome may ask of the cases. See `cases.Cases`."""

    @property
    def rows(self) -> Array: ...

    @property
    def sizes(self) -> Array: ...

    @property
    def lost_counts(self) -> Array | None: ...

    def per_case(self, values: Array) -> Array: ...

    def amounts(self, name: Hashable, role: str) -> Array | None: ...

    def refuse(self, faulty: Array, problem: str, remedy: str) -> None: ...


@dataclass(frozen=True)
class Outcome(ABC):
    """A kind of response: how it is checked, coded and labelled. The methods come in the order of their use.

    Attributes
    ----------
    name
        By which a saved file knows it.
    is_long
        Whether the data have a row for each alternative, and not one for each case.
    is_binary
        Whether only the event's figures are reported.
    is_multinomial
        Whether each case has one row, and a figure for each outcome.
    is_counted
        Whether every case is a group, with counts or shares.
    """

    name: ClassVar[str]
    is_long: ClassVar[bool] = False
    is_binary: ClassVar[bool] = False
    is_multinomial: ClassVar[bool] = False
    is_counted: ClassVar[bool] = False

    def offsets(self, offset: object) -> Mapping[Hashable, object]:
        """The ``offset`` option by the alternative that it belongs to, or by None where that goes without saying."""
        return {None: offset}

    def most_columns(self, endog: Endog) -> int:
        """How many columns the left side of the formula may have."""
        return 1

    def check_options(self, endog: Endog) -> None:
        """Refuse what is wrong whatever the data hold."""
        if len(endog.factors) > self.most_columns(endog):
            raise FormulaError(
                "The outcome must be one column. Only Logit takes two, 'successes + failures', and then without "
                "trials=."
            )
        if endog.event is not None and endog.is_grouped:
            raise FormulaError(f"event={shown(endog.event)} has no meaning for counts or shares.")

    def has_counts(self, endog: Endog) -> bool:
        """Whether `read_counts` applies. If not, each case has a label, which is coded once all labels are known."""
        return self.is_long

    def read_counts(self, endog: Endog, table: Table) -> Coded:
        """The response of rows in which nothing of it is missing. There may be no rows."""
        raise NotImplementedError

    def final_counts(self, endog: Endog, counts: Array, cases: Grouping) -> Array:
        """The counts of every input row, with any change that needs whole cases."""
        return counts

    def uninformative(self, counts: Array, cases: Grouping) -> Array:
        """The cases whose response says nothing, and which are dropped. By default, those that count nobody."""
        row_totals = np.atleast_2d(counts).sum(axis=0)
        return cases.per_case(row_totals[cases.rows]) == 0

    def check_cases(self, counts: Array, cases: Grouping) -> None:  # noqa: B027
        """Refuse the remaining cases whose response is impossible. By default, none is."""

    @abstractmethod
    def alternatives(
        self, endog: Endog, find_levels: Callable[[], list[Hashable]], n_cases: float
    ) -> tuple[Hashable, ...]:
        """Their labels, in order. ``find_levels`` reads the data for those of ``alt`` if long, or of the response."""

    def coefficient_name(self, column: str, alternative: Hashable) -> str:
        """The name of one alternative's own coefficient on a design column."""
        return f"{column}:{alternative}"


class Binary(Outcome):
    """An event or none in each row; or, for a group, how many of each."""

    name = "binary"
    is_binary = True

    def most_columns(self, endog: Endog) -> int:
        return 2 if endog.trials is None else 1

    def has_counts(self, endog: Endog) -> bool:
        return endog.is_grouped

    def read_counts(self, endog: Endog, table: Table) -> Coded:
        if not len(table):
            return Coded(np.zeros((2, 0)))
        columns = [responses.outcome_column(factor, table) for factor in endog.factors]
        if endog.trials is None:
            successes = responses.amounts(endog.factors[0].code, columns[0], "a count")
            failures = responses.amounts(endog.factors[1].code, columns[1], "a count")
            return Coded(np.stack([failures, successes]))
        shares = responses.shares(endog.name, columns[0])
        trials = responses.amounts(endog.trials, table[endog.trials], "trials")
        return Coded(np.stack([1 - shares, shares]) * trials)

    def alternatives(
        self, endog: Endog, find_levels: Callable[[], list[Hashable]], n_cases: float
    ) -> tuple[Hashable, ...]:
        if endog.is_grouped:
            return (0, 1)
        advice = (
            "For several outcomes use MNL; for shares, add trials=; for counts, write 'successes + failures ~ ...'."
        )
        return responses.binary_pair(endog.name, find_levels(), endog.event, advice)

    def coefficient_name(self, column: str, alternative: Hashable) -> str:
        return column  # Only the event has coefficients.


class Multinomial(Outcome):
    """One of several labels in each row."""

    name = "multinomial"
    is_multinomial = True

    def offsets(self, offset: object) -> Mapping[Hashable, object]:
        if isinstance(offset, Mapping):
            return offset
        return super().offsets(offset)

    def alternatives(
        self, endog: Endog, find_levels: Callable[[], list[Hashable]], n_cases: float
    ) -> tuple[Hashable, ...]:
        return responses.multinomial_levels(endog.name, find_levels(), n_cases)


class LongOutcome(Outcome):
    """Any response with a row for each alternative, which ``alt`` labels if it is given."""

    is_long = True

    def alternatives(
        self, endog: Endog, find_levels: Callable[[], list[Hashable]], n_cases: float
    ) -> tuple[Hashable, ...]:
        if endog.alt is None:
            return ()
        levels = find_levels()
        words = [level for level in levels if isinstance(level, str)]
        refuse_near_twins(words, f"The column {shown(endog.alt)}")
        return tuple(map(plain_label, levels))


class OneChoice(LongOutcome):
    """A flag on the one chosen row of each case."""

    name = "long"

    def read_counts(self, endog: Endog, table: Table) -> Coded:
        if not len(table):
            return Coded(np.zeros(0))
        column = responses.outcome_column(endog.factors[0], table)
        advice = (
            f"It flags the chosen row of each case. If it holds the chosen label, write I({endog.name} == "
            f"{endog.alt or 'alt'}); if it holds counts or shares, use AggregateLogit."
        )
        pair = responses.binary_pair(endog.name, column.levels(), endog.event, advice)
        return Coded(responses.label_codes(endog.name, column, pair) == 1, pair)

    def uninformative(self, counts: Array, cases: Grouping) -> Array:
        # A case with no choice is a fault to report, and is not dropped in silence.
        return np.zeros(len(cases.sizes), bool)

    def check_cases(self, counts: Array, cases: Grouping) -> None:
        chosen = cases.per_case(counts[cases.rows].astype(np.int32))
        cases.refuse(
            chosen == 0, "No row is chosen", "Drop those cases, or add a no-choice row and name it in outside=."
        )
        cases.refuse(
            chosen > 1,
            "Several rows are chosen",
            "A case is one choice. If case numbers restart for each person, name the person in panel=. Several ones "
            "per group is the fixed-effects logit, which statsmodels' ConditionalLogit fits.",
        )


class ChoiceCounts(LongOutcome):
    """How many of a group chose each row; or, with ``trials``, what share of it did."""

    name = "aggregate"
    is_counted = True

    def read_counts(self, endog: Endog, table: Table) -> Coded:
        if not len(table):
            return Coded(np.zeros(0))
        column = responses.outcome_column(endog.factors[0], table)
        if endog.trials is None:
            return Coded(responses.amounts(endog.name, column, "a count"))
        return Coded(responses.shares(endog.name, column))

    def final_counts(self, endog: Endog, counts: Array, cases: Grouping) -> Array:
        totals = cases.per_case(counts[cases.rows])
        is_unknown = np.zeros(len(totals), bool)
        if cases.lost_counts is not None:  # Rows that were dropped still have their part of the group.
            is_unknown = np.isnan(cases.lost_counts)
            totals = totals + np.nan_to_num(cases.lost_counts)
        trials = cases.amounts(endog.trials, "trials")
        if trials is None:
            _refuse_shares_as_counts(counts, totals[~is_unknown])
            return counts
        totals = np.where(is_unknown, np.maximum(totals, 1), totals)  # A share that is missing makes up the rest.
        cases.refuse(
            (np.abs(totals - 1) > _SHARE_ROUNDING) & (trials > 0),
            "The shares do not add up to one",
            "If the rest chose none of these, add a row for that and name it in outside=.",
        )
        # Dividing by the total makes rounded shares add up to the trials exactly.
        multipliers = trials / np.where(totals, totals, 1)
        scaled = np.zeros(len(counts))
        scaled[cases.rows] = counts[cases.rows] * np.repeat(multipliers, cases.sizes)
        return scaled


def _refuse_shares_as_counts(counts: Array, totals: Array) -> None:
    """Refuse fractions that add up to 1, or to 100, in every case."""
    if not len(totals) or not (counts % 1).any():
        return
    if any(np.abs(totals / whole - 1).max() < _SHARE_ROUNDING for whole in (1, 100)):
        raise DataError(
            "The outcome holds shares, whose precision depends on the size of each group. Give shares between 0 "
            "and 1 with trials=, the column of group sizes; or give counts."
        )


BINARY = Binary()
MULTINOMIAL = Multinomial()
LONG = OneChoice()
AGGREGATE = ChoiceCounts()
OUTCOMES: dict[str, Outcome] = {outcome.name: outcome for outcome in (BINARY, MULTINOMIAL, LONG, AGGREGATE)}
