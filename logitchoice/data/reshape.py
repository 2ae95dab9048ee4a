"""Wide data to long."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.responses import flags
from logitchoice.exceptions import DataError, counted, listing, shown, unknown
from logitchoice.formula.columns import as_frame, plain_label, positions_of, read_column, require_columns


def _stacked(
    frame: pd.DataFrame, pattern: str, suffixes: Sequence[Any], fill_value: Any
) -> tuple[pd.Series, list[str]]:
    """One attribute, alternative after alternative, and the wide columns that it came from."""
    if not isinstance(pattern, str) or "{alt}" not in pattern:
        raise DataError(f"The pattern {shown(pattern)} must contain {{alt}}, where each alternative's suffix goes.")
    names = [pattern.replace("{alt}", str(suffix)) for suffix in suffixes]
    found = [name for name in names if name in frame.columns]
    advice = " If that alternative has no such attribute, say what to put there, as in fill_value=0."
    require_columns(frame, names if fill_value is None or not found else found, advice if found else "")
    # Beside single precision, the filling must not widen the column: that would change what a threshold means.
    narrow = all(frame[name].dtype == np.float32 for name in found) and isinstance(fill_value, int | float)
    filling = pd.Series(fill_value, frame.index, np.float32 if narrow else None)
    pieces = [frame[name] if name in found else filling for name in names]
    return pd.concat(pieces, ignore_index=True), found


def _chosen(frame: pd.DataFrame, choice: Any, labels: list[Any], suffixes: list[Any]) -> Array:
    """(cases, alternatives) flags; NaN where the choice is missing."""
    require_columns(frame, [choice])
    column = read_column(frame[choice], choice)
    known = np.arange(len(frame)) if column.missing is None else np.flatnonzero(~column.missing)
    codes, values = column.take(known).factorized()
    positions = positions_of(values.tolist(), labels)
    if (positions < 0).any():
        by_suffix = positions_of((str(plain_label(value)) for value in values.tolist()), list(map(str, suffixes)))
        if (by_suffix < 0).any():
            stray = positions < 0 if (positions < 0).sum() <= (by_suffix < 0).sum() else by_suffix < 0
            rows = counted(stray[codes].sum(), "row")
            raise DataError(f"{unknown('choice', values[stray][0], labels)} It is in {rows} of {shown(choice)}.")
        positions = by_suffix
    chosen = np.zeros((len(frame), len(labels)), int if column.missing is None else float)
    chosen[known, positions[codes]] = 1
    if column.missing is not None:
        chosen[column.missing] = np.nan
    return chosen


def to_long(
    data: Any,
    *,
    choice: Any = None,
    alternatives: Sequence[Any] | Mapping[Any, Any],
    varying: Sequence[str] | Mapping[str, str] = (),
    sep: str = "_",
    available: str | None = None,
    fill_value: Any = None,
) -> pd.DataFrame:
    """Reshape wide choice data, one row per case, to long: one row per case and alternative.

    Parameters
    ----------
    data : DataFrame
        Wide data, with columns such as ``cost_car`` and ``cost_bus``.
    choice : str, optional
        The column that holds the chosen alternative's label, or its suffix. Leave it out for scenarios.
    alternatives : list or dict
        The labels, or ``{label: suffix}`` where the columns use something else.
    varying : list or dict
        The attributes: stems, which are joined to each suffix by `sep`; or ``{name: pattern}``, as in
        ``{"price": "p{alt}"}``.
    sep : str
        What stands between a stem and a suffix.
    available : str, optional
        The pattern of 0/1 columns, as in ``"av_{alt}"``. Unavailable alternatives get no row. One that has no such
        column is always available.
    fill_value : scalar, optional
        The value of an attribute that has no column for some alternative. Without it, that is an error.

    Returns
    -------
    DataFrame
        ``case`` (the wide row's position), ``alt``, ``chosen``, the attributes, and the other columns repeated.
    """
    frame = as_frame(data)
    labels = list(alternatives) if np.iterable(alternatives) else []
    suffixes = list(alternatives.values()) if isinstance(alternatives, Mapping) else labels
    if isinstance(alternatives, str) or len(set(labels)) < max(len(labels), 2):
        raise DataError(f"alternatives must list two or more different labels; got {listing(labels)}.")
    stems = [varying] if isinstance(varying, str) else varying
    patterns = stems if isinstance(stems, Mapping) else {stem: f"{stem}{sep}{{alt}}" for stem in stems}
    case_of_row = (
        np.flatnonzero(frame.notna().any(axis=1)) if frame.iloc[:, :1].isna().any(axis=None) else np.arange(len(frame))
    )
    frame = frame if len(case_of_row) == len(frame) else frame.iloc[case_of_row]
    offered, used = np.ones((len(frame), len(labels)), bool), []
    if available is not None:
        used = _stacked(frame, available, suffixes, 1)[1]
        for index, suffix in enumerate(suffixes):
            if (name := available.replace("{alt}", str(suffix))) in used:
                column = read_column(frame[name], name)
                if column.missing is not None:
                    raise DataError(f"{shown(name)} (available) has missing values. Fill them with 0 or 1.")
                offered[:, index] = flags(name, column, "available")
    case, alt = np.nonzero(offered)
    long = {"case": case_of_row[case], "alt": pd.Index(labels, tupleize_cols=False).take(alt)}
    if choice is not None:
        chosen = _chosen(frame, choice, labels, suffixes)
        if (wrong := ((chosen == 1) & ~offered).any(axis=1)).any():
            raise DataError(f"The chosen alternative is marked unavailable in rows {listing(frame.index[wrong])}.")
        long["chosen"] = chosen[offered]
    for name, pattern in patterns.items():
        if name in long:
            raise DataError(f"to_long adds a column named {shown(name)}, so an attribute cannot have that name.")
        stacked, found = _stacked(frame, pattern, suffixes, fill_value)
        long[name], used = stacked.array.take(alt * len(frame) + case), used + found
    rest = frame.drop(columns=[*used, *([choice] if choice in long else [])])
    if "case" in rest.columns and rest["case"].is_unique and rest["case"].notna().all():
        long["case"] = rest.pop("case").array.take(case)
    if clashes := [name for name in long if name in rest.columns]:
        raise DataError(
            f"to_long adds the columns {listing(clashes)}, which the data already have. Rename those first."
        )
    return pd.concat([pd.DataFrame(long, copy=False), rest.take(case).reset_index(drop=True)], axis=1)
