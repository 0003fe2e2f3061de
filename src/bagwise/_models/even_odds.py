"""Moving a wrapped model's threshold to even odds, judged on bags that it has not seen."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from bagwise._models.task import Task
from bagwise._support.typing import Array

_N_FOLDS = 3


def folds(task: Task) -> list[tuple[Array, Array]]:
    """Splits whose training parts hold both classes; none if a class has too few groups."""
    groups = np.arange(len(task.y)) if task.groups is None else task.groups
    if min(len(np.unique(groups[task.codes == code])) for code in (0, 1)) < _N_FOLDS:
        return []
    splits = StratifiedGroupKFold(_N_FOLDS).split(task.y, task.codes, groups)
    return [(train, test) for train, test in splits if len(test) and np.ptp(task.y[train]) > 0]


def logistic_curve(scores: Array, task: Task) -> tuple[float, float]:
    """Platt's slope and offset from scores to log-odds; the slope stays positive."""
    weights, positive = task.weights / task.weights.mean(), task.y > 0
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    wanted = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    center, spread = np.average(scores, weights=weights), scores.std()
    spread = spread if spread > 1e-9 * max(1.0, abs(center)) else 1.0
    # A soft target is the same bag once in each class, with its weight divided between them.
    curve = LogisticRegression(C=1e3, solver="newton-cholesky", tol=1e-8).fit(
        np.tile((scores - center) / spread, 2)[:, None],
        np.repeat([1, 0], len(scores)),
        sample_weight=np.concatenate([weights * wanted, weights * (1 - wanted)]),
    )
    slope, offset = curve.coef_[0, 0], curve.intercept_[0]
    if slope < 1e-3:  # The scores say nothing: keep their order, and the odds of the classes.
        slope, offset = 1e-3, np.log(n_positive / n_negative)
    return float(slope / spread), float(offset - slope * center / spread)
