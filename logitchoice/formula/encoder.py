"""One part of a formula as design columns. patsy chooses and names the columns; they are filled in here."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import patsy
import patsy.builtins

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.exceptions import FormulaError, IdentificationError, listing
from logitchoice.formula.columns import Table
from logitchoice.formula.factors import Factor
from logitchoice.formula.learning import learn_factor
from logitchoice.formula.parsing import Term
from logitchoice.formula.slopes import slopes
from logitchoice.parallel import thread_map
from logitchoice.partitions import Partitions

_MANY_ROWS = 50_000  # From here, threads and sparing a copy save more than they cost.


@dataclass(frozen=True)
class DesignColumn:
    """A product of pieces, one per factor: a column of a numeric factor, one level's dummy, or a value per level."""

    name: str
    term: str
    pieces: tuple[tuple[str, int | tuple[float, ...]], ...]


@dataclass(frozen=True)
class Encoder:
    factors: Mapping[str, Factor]
    columns: tuple[DesignColumn, ...]

    @cached_property
    def variables(self) -> list[Any]:
        """The data columns that it reads."""
        return list(dict.fromkeys(name for factor in self.factors.values() for name in factor.columns))

    def factors_of(self, column: DesignColumn) -> list[Factor]:
        return [self.factors[code] for code, _ in column.pieces]

    @cached_property
    def _users(self) -> dict[Any, list[int]]:
        users: dict[Any, list[int]] = {}
        for index, column in enumerate(self.columns):
            for name in {name for factor in self.factors_of(column) for name in factor.columns}:
                users.setdefault(name, []).append(index)
        return users

    def using(self, variable: Any) -> list[int]:
        """The design columns that depend on a data column."""
        return self._users.get(variable, [])

    @cached_property
    def dummy_groups(self) -> list[range]:
        """Runs of columns of which no row has more than one: dummies of the same factors, perhaps times a number."""
        groups, start = [], 0
        for _, members in itertools.groupby(self.columns, lambda column: list(dict(column.pieces))):
            columns = list(members)
            dummies = all(isinstance(pick, int) for column in columns for _, pick in column.pieces)
            if dummies and all(factor.width <= 1 for factor in self.factors_of(columns[0])):
                groups.append(range(start, start + len(columns)))
            start += len(columns)
        return groups

    def encode_groups(self, table: Table, groups: Sequence[range]) -> Array:
        """Two rows for each of `dummy_groups`: which of its columns a row has, from 1, or 0 for none; and its value."""
        matrix = np.ones((len(groups), 2, len(table)))
        for run, (numbers, values) in zip(groups, matrix, strict=True) if len(table) else ():
            factors = self.factors_of(self.columns[run.start])
            lookup = np.zeros([len(factor.levels or [0]) for factor in factors])
            for number, index in enumerate(run, 1):
                picks: list[Any] = [pick for _, pick in self.columns[index].pieces]
                lookup[tuple(picks)] = number
            numbers[:] = lookup[tuple(factor.values(table) if factor.levels else 0 for factor in factors)]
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
        large = len(table) >= _MANY_ROWS
        if large and not given and (own := self._as_stored(columns, table)) is not None:
            return own
        matrix, shared = np.empty((len(columns), len(table))), dict(given or {})
        for code in {code for column in columns for code, _ in column.pieces} - set(shared):
            factor = self.factors[code]
            # Plain numeric columns are read as they are needed, so that no second copy of the data builds up.
            if factor.levels is not None or not factor.bare:
                shared[code] = factor.expected(table)

        def piece(code: str, pick: int | tuple[float, ...]) -> Array:
            values = shared[code] if code in shared else self.factors[code].expected(table)
            if values.ndim == 2:  # Numbers, or the shares of a blend's levels.
                return values[pick] if isinstance(pick, int) else np.array(pick) @ values
            return values == pick if isinstance(pick, int) else np.array(pick)[values]

        def fill(index: int) -> None:
            pieces = columns[index].pieces
            matrix[index] = piece(*pieces[0]) if pieces else 1
            for code, pick in pieces[1:]:
                with np.errstate(all="ignore"):  # What is not finite is reported by name, later.
                    matrix[index] *= piece(code, pick)

        list((thread_map if large else map)(fill, range(len(columns))))
        return matrix

    def slopes(self, table: Table, name: Any, spread: float) -> Array:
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
        factors = [self.factors[code] for column in columns for code, _ in column.pieces]
        plain = all(len(column.pieces) == 1 for column in columns) and all(f.bare and f.width for f in factors)
        if not plain or table.rows is not None or table.replaced:
            return None
        stored = table.frame[[factor.columns[0] for factor in factors]]
        return np.ascontiguousarray(stored.to_numpy().T) if (stored.dtypes == np.float64).all() else None

    def constant_terms(self) -> list[str]:
        """The terms whose columns add up to one in every row: the intercept, or a full set of dummies."""
        found = []
        for term, group in itertools.groupby(self.columns, lambda column: column.term):
            columns = list(group)
            levels = [factor.levels for factor in self.factors_of(columns[0])]
            dummies = all(isinstance(pick, int) for column in columns for _, pick in column.pieces)
            if dummies and all(levels) and len(columns) == np.prod([len(each or ()) for each in levels]):
                found.append(term)
        return found


class _Outline:
    """Stands in for a learned factor, so that patsy can choose contrasts without seeing any data."""

    origin = None

    def __init__(self, factor: Factor, contrast: Any) -> None:
        self.factor, self.contrast = factor, contrast

    def name(self) -> str:
        return self.factor.code

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        if self.factor.levels is None:
            return np.zeros((1, self.factor.width))
        return patsy.builtins.C([], self.contrast, list(self.factor.levels))


def _pick(contrast: Any, index: int) -> int | tuple[float, ...]:
    if contrast is None:
        return index
    values = contrast.matrix[:, index]
    return int(values.argmax()) if np.count_nonzero(values) == 1 == values.max() else tuple(values.tolist())


def _design_columns(info: Any) -> Iterable[DesignColumn]:
    names = iter(info.column_names)
    for term, subterms in info.term_codings.items():
        for subterm in subterms:
            choices = []
            for outline in subterm.factors:
                contrast = subterm.contrast_matrices.get(outline)
                width = outline.factor.width if contrast is None else contrast.matrix.shape[1]
                choices.append([(outline.name(), _pick(contrast, index)) for index in range(width)])
            # patsy's leftmost factor varies fastest.
            for pieces in itertools.product(*reversed(choices)):
                yield DesignColumn(next(names), term.name(), pieces[::-1])


def _check_sizes(terms: Sequence[Term], factors: Mapping[str, Factor]) -> None:
    for term in terms:
        size = math.prod(factors[code].width or len(factors[code].levels or ()) for code in term)
        limits.within(size, limits.PARAMETERS, f"Columns of the term {':'.join(term)}", "Use fewer levels.")
    for factor in factors.values():
        if factor.levels is not None and len(factor.levels) < 2:
            raise IdentificationError(
                f"{factor.code} takes the one value {listing(factor.levels)} in the cases used, so it has no effect to "
                "estimate. Drop it from the formula."
            )


def learn_encoder(terms: Sequence[Term], found: Mapping[str, Factor], tables: Partitions, constant: bool) -> Encoder:
    """Learn a part from the data. Without ``constant`` it is coded as if it had an intercept, which is left out."""
    codes = list(dict.fromkeys(code for term in terms for code in term))
    if not codes:
        return Encoder({}, (DesignColumn("Intercept", "Intercept", ()),) if constant and terms else ())
    outlines = {code: _Outline(*learn_factor(found[code], tables)) for code in codes}
    factors = {code: outline.factor for code, outline in outlines.items()}
    _check_sizes(terms, factors)
    terms = terms if constant else [(), *filter(None, terms)]
    described = [patsy.Term([outlines[code] for code in term]) for term in terms]
    try:
        (info,) = patsy.design_matrix_builders([described], lambda: iter([{}]), patsy.EvalEnvironment([]))
        columns = tuple(column for column in _design_columns(info) if constant or column.pieces)
    except Exception as error:
        asking = [code for code, outline in outlines.items() if outline.contrast is not None] or codes
        raise FormulaError(f"Cannot code {', '.join(asking)}: {getattr(error, 'message', error)}.") from None
    return Encoder(factors, columns)
