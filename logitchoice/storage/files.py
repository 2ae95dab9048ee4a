"""Saving, loading and pickling."""

import json
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from logitchoice._version import __version__
from logitchoice.exceptions import LogitChoiceError, listing
from logitchoice.storage.fits import Estimated
from logitchoice.storage.migrations import VERSION, migrate
from logitchoice.storage.schema import factor_records, own_objects, refuse_rows
from logitchoice.storage.state import Storable, Stored, beside_state, state_of
from logitchoice.storage.values import Unstorable, decode_object, encode

FORMAT = "logitchoice results"

# For each of the package's model classes, by name: how it makes a model or results of what was stored.
_RESTORERS: dict[str, Callable[[Stored], Any]] = {}


def register(preset: str, restore: Callable[[Stored], Any]) -> None:
    _RESTORERS[preset] = restore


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
        return _RESTORERS[state["model"]](Stored(state, frame, objects))
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise LogitChoiceError(f"{origin} is damaged: {type(error).__name__}: {error}.") from None


def _refuse_own(names: Any, because: str) -> None:
    raise LogitChoiceError(
        f"The formula uses your own {listing(names)}, {because}. Compute that term as a column of the data, and refit."
    )


def save(model: Storable, estimated: Estimated, path: str | os.PathLike[str]) -> None:
    design = model.problem.design
    refuse_rows(design, model.problem.data.census)
    if objects := own_objects(design):
        _refuse_own(objects, "and a saved file holds no code")
    if model.identity.has_own_pieces:
        raise LogitChoiceError(
            f"{type(model).__name__} has pieces of your own, and a saved file holds no code. Use pickle."
        )
    text, target = _text(state_of(model, estimated)), Path(path).resolve()
    # Written beside the target and then renamed, so that a failure leaves any earlier file whole.
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
        with open(draft := Path(folder) / "draft", "w", encoding="ascii") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def load(path: str | os.PathLike[str], trusted: bool) -> Any:
    return _restore(Path(path).read_bytes(), repr(os.fspath(path)), None, {}, bool(trusted))


def unpickle(text: str, frame: pd.DataFrame | None, objects: Mapping[str, Any]) -> Any:
    # A formula is trusted as far as it was when it was pickled, so that copying a loaded fit changes nothing.
    return _restore(text, "The pickle", frame, objects, trusted=None)


# Pickles name it, so its address must outlive this package's layout.
unpickle.__module__ = "logitchoice"
unpickle.__qualname__ = "_unpickle"


def reduced(model: Storable, estimated: Estimated | None) -> tuple[Any, ...]:
    """For ``__reduce__``: the saved state, the columns used, and the caller's functions by reference."""
    objects = own_objects(model.problem.design)
    for name, value in objects.items():
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            _refuse_own([name], "which cannot be pickled")
    state = state_of(model, estimated)
    frame, beside = beside_state(model, state)
    return unpickle, (_text(state), frame, {**objects, **beside})
