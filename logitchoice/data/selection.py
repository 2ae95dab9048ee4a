"""The one place where choice data are checked, sorted into cases and dropped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.data.cases import MISSING, ONE_ALTERNATIVE, ZERO_WEIGHT, Cases, Needs, case_ids
from logitchoice.data.outcomes import AGGREGATE, LONG
from logitchoice.data.specification import Roles, named
from logitchoice.exceptions import DataError, counted, listing, shown
from logitchoice.formula.columns import Column, Table, only_columns, plain_label
from logitchoice.formula.factors import Factor

_SHARE_ROUNDING = 0.02


def _any(masks: dict[Any, Array], size: int) -> Array:
    return np.logical_or.reduce(list(masks.values())) if masks else np.zeros(size, bool)


def _empty_rows(table: Table, columns: Sequence[Any], source: pd.DataFrame) -> Array:
    """Rows with nothing in them, as spreadsheets leave."""
    missing = table.missing(columns)
    if len(missing) < len(columns) or not columns:
        return np.zeros(len(table), bool)
    empty = np.logical_and.reduce(list(missing.values()))
    cells = source.iloc[np.flatnonzero(empty)].astype(object)
    blank = cells.map(lambda cell: isinstance(cell, str) and not cell.strip())
    empty[empty] = (cells.isna() | blank).all(axis=1).to_numpy(bool)
    return empty


def _gaps(table: Table, factors: Sequence[Factor]) -> dict[Any, Array]:
    """Where the terms that fill or make missing values still have one."""
    found = {factor.code: factor.gaps(table) for factor in factors if factor.filled is not None}
    return {code: mask for code, mask in found.items() if mask.any()}


def _present(missing: dict[Any, Array], live: Array) -> Array | None:
    """The live rows in which nothing is missing, or None for every row."""
    present = live & ~_any(missing, len(live))
    return None if present.all() else np.flatnonzero(present)


def _spread(values: Array, rows: Array | None, size: int) -> Array:
    if rows is None:
        return values
    spread = np.zeros((*values.shape[:-1], size), values.dtype)
    spread[..., rows] = values
    return spread


def _read_counts(table: Table, needs: Needs, live: Array) -> tuple[Array | None, tuple[Any, ...]]:
    """The outcome as numbers, where it is not a label for each case; and the two values of a chosen flag."""
    roles, names = needs.roles, [factor.code for factor in needs.outcome]
    grouped = len(names) == 2 or roles.trials is not None
    if not names or not (roles.long or grouped):
        return None, ()
    required = [*(name for factor in needs.outcome for name in factor.required), *named(roles.trials)]
    rows = _present(table.missing(required) | _gaps(table, needs.outcome), live)
    present = table.take(rows)
    pair: tuple[Any, ...] = ()
    if not len(present):
        return np.zeros(len(table) if roles.long else (2, len(table))), ()
    columns = [responses.outcome_column(factor, present) for factor in needs.outcome]
    if roles.outcome == LONG:
        advice = (
            f"It flags the chosen row of each case. If it holds the chosen label, write I({names[0]} == "
            f"{roles.alt or 'alt'}); if it holds counts or shares, use AggregateLogit."
        )
        pair = responses.binary_pair(names[0], columns[0].levels(), needs.event, advice)
        counts = responses.label_codes(names[0], columns[0], pair) == 1
    elif roles.trials is not None:
        counts = responses.shares(names[0], columns[0])
        if roles.outcome.is_binary:
            counts = np.stack([1 - counts, counts]) * responses.amounts(roles.trials, present[roles.trials], "trials")
    else:
        counts = np.stack([responses.amounts(n, c, "a count") for n, c in zip(names, columns, strict=True)])[::-1]
        counts = counts[0] if roles.long else counts
    return _spread(counts, rows, len(table)), pair


def _unavailable(table: Table, roles: Roles, live: Array) -> Array:
    if roles.available is None:
        return np.zeros(len(table), bool)
    rows = _present(table.missing([roles.available]), live)
    return _spread(~responses.flags(roles.available, table.take(rows)[roles.available], "available"), rows, len(table))


def _check_ids(table: Table, roles: Roles, live: Array) -> None:
    ids = named(*roles.case, roles.alt, roles.panel)
    for name in ids:
        table.whole(name).require_exact_ids(shown(name))
    for name, mask in table.missing(ids).items():
        if (lacking := mask & live).any():
            raise DataError(
                f"The id {shown(name)} is missing in {counted(lacking.sum(), 'row')}, at index "
                f"{listing(table.frame.index[lacking])}. Fill it in, or drop those rows."
            )


def _case_codes(table: Table, keys: Sequence[Any]) -> Array:
    codes = table[keys[0]].factorized()[0]
    for key in keys[1:]:
        inner, labels = table[key].factorized()
        codes = Column("number", codes * len(labels) + inner).factorized()[0]
    return codes


def _sorted_cases(table: Table, roles: Roles, live: Array) -> Cases:
    rows = np.flatnonzero(live)
    if not roles.long:
        return Cases(table, roles, rows, np.broadcast_to(1, len(rows)))
    view = table if len(rows) == len(table) else table.take(rows)
    key = _case_codes(view, roles.keys)
    sizes, alts, labels = np.bincount(key), None, []
    if roles.alt is not None:
        alts, index = view[roles.alt].factorized()
        labels = [plain_label(label) for label in index.tolist()]
        key = key * len(labels) + alts
    if (key[1:] < key[:-1]).any():
        order = np.argsort(key, kind="stable" if alts is None else None)
        key, rows, alts = key[order], rows[order], None if alts is None else alts[order]
    cases = Cases(table, roles, rows, sizes, alts, labels)
    if alts is not None and (repeated := key[1:] == key[:-1]).any():
        cases.refuse(
            cases.per_case(np.append(repeated, False), np.logical_or),
            f"An alternative ({shown(labels[alts[repeated.argmax()]])}, for one) appears twice",
            "Drop the duplicate rows. If case numbers restart for each person, name the person in panel=.",
        )
    return cases


def _drop_incomplete(cases: Cases, needs: Needs) -> Cases:
    outside, attributes = cases.outside, {*needs.row_variables, *needs.case_variables, *needs.roles.offset_columns}
    attributes |= {factor.code for factor in needs.terms}
    missing, lacking = cases.table.missing(needs.required) | _gaps(cases.table, (*needs.outcome, *needs.terms)), {}
    for name, mask in missing.items():
        mask = mask[cases.rows]
        if outside is not None and name in attributes and name not in needs.outcome_columns:
            mask &= ~(outside & np.repeat((cases.sizes > 1) | (name not in needs.case_variables), cases.sizes))
        if mask.any():
            lacking[name] = cases.per_case(mask, np.logical_or)
    if not lacking:
        return cases
    incomplete = _any(lacking, len(cases))
    if needs.missing == "raise":
        cases.refuse(incomplete, f"{listing(lacking)} has missing values", "Fill them in, or use missing='drop'.")
    by_column = {name: int(mask.sum()) for name, mask in lacking.items()}
    return replace(cases.without(incomplete, MISSING), missing_by_column=by_column)


def _check_constancy(cases: Cases, needs: Needs) -> None:
    roles = needs.roles
    constant = {"weights": roles.weights, "freq_weights": roles.freq_weights, "trials": roles.trials}
    for role, name in constant.items() if roles.long else ():
        if name is not None:
            cases.refuse(
                cases.varies(name), f"{shown(name)} ({role}) varies", "Give every row of a case the same value."
            )
    for name in needs.scale_variables if roles.long else ():
        remedy = "The scale multiplies all the utilities of a case, so its columns need one value in each case."
        cases.refuse(
            cases.varies(name, skip_outside=True), f"{shown(name)} (scale) varies between alternatives", remedy
        )
    for name in needs.case_variables if roles.long else ():
        remedy = (
            "Part 2 of a formula, and membership, are for traits of the chooser. An attribute of the alternatives "
            "goes in part 1, or in part 3 for one coefficient each."
        )
        cases.refuse(cases.varies(name, skip_outside=True), f"{shown(name)} varies between alternatives", remedy)
    for role in ("weights", "freq_weights"):
        if constant[role] is not None:
            cases.amounts(constant[role], role)
            refuse_varying_in_unit(cases, constant[role], role)


def refuse_varying_in_unit(cases: Cases, name: Any, role: str) -> None:
    if (units := cases.units()) is None or not len(units):
        return
    one_each = np.empty(units.max() + 1, np.intp)
    one_each[units] = cases.first
    if (differs := cases.table.whole(name).differs(cases.first, one_each[units])).any():
        people = cases.table.frame[cases.roles.panel].iloc[cases.first[differs]].unique()
        raise DataError(
            f"{shown(name)} ({role}) varies within {shown(cases.roles.panel)} {listing(people)}. It must have one "
            "value for each unit of the panel."
        )


def _check_single_choice(cases: Cases) -> None:
    assert cases.counts is not None
    chosen = cases.per_case(cases.counts[cases.rows].astype(np.int32))
    cases.refuse(chosen == 0, "No row is chosen", "Drop those cases, or add a no-choice row and name it in outside=.")
    cases.refuse(
        chosen > 1,
        "Several rows are chosen",
        "A case is one choice. If case numbers restart for each person, name the person in panel=. Several ones per "
        "group is the fixed-effects logit, which statsmodels' ConditionalLogit fits.",
    )


def _shares_to_counts(cases: Cases) -> Cases:
    assert cases.counts is not None
    totals, name = cases.per_case(cases.counts[cases.rows]), cases.roles.trials
    trials = cases.amounts(name, "trials")
    if trials is None:
        if (
            len(cases)
            and (cases.counts % 1).any()
            and min(np.abs(totals / t - 1).max() for t in (1, 100)) < _SHARE_ROUNDING
        ):
            raise DataError(
                "The outcome holds shares, whose precision depends on the size of each group. Give shares between 0 "
                "and 1 with trials=, the column of group sizes; or give counts."
            )
        return cases
    remedy = "If the rest chose none of these, add a row for that and name it in outside=."
    cases.refuse((np.abs(totals - 1) > _SHARE_ROUNDING) & (trials > 0), "The shares do not add up to one", remedy)
    counts = np.zeros(len(cases.table))
    counts[cases.rows] = cases.counts[cases.rows] * np.repeat(trials / np.where(totals, totals, 1), cases.sizes)
    return replace(cases, counts=counts)


def _drop_uninformative(cases: Cases) -> Cases:
    roles = cases.roles
    if roles.outcome == AGGREGATE:
        cases = _shares_to_counts(cases)
    weightless = np.zeros(len(cases), bool)
    for name in named(roles.weights, roles.freq_weights):
        weightless |= cases.amounts(name, "weights") == 0
    if cases.counts is not None and roles.outcome != LONG:
        weightless |= cases.per_case(np.atleast_2d(cases.counts).sum(axis=0)[cases.rows]) == 0
    cases = cases.without(weightless, ZERO_WEIGHT)
    if roles.outcome == LONG:
        _check_single_choice(cases)
    return cases.without(cases.sizes == 1, ONE_ALTERNATIVE) if roles.long else cases


def select_cases(source: pd.DataFrame, needs: Needs, kept: Sequence[Any] | None = ()) -> Cases:
    """Check the data, and find the cases to use. Their table holds the columns needed and those ``kept``, or all."""
    roles = needs.roles
    table = Table(source if kept is None else only_columns(source, [*needs.columns, *kept]))
    live = ~_empty_rows(table, needs.columns, source)
    unavailable = _unavailable(table, roles, live)
    if (withheld := unavailable | ~live).any():
        table = replace(table, withheld=withheld)
    counts, levels = _read_counts(table, needs, live)
    if roles.long and counts is not None and (wrong := unavailable & (counts > 0)).any():
        ids = case_ids(table.frame, roles, np.flatnonzero(wrong))
        raise DataError(
            f"The chosen alternative is marked unavailable in {counted(len(ids), 'case')}: {listing(ids)}. "
            f"Correct {shown(roles.available)}, or drop those cases."
        )
    live &= ~unavailable
    _check_ids(table, roles, live)
    found: dict[str, Any] = {"counts": counts, "outcome_levels": levels, "unavailable": np.flatnonzero(unavailable)}
    cases = _drop_incomplete(replace(_sorted_cases(table, roles, live), **found), needs)
    _check_constancy(cases, needs)
    return _drop_uninformative(cases) if needs.outcome else cases
