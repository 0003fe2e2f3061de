"""Keeping BLAS on one thread while our own threads call it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run BLAS on one thread, so that cores are not oversubscribed and sums keep their order.

    The setting belongs to the whole process: the first thread in sets it, the last out restores it.
    """
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()
