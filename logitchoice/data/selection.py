"""The one place where choice data are checked, sorted into cases and dropped."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data import responses
from logitchoice.data.cases import MISSING, ONE_ALTERNATIVE, ZERO_WEIGHT, Cases, Needs, case_ids
from logitchoice.data.checks import check_constancy, check_ids, check_weights
from logitchoice.data.outcomes import Endog
from logitchoice.data.specification import Roles, named
from logitchoice.exceptions import DataError, counted, listing, shown
from logitchoice.formula.columns import Column, Table, plain_label
from logitchoice.formula.factors import Factor
from logitchoice.formula.frames import only_columns


def _any(masks: dict[Hashable, Array], size: int) -> Array:
    if not masks:
        return np.zeros(size, bool)
    return np.logical_or.reduce(list(masks.values()))


def _empty_rows(table: Table, columns: Sequence[Hashable], source: pd.DataFrame) -> Array:
    """Rows with nothing in them, as spreadsheets leave."""
    missing = table.missing(columns)
    if len(missing) < len(columns) or not columns:
        return np.zeros(len(table), bool)
    empty = np.logical_and.reduce(list(missing.values()))
    cells = source.iloc[np.flatnonzero(empty)].astype(object)
    blank = cells.map(lambda cell: isinstance(cell, str) and not cell.strip())
    empty[empty] = (cells.isna() | blank).all(axis=1).to_numpy(bool)
    return empty


def _gaps(table: Table, factors: Sequence[Factor]) -> dict[Hashable, Array]:
    """Where the terms that fill or make missing values still have one."""
    found = {factor.code: factor.gaps(table) for factor in factors if factor.filled is not None}
    return {code: mask for code, mask in found.items() if mask.any()}


def _present(missing: dict[Hashable, Array], live: Array) -> Array | None:
    """The live rows in which nothing is missing, or None for every row."""
    present = live & ~_any(missing, len(live))
    return None if present.all() else np.flatnonzero(present)


def _spread(values: Array, rows: Array | None, size: int) -> Array:
    """Values of some rows, put in their places among all of them. The others are zero."""
    if rows is None:
        return values
    spread = np.zeros((*values.shape[:-1], size), values.dtype)
    spread[..., rows] = values
    return spread


def _unknown_counts(table: Table, needs: Needs) -> dict[Hashable, Array]:
    """By column or term, the rows whose outcome cannot be read."""
    required = [name for factor in needs.outcome for name in factor.required]
    required += named(needs.roles.trials)
    return table.missing(required) | _gaps(table, needs.outcome)


def _read_counts(table: Table, needs: Needs, live: Array) -> tuple[Array | None, tuple[Hashable, ...]]:
    """The outcome of every row as numbers, unless it is a label for each case; and the labels that they stand for."""
    outcome = needs.roles.outcome
    if not needs.outcome or not outcome.has_counts(needs.endog):
        return None, ()
    rows = _present(_unknown_counts(table, needs), live)
    counts, levels = outcome.read_counts(needs.endog, table.take(rows))
    return _spread(counts, rows, len(table)), levels


def _unavailable(table: Table, roles: Roles, live: Array) -> Array:
    """The rows that are marked as not on offer."""
    if roles.available is None:
        return np.zeros(len(table), bool)
    rows = _present(table.missing([roles.available]), live)
    available = responses.flags(roles.available, table.take(rows)[roles.available], "available")
    return _spread(~available, rows, len(table))


def _refuse_chosen_unavailable(table: Table, roles: Roles, wrong: Array) -> None:
    if wrong.any():
        ids = case_ids(table.frame, roles, np.flatnonzero(wrong))
        raise DataError(
            f"The chosen alternative is marked unavailable in {counted(len(ids), 'case')}: {listing(ids)}. "
            f"Correct {shown(roles.available)}, or drop those cases."
        )


def _case_codes(table: Table, keys: Sequence[Hashable]) -> Array:
    """Each row's case, numbered in order of id."""
    codes = table[keys[0]].factorized()[0]
    for key in keys[1:]:
        inner, labels = table[key].factorized()
        codes = Column("number", codes * len(labels) + inner).factorized()[0]
    return codes


def _is_sorted(key: Array) -> bool:
    return not (key[1:] < key[:-1]).any()


def _sorted_cases(table: Table, roles: Roles, live: Array) -> Cases:
    """The live rows in order of case, and then of alternative."""
    rows = np.flatnonzero(live)
    if not roles.long:
        return Cases(table, roles, rows, sizes=np.broadcast_to(1, len(rows)))
    view = table if len(rows) == len(table) else table.take(rows)
    key = _case_codes(view, roles.keys)
    sizes = np.bincount(key)
    if roles.alt is None:
        if not _is_sorted(key):
            # Unlabelled alternatives keep the order that they came in.
            rows = rows[np.argsort(key, kind="stable")]
        return Cases(table, roles, rows, sizes)

    alts, index = view[roles.alt].factorized()
    labels = [plain_label(label) for label in index.tolist()]
    key = key * len(labels) + alts
    if not _is_sorted(key):
        order = np.argsort(key)
        key = key[order]
        rows = rows[order]
        alts = alts[order]
    cases = Cases(table, roles, rows, sizes, alts=alts, alt_labels=labels)
    repeated = key[1:] == key[:-1]
    if repeated.any():
        cases.refuse(
            cases.per_case(np.append(repeated, False), np.logical_or),
            f"An alternative ({shown(labels[alts[repeated.argmax()]])}, for one) appears twice",
            "Drop the duplicate rows. If case numbers restart for each person, name the person in panel=.",
        )
    return cases


def _lacking(cases: Cases, needs: Needs) -> dict[Hashable, Array]:
    """By column or term, those of the cases' rows in which it is needed and missing."""
    outside = cases.outside
    regressors = {*needs.row_variables, *needs.case_variables, *needs.roles.offset_columns}
    regressors |= {factor.code for factor in needs.terms}
    missing = cases.table.missing(needs.required) | _gaps(cases.table, (*needs.outcome, *needs.terms))
    lacking = {}
    for name, mask in missing.items():
        mask = mask[cases.rows]
        if outside is not None and name in regressors and name not in needs.outcome_columns:
            # The outside option's row is read only for the chooser's traits, and only if it is the case's one row.
            unread = (cases.sizes > 1) | (name not in needs.case_variables)
            mask &= ~(outside & np.repeat(unread, cases.sizes))
        if mask.any():
            lacking[name] = mask
    return lacking


def _lost_counts(cases: Cases, needs: Needs, incomplete: Array) -> Array:
    """For each case, the outcome of its incomplete rows, summed. NaN if one of them has none."""
    assert cases.counts is not None
    unknown = _any(_unknown_counts(cases.table, needs), len(cases.table))
    counts = np.where(unknown, np.nan, cases.counts)[cases.rows]
    return cases.per_case(np.where(incomplete, counts, 0))


def _choice_is_lost(cases: Cases, incomplete: Array) -> Array:
    """The cases whose choice goes with their incomplete rows. Of a group, only those who chose such a row go."""
    assert cases.counts is not None
    assert cases.lost_counts is not None
    none_is_left = cases.per_case(np.where(incomplete, 0, cases.counts[cases.rows])) == 0
    is_lost = none_is_left & (cases.lost_counts != 0)  # An outcome that is unknown may have been the choice.
    if not cases.roles.outcome.is_counted:
        is_lost |= cases.lost_counts > 0
    return is_lost


def _drop_incomplete_rows(cases: Cases, needs: Needs) -> Cases:
    """Drop the rows that lack a value, and the cases that cannot do without them."""
    lacking = _lacking(cases, needs)
    if not lacking:
        return cases
    incomplete = _any(lacking, len(cases.rows))
    spoilt = cases.per_case(incomplete, np.logical_and)
    if cases.counts is not None:
        cases = replace(cases, lost_counts=_lost_counts(cases, needs, incomplete))
        spoilt |= _choice_is_lost(cases, incomplete)
    cases = cases.without_rows(incomplete).without(spoilt, MISSING)
    if cases.outside is not None:
        # An outside option that is left alone is now read for the chooser's traits.
        cases = _drop_incomplete(cases, needs)
    return replace(cases, missing_by_column={name: int(mask.sum()) for name, mask in lacking.items()})


def _drop_incomplete(cases: Cases, needs: Needs) -> Cases:
    """Drop the cases that lack a value, or refuse them if ``missing`` says so."""
    lacking = {name: cases.per_case(mask, np.logical_or) for name, mask in _lacking(cases, needs).items()}
    if not lacking:
        return cases
    incomplete = _any(lacking, len(cases))
    if needs.missing == "raise":
        cases.refuse(incomplete, f"{listing(lacking)} has missing values", "Fill them in, or use missing='drop'.")
    by_column = {name: int(mask.sum()) for name, mask in lacking.items()}
    return replace(cases.without(incomplete, MISSING), missing_by_column=by_column)


def _drop_uninformative(cases: Cases, endog: Endog) -> Cases:
    """Drop the cases that add nothing to the likelihood, and have the outcome check the rest."""
    roles = cases.roles
    weightless = np.zeros(len(cases), bool)
    if cases.counts is not None:
        counts = roles.outcome.final_counts(endog, cases.counts, cases)
        if counts is not cases.counts:  # A copy would have to find where the cases start again.
            cases = replace(cases, counts=counts)
        weightless |= roles.outcome.uninformative(counts, cases)
    for name in named(roles.weights, roles.freq_weights):
        weightless |= cases.amounts(name, "weights") == 0
    cases = cases.without(weightless, ZERO_WEIGHT)
    if cases.counts is not None:
        roles.outcome.check_cases(cases.counts, cases)
    if roles.long:
        cases = cases.without(cases.sizes == 1, ONE_ALTERNATIVE)
    return cases


def select_cases(source: pd.DataFrame, needs: Needs, kept: Sequence[Hashable] | None = ()) -> Cases:
    """Check the data, and find the cases to use. Their table holds the columns needed and those ``kept``, or all."""
    roles = needs.roles
    table = Table(source if kept is None else only_columns(source, [*needs.columns, *kept]))
    live = ~_empty_rows(table, needs.columns, source)
    unavailable = _unavailable(table, roles, live)
    withheld = unavailable | ~live
    if withheld.any():
        table = replace(table, withheld=withheld)

    # The outcome is read on unavailable rows too, to catch a choice of one.
    counts, levels = _read_counts(table, needs, live)
    if roles.long and counts is not None:
        _refuse_chosen_unavailable(table, roles, unavailable & (counts > 0))
    live &= ~unavailable

    check_ids(table, roles, live)
    cases = _sorted_cases(table, roles, live)
    cases = replace(cases, counts=counts, outcome_levels=levels, unavailable=np.flatnonzero(unavailable))
    drop = _drop_incomplete_rows if needs.missing == "alternative" else _drop_incomplete
    cases = drop(cases, needs)
    if roles.long:
        check_constancy(cases, needs)
    check_weights(cases)
    if needs.outcome:
        cases = _drop_uninformative(cases, needs.endog)
    return cases
