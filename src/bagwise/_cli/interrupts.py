"""Ending within seconds of Ctrl-C or a request to terminate, whatever is running.

Python raises KeyboardInterrupt only between bytecodes of the main thread, and at exit waits for
other threads. A watchdog hears of the signal at once, lets the program unwind for a moment, and
then removes the scratch files and ends the process itself.
"""

import glob
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_GRACE_SECONDS = 1.5

# The files that outputs are being written to, before they take their real names.
scratch_files: set[Path] = set()


@contextmanager
def stopping_promptly(last_words: Callable[[], None]) -> Iterator[None]:
    """Treat a request to terminate like Ctrl-C, and enforce both."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ear, mouth = socket.socketpair()
    mouth.setblocking(False)
    wakeup = signal.set_wakeup_fd(mouth.fileno(), warn_on_full_buffer=False)
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_watch, args=(ear, last_words), daemon=True).start()
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)
        signal.set_wakeup_fd(wakeup)
        mouth.close()


def _watch(ear: socket.socket, last_words: Callable[[], None]) -> None:
    with ear:
        while heard := ear.recv(1):
            if heard[0] in (signal.SIGINT, signal.SIGTERM):
                time.sleep(_GRACE_SECONDS)
                try:
                    _remove_scratch_files()
                    last_words()
                finally:
                    os._exit(130)


def _remove_scratch_files() -> None:
    for scratch in list(scratch_files):
        # A writer that is atomic in itself has a scratch file of its own, named after ours.
        for path in (scratch, *scratch.parent.glob(f".{glob.escape(scratch.name[:100])}*.part")):
            with suppress(OSError):
                path.unlink()
