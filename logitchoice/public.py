"""What every public call does before its own work: obey the settings, and name a mistyped keyword."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import ParamSpec, TypeVar

from logitchoice import config
from logitchoice.exceptions import require_known
from logitchoice.parallel import SingleThreadedBlas, keep_freed_memory
from logitchoice.progress import reporting

P = ParamSpec("P")
T = TypeVar("T")

_BOUND = ("self", "cls")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a call that passes over the data."""
    # From the code object, since a signature for each of a hundred methods would slow the import.
    code = function.__code__
    takes_any_keyword = code.co_flags & inspect.CO_VARKEYWORDS
    keywords = [name for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if name not in _BOUND]

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        if not takes_any_keyword:
            require_known(f"option of {function.__name__}", options, keywords, TypeError)
        keep_freed_memory()
        # Whoever sets the number of threads means those of BLAS too.
        blas = nullcontext() if config.current().n_jobs is None else SingleThreadedBlas()
        with blas, reporting(function.__name__):
            return function(*arguments, **options)

    return call
