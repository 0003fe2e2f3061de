"""One pass: how each bag looks under a weight vector."""

from dataclasses import dataclass

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._bags.functions import BagFunction
from bagwise._compute.summaries import require_finite
from bagwise._kernels.linear import survey
from bagwise._models.linear.space import Space
from bagwise._support.typing import Array


@dataclass(frozen=True)
class Views:
    """Each bag's two scores, both with the bias and the bag features' part included.

    Attributes
    ----------
    local : the pooled score of its instances
    whole : the score of its global vector
    ratio : the share of its instances that score above 0
    best_rows : the rows of its best instances, best first, then -1
    """

    local: Array
    whole: Array
    ratio: Array
    best_rows: Array

    def mixed(self, mixing: Array | float) -> Array:
        """The classifier (1) of Zhang and others (2013), with λ = `mixing`."""
        return mixing * self.local + (1 - mixing) * self.whole


def view_block(
    space: Space, raw_weights: Array, tail: Array, pooling: BagFunction, depth: int, block: Bags
) -> Views:
    """The views of one block; `tail` holds the weights of the extras, the bias last."""
    scores = space.scores(block.instances, raw_weights)
    best_rows, summary = np.empty((len(block), depth), np.int64), np.empty((3, len(block)))
    if not survey(scores, block.offsets, -tail[-1], best_rows, summary):
        refuse_scores(block)
    local, whole, ratio = summary
    if pooling.kind != "max":
        local = pooling(scores, block.offsets)
    if block.global_features is not None:
        whole = space.scores(block.global_features, raw_weights)
    shared = tail[0] if len(tail) == 1 else (space.extras(block) * tail).sum(axis=1)
    return Views(local + shared, whole + shared, ratio, best_rows)


def refuse_scores(block: Bags) -> None:
    """Raise the error that explains why a block's scores are not all finite."""
    require_finite(block)
    raise ValueError("Some feature values are so large that their scores overflow: rescale them.")
