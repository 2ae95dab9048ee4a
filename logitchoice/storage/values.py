"""Python values as JSON. Anything that JSON lacks is an object whose one key, starting with ``$``, names its type."""

import datetime
import decimal
import importlib
import math
import types
from typing import Any

import numpy as np
import pandas as pd

# Where a stored formula's modules and functions may come from.
TRUSTED_MODULES = ("numpy", "pandas", "scipy", "scipy.special", "scipy.stats", "math", "patsy", "patsy.builtins")


class Unstorable(Exception):
    """A value that is not data."""


def _reference(value: Any) -> dict[str, Any]:
    if isinstance(value, types.ModuleType) and value.__name__ in TRUSTED_MODULES:
        return {"$module": value.__name__}
    name = getattr(value, "__name__", None)
    for module in TRUSTED_MODULES if isinstance(name, str) else ():
        if vars(importlib.import_module(module)).get(str(name)) is value:
            return {"$function": [module, name]}
    raise Unstorable


def encode(value: Any) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(value) if math.isfinite(value) else {"$float": str(value)}
        case np.ndarray() if value.dtype.kind in "fiub":
            items = (value.astype(float) if value.dtype.kind == "f" else value).reshape(-1)
            listed = items.tolist() if np.isfinite(items).all() else [encode(item) for item in items.tolist()]
            return {"$array": [value.dtype.kind, list(value.shape), listed]}
        case np.datetime64() | datetime.datetime():
            return {"$timestamp": pd.Timestamp(value).isoformat()}
        case np.timedelta64() | datetime.timedelta():
            return {"$nanoseconds": pd.Timedelta(value).as_unit("ns").value}
        case np.generic():
            return encode(float(value) if isinstance(value, np.floating) else value.item())
        case list() | np.ndarray() | pd.Index() | range():
            return [encode(item) for item in value]
        case tuple() | set() | frozenset():
            return {"$tuple" if isinstance(value, tuple) else "$set": [encode(item) for item in value]}
        case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        case dict():
            return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
        case pd.Interval():
            return {"$interval": [encode(value.left), encode(value.right), value.closed]}
        case pd.Period():
            return {"$period": [str(value), value.freqstr]}
        case datetime.date() | datetime.time():
            return {"$date" if isinstance(value, datetime.date) else "$time": value.isoformat()}
        case decimal.Decimal():
            return {"$decimal": str(value)}
    return _reference(value)


def is_data(value: Any) -> bool:
    try:
        encode(value)
    except Unstorable:
        return False
    return True


def _trusted(module: str) -> Any:
    if module not in TRUSTED_MODULES:
        raise ValueError(f"it refers to the module {module!r}, which no saved model may use")
    return importlib.import_module(module)


_DECODERS: dict[str, Any] = {
    "$float": float,
    "$array": lambda parts: np.array(parts[2], {"f": float, "i": int, "u": int, "b": bool}[parts[0]]).reshape(parts[1]),
    "$timestamp": pd.Timestamp,
    "$nanoseconds": pd.Timedelta,
    "$tuple": tuple,
    "$set": set,
    "$dict": dict,
    "$interval": lambda parts: pd.Interval(*parts),
    "$period": lambda parts: pd.Period(*parts),
    "$date": datetime.date.fromisoformat,
    "$time": datetime.time.fromisoformat,
    "$decimal": decimal.Decimal,
    "$module": _trusted,
    "$function": lambda parts: vars(_trusted(parts[0]))[parts[1]],
}


def decode_object(members: dict[str, Any]) -> Any:
    """For ``json.loads(object_hook=...)``."""
    key = next(iter(members), "")
    return _DECODERS[key](members[key]) if key.startswith("$") else members
