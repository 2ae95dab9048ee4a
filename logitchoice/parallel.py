"""Threads over blocks, with a progress bar and sums that do not depend on the threads."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, reduce, wraps
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from logitchoice.cores import default_threads

T = TypeVar("T")

SECONDS_BEFORE_PROGRESS = 3.0


@cache
def _bar_class() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor is a thread that never ends.

    Bar.set_lock(threading.RLock())  # Making tqdm's own lock would fix multiprocessing's start method.
    return Bar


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
            layout = "{desc} {percentage:3.0f}%|{bar:30}|"
            self.bar = _bar_class()(total=total, leave=False, miniters=0, bar_format=layout)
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


@cache
def _blas_libraries() -> list[ThreadpoolController]:
    """A controller for each library."""
    blas = ThreadpoolController().select(user_api="blas")
    return [blas.select(filepath=library.filepath) for library in blas.lib_controllers]


_blas_lock = threading.Lock()


class _SingleThreadedBlas:
    """Holds BLAS to one thread.

    A limit is the whole process's in some builds, and the calling thread's in others. So every thread asks, and lifts
    only the limits that it set itself: in either kind of build, the last to leave has put back what the first found.
    """

    def __enter__(self) -> None:
        self.limits = ExitStack()
        with _blas_lock:
            for library in _blas_libraries():
                if library.lib_controllers[0].num_threads != 1:
                    self.limits.enter_context(library.limit(limits=1))

    def __exit__(self, *_: object) -> None:
        with _blas_lock:
            self.limits.close()


@contextmanager
def running(n_jobs: int | None, show_progress: bool = False) -> Iterator[None]:
    """Set the thread count and the progress bar for the work inside."""
    # A program without a console has no sys.stderr.
    progress = Progress() if show_progress and sys.stderr is not None else None
    threads_token, progress_token = _threads.set(n_jobs), _progress.set(progress)
    try:
        with _SingleThreadedBlas():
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


def _on_pool(function: Callable[[Any], T], items: Sequence[Any], threads: int) -> Generator[T, None, None]:
    abandoned = threading.Event()

    def task(item: Any) -> T:
        _abandoned.set(abandoned)
        stop_if_abandoned()
        with _SingleThreadedBlas():
            return _quietly(function, item)

    futures: deque[Future[T]] = deque()
    try:
        # A pool takes no work once the main script has ended. What it refuses is done on this thread.
        with suppress(RuntimeError):
            for item in items:
                futures.append(_pool(os.getpid(), threads).submit(task, item))
        refused = items[len(futures) :]
        while futures:
            yield futures.popleft().result()
        yield from (_quietly(function, item) for item in refused)
    finally:
        abandoned.set()


def thread_map(function: Callable[[Any], T], items: Sequence[Any], threaded: bool = True) -> Iterator[T]:
    """Apply a function on a pool of threads, yielding in the order of the items."""
    results: Generator[T, None, None] = (_quietly(function, item) for item in items)
    if len(items) < 2:
        # One item has no other to compete with, so BLAS can keep its own threads.
        yield from tracked(results, len(items))
        return
    if threaded and (threads := _threads.get() or default_threads()) > 1:
        results = _on_pool(function, items, threads)
    with _SingleThreadedBlas(), closing(results):
        yield from tracked(results, len(items))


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
