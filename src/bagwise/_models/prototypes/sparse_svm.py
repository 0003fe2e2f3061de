"""The 1-norm SVM as a linear programme: minimise ``‖w‖₁ + Σ costs · hinge(y (F w + b))``.

HiGHS solves the dual, ``max Σ a`` with ``0 ≤ a ≤ costs``, ``Σ y a = 0`` and ``|Fᵀ(y a)| ≤ 1``. Few
columns of F end with any weight, so their constraints are added only once they are violated.
"""

import numpy as np
from scipy.optimize import linprog

from bagwise._support.typing import Array

# The simplex method takes minutes on a dense programme with a few times more coefficients.
MAX_COEFFICIENTS = 250_000
_BATCH = 32
_SLACK = 1e-6


def fit_sparse_svm(
    features: Array, signs: Array, costs: Array, allowed: Array, guess: Array | None = None
) -> tuple[Array, float, bool]:
    """The weights, the intercept, and whether they are optimal beyond the columns that were added.

    Only `allowed` columns are used, and a row of cost 0 is left out. `guess`, the weights of a
    similar problem, saves time.
    """
    rows = np.flatnonzero(costs)
    # A column's side is the sign that its weight may take: each sign is a constraint of its own.
    columns = np.zeros(0, np.int64) if guess is None else np.flatnonzero(guess * allowed)
    sides = np.zeros(0) if guess is None else np.sign(guess[columns])
    duals = np.zeros(len(signs))
    most = max(2 * _BATCH, MAX_COEFFICIENTS // len(signs))
    while True:
        active = features[np.ix_(rows, columns)] * sides
        duals[rows], sizes, intercept = _solve(active, signs[rows], costs[rows])
        pull = (duals * signs) @ features * allowed
        pull[columns[np.sign(pull[columns]) == sides]] = 0
        strongest = np.argsort(-np.abs(pull), kind="stable")[: max(_BATCH, len(columns) // 2)]
        violated = strongest[np.abs(pull[strongest]) > 1 + _SLACK]
        if not violated.size or len(columns) >= most:
            weights = np.bincount(columns, sizes * sides, features.shape[1]).astype(float)
            return weights, intercept, not violated.size
        violated = violated[: most - len(columns)]
        columns, sides = np.append(columns, violated), np.append(sides, np.sign(pull[violated]))


def _solve(features: Array, signs: Array, costs: Array) -> tuple[Array, Array, float]:
    """The dual variables, the weights if none may be negative, and the intercept."""
    # Similarities share a large constant part, which would leave the basis nearly singular.
    means = features.mean(axis=0)
    result = linprog(
        -np.ones(len(signs)),
        A_ub=(features - means).T * signs,
        b_ub=np.ones(features.shape[1]),
        A_eq=signs[None],
        b_eq=[0],
        bounds=np.column_stack([np.zeros(len(costs)), costs]),
        method="highs-ds",
        options={"presolve": False},
    )
    if not result.success:
        raise ValueError(f"The linear programme failed ({result.message}): try a smaller C.")
    weights = -result.ineqlin.marginals
    return result.x, weights, float(-result.eqlin.marginals[0] - means @ weights)
