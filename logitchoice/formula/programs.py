"""Compiling a factor's code so that it reads its columns, constants and stateful calls through us."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice.exceptions import FormulaError
from logitchoice.formula.expressions import Expression, Node
from logitchoice.formula.functions import Reach


class Use(NamedTuple):
    """Where a column stands in the code, which decides the dtype that it is given."""

    column: Any
    in_step: bool = False  # beneath a comparison, a rounding or a lookup
    in_unknown: bool = False  # beneath a function of which nothing is known
    as_values: bool = False  # directly beneath arithmetic, which a Categorical has none of


class Program(NamedTuple):
    """It reads ``__column__(i)`` for ``uses[i]``, ``__values__[text]``, ``__stateful__[i]`` and `HELPERS`."""

    code: CodeType
    uses: list[Use]


def _widened(values: Any, dtype: str) -> Any:
    """Integers as a type in which they do not overflow, and anything else as it is."""
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    fits = kind == "i" or (kind == "u" and (values.dtype.itemsize < 8 or dtype == "float64"))
    return values.astype(dtype) if fits and np.ndim(values) and values.dtype != dtype else values


def _doubled(values: Any) -> Any:
    return values.astype(float) if isinstance(values, pd.Series) else np.asarray(values, float)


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


def _item(name: str, key: Any) -> ast.expr:
    return ast.Subscript(ast.Name(name, ast.Load()), ast.Constant(key), ast.Load())


class _Rewriter:
    """Makes a changed copy of the tree."""

    def __init__(self, expression: Expression, smooth: bool) -> None:
        self.expression, self.smooth = expression, smooth
        self.uses: list[Use] = []
        self.replacements: dict[ast.AST, ast.expr] = {}
        self.widenings: dict[ast.AST, str] = {}
        self.casts: dict[ast.AST, ast.expr] = {}  # those to be made in double precision, and their operands
        self._plan(expression.root, Use(None), integral=False)
        for number, node in enumerate(stateful_calls(expression)):
            assert isinstance(node.syntax, ast.Call)
            self.replacements[node.syntax.func] = _item("__stateful__", number)

    def _plan(self, node: Node, use: Use, integral: bool) -> None:
        if node.column is not None:
            self.replacements[node.syntax] = _call("__column__", ast.Constant(len(self.uses)))
            self.uses.append(use._replace(column=node.column))
            return
        function, unknown = node.function, node.function.reach is Reach.UNKNOWN
        integral = integral or function.integral
        if self.smooth and function.narrows and not use.in_step:
            self.casts[node.syntax] = node.operands[0].syntax
        use = Use(None, use.in_step or node.is_step, use.in_unknown or unknown, self._is_arithmetic(node))
        for inner in (*node.operands, *node.settings):
            self._plan(inner, use, integral)
            if inner.columns and (function.grows or isinstance(node.syntax, ast.BinOp)):
                self.widenings[inner.syntax] = "float64" if function.grows and not integral else "int64"

    def _is_arithmetic(self, node: Node) -> bool:
        """Whether it is an operator, or a listed function that is neither a method nor patsy's ``I`` or ``C``."""
        if node.function.reach is Reach.UNKNOWN or isinstance(node.syntax, ast.Attribute):
            return False
        if not isinstance(node.syntax, ast.Call):
            return True
        callee = node.syntax.func
        return self.expression.reader.resolve(callee) is not None and getattr(callee, "id", "") not in ("I", "C")

    def copy(self, syntax: Any) -> Any:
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
        return _call("__widened__", new, ast.Constant(self.widenings[syntax])) if syntax in self.widenings else new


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
