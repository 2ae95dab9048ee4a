"""Errors and warnings, the wording that they share, and the checks of arguments that raise them."""

import difflib
import inspect
import math
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

from pandas.api.types import is_list_like


class LogitChoiceError(ValueError):
    """Base of every error that the package raises about a model, its data or a request."""


class FormulaError(LogitChoiceError):
    """The formula, or an option that names part of the model, cannot be understood."""


class DataError(LogitChoiceError):
    """The data are malformed or ambiguous."""


class IdentificationError(LogitChoiceError):
    """The data cannot tell some parameters apart."""


class SeparationError(LogitChoiceError):
    """Some choices are predicted perfectly, so the maximum likelihood estimate is infinite.

    Attributes
    ----------
    terms : list of str
        The design columns that do the separating.
    cases : list
        The ids of the cases in which they rule an alternative out.
    """

    def __init__(self, message: str, terms: Sequence[str] = (), cases: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.terms = list(terms)
        self.cases = list(cases)


class NotApplicableError(LogitChoiceError, AttributeError):
    """Something of statsmodels' has no meaning for this model. To ``hasattr``, such an attribute is absent."""


class LogitChoiceWarning(UserWarning):
    """The call went on, but something about the data or the model deserves a look."""


_muted = ContextVar("muted", default=False)


@contextmanager
def muted() -> Iterator[None]:
    """Hold back the package's warnings in this thread. Python's own filters are shared by all threads."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def warn(message: str, category: type[Warning] = LogitChoiceWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    if _muted.get():
        return
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("logitchoice."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def shown(value: object) -> str:
    """A value as the user would type it."""
    if isinstance(value, tuple):
        return f"({', '.join(map(shown, value))})"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, str):
        return repr(str(value))  # NumPy's strings would show their type.
    return str(value)


def listing(values: Iterable[Any], most: int = 5) -> str:
    """The first few values, and how many more there are."""
    values = list(values)
    text = ", ".join(map(shown, values[:most]))
    if len(values) > most:
        text += f" and {len(values) - most:,} more"
    return text


def counted(number: float, noun: str) -> str:
    """``1 case``, ``2 cases``."""
    if number != 1:
        noun += "s"
    return f"{number:,.0f} {noun}"


def unknown(what: str, name: object, known: Iterable[Any]) -> str:
    """A message about a name that does not exist, with the closest one that does."""
    known = list(known)
    folded = {str(option).casefold(): option for option in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    # A number that looks like another is no slip for it.
    is_word = any(character.isalpha() for character in str(name)) or str(name).strip() in folded
    hint = ""
    if close and is_word:
        hint = f" Did you mean {shown(folded[close[0]])}?"
    return f"Unknown {what} {shown(name)}.{hint} Choose from: {listing(known, 12) or 'nothing'}."


def require_known(
    what: str, names: Iterable[Any], known: Collection[Any], error: type[Exception] = LogitChoiceError
) -> None:
    """Refuse the first name that is not among those known."""
    for name in names:
        if name not in known:
            raise error(unknown(what, name, known))


def one_or_many(value: Any) -> list[Any]:
    """An argument that takes a label or several, as a list."""
    if is_list_like(value):
        return list(value)
    return [value]


def require_option(option: str, value: object, allowed: Collection[Any]) -> None:
    """Refuse an option value that is not one of those allowed."""
    if not (isinstance(value, str | None) and value in allowed):
        raise LogitChoiceError(unknown(option, value, allowed))


def require_positive(option: str, value: Any) -> float:
    """Refuse an option value that is not a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise LogitChoiceError(f"{option} must be a positive number, not {shown(value)}.")
    return float(value)


def require_count(option: str, value: Any, least: int = 1) -> int:
    """Refuse an option value that is not a whole number."""
    try:
        valid = not isinstance(value, bool | str) and int(value) == value and value >= least
    except (TypeError, ValueError, OverflowError):
        valid = False
    if not valid:
        raise LogitChoiceError(f"{option} must be a whole number of at least {least}, not {shown(value)}.")
    return int(value)


def require_alpha(alpha: float) -> None:
    """Refuse a significance level outside (0, 1)."""
    if not 0 < alpha < 1:
        raise LogitChoiceError(f"alpha must lie between 0 and 1 (0.05 gives 95% intervals), not {alpha}.")
