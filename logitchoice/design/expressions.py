"""Reading the Python code of a factor: the names that it uses, and its stateful calls."""

import ast
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from logitchoice.design.formula import parse_code
from logitchoice.exceptions import FormulaError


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
def names_in(code: str) -> _Names:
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
def compiled(code: str, stateful: tuple[str, ...]) -> tuple[CodeType, list[tuple[str, CodeType]]]:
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


def sole_column(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else _quoted_name(node)
