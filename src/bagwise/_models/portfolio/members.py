"""The members. Each gives scorers fitted for use, and scores of bags that were held out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from bagwise._bags.bags import Bags
from bagwise._bags.functions import BagFunction
from bagwise._compute.pairs import singletons
from bagwise._models.forest import SHARES
from bagwise._models.mileage import MILEAGE
from bagwise._models.milearn_boost import MILearnBoost
from bagwise._models.portfolio.kernels import fit_kernel_machine
from bagwise._models.scorer import Scorer
from bagwise._models.set_kernel import SetKernelSVM
from bagwise._models.task import Task
from bagwise._models.trees.boosters import Rows, Shape
from bagwise._models.trees.boosting import Problem, Run, Schedule, Views, race
from bagwise._models.trees.extra_trees import Growth, grow_forest
from bagwise._models.trees.folds import Dealer
from bagwise._models.trees.table import Table, TableScorer
from bagwise._preprocessing.scaling import Standardizer
from bagwise._support.saveable import saveable
from bagwise._support.typing import Array, Matrix

POOLED = ("min", "max", "mean", "std", "size")
_GROWTH = Growth(n_estimators=300)


@dataclass(frozen=True)
class Study:
    """What all members share. `rows` are the `table`'s, or None if no member reads them."""

    bags: Bags
    folds: list[Array]
    pooling: BagFunction
    table: Table
    rows: Matrix | None
    deadline: float


class Fitted(NamedTuple):
    """A member's scorers, and a column of scores per target that is valid for held-out bags."""

    scorers: list[Scorer]
    held_out: Array


@saveable("estimator_scorer")
@dataclass(frozen=True)
class EstimatorScorer(Scorer):
    """A fitted estimator of ours as a member."""

    model: Any

    def bag_scores(self, bags: Bags) -> Array:
        return self.model.decision_function(bags)

    def instance_scores(self, bags: Bags) -> Array:
        return np.concatenate(self.model.instance_scores(bags))


def pooled_trees(study: Study, task: Task) -> Fitted:
    """Extra trees on the pooled statistics."""
    forest, held_out, _ = grow_forest(study.rows, task, Dealer.of(task), _GROWTH)
    return Fitted([TableScorer(study.table, forest)], held_out)


def bag_forest(study: Study, task: Task) -> Fitted:
    """The trees of `BagForestClassifier`."""
    table = Table.fit(study.bags, SHARES, ())
    forest, held_out, _ = grow_forest(table.rows(study.bags), task, Dealer.of(task), _GROWTH)
    return Fitted([TableScorer(table, forest)], held_out)


def pooled_kernel(kernel: str, study: Study, task: Task) -> Fitted:
    """A kernel machine on the pooled statistics."""
    scaler = Standardizer.fit(singletons(study.rows))
    # A view, with a row for each statistic that has a column per feature.
    names, width = study.table.statistics[:-1], study.bags.n_features
    factors = scaler.factor[: len(names) * width].reshape(-1, width)
    if not scaler.center.any():
        # A rare word's mean is tiny; scaled up like its maximum, it would drown the common words.
        factors[:] = np.where(factors > 0, np.where(factors > 0, factors, np.inf).min(axis=0), 0)
    if kernel == "gaussian":  # Squared distances would be ruled by the deviations' long tails.
        factors[names.index("std")] = 0
    machine, held_out = fit_kernel_machine(kernel, scaler, study.rows, task, study.folds)
    return Fitted([TableScorer(study.table, machine)], held_out)


def pooled_boosting(study: Study, task: Task) -> Fitted:
    """Boosted trees on the pooled statistics."""
    rows, schedule = Rows(study.rows, Shape()), Schedule(deadline=study.deadline)

    def fit(column: Task) -> tuple[Scorer, Array]:
        run = Run(Problem(study.bags, column, study.folds, rows), mixing=0.0)
        run.advance(schedule.n_estimators, schedule)
        return TableScorer(study.table, run.whole()), run.held_out

    return _by_column(fit, task)


def bag_boosting(study: Study, task: Task) -> Fitted:
    """Boosted instance trees. For classes, others cover the global view and the linear start."""
    views, schedule = Views.of(study.bags, Shape()), Schedule(deadline=study.deadline)
    settings = [(0.9, False)]
    if task.kind == "regression":
        settings += [(0.1, False), (0.9, True)]

    def fit(column: Task) -> tuple[Scorer, Array]:
        problem = views.problem(column, study.folds, study.pooling)
        run = race([Run(problem, *pair) for pair in settings], schedule, Shape().learning_rate)
        return run.scorer(views.table), run.held_out

    return _by_column(fit, task)


def mileage(study: Study, task: Task) -> Fitted:
    """`MILEAGE` with its defaults."""
    return _cross_fitted(MILEAGE(pooling=study.pooling), study, task)


def milearn_boosting(study: Study, task: Task) -> Fitted:
    """`MILearnBoost` with its defaults."""
    return _cross_fitted(MILearnBoost(pooling=study.pooling), study, task)


def set_kernel(study: Study, task: Task) -> Fitted:
    """`SetKernelSVM` with the exact kernel; it holds bags out by itself."""
    svm = SetKernelSVM(normalization="feature-space", max_instances=study.bags.n_instances)
    model = _fit(svm, study.bags, task)
    return Fitted([EstimatorScorer(model)], model.held_out_scores_)


def _by_column(fit: Callable[[Task], tuple[Scorer, Array]], task: Task) -> Fitted:
    columns = range(task.targets.shape[1])
    fits = [fit(task if task.kind == "regression" else task.column(column)) for column in columns]
    return Fitted([scorer for scorer, _ in fits], np.column_stack([scores for _, scores in fits]))


def _cross_fitted(model: Any, study: Study, task: Task) -> Fitted:
    held_out = np.zeros(task.targets.shape)
    for fold in study.folds:
        train = task.subset(~fold)
        if task.kind != "binary" or np.ptp(train.y):
            scores = _fit(model, study.bags[~fold], train).decision_function(study.bags[fold])
            held_out[fold] = scores.reshape(fold.sum(), -1)
    return Fitted([EstimatorScorer(_fit(model, study.bags, task))], held_out)


def _fit(model: Any, bags: Bags, task: Task) -> Any:
    """Classes are given as labels of their own, so that a fold may lack one."""
    labels = (task.y if task.kind == "binary" else task.targets) > 0
    model = clone(model).set_params(random_state=int(task.rng.integers(1 << 31)))
    return model.fit(bags, labels.astype(np.int64), task.weights, task.groups)


laplacian_kernel = partial(pooled_kernel, "laplacian")
gaussian_kernel = partial(pooled_kernel, "gaussian")
