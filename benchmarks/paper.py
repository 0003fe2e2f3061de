"""Section 4 of the MILEAGE paper (Zhang, He, Si and Lawrence, 2013): Figures 2-3, Tables 2-3.

Each finished unit is a line in benchmarks/results/paper/, and a second start resumes from there.
Delete that folder after changing the code.
"""

import argparse
import itertools
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from paper_data import (
    IMAGES,
    MASQUERADE,
    OVERLAPS,
    RATIOS,
    TOPICS,
    gaussian_split,
    is_cached,
    real_split,
)
from paper_methods import GRIDS, Split, trial, tuned_trial
from paper_report import report
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from harness import RESULTS

Record = dict[str, Any]
# What names a piece of work, its data, and the work.
Unit = tuple[Record, Callable[[], Split], Callable[[Split], Record]]

RUNS = 20
# Reuters4, on which the paper measures sensitivity.
FIGURE_3_SET = TOPICS[3]


@dataclass(frozen=True)
class Plan:
    """How much to run: `fewer_runs` is for Figure 2 and the text sets, which cost most."""

    name: str
    search: str
    runs: int
    fewer_runs: int
    quick: bool = False


DEFAULT = Plan("default", "climb", RUNS, RUNS // 2)
WHOLE = Plan("whole-grid", "whole", RUNS, RUNS)
QUICK = Plan("quick", "middle", 1, 1, quick=True)


def units(plan: Plan) -> Iterator[Unit]:
    """All the work, with the costly text sets last."""
    sets = [*IMAGES, MASQUERADE, *TOPICS]
    if plan.quick:
        sets = [name for name in ("elephant", MASQUERADE, FIGURE_3_SET) if is_cached(name)]
    yield from table_units([name for name in sets if name in IMAGES], plan.runs, plan)
    yield from figure_2_units(plan)
    if FIGURE_3_SET in sets:
        yield from figure_3_units(plan)
    if MASQUERADE in sets:
        yield from table_units([MASQUERADE], plan.runs, plan)
    yield from table_units([name for name in sets if name in TOPICS], plan.fewer_runs, plan)


def table_units(sets: list[str], runs: int, plan: Plan) -> Iterator[Unit]:
    for run, name, method in itertools.product(range(runs), sets, GRIDS):
        yield (
            {"part": "tables", "set": name, "method": method, "run": run},
            partial(real_split, name, run, plan.quick),
            partial(tuned_trial, method, search=plan.search, seed=run),
        )


def figure_2_units(plan: Plan) -> Iterator[Unit]:
    # The quick run tunes only here, where that is cheap.
    ratios, search = (RATIOS[:1], "climb") if plan.quick else (RATIOS, plan.search)
    cases = itertools.product(range(plan.fewer_runs), OVERLAPS, ratios)
    for (run, overlap, ratio), method in itertools.product(cases, ("SVM-B", "MISVM", "MILEAGE")):
        yield (
            {"part": "figure 2", "set": overlap, "x": ratio, "method": method, "run": run},
            partial(gaussian_split, overlap, ratio, run, plan.quick),
            partial(tuned_trial, method, search=search, seed=run),
        )


def figure_3_units(plan: Plan) -> Iterator[Unit]:
    """One parameter at a time, with the others at the middle of their grids."""
    grid = GRIDS["MILEAGE"]
    middle = {name: values[(len(values) - 1) // 2] for name, values in grid.items()}
    for run, name, refine in itertools.product(range(plan.runs), grid, (True, False)):
        for value in grid[name]:
            yield (
                {"part": "figure 3", "set": name, "x": value, "refine": refine, "run": run},
                partial(real_split, FIGURE_3_SET, run, plan.quick),
                partial(trial, "MILEAGE", {**middle, name: value, "refine": refine}),
            )


def read_records(log: Path) -> list[Record]:
    """The finished units. What follows the last newline was cut short, and does not count."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [json.loads(line) for line in lines]


def run_unit(unit: Unit) -> Record:
    """Do one unit on one thread, and count its fits that did not converge."""
    name, data, work = unit
    with threadpool_limits(1):
        start, split = time.process_time(), data()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            result = work(split)
    result["unconverged"] = sum(item.category is ConvergenceWarning for item in caught)
    return {"unit": name, **result, "all_seconds": time.process_time() - start}


def finish(plan: Plan, log: Path) -> None:
    """Run the units that `log` lacks side by side, and add a line for each, in their order."""
    done = [record["unit"] for record in read_records(log)]
    waiting = [unit for unit in units(plan) if unit[0] not in done]
    pool = Parallel(1 if plan.quick else -1, return_as="generator")
    with log.open("ab+") as file:
        file.truncate(log.read_bytes().rfind(b"\n") + 1)
        for count, record in enumerate(pool(map(delayed(run_unit), waiting)), 1):
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            if sys.stderr.isatty():
                print(f"\r{count:,} of {len(waiting):,} units", end="", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="a small run that checks the script")
    size.add_argument("--whole-grid", action="store_true", help="every setting, 20 runs: hours")
    parser.add_argument("--report", action="store_true", help="run nothing; show what is finished")
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="where the figures go")
    options = parser.parse_args()
    plan = QUICK if options.quick else WHOLE if options.whole_grid else DEFAULT
    with tempfile.TemporaryDirectory() as scratch:
        # A check that resumed would check nothing.
        folder = Path(scratch) if plan.quick else RESULTS / "paper" / plan.name
        folder.mkdir(parents=True, exist_ok=True)
        if not options.report:
            finish(plan, folder / "units.jsonl")
        if plan.quick:
            print("A check of the script on 100 training bags: these figures mean nothing.")
        report(read_records(folder / "units.jsonl"), options.pictures or folder)


if __name__ == "__main__":
    main()
