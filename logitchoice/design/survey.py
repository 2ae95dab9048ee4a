"""What a factor learns from the estimation data: its transforms, and its levels or width."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.design.columns import Column, Table
from logitchoice.design.factors import Factor
from logitchoice.design.labels import local_levels, merge_levels, refuse_disguised_numbers, refuse_near_twins
from logitchoice.design.transforms import Categorised
from logitchoice.exceptions import DataError, FormulaError, LogitChoiceError, listing
from logitchoice.partitions import Partitions


class _Survey(NamedTuple):
    kind: str
    levels: tuple[list[Any], pd.Index | None] | None
    width: int
    box: Categorised | None
    pointwise: bool


def _is_pointwise(factor: Factor, table: Table, value: Column | Array) -> bool:
    """Whether the two most extreme rows keep their values when each is evaluated alone."""
    ranking = value.values if isinstance(value, Column) else value[:, 0]
    for row in (ranking.argmin(), ranking.argmax()):
        try:
            alone, _ = factor.raw(table.take(np.array([row, row])))
        except LogitChoiceError:
            return False
        if isinstance(value, Column) and isinstance(alone, Column) and value.kind != "number":
            same = alone.levels() == value.take(np.array([row])).levels()
        else:
            first, second = (part.values if isinstance(part, Column) else part for part in (alone, value))
            same = first[0].shape == second[row].shape and np.allclose(first[0], second[row], 1e-9, 0, True)
        if not same:
            return False
    return True


def _survey(factor: Factor, table: Table) -> _Survey | None:
    if not len(table):
        return None
    if factor.bare and not factor.declared_categorical and table.whole(factor.columns[0]).kind == "number":
        return _Survey("number", None, 1, None, True)
    value, box = factor.raw(table)
    pointwise = factor.bare or _is_pointwise(factor, table, value)
    if not isinstance(value, Column):
        return _Survey("number", None, value.shape[1], None, pointwise)
    categorical = box is not None or value.kind != "number"
    return _Survey(value.kind, local_levels(value) if categorical else None, 1, box, pointwise)


def _memorize(factor: Factor, transform: Any, table: Table) -> Any:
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


def learn_factor(factor: Factor, tables: Partitions) -> tuple[Factor, Any]:
    """The factor with its transforms fitted and its levels found, and the contrast that it asks for."""
    for transform in factor.new_transforms():
        fitted = tables.fold(partial(_memorize, factor), transform, partial(_finish, factor.code))
        factor = replace(factor, transforms=(*factor.transforms, fitted))
    surveys = [survey for survey in tables.gather(partial(_survey, factor)) if survey]
    first = surveys[0]
    factor = replace(factor, pointwise=all(survey.pointwise for survey in surveys))
    if first.levels is None:
        return replace(factor, width=first.width), None
    levels = merge_levels(survey.levels for survey in surveys if survey.levels)
    if first.box is None:
        refuse_disguised_numbers(factor.code, first.kind, levels[: limits.FACTOR_LEVELS])
    limits.within(len(levels), limits.FACTOR_LEVELS, f"Levels of {factor.code}", "Is it an id, or a quantity?")
    # Codes such as "Aa" and "AA" can be meant, and C() says so. Stray spaces never are.
    refuse_near_twins(levels, factor.code, str.casefold if first.box is None else str)
    if first.box and first.box.levels is not None:
        declared = pd.Index(list(first.box.levels)).tolist()
        if stray := [level for level in levels if level not in declared]:
            raise DataError(f"{factor.code} has values that its levels= leaves out: {listing(stray)}.")
        levels = [level for level in declared if level in levels]
    return replace(factor, levels=tuple(levels)), first.box and first.box.contrast
