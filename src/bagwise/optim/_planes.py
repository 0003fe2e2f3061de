"""A bundle of cutting planes, and the two small quadratic programmes that are solved over it."""

import daqp
import numpy as np

from bagwise._support.typing import Array

_EQUALITY = 5
_UNBOUNDED = 1e30


class Planes:
    """Affine functions ``slopes @ w + intercepts``, each touching the loss where it was made."""

    def __init__(self, size: int, capacity: int) -> None:
        self._slopes = np.zeros((capacity, size))
        self._gram = np.zeros((capacity, capacity))
        self._intercepts = np.zeros(capacity)
        self._last_used = np.zeros(capacity, np.int64)
        self._count = self._clock = 0
        self._anchor = 0

    @property
    def slopes(self) -> Array:
        """The subgradients g_j."""
        return self._slopes[: self._count]

    def errors(self, w: Array, loss: float) -> Array:
        """The linearisation errors α_j of (7): how far each plane lies below the loss at `w`."""
        errors = loss - self.slopes @ w - self._intercepts[: self._count]
        errors[self._anchor] = 0.0
        return errors

    def add(
        self, w: Array, loss: float, slope: Array, *, is_centre: bool, replace: int = -1
    ) -> int:
        """Add the plane made at `w`; when full, the one that has been idle longest gives way."""
        if replace < 0 and self._count < len(self._slopes):
            replace, self._count = self._count, self._count + 1
        elif replace < 0:
            self._last_used[self._anchor] = self._clock + 1
            replace = int(self._last_used.argmin())
        self._slopes[replace], self._intercepts[replace] = slope, loss - slope @ w
        self._gram[replace, : self._count] = self._gram[: self._count, replace] = (
            self.slopes @ slope
        )
        self._last_used[replace] = self._clock
        self._anchor = replace if is_centre else self._anchor
        return replace

    def lower(self, plane: int, by: float) -> None:
        """Shift a plane down."""
        self._intercepts[plane] -= by

    def proximal_point(self, centre: Array, errors: Array, gamma: float) -> tuple[Array, float]:
        """The w and ζ that solve problem (9), through its dual.

        The multipliers u sum to 1 and are at least 0 on I+ (α ≥ 0) and at most 0 on I-, and
        ``w = (centre - γ Σ u_j g_j) / (1 + γ)``.
        """
        below = errors >= 0
        gram = self._gram[: self._count, : self._count]
        linear = (self.slopes @ centre) + errors * (1 + gamma) / gamma
        u = _simplex_qp(gram, linear, below)
        self._clock += 1
        self._last_used[: self._count][np.abs(u) > 1e-9] = self._clock
        w = (centre - gamma * (u @ self.slopes)) / (1 + gamma)
        return w, float((self.slopes @ (w - centre) - errors)[below].max())

    def shortest_subgradient(self, centre: Array, near: Array) -> float:
        """The length of o* in (10), over the planes marked `near`."""
        slopes, gram = self.slopes[near], self._gram[: self._count, : self._count][near][:, near]
        u = _simplex_qp(gram, slopes @ centre, np.ones(len(slopes), bool))
        return float(np.linalg.norm(centre + u @ slopes))


def _simplex_qp(gram: Array, linear: Array, positive: Array) -> Array:
    """Minimise ``½ u'Gu + linear·u`` with Σu = 1, u ≥ 0 where `positive` and u ≤ 0 elsewhere."""
    n, scale = len(linear), float(gram.diagonal().max()) or 1.0
    upper = np.append(np.where(positive, _UNBOUNDED, 0.0), 1.0)
    lower = np.append(np.where(positive, 0.0, -_UNBOUNDED), 1.0)
    sense = np.append(np.zeros(n), _EQUALITY).astype(np.intc)
    linear = (linear - linear[positive].min()) / scale
    # Cutting planes are often dependent; the smallest ridge that lets the solver finish is used.
    for ridge in (1e-11, 1e-8, 1e-5, 1e-2, 1e3):
        hessian = gram / scale + ridge * np.eye(n)
        u, _, status, _ = daqp.solve(
            hessian, linear, np.ones((1, n)), upper, lower, sense, primal_tol=1e-10
        )
        if status > 0:
            return np.asarray(u)
    raise ArithmeticError("The bundle method's quadratic programme could not be solved.")
