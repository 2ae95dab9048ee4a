"""A factor's code as a tree of what it does to the data's columns, and what follows from that."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property, lru_cache
from typing import Any

from logitchoice.formula import functions
from logitchoice.formula.functions import Form, Function, Gaps, Reach
from logitchoice.formula.syntax import Reader, parsed


class Shape(IntEnum):
    """How a value moves with one column, all others held. Up to `STAIRS` it is flat between its jumps."""

    CONSTANT = auto()
    STEPS = auto()
    STAIRS = auto()
    LINEAR = auto()
    LINEAR_WITH_STEPS = auto()
    CURVED = auto()
    UNKNOWN = auto()

    @property
    def is_flat(self) -> bool:
        return self <= Shape.STAIRS


@dataclass(frozen=True, eq=False)
class Node:
    """A piece of code. One with a ``column`` is that column, and one with no ``columns`` is a constant."""

    syntax: ast.expr
    function: Function = functions.SUM
    operands: tuple["Node", ...] = ()
    settings: tuple["Node", ...] = ()
    column: Any = None

    @cached_property
    def columns(self) -> frozenset[Any]:
        own = [] if self.column is None else [self.column]
        return frozenset(own).union(*(node.columns for node in (*self.operands, *self.settings)))

    @property
    def inputs(self) -> list["Node"]:
        """The pieces beneath it through which the data reach its value."""
        beneath = self.operands if self.function.learned else (*self.operands, *self.settings)
        return [node for node in beneath if node.columns]

    def walk(self) -> Iterator["Node"]:
        yield self
        for node in self.inputs:
            yield from node.walk()

    @property
    def reach(self) -> Reach:
        # A column given as a setting, as in x.isin(z), is read whole.
        as_setting = any(node in self.settings for node in self.inputs)
        return Reach.COLUMN if as_setting and self.function.reach is Reach.ROW else self.function.reach

    @property
    def is_step(self) -> bool:
        return self.function.form in (Form.THRESHOLD, Form.STAIRS)

    def shape(self, column: Any) -> Shape:
        if self.column is not None:
            return Shape.LINEAR if self.column == column else Shape.CONSTANT
        moving = {node: shape for node in self.inputs if (shape := node.shape(column)) is not Shape.CONSTANT}
        for position, node in enumerate(self.operands):
            if node in moving and position == self.function.condition:
                moving[node] = Shape.STEPS
        roughest = max(moving.values(), default=Shape.CONSTANT)
        form = self.function.form
        if form is Form.THRESHOLD:
            return min(roughest, Shape.STEPS)
        if form is Form.STAIRS:
            return min(roughest, Shape.STAIRS)
        if roughest.is_flat:
            return roughest
        if form is Form.UNKNOWN or roughest is Shape.UNKNOWN:
            return Shape.UNKNOWN
        return self._linear_shape(moving) or Shape.CURVED

    def _linear_shape(self, moving: Mapping["Node", Shape]) -> Shape | None:
        form, shapes = self.function.form, set(moving.values())
        alone = len(moving) == 1
        if alone and (form is Form.PRODUCT or (form is Form.QUOTIENT and self.operands[0] in moving)):
            return max(shapes)
        if form is not Form.SUM or Shape.STAIRS in shapes:
            return None
        if Shape.STEPS not in shapes:
            return max(shapes)
        return max(*shapes, Shape.LINEAR_WITH_STEPS) if self.function.condition is None else None

    def rounds(self, column: Any) -> bool:
        """Whether the column reaches the value through stairs, with no threshold after them."""
        if self.function.form is Form.THRESHOLD or not self.inputs:
            return False
        if self.function.form is Form.STAIRS:
            return self.shape(column) is Shape.STAIRS
        return any(node.rounds(column) for node in self.inputs)

    def gates(self, column: Any) -> list["Node"]:
        """The largest pieces that read this column and no other. It reaches the value through them alone."""
        if self.columns == {column}:
            return [self]
        return [gate for node in self.inputs if column in node.columns for gate in node.gates(column)]


class Expression:
    """The code of a factor, given which pieces of it are columns, and the `outline` of the caller's values."""

    def __init__(self, text: str, columns: tuple[tuple[str, Any], ...], outlines: tuple[tuple[str, Any], ...]) -> None:
        self.code, self._columns = parsed(text), dict(columns)
        self.reader = Reader(self.code, dict(outlines))
        self.column_pieces: set[ast.expr] = set()
        self.root = self._node(self.code.root)

    def _node(self, syntax: ast.expr) -> Node:
        text = self.code.text(syntax)
        if text in self._columns and not isinstance(syntax, ast.Constant):
            self.column_pieces.add(syntax)
            return Node(syntax, column=self._columns[str(text)])
        if text in self.reader.outlines:
            return Node(syntax)
        function, operands, settings = self.reader.call(syntax)
        return Node(syntax, function, tuple(map(self._node, operands)), tuple(map(self._node, settings)))

    @cached_property
    def reaches(self) -> set[Reach]:
        return {node.reach for node in self.root.walk()}

    @property
    def reads_other_rows(self) -> bool:
        return bool(self.reaches & {Reach.COLUMN, Reach.NEIGHBOURS})

    @property
    def is_opaque(self) -> bool:
        """Whether the data pass through a function of which nothing is known."""
        return Reach.UNKNOWN in self.reaches

    @cached_property
    def filled(self) -> tuple[Any, ...] | None:
        """The columns whose missing values it deals with; or None if it neither fills nor makes missing values."""
        nodes = [node for node in self.root.walk() if node.function.gaps is not Gaps.IGNORES]
        if not nodes:
            return None
        handled = {name for node in nodes if node.function.gaps is Gaps.HANDLES for name in node.columns}
        replaced = {name for node in nodes for name in node.columns}
        # A comparison would turn a missing value into False, and anything unknown might.
        compared: set[Any] = set()
        for node in self.root.walk():
            hides = node.is_step and not node.function.learned or node.reach is Reach.UNKNOWN
            condition = node.function.condition
            if hides:
                compared |= node.columns
            elif condition is not None and condition < len(node.operands):
                compared |= node.operands[condition].columns
        return tuple(name for name in dict.fromkeys(self._columns.values()) if name in handled | (replaced - compared))


expression = lru_cache(maxsize=1024)(Expression)
