"""Theorems 3 to 5 of Zhang and others (2013), as printed and in a form that holds.

Theorem 3 is false as printed: a maximum over instances is richer than any one instance. Maurer's
vector contraction inequality gives a valid term, with the sum of a bag's squared lengths in place
of their maximum and a factor of √2.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.extmath import row_norms

from bagwise._bags.bags import Bags, as_bags
from bagwise._compute.passes import concatenate_blocks
from bagwise._compute.summaries import global_vectors
from bagwise._models.linear.scorer import LinearScorer
from bagwise._models.mileage import MILEAGE
from bagwise._models.misvm_bag import MISVM
from bagwise._support.typing import Array, Matrix
from bagwise.theory._bound import (
    Bound,
    bag_margins,
    deviation,
    encoding_caveats,
    only_scorer,
    ramp_loss,
)
from bagwise.theory._numbers import check_probability

# The norm is rounded up to 2^(k / 4) for some k ≥ 0, and step k may fail with a share
# 1 / ((k + 1)(k + 2)) of the risk. Those shares add up to 1.
_STEPS_PER_DOUBLING = 4


@dataclass(frozen=True)
class Complexity:
    """Bounds on the empirical Rademacher complexity of MILEAGE's class, with ``B = ‖w‖``.

    Attributes
    ----------
    mixed : float
        Theorem 3's quantity, at each bag's λ.
    local_only, global_only : float
        The same with every λ at 1 (C₁) and at 0 (C₂).
    theorem_5_applies : bool
        Whether the λ lie in a range for which Theorem 5 promises ``mixed ≤ max(C₁, C₂)``.
    norm : float
        ``‖w‖``, the bias included, in the space in which the model was solved.
    printed : bool
        Whether these are the paper's own formulas, which are not upper bounds.
    """

    mixed: float
    local_only: float
    global_only: float
    theorem_5_applies: bool
    norm: float
    printed: bool


def mileage_complexity(model: MILEAGE | MISVM, X: Any, *, printed: bool = False) -> Complexity:
    """Theorems 3 and 5 for `model`, a fitted `MILEAGE` or `MISVM` of two classes, on `X`.

    The global term is ``(2B/n) sqrt(Σ_i (1 - λ_i)² K(g_i, g_i))``, and the local one is
    ``(2√2 B/n) sqrt(Σ_i λ_i² Σ_j K(x_ij, x_ij))``. With `printed` the latter is the paper's
    ``(2B/n) sqrt(Σ_i λ_i² max_j K(x_ij, x_ij))``, which the true complexity can exceed.
    """
    norm = float(np.linalg.norm(only_scorer(model, (MILEAGE, MISVM)).w))
    mixing, local, whole = _per_bag(model, as_bags(X), printed)
    mixed, first, second = (norm * _per_norm(share, local, whole) for share in (mixing, 1.0, 0.0))
    # The top of Theorem 5's range rises with its bottom a, so a is best set to the smallest λ.
    ratio, least = math.sqrt(whole.sum() / local.sum()), mixing.min()
    applies = mixing.max() <= max(ratio * least, 1 - ratio * (1 - least)) + 1e-12
    return Complexity(mixed, first, second, bool(applies), norm, bool(printed))


def mileage_bound(
    model: MILEAGE | MISVM, X: Any, y: Any, confidence: float = 0.95, *, printed: bool = False
) -> Bound:
    """Theorem 4: a bound on the error of a fitted `MILEAGE` or `MISVM` of two classes.

    It is a guarantee only if λ and the feature space were fixed before the bags were seen: with
    a constant `positive_ratio` (or ``mu=0``), ``standardize=False`` and the linear kernel.
    Otherwise its `caveats` say why not. A union bound pays for taking B from the fitted weights.

    Parameters
    ----------
    model : MILEAGE or MISVM
    X, y
        Its training bags and their labels.
    confidence : float in (0, 1), default=0.95
    printed : bool, default=False
        The paper's formula, with the hinge loss and ``B = ‖w‖``. It is never a guarantee.
    """
    check_probability(confidence, "confidence")
    scorer, bags = only_scorer(model, (MILEAGE, MISVM)), as_bags(X)
    margins, norm, risk = (
        bag_margins(model, bags, y),
        float(np.linalg.norm(scorer.w)),
        1 - confidence,
    )
    if printed:
        loss = float(np.maximum(1 - margins, 0).mean())
        caveats = ["it rests on Theorem 3 as printed, which is false"]
    else:
        step = math.ceil(_STEPS_PER_DOUBLING * math.log2(max(norm, 1.0)))
        norm, risk = 2 ** (step / _STEPS_PER_DOUBLING), risk / ((step + 1) * (step + 2))
        loss, caveats = ramp_loss(margins, 1.0), _caveats(model, scorer)
    complexity = float(norm * _per_norm(*_per_bag(model, bags, printed)))
    return Bound(loss, complexity, deviation(len(bags), risk), 1.0, confidence, (*caveats,))


def _caveats(model: MILEAGE | MISVM, scorer: LinearScorer) -> list[str]:
    caveats = []
    if scorer.mu and scorer.ratio is None:
        caveats.append("λ comes from ratios estimated with w (set positive_ratio to a number)")
    if scorer.feature_map is not None:
        caveats.append("the kernel map was made from the training bags (use kernel='linear')")
    if model.standardize:
        caveats.append("the scaling was learnt from the training bags (set standardize=False)")
    return caveats + encoding_caveats(model)


def _per_norm(mixing: Array | float, local: Array, whole: Array) -> float:
    """Theorem 3's quantity for B = 1."""
    terms = np.sqrt((mixing**2 * local).sum()) + np.sqrt(((1 - mixing) ** 2 * whole).sum())
    return float(2 * terms / len(local))


def _per_bag(model: MILEAGE | MISVM, bags: Bags, printed: bool) -> Array:
    """Rows of each bag's λ at prediction, its local squared size and its global one."""
    if not len(bags):
        raise ValueError("There are no bags: give at least one.")
    measure = partial(_measure_block, only_scorer(model, (MILEAGE, MISVM)), printed)
    return concatenate_blocks(measure, model._encode(bags)).T


def _measure_block(scorer: LinearScorer, printed: bool, block: Bags) -> Array:
    mixing, mapped = scorer.mixing(scorer.view(block)), scorer.mapped(block)

    def squared_lengths(matrix: Matrix) -> Array:
        return row_norms(scorer.space.scaler(matrix.astype(np.float64)), squared=True)

    # Each instance, and the global vector, also carries the bag features and the bias's 1.
    shared = row_norms(scorer.space.extras(mapped), squared=True)
    own = squared_lengths(mapped.instances) + np.repeat(shared, block.sizes)
    starts = block.offsets[:-1]
    local = np.maximum.reduceat(own, starts) if printed else 2 * np.add.reduceat(own, starts)
    return np.column_stack([mixing, local, squared_lengths(global_vectors(mapped)) + shared])
