"""Wide data to long."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Data
from logitchoice.data.responses import flags
from logitchoice.exceptions import DataError, counted, listing, shown, unknown
from logitchoice.formula.columns import plain_label, positions_of, read_column
from logitchoice.formula.frames import as_frame, require_columns


def _stacked(
    frame: pd.DataFrame, pattern: str, suffixes: Sequence[Hashable], fill_value: object
) -> tuple[pd.Series, list[str]]:
    """One attribute, alternative after alternative, and the wide columns that it came from."""
    names, found = _wide_columns(frame, pattern, suffixes, may_lack=fill_value is not None)
    # Beside single precision, the filling must not widen the column: that would change what a threshold means.
    narrow = all(frame[name].dtype == np.float32 for name in found) and isinstance(fill_value, int | float)
    filling = pd.Series(fill_value, frame.index, np.float32 if narrow else None)
    pieces = [frame[name] if name in found else filling for name in names]
    return pd.concat(pieces, ignore_index=True), found


def _wide_columns(
    frame: pd.DataFrame, pattern: str, suffixes: Sequence[Hashable], may_lack: bool
) -> tuple[list[str], list[str]]:
    """The name that a pattern gives each alternative's column, and those of the names that the frame has."""
    if not isinstance(pattern, str) or "{alt}" not in pattern:
        raise DataError(f"The pattern {shown(pattern)} must contain {{alt}}, where each alternative's suffix goes.")
    names = [pattern.replace("{alt}", str(suffix)) for suffix in suffixes]
    found = [name for name in names if name in frame.columns]
    if not found:  # Then the pattern itself is wrong, and no filling would help.
        require_columns(frame, names)
    advice = " If that alternative has no such attribute, say what to put there, as in fill_value=0."
    require_columns(frame, found if may_lack else names, advice)
    return names, found


def _offered(frame: pd.DataFrame, available: str | None, suffixes: Sequence[Hashable]) -> tuple[Array, list[str]]:
    """(cases, alternatives) flags of availability, and the wide columns that they came from."""
    offered = np.ones((len(frame), len(suffixes)), bool)
    if available is None:
        return offered, []
    names, found = _wide_columns(frame, available, suffixes, may_lack=True)
    for index, name in enumerate(names):
        if name in found:
            column = read_column(frame[name], name)
            if column.missing is not None:
                raise DataError(f"{shown(name)} (available) has missing values. Fill them with 0 or 1.")
            offered[:, index] = flags(name, column, "available")
    return offered, found


def _chosen(frame: pd.DataFrame, choice: Hashable, labels: list[Hashable], suffixes: list[Hashable]) -> Array:
    """(cases, alternatives) flags; NaN where the choice is missing."""
    require_columns(frame, [choice])
    column = read_column(frame[choice], choice)
    if column.missing is None:
        known = np.arange(len(frame))
        chosen = np.zeros((len(frame), len(labels)), int)
    else:
        known = np.flatnonzero(~column.missing)
        chosen = np.zeros((len(frame), len(labels)))
        chosen[column.missing] = np.nan

    codes, values = column.take(known).factorized()
    positions = positions_of(values.tolist(), labels)
    if (positions < 0).any():
        texts = (str(plain_label(value)) for value in values.tolist())
        by_suffix = positions_of(texts, [str(suffix) for suffix in suffixes])
        if (by_suffix < 0).any():
            # Report by whichever reading, labels or suffixes, leaves fewer values unexplained.
            stray = min(positions < 0, by_suffix < 0, key=np.count_nonzero)
            rows = counted(stray[codes].sum(), "row")
            raise DataError(f"{unknown('choice', values[stray][0], labels)} It is in {rows} of {shown(choice)}.")
        positions = by_suffix
    chosen[known, positions[codes]] = 1
    return chosen


def _labels_and_suffixes(
    alternatives: Sequence[Hashable] | Mapping[Any, Hashable],
) -> tuple[list[Hashable], list[Hashable]]:
    labels = list(alternatives) if np.iterable(alternatives) else []
    if isinstance(alternatives, str) or len(labels) < 2 or len(set(labels)) < len(labels):
        raise DataError(f"alternatives must list two or more different labels; got {listing(labels)}.")
    if isinstance(alternatives, Mapping):
        return labels, list(alternatives.values())
    return labels, labels


def _patterns(varying: Sequence[str] | Mapping[str, str], sep: str) -> Mapping[str, str]:
    """For each attribute, the pattern of its wide columns."""
    if isinstance(varying, Mapping):
        return varying
    if isinstance(varying, str):
        varying = [varying]
    return {stem: f"{stem}{sep}{{alt}}" for stem in varying}


def _filled_rows(frame: pd.DataFrame) -> Array:
    """The positions of the rows that are not wholly empty. The first column usually shows that none is."""
    if frame.iloc[:, :1].isna().any(axis=None):
        return np.flatnonzero(frame.notna().any(axis=1))
    return np.arange(len(frame))


def to_long(
    data: Data,
    *,
    choice: Hashable = None,
    alternatives: Sequence[Hashable] | Mapping[Any, Hashable],
    varying: Sequence[str] | Mapping[str, str] = (),
    sep: str = "_",
    available: str | None = None,
    fill_value: object = None,
) -> pd.DataFrame:
    """Reshape wide choice data, one row per case, to long: one row per case and alternative.

    Parameters
    ----------
    data : DataFrame
        Wide data from pandas, polars or pyarrow, with columns such as ``cost_car`` and ``cost_bus``. Rows that are
        wholly empty are left out. It is never changed.
    choice : str, optional
        The column that holds the chosen alternative's label, or its suffix. Leave it out for scenarios.
    alternatives : list or dict
        Two or more labels, or ``{label: suffix}`` where the columns use something else.
    varying : str, list or dict, optional
        The attributes: stems, which are joined to each suffix by `sep`; or ``{name: pattern}``, as in
        ``{"price": "p{alt}"}``.
    sep : str, default "_"
        What stands between a stem and a suffix.
    available : str, optional
        The pattern of 0/1 columns, as in ``"av_{alt}"``. Unavailable alternatives get no row. One that has no such
        column is always available.
    fill_value : scalar, optional
        The value of an attribute that has no column for some alternative. Without it, that is an error.

    Returns
    -------
    DataFrame
        A row for each case and available alternative, with these columns:

        - ``case``: the wide row's position, or the data's own ``case`` column if that tells the rows apart;
        - ``alt``: the alternative's label;
        - ``chosen``, if `choice` is given: 1 or 0, or NaN where the choice is missing;
        - the attributes;
        - the other columns of the data, `choice` among them, repeated.

    Raises
    ------
    DataError
        If a column is lacking, a choice is unknown or unavailable, or the data already have a column that this adds.

    Examples
    --------
    >>> wide = pd.DataFrame({"mode": ["car", "bus"], "cost_car": [4, 6], "cost_bus": [2, 3], "age": [30, 45]})
    >>> lc.to_long(wide, choice="mode", alternatives=["car", "bus"], varying=["cost"])
       case  alt  chosen  cost mode  age
    0     0  car       1     4  car   30
    1     0  bus       0     2  car   30
    2     1  car       0     6  bus   45
    3     1  bus       1     3  bus   45
    """
    frame = as_frame(data)
    labels, suffixes = _labels_and_suffixes(alternatives)
    patterns = _patterns(varying, sep)
    wide_rows = _filled_rows(frame)
    if len(wide_rows) < len(frame):
        frame = frame.iloc[wide_rows]

    # A long row for each alternative on offer.
    offered, used = _offered(frame, available, suffixes)
    case, alt = np.nonzero(offered)
    long = {"case": wide_rows[case], "alt": pd.Index(labels, tupleize_cols=False).take(alt)}
    if choice is not None:
        chosen = _chosen(frame, choice, labels, suffixes)
        wrong = ((chosen == 1) & ~offered).any(axis=1)
        if wrong.any():
            raise DataError(f"The chosen alternative is marked unavailable in rows {listing(frame.index[wrong])}.")
        long["chosen"] = chosen[offered]
    for name, pattern in patterns.items():
        if name in long:
            raise DataError(f"to_long adds a column named {shown(name)}, so an attribute cannot have that name.")
        stacked, found = _stacked(frame, pattern, suffixes, fill_value)
        long[name] = stacked.array.take(alt * len(frame) + case)
        used += found

    # The other columns are repeated. The choice is among them, unless a new column has its name.
    rest = frame.drop(columns=[*used, choice] if choice in long else used)
    if "case" in rest.columns and rest["case"].is_unique and rest["case"].notna().all():
        long["case"] = rest.pop("case").array.take(case)
    clashes = [name for name in long if name in rest.columns]
    if clashes:
        raise DataError(
            f"to_long adds the columns {listing(clashes)}, which the data already have. Rename those first."
        )
    return pd.concat([pd.DataFrame(long, copy=False), rest.take(case).reset_index(drop=True)], axis=1)
