"""Whether a formula from a file does nothing but compute."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from logitchoice.exceptions import FormulaError, listing
from logitchoice.formula import functions
from logitchoice.formula.expressions import Expression
from logitchoice.formula.syntax import Value, inner_expressions, outline

_INERT = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp, ast.Subscript, ast.Slice),
    *(ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict),
)


def _is_harmless(value: object) -> bool:
    """Data, or a listed function. A container could otherwise smuggle in a function for ``map`` to call."""
    if isinstance(value, dict):
        return all(map(_is_harmless, [*value, *value.values()]))
    if isinstance(value, list | tuple | set):
        return all(map(_is_harmless, value))
    return outline(value) in (Value.SCALAR, Value.TABLE) or bool(functions.listed(value))


def _faults(
    node: ast.expr, expression: Expression, environment: Mapping[str, Any], called: bool = False
) -> Iterator[ast.expr]:
    """The pieces, at or beneath this one, that are not known to be harmless. ``called`` says that it is a callee."""
    if node in expression.column_pieces:
        return
    text = expression.code.text(node)
    resolved = None if isinstance(node, _INERT) else expression.reader.resolve(node)
    if text is not None and text in environment:
        # The value stands for the piece of code, which is never run.
        value = environment[text]
        is_allowed = functions.listed(value) if called else _is_harmless(value)
        if not is_allowed:
            yield node
    elif resolved is not None:
        is_constant = resolved is Value.SCALAR and not called
        if not functions.listed(resolved) and not is_constant:
            yield node
    elif isinstance(node, ast.Call) and not called:
        yield from _faults(node.func, expression, environment, called=True)
        for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
            yield from _faults(argument, expression, environment)
    elif isinstance(node, ast.Attribute) and node.attr in functions.METHODS:
        yield from _faults(node.value, expression, environment)
    elif isinstance(node, _INERT) and not called:
        for inner in inner_expressions(node):
            yield from _faults(inner, expression, environment)
    else:
        yield node


def require_harmless(code: str, expression: Expression, environment: Mapping[str, Any]) -> None:
    """Refuse a factor's code if any piece of it is not known to be harmless."""
    strays = [expression.code.written(node) for node in _faults(expression.code.root, expression, environment)]
    if strays:
        raise FormulaError(
            f"The saved term {code} uses {listing(strays)}, which is not among the functions known to be "
            "harmless. If you trust the file, open it with load(path, trusted=True)."
        )
