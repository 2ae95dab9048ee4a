"""Which rows form which case."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from logitchoice._lazy import lazy
from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.data.outcomes import Endog
from logitchoice.data.specification import Roles
from logitchoice.exceptions import DataError, counted, listing
from logitchoice.formula.columns import Table, plain_label, positions_of
from logitchoice.formula.factors import Factor

# The reasons for which a case is dropped.
MISSING = "missing values"
ZERO_WEIGHT = "zero weight"
ONE_ALTERNATIVE = "one alternative"


@dataclass(frozen=True)
class Needs:
    """What is read from the data. For prediction there is no ``outcome``, and uninformative cases stay."""

    roles: Roles
    row_variables: Sequence[Hashable]
    case_variables: Sequence[Hashable]
    outcome: Sequence[Factor] = ()
    event: Hashable = None
    missing: str = "drop"
    terms: Sequence[Factor] = ()
    scale_variables: Sequence[Hashable] = ()  # among the case variables

    @lazy
    def required(self) -> list[Hashable]:
        """The columns in which a missing value makes a case incomplete. Terms deal with those of the others."""
        factors = (*self.outcome, *self.terms)
        needed = {*self.roles.columns, *(name for factor in factors for name in factor.required)}
        return [name for name in self.columns if name in needed]

    @property
    def endog(self) -> Endog:
        return Endog(self.outcome, event=self.event, trials=self.roles.trials, alt=self.roles.alt)

    @property
    def outcome_columns(self) -> list[Hashable]:
        return [name for factor in self.outcome for name in factor.columns]

    @lazy
    def columns(self) -> list[Hashable]:
        names = [*self.outcome_columns, *self.row_variables, *self.case_variables, *self.roles.columns]
        return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Cases:
    """The cases in order of id, and their rows in order of alternative. One-row cases keep the input's order."""

    table: Table
    roles: Roles
    rows: Array  # positions in the input
    sizes: Array
    alts: Array | None = None  # for each of ``rows``, a code into ``alt_labels``
    alt_labels: list[Hashable] = field(default_factory=list)
    counts: Array | None = None  # long data: for each input row; grouped binary data: (2, input rows)
    outcome_levels: tuple[Hashable, ...] = ()
    unavailable: Array | None = None  # positions in the input
    dropped: dict[str, int] = field(default_factory=dict)
    missing_by_column: dict[Hashable, int] = field(default_factory=dict)  # cases; or rows, where those are dropped
    incomplete_rows: int = 0  # how many missing="alternative" dropped
    lost_counts: Array | None = None  # for each case, the outcome of those rows, summed; NaN if it is unknown

    def __len__(self) -> int:
        return len(self.sizes)

    @lazy
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @property
    def outside(self) -> Array | None:
        """Which of ``rows`` are the no-choice option."""
        if self.alts is None or self.roles.outside not in self.alt_labels:
            return None
        return self.alts == self.alt_labels.index(self.roles.outside)

    @property
    def first(self) -> Array:
        """For each case, the input row that speaks for it: never the outside option's, if there is another."""
        if not self.roles.long:
            return self.rows
        outside = self.outside
        if outside is None:
            return self.rows[self.starts]
        skips_one = outside[self.starts] & (self.sizes > 1)
        return self.rows[self.starts + skips_one]

    def view(self, rows: Array) -> Table:
        """The table at these rows, without the cost of picking them where they are all the rows in order."""
        every_row = rows is self.rows and len(rows) == len(self.table) and not self.roles.long
        return self.table if every_row else self.table.take(rows)

    @property
    def inside(self) -> Table:
        """The table at the rows that are not the outside option's, in any order."""
        outside = self.outside
        rows = self.rows if outside is None else self.rows[~outside]
        return self.table if len(rows) == len(self.table) else self.table.take(rows)

    def per_case(self, values: Array, reduce: np.ufunc = np.add) -> Array:
        """One value for each case, from one for each of ``rows``."""
        if not self.roles.long or not len(self):
            return values
        return reduce.reduceat(values, self.starts)

    def without(self, unwanted: Array, reason: str) -> "Cases":
        """The other cases, with a count of these under the reason for dropping them."""
        if not unwanted.any():
            return self
        kept_rows = np.repeat(~unwanted, self.sizes)
        return replace(
            self,
            rows=self.rows[kept_rows],
            sizes=self.sizes[~unwanted],
            alts=None if self.alts is None else self.alts[kept_rows],
            lost_counts=None if self.lost_counts is None else self.lost_counts[~unwanted],
            dropped={**self.dropped, reason: self.dropped.get(reason, 0) + int(unwanted.sum())},
        )

    def without_rows(self, incomplete: Array) -> "Cases":
        """The same cases, less some of ``rows``. A case may be left with none."""
        return replace(
            self,
            rows=self.rows[~incomplete],
            sizes=self.sizes - self.per_case(incomplete.astype(np.intp)),
            alts=None if self.alts is None else self.alts[~incomplete],
            incomplete_rows=int(incomplete.sum()),
        )

    def refuse(self, faulty: Array, problem: str, remedy: str) -> None:
        if faulty.any():
            ids = case_ids(self.table.frame, self.roles, self.first[faulty])
            raise DataError(f"{problem} in {counted(len(ids), 'case')}: {listing(ids)}. {remedy}")

    def varies(self, name: Hashable, skip_outside: bool = False) -> Array:
        """The cases within which a column is not constant."""
        differs = self.table.whole(name).differs(self.rows, np.repeat(self.first, self.sizes))
        if skip_outside:
            outside = self.outside
            if outside is not None:
                differs &= ~outside
        return self.per_case(differs, np.logical_or)

    def amounts(self, name: Hashable, role: str) -> Array | None:
        """Each case's value of a column of weights or sizes, checked; None if no column is named."""
        if name is None:
            return None
        return responses.amounts(name, self.view(self.first)[name], role)

    def units(self) -> Array | None:
        """Each case's panel, numbered in order of id."""
        if self.roles.panel is None:
            return None
        return self.view(self.first)[self.roles.panel].factorized()[0]


def case_ids(frame: pd.DataFrame, roles: Roles, rows: Array) -> list[Hashable]:
    """How the user knows the cases of these rows: by id in long data, and otherwise by index label."""
    if not roles.long:
        return frame.index[rows].tolist()
    columns = [map(plain_label, frame[key].iloc[rows].tolist()) for key in roles.keys]
    if len(columns) == 1:
        return list(columns[0])
    return list(zip(*columns, strict=True))


def alternative_codes(cases: Cases, alternatives: Sequence[Hashable]) -> Array:
    """For each of the cases' rows, its position among the model's alternatives, or -1."""
    assert cases.alts is not None
    return positions_of(cases.alt_labels, alternatives)[cases.alts]
