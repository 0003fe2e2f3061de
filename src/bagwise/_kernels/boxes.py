"""Growing the smallest axis-parallel box that holds an instance of every bag.

The size of a box is the sum of its sides. `chosen` holds one row for each bag, or -1.
"""

import numpy as np

from bagwise._kernels.jit import kernel
from bagwise._support.typing import Array

# A choice must win by more than rounding, or ties would be broken by noise.
_ROUNDING = 1e-9


@kernel
def cheapest_row(
    points: Array, start: int, stop: int, low: Array, high: Array
) -> tuple[int, float]:
    """The first of these rows that would enlarge the box least, and by how much."""
    best, least = start, np.inf
    for row in range(start, stop):
        growth = 0.0
        for column in range(len(low)):
            value = points[row, column]
            growth += max(low[column] - value, 0.0) + max(value - high[column], 0.0)
        if growth < least - _ROUNDING:
            best, least = row, growth
    return best, least


@kernel
def _bound(points: Array, chosen: Array, without: int, low: Array, high: Array) -> None:
    """Set `low` and `high` to the box of the chosen rows, leaving out one bag."""
    for column in range(len(low)):
        low[column], high[column] = np.inf, -np.inf
    for bag in range(len(chosen)):
        if chosen[bag] >= 0 and bag != without:
            for column in range(len(low)):
                low[column] = min(low[column], points[chosen[bag], column])
                high[column] = max(high[column], points[chosen[bag], column])


@kernel
def backfit(points: Array, offsets: Array, chosen: Array, low: Array, high: Array) -> None:
    """Revise each choice in turn until none shrinks the box, which ends in `low` and `high`."""
    other_low, other_high = low.copy(), high.copy()
    _bound(points, chosen, -1, low, high)
    changed = True
    while changed:
        changed = False
        for bag in range(len(chosen)):
            row, touches = chosen[bag], False
            for column in range(len(low) if row >= 0 else 0):
                touches |= points[row, column] <= low[column] or points[row, column] >= high[column]
            if touches:  # A row strictly inside adds nothing to the size.
                _bound(points, chosen, bag, other_low, other_high)
                now = cheapest_row(points, row, row + 1, other_low, other_high)[1]
                best, least = cheapest_row(
                    points, offsets[bag], offsets[bag + 1], other_low, other_high
                )
                if least < now - _ROUNDING:
                    chosen[bag], changed = best, True
                    _bound(points, chosen, -1, low, high)


@kernel
def grow(points: Array, offsets: Array, chosen: Array, low: Array, high: Array) -> None:
    """From the rows chosen so far, add the cheapest row of a new bag and backfit, until done."""
    backfit(points, offsets, chosen, low, high)
    while True:
        next_bag, next_row, least = -1, -1, np.inf
        for bag in range(len(chosen)):
            if chosen[bag] < 0:
                row, growth = cheapest_row(points, offsets[bag], offsets[bag + 1], low, high)
                if growth < least - _ROUNDING:
                    next_bag, next_row, least = bag, row, growth
        if next_bag < 0:
            return
        chosen[next_bag] = next_row
        if least > 0:
            backfit(points, offsets, chosen, low, high)
