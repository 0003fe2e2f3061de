"""The ways to take a w-step, behind one interface."""

from functools import partial
from typing import Protocol

import numpy as np
from scipy.optimize import minimize

from bagwise._models.linear.dual import DualSolver
from bagwise._models.linear.problem import Point, Problem
from bagwise._support.messages import progress
from bagwise._support.typing import Array
from bagwise.optim import minimize_bundle

SOLVERS = ("auto", "dual", "lbfgs", "bundle")


class Solver(Protocol):
    """`exhausted` turns true when a step ran out of iterations."""

    problem: Problem
    tol: float
    exhausted: bool

    def step(self, start: Point, mixing: Array) -> Point:
        """A point with a lower objective than `start`, or `start` itself."""


def make_solver(name: str, problem: Problem, tol: float) -> Solver:
    """The solver of this name; "auto" is the dual one wherever it applies, as the fastest."""
    is_max = problem.pooling.kind == "max"
    if name == "dual" and not is_max:
        raise ValueError(f"solver='dual' needs max pooling, not {problem.pooling}: use 'auto'.")
    if name == "bundle":
        return BundleSolver(problem, tol)
    return DualSolver(problem, tol) if is_max and name != "lbfgs" else SmoothSolver(problem, tol)


def descend(
    solver: Solver, start: Point, mixing: Array, max_iter: int
) -> tuple[Point, list[float]]:
    """Steps at a fixed λ until one gains less than the tolerance; also the objective after each."""
    point, history = start, [solver.problem.objective(start, mixing)]
    for iteration in range(max_iter):
        progress("Weight steps", iteration)
        point = solver.step(point, mixing)
        history.append(solver.problem.objective(point, mixing))
        if history[-2] - history[-1] <= 0.25 * solver.tol * history[-1]:
            return point, history[1:]
    solver.exhausted = True
    return point, history[1:]


class _OracleSolver:
    """A solver that sees the problem only through its loss and subgradient."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol, self.exhausted = problem, tol, False

    def step(self, start: Point, mixing: Array) -> Point:
        trial = self.problem.point(self._minimize(start.w, mixing))
        return min(start, trial, key=lambda point: self.problem.objective(point, mixing))

    def _minimize(self, w: Array, mixing: Array) -> Array:
        raise NotImplementedError


class SmoothSolver(_OracleSolver):
    """L-BFGS on a hinge whose corner is rounded less and less. It takes any bag function."""

    _smoothings: tuple[float, ...] = (1.0, 0.3, 0.1, 0.03)

    def _minimize(self, w: Array, mixing: Array) -> Array:
        options = {"ftol": 0.03 * self.tol, "gtol": 0.0, "maxiter": 300, "maxcor": 20}
        for smoothing in self._smoothings:
            arguments = (mixing, smoothing)
            w = minimize(self._smoothed, w, arguments, "L-BFGS-B", True, options=options).x
        self._smoothings = self._smoothings[-1:]
        return w

    def _smoothed(self, w: Array, mixing: Array, smoothing: float) -> tuple[float, Array]:
        loss, gradient = self.problem.loss(w, mixing, smoothing)
        return loss + 0.5 * float(np.square(w).sum()), gradient + w


class BundleSolver(_OracleSolver):
    """The paper's non-convex bundle method."""

    def _minimize(self, w: Array, mixing: Array) -> Array:
        result = minimize_bundle(partial(self.problem.loss, mixing=mixing), w, tol=0.1 * self.tol)
        self.exhausted |= not result.converged
        return result.w
