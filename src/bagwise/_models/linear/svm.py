"""A plain linear SVM on the rows of a matrix."""

import numpy as np

from bagwise._bags.bags import singletons
from bagwise._models.linear.dual import DualSolver
from bagwise._models.linear.problem import Problem
from bagwise._models.linear.solvers import descend
from bagwise._models.linear.space import Space
from bagwise._preprocessing.scaling import Standardizer
from bagwise._support.typing import Array, Matrix

_MAX_STEPS = 100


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
