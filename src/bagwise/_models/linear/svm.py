"""A plain linear SVM on the rows of a matrix."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from bagwise._bags.bags import Bags
from bagwise._models.linear.dual import DualSolver
from bagwise._models.linear.problem import Point, Problem
from bagwise._models.linear.solvers import descend
from bagwise._models.linear.space import Space
from bagwise._preprocessing.scaling import Standardizer
from bagwise._support.typing import Array, Matrix

_MAX_STEPS = 100


def singletons(matrix: Matrix, bag_features: Array | None = None) -> Bags:
    """Each row as a bag of its own."""
    return Bags(matrix, np.arange(matrix.shape[0] + 1), bag_features=bag_features)


def solve_svm(problem: Problem, tol: float) -> Array:
    """The weights for a problem whose bags have one instance each."""
    start = problem.point(np.zeros(problem.space.size))
    return descend(DualSolver(problem, tol), start, np.ones(len(problem.signs)), _MAX_STEPS)[0].w


def fit_svm(matrix: Matrix, signs: Array, costs: Array, tol: float = 1e-3) -> tuple[Array, float]:
    """Weights and bias that minimise ``½(‖w‖² + b²) + Σ costs · hinge``, on unscaled rows."""
    rows = singletons(matrix)
    signs, costs = (np.ascontiguousarray(values, np.float64) for values in (signs, costs))
    if not signs.shape == costs.shape == (len(rows),):
        raise ValueError("An SVM needs a sign and a cost for each row.")
    w = solve_svm(Problem(rows, signs, costs, Space(Standardizer.identity(rows))), tol)
    return w[:-1], float(w[-1])


def global_svm(problem: Problem) -> Array:
    """The SVM on the global vectors, from which the bag models start.

    Its classes are balanced, since with few positive bags it would otherwise point nowhere.
    """
    positive, costs = problem.signs > 0, problem.costs
    totals = np.where(positive, costs[positive].sum(), costs[~positive].sum())
    rows = singletons(problem.wholes, problem.bags.bag_features)
    balanced = costs * costs.sum() / (2 * totals)
    return solve_svm(Problem(rows, problem.signs, balanced, problem.space), tol=0.03)


def rescaled(problem: Problem, point: Point, mixing: Array) -> Point:
    """`point` with the best length and bias for its direction, found without a pass.

    Bag scores and global scores differ in scale, and a first step from the wrong scale may settle
    on the wrong witnesses. The positive ratios are stale afterwards.
    """
    if problem.pooling.kind == "smooth_max":  # Its value is not proportional to the scores.
        return point
    w, views, signs = point.w, point.views, problem.signs
    length, scores = float(np.square(w[:-1]).sum()), views.mixed(mixing) - w[-1]
    middle, spread = scores.mean(), scores.std() or 1.0
    signed = signs * (scores - middle) / spread

    def smoothed(line: Array) -> tuple[float, Array]:
        scale, bias = line[0] / spread, line[1] - line[0] * middle / spread
        shortfall = np.maximum(0, 1.25 - line[0] * signed - line[1] * signs)
        active = np.minimum(1, 2 * shortfall)
        pull = problem.costs * active
        value = 0.5 * (length * scale**2 + bias**2) + (pull * (shortfall - 0.25 * active)).sum()
        by_scale = (length * scale - bias * middle) / spread - (pull * signed).sum()
        return value, np.array([by_scale, bias - (pull * signs).sum()])

    bounds = [(0.1, None), (None, None)]
    line = minimize(smoothed, [1.0, 0.0], jac=True, bounds=bounds, options={"ftol": 1e-4}).x
    scale, bias = line[0] / spread, line[1] - line[0] * middle / spread
    local, whole = (scale * (view - w[-1]) + bias for view in (views.local, views.whole))
    return Point(np.append(scale * w[:-1], bias), replace(views, local=local, whole=whole))
