"""The non-convex bundle method of Zhang and others (2013), section 2.3 and Table 1.

It minimises ``F(w) = ½‖w‖² + R(w)`` for a loss R that need be neither smooth nor convex. Planes
that pass below R at the current point (I+) model it; those that pass above (I-) fence the step in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bagwise._support.checks import check_choice, check_number
from bagwise._support.typing import Array
from bagwise.optim._planes import Planes

Oracle = Callable[[Array], tuple[float, Array]]

# Table 1's m, η, ε1, ε2, θ and δ.
DESCENT, DECAY, MIN_GAMMA, NEAR, MIN_STEP, STATIONARY = 0.1, 0.9, 0.01, 0.1, 0.01, 0.01


@dataclass(frozen=True)
class BundleResult:
    """What `minimize_bundle` found.

    Attributes
    ----------
    w, objective : the best point and F there
    stopped_by : {"stationarity", "proximity", "max_iter"}
        A short subgradient, a proximity parameter at its floor, or neither.
    history : F at the current point, first and after each step
    serious : whether each step moved the point
    gammas, subproblem_values : each step's γ and its minimum P of problem (9)
    """

    w: Array
    objective: float
    stopped_by: Literal["stationarity", "proximity", "max_iter"]
    history: Array
    serious: Array
    gammas: Array
    subproblem_values: Array

    @property
    def converged(self) -> bool:
        """Whether one of the two stopping rules was met."""
        return self.stopped_by != "max_iter"


@dataclass(frozen=True)
class _Probe:
    w: Array
    loss: float
    slope: Array

    @property
    def objective(self) -> float:
        return self.loss + 0.5 * float(self.w @ self.w)


def minimize_bundle(
    loss: Oracle,
    start: Any,
    *,
    schedule: str = "adaptive",
    line_search: bool = False,
    tol: float = 1e-4,
    max_iter: int = 5000,
    max_planes: int = 100,
) -> BundleResult:
    """Minimise ``½‖w‖² + loss(w)`` to a local minimum.

    Parameters
    ----------
    loss : callable
        Takes w and returns the loss and one of its subgradients.
    start : 1-D array
    schedule : {"adaptive", "paper"}, default "adaptive"
        "paper" is Table 1 with its constants: γ starts at 1 and only falls, so the method ends
        after 44 null steps whatever the scale. "adaptive" takes γ from the scale of the problem,
        raises it after good steps, lowers it only when a null step taught the model nothing, and
        makes both stopping rules relative.
    line_search : bool, default False
        Also try the points a half and a quarter of the way to each trial point.
    tol : float, default 0.0001
        For "adaptive": the relative gain that the planes must still promise.
    max_iter : int, default 5000
    max_planes : int, default 100
    """
    check_choice(schedule, "schedule", ("adaptive", "paper"))
    check_number(tol, "tol", above=0)
    check_number(max_iter, "max_iter", at_least=1, whole=True)
    check_number(max_planes, "max_planes", at_least=3, whole=True)
    centre = _probe(loss, np.array(start, np.float64))
    planes = Planes(len(centre.w), max_planes)
    planes.add(centre.w, centre.loss, centre.slope, is_centre=True)
    rules = _PaperRules() if schedule == "paper" else _AdaptiveRules(centre, tol)
    history, steps, stopped_by = [centre.objective], [], None
    while stopped_by is None:
        gamma = rules.gamma
        w, zeta = planes.proximal_point(centre.w, planes.errors(centre.w, centre.loss), gamma)
        promised = zeta + 0.5 * float(w @ w - centre.w @ centre.w)
        subproblem = gamma * (zeta + 0.5 * w @ w) + 0.5 * np.square(w - centre.w).sum()
        trial = _search(loss, centre, w) if line_search else _probe(loss, w)
        serious = promised < 0 and trial.objective <= centre.objective + DESCENT * promised
        plane = planes.add(trial.w, trial.loss, trial.slope, is_centre=serious)
        rules.update(planes, plane, centre, trial, promised, serious)
        centre = trial if serious else centre
        history.append(centre.objective)
        steps.append((serious, gamma, subproblem))
        stopped_by = rules.verdict(planes, centre) or (
            "max_iter" if len(steps) == max_iter else None
        )
    moved, gammas, values = map(np.array, zip(*steps, strict=True))
    return BundleResult(centre.w, history[-1], stopped_by, np.array(history), moved, gammas, values)


def _probe(loss: Oracle, w: Array) -> _Probe:
    value, slope = loss(w)
    slope = np.array(slope, np.float64)
    if (
        w.ndim != 1
        or slope.shape != w.shape
        or not np.isfinite([value, *slope[:0], slope.sum()]).all()
    ):
        raise ValueError("loss must return a finite value and a finite 1-D subgradient like w.")
    return _Probe(w, float(value), slope)


def _search(loss: Oracle, centre: _Probe, w: Array) -> _Probe:
    """The best of a few points toward `w` if it improves on the centre, and otherwise `w`, whose
    plane is the one that corrects the model."""
    probes = [_probe(loss, centre.w + share * (w - centre.w)) for share in (1.0, 0.5, 0.25)]
    best = min(probes, key=lambda probe: probe.objective)
    return best if best.objective < centre.objective else probes[0]


Verdict = Literal["stationarity", "proximity", "max_iter"] | None


class _PaperRules:
    """Steps 4 to 10 and 15 of Table 1."""

    gamma = 1.0

    def update(
        self,
        planes: Planes,
        plane: int,
        centre: _Probe,
        trial: _Probe,
        promised: float,
        serious: bool,
    ) -> None:
        if not serious or np.linalg.norm(trial.w - centre.w) < MIN_STEP:
            self.gamma *= DECAY

    def verdict(self, planes: Planes, centre: _Probe) -> Verdict:
        if self.gamma < MIN_GAMMA:
            return "proximity"
        errors = planes.errors(centre.w, centre.loss)
        length = planes.shortest_subgradient(centre.w, (errors >= 0) & (errors <= NEAR))
        return "stationarity" if length <= STATIONARY * abs(centre.objective) else None


class _AdaptiveRules:
    """The same decisions, in units of the problem."""

    def __init__(self, start: _Probe, tol: float) -> None:
        self.tol, self.stalled = tol, False
        gradient = float(np.square(start.w + start.slope).sum())
        self.scale = 1e-6 * abs(start.objective) or 1e-12
        self.gamma = min(1.0, (abs(start.objective) or 1.0) / (gradient or 1.0))
        self.floor = 1e-6 * self.gamma
        self.promise = np.inf

    def update(
        self,
        planes: Planes,
        plane: int,
        centre: _Probe,
        trial: _Probe,
        promised: float,
        serious: bool,
    ) -> None:
        gamma = self.gamma
        self.promise = -promised * max(1.0, (1 + gamma) / gamma * 0.05)
        if serious:
            if trial.objective - centre.objective <= 0.5 * promised:
                self.gamma = min(2 * gamma, 1e3)
            return
        error = planes.errors(centre.w, centre.loss)[plane]
        if error < 0:
            # A plane above the loss cannot cut the trial point off, so the step must shrink.
            self.gamma *= 0.5
        elif error > -10 * promised:
            self.gamma *= DECAY

    def verdict(self, planes: Planes, centre: _Probe) -> Verdict:
        if self.promise <= self.tol * max(abs(centre.objective), self.scale):
            return "stationarity"
        return "proximity" if self.gamma < self.floor else None
