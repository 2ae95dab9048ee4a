"""A design as a plain dictionary, key by key, so that no class's layout is part of the format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from logitchoice.data.design import Design, State
from logitchoice.data.learning import Census
from logitchoice.data.outcomes import OUTCOMES
from logitchoice.data.specification import Roles
from logitchoice.data.states import saved_states
from logitchoice.exceptions import LogitChoiceError, listing, shown
from logitchoice.formula.dtypes import ColumnType
from logitchoice.formula.encoder import DesignColumn, Encoder
from logitchoice.formula.factors import Factor
from logitchoice.storage.values import is_data

# The keys of each record, in the order of the constructor that reads them.
_ROLES = ("case", "alt", "panel", "available", "weights", "freq_weights", "trials", "offsets", "outside")
_CENSUS = ("n_cases", "n_units", "n_rows", "mean_weight", "dropped", "incomplete_rows")

_TYPE = ("kind", "precision", "rounded", "categories")
_FACTOR = ("code", "columns", "bare", "aliases", "filled", "levels", "width", "pointwise", "sees_dropped", "trusted")

_TABLE_SIZES = (20, 1_000)  # A table is always saved below the first, and never from the second.

# What each stateful transform learns: the key in the file, and the attribute that holds it.
_MOMENTS = {"count": "count", "mean": "mean", "squares": "squares"}
_CUBIC = {"knots": "_all_knots", "constraints": "_constraints"}
_TRANSFORMS = {
    "Center": _MOMENTS,
    "Standardize": _MOMENTS,
    "BS": {"degree": "_degree", "knots": "_all_knots"},
    "CR": _CUBIC,
    "CC": _CUBIC,
    "TE": {"constraints": "_constraints"},
}


def _record(value: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(value, key) for key in keys}


def _values(record: Mapping[str, Any], keys: tuple[str, ...]) -> list[Any]:
    return [record[key] for key in keys]


def own_objects(design: Design) -> dict[str, Any]:
    """What the formula takes from the caller that is not data, such as a function of theirs."""
    return {name: value for name, value in _environment(design).items() if not is_data(value)}


def _environment(design: Design) -> dict[str, Any]:
    return {name: value for factor in (*design.outcome, *design.factors) for name, value in factor.environment.items()}


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return sum(map(_size, value))
    return int(np.size(value)) if isinstance(value, np.ndarray | pd.Index | pd.Series | pd.DataFrame) else 1


def refuse_rows(design: Design, census: Census) -> None:
    """Refuse a table of the caller's that is large enough to be a column of the data."""
    fewest = np.clip(census.n_units, *_TABLE_SIZES)
    if names := [name for name, value in _environment(design).items() if _size(value) >= fewest]:
        raise LogitChoiceError(
            f"The formula uses your own {listing(names)}, which is large enough to hold a value for each person, and a "
            "saved file holds no rows. Compute that term as a column of the data, and refit; or use pickle."
        )


def _dump_transform(factor: Factor, transform: Any) -> dict[str, Any]:
    kind = type(transform)
    if kind.__name__ not in _TRANSFORMS or not kind.__module__.startswith("logitchoice."):
        raise LogitChoiceError(
            f"{factor.code} uses your own stateful transform, {shown(kind.__name__)}, which cannot be saved."
        )
    return {key: getattr(transform, attribute) for key, attribute in _TRANSFORMS[kind.__name__].items()}


def _dump_constant(value: Any) -> Any:
    # Beside single precision, NumPy compares its own floats and Python's differently.
    return np.array(value) if isinstance(value, np.float64) else value


def _load_constant(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def _dump_factor(factor: Factor) -> dict[str, Any]:
    return {
        **_record(factor, _FACTOR),
        "environment": {name: _dump_constant(value) for name, value in factor.environment.items() if is_data(value)},
        "own": [name for name, value in factor.environment.items() if not is_data(value)],
        "types": [_record(factor.types[name], _TYPE) for name in factor.columns],
        "transforms": [_dump_transform(factor, transform) for transform in factor.transforms],
    }


def _load_factor(record: Mapping[str, Any], objects: Mapping[str, Any]) -> Factor:
    environment = {name: _load_constant(value) for name, value in record["environment"].items()}
    environment |= {name: objects[name] for name in record["own"]}
    types = (ColumnType(*_values(each, _TYPE)) for each in record["types"])
    factor = Factor(
        **{key: record[key] for key in _FACTOR},
        environment=environment,
        types=dict(zip(record["columns"], types, strict=True)),
    )
    transforms = factor.new_transforms() if record["transforms"] else []
    for transform, learned in zip(transforms, record["transforms"], strict=True):
        for key, attribute in _TRANSFORMS[type(transform).__name__].items():
            setattr(transform, attribute, learned[key])
    # The syntax has the last word, whatever the file says.
    pointwise = factor.pointwise and (factor.bare or not factor.expression.reads_other_rows)
    return replace(factor, transforms=tuple(transforms), pointwise=pointwise)


def factor_records(design: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [*design["outcome"], *(factor for part in design["parts"].values() for factor in part["factors"])]


def dump_design(design: Design) -> dict[str, Any]:
    return {
        **_record(
            design,
            ("formula", "outcome_levels", "alternatives", "base", "outside_constant", "case_level", "constant_columns"),
        ),
        "drops_rows": design.drops_rows,
        "means": [[key, list(columns)] for key, columns in design.means.items()],
        "roles": {"layout": design.roles.outcome.name, **_record(design.roles, _ROLES)},
        "states": [[name, [list(state) for state in states]] for name, states in saved_states(design).items()],
        "outcome": [_dump_factor(factor) for factor in design.outcome],
        "parts": {
            name: {
                "factors": [_dump_factor(factor) for factor in part.factors.values()],
                "columns": [_record(column, ("name", "term", "pieces")) for column in part.columns],
            }
            for name, part in design.parts.items()
        },
    }


def load_design(record: Mapping[str, Any], objects: Mapping[str, Any]) -> Design:
    parts = {
        name: Encoder(
            {factor["code"]: _load_factor(factor, objects) for factor in part["factors"]},
            tuple(DesignColumn(*_values(column, ("name", "term", "pieces"))) for column in part["columns"]),
        )
        for name, part in record["parts"].items()
    }
    return Design(
        record["formula"],
        Roles(OUTCOMES[record["roles"]["layout"]], *_values(record["roles"], _ROLES)),
        tuple(_load_factor(factor, objects) for factor in record["outcome"]),
        record["outcome_levels"],
        record["alternatives"],
        record["base"],
        parts,
        record["outside_constant"],
        record["case_level"],
        record["constant_columns"],
        states={name: tuple(State(*state) for state in states) for name, states in record["states"]},
        drops_rows=record["drops_rows"],
        means={key: tuple(columns) for key, columns in record["means"]},
    )


def dump_census(census: Census) -> dict[str, Any]:
    return _record(census, _CENSUS)


def load_census(record: Mapping[str, Any]) -> Census:
    return Census(*_values(record, _CENSUS))
