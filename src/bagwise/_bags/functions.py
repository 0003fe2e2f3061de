"""Bag functions: how the scores of a bag's instances become the bag's score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bagwise._kernels.segments import ranked_rows, smooth_max
from bagwise._support.checks import check_choice, check_number
from bagwise._support.saveable import saveable
from bagwise._support.typing import Array

_SYNONYMS = {"any": "max", "all": "min"}
_KINDS = ("max", "min", "at_least", "share", "mean", "smooth_max")


@saveable("bag_function")
@dataclass(frozen=True)
class BagFunction:
    """A rule that pools instance scores; `pooling=` takes one, or its name as below.

    ==================  ==================================================================
    ``max``, ``any``    The highest score: positive if any instance is.
    ``min``, ``all``    The lowest score: positive if all instances are.
    ``at_least:3``      The third highest score. A smaller bag gives its lowest.
    ``share:0.2``       The score at rank ``ceil(0.2 * size)``: positive if a fifth are.
    ``mean``            The mean score.
    ``smooth_max:0.5``  ``T log mean exp(s / T)`` with T = 0.5, or 1 if none is given.
    ==================  ==================================================================

    Parameters
    ----------
    kind : {"max", "min", "at_least", "share", "mean", "smooth_max"}
    level : float, optional
        The count, share or temperature.
    """

    kind: str = "max"
    level: float | None = None

    def __post_init__(self) -> None:
        check_choice(self.kind, "pooling", _KINDS)
        if self.kind == "at_least":
            check_number(self.level, "The k of pooling 'at_least:k'", at_least=1, whole=True)
        elif self.kind == "share":
            check_number(self.level, "The s of pooling 'share:s'", above=0, at_most=1)
        elif self.kind == "smooth_max" and self.level is not None:
            check_number(self.level, "The T of pooling 'smooth_max:T'", above=0)
        elif self.level is not None:
            raise ValueError(f"pooling {self.kind!r} takes no number: leave it out.")

    @classmethod
    def parse(cls, pooling: "str | BagFunction") -> "BagFunction":
        """The function with a name such as ``"max"`` or ``"at_least:3"``."""
        if isinstance(pooling, BagFunction):
            return pooling
        kind, _, text = str(pooling).strip().partition(":")
        kind = kind.replace("-", "_")
        level: Any = text or None
        for convert in (float, int):
            try:
                level = convert(text)
            except ValueError:
                break
        return cls(_SYNONYMS.get(kind, kind), level)

    @property
    def lipschitz(self) -> float:
        """The constant for the largest change of any score (the infinity norm).

        Every function here rises with each score and moves by c when all scores do, so it is 1.
        """
        return 1.0

    def __str__(self) -> str:
        return self.kind if self.level is None else f"{self.kind}:{self.level}"

    def __call__(self, scores: Any, offsets: Any = None) -> Array:
        """Each bag's score. Without `offsets`, all scores belong to one bag."""
        scores, offsets = _checked(scores, offsets)
        if self.kind == "mean":
            return np.add.reduceat(scores, offsets[:-1]) / np.diff(offsets)
        if self.kind == "smooth_max":
            return smooth_max(scores, offsets, float(self.level or 1))[0]
        return scores[ranked_rows(scores, offsets, self._ranks(np.diff(offsets)))]

    def gradient(self, scores: Any, offsets: Any = None) -> tuple[Array, Array]:
        """Each bag's score, and its derivative by each instance's; a tie goes to the first."""
        scores, offsets = _checked(scores, offsets)
        sizes = np.diff(offsets)
        if self.kind == "mean":
            return self(scores, offsets), np.repeat(1 / sizes, sizes)
        if self.kind == "smooth_max":
            return smooth_max(scores, offsets, float(self.level or 1))
        rows = ranked_rows(scores, offsets, self._ranks(sizes))
        shares = np.zeros(len(scores))
        shares[rows] = 1.0
        return scores[rows], shares

    def _ranks(self, sizes: Array) -> Array:
        """The rank, from 1 at the top, of the score that speaks for a bag of each size."""
        if self.kind == "min":
            return sizes
        level = self.level or 1
        wanted = np.ceil(level * sizes - 1e-9) if self.kind == "share" else min(level, 1 << 62)
        return np.clip(wanted, 1, sizes).astype(np.int64)


def _checked(scores: Any, offsets: Any) -> tuple[Array, Array]:
    scores = np.ascontiguousarray(scores, np.float64)
    offsets = np.ascontiguousarray([0, scores.size] if offsets is None else offsets, np.int64)
    if scores.ndim != 1 or offsets.ndim != 1 or offsets.size == 0:
        raise ValueError("scores and offsets must be 1-D.")
    if offsets[0] != 0 or offsets[-1] != len(scores) or (offsets[1:] <= offsets[:-1]).any():
        raise ValueError(
            f"offsets must rise strictly from 0 to {len(scores)}: no bag may be empty."
        )
    if np.isnan(scores).any():
        raise ValueError("The instance scores hold NaN: look for overflow in the features.")
    return scores, offsets
