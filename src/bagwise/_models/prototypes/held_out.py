"""Classifiers that fit their training bags too closely to learn probabilities from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from bagwise._bags.bags import Bags
from bagwise._compute.blas import serial_blas
from bagwise._models.calibration import fit_slopes
from bagwise._models.classifier import BagClassifier
from bagwise._models.prototypes.points import joined
from bagwise._models.prototypes.sampling import limited
from bagwise._models.scorer import ConstantScorer, Scorer
from bagwise._models.task import Task
from bagwise._support.checks import check_choice
from bagwise._support.messages import progress
from bagwise._support.parameters import parameters
from bagwise._support.saveable import expect_array, saveable
from bagwise._support.typing import Array

# For one column of targets: its scorer, and each bag's score from a fit that did not see it.
Learner = Callable[[Task], tuple[Scorer, Array]]

N_FOLDS = 5
# A class with less than this share of the weight is rare.
RARE = 0.2


@saveable("shifted_scorer")
@dataclass(frozen=True)
class ShiftedScorer(Scorer):
    """Another scorer's scores minus a threshold, or minus one for each column."""

    scorer: Scorer
    thresholds: Array

    def __post_init__(self) -> None:
        if not isinstance(self.scorer, Scorer):
            raise ValueError("scorer is not a scorer")
        expect_array(self.thresholds, "thresholds", "f", None)

    def bag_scores(self, bags: Bags) -> Array:
        return self.scorer.bag_scores(bags) - self.thresholds

    def instance_scores(self, bags: Bags) -> Array:
        return self.scorer.instance_scores(bags) - self.thresholds


@parameters
class HeldOutClassifier(BagClassifier):
    """A subclass writes `_learner`, which does once whatever work all classes share."""

    adjust_threshold: bool = True

    def _learner(self, bags: Bags, task: Task) -> Learner:
        """Prepare for `bags`, whose instances hold the bag features too."""
        raise NotImplementedError

    def _limits(self) -> tuple[int, int | None] | None:
        """The most bags and instances to learn from, if the model samples."""
        return None

    def _fit_scorers(self, bags: Bags, task: Task) -> list[Scorer]:
        check_choice(self.adjust_threshold, "adjust_threshold", (True, False, np.True_, np.False_))
        if (limits := self._limits()) is not None:
            bags, task = limited(bags, task, type(self).__name__, *limits)
        with serial_blas():
            fits = self._fit_columns(joined(bags), task)
        if self.adjust_threshold and task.kind != "multiclass":
            fits = _adjusted(fits, task)
        self.held_out_scores_ = np.column_stack([scores for _, scores in fits])
        self.slopes_ = fit_slopes(self.held_out_scores_, task)
        return [scorer for scorer, _ in fits]

    def _finish(self, scorers: list[Scorer], bags: Bags, task: Task) -> None:
        """The slopes are fitted already, on the bags that have held-out scores."""

    def _fit_columns(self, bags: Bags, task: Task) -> list[tuple[Scorer, Array]]:
        learn = self._learner(bags, task)
        fits: list[tuple[Scorer, Array]] = []
        for column, signs in enumerate(task.targets.T):
            if task.kind != "binary":
                progress("Classes", column, task.targets.shape[1])
            if (signs == signs[0]).all():
                constant = ConstantScorer(float(signs[0] * np.log(len(signs) + 1)))
                fits.append((constant, np.full(len(signs), constant.score)))
            else:
                fits.append(learn(task.column(column)))
        return fits


def _adjusted(fits: list[tuple[Scorer, Array]], task: Task) -> list[tuple[Scorer, Array]]:
    """The fits, with 0 moved to even odds wherever a class is rare."""
    adjusted, columns = [], iter(task.targets.T)
    for scorer, scores in fits:
        own = scores.reshape(len(scores), -1).T
        levels = np.array([_even_odds(column, next(columns) > 0, task.weights) for column in own])
        adjusted.append(
            (ShiftedScorer(scorer, levels) if levels.any() else scorer, scores - levels)
        )
    return adjusted


def _even_odds(scores: Array, positive: Array, weights: Array) -> float:
    """Where Platt's sigmoid crosses one half; 0 if no class is rare or the scores say nothing.

    A model fits its few rare bags better than it will fit new ones, which then fall short of its
    own threshold.
    """
    weights = weights / weights.mean()
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    if not 0 < min(n_positive, n_negative) < RARE * len(scores) or np.ptp(scores) < 1e-9:
        return 0.0
    wanted = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    sigmoid = LogisticRegression(C=1e6, solver="newton-cholesky").fit(
        np.tile((scores - scores.mean()) / scores.std(), 2)[:, None],
        np.repeat([1, 0], len(scores)),
        np.concatenate([weights * wanted, weights * (1 - wanted)]),
    )
    if (slope := sigmoid.coef_[0, 0]) <= 1e-6:
        return 0.0
    return float(scores.mean() - scores.std() * sigmoid.intercept_[0] / slope)


def held_out(task: Task, score_all: Callable[[Array], Array], fallback: Array) -> Array:
    """Each bag's score from ``score_all(the bags of the other folds to learn from)``.

    A fold that holds all bags of a class keeps its `fallback` scores.
    """
    scores, folds = fallback.copy(), _folds(task)
    for fold in np.unique(folds):
        inside = folds == fold
        if len(np.unique(task.y[~inside])) == 2:
            scores[inside] = score_all(np.flatnonzero(~inside))[inside]
    return scores


def units_of(task: Task) -> Array:
    """A number from 0 for each bag, shared by the bags of a group."""
    if task.groups is None:
        return np.arange(len(task.y))
    return np.unique(task.groups.astype(str), axis=0, return_inverse=True)[1].ravel()


def _folds(task: Task) -> Array:
    """Deal shuffled groups, or bags, to the folds in the order of their share of positives."""
    units = units_of(task)
    shares = np.bincount(units, task.y > 0) / np.bincount(units)
    order = np.lexsort((task.rng.random(len(shares)), shares))
    return (np.argsort(order) % N_FOLDS)[units]
