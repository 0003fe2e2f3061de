"""What MILearn guarantees (Theorem 8), and the margin bound for boosting over it."""

import math
from typing import Any

import numpy as np

from bagwise._bags.bags import Bags, as_bags
from bagwise._models.milearn_boost import MILearnBoost
from bagwise._models.weak.levels import picks_one
from bagwise._models.weak.stump_vote import StumpVote
from bagwise._models.weak.vote import Vote
from bagwise._support.checks import check_number
from bagwise.theory._bound import (
    Bound,
    bag_margins,
    deviation,
    encoding_caveats,
    only_scorer,
    ramp_loss,
)
from bagwise.theory._dimensions import log_labellings
from bagwise.theory._numbers import check_probability, count

# Fixed beforehand, so that a union bound pays for choosing the best one afterwards.
_MARGINS = np.arange(1, 101) / 100


def edge_guarantee(best_edge: float, r: int, *, one_sided: bool = False) -> float:
    """Theorem 8: the least edge that `MILearn` reaches over an exact instance learner.

    Parameters
    ----------
    best_edge : float in [-1, 1]
        The best edge of any instance hypothesis under max (γ*), or with `one_sided` the best of
        those that pass no negative bag (γ*₊).
    r : int
        The size of the largest bag.
    one_sided : bool, default=False
        Part (a), ``γ*₊ / (2r - 1)``. Otherwise part (b), ``(r²(γ* - 1) + 1) / (2r - 1)``, which
        is negative, and promises nothing, unless ``γ* ≥ 1 - 1/r²``.
    """
    check_number(best_edge, "best_edge", at_least=-1, at_most=1)
    r = count(r, "r")
    return (best_edge if one_sided else r * r * (best_edge - 1) + 1) / (2 * r - 1)


def boosting_bound(
    model: MILearnBoost, X: Any, y: Any, confidence: float = 0.95, *, d: int | None = None
) -> Bound:
    """The margin bound on the error of a fitted `MILearnBoost`.

    If the bag hypotheses label the n bags in at most Π ways, then at each margin θ the error is
    at most the ramp loss plus ``(2 / θ) sqrt(2 ln Π / n)`` plus a deviation term, however many
    rounds there were. The best θ among 0.01, 0.02, …, 1 is returned. With signed weights, Π counts
    the negated hypotheses too.

    Parameters
    ----------
    model : MILearnBoost
    X, y
        Its training bags and their labels, of two classes.
    confidence : float in (0, 1), default=0.95
    d : int, optional
        For a stock learner, the VC dimension of all classifiers that it could return, with any
        threshold and on any scaling and subset of the features. Stumps are counted for you.
    """
    check_probability(confidence, "confidence")
    vote, bags = only_scorer(model, (MILearnBoost,)), as_bags(X)
    margins = bag_margins(model, bags, y)
    signed = bool(model.signed and model.raise_edge) or (vote.record.weights < 0).any()
    log_count = (_log_count(model, vote, bags, d) + signed) * math.log(2)
    price = 2 * math.sqrt(2 * log_count / len(bags))
    caveats = encoding_caveats(model)
    if model.real_valued and vote.pooling.kind == "smooth_max":
        caveats.append("the smooth maximum of real values does not commute with a threshold")
    margin = float(min(_MARGINS, key=lambda theta: ramp_loss(margins, theta) + price / theta))
    luck = deviation(len(bags), (1 - confidence) / len(_MARGINS))
    return Bound(ramp_loss(margins, margin), price / margin, luck, margin, confidence, (*caveats,))


def _log_count(model: MILearnBoost, vote: Vote, bags: Bags, d: int | None) -> float:
    """log₂ of the number of vote patterns that the weak learner could cast on `bags`."""
    if not isinstance(vote, StumpVote):
        if d is None:
            raise ValueError(
                "The bound over a stock learner needs its VC dimension: give d, such as the "
                "number of features plus 1 for a linear classifier."
            )
        return float(np.logaddexp2(log_labellings(count(d, "d"), bags.n_instances), 0))
    thresholds = len(bags) if picks_one(vote.pooling) else bags.n_instances
    stumps = math.log2(2 * (vote.n_features + vote.n_bag_features) * thresholds + 2)
    if vote.prototypes is None and (model.n_prototypes == 0 or not model.raise_edge):
        return stumps
    # Centres and scales come from the data, so every ball under every scaling must be counted.
    # Those are among the half-spaces in the features and their squares.
    balls = log_labellings(2 * vote.n_features + 1, bags.n_instances)
    return float(np.logaddexp2(stumps, balls))
