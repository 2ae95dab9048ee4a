"""One factor of a formula: which columns it reads, and its values."""

import ast
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, FormulaError, LogitChoiceError, listing
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.dtypes import ColumnType, as_series, narrowest
from logitchoice.formula.expressions import Expression, Node, Shape, expression
from logitchoice.formula.functions import Reach
from logitchoice.formula.programs import HELPERS, program, stateful_calls
from logitchoice.formula.syntax import callee_name, outline, parsed, sole_column
from logitchoice.formula.transforms import BS, BUILTINS, Categorised
from logitchoice.formula.values import Values, in_row_order, level_positions, read_values, unboxed, values_at
from logitchoice.formula.vetting import require_harmless


def _unchanged(values: object, *_: object, **__: object) -> object:
    return values


@dataclass(frozen=True)
class Factor:
    """A column, or a Python expression in columns.

    Attributes
    ----------
    bare
        Whether it is one column as it stands, or that column inside a plain ``C()``.
    environment
        The caller's functions, modules and constants, by the piece of code that stands for each.
    aliases
        Pieces of code, such as ``df.x``, that stand for a column of another name.
    filled
        The columns whose missing values it deals with. None unless it can fill or make missing values.
    transforms
        The fitted state of each stateful call.
    types
        What each column's dtype was at the fit.
    levels, width
        What was learned: its levels if it is categorical, or else its number of columns.
    pointwise
        Whether each row's value depends on that row alone, as that of ``x - x.mean()`` does not.
    sees_dropped
        Whether, if not, it is computed before any case is dropped.
    trusted
        Whether its code may call anything. That of a loaded file may call only what `functions` lists.
    rounding_error
        The relative error that its values have from columns of narrow floats.
    """

    code: str
    columns: tuple[Any, ...]
    bare: bool
    environment: Mapping[str, Any] = field(default_factory=dict)
    aliases: Mapping[str, Hashable] = field(default_factory=dict)
    filled: tuple[Hashable, ...] | None = None
    transforms: tuple[Any, ...] = ()
    types: Mapping[Hashable, ColumnType] = field(default_factory=dict)
    levels: tuple[Hashable, ...] | None = None
    width: int = 0
    pointwise: bool = True
    sees_dropped: bool = True
    trusted: bool = True
    rounding_error: float = 0.0

    # What its syntax says.

    @property
    def expression(self) -> Expression:
        columns = {**{name: name for name in self.columns}, **self.aliases}
        outlines = tuple((text, outline(value)) for text, value in self.environment.items())
        return expression(self.code, tuple(columns.items()), outlines)

    @property
    def declared_categorical(self) -> bool:
        return self.code.startswith("C(") and self.code not in self.columns

    @property
    def shows_column(self) -> bool:
        """Whether its values are those of one column, whatever contrast it asks for."""
        if self.bare or not self.declared_categorical:
            return self.bare
        call = parsed(self.code).root
        return isinstance(call, ast.Call) and bool(call.args) and sole_column(call.args[0]) is not None

    @property
    def is_opaque(self) -> bool:
        return not self.bare and self.expression.is_opaque

    @property
    def required(self) -> list[Hashable]:
        """The columns that it cannot do without."""
        return [name for name in self.columns if name not in (self.filled or ())]

    def shape(self, column: Hashable) -> Shape:
        """How its value moves with one of its columns."""
        if self.levels:
            return Shape.STEPS
        if self.bare:
            return Shape.LINEAR
        return self.expression.root.shape(column)

    # Stateful calls.

    def _stateful_calls(self) -> list[Node]:
        if self.bare:  # Its code may be a column's name that is not Python.
            return []
        return stateful_calls(self.expression)

    def new_transforms(self) -> list[Any]:
        """An unfitted transform for each stateful call."""
        scope = {**BUILTINS, **self.environment}
        return [scope[callee_name(call.syntax)].__patsy_stateful_transform__() for call in self._stateful_calls()]

    def spans(self, column: Hashable) -> list[tuple[float, float]]:
        """For each spline of a column, the values beyond which it cannot be evaluated."""
        return [
            fitted.span
            for call, fitted in zip(self._stateful_calls(), self.transforms, strict=False)
            if isinstance(fitted, BS) and call.operands[0].column == column
        ]

    def memorize(self, transform: Any, table: Table) -> None:
        """Show these rows to the first stateful call that is not yet fitted."""
        call = stateful_calls(self.expression)[len(self.transforms)]
        if not self.pointwise:
            table = self._context(table)
        self._run(call, table, [*(fitted.transform for fitted in self.transforms), transform.memorize_chunk])

    # Evaluation.

    @property
    def _may_read_other_rows(self) -> bool:
        return not self.pointwise or self.expression.is_opaque

    def _run(self, node: Node, table: Table, stateful: Sequence[Callable[..., object]], smooth: bool = False) -> object:
        """Run a piece of the code, with a function to stand for each stateful call."""
        expression = self.expression
        if not self.trusted:
            require_harmless(self.code, expression, self.environment)
        code, uses = program(expression, node.syntax, smooth)
        # Only what can look beyond a row has any use for the index.
        index = table.index if self._may_read_other_rows else None

        def column(number: int) -> pd.Series:
            use = uses[number]
            if smooth:
                use = use._replace(in_unknown=False)
            return as_series(table[use.column], self.types.get(use.column), use, index)

        ours = {"__column__": column, "__values__": self.environment, "__stateful__": stateful}
        try:
            with np.errstate(all="ignore"):
                return eval(code, {**BUILTINS, **HELPERS, **ours})
        except LogitChoiceError:
            raise
        except Exception as error:
            raise self._failure(table, error) from None

    def _failure(self, table: Table, error: Exception) -> LogitChoiceError:
        """The error to raise where the code raised one, with advice if the cause is a usual one."""
        text = [name for name in self.columns if table.has(name) and table[name].kind == "text"]
        message = f"Cannot evaluate {self.code}: {type(error).__name__}: {str(error).rstrip('.')}."
        if isinstance(error, NotImplementedError) and "knots" in str(error):
            message += " To predict there, give bs() a wider lower_bound and upper_bound when fitting."
        elif text:
            message += f" {listing(text)} holds text; if it should hold numbers, use pd.to_numeric."
        # A factor that was learned has run before, so the fault lies in these data.
        if text or self.width or self.levels:
            return DataError(message)
        return FormulaError(message)

    def evaluate(
        self, table: Table, node: Node | None = None, smooth: bool = False
    ) -> tuple[Values, Categorised | None]:
        """The value on these rows alone, of the whole or of a piece of it. It may have missing values.

        With ``smooth``, only steps are taken at the precision of the fit, so that the rest can be differenced.
        """
        fitted = [transform.transform for transform in self.transforms]
        unfitted = [_unchanged] * len(stateful_calls(self.expression))
        result, box = unboxed(self._run(node or self.expression.root, table, [*fitted, *unfitted], smooth))
        if self._may_read_other_rows:
            result = in_row_order(result, table, self.code)
        values = read_values(result, len(table), self.code)
        if isinstance(values, Column):
            return values, box
        return values, None

    def _context(self, table: Table) -> Table:
        """The rows on which a term that reads other rows is computed, in the order that the user gave them."""
        if not self.sees_dropped:
            return table.take(None if table.rows is None else np.argsort(table.rows))
        if Reach.NEIGHBOURS in self.expression.reaches:  # A row with a missing value keeps its place.
            return table.on_offer([])
        return table.on_offer(self.required)

    def evaluate_in_context(self, table: Table, smooth: bool = False) -> tuple[Values, Categorised | None]:
        """As `evaluate`; but a term that reads other rows is computed among them, and then picked at these."""
        if self.pointwise:
            return self.evaluate(table, smooth=smooth)
        if any(name in table.replaced for name in self.columns):
            raise reads_other_rows(self)

        def compute() -> tuple[Array | None, Values, Categorised | None]:
            context = self._context(table)
            return context.rows, *self.evaluate(context)

        if self.sees_dropped:
            rows, values, box = table.remembered((self.code, len(self.transforms)), compute)
        else:
            rows, values, box = compute()
        positions = np.arange(len(table)) if table.rows is None else table.rows
        if rows is not None:
            positions = np.searchsorted(rows, positions)
        return values_at(values, positions), box

    def gaps(self, table: Table) -> Array:
        """Where in the whole frame its value is missing, though it has the columns that it cannot do without."""
        complete = table.on_offer(self.required)
        gaps = np.zeros(len(table.frame), bool)
        if not len(complete):
            return gaps
        # Stateful calls are left out, since they are learned on the rows that this decides.
        values, _ = replace(self, transforms=()).evaluate_in_context(complete)
        missing = values.missing if isinstance(values, Column) else np.isnan(values).any(axis=1)
        if missing is not None:
            rows = slice(None) if complete.rows is None else complete.rows
            gaps[rows] = missing
        return gaps

    def raw(self, table: Table, smooth: bool = False) -> tuple[Values, Categorised | None]:
        """A column, or a (rows, width) matrix; and the arguments of ``C()`` if it was called."""
        if self.bare:
            box = Categorised(None) if self.declared_categorical else None
            return table[self.columns[0]], box
        value, box = self.evaluate_in_context(table, smooth)
        if not isinstance(value, Column) or value.missing is None or not value.missing.any():
            return value, box
        if box or value.kind != "number":
            raise DataError(
                f"{self.code} gives a missing value in {value.missing.sum():,} rows whose data are complete."
            )
        return Column("number", np.where(value.missing, np.nan, value.values.astype(float))), box

    def values(self, table: Table, smooth: bool = False) -> Array:
        """(rows,) codes into the learned levels, or (width, rows) numbers."""
        value, _ = self.raw(table, smooth)
        if not isinstance(value, Column):
            return value.T
        if self.levels is None:
            return value.numbers(self.code, "numeric when the model was fitted")[None]
        codes, labels = value.factorized()
        precision = narrowest(value.precision, *(fitted.precision for fitted in self.types.values()))
        positions = level_positions(labels, self.levels, precision)
        if (positions < 0).any():
            raise DataError(
                f"{self.code} has the level {listing(labels[positions < 0])}, for which the model has no coefficient. "
                f"Its levels are {listing(self.levels, 12)}. Recode or drop those rows."
            )
        return positions[codes]

    def expected(self, table: Table, smooth: bool = False) -> Array:
        """`values`, averaged over the table's blends. A blended categorical factor gives (levels, rows) shares."""
        name = next((name for name in self.columns if name in table.blends), None)
        if name is None:
            return self.values(table, smooth)
        # Repeat each row at every level that it has a share of, and add the repeats up by those shares.
        levels, shares = table.blends[name]
        rows, picks = np.nonzero(shares)
        values = self.expected(table.take(rows).replacing(name, levels.take(picks)), smooth)
        if values.ndim == 1:
            values = values == np.arange(len(self.levels or ()))[:, None]
        starts = np.searchsorted(rows, np.arange(len(table)))
        return np.add.reduceat(values * shares[rows, picks], starts, axis=1)


def reads_other_rows(factor: Factor) -> FormulaError:
    return FormulaError(
        f"{factor.code} depends on which other rows are in the data, so it would mean something else on other "
        "data. Use center() or standardize(), or compute it as a column before fitting."
    )
