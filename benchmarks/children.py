"""A child process with its time and peak resident memory, stopped at a cap on either."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

GB = 10**9
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Child:
    """How a child ended. `failure` is empty if it succeeded, and `peak` is in bytes."""

    seconds: float
    peak: int
    output: str
    failure: str


def thread_settings(threads: int) -> Mapping[str, str]:
    """The environment variables that give bagwise, BLAS and OpenMP this many threads."""
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def run_child(command: Sequence[object], threads: int, seconds: float, memory: float) -> Child:
    """Run `command` for at most `seconds` and within `memory` bytes."""
    environment = {**os.environ, **thread_settings(threads)}
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, peak, failure = time.perf_counter(), 0, ""
        words = list(map(str, command))
        child = subprocess.Popen(words, stdout=output, stderr=errors, env=environment)
        try:
            while not failure and child.poll() is None:
                with suppress(psutil.Error, OSError):  # It may end at any moment.
                    peak = max(peak, _peak(child.pid))
                if peak > memory:
                    failure = f"stopped at the cap of {memory / GB:g} GB"
                elif time.perf_counter() - start > seconds:
                    failure = f"stopped at the cap of {seconds:g} s"
                time.sleep(0.02)
        finally:
            child.kill()
            status = child.wait()
        elapsed = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status and not failure:
            last_words = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            failure = f"failed: {last_words[:200] or status}"
        return Child(elapsed, peak, output.read().decode(errors="replace"), failure)


def _peak(pid: int) -> int:
    """The system's own high-water mark where it keeps one, so that no spike is missed."""
    if psutil.LINUX:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        return 1024 * int(found[1]) if found else 0
    # On Windows a virtual environment's python.exe only starts the real one.
    process = psutil.Process(pid)
    uses = [one.memory_info() for one in (process, *process.children())]
    return max(getattr(use, "peak_wset", use.rss) for use in uses)
