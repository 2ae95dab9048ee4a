"""What a factor learns from the estimation data: its transforms, and its levels or width."""

import copy
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice.exceptions import DataError, FormulaError, listing, shown
from logitchoice.formula.columns import Column, Table
from logitchoice.formula.dtypes import ColumnType
from logitchoice.formula.factors import Factor
from logitchoice.formula.labels import Levels, local_levels, merge_levels, refuse_disguised_numbers, refuse_near_twins
from logitchoice.formula.pointwise import is_pointwise
from logitchoice.formula.slopes import slopes, spread_of
from logitchoice.formula.transforms import Categorised
from logitchoice.partitions import Partitions

_ROWS_FOR_ROUNDING = 1_000


class _Contents(NamedTuple):
    """What a factor's values are in one partition."""

    kind: str
    width: int = 1
    levels: Levels | None = None  # None if it is numeric
    box: Categorised | None = None  # the arguments of C(), if it was called


def _contents(factor: Factor, table: Table) -> _Contents | None:
    """None for an empty partition."""
    if not len(table):
        return None
    # A plain column of numbers is known without picking its rows.
    if factor.bare and not factor.declared_categorical and table.whole(factor.columns[0]).kind == "number":
        return _Contents("number")
    value, box = factor.raw(table)
    if not isinstance(value, Column):
        return _Contents("number", width=value.shape[1])
    if box is None and value.kind == "number":
        return _Contents("number")
    value.require_exact_ids(factor.code)
    return _Contents(value.kind, levels=local_levels(value), box=box)


def _column_types(factor: Factor, table: Table) -> dict[Hashable, ColumnType] | None:
    """The types of a factor's columns in one partition; None if it is empty."""
    if not len(table):
        return None
    reads_codes = factor.is_opaque or ".cat." in factor.code
    types = {name: ColumnType.of(table.whole(name), reads_codes) for name in factor.columns}
    if factor.shows_column:
        # A column as it stands is matched to its levels by label, whatever their order.
        return {name: replace(each, categories=None) for name, each in types.items()}
    return types


def _with_types(factor: Factor, tables: Partitions) -> Factor:
    """The factor, remembering the dtypes of its columns."""
    first, *others = filter(None, tables.gather(partial(_column_types, factor)))
    for name in first:
        # Partitions can differ in whether their floats are whole, and in the categories that they have met.
        if any(other[name].categories != first[name].categories for other in others):
            raise DataError(
                f"{factor.code} depends on the categories of {shown(name)}, which differ between partitions. Give it "
                "one CategoricalDtype with all of them."
            )
        if any(other[name].rounded for other in others):
            first[name] = replace(first[name], rounded=True)
    return replace(factor, types=first)


def _memorize(factor: Factor, transform: Any, table: Table) -> Any:
    """A copy of the transform that has seen these rows too. A task that is run twice must not count them twice."""
    transform = copy.deepcopy(transform)
    if len(table):
        factor.memorize(transform, table)
    return transform


def _finish(code: str, transform: Any) -> Any:
    transform = copy.deepcopy(transform)
    try:
        transform.memorize_finish()
    except Exception as error:
        raise FormulaError(f"Cannot evaluate {code}: {error}.") from None
    return transform


def _with_transforms(factor: Factor, tables: Partitions) -> Factor:
    for transform in factor.new_transforms():
        fitted = tables.fold(partial(_memorize, factor), transform, partial(_finish, factor.code))
        factor = replace(factor, transforms=(*factor.transforms, fitted))
    return factor


def fitted_to(factor: Factor, tables: Partitions) -> Factor:
    """The factor with its dtypes remembered and its transforms fitted, and any unknown function in it tested."""
    factor = _with_types(factor, tables)
    fitted = _with_transforms(factor, tables)
    if factor.pointwise and factor.is_opaque and not all(tables.gather(partial(is_pointwise, fitted))):
        # It reads other rows after all, so its transforms have to be fitted among those.
        return _with_transforms(replace(factor, pointwise=False), tables)
    return fitted


def _carried_error(factor: Factor, errors: dict[Hashable, float], table: Table) -> float:
    """The relative errors of some columns, carried through the factor, beside the size of its values."""
    if not len(table):
        return 0.0
    table = table.take(np.arange(0, len(table), len(table) // _ROWS_FOR_ROUNDING + 1))
    sizes = np.linalg.norm(factor.values(table), axis=1)
    carried = 0.0
    for name, error in errors.items():
        x = table[name].numbers(name, "a variable")
        changes = slopes(factor, table, name, spread_of(x[np.isfinite(x)])).values * x * error
        carried += np.linalg.norm(np.nan_to_num(changes), axis=1)
    relative = carried / np.where(sizes > 0, sizes, np.inf)
    return float(np.nan_to_num(relative).max())


def _rounding_error(factor: Factor, tables: Partitions) -> float:
    """The relative error that its values have from columns of narrow floats."""
    errors = {
        name: float(np.finfo(fitted.precision or float).eps)
        for name, fitted in factor.types.items()
        if fitted.rounded and not factor.shape(name).is_flat
    }
    if not errors or factor.bare or not factor.pointwise:
        return max(errors.values(), default=0.0)
    return max(*errors.values(), *tables.gather(partial(_carried_error, factor, errors)))


def _in_declared_order(code: str, levels: list[Hashable], given: Iterable[Hashable]) -> list[Hashable]:
    """The levels that occur, in the order of ``C(..., levels=given)``."""
    declared = pd.Index(list(given)).tolist()
    stray = [level for level in levels if level not in declared]
    if stray:
        raise DataError(f"{code} has values that its levels= leaves out: {listing(stray)}.")
    return [level for level in declared if level in levels]


def learn_factor(factor: Factor, tables: Partitions) -> tuple[Factor, object]:
    """The factor, `fitted_to` the data and with its levels found; and the contrast that it asks for."""
    factor = fitted_to(factor, tables)
    found = [contents for contents in tables.gather(partial(_contents, factor)) if contents is not None]
    first = found[0]
    if first.levels is None:
        return replace(factor, width=first.width, rounding_error=_rounding_error(factor, tables)), None

    levels = merge_levels(contents.levels for contents in found if contents.levels is not None)
    if first.box is None:
        refuse_disguised_numbers(factor.code, first.kind, levels[: limits.FACTOR_LEVELS])
    limits.within(len(levels), limits.FACTOR_LEVELS, f"Levels of {factor.code}", "Is it an id, or a quantity?")
    if first.box is None:
        refuse_near_twins(levels, factor.code)
        return replace(factor, levels=tuple(levels)), None

    # Codes such as "Aa" and "AA" can be meant, and C() says so. Stray spaces never are.
    refuse_near_twins(levels, factor.code, fold=str)
    if first.box.levels is not None:
        levels = _in_declared_order(factor.code, levels, first.box.levels)
    return replace(factor, levels=tuple(levels)), first.box.contrast
