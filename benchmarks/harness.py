"""What the benchmarks share: the yardstick, timers, the accuracy suite and tables."""

import os
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from bagwise import Bags

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
RESULTS = Path(__file__).parent / "results"


def seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest of several runs. Warm up first: compiling is off the clock."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def one_pass(bags: Bags, threads: int) -> float:
    """The yardstick: seconds for ``X @ w`` in NumPy over the instances, on these threads."""
    w = np.ones(bags.n_features, bags.instances.dtype)
    with threadpool_limits(threads):
        return seconds(lambda: bags.instances @ w, repeats=9)


def extra_bytes(work: Callable[[], Any]) -> int:
    """The peak of what `work` allocates through Python, NumPy and Numba."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def data_folder() -> Path:
    """The folder of public data, whose ``sources`` is BAGWISE_DATA."""
    folder = Path(os.environ.get("BAGWISE_DATA", "missing/sources")).parent
    if not (folder / "suite").is_dir():
        sys.exit("This benchmark needs the public data: see CONTRIBUTING.md.")
    return folder


def suite(name: str) -> tuple[Bags, np.ndarray]:
    """One set of the accuracy suite."""
    with np.load(data_folder() / "suite" / f"{name}.npz") as arrays:
        return Bags(arrays["X"], arrays["offsets"]), arrays["y"]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
