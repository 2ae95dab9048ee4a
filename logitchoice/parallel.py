"""Threads over blocks, with a progress bar and sums that do not depend on the threads."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, lru_cache, reduce, wraps
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

SECONDS_BEFORE_PROGRESS = 3.0
DEFAULT_THREADS = min(os.cpu_count() or 1, 8)


class Progress:
    """A bar over the blocks of the current pass, which appears only once a fit has run for a few seconds."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.passes = 0
        self.stage = "Fitting"
        self.bar: Any = None

    def advance(self, done: int, total: int) -> None:
        self.passes += done == 1
        if self.bar is None and time.monotonic() - self.started >= SECONDS_BEFORE_PROGRESS:
            from tqdm import tqdm

            self.bar = tqdm(total=total, leave=False, miniters=0, bar_format="{desc} {percentage:3.0f}%|{bar:30}|")
        if self.bar is not None:
            elapsed = time.monotonic() - self.started
            self.bar.total = total
            self.bar.set_description_str(f"{self.stage}, pass {self.passes}, {elapsed:.0f} s", refresh=False)
            self.bar.update(done - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


# Until it has freed a large block, glibc hands each pass's temporaries back to the system, and faults them in again.
np.empty(30 * 2**20, np.uint8)

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class _SingleThreadedBlas:
    """Holds BLAS to one thread until its last user leaves, so that fits in several threads restore it correctly."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.before: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                for library, threads in zip(_blas_libraries(), self.before, strict=True):
                    library.set_num_threads(threads)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


_single_threaded_blas = _SingleThreadedBlas()


@contextmanager
def running(n_jobs: int | None, show_progress: bool = False) -> Iterator[None]:
    """Set the thread count and the progress bar for the work inside."""
    progress = Progress() if show_progress else None
    threads_token, progress_token = _threads.set(n_jobs), _progress.set(progress)
    try:
        with _single_threaded_blas:
            yield
    finally:
        _threads.reset(threads_token)
        _progress.reset(progress_token)
        if progress:
            progress.close()


def announce(stage: str) -> None:
    """Name the current stage of a fit on its progress bar."""
    if progress := _progress.get():
        progress.stage = stage


def tracked(results: Iterable[T], total: int) -> Iterator[T]:
    """Pass results through, moving the progress bar."""
    progress = _progress.get()
    for done, result in enumerate(results, 1):
        if progress:
            progress.advance(done, total)
        yield result


def stop_if_abandoned() -> None:
    """For long tasks to call now and then, so that Ctrl-C stops their threads too."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Starting threads costs more than a small pass. A forked process has none of its parent's, so gets its own."""
    # Work that is already on a pool's thread stays there: waiting for another could deadlock.
    return ThreadPoolExecutor(threads, "logitchoice", initializer=_threads.set, initargs=(1,))


def _quietly(function: Callable[[Any], T], item: Any) -> T:
    # Trial steps overflow by design; callers test the results for finiteness.
    with np.errstate(all="ignore"):
        return function(item)


def worth_threads(blocks: Sequence[Any]) -> bool:
    """Blocks that are nearly empty, as with many sizes of set, are all Python, which threads only slow down."""
    return sum(getattr(block, "fullness", 1) for block in blocks) >= len(blocks) / 5


def thread_map(function: Callable[[Any], T], items: Sequence[Any], threaded: bool = True) -> Iterator[T]:
    """Apply a function on a pool of threads, yielding in the order of the items."""
    threads = _threads.get() or DEFAULT_THREADS
    # One item has no other to compete with, so BLAS can keep its own threads.
    with _single_threaded_blas if len(items) > 1 else nullcontext():
        if threads == 1 or len(items) < 2 or not threaded:
            yield from tracked((_quietly(function, item) for item in items), len(items))
            return
        abandoned = threading.Event()

        def task(item: Any) -> T:
            _abandoned.set(abandoned)
            stop_if_abandoned()
            return _quietly(function, item)

        try:
            yield from tracked(_pool(os.getpid(), threads).map(task, items), len(items))
        finally:
            abandoned.set()


_tables_lock = threading.RLock()


def shared_table(function: Callable[..., T]) -> Callable[..., T]:
    """Cache a function, and let one thread at a time call it: some SciPy routines hang if two enter at once."""
    cached = lru_cache(maxsize=64)(function)

    @wraps(function)
    def locked(*arguments: Any) -> T:
        with _tables_lock:
            return cached(*arguments)

    return locked


def add(left: Any, right: Any) -> Any:
    """Add numbers, arrays, or tuples and dictionaries of them. None adds nothing."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, dict):
        return {**left, **{key: add(left.get(key), value) for key, value in right.items()}}
    if isinstance(left, tuple):
        return getattr(type(left), "_make", tuple)(map(add, left, right))
    return left + right


def total(values: Iterable[Any]) -> Any:
    """Add in order, so that the sum does not depend on which thread finished first."""
    return reduce(add, values, None)
