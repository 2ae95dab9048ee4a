"""The one typical case at which ``get_margeff(at="mean")`` and its relatives are evaluated."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.sample import DEFAULT_ALT, Sample, new_sample
from logitchoice.data.states import holds_labels, step_codes
from logitchoice.formula.columns import Blend, Column, Table, read_column
from logitchoice.postestimation.editing import View, as_in
from logitchoice.postestimation.variables import steps_of


def _centre(values: Array, weights: Array, statistic: str) -> float:
    if statistic == "zero":
        return 0.0
    if statistic == "mean":
        return float(np.average(values, weights=weights))
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    middle = [np.searchsorted(cumulative, cumulative[-1] / 2 * (1 + slack)) for slack in (-1e-12, 1e-12)]
    return float(values[order[middle]].mean())


def _typical_number(name: Any, column: Column, weights: Array, statistic: str) -> float:
    present = slice(None) if column.present is None else column.present
    values = column.take(column.present).numbers(name, "a variable")
    return _centre(values, weights[present], statistic) if len(values) else np.nan


def _coded(column: Column, rows: Array, base: list[Any]) -> tuple[Array, list[Any]]:
    """Codes for the whole column into the levels of these rows, which start with the base and end with missing."""
    used = rows if column.missing is None else rows[~column.missing[rows]]
    codes, labels = column.take(used).factorized()
    levels = {level: code for code, level in enumerate(dict.fromkeys([*base, *labels.tolist()]))}
    coded = np.full(len(column.values), len(levels))
    coded[used] = np.array([levels[label] for label in labels.tolist()], np.intp)[codes]
    return coded, [*levels, *[None] * (len(used) < len(rows))]


def _coded_by_step(design: Design, name: Any, column: Column, rows: Array, base: Any) -> tuple[Array, list[Any]]:
    """The same for a number that enters by steps, with one of its values standing for each."""
    values = column.take(rows).numbers(name, "a variable")
    values = np.r_[base, values if column.missing is None else np.where(column.missing[rows], np.nan, values)]
    steps = step_codes(design, name, read_column(pd.Series(values), name))
    coded = np.zeros(len(column.values), np.intp)
    coded[rows] = steps[1:]
    return coded, values[np.unique(steps, return_index=True)[1]].tolist()


def _shares(codes: Array, count: int, weights: Array, statistic: str) -> Array:
    """The statistic of each level's dummy. The base takes what is left."""
    shares = np.bincount(codes, weights, count) / weights.sum()
    if statistic != "mean":
        shares = np.array([_centre(np.array([0, 1]), np.array([1 - share, share]), statistic) for share in shares])
    shares[0] = max(1 - shares[1:].sum(), 0)
    return shares


def _has_levels(design: Design, name: Any, column: Column) -> bool:
    shown = any(factor.levels and factor.shows_column for factor in design.factors_using(name))
    return shown or holds_labels(design, name) or (column.labels is not None and column.labels.dtype.kind not in "iuf")


def _stacked(views: list[View]) -> tuple[Table, Array, Array, Array]:
    """All of the views' rows, the weight and the alternative of each, and which of them speak for their cases."""
    table = replace(views[0].table, rows=np.concatenate([view.block.rows.reshape(-1) for view in views]))
    weights = np.concatenate([np.broadcast_to(view.block.mass, view.block.rows.shape).reshape(-1) for view in views])
    alts = np.concatenate([view.block.slot_alts[: len(view.block.rows)].reshape(-1) for view in views])
    starts = np.cumsum([0, *(len(view.table) for view in views)])
    speakers = [np.arange(len(view.table)) if view.speakers is None else view.speakers for view in views]
    return table, weights, alts, np.concatenate([start + own for start, own in zip(starts, speakers, strict=False)])


def typical_view(design: Design, views: list[View], sample: Sample, statistic: str) -> View:
    """Numbers at their statistic, and labels and steps blended by that of their dummies; attributes, by alternative."""
    roles, (table, weights, alts, speakers) = design.roles, _stacked(views)
    present = np.unique(alts) if roles.long else np.zeros(1, int)

    def rows_for(name: Any) -> list[Array]:
        is_trait = not roles.long or name in design.case_level
        if is_trait:
            return [speakers] * len(present)
        return [speakers if alt == design.structure.outside else np.flatnonzero(alts == alt) for alt in present]

    frame: dict[Any, Any] = dict.fromkeys([*roles.keys, *filter(None, [roles.available])], 1)
    blends = {}
    for name in dict.fromkeys([*design.variables(), *roles.offset_columns]):
        column, picks = table[name], rows_for(name)
        if name == roles.alt:
            continue
        base = [step.value for step in steps_of(design, name, sample)[:1]] if design.factors_using(name) else []
        if _has_levels(design, name, column):
            codes, levels = _coded(column, np.concatenate(picks), base)
        elif base:
            codes, levels = _coded_by_step(design, name, column, np.concatenate(picks), base[0])
        else:
            # A column of ones is the constant, which is not a variable to set to zero.
            own = "median" if name in design.constant_columns else statistic
            frame[name] = [_typical_number(name, column.take(rows), weights[rows], own) for rows in picks]
            continue
        shares = np.array([_shares(codes[rows], len(levels), weights[rows], statistic) for rows in picks])
        frame[name] = as_in(column, [levels[code] for code in shares.argmax(axis=1)])
        blends[name] = Blend(read_column(as_in(column, levels), name), shares)
    if roles.long:
        frame[roles.alt or DEFAULT_ALT] = [sample.alternatives[alt] for alt in present]
    typical = new_sample(
        replace(design, alternatives=sample.alternatives, rows_per_case=None),
        pd.DataFrame(frame, index=range(len(present))),
        labelled=True,
    )
    view = View.of(design, typical.blocks[0], Table(typical.table.frame, blends=blends))
    for name in blends:
        view = view.becoming(view.table, name)
    return view
