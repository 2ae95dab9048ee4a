"""The one typical case at which ``get_margeff(at="mean")`` and its relatives are evaluated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.design.columns import Column, Table
from logitchoice.design.design import Design
from logitchoice.design.sample import DEFAULT_ALT, new_sample
from logitchoice.postestimation.editing import View


def _centre(values: Array, weights: Array, statistic: str) -> float:
    if statistic == "zero":
        return 0.0
    if statistic == "mean":
        return float(np.average(values, weights=weights))
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    middle = [np.searchsorted(cumulative, cumulative[-1] / 2 * (1 + slack)) for slack in (-1e-12, 1e-12)]
    return float(values[order[middle]].mean())


def _value(column: Column, discrete: bool, weights: Array, statistic: str) -> Any:
    if column.kind == "number" and not discrete:
        return _centre(column.values, weights, statistic)
    codes, labels = column.factorized()
    return labels[np.bincount(codes, weights).argmax()]


def _shares(codes: Array, count: int, weights: Array, statistic: str) -> Array:
    shares = np.array([_centre((codes == level) * 1.0, weights, statistic) for level in range(count)])
    shares[0] += 1 - shares.sum()
    return shares


def typical_view(
    design: Design, views: list[View], alternatives: tuple[Any, ...], setting: Mapping[Any, Any], statistic: str
) -> View:
    """Numeric columns at their statistic, and factors at that of their dummies; attributes, by alternative."""
    roles = design.roles
    table = replace(views[0].table, rows=np.concatenate([view.block.rows.reshape(-1) for view in views]))
    weights = np.concatenate([np.broadcast_to(view.block.mass, view.block.rows.shape).reshape(-1) for view in views])
    alts = np.concatenate([view.block.slot_alts[: len(view.block.rows)].reshape(-1) for view in views])
    starts = np.cumsum([0, *(len(view.table) for view in views)])
    speakers = np.concatenate(
        [
            start + (np.arange(len(v.table)) if v.speakers is None else v.speakers)
            for start, v in zip(starts, views, strict=False)
        ]
    )
    present = np.unique(alts) if roles.long else np.zeros(1, int)

    def rows_for(alt: int, names: Any) -> Array:
        traits = not roles.long or alt == design.structure.outside or all(name in design.case_level for name in names)
        return speakers if traits else np.flatnonzero(alts == alt)

    frame: dict[Any, Any] = dict.fromkeys([*roles.keys, *filter(None, [roles.available])], 1)
    for name in [*design.variables(), *roles.offset_columns]:
        discrete = any(factor.levels and factor.shows_column for factor in design.factors_using(name))
        picks = (rows_for(alt, [name]) for alt in present)
        frame[name] = [_value(table.take(rows)[name], discrete, weights[rows], statistic) for rows in picks]
    if roles.long:
        frame[roles.alt or DEFAULT_ALT] = [alternatives[alt] for alt in present]
    sample = new_sample(
        replace(design, alternatives=alternatives, rows_per_case=None),
        pd.DataFrame(frame, index=range(len(present))),
        labelled=True,
    )
    blends, changed = {}, set()
    for factor in design.factors:
        if factor.levels and roles.alt not in factor.columns and not set(factor.columns) <= set(setting):
            picks = (rows_for(alt, factor.columns) for alt in present)
            shares = [
                _shares(factor.values(table.take(rows)), len(factor.levels), weights[rows], statistic) for rows in picks
            ]
            blends[factor.code] = np.array(shares)
            changed.add(factor.columns[0])
    view = View.of(design, sample.blocks[0], Table(sample.table.frame, blends=blends))
    for name in changed:
        view = view.becoming(view.table, name)
    return view.at(setting)
