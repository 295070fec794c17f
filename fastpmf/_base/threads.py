"""A thread pool that lives for one call, so nothing is left to survive a fork."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self, TypeVar

from fastpmf._base.checks import check_integer

Item = TypeVar("Item")
Result = TypeVar("Result")

# Seconds.
_LONGEST_WAIT = 0.3


class _Worker(threading.local):
    # While a thread runs a pool's task, the event that says that the pool's block has ended.
    closing: threading.Event | None = None
    # The lock that it holds while it is its turn.
    turn: "threading.Lock | None" = None


_worker = _Worker()


def stop_if_cancelled() -> None:
    """End a task whose pool's block has ended."""
    if _worker.closing and _worker.closing.is_set():
        raise CancelledError


@contextmanager
def in_turn(lock: threading.Lock) -> Iterator[None]:
    """Run mostly Python while no other thread with this lock does, but for `out_of_turn`.

    NumPy lets go of the GIL for microseconds, and waking a thread that waits for it takes longer.
    """
    _take_turn(lock)
    try:
        yield
    finally:
        _end_turn()


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let another thread have the turn, if this one holds any, during a long kernel."""
    lock = _end_turn()
    yield
    if lock:
        _take_turn(lock)


def _take_turn(lock: threading.Lock) -> None:
    # Turns only save time, so a thread never waits long for one.
    if lock.acquire(timeout=_LONGEST_WAIT):
        _worker.turn = lock


def _end_turn() -> "threading.Lock | None":
    lock, _worker.turn = _worker.turn, None
    if lock:
        lock.release()
    return lock


def count_threads(n_threads: int | None) -> int:
    """Resolve `None` to `NUMBA_NUM_THREADS`, or else to the usable cores."""
    if n_threads is not None:
        return check_integer("n_threads", n_threads, 1)
    setting = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    if setting.isdecimal() and int(setting):
        return int(setting)
    return _usable_cores()


@functools.cache
def _usable_cores() -> int:
    """Count the cores that this process may run on, and that a container's quota pays for."""
    import joblib

    return int(joblib.cpu_count())


class Pool:
    """Threads that start when there is work for them, and end with the `with` block.

    The caller is one of them: if it only waited, each waking would take a core from a task.
    A task may call `map` again, on this pool or another. That runs on the task's own thread,
    and is where the task learns that the block has ended, as it does on Ctrl-C.
    """

    def __init__(self, n_threads: int | None) -> None:
        self.n_threads = count_threads(n_threads)
        self._executor: ThreadPoolExecutor | None = None
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        if self._executor:
            self._executor.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """Yield the results in order, holding only a few at a time."""
        if self.n_threads == 1 or len(items) < 2 or _worker.closing:
            for item in items:
                stop_if_cancelled()
                yield function(item)
            return
        self._executor = self._executor or ThreadPoolExecutor(
            self.n_threads - 1, "fastpmf", setattr, (_worker, "closing", self._closing)
        )
        pending: list[tuple[Item, Future[Result]]] = []
        for item in items:
            pending.append((item, self._executor.submit(function, item)))
            if len(pending) > 2 * self.n_threads:
                yield self._pop(function, pending)
        while pending:
            yield self._pop(function, pending)

    def _pop(
        self, function: Callable[[Item], Result], pending: list[tuple[Item, Future[Result]]]
    ) -> Result:
        """Wait for the first result, and meanwhile run the tasks that no thread has begun."""
        for i, (item, future) in enumerate(pending):
            if pending[0][1].done():
                break
            if future.cancel():
                pending[i] = item, self._run_here(function, item)
        return pending.pop(0)[1].result()

    def _run_here(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        outcome: Future[Result] = Future()
        _worker.closing = self._closing
        try:
            outcome.set_result(function(item))
        except Exception as error:  # Raised in its turn, so that threads cannot change which.
            outcome.set_exception(error)
        finally:
            _worker.closing = None
        return outcome

    def for_starts(self, function: Callable[[slice], None], n_starts: int, size: int) -> None:
        """Call `function` on successive slices of at most `size` starts."""
        size = max(size, 1)
        if n_starts <= size:
            function(slice(None))
            return
        deque(self.map(function, [slice(s, s + size) for s in range(0, n_starts, size)]), maxlen=0)
