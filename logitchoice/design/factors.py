"""One factor of a formula: which columns it reads, and its values."""

import ast
import builtins
import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.design.columns import Column, Table, aligned, index_advice, positions_of, read_column
from logitchoice.design.expressions import compiled, names_in, sole_column
from logitchoice.design.formula import parse_code
from logitchoice.design.transforms import BUILTINS, Categorised
from logitchoice.exceptions import DataError, FormulaError, LogitChoiceError, listing, shown, unknown

_MAY_OVERFLOW = re.compile(r"\*|power|square|prod|multiply")
_NEEDS_INTEGERS = re.compile(r"[|&^~\[]|<<|>>|astype|^C\(")


@dataclass(frozen=True)
class Factor:
    """A column, or a Python expression in columns.

    Attributes
    ----------
    bare
        Whether it is one column as it stands, or that column inside a plain ``C()``.
    environment
        The caller's functions, modules and constants that the expression names.
    transforms
        The fitted state of each stateful call.
    levels, width
        What was learned: its levels if it is categorical, or else its number of columns.
    pointwise
        Whether each row's value depends on that row alone, as that of ``x - x.mean()`` does not.
    """

    code: str
    columns: tuple[Any, ...]
    bare: bool
    environment: Mapping[str, Any] = field(default_factory=dict)
    transforms: tuple[Any, ...] = ()
    levels: tuple[Any, ...] | None = None
    width: int = 0
    pointwise: bool = True

    @property
    def declared_categorical(self) -> bool:
        return self.code.startswith("C(") and self.code not in self.columns

    @property
    def shows_column(self) -> bool:
        """Whether its values are those of one column, whatever contrast it asks for."""
        if self.bare or not self.declared_categorical:
            return self.bare
        call = parse_code(self.code).body
        return isinstance(call, ast.Call) and bool(call.args) and sole_column(call.args[0]) is not None

    def _lookup(self, name: str) -> Any:
        return self.environment[name] if name in self.environment else BUILTINS.get(name)

    def _program(self) -> tuple[CodeType, list[tuple[str, CodeType]]]:
        called = names_in(self.code).called
        return compiled(self.code, tuple(n for n in called if hasattr(self._lookup(n), "__patsy_stateful_transform__")))

    def new_transforms(self) -> list[Any]:
        calls = [] if self.bare else self._program()[1]
        return [self._lookup(name).__patsy_stateful_transform__() for name, _ in calls]

    def memorize(self, transform: Any, table: Table) -> None:
        """Show these rows to the first stateful call that is not yet fitted."""
        self._run(self._program()[1][len(self.transforms)][1], table, transform.memorize_chunk)

    def _run(self, program: CodeType, table: Table, *more: Any) -> Any:
        floats = _MAY_OVERFLOW.search(self.code) and not _NEEDS_INTEGERS.search(self.code)
        data = {}
        for name in self.columns:
            column = table[name]
            if floats and column.kind == "number":
                column = replace(column, values=column.values.astype(float, copy=False))
            data[name] = column.series(keep_categories=self.declared_categorical)
        variables = {name: series for name, series in data.items() if name in names_in(self.code).values}
        stateful = [*(transform.transform for transform in self.transforms), *more]
        scope = {**BUILTINS, **self.environment, **variables, "Q": data.__getitem__, "__stateful__": stateful}
        try:
            with np.errstate(all="ignore"):
                return eval(program, scope)
        except Exception as error:
            raise self._failure(table, error) from None

    def _failure(self, table: Table, error: Exception) -> LogitChoiceError:
        text = [name for name in self.columns if table[name].kind == "text"]
        advice = f" {listing(text)} holds text; if it should hold numbers, use pd.to_numeric." if text else ""
        if isinstance(error, NotImplementedError) and "knots" in str(error):
            advice = " To predict there, give bs() a wider lower_bound and upper_bound when fitting."
        kind = DataError if text or self.width or self.levels else FormulaError
        return kind(f"Cannot evaluate {self.code}: {type(error).__name__}: {str(error).rstrip('.')}.{advice}")

    def raw(self, table: Table) -> tuple[Column | Array, Categorised | None]:
        """A column, or a (rows, width) matrix; and the arguments of ``C()`` if it was called."""
        if self.bare:
            return table[self.columns[0]], Categorised(None) if self.declared_categorical else None
        if not self.pointwise and table.rows is not None:
            # Something like x.shift() must see the rows in the order that the user gave them.
            order = np.argsort(table.rows)
            value, box = replace(self, pointwise=True).raw(table.take(order))
            return value.take(np.argsort(order)) if isinstance(value, Column) else value[np.argsort(order)], box
        value, box = self._run(self._program()[0], table), None
        while isinstance(value, Categorised):
            box, value = replace(box or value, data=None), value.data
        if not isinstance(value, pd.Series | pd.Categorical):
            value = np.asarray(value if isinstance(value, np.ndarray | pd.DataFrame | pd.Index | list) else None)
            value = value[:, 0] if value.shape[1:] == (1,) else value
        if value.shape[:1] != (len(table),) or value.ndim > 2 or (value.ndim == 2 and value.dtype.kind not in "fiub"):
            raise FormulaError(f"{self.code} must give one value, or one row of numbers, for each row of the data.")
        if value.ndim == 2:
            return value.astype(float, copy=False), None
        column = read_column(pd.Series(value), self.code)
        if column.missing is not None and (box or column.kind != "number"):
            raise DataError(
                f"{self.code} gives a missing value in {column.missing.sum():,} rows whose data are complete."
            )
        if column.missing is not None:
            column = Column("number", np.where(column.missing, np.nan, column.values))
        return column, box

    def values(self, table: Table) -> Array:
        """(rows,) codes into the learned levels, or (width, rows) numbers."""
        value, _ = self.raw(table)
        if not isinstance(value, Column):
            return value.T
        if self.levels is None:
            return value.numbers(self.code, "numeric when the model was fitted")[None]
        codes, labels = value.factorized()
        positions = positions_of(labels.tolist(), self.levels)
        if (positions < 0).any():
            raise DataError(
                f"{self.code} has the level {listing(labels[positions < 0])}, for which the model has no coefficient. "
                f"Its levels are {listing(self.levels, 12)}. Recode or drop those rows."
            )
        return positions[codes]


def find_factor(code: str, frame: pd.DataFrame, namespace: Mapping[str, Any]) -> Factor:
    """Resolve a factor's names. A caller's variable with a value for each row is added to ``frame``, our own copy."""
    if code in frame.columns:
        return Factor(code, (code,), bare=True)
    names, environment = names_in(code), {}
    for name in (*names.quoted, *names.values):
        if name in frame.columns:
            continue
        value = namespace.get(name)
        if isinstance(value, pd.Series | np.ndarray | pd.Categorical) and value.shape == (len(frame),):
            frame[name] = aligned(value, frame, name)
        elif (
            name in names.quoted
            or name == code
            or not (name in namespace or name in BUILTINS or name in vars(builtins))
        ):
            raise FormulaError(unknown("column", name, frame.columns) + index_advice(name, frame))
        elif name in namespace:
            environment[name] = copy.copy(value) if isinstance(value, list | dict | np.ndarray | pd.Series) else value
    for name in names.called:
        own = namespace.get(name)
        if callable(own) and not (name in BUILTINS and getattr(own, "__module__", "").startswith("patsy")):
            environment[name] = own
        elif name not in BUILTINS and name not in vars(builtins):
            hint = f" Write np.{name}." if hasattr(np, name) else ""
            raise FormulaError(f"Unknown function {shown(name)} in {code}.{hint}")
    columns = tuple(dict.fromkeys(name for name in (*names.values, *names.quoted) if name in frame.columns))
    if not columns:
        raise FormulaError(f"{code} uses no column of the data. Add its values to the data as a column.")
    body = parse_code(code).body
    match body:
        case ast.Call(func=ast.Name(id="C"), args=[inner], keywords=[]) if "C" not in environment:
            body = inner
    return Factor(code, columns, sole_column(body) is not None, environment)
