"""Reading the Python code of a factor: what each piece of it calls, and on what."""

import ast
import builtins
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice.formula import functions
from logitchoice.formula.functions import Form, Function, Gaps, Reach
from logitchoice.formula.parsing import parse_code
from logitchoice.formula.transforms import BUILTINS

_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Value(Enum):
    """All that the syntax needs to know of something that is neither a module nor a listed function."""

    SCALAR = auto()
    TABLE = auto()
    TRANSFORM = auto()  # a stateful one of the caller's
    FILLER = auto()  # a function of the caller's that deals with missing values
    OTHER = auto()


def outline(value: object) -> object:
    """A module or a listed function as it is, and anything else as its `Value`."""
    if isinstance(value, ModuleType) or functions.listed(value):
        return value
    if hasattr(value, "__patsy_stateful_transform__"):
        return Value.TRANSFORM
    if functions.mentions_gaps(value):
        return Value.FILLER
    if pd.api.types.is_scalar(value):
        return Value.SCALAR
    if pd.api.types.is_list_like(value) and not callable(value):
        return Value.TABLE
    return Value.OTHER


def sole_column(node: ast.AST) -> str | None:
    """The name that a piece of code consists of, bare or in ``Q()``; None if it is anything more."""
    if isinstance(node, ast.Name):
        return node.id
    return quoted_name(node)


def callee_name(node: ast.AST) -> str:
    """The ``f`` of ``f(...)``; empty for any other piece of code."""
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name
    return ""


def quoted_name(node: ast.AST) -> str | None:
    """The name in ``Q("name")``; None for any other piece of code."""
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def inner_expressions(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions directly beneath a node."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield child
        else:
            yield from inner_expressions(child)


def _local_names(tree: ast.AST) -> Iterator[ast.Name]:
    """The names that a lambda or a comprehension binds for itself."""
    for scope in (node for node in ast.walk(tree) if isinstance(node, _SCOPES)):
        names = [node for node in ast.walk(scope) if isinstance(node, ast.Name)]
        bound = {node.arg for node in ast.walk(scope) if isinstance(node, ast.arg)}
        bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        # What a comprehension runs over is read outside it.
        outside: list[ast.AST] = []
        if not isinstance(scope, ast.Lambda):
            outside = list(ast.walk(scope.generators[0].iter))
        yield from (name for name in names if name.id in bound and name not in outside)


class Code:
    """A factor's code, parsed. The tree is shared, and never changed."""

    def __init__(self, text: str) -> None:
        self.root = parse_code(text).body
        nodes = [node for node in ast.walk(self.root) if isinstance(node, ast.expr)]
        self._texts = {node: ast.get_source_segment(text, node) or "" for node in nodes}
        self._local = set(_local_names(self.root))

    def text(self, node: ast.expr) -> str | None:
        """The piece of code by which a column or a value of the caller's is known. A local name has none."""
        if self.is_local(node):
            return None
        return sole_column(node) or self._texts[node]

    def written(self, node: ast.expr) -> str:
        return self._texts[node]

    def is_local(self, node: ast.AST) -> bool:
        return node in self._local


parsed = lru_cache(maxsize=1024)(Code)


class Call(NamedTuple):
    """A piece of code, as a function of other pieces."""

    function: Function
    operands: list[ast.expr]
    settings: list[ast.expr]


class Reader:
    """Reads code, given the `outline` of each of the caller's values by its text."""

    def __init__(self, code: Code, outlines: Mapping[str, object]) -> None:
        self.code = code
        self.outlines = outlines

    def resolve(self, node: ast.expr) -> object:
        """The `outline` of what a piece of code stands for, or None if it has to be computed."""
        text = self.code.text(node)
        if text is not None and text in self.outlines:
            return self.outlines[text]
        match node:
            case ast.Name(id=name) if text and name in BUILTINS:
                return outline(BUILTINS[name])
            case ast.Name(id=name) if text and name in vars(builtins):
                return outline(vars(builtins)[name])
            case ast.Attribute(value=owner, attr=name):
                module = self.resolve(owner)
                if not isinstance(module, ModuleType):
                    return None
                if name not in vars(module):
                    return Value.OTHER
                return outline(vars(module)[name])
            case ast.Constant():
                return Value.SCALAR
            case ast.List() | ast.Tuple() | ast.Set() | ast.Dict():
                return Value.TABLE
        return None

    def is_stateful(self, node: ast.expr) -> bool:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
            return False
        called = self.resolve(node.func)
        return called is Value.TRANSFORM or hasattr(called, "__patsy_stateful_transform__")

    def call(self, node: ast.expr) -> Call:
        """Any piece of code as a call: operators, attributes and subscripts too."""
        match node:
            case ast.BinOp(op=operator) | ast.UnaryOp(op=operator) | ast.Compare(ops=[operator]):
                function = functions.OPERATORS.get(type(operator), functions.UNKNOWN)
                return Call(function, list(inner_expressions(node)), [])
            case ast.Call():
                return self._of_call(node)
            case ast.Attribute(value=owner, attr=name):
                return Call(self._method(name, owner, []), [owner], [])
            case ast.Subscript(value=ast.Attribute(attr="str") as text, slice=position):
                return Call(functions.LOOKUP, [text], [position])
        return Call(functions.UNKNOWN, list(inner_expressions(node)), [])

    def _of_call(self, node: ast.Call) -> Call:
        """Find a call's entry in the table, and sort its arguments into operands and settings."""
        callee = node.func
        called = self.resolve(callee)
        positional = list(node.args)
        keywords = [keyword.value for keyword in node.keywords]
        if called is not None:
            function = self._function(called, node)
        elif isinstance(callee, ast.Attribute):
            function = self._method(callee.attr, callee.value, [*positional, *keywords])
            positional.insert(0, callee.value)
        else:
            # The callee is itself computed, and may read columns.
            function = functions.UNKNOWN
            keywords.append(callee)
        function = self._given_options(function, positional, {keyword.arg: keyword.value for keyword in node.keywords})

        arguments = [*positional, *keywords]
        if called is np.select:  # Its operands come in two lists.
            return self._of_select(function, arguments)
        if len(positional) < function.skipped + (function.operands or 1):  # Keywords can come in any order.
            return Call(replace(functions.UNKNOWN, learned=function.learned), arguments, [])
        first = function.skipped
        last = len(arguments) if function.operands is None else first + function.operands
        return Call(function, operands=arguments[first:last], settings=[*arguments[:first], *arguments[last:]])

    def _given_options(
        self, function: Function, positional: list[ast.expr], options: dict[str | None, ast.expr]
    ) -> Function:
        """What a function is when it is called with these arguments."""
        # A summary may run across columns, as np.max([a, b], axis=0) does, and not down the rows.
        is_of_list = bool(positional) and isinstance(positional[0], ast.List | ast.Tuple)
        if function.reach is Reach.COLUMN and ("axis" in options or is_of_list):
            if function.skips_missing:
                return replace(functions.UNKNOWN, gaps=Gaps.HANDLES)
            return functions.UNKNOWN

        if function.takes_dtype and len(positional) > 1:
            function = _cast(self.code.written(positional[1]))
        elif function.takes_dtype and "dtype" in options:
            function = _cast(self.code.written(options["dtype"]))
        elif function.reach is Reach.ROW and options.keys() & {"dtype", "downcast"}:
            function = replace(function, form=Form.UNKNOWN, reach=Reach.UNKNOWN)

        if function.gaps is not Gaps.IGNORES and options.keys() & {"method", "limit"}:
            return functions.FILL_FROM_NEIGHBOURS
        if function.learned and "degree" in options and self.code.written(options["degree"]) == "0":
            return replace(function, form=Form.STAIRS)
        if options.keys() & {"fill_value", "na", "na_value"}:
            return replace(function, gaps=Gaps.HANDLES)
        return function

    def _function(self, called: object, node: ast.Call) -> Function:
        """The entry of a callee, from its `outline`."""
        if called is Value.TRANSFORM:
            return functions.OWN_TRANSFORM
        if called is Value.FILLER:
            return replace(functions.UNKNOWN, gaps=Gaps.HANDLES)
        if called is pd.cut:
            bins = [*node.args[1:2], *(keyword.value for keyword in node.keywords if keyword.arg == "bins")]
            if not bins:
                return functions.UNKNOWN
            kind = self.resolve(bins[0])
            if kind is Value.SCALAR:  # Given a number of bins, it spaces them over whatever rows it sees.
                return functions.SUMMARY
            if kind is not Value.TABLE:
                return functions.UNKNOWN
        return functions.listed(called) or functions.UNKNOWN

    def _of_select(self, function: Function, arguments: list[ast.expr]) -> Call:
        match arguments:
            case [ast.List(elts=conditions), ast.List(elts=choices), *default]:
                return Call(replace(function, form=Form.CURVE), [*conditions, *choices, *default], [])
        return Call(functions.UNKNOWN, arguments, [])

    def _method(self, name: str, owner: ast.expr, arguments: list[ast.expr]) -> Function:
        """The entry of a method or attribute, which is taken to be a Series'."""
        if name == "astype" and arguments:
            return _cast(self.code.written(arguments[0]))
        if name == "map" and not (arguments and self.resolve(arguments[0]) is Value.TABLE):
            return replace(functions.UNKNOWN, operands=1)
        if name == "codes":
            # Only a column's own categories are remembered. Any others are found afresh in the rows at hand.
            match owner:
                case ast.Attribute(value=column, attr="cat") if isinstance(column, ast.Name) or quoted_name(column):
                    return functions.LOOKUP
            return functions.SUMMARY
        return functions.METHODS.get(name, functions.UNKNOWN)


def _cast(written: str) -> Function:
    """The entry of a conversion, judged by how its dtype is written."""
    dtype = written.lower()
    if "float" in dtype or "double" in dtype:
        return functions.TO_FLOAT
    if "int" in dtype:
        return replace(functions.STAIRS, operands=1)
    if any(word in dtype for word in ("bool", "str", "category")):
        return functions.LOOKUP
    return replace(functions.UNKNOWN, operands=1)
