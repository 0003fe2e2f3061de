"""Where a fit begins. The problem is not convex, so this decides which minimum it finds."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from bagwise._bags.bags import singletons
from bagwise._bags.matrices import stored_values
from bagwise._compute.passes import gather
from bagwise._models.linear.problem import Point, Problem
from bagwise._models.linear.solvers import descend, make_solver
from bagwise._models.linear.svm import solve_svm
from bagwise._support.typing import Array

# Above this cost, for instances of length 1, a fit approaches its C in stages.
_SOFT_COST = 12.0
_STAGE = 4.0
_MAX_STAGES = 8


def global_svm(problem: Problem) -> Array:
    """The SVM on the global vectors, from which the bag models start.

    Its classes are balanced, since with few positive bags it would otherwise point nowhere.
    """
    positive, costs = problem.signs > 0, problem.costs
    totals = np.where(positive, costs[positive].sum(), costs[~positive].sum())
    rows = singletons(problem.wholes, problem.bags.bag_features)
    balanced = costs * costs.sum() / (2 * totals)
    svm = Problem(rows, problem.signs, balanced, problem.space)
    w = solve_svm(svm, tol=0.03)
    # The means of large bags are so short that no w gains the tolerance over 0. All bags then lie
    # inside the margin, where the minimum is one step down the gradient at 0.
    return w if w.any() else -svm.loss(w, np.ones(len(rows)))[1]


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


def warmed_up(problem: Problem, point: Point, mixing: Array, solver: str) -> Point:
    """A start for the w-steps, from the global SVM's `point`.

    At a high C the first witnesses are fitted so tightly that they never change, so lower values
    come first.
    """
    rows = np.unique(np.linspace(0, problem.bags.n_instances - 1, 32).astype(np.int64))
    sample = problem.space.scaler(gather(problem.bags, rows).astype(np.float64))
    hardness = problem.costs.mean() * np.square(stored_values(sample)).sum() / len(rows)
    stages = int(np.ceil(np.log(max(hardness / _SOFT_COST, 1)) / np.log(_STAGE)))
    softer = [
        replace(problem, costs=problem.costs / _STAGE**stage, known_wholes=problem.wholes)
        for stage in range(stages, max(0, stages - _MAX_STAGES), -1)
    ]
    point = rescaled([*softer, problem][0], point, mixing)
    for stage in softer:
        stepper = make_solver(solver, stage, 0.01)
        point = descend(stepper, point, mixing, max_iter=20)[0]
        if stepper.exhausted:
            break
    return point
