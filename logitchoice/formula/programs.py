"""Compiling a factor's code so that it reads its columns, constants and stateful calls through us."""

import ast
from collections.abc import Hashable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import FormulaError
from logitchoice.formula.expressions import Expression, Node
from logitchoice.formula.functions import Reach
from logitchoice.formula.syntax import callee_name


class Use(NamedTuple):
    """Where a column stands in the code, which decides the dtype that it is given."""

    column: Hashable
    in_step: bool = False  # beneath a comparison, a rounding or a lookup
    in_unknown: bool = False  # beneath a function of which nothing is known
    as_values: bool = False  # directly beneath arithmetic, which a Categorical has none of


class Program(NamedTuple):
    """It reads ``__column__(i)`` for ``uses[i]``, ``__values__[text]``, ``__stateful__[i]`` and `HELPERS`."""

    code: CodeType
    uses: list[Use]


def _widened(values: Any, dtype: str) -> object:
    """Integers as a type in which they do not overflow, and anything else as it is."""
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    fits = kind == "i" or (kind == "u" and (values.dtype.itemsize < 8 or dtype == "float64"))
    if fits and np.ndim(values) and values.dtype != dtype:
        return values.astype(dtype)
    return values


def _doubled(values: object) -> Array | pd.Series:
    """Values in double precision."""
    if isinstance(values, pd.Series):
        return values.astype(float)
    return np.asarray(values, float)


HELPERS = {"__widened__": _widened, "__doubled__": _doubled}


def stateful_calls(expression: Expression) -> list[Node]:
    """Innermost first, which is the order in which they are fitted."""

    def beneath(node: Node) -> Iterator[Node]:
        for inner in (*node.operands, *node.settings):
            yield from beneath(inner)
        if expression.reader.is_stateful(node.syntax):
            yield node

    return list(beneath(expression.root))


def _call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _item(name: str, key: str | int | None) -> ast.expr:
    return ast.Subscript(ast.Name(name, ast.Load()), ast.Constant(key), ast.Load())


class _Rewriter:
    """Makes a changed copy of the tree."""

    def __init__(self, expression: Expression, smooth: bool) -> None:
        self.expression = expression
        self.smooth = smooth
        self.uses: list[Use] = []
        self.replacements: dict[ast.AST, ast.expr] = {}
        self.widenings: dict[ast.AST, str] = {}  # the pieces whose integers could overflow, and a type that holds them
        self.casts: dict[ast.AST, ast.expr] = {}  # those to be made in double precision, and their operands
        self._plan(expression.root, Use(None), integral=False)
        for number, node in enumerate(stateful_calls(expression)):
            assert isinstance(node.syntax, ast.Call)
            self.replacements[node.syntax.func] = _item("__stateful__", number)

    def _plan(self, node: Node, use: Use, integral: bool) -> None:
        """Decide what changes at and beneath a node. ``integral`` says that something above it tells 3 from 3.0."""
        if node.column is not None:
            self.replacements[node.syntax] = _call("__column__", ast.Constant(len(self.uses)))
            self.uses.append(use._replace(column=node.column))
            return
        function = node.function
        integral = integral or function.integral
        if self.smooth and function.narrows and not use.in_step:
            self.casts[node.syntax] = node.operands[0].syntax
        inner_use = Use(
            column=None,
            in_step=use.in_step or node.is_step,
            in_unknown=use.in_unknown or function.reach is Reach.UNKNOWN,
            as_values=self._is_arithmetic(node),
        )
        wide_type = "float64" if function.grows and not integral else "int64"
        for inner in (*node.operands, *node.settings):
            self._plan(inner, inner_use, integral)
            if inner.columns and (function.grows or isinstance(node.syntax, ast.BinOp)):
                self.widenings[inner.syntax] = wide_type

    def _is_arithmetic(self, node: Node) -> bool:
        """Whether it is an operator, or a listed function that is neither a method nor patsy's ``I`` or ``C``."""
        if node.function.reach is Reach.UNKNOWN or isinstance(node.syntax, ast.Attribute):
            return False
        if not isinstance(node.syntax, ast.Call):
            return True
        is_method = self.expression.reader.resolve(node.syntax.func) is None
        return not is_method and callee_name(node.syntax) not in ("I", "C")

    def copy(self, syntax: Any) -> Any:
        """A node, or any field of one, with the planned changes made."""
        if isinstance(syntax, list):
            return [self.copy(each) for each in syntax]
        if not isinstance(syntax, ast.AST):
            return syntax
        text = self.expression.code.text(syntax) if isinstance(syntax, ast.expr) else None
        if syntax in self.replacements:
            new: Any = self.replacements[syntax]
        elif text in self.expression.reader.outlines:
            new = _item("__values__", text)
        elif syntax in self.casts:
            new = _call("__doubled__", self.copy(self.casts[syntax]))
        else:
            new = type(syntax)(**{field: self.copy(value) for field, value in ast.iter_fields(syntax)})
        if syntax in self.widenings:
            new = _call("__widened__", new, ast.Constant(self.widenings[syntax]))
        return new


@lru_cache(maxsize=1024)
def program(expression: Expression, syntax: ast.expr, smooth: bool) -> Program:
    """A piece of an expression, or all of it, ready to evaluate. With ``smooth``, only steps lose any digits."""
    rewriter = _Rewriter(expression, smooth)
    try:
        tree = ast.fix_missing_locations(ast.Expression(rewriter.copy(syntax)))
        return Program(compile(tree, "<formula>", "eval"), rewriter.uses)
    except (SyntaxError, ValueError) as error:
        written = expression.code.written(expression.code.root)
        raise FormulaError(f"Cannot read {written!r} in the formula: {getattr(error, 'msg', error)}.") from None
