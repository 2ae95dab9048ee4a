"""Whether a formula from a file does nothing but compute."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from logitchoice.formula import functions
from logitchoice.formula.expressions import Expression
from logitchoice.formula.syntax import Value, inner_expressions, outline

_INERT = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp, ast.Subscript, ast.Slice),
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict),
)


def _is_harmless(value: Any) -> bool:
    """Data, or a listed function. A container could otherwise smuggle in a function for ``map`` to call."""
    if isinstance(value, dict):
        return all(map(_is_harmless, [*value, *value.values()]))
    if isinstance(value, list | tuple | set):
        return all(map(_is_harmless, value))
    return outline(value) in (Value.SCALAR, Value.TABLE) or bool(functions.listed(value))


def unlisted(expression: Expression, environment: Mapping[str, Any]) -> list[str]:
    """The pieces of the code that are not known to be harmless."""
    code, reader = expression.code, expression.reader

    def faults(node: ast.expr, called: bool = False) -> Iterator[ast.expr]:
        text = code.text(node)
        if node in expression.column_pieces:
            return
        resolved = None if isinstance(node, _INERT) else reader.resolve(node)
        if text is not None and text in environment:
            # The value stands for the piece of code, which is never run.
            value = environment[text]
            if not (functions.listed(value) if called else _is_harmless(value)):
                yield node
        elif resolved is not None:
            if not functions.listed(resolved) and (called or resolved is not Value.SCALAR):
                yield node
        elif isinstance(node, ast.Call) and not called:
            yield from faults(node.func, called=True)
            for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
                yield from faults(argument)
        elif isinstance(node, ast.Attribute) and node.attr in functions.METHODS:
            yield from faults(node.value)
        elif isinstance(node, _INERT) and not called:
            for inner in inner_expressions(node):
                yield from faults(inner)
        else:
            yield node

    return [code.written(node) for node in faults(code.root)]
