"""An ordered map on threads, and the one setting that says how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib

from bagwise._compute.blas import serial_blas
from bagwise._support.checks import check_number

T = TypeVar("T")

_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_n_cores = cache(joblib.cpu_count)


def n_threads() -> int:
    """The number of threads that work started here may use."""
    if (limit := _limit.get()) is not None:
        return limit
    # joblib sets this in its worker processes, so that a parallel search does not oversubscribe.
    inherited = os.environ.get("OMP_NUM_THREADS", "")
    return int(inherited) if inherited.isdecimal() and int(inherited) > 0 else _n_cores()


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Set the number of threads: None keeps it, -1 is all cores, -2 all but one."""
    if n_jobs is None:
        yield
        return
    check_number(n_jobs, "n_jobs", whole=True)
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0: give a number of threads, or None for all cores.")
    token = _limit.set(n_jobs if n_jobs > 0 else max(1, _n_cores() + 1 + n_jobs))
    try:
        yield
    finally:
        _limit.reset(token)


def map_threads(function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
    """``map(function, items)`` on threads: in order, and only a few items ahead.

    Work that a thread starts in turn runs on that thread alone. The pool lives for one call, so a
    forked child never inherits a dead one.
    """
    items = list(items)
    workers = min(n_threads(), len(items))
    if workers <= 1:
        # Serial BLAS here as below, so that sums do not depend on the number of threads.
        with serial_blas() if len(items) > 1 else nullcontext():
            yield from map(function, items)
        return
    pending: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="bagwise")
    try:
        # Taken here: while one thread limits OpenBLAS, threadpoolctl ignores the others' limits.
        with serial_blas():
            for item in items:
                pending.append(pool.submit(copy_context().run, _alone, function, item))
                if len(pending) > 2 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(wait=not pending, cancel_futures=True)


def _alone(function: Callable[[Any], T], item: Any) -> T:
    _limit.set(1)
    return function(item)
