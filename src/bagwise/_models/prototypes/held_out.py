"""Classifiers that fit their training bags too closely to learn probabilities from them."""

from collections.abc import Callable

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._compute.blas import serial_blas
from bagwise._models.classifier import BagClassifier
from bagwise._models.prototypes.machines import Fit
from bagwise._models.prototypes.points import joined
from bagwise._models.scorer import ConstantScorer, Scorer
from bagwise._models.task import Task
from bagwise._support.messages import progress
from bagwise._support.parameters import parameters
from bagwise._support.typing import Array

# For one column of targets: its scorer, and each bag's score from a fit that did not see it.
Learner = Callable[[Task], tuple[Scorer, Array]]

N_FOLDS = 5


@parameters
class HeldOutClassifier(BagClassifier):
    """A subclass writes `_learner`, which does once whatever work all classes share."""

    def _learner(self, bags: Bags, task: Task) -> Learner:
        """Prepare for `bags`, whose instances hold the bag features too."""
        raise NotImplementedError

    def _fit_scorers(self, bags: Bags, task: Task) -> list[Scorer]:
        with serial_blas():
            fits = self._fit_columns(self._learner(joined(bags), task), task)
        self.held_out_scores_ = np.column_stack([scores for _, scores in fits])
        return [scorer for scorer, _ in fits]

    def _fit_columns(self, learn: Learner, task: Task) -> list[tuple[Scorer, Array]]:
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

    def _training_scores(self, scorers: list[Scorer], bags: Bags, task: Task) -> Array:
        return self.held_out_scores_


def held_out(task: Task, fit: Callable[[Array], Fit], fallback: Array) -> Array:
    """Each bag's score from ``fit(the bags of the other folds)``.

    A fold that holds all bags of a class keeps its `fallback` scores.
    """
    scores, folds = fallback.copy(), _folds(task)
    for fold in np.unique(folds):
        inside = folds == fold
        if len(np.unique(task.y[~inside])) == 2:
            scores[inside] = fit(np.flatnonzero(~inside)).scores[inside]
    return scores


def _folds(task: Task) -> Array:
    """Deal shuffled groups, or bags, to the folds in the order of their share of positives."""
    units = np.arange(len(task.y))
    if task.groups is not None:
        units = np.unique(task.groups.astype(str), axis=0, return_inverse=True)[1].ravel()
    shares = np.bincount(units, task.y > 0) / np.bincount(units)
    order = np.lexsort((task.rng.random(len(shares)), shares))
    return (np.argsort(order) % N_FOLDS)[units]
