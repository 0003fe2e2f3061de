"""Reading a CSV file into bags, against `pyarrow.csv.read_csv` on the same file."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv

import bagwise

from harness import print_table, seconds

N_FEATURES = 100
BAG_SIZE = 50
BLOCK_ROWS = 20_000

# The child waits after its imports, so that they count as its memory at rest.
CHILD = """
import sys, bagwise, pyarrow
read = bagwise.read
pyarrow.array([0])
print(flush=True)
input()
read(sys.argv[1], bag="bag", label="label")
"""


def write_file(path: Path, n_rows: int, scattered: bool) -> None:
    """Text ids, a label, and features with six decimals."""
    rng = np.random.default_rng(0)
    bags = np.arange(n_rows) // BAG_SIZE
    bags = rng.permutation(bags) if scattered else bags
    values = rng.normal(size=(N_FEATURES, BLOCK_ROWS)).round(6)
    block = pa.table({f"x{place}": column for place, column in enumerate(values)})
    text = pa.BufferOutputStream()
    csv.write_csv(block, text, csv.WriteOptions(include_header=False))
    lines = text.getvalue().to_pybytes().decode().splitlines(keepends=True)
    with path.open("w", newline="") as stream:
        stream.write(",".join(["bag", "label", *block.column_names]) + "\n")
        stream.writelines(
            f"b{bag},{bag % 2},{lines[row % BLOCK_ROWS]}" for row, bag in enumerate(bags.tolist())
        )


def peak_bytes(path: Path) -> int:
    """How far a new process's resident memory rises while it reads, Arrow's share included."""
    command = [sys.executable, "-c", CHILD, str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin is not None and child.stdout is not None
        child.stdout.readline()
        process = psutil.Process(child.pid)
        peak = rest = process.memory_info().rss
        child.stdin.write(b"\n")
        child.stdin.flush()
        while child.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
    if child.returncode:
        sys.exit("The measured process failed.")
    return peak - rest


def measure(path: Path, n_rows: int, repeats: int) -> Iterator[list[str]]:
    """A row of the table for each order of rows."""
    for order in ("by bag", "scattered"):
        write_file(path, n_rows, scattered=order == "scattered")
        arrow = seconds(lambda: csv.read_csv(path), repeats)
        ours = seconds(lambda: bagwise.read(path, bag="bag", label="label"), repeats)
        pa.default_memory_pool().release_unused()
        memory = peak_bytes(path) / (8 * n_rows * N_FEATURES)
        yield [order, f"{arrow:.2f}", f"{ours:.2f}", f"{ours / arrow:.2f}", f"{memory:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few rows: fixed costs dominate")
    n_rows, repeats = (20_000, 2) if parser.parse_args().quick else (1_000_000, 3)
    print(f"{n_rows:,} rows by {N_FEATURES} features, on {pa.cpu_count()} of Arrow's threads")
    if n_rows < 1_000_000:
        print("The targets are for the full size; at this one, fixed buffers dominate the memory.")
    header = ["Rows", "Arrow, s", "bagwise, s", "Ratio (target ≤ 2)", "Peak / matrix (target ≤ 3)"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, measure(Path(folder) / "bags.csv", n_rows, repeats))


if __name__ == "__main__":
    main()
