"""The settings that govern every call: threads and the progress bar."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace

import numpy as np

from logitchoice.exceptions import LogitChoiceError, require_count, shown


class Unchanged(enum.Enum):
    """The default of a setting that is left as it is. None could not say so, since it is a value of ``n_jobs``."""

    UNCHANGED = enum.auto()

    def __repr__(self) -> str:
        return "<unchanged>"


UNCHANGED = Unchanged.UNCHANGED


@dataclass
class Config:
    """See `set_config`."""

    n_jobs: int | None = None
    progress: bool = True


# Every thread shares the default, which is how `set_config` reaches them all. A context has a copy of its own.
_config: ContextVar[Config] = ContextVar("config", default=Config())  # noqa: B039


def current() -> Config:
    return _config.get()


def _changed(n_jobs: int | None | Unchanged, progress: bool | Unchanged) -> Config:
    """A copy of the current settings, with these checked and applied."""
    config = replace(current())
    if n_jobs is not UNCHANGED:
        config.n_jobs = None if n_jobs in (None, -1) else require_count("n_jobs", n_jobs)
    if progress is not UNCHANGED:
        if not isinstance(progress, int | np.bool_):
            raise LogitChoiceError(f"progress must be True or False, not {shown(progress)}.")
        config.progress = bool(progress)
    return config


def get_config() -> dict[str, int | bool | None]:
    """The settings in force.

    Returns
    -------
    dict
        ``n_jobs`` and ``progress``, as `set_config` takes them.
    """
    return asdict(current())


def set_config(*, n_jobs: int | None | Unchanged = UNCHANGED, progress: bool | Unchanged = UNCHANGED) -> None:
    """Set the threads and the progress bar for every later call, in every thread of this process.

    Inside `config_context`, it lasts until that ends.

    Parameters
    ----------
    n_jobs : int or None, optional
        The number of threads. None or -1 gives one for each core that affinity, a container's quota and
        ``OMP_NUM_THREADS`` allow, up to eight. Results do not depend on it.
    progress : bool, optional
        Whether a bar appears once a call has run for a few seconds.

    Examples
    --------
    >>> lc.set_config(n_jobs=1)
    >>> lc.get_config()
    {'n_jobs': 1, 'progress': True}
    >>> lc.set_config(n_jobs=None)
    """
    config, wanted = current(), _changed(n_jobs, progress)
    config.n_jobs = wanted.n_jobs
    config.progress = wanted.progress


@contextmanager
def config_context(
    *, n_jobs: int | None | Unchanged = UNCHANGED, progress: bool | Unchanged = UNCHANGED
) -> Iterator[None]:
    """Change the settings inside a ``with`` block, for the calling thread alone.

    Parameters
    ----------
    n_jobs, progress : optional
        As in `set_config`.

    Yields
    ------
    None

    Examples
    --------
    >>> with lc.config_context(n_jobs=1, progress=False):
    ...     lc.get_config()
    {'n_jobs': 1, 'progress': False}
    """
    token = _config.set(_changed(n_jobs, progress))
    try:
        yield
    finally:
        _config.reset(token)
