"""Saving, loading and pickling."""

import json
import os
import pickle
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from logitchoice._version import __version__
from logitchoice.exceptions import LogitChoiceError, listing
from logitchoice.storage.migrations import VERSION, migrate
from logitchoice.storage.schema import factor_records
from logitchoice.storage.values import Unstorable, decode_object, encode

FORMAT = "logitchoice results"

# Each public model class, by name. Its ``_restore`` turns a state back into a model or its results.
MODELS: dict[str, Any] = {}


def _text(state: Mapping[str, Any]) -> str:
    try:
        body = encode(dict(state))
    except Unstorable:
        raise LogitChoiceError(
            "The model has labels of a type that cannot be saved. Use numbers, text or dates."
        ) from None
    return json.dumps({"format": FORMAT, "version": VERSION, "written_by": __version__, **body}, allow_nan=False)


def _restore(
    text: str | bytes, origin: str, frame: pd.DataFrame | None, objects: Mapping[str, Any], trusted: bool | None
) -> Any:
    try:
        header = json.loads(text)
    except (ValueError, RecursionError):
        raise LogitChoiceError(
            f"{origin} is truncated or damaged, or was not written by save(). For a pickle, use pickle.load."
        ) from None
    if not isinstance(header, dict) or header.get("format") != FORMAT or not isinstance(header.get("version"), int):
        raise LogitChoiceError(f"{origin} does not hold saved logitchoice results.")
    if header["version"] > VERSION:
        raise LogitChoiceError(
            f"{origin} has format version {header['version']}, from a newer logitchoice ({header.get('written_by')}); "
            f"this one reads up to version {VERSION}. Upgrade the package."
        )
    try:
        state = migrate(json.loads(text, object_hook=decode_object))
        if trusted is not None:  # A file has no say in this.
            for factor in factor_records(state["design"]):
                factor["trusted"] = trusted
        return MODELS[state["model"]]._restore(state, frame, objects)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise LogitChoiceError(f"{origin} is damaged: {type(error).__name__}: {error}.") from None


def _refuse_own(names: Any, because: str) -> None:
    raise LogitChoiceError(
        f"The formula uses your own {listing(names)}, {because}. Compute that term as a column of the data, and refit."
    )


def save(state: Mapping[str, Any], objects: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
    if objects:
        _refuse_own(objects, "and a saved file holds no code")
    text, target = _text(state), Path(path).resolve()
    # Written beside the target and then renamed, so that a failure leaves any earlier file whole.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
        with open(draft := Path(folder) / "draft", "w", encoding="ascii") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def load(path: str | os.PathLike[str], *, trusted: bool = False) -> Any:
    """Open results that were written by ``results.save``.

    Parameters
    ----------
    path : str or path
    trusted : bool
        Let the stored formula, which is Python, call anything. By default it may call only functions that are known
        to be harmless, and a prediction that needs any other is refused. Loading itself never runs the formula.

    Returns
    -------
    ChoiceResults
        Without the estimation rows: calls that need data must be given some.
    """
    return _restore(Path(path).read_bytes(), repr(os.fspath(path)), None, {}, bool(trusted))


def _unpickle(text: str, frame: pd.DataFrame | None, objects: Mapping[str, Any]) -> Any:
    # A formula is trusted as far as it was when it was pickled, so that copying a loaded fit changes nothing.
    return _restore(text, "The pickle", frame, objects, trusted=None)


_unpickle.__module__ = "logitchoice"  # Pickles name it, so its address must outlive this package's layout.


def reduced(state: Mapping[str, Any], frame: pd.DataFrame | None, objects: Mapping[str, Any]) -> tuple[Any, ...]:
    """For ``__reduce__``: the saved state, the columns used, and the caller's functions by reference."""
    for name, value in objects.items():
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            _refuse_own([name], "which cannot be pickled")
    return _unpickle, (_text(state), frame, objects)
