"""Probabilities from margins: Platt's method without an intercept.

An intercept would move the point of even odds away from the model's own threshold. Platt's
softened targets keep the slope finite when the training bags are separated.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, softmax

from bagwise._models.task import Task
from bagwise._support.typing import Array

_STEPS = 50


def fit_slopes(scores: Array, task: Task) -> Array:
    """A positive slope for each column of `scores`; classes that exclude each other share one."""
    weights = task.weights / task.weights.mean()
    if task.kind == "multiclass":
        return np.full(scores.shape[1], _shared_slope(scores, task.targets > 0, weights))
    pairs = zip(scores.T, task.targets.T, strict=True)
    return np.array([_slope(column, signs > 0, weights) for column, signs in pairs])


def _slope(scores: Array, positive: Array, weights: Array) -> float:
    n_positive, n_negative = weights[positive].sum(), weights[~positive].sum()
    wanted = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    weighted = weights * scores

    def derivatives(slope: float) -> tuple[float, float]:
        p = expit(slope * scores)
        return (weighted * (p - wanted)).sum(), (weighted * scores * p * (1 - p)).sum()

    return _newton(derivatives, scores)


def _shared_slope(scores: Array, member: Array, weights: Array) -> float:
    doubt = 1 / (member @ (weights @ member) + 2)[:, None]
    wanted = (np.where(member, 1 - doubt, doubt / (scores.shape[1] - 1)) * scores).sum(axis=1)

    def derivatives(slope: float) -> tuple[float, float]:
        p = softmax(slope * scores, axis=1)
        mean = (p * scores).sum(axis=1)
        return weights @ (mean - wanted), weights @ (p * (scores - mean[:, None]) ** 2).sum(axis=1)

    return _newton(derivatives, scores - scores.mean(axis=1, keepdims=True))


def _newton(derivatives: Callable[[float], tuple[float, float]], scores: Array) -> float:
    """Minimise a convex loss of the slope, in steps that at most double or halve it."""
    start = slope = 1 / (float(np.abs(scores).mean()) or 1.0)
    for _ in range(_STEPS):
        first, second = derivatives(slope)
        if second <= 0:
            break
        step = float(np.clip(-first / second, -slope / 2, slope))
        slope += step
        if abs(step) < 1e-6 * slope or slope < 1e-3 * start:
            break
    return slope
