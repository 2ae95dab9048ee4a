"""One part of a formula as design columns. `coding` chooses and names the columns; they are filled in here."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.formula.columns import Table
from logitchoice.formula.factors import Factor
from logitchoice.formula.slopes import slopes
from logitchoice.parallel import thread_map

_MANY_ROWS = 50_000  # From here, threads save more than they cost,
_MANY_CELLS = 250_000  # and from here, so does sparing a copy.


Pick = int | tuple[float, ...]  # which column or level of a factor, or else a value for each level


@dataclass(frozen=True)
class DesignColumn:
    """A product of pieces, one per factor: a column of a numeric factor, one level's dummy, or a value per level."""

    name: str
    term: str
    pieces: tuple[tuple[str, Pick], ...]


@dataclass(frozen=True)
class Encoder:
    """One part's learned factors, by their code, and the design columns that are made of them."""

    factors: Mapping[str, Factor]
    columns: tuple[DesignColumn, ...]

    @cached_property
    def variables(self) -> list[Hashable]:
        """The data columns that it reads."""
        return list(dict.fromkeys(name for factor in self.factors.values() for name in factor.columns))

    def factors_of(self, column: DesignColumn) -> list[Factor]:
        return [self.factors[code] for code, _ in column.pieces]

    @cached_property
    def _users(self) -> dict[Hashable, list[int]]:
        users: dict[Hashable, list[int]] = {}
        for index, column in enumerate(self.columns):
            for name in {name for factor in self.factors_of(column) for name in factor.columns}:
                users.setdefault(name, []).append(index)
        return users

    def using(self, variable: Hashable) -> list[int]:
        """The design columns that depend on a data column."""
        return self._users.get(variable, [])

    @cached_property
    def dummy_groups(self) -> list[range]:
        """Runs of columns of which no row has more than one: dummies of the same factors, perhaps times a number."""
        groups = []
        start = 0
        for _, members in itertools.groupby(self.columns, _codes):
            columns = list(members)
            if _has_no_contrasts(columns) and all(factor.width <= 1 for factor in self.factors_of(columns[0])):
                groups.append(range(start, start + len(columns)))
            start += len(columns)
        return groups

    def encode_groups(self, table: Table, groups: Sequence[range]) -> Array:
        """Two rows for each of `dummy_groups`: which of its columns a row has, from 1, or 0 for none; and its value."""
        if not len(table):
            return np.ones((2 * len(groups), 0))
        matrix = np.ones((len(groups), 2, len(table)))
        for run, (numbers, values) in zip(groups, matrix, strict=True):
            factors = self.factors_of(self.columns[run.start])
            # The number of the column at each combination of levels. A numeric factor counts as one level.
            lookup = np.zeros([len(factor.levels or [0]) for factor in factors])
            for number, index in enumerate(run, 1):
                picks: list[Any] = [pick for _, pick in self.columns[index].pieces]
                lookup[tuple(picks)] = number
            levels = tuple(factor.values(table) if factor.levels else 0 for factor in factors)
            numbers[:] = lookup[levels]
            with np.errstate(all="ignore"):
                values *= math.prod(factor.values(table)[0] for factor in factors if not factor.levels)
        return matrix.reshape(2 * len(groups), len(table))

    def encode(
        self, table: Table, which: Sequence[int] | None = None, given: Mapping[str, Array] | None = None
    ) -> Array:
        """The design, or some of its columns, as (K, rows). Factors, by their code, can be ``given`` other values."""
        columns = self.columns if which is None else [self.columns[i] for i in which]
        if not columns or not len(table):
            return np.empty((len(columns), len(table)))
        if len(table) * len(columns) >= _MANY_CELLS and not given:
            stored = self._as_stored(columns, table)
            if stored is not None:
                return stored

        matrix = np.empty((len(columns), len(table)))
        shared = dict(given or {})
        for code in {code for column in columns for code, _ in column.pieces} - set(shared):
            factor = self.factors[code]
            # Plain numeric columns are read as they are needed, so that no second copy of the data builds up.
            if factor.levels is not None or not factor.bare:
                shared[code] = factor.expected(table)

        def piece(code: str, pick: Pick) -> Array:
            if code in shared:
                return _picked(shared[code], pick)
            return _picked(self.factors[code].expected(table), pick)

        def fill(index: int) -> None:
            pieces = columns[index].pieces
            if not pieces:  # The intercept.
                matrix[index] = 1
                return
            matrix[index] = piece(*pieces[0])
            for code, pick in pieces[1:]:
                with np.errstate(all="ignore"):  # What is not finite is reported by name, later.
                    matrix[index] *= piece(code, pick)

        if len(table) >= _MANY_ROWS:
            list(thread_map(fill, range(len(columns))))
        else:
            for index in range(len(columns)):
                fill(index)
        return matrix

    def slopes(self, table: Table, name: Hashable, spread: float) -> Array:
        """The derivatives of the columns that are `using` a data column, by the product rule. Steps add nothing."""
        which = self.using(name)
        matrix = np.zeros((len(which), len(table)))
        for code, factor in self.factors.items():
            if name in factor.columns and not factor.shape(name).is_flat and len(table):
                rows = [row for row, index in enumerate(which) if code in dict(self.columns[index].pieces)]
                given = {code: slopes(factor, table, name, spread).values}
                matrix[rows] += self.encode(table, [which[row] for row in rows], given)
        return matrix

    def _as_stored(self, columns: Sequence[DesignColumn], table: Table) -> Array | None:
        """The frame's own memory, where the design is nothing but its columns of floats, as with arrays."""
        if table.rows is not None or table.replaced or any(len(column.pieces) != 1 for column in columns):
            return None
        factors = [self.factors_of(column)[0] for column in columns]
        if not all(factor.bare and factor.width for factor in factors):
            return None
        stored = table.frame[[factor.columns[0] for factor in factors]]
        if not (stored.dtypes == np.float64).all():
            return None
        return np.ascontiguousarray(stored.to_numpy().T)

    def constant_terms(self) -> list[str]:
        """The terms whose columns add up to one in every row: the intercept, or a full set of dummies."""
        found = []
        for term, group in itertools.groupby(self.columns, lambda column: column.term):
            columns = list(group)
            # A numeric factor has no levels, and so leaves no combinations.
            combinations = math.prod(len(factor.levels or ()) for factor in self.factors_of(columns[0]))
            if _has_no_contrasts(columns) and len(columns) == combinations:
                found.append(term)
        return found


def _has_no_contrasts(columns: Sequence[DesignColumn]) -> bool:
    """Whether every piece is a dummy or a column of numbers."""
    return all(isinstance(pick, int) for column in columns for _, pick in column.pieces)


def _picked(values: Array, pick: Pick) -> Array:
    """One piece of a design column, from a factor's `Factor.expected` values."""
    if values.ndim == 2:  # Numbers, or the shares of a blend's levels.
        if isinstance(pick, int):
            return values[pick]
        return np.array(pick) @ values
    if isinstance(pick, int):
        return values == pick
    return np.array(pick)[values]


def _codes(column: DesignColumn) -> list[str]:
    return [code for code, _ in column.pieces]
