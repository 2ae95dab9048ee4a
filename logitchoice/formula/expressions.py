"""A factor's code as a tree of what it does to the data's columns, and what follows from that."""

import ast
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property, lru_cache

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
    column: Hashable = None

    @cached_property
    def columns(self) -> frozenset[Hashable]:
        """The data columns that it reads."""
        if self.column is not None:
            return frozenset([self.column])
        return frozenset(name for node in (*self.operands, *self.settings) for name in node.columns)

    @property
    def inputs(self) -> list["Node"]:
        """The pieces beneath it through which the data reach its value."""
        beneath = list(self.operands)
        if not self.function.learned:
            beneath += self.settings
        return [node for node in beneath if node.columns]

    def walk(self) -> Iterator["Node"]:
        yield self
        for node in self.inputs:
            yield from node.walk()

    @property
    def reach(self) -> Reach:
        # A column given as a setting, as in x.isin(z), is read whole.
        if self.function.reach is Reach.ROW and any(node in self.settings for node in self.inputs):
            return Reach.COLUMN
        return self.function.reach

    @property
    def is_step(self) -> bool:
        return self.function.form in (Form.THRESHOLD, Form.STAIRS)

    @property
    def condition(self) -> "Node | None":
        """The operand that chooses among the others, as the first of ``np.where`` does."""
        position = self.function.condition
        if position is None or position >= len(self.operands):
            return None
        return self.operands[position]

    def shape(self, column: Hashable) -> Shape:
        """How its value moves with one column, all others held."""
        if self.column is not None:
            return Shape.LINEAR if self.column == column else Shape.CONSTANT
        shapes = {node: node.shape(column) for node in self.inputs}
        moving = {node: shape for node, shape in shapes.items() if shape is not Shape.CONSTANT}
        if self.condition in moving:
            moving[self.condition] = Shape.STEPS  # It is only ever true or false.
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
        return self._sloped_shape(moving)

    def rounds(self, column: Hashable) -> bool:
        """Whether the column reaches the value through stairs, with no threshold after them."""
        if self.function.form is Form.THRESHOLD or not self.inputs:
            return False
        if self.function.form is Form.STAIRS:
            return self.shape(column) is Shape.STAIRS
        return any(node.rounds(column) for node in self.inputs)

    def gates(self, column: Hashable) -> list["Node"]:
        """The largest pieces that read this column and no other. It reaches the value through them alone."""
        if self.columns == {column}:
            return [self]
        return [gate for node in self.inputs if column in node.columns for gate in node.gates(column)]

    def _sloped_shape(self, moving: Mapping["Node", Shape]) -> Shape:
        """The shape of a known function, given those of the inputs that move. At least one of them has a slope."""
        form = self.function.form
        shapes = set(moving.values())
        is_proportional = form is Form.PRODUCT or (form is Form.QUOTIENT and self.operands[0] in moving)
        if len(moving) == 1 and is_proportional:
            return max(shapes)
        if form is not Form.SUM or Shape.STAIRS in shapes:
            return Shape.CURVED
        if Shape.STEPS not in shapes:
            return max(shapes)
        if self.function.condition is not None:  # The slope differs between the branches.
            return Shape.CURVED
        return max(*shapes, Shape.LINEAR_WITH_STEPS)


class Expression:
    """The code of a factor, given which pieces of it are columns, and the `outline` of the caller's values."""

    def __init__(
        self, text: str, columns: tuple[tuple[str, Hashable], ...], outlines: tuple[tuple[str, object], ...]
    ) -> None:
        self.code = parsed(text)
        self._columns = dict(columns)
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
    def filled(self) -> tuple[Hashable, ...] | None:
        """The columns whose missing values it deals with; or None if it neither fills nor makes missing values."""
        nodes = [node for node in self.root.walk() if node.function.gaps is not Gaps.IGNORES]
        if not nodes:
            return None
        handled = {name for node in nodes if node.function.gaps is Gaps.HANDLES for name in node.columns}
        replaced = {name for node in nodes for name in node.columns}
        # A comparison would turn a missing value into False, and anything unknown might.
        compared: set[Hashable] = set()
        for node in self.root.walk():
            compares = node.is_step and not node.function.learned
            if compares or node.reach is Reach.UNKNOWN:
                compared |= node.columns
            elif node.condition is not None:
                compared |= node.condition.columns
        dealt_with = handled | (replaced - compared)
        return tuple(name for name in dict.fromkeys(self._columns.values()) if name in dealt_with)


expression = lru_cache(maxsize=1024)(Expression)
