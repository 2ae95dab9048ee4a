"""statsmodels' ``atexog``, read as values for data columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from logitchoice._typing import Data, Label, Labels
from logitchoice.data.design import Design
from logitchoice.exceptions import DataError, LogitChoiceError, one_or_many, shown
from logitchoice.formula.columns import aligned
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.scenarios import holds_several, model_variables, require_variable

Atexog: TypeAlias = Mapping[Any, Any] | ArrayLike | pd.DataFrame


def told_apart(atexog: Any, variables: Labels | None) -> tuple[Atexog | None, Labels | None]:
    """The third argument of ``get_margeff`` is ``atexog`` to statsmodels, and ``variables`` to version 0.1."""
    if atexog is None or isinstance(atexog, Mapping | pd.DataFrame):
        return atexog, variables
    items = one_or_many(atexog)
    if not all(isinstance(item, str) for item in items):
        return atexog, variables
    if variables is not None:
        raise LogitChoiceError(f"atexog must be a dictionary such as {{'age': 30}}, not {atexog!r}.")
    return None, items


def _exog_columns(design: Design) -> list[tuple[str, Label | None]]:
    """The name of each column of ``exog``, and the data column that it is, if it is one as it stands."""

    def source(part: str, index: int) -> Label | None:
        encoder = design.parts[part]
        if index == len(encoder.columns):  # the outside option's constant
            return None
        factors = encoder.factors_of(encoder.columns[index])
        is_plain = len(factors) == 1 and factors[0].bare and not factors[0].levels
        return factors[0].columns[0] if is_plain else None

    if not design.roles.long:
        columns = design.parts["individual"].columns
        return [(column.name, source("individual", index)) for index, column in enumerate(columns)]
    return [
        (each.name, source(each.part, each.index_in_part) if each.part == "generic" else None)
        for each in design.coefficients
    ]


def _by_key(atexog: Any, width: int) -> Mapping[Any, Any]:
    """Any form of it as a dictionary. An array has a value, or a column of them, for each position."""
    if isinstance(atexog, Mapping | pd.Series):
        return dict(atexog.items())
    if isinstance(atexog, pd.DataFrame):
        raise LogitChoiceError("atexog takes a dictionary or an array. Pass a DataFrame as data=.")
    rows = np.atleast_2d(atexog)
    if rows.dtype.kind not in "biuf" or rows.ndim != 2 or rows.shape[1] != width or not len(rows):
        raise DataError(
            f"atexog must be a dictionary such as {{'age': 30}}, or numbers for each of the {width} columns of exog."
        )
    return dict(enumerate(rows[0] if len(rows) == 1 else rows.T))


def _by_name(design: Design, atexog: Atexog) -> dict[Label, Any]:
    """The values by data column."""
    columns = _exog_columns(design)
    sources = dict(columns)
    named: dict[Label, Any] = {}
    for key, value in _by_key(atexog, len(columns)).items():
        name = key
        if isinstance(key, int | np.integer):
            if not -len(columns) <= key < len(columns):
                raise DataError(f"atexog has the position {key}, and those of exog run from 0 to {len(columns) - 1}.")
            name, _ = columns[key]
        if name in design.ones:
            if np.any(np.asarray(value) != 1):
                raise DataError(f"atexog sets {shown(name)}, which is the constant. Positions in exog start at 0.")
            continue
        if name in sources and name not in model_variables(design):
            if sources[name] is None:
                raise DataError(
                    f"atexog sets {shown(name)}, which is computed from the data. Name the column behind it."
                )
            name = sources[name]
        require_variable(design, name)
        if isinstance(value, Mapping):
            raise DataError(f"atexog cannot set {shown(name)} for one alternative. Give that dictionary as at=.")
        if name in named:
            raise DataError(f"atexog sets {shown(name)} twice.")
        named[name] = value
    return named


class Held(NamedTuple):
    """What ``atexog`` asks for: values for everyone, and the data to average over."""

    values: dict[Label, Any]
    data: Data | None
    names: list[Label]  # of all the columns that it sets

    @property
    def facts(self) -> dict[str, str]:
        """`Averaging` states the values that are for everyone."""
        by_row = [str(name) for name in self.names if name not in self.values]
        return {"Set row by row": ", ".join(by_row)} if by_row else {}


def _covers(values: object, frame: pd.DataFrame) -> bool:
    return isinstance(values, pd.Series) and values.index.is_unique and bool(frame.index.isin(values.index).all())


def read_atexog(fit: Fit, atexog: Atexog | None, data: Data | None) -> Held:
    if atexog is None:
        return Held({}, data, [])
    named = _by_name(fit.design, atexog)
    by_row = {name: values for name, values in named.items() if holds_several(values)}
    constant = {name: value for name, value in named.items() if name not in by_row}
    if not by_row:
        return Held(constant, data, list(named))

    sample, frame = fit.data.weighted_sample(data, outcome=False)
    rows = np.sort(sample.rows)
    # A Series goes by label, so it may have the rows beyond a subset too.
    by_row = {
        name: values.reindex(frame.index) if _covers(values, frame) else values for name, values in by_row.items()
    }
    lengths = {len(values) for values in by_row.values()}
    if lengths == {len(rows)}:  # As long as exog, which has only the rows in use.
        frame = frame.iloc[rows]
        rows = np.arange(len(rows))
    is_whole_exog = not isinstance(atexog, Mapping | pd.Series)
    if lengths != {len(frame)} and is_whole_exog and data is None:
        roles = fit.design.roles
        if roles.weights is not None or roles.freq_weights is not None or fit.design.grouped:
            raise DataError("atexog has other rows than the fit, and no weights or sizes for them. Pass them as data=.")
        other_cases = pd.DataFrame(named).assign(**dict.fromkeys(fit.design.ones, 1.0))
        return Held({}, other_cases, list(named))
    if lengths != {len(frame)}:
        raise DataError(
            f"atexog needs one value for a column, or one for each of the {len(frame):,} rows. For the effects at "
            "each of several values use at={'age': [30, 60]}, and for other cases, data=."
        )
    edited = frame.copy(deep=False)
    for name, values in by_row.items():
        edited[name] = aligned(values, frame, "atexog")
    return Held(constant, edited.iloc[rows], list(named))
