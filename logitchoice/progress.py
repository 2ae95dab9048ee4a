"""The progress bar of a long call."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from logitchoice import config

if TYPE_CHECKING:
    from tqdm import tqdm

T = TypeVar("T")

SECONDS_BEFORE_PROGRESS = 3.0
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar:30}|"


@cache
def _bar_class() -> "type[tqdm]":
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor is a thread that never ends.

    Bar.set_lock(threading.RLock())  # Making tqdm's own lock would fix multiprocessing's start method.
    return Bar


class Progress:
    """A bar over the blocks of the current pass, which appears only once a call has run for a few seconds."""

    def __init__(self, stage: str) -> None:
        self.started = time.monotonic()
        self.passes = 0
        self.stage = stage
        self.bar: tqdm | None = None

    def advance(self, done: int, total: int) -> None:
        if done == 1:
            self.passes += 1
        elapsed = time.monotonic() - self.started
        # A program without a console has no sys.stderr.
        if elapsed < SECONDS_BEFORE_PROGRESS or not config.current().progress or sys.stderr is None:
            return
        description = f"{self.stage}, pass {self.passes}, {elapsed:.0f} s"
        if self.bar is None:
            self.bar = _bar_class()(total=total, desc=description, leave=False, miniters=0, bar_format=_BAR_FORMAT)
        self.bar.total = total
        self.bar.set_description_str(description, refresh=False)
        self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def reporting(stage: str) -> Iterator[None]:
    """Give the work inside a bar, unless it is part of a call that has one."""
    if _progress.get():
        yield
        return
    progress = Progress(stage)
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)
        progress.close()


def announce(stage: str) -> None:
    """Name the current stage of a call on its progress bar."""
    if progress := _progress.get():
        progress.stage = stage


def tracked(results: Iterable[T], total: int) -> Iterator[T]:
    """Pass results through, moving the progress bar."""
    progress = _progress.get()
    for done, result in enumerate(results, 1):
        if progress:
            progress.advance(done, total)
        yield result
