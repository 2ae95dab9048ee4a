"""The one typical case at which ``get_margeff(at="mean")`` and its relatives are evaluated."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label
from logitchoice.data.design import Design
from logitchoice.data.sample import DEFAULT_ALT, Sample, new_sample
from logitchoice.data.states import holds_labels, step_codes
from logitchoice.formula.columns import Blend, Column, Table, read_column
from logitchoice.postestimation.editing import View, as_in
from logitchoice.postestimation.variables import steps_of


def _centre(values: Array, weights: Array, statistic: str) -> float:
    """Zero, or the weighted mean or median."""
    if statistic == "zero":
        return 0.0
    if statistic == "mean":
        return float(np.average(values, weights=weights))
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    # Where exactly half of the weight is on each side, these are the two values that meet there.
    middle = [np.searchsorted(cumulative, cumulative[-1] / 2 * (1 + slack)) for slack in (-1e-12, 1e-12)]
    return float(values[order[middle]].mean())


def _typical_number(name: Label, column: Column, weights: Array, statistic: str) -> float:
    """The statistic of the values that are present. NaN if none is."""
    values = column.take(column.present).numbers(name, "a variable")
    if not len(values):
        return np.nan
    if column.present is not None:
        weights = weights[column.present]
    return _centre(values, weights, statistic)


def _coded(column: Column, rows: Array, base: list[Label]) -> tuple[Array, list[Label]]:
    """Codes for the whole column into the levels of these rows, which start with the base and end with missing."""
    used = rows if column.missing is None else rows[~column.missing[rows]]
    codes, labels = column.take(used).factorized()
    levels = {level: code for code, level in enumerate(dict.fromkeys([*base, *labels.tolist()]))}
    coded = np.full(len(column.values), len(levels))
    coded[used] = np.array([levels[label] for label in labels.tolist()], np.intp)[codes]
    if len(used) < len(rows):
        return coded, [*levels, None]
    return coded, list(levels)


def _coded_by_step(design: Design, name: Label, column: Column, rows: Array, base: Label) -> tuple[Array, list[Label]]:
    """The same for a number that enters by steps, with one of its values standing for each."""
    values = column.take(rows).numbers(name, "a variable")
    if column.missing is not None:
        values = np.where(column.missing[rows], np.nan, values)
    values = np.r_[base, values]
    steps = step_codes(design, name, read_column(pd.Series(values), name))
    coded = np.zeros(len(column.values), np.intp)
    coded[rows] = steps[1:]
    _, first_on_each = np.unique(steps, return_index=True)
    return coded, values[first_on_each].tolist()


def _shares(codes: Array, count: int, weights: Array, statistic: str) -> Array:
    """The statistic of each level's dummy. The base takes what is left."""
    shares = np.bincount(codes, weights, count) / weights.sum()
    if statistic != "mean":
        shares = np.array([_centre(np.array([0, 1]), np.array([1 - share, share]), statistic) for share in shares])
    shares[0] = max(1 - shares[1:].sum(), 0)
    return shares


def _has_levels(design: Design, name: Label, column: Column) -> bool:
    """Whether a column's values are labels, which have no mean."""
    if design.levels_of(name):
        return True
    if holds_labels(design, name):
        return True
    return column.labels is not None and column.labels.dtype.kind not in "iuf"


class _Rows(NamedTuple):
    """All the rows of some views."""

    table: Table
    weights: Array
    alts: Array
    speakers: Array  # the positions of those that speak for their cases

    def describing(self, design: Design, name: Label, alternatives: Array) -> list[Array]:
        """For each alternative, the positions of the rows over which its typical value of a column is taken."""
        if not design.roles.long or name in design.case_level:
            return [self.speakers] * len(alternatives)
        outside = design.structure.outside
        return [self.speakers if alt == outside else np.flatnonzero(self.alts == alt) for alt in alternatives]


def _stacked(views: list[View]) -> _Rows:
    blocks = [view.block for view in views]
    rows = np.concatenate([block.rows.reshape(-1) for block in blocks])
    weights = np.concatenate([np.broadcast_to(block.choice_weights, block.rows.shape).reshape(-1) for block in blocks])
    alts = np.concatenate([block.slot_alts[: len(block.rows)].reshape(-1) for block in blocks])
    speakers = []
    start = 0
    for view in views:
        own = np.arange(len(view.table)) if view.speakers is None else view.speakers
        speakers.append(start + own)
        start += len(view.table)
    return _Rows(
        table=replace(views[0].table, rows=rows), weights=weights, alts=alts, speakers=np.concatenate(speakers)
    )


def typical_view(design: Design, views: list[View], sample: Sample, statistic: str) -> View:
    """Numbers at their statistic, and labels and steps blended by that of their dummies; attributes, by alternative."""
    roles = design.roles
    stacked = _stacked(views)
    weights = stacked.weights
    present = np.unique(stacked.alts) if roles.long else np.zeros(1, int)

    frame: dict[Label, object] = dict.fromkeys([*roles.keys, *filter(None, [roles.available])], 1)
    blends = {}
    for name in dict.fromkeys([*design.variables(), *roles.offset_columns]):
        if name == roles.alt:
            continue
        column = stacked.table[name]
        picks = stacked.describing(design, name, present)
        base = []  # the base level or step, if it has one
        if design.factors_using(name):
            base = [step.value for step in steps_of(design, name, sample)[:1]]
        if _has_levels(design, name, column):
            codes, levels = _coded(column, np.concatenate(picks), base)
        elif base:
            codes, levels = _coded_by_step(design, name, column, np.concatenate(picks), base[0])
        else:
            # A column of ones is the constant, which is not a variable to set to zero.
            own = "median" if name in design.ones else statistic
            frame[name] = [_typical_number(name, column.take(rows), weights[rows], own) for rows in picks]
            continue
        shares = np.array([_shares(codes[rows], len(levels), weights[rows], statistic) for rows in picks])
        frame[name] = as_in(column, [levels[code] for code in shares.argmax(axis=1)])
        blends[name] = Blend(read_column(as_in(column, levels), name), shares)
    if roles.long:
        frame[roles.alt or DEFAULT_ALT] = [sample.alternatives[alt] for alt in present]

    # The case is built at each column's commonest level, and the blends then take their places.
    typical = new_sample(
        replace(design, alternatives=sample.alternatives, rows_per_case=None),
        pd.DataFrame(frame, index=range(len(present))),
        labelled=True,
    )
    view = View.of(design, typical.blocks[0], Table(typical.table.frame, blends=blends))
    for name in blends:
        view = view.becoming(view.table, name)
    return view
