"""Threads over blocks, and sums that do not depend on the threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from concurrent.futures import TimeoutError as WaitEnded
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, reduce, wraps
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from logitchoice import config
from logitchoice.cores import default_threads
from logitchoice.progress import tracked

T = TypeVar("T")

_LONGEST_WAIT = 0.2  # seconds
_SCRATCH_BYTES = 30 * 2**20  # just under the largest block from which glibc learns

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def _blas_libraries() -> list[ThreadpoolController]:
    """A controller for each library."""
    blas = ThreadpoolController().select(user_api="blas")
    return [blas.select(filepath=library.filepath) for library in blas.lib_controllers]


_blas_lock = threading.Lock()


class SingleThreadedBlas:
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


@cache
def keep_freed_memory() -> None:
    """Have the allocator reuse each pass's temporaries.

    Until it has once freed a large block, glibc hands them back to the system and faults them in again, which costs a
    fit with draws a fifth of its time. The block is never touched, so it takes no memory.
    """
    np.empty(_SCRATCH_BYTES, np.uint8)


@contextmanager
def on_one_thread() -> Iterator[None]:
    """For work that is already one task among many, where waiting for another thread could deadlock."""
    with config.config_context(n_jobs=1, progress=False), SingleThreadedBlas():
        yield


def stop_if_abandoned() -> None:
    """For long tasks to call now and then, so that Ctrl-C stops their threads too."""
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Starting threads costs more than a small pass. A forked process has none of its parent's, so gets its own."""
    return ThreadPoolExecutor(threads, "logitchoice")


def _quietly(function: Callable[[Any], T], item: Any) -> T:
    # Trial steps overflow by design; callers test the results for finiteness.
    with np.errstate(all="ignore"):
        return function(item)


def worth_threads(blocks: Sequence[Any]) -> bool:
    """Blocks that are nearly empty, as with many sizes of set, are all Python, which threads only slow down."""
    return sum(getattr(block, "fullness", 1) for block in blocks) >= len(blocks) / 5


def _result(future: Future[T]) -> T:
    """Wait in short spells. Where a library such as polars handles Ctrl-C too, a long wait sleeps through it."""
    while True:
        # A task's own error of this type is returned here, and not raised.
        with suppress(WaitEnded):
            future.exception(_LONGEST_WAIT)
            break
    return future.result()


def _on_pool(function: Callable[[Any], T], items: Sequence[Any], threads: int) -> Generator[T, None, None]:
    abandoned = threading.Event()

    def task(item: Any) -> T:
        _abandoned.set(abandoned)
        stop_if_abandoned()
        with on_one_thread():
            return _quietly(function, item)

    futures: deque[Future[T]] = deque()
    try:
        # A pool takes no work once the main script has ended. What it refuses is done on this thread.
        with suppress(RuntimeError):
            for item in items:
                futures.append(_pool(os.getpid(), threads).submit(task, item))
        refused = items[len(futures) :]
        while futures:
            yield _result(futures.popleft())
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
    threads = config.current().n_jobs or default_threads()
    if threaded and threads > 1:
        results = _on_pool(function, items, threads)
    with SingleThreadedBlas(), closing(results):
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
