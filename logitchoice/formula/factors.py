"""One factor of a formula: which columns it reads, and its values."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.exceptions import DataError, FormulaError, LogitChoiceError, listing
from logitchoice.formula.columns import Column, Table, positions_of, read_column
from logitchoice.formula.dtypes import ColumnType, as_series, narrowest
from logitchoice.formula.expressions import Expression, Node, Shape, expression
from logitchoice.formula.functions import Reach
from logitchoice.formula.programs import HELPERS, program, stateful_calls
from logitchoice.formula.syntax import outline, parsed, sole_column
from logitchoice.formula.transforms import BS, BUILTINS, Categorised
from logitchoice.formula.vetting import unlisted


def _unchanged(values: Any, *_: Any, **__: Any) -> Any:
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
    aliases: Mapping[str, Any] = field(default_factory=dict)
    filled: tuple[Any, ...] | None = None
    transforms: tuple[Any, ...] = ()
    types: Mapping[Any, ColumnType] = field(default_factory=dict)
    levels: tuple[Any, ...] | None = None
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
    def required(self) -> list[Any]:
        """The columns that it cannot do without."""
        return [name for name in self.columns if name not in (self.filled or ())]

    def shape(self, column: Any) -> Shape:
        if self.levels:
            return Shape.STEPS
        return Shape.LINEAR if self.bare else self.expression.root.shape(column)

    # Stateful calls.

    def new_transforms(self) -> list[Any]:
        calls: list[Any] = [] if self.bare else stateful_calls(self.expression)
        scope = {**BUILTINS, **self.environment}
        return [scope[call.syntax.func.id].__patsy_stateful_transform__() for call in calls]

    def last_knot(self, column: Any) -> float:
        """The value of a column beyond which a spline of it cannot be evaluated."""
        calls = zip([] if self.bare else stateful_calls(self.expression), self.transforms, strict=False)
        own = (fitted for call, fitted in calls if isinstance(fitted, BS) and call.operands[0].column == column)
        return min((float(fitted._all_knots[-1]) for fitted in own), default=np.inf)

    def memorize(self, transform: Any, table: Table) -> None:
        """Show these rows to the first stateful call that is not yet fitted."""
        call = stateful_calls(self.expression)[len(self.transforms)]
        table = table if self.pointwise else self._context(table)
        self._run(call, table, [*(fitted.transform for fitted in self.transforms), transform.memorize_chunk])

    # Evaluation.

    def _run(self, node: Node, table: Table, stateful: Sequence[Any], smooth: bool = False) -> Any:
        expression = self.expression
        if not self.trusted and (strays := unlisted(expression, self.environment)):
            raise FormulaError(
                f"The saved term {self.code} uses {listing(strays)}, which is not among the functions known to be "
                "harmless. If you trust the file, open it with load(path, trusted=True)."
            )
        code, uses = program(expression, node.syntax, smooth)
        # Only what can look beyond a row has any use for the index.
        index = None if self.pointwise and not expression.is_opaque else table.index

        def column(number: int) -> pd.Series:
            use = uses[number]._replace(in_unknown=False) if smooth else uses[number]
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
        text = [name for name in self.columns if table.has(name) and table[name].kind == "text"]
        advice = f" {listing(text)} holds text; if it should hold numbers, use pd.to_numeric." if text else ""
        if isinstance(error, NotImplementedError) and "knots" in str(error):
            advice = " To predict there, give bs() a wider lower_bound and upper_bound when fitting."
        kind = DataError if text or self.width or self.levels else FormulaError
        return kind(f"Cannot evaluate {self.code}: {type(error).__name__}: {str(error).rstrip('.')}.{advice}")

    def _in_order(self, value: Any, table: Table) -> Any:
        """A labelled value, such as one computed by group, back in the order of the rows."""
        labelled = isinstance(value, pd.Series | pd.DataFrame) and len(value) == len(table)
        if not labelled or (self.pointwise and not self.is_opaque) or value.index.equals(index := table.index):
            return value
        if value.index.is_unique and index.is_unique and index.isin(value.index).all():
            return value.reindex(index)
        if value.index.equals(pd.RangeIndex(len(table))):  # It was made from an array, and has no labels of its own.
            return value
        raise FormulaError(
            f"The index of {self.code} does not match that of the data. Compute it as a column before fitting."
        )

    def evaluate(
        self, table: Table, node: Node | None = None, smooth: bool = False
    ) -> tuple[Column | Array, Categorised | None]:
        """The value on these rows alone, of the whole or of a piece of it. It may have missing values.

        With ``smooth``, only steps are taken at the precision of the fit, so that the rest can be differenced.
        """
        calls = len(stateful_calls(self.expression))
        stateful = [*(transform.transform for transform in self.transforms), *[_unchanged] * calls]
        value, box = self._run(node or self.expression.root, table, stateful, smooth), None
        while isinstance(value, Categorised):
            box, value = replace(box or value, data=None), value.data
        value = self._in_order(value, table)
        if not isinstance(value, pd.Series | pd.Categorical):
            arrays = np.ndarray | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray | list
            value = np.asarray(value if isinstance(value, arrays) else None)
            value = value[:, 0] if value.shape[1:] == (1,) else value
        if value.shape[:1] != (len(table),) or value.ndim > 2 or (value.ndim == 2 and value.dtype.kind not in "fiub"):
            raise FormulaError(f"{self.code} must give one value, or one row of numbers, for each row of the data.")
        if value.ndim == 2:
            return value.astype(float, copy=False), None
        return read_column(pd.Series(value), self.code), box

    def _context(self, table: Table) -> Table:
        """The rows on which a term that reads other rows is computed, in the order that the user gave them."""
        if not self.sees_dropped:
            return table.take(None if table.rows is None else np.argsort(table.rows))
        keeps_gaps = Reach.NEIGHBOURS in self.expression.reaches
        return table.on_offer([] if keeps_gaps else self.required)

    def _from_context(self, table: Table) -> tuple[Column | Array, Categorised | None]:
        def compute() -> tuple[Array | None, Column | Array, Categorised | None]:
            context = self._context(table)
            return context.rows, *self.evaluate(context)

        if any(name in table.replaced for name in self.columns):
            raise reads_other_rows(self)
        key = self.code, len(self.transforms)
        rows, value, box = table.remembered(key, compute) if self.sees_dropped else compute()
        wanted = np.arange(len(table)) if table.rows is None else table.rows
        positions = wanted if rows is None else np.searchsorted(rows, wanted)
        return value.take(positions) if isinstance(value, Column) else value[positions], box

    def gaps(self, table: Table) -> Array:
        """Where in the whole frame its value is missing, though it has the columns that it cannot do without."""
        complete, gaps = table.on_offer(self.required), np.zeros(len(table.frame), bool)
        if len(complete):
            # Stateful calls are left out, since they are learned on the rows that this decides.
            unfitted = replace(self, transforms=())
            value, _ = unfitted.evaluate(complete) if self.pointwise else unfitted._from_context(complete)
            missing = value.missing if isinstance(value, Column) else np.isnan(value).any(axis=1)
            gaps[slice(None) if complete.rows is None else complete.rows] = False if missing is None else missing
        return gaps

    def raw(self, table: Table, smooth: bool = False) -> tuple[Column | Array, Categorised | None]:
        """A column, or a (rows, width) matrix; and the arguments of ``C()`` if it was called."""
        if self.bare:
            return table[self.columns[0]], Categorised(None) if self.declared_categorical else None
        value, box = self.evaluate(table, smooth=smooth) if self.pointwise else self._from_context(table)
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
        positions = self._positions(labels, value.precision)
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
        levels, shares = table.blends[name]
        rows, picks = np.nonzero(shares)
        values = self.expected(table.take(rows).replacing(name, levels.take(picks)), smooth)
        if values.ndim == 1:
            values = values == np.arange(len(self.levels or ()))[:, None]
        return np.add.reduceat(values * shares[rows, picks], np.searchsorted(rows, np.arange(len(table))), axis=1)

    def _positions(self, labels: pd.Index, precision: str | None) -> Array:
        """Where labels lie among the levels. 3.3 is one level, whether it is held in single or double precision."""
        assert self.levels is not None
        positions = positions_of(labels.tolist(), self.levels)
        precision = narrowest(precision, *(each.precision for each in self.types.values()))
        floats = labels.dtype.kind == "f" and all(isinstance(level, float) for level in self.levels)
        if precision is None or not floats or (positions >= 0).all():
            return positions
        return positions_of(np.array(labels, precision).tolist(), np.array(self.levels, precision).tolist())


def reads_other_rows(factor: Factor) -> FormulaError:
    return FormulaError(
        f"{factor.code} depends on which other rows are in the data, so it would mean something else on other "
        "data. Use center() or standardize(), or compute it as a column before fitting."
    )
