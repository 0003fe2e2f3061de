"""The shattered sets behind the lower bounds of Theorems 4 and 6."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bagwise._support.checks import check_number
from bagwise._support.memory import require_memory
from bagwise._support.typing import Array
from bagwise.theory._dimensions import halfplane_vc_lower_bound
from bagwise.theory._numbers import count
from bagwise.theory._operators import Combiner, Rule, as_function, heterogeneous, homogeneous

_EXHAUSTIVE_UP_TO = 16
# Beyond this, neighbours on the circle come too close for double precision to part them safely.
_LARGEST_CIRCLE_BAG = 1 << 16


@dataclass(frozen=True, eq=False)
class ShatteredSet:
    """Bags that a class of rules can label in every way.

    Attributes
    ----------
    bags : array of shape (n_bags, r, n_features)
    """

    bags: Array
    _halfspaces: Callable[[Array], Array] = field(repr=False)
    _lift: Callable[[list[Any]], Rule] = field(repr=False)

    def halfspaces(self, labels: Any) -> Array:
        """The instance hypotheses that give the bags these labels of -1 and 1.

        A row ``(w, b)`` says +1 where ``w·x > b``. There is one for each position, or just one
        if the rule is homogeneous.
        """
        labels = np.asarray(labels)
        if labels.shape != (len(self.bags),) or not np.isin(labels, (-1, 1)).all():
            raise ValueError(f"labels must hold -1 or 1 for each of the {len(self.bags)} bags.")
        return self._halfspaces(labels)

    def rule(self, labels: Any) -> Rule:
        """The bag rule made of `halfspaces(labels)`: it takes one bag and returns its label."""
        return self._lift([partial(_side, row) for row in self.halfspaces(labels)])


def _side(halfspace: Array, instance: Array) -> float:
    return 1.0 if halfspace[:-1] @ instance > halfspace[-1] else -1.0


def heterogeneous_shattered_set(d: int, r: int, f: Combiner = "max") -> ShatteredSet:
    """Theorem 4: ``r (d - 2)`` bags of size `r` that heterogeneous rules shatter.

    The instances are the unit vectors of ``R^d``, and the hypotheses are the half-spaces through
    the origin, whose VC dimension is `d`. The Boolean function `f`, given as for `homogeneous`,
    must depend on each of its operands.
    """
    d, r = count(d, "d", at_least=3), count(r, "r")
    require_memory(8 * r * r * d * d, "The shattered set", "lower d or r")
    free, combine = d - 2, as_function(f)
    contexts = np.array([_context(combine, r, position) for position in range(r)])
    # The last two unit vectors always get -1 and +1, and hold the other positions still.
    points = np.repeat(np.where(contexts > 0, d - 1, d - 2), free, axis=0)
    points[np.arange(r * free), np.repeat(np.arange(r), free)] = np.tile(np.arange(free), r)

    def halfspaces(labels: Array) -> Array:
        wanted = labels.reshape(r, free) * np.diag(contexts)[:, None]
        return np.hstack([wanted, np.tile([-1.0, 1.0, 0.0], (r, 1))])

    return ShatteredSet(np.eye(d)[points], halfspaces, partial(heterogeneous, f))


def _context(combine: Callable[[Any], float], r: int, position: int) -> Array:
    """The paper's c_j: operands that give +1, and -1 once the one at `position` is flipped."""
    for others in _settings(r - 1):
        low, high = (combine(np.insert(others, position, value)) for value in (-1, 1))
        if abs(low) != 1 or abs(high) != 1:
            raise ValueError("Theorem 4 needs a Boolean f: it must map -1 and 1 to -1 or 1.")
        if low != high:
            return np.insert(others, position, high)
    if r > _EXHAUSTIVE_UP_TO:
        raise ValueError(
            f"No operands were found at which f depends on position {position + 1}: above "
            f"r={_EXHAUSTIVE_UP_TO}, give a symmetric f such as 'at_least:3'."
        )
    raise ValueError(f"f ignores position {position + 1}: Theorem 4 needs it to use every one.")


def _settings(size: int) -> Iterator[Array]:
    """Vectors of ±1: first one per count of +1, which settles a symmetric function; then all."""
    for ones in range(size + 1):
        yield np.where(np.arange(size) < ones, 1.0, -1.0)
    if size < _EXHAUSTIVE_UP_TO:
        yield from map(np.array, product((-1.0, 1.0), repeat=size))


def halfplane_shattered_set(r: int) -> ShatteredSet:
    """Theorem 6: ``⌊log r⌋ + 1`` bags of size `r` in the plane that half-planes shatter under OR.

    Every subset of the bags owns an arc of the unit circle, with one point from each member. The
    paper's line passes through the arc's end points; here it lies half a step further out.
    """
    check_number(r, "r", at_least=1, at_most=_LARGEST_CIRCLE_BAG, whole=True)
    n_bags = halfplane_vc_lower_bound(r)
    bits = 1 << np.arange(n_bags)
    subsets, owners = np.nonzero(np.arange(1 << n_bags)[:, None] & bits)
    step = 2 * np.pi / len(owners)
    angles = step * np.array([np.resize(np.flatnonzero(owners == i), r) for i in range(n_bags)])

    def halfspaces(labels: Array) -> Array:
        arc = np.flatnonzero(subsets == bits[labels > 0].sum())
        if not len(arc):
            return np.array([[1.0, 0.0, 2.0]])  # This line misses the circle.
        middle = step * arc.mean()
        return np.array([[np.cos(middle), np.sin(middle), np.cos(step * len(arc) / 2)]])

    bags = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    return ShatteredSet(bags, halfspaces, lambda hypotheses: homogeneous("max", hypotheses[0]))
