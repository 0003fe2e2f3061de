"""MILearnBoost: accuracy on the five classic sets, 200 rounds in passes, and a round's cost."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from bagwise import Bags, MILearn, MILearnBoost
from bagwise.datasets import make_planted

from harness import FOLDS, one_pass, print_table, seconds, suite

CLASSIC = ("musk1", "musk2", "fox", "tiger", "elephant")
PLANTED_BAGS = 20_000
ROUNDS = 200
EXACT: dict[str, Any] = {"max_features": 1.0, "n_prototypes": 0}


def accuracies(names: tuple[str, ...], quick: bool) -> Iterator[list[str]]:
    """Mean accuracy over the ten folds, for the default and for what it departs from."""
    models = {"`MILearnBoost()`": MILearnBoost(n_estimators=50 if quick else None)}
    if not quick:
        models |= {
            "`n_prototypes=0`": MILearnBoost(n_prototypes=0),
            "200 rounds of plain AdaBoost, exact stumps alone": MILearnBoost(
                n_estimators=ROUNDS, learning_rate=1.0, **EXACT
            ),
            "the same over the paper's weak learner": MILearnBoost(
                n_estimators=ROUNDS, learning_rate=1.0, raise_edge=False
            ),
            "`MILearn()`": MILearn(),
        }
    data = [suite(name) for name in names]
    for place, (label, model) in enumerate(models.items()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The paper's weak learner stalls, and says so.
            means = [100 * cross_val_score(model, *pair, cv=FOLDS).mean() for pair in data]
        target = "at least 80" if place == 0 and not quick else ""
        yield [label, *(f"{mean:.1f}" for mean in (*means, np.mean(means))), target]


def fit_seconds(model: Any, bags: Bags, y: np.ndarray) -> float:
    """The time of a fit that runs all its rounds."""
    model = clone(model)
    taken = seconds(partial(model.fit, bags, y), repeats=2)
    if len(model.edges_) != (model.n_estimators or len(model.edges_)):
        raise RuntimeError("The fit ended early, so its time says nothing about a round.")
    return taken


def passes(n_bags: int) -> Iterator[list[Any]]:
    """Whole fits on the planted workload, the pass for the levels and the sort included."""
    bags, y = make_planted(n_bags)
    test_bags, test_y = make_planted(n_bags // 10, random_state=1)
    settings: dict[str, dict[str, Any]] = {
        "200 rounds, otherwise the defaults": {"n_estimators": ROUNDS},
        "200 rounds, exact stumps alone": {"n_estimators": ROUNDS, **EXACT},
        "the default 500 rounds": {},
    }
    for label, options in settings.items():
        ratios = [
            fit_seconds(MILearnBoost(n_jobs=n, **options), bags, y) / one_pass(bags, n)
            for n in (1, 2)
        ]
        accuracy = MILearnBoost(**options).fit(bags, y).score(test_bags, test_y)
        target = "at most 200" if options and n_bags == PLANTED_BAGS else ""
        yield [label, *(f"{ratio:.0f}" for ratio in ratios), target, f"{accuracy:.2f}"]


def round_costs(n_bags: int, sizes: tuple[int, ...]) -> Iterator[list[Any]]:
    """A round's time, as the difference between a long and a short fit."""
    first = None
    for size in sizes:
        bags, y = make_planted(n_bags, size, 50, shift=1.0)
        short, long = (
            fit_seconds(MILearnBoost(n_estimators=n, n_jobs=1, **EXACT), bags, y)
            for n in (1, 1 + 5 * ROUNDS)
        )
        first = first or long - short
        yield [size, f"{(long - short) / first:.2f}", "about 1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the script")
    quick = parser.parse_args().quick
    MILearnBoost(n_estimators=2).fit(*make_planted(50))
    print_table(
        ["Planted workload", "Passes, 1 thread", "Passes, 2 threads", "Target", "Test accuracy"],
        passes(400 if quick else PLANTED_BAGS),
    )
    print_table(
        ["Bag size", "Cost of a round, relative", "Target"],
        round_costs(200, (5, 50)) if quick else round_costs(2000, (5, 50, 500)),
    )
    names = CLASSIC[:1] if quick else CLASSIC
    print_table(["Accuracy, %", *names, "Mean", "Target"], accuracies(names, quick))


if __name__ == "__main__":
    main()
