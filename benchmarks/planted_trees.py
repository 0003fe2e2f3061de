"""Bag boosting, the bag forest and AutoMIL on the planted workload: passes and test AUC."""

import argparse
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import bagwise as bw

from harness import one_pass, print_table, seconds

# The targets for passes, bag AUC and instance AUC.
TARGETS = {
    "BagBoostClassifier": ("≤ 1,500", "≥ 0.95", "≥ 0.98"),
    "AutoMILClassifier": ("≤ 3,000", "≥ 0.98", "≥ 0.98"),
    "BagForestClassifier": ("none", "none", "none"),
}


def measure(name: str, threads: int, n_bags: int) -> list[str]:
    """One row of the table."""
    bags, y = bw.datasets.make_planted(n_bags, random_state=0)
    model = getattr(bw, name)(n_jobs=threads)
    with threadpool_limits(threads):
        model.fit(*bw.datasets.make_planted(40, 5, 100))
        passes = seconds(partial(model.fit, bags, y), repeats=1) / one_pass(bags, threads)
    bags, y = bw.datasets.make_planted(max(100, n_bags // 4), random_state=1)
    instance_scores = np.concatenate(model.instance_scores(bags))
    figures = (
        f"{passes:,.0f}",
        f"{roc_auc_score(y, model.decision_function(bags)):.4f}",
        f"{roc_auc_score(bags.instance_info['label'], instance_scores):.4f}",
    )
    pairs = zip(figures, TARGETS[name], strict=True)
    return [name, str(threads), *(f"{figure} (target: {target})" for figure, target in pairs)]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="60 bags; the targets are for 20,000")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--models", nargs="+", default=list(TARGETS), choices=list(TARGETS))
    options = parser.parse_args()
    n_bags = 60 if options.quick else 20_000
    print_table(
        ["Model", "Threads", "Fit, in passes", "Bag AUC", "Instance AUC"],
        (measure(name, threads, n_bags) for threads in options.threads for name in options.models),
    )


if __name__ == "__main__":
    main()
