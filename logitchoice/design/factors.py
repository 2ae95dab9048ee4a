"""One factor of a formula: which columns it reads, what it learns from the estimation data, and its values."""

import ast
import builtins
import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.design.columns import (
    Column,
    Table,
    local_levels,
    merge_levels,
    positions_of,
    read_column,
    refuse_disguised_numbers,
    refuse_near_twins,
)
from logitchoice.design.formula import parse_code
from logitchoice.design.transforms import BUILTINS, Categorised
from logitchoice.exceptions import DataError, FormulaError, LogitChoiceError, listing, shown, unknown
from logitchoice.parallel import Partitions

_MAY_OVERFLOW = re.compile(r"\*|power|square|prod|multiply")
_NEEDS_INTEGERS = re.compile(r"[|&^~\[]|<<|>>|astype|^C\(")


class _Names(NamedTuple):
    values: tuple[str, ...]  # Read as variables,
    quoted: tuple[str, ...]  # through Q(),
    called: tuple[str, ...]  # or called.


def _quoted_name(node: ast.AST) -> str | None:
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


@lru_cache(maxsize=1024)
def _names(code: str) -> _Names:
    nodes = list(ast.walk(parse_code(code)))
    functions = [node.func for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    variables = [node for node in nodes if isinstance(node, ast.Name) and node not in functions]
    local = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return _Names(
        tuple(dict.fromkeys(node.id for node in variables if node.id not in local)),
        tuple(name for node in nodes if (name := _quoted_name(node)) is not None),
        tuple(node.id for node in functions if node.id != "Q"),
    )


@lru_cache(maxsize=1024)
def _compiled(code: str, stateful: tuple[str, ...]) -> tuple[CodeType, list[tuple[str, CodeType]]]:
    """The expression, and each stateful call in it, innermost first. Call ``i`` goes to ``__stateful__[i]``."""
    calls: list[tuple[str, CodeType]] = []

    def build(node: Any) -> CodeType:
        return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")

    class Rewriter(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            self.generic_visit(node)
            if isinstance(node.func, ast.Name) and (name := node.func.id) in stateful:
                node.func = parse_code(f"__stateful__[{len(calls)}]").body
                calls.append((name, build(node)))
            return node

    try:
        return build(Rewriter().visit(parse_code(code).body)), calls
    except SyntaxError as error:
        raise FormulaError(f"Cannot read {code!r} in the formula: {error.msg}.") from None


def _sole_column(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else _quoted_name(node)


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
        return isinstance(call, ast.Call) and bool(call.args) and _sole_column(call.args[0]) is not None

    def _lookup(self, name: str) -> Any:
        return self.environment[name] if name in self.environment else BUILTINS.get(name)

    def _program(self) -> tuple[CodeType, list[tuple[str, CodeType]]]:
        called = _names(self.code).called
        return _compiled(
            self.code, tuple(n for n in called if hasattr(self._lookup(n), "__patsy_stateful_transform__"))
        )

    def new_transforms(self) -> list[Any]:
        calls = [] if self.bare else self._program()[1]
        return [self._lookup(name).__patsy_stateful_transform__() for name, _ in calls]

    def _run(self, program: CodeType, table: Table, *more: Any) -> Any:
        floats = _MAY_OVERFLOW.search(self.code) and not _NEEDS_INTEGERS.search(self.code)
        data = {}
        for name in self.columns:
            column = table[name]
            if floats and column.kind == "number":
                column = replace(column, values=column.values.astype(float, copy=False))
            data[name] = column.series(keep_categories=self.declared_categorical)
        variables = {name: series for name, series in data.items() if name in _names(self.code).values}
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
    names, environment = _names(code), {}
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
            raise FormulaError(unknown("column", name, frame.columns) + _index_advice(name, frame))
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
    return Factor(code, columns, _sole_column(body) is not None, environment)


def _index_advice(name: str, frame: pd.DataFrame) -> str:
    return " It is in the index: use data.reset_index()." if name in frame.index.names else ""


def aligned(values: Any, frame: pd.DataFrame, what: str) -> Any:
    """One value for each row of the frame: by label for a Series, otherwise by position."""
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        if not (values.index.is_unique and frame.index.isin(values.index).all()):
            raise DataError(
                f"The index of {what} does not match that of the data. Pass it as a column, or as an array."
            )
        values = values.reindex(frame.index)
    if np.ndim(values) != 1 or len(values) != len(frame):
        raise DataError(f"{what} must name a column, or give one value for each of the {len(frame):,} rows.")
    return values.array.copy() if isinstance(values, pd.Series) else pd.Series(values, copy=True).array


class _Survey(NamedTuple):
    kind: str
    levels: tuple[list[Any], pd.Index | None] | None
    width: int
    box: Categorised | None
    pointwise: bool


def _is_pointwise(factor: Factor, table: Table, value: Column | Array) -> bool:
    """Whether the two most extreme rows keep their values when each is evaluated alone."""
    ranking = value.values if isinstance(value, Column) else value[:, 0]
    for row in (ranking.argmin(), ranking.argmax()):
        try:
            alone, _ = factor.raw(table.take(np.array([row, row])))
        except LogitChoiceError:
            return False
        if isinstance(value, Column) and isinstance(alone, Column) and value.kind != "number":
            same = alone.levels() == value.take(np.array([row])).levels()
        else:
            first, second = (part.values if isinstance(part, Column) else part for part in (alone, value))
            same = first[0].shape == second[row].shape and np.allclose(first[0], second[row], 1e-9, 0, True)
        if not same:
            return False
    return True


def _survey(factor: Factor, table: Table) -> _Survey | None:
    if not len(table):
        return None
    if factor.bare and not factor.declared_categorical and table.whole(factor.columns[0]).kind == "number":
        return _Survey("number", None, 1, None, True)
    value, box = factor.raw(table)
    pointwise = factor.bare or _is_pointwise(factor, table, value)
    if not isinstance(value, Column):
        return _Survey("number", None, value.shape[1], None, pointwise)
    categorical = box is not None or value.kind != "number"
    return _Survey(value.kind, local_levels(value) if categorical else None, 1, box, pointwise)


def _memorize(factor: Factor, transform: Any, table: Table) -> Any:
    transform = copy.deepcopy(transform)
    if len(table):
        factor._run(factor._program()[1][len(factor.transforms)][1], table, transform.memorize_chunk)
    return transform


def _finish(code: str, transform: Any) -> Any:
    transform = copy.deepcopy(transform)
    try:
        transform.memorize_finish()
    except Exception as error:
        raise FormulaError(f"Cannot evaluate {code}: {error}.") from None
    return transform


def learn_factor(factor: Factor, tables: Partitions) -> tuple[Factor, Any]:
    """The factor with its transforms fitted and its levels found, and the contrast that it asks for."""
    for transform in factor.new_transforms():
        fitted = tables.fold(partial(_memorize, factor), transform, partial(_finish, factor.code))
        factor = replace(factor, transforms=(*factor.transforms, fitted))
    surveys = [survey for survey in tables.gather(partial(_survey, factor)) if survey]
    first = surveys[0]
    factor = replace(factor, pointwise=all(survey.pointwise for survey in surveys))
    if first.levels is None:
        return replace(factor, width=first.width), None
    levels = merge_levels(survey.levels for survey in surveys if survey.levels)
    if first.box is None:
        refuse_disguised_numbers(factor.code, first.kind, levels[: limits.FACTOR_LEVELS])
    limits.within(len(levels), limits.FACTOR_LEVELS, f"Levels of {factor.code}", "Is it an id, or a quantity?")
    # Codes such as "Aa" and "AA" can be meant, and C() says so. Stray spaces never are.
    refuse_near_twins(levels, factor.code, str.casefold if first.box is None else str)
    if first.box and first.box.levels is not None:
        declared = pd.Index(list(first.box.levels)).tolist()
        if stray := [level for level in levels if level not in declared]:
            raise DataError(f"{factor.code} has values that its levels= leaves out: {listing(stray)}.")
        levels = [level for level in declared if level in levels]
    return replace(factor, levels=tuple(levels)), first.box and first.box.contrast
