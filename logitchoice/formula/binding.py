"""Finding what the names in a factor stand for: columns of the data, or things of the caller's."""

import ast
import builtins
import copy
from collections.abc import Hashable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from logitchoice.exceptions import FormulaError, shown, unknown
from logitchoice.formula.factors import Factor
from logitchoice.formula.frames import aligned, index_advice
from logitchoice.formula.functions import Reach
from logitchoice.formula.syntax import Reader, Value, inner_expressions, outline, parsed, quoted_name, sole_column
from logitchoice.formula.transforms import BUILTINS

_FORMULA_WORDS = ("C", "I", "Q")


class _Binder:
    """Sorts the pieces of one factor's code.

    A piece that reads only the caller's values is computed now, once. If it has a value for each row it becomes a
    column of ``frame``, which is our own copy. Otherwise its result is kept, and not what it was computed from.
    """

    def __init__(self, text: str, frame: pd.DataFrame, namespace: Mapping[str, Any]) -> None:
        self.text = text
        self.code = parsed(text)
        self.frame = frame
        self.namespace = namespace
        # What is found, by the piece of code that stands for it.
        self.columns: dict[str, Hashable] = {}
        self.environment: dict[str, Any] = {}
        nodes = list(ast.walk(self.code.root))
        self.called = {node.func for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
        names = [node for node in nodes if isinstance(node, ast.Name) and not self.code.is_local(node)]
        self.callers = {node: namespace[node.id] for node in names if self._is_callers(node)}
        self.reader = Reader(self.code, {node.id: outline(value) for node, value in self.callers.items()})

    def _is_callers(self, node: ast.Name) -> bool:
        """Whether a name means something of the caller's. A column comes first, unless the name is called."""
        if node.id not in self.namespace:
            return False
        if node not in self.called:
            return node.id not in self.frame.columns
        own = self.namespace[node.id]
        if not callable(own):
            return False
        if node.id in BUILTINS and getattr(own, "__module__", "").startswith("patsy"):
            return False  # They imported patsy's, for which ours stands in.
        if node.id in _FORMULA_WORDS:
            raise FormulaError(
                f"In {self.text}, {node.id}() could be the formula's own or the function of that name that you have "
                "defined. Rename yours, or pass eval_env=-1."
            )
        return True

    def _is_column(self, node: ast.AST) -> bool:
        """Whether a piece of code names a column of the data."""
        if isinstance(node, ast.Attribute) and self.code.text(node) in self.frame.columns:
            # A name with a dot in it, as R gives them, unless what comes before the dot means something.
            start = self.code.written(node).partition(".")[0]
            return start not in self.frame.columns and start not in self.namespace
        if node in self.called or self.code.is_local(node):
            return False
        name = sole_column(node)
        return name is not None and name in self.frame.columns

    def bind(self, node: ast.expr, per_row: bool | None = True) -> None:
        """``per_row`` says whether what stands here has a value for each row. None where that is not known."""
        quoted = quoted_name(node)
        if self._is_column(node):
            text = self.code.text(node)
            self.columns[str(text)] = text
        elif quoted is not None:
            self._bind_quoted(quoted)
        elif isinstance(node, ast.Name):
            self._bind_name(node, per_row)
        else:
            was_computed = self._bind_computed(node, per_row)
            if not was_computed:
                self._bind_inner(node, per_row)

    def _bind_inner(self, node: ast.expr, per_row: bool | None) -> None:
        """Bind the pieces directly beneath this one."""
        resolved = self.reader.resolve(node)
        if isinstance(resolved, ModuleType) or (isinstance(node, ast.Attribute) and resolved is not None):
            # Of a module's member, such as np.pi, only the module has to be found.
            self.bind(next(inner_expressions(node)), per_row=False)
            return
        function, operands, settings = self.reader.call(node)
        if isinstance(node, ast.Call) and self.reader.resolve(node.func) is not None:
            self.bind(node.func, per_row=False)
        if per_row and function.reach is not Reach.ROW:
            per_row = None  # Its value has rows, but its operands need not.
        for operand in operands:
            self.bind(operand, per_row)
        for setting in settings:
            self.bind(setting, per_row=False)

    def _unknown_column(self, name: str) -> FormulaError:
        return FormulaError(unknown("column", name, self.frame.columns) + index_advice(name, self.frame))

    def _bind_quoted(self, name: str) -> None:
        if not self._has_rows(self.namespace.get(name), True):
            raise self._unknown_column(name)
        self._add_column(name, self.namespace[name])

    def _bind_name(self, node: ast.Name, per_row: bool | None) -> None:
        """Bind a name that is no column: to the caller's value, or to a built-in. Refuse any other."""
        name = node.id
        is_known = name in BUILTINS or name in vars(builtins) or self.code.is_local(node)
        if node in self.callers and self._has_rows(self.callers[node], per_row):
            self._add_column(name, self.callers[node])
        elif node in self.called and node not in self.callers and not is_known:
            hint = f" Write np.{name}." if hasattr(np, name) else ""
            raise FormulaError(f"Unknown function {shown(name)} in {self.text}.{hint}")
        elif name == self.text or not (node in self.callers or is_known):
            raise self._unknown_column(name)
        elif node in self.callers:
            self._keep(name, self.callers[node])

    def _computed(self, node: ast.expr) -> object:
        """The value of a piece that reads no column, or the error that it raises."""
        scope = {**BUILTINS, **{name.id: value for name, value in self.callers.items()}}
        try:
            return eval(compile(ast.Expression(node), "<formula>", "eval"), scope)
        except Exception as error:
            return error  # Its parts are looked at next, and the whole fails by name when it is evaluated.

    def _bind_computed(self, node: ast.expr, per_row: bool | None) -> bool:
        """Compute a piece that reads the caller's values and no column, if its result is data."""
        inside = list(ast.walk(node))
        values = [self.callers[each] for each in inside if each in self.callers]
        if not any(outline(value) in (Value.SCALAR, Value.TABLE, Value.FILLER, Value.OTHER) for value in values):
            return False
        if any(self._is_column(each) or self.code.is_local(each) for each in inside):
            return False
        function, operands, _ = self.reader.call(node)
        value = self._computed(node)
        if per_row is not False and function.reach is Reach.ROW and outline(value) is not Value.SCALAR:
            return False  # Its operands may be columns of ours, or need a transform to be learned.
        is_passed_on = isinstance(node, ast.Call) and function.reach is Reach.UNKNOWN and self._has_rows(value, per_row)
        if is_passed_on and any(self._has_rows(self._computed(operand), None) for operand in operands):
            return False  # New data can then supply its operands.
        if self._has_rows(value, per_row):
            self._add_column(self.code.written(node), value)
        elif outline(value) in (Value.SCALAR, Value.TABLE):
            self._keep(self.code.written(node), value)
        else:
            return False
        return True

    def _has_rows(self, value: object, per_row: bool | None) -> bool:
        """Whether a value of the caller's is a column. A Series where one is due will be aligned, whatever its size."""
        if per_row is False or not isinstance(value, pd.Series | pd.Index | np.ndarray | pd.Categorical | list):
            return False
        if isinstance(value, pd.Series) and per_row:
            return True
        return len(np.shape(value)) == 1 and len(value) == len(self.frame)

    def _add_column(self, text: str, value: object) -> None:
        """Make the caller's values a column of the frame, known by the code that gave them."""
        values = pd.Series(aligned(value, self.frame, text), self.frame.index)
        own = getattr(value, "name", None)
        # As with df.x where df is the data.
        is_ours = not text.isidentifier() and isinstance(own, str) and own in self.frame.columns
        if is_ours and values.equals(self.frame[own]):
            self.columns[text] = own
        else:
            self.frame[text] = values
            self.columns[text] = text

    def _keep(self, text: str, value: object) -> None:
        """Remember a value. Data are copied, so that no later edit of the caller's changes the model."""
        if isinstance(value, list | tuple | set | dict | np.ndarray | pd.Series | pd.DataFrame):
            value = copy.deepcopy(value)
        self.environment[text] = value


def _is_bare(factor: Factor) -> bool:
    """Whether it is one column as it stands, or inside a ``C()`` with no other argument."""
    root = factor.expression.root
    if factor.declared_categorical and len(root.operands) == 1 and not root.settings:
        return root.operands[0].column is not None and root.function.learned
    return root.column is not None


def find_factor(code: str, frame: pd.DataFrame, namespace: Mapping[str, Any]) -> Factor:
    """Resolve a factor's names. What the caller has with a value for each row is added to ``frame``, our own copy."""
    if code in frame.columns:
        return Factor(code, (code,), bare=True)
    binder = _Binder(code, frame, namespace)
    binder.bind(binder.code.root)
    if not binder.columns:
        raise FormulaError(f"{code} uses no column of the data. Add its values to the data as a column.")
    factor = Factor(
        code=code,
        columns=tuple(dict.fromkeys(binder.columns.values())),
        bare=False,
        environment=binder.environment,
        aliases={text: column for text, column in binder.columns.items() if text != column},
    )
    if _is_bare(factor):
        return replace(factor, bare=True)
    return replace(factor, filled=factor.expression.filled, pointwise=not factor.expression.reads_other_rows)
