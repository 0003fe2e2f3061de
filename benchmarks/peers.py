"""Ours beside sawmil, torchmil and milgboost on the planted workload: time, memory, accuracy.

Each peer is installed with pip into an environment of its own under benchmarks/.peers, once.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn.metrics import roc_auc_score

from bagwise.datasets import make_planted

from children import GB, run_child
from contestants import CONTESTANTS
from harness import print_table

HERE = Path(__file__).resolve().parent
BAG_SIZE, N_FEATURES = 50, 100
EXACT, NSK_BAGS = "SetKernelSVM, exact", 400
# The models at each number of bags. sMIL's time grows as the cube of the instances.
PLAN = {
    50: ["MISVM", "sMIL"],
    NSK_BAGS: [name for name in CONTESTANTS if name != "sMIL"],
    20_000: [name for name in CONTESTANTS if name != EXACT],
}
# In the order of installation: left to itself, torchmil takes the newest torch, of several GB.
REQUIREMENTS = {
    "sawmil": ["sawmil[osqp]==0.2.1"],
    "torchmil": ["torch==2.13.0", "torchmil==1.0.2"],
    "milgboost": ["milgboost[lightgbm]==0.1.0"],
}


def environment(peer: str, base: str) -> Path:
    """The interpreter of the peer's environment, made from `base` unless it is there already."""
    folder, wanted = HERE / ".peers" / peer, "\n".join(REQUIREMENTS[peer])
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    receipt = folder / "installed.txt"
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {peer} into {folder}", file=sys.stderr)
        subprocess.run([base, "-m", "venv", "--clear", folder], check=True)
        for requirement in REQUIREMENTS[peer]:
            subprocess.run([python, "-m", "pip", "install", "-q", requirement], check=True)
        receipt.write_text(wanted)
    return python


def interpreters(python313: str | None) -> dict[str, Path]:
    """Each package's interpreter; a peer that cannot be installed is reported and left out."""
    newer = sys.executable if sys.version_info >= (3, 13) else shutil.which("python3.13")
    found = {"bagwise": Path(sys.executable)}
    for peer in REQUIREMENTS:
        base = (python313 or newer or "python3.13") if peer == "milgboost" else sys.executable
        try:
            found[peer] = environment(peer, base)
        except (OSError, subprocess.CalledProcessError) as error:
            hint = " It needs Python 3.13: see --python313." if peer == "milgboost" else ""
            print(f"\n{peer} is left out, as it could not be installed ({error}).{hint}")
    return found


@dataclass
class Contest:
    """The conditions of every run, and the seconds of each finished fit by model and size."""

    pythons: Mapping[str, Path]
    threads: int
    seconds: float
    memory: float
    fits: dict[tuple[str, int], float] = field(default_factory=dict)

    def rows(self, names: Sequence[str], n_bags: int) -> Iterator[tuple[Any, ...]]:
        with tempfile.TemporaryDirectory() as folder:
            truth = write_data(Path(folder), n_bags)
            for name in names:
                package = CONTESTANTS[name].package
                if package in self.pythons:
                    cells = self._run(self.pythons[package], name, folder, n_bags, truth)
                    yield f"{package} {name}", *cells

    def _run(self, python: Path, name: str, folder: str, n_bags: int, truth: Any) -> list[str]:
        command = [python, HERE / "contestants.py", name, folder]
        child = run_child(command, self.threads, self.seconds, self.memory)
        peak = f"{child.peak / GB:.2f}"
        if child.failure:
            return [child.failure, "", peak, "", ""]
        result = json.loads(child.output.splitlines()[-1])
        self.fits[name, n_bags], scores = result["fit"], np.array(result["scores"])
        merits = np.mean((scores > 0) == truth), roc_auc_score(truth, scores)
        times = (f"{result[step]:.3g}" for step in ("fit", "predict"))
        return [*times, peak, *(f"{merit:.3f}" for merit in merits)]

    def nsk_rows(self) -> Iterator[tuple[Any, ...]]:
        for name in ("SetKernelSVM", EXACT):
            ours, theirs = (self.fits.get((one, NSK_BAGS)) for one in (name, "NSK"))
            yield name, f"{theirs / ours:.1f}" if ours and theirs else "not measured", "at least 5"


def write_data(folder: Path, n_bags: int) -> np.ndarray:
    """Save the training bags, their labels and the test bags; return the test labels."""
    bags, y = make_planted(n_bags, BAG_SIZE, N_FEATURES)
    n_test = int(np.clip(n_bags, NSK_BAGS, 2000))
    test, truth = make_planted(n_test, BAG_SIZE, N_FEATURES, random_state=1)
    for name, part in {"X": bags, "test": test}.items():
        np.save(folder / name, part.instances.reshape(-1, BAG_SIZE, N_FEATURES))
    np.save(folder / "y", y)
    return truth


def main(options: argparse.Namespace) -> None:
    if options.quick:
        pythons, plan = {"bagwise": Path(sys.executable)}, {40: ["MILEAGE"]}
    else:
        pythons = interpreters(options.python313)
        plan = {n: options.models or PLAN.get(n, list(CONTESTANTS)) for n in options.bags}
    memory = min(options.memory * GB, psutil.virtual_memory().available * 0.8)
    contest = Contest(pythons, options.threads, options.seconds, memory)
    columns = ["Fit, s", "Predict, s", "Peak memory, GB", "Test accuracy", "Test AUC"]
    for n_bags, names in plan.items():
        title = f"{n_bags:,} bags, {n_bags * BAG_SIZE:,} instances, {options.threads} threads"
        print_table([title, *columns], contest.rows(names, n_bags))
    header = [f"Fit on {NSK_BAGS * BAG_SIZE:,} instances", "Times as fast as NSK", "Target"]
    print_table(header, contest.nsk_rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="check the script, without the peers")
    parser.add_argument("--bags", type=int, nargs="+", default=list(PLAN))
    parser.add_argument("--models", nargs="+", choices=CONTESTANTS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=90, help="the cap on each run's time")
    parser.add_argument("--memory", type=float, default=12, help="the cap on each run's GB")
    parser.add_argument("--python313", metavar="PATH", help="for milgboost, if not on PATH")
    main(parser.parse_args())
