"""Growing the smallest axis-parallel box that holds an instance of every bag.

The size of a box is the sum of its sides. `chosen` holds one row for each bag, or -1.
"""

import numpy as np

from bagwise._kernels.jit import kernel
from bagwise._support.typing import Array

# A choice must win by more than rounding, or ties would be broken by noise.
_ROUNDING = 1e-9


@kernel
def _cheapest_row(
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
def _side(points: Array, chosen: Array, without: int, column: int) -> tuple[float, float]:
    """The range of the chosen rows in one column, leaving out one bag."""
    low, high = np.inf, -np.inf
    for bag in range(len(chosen)):
        if chosen[bag] >= 0 and bag != without:
            value = points[chosen[bag], column]
            low, high = min(low, value), max(high, value)
    return low, high


@kernel
def _cover(point: Array, low: Array, high: Array) -> None:
    for column in range(len(low)):
        low[column] = min(low[column], point[column])
        high[column] = max(high[column], point[column])


@kernel
def _backfit(points: Array, offsets: Array, chosen: Array, low: Array, high: Array) -> None:
    """Revise each choice in turn until none shrinks the box, which is in `low` and `high`."""
    changed = True
    while changed:
        changed = False
        for bag in range(len(chosen)):
            row = chosen[bag]
            if row < 0:
                continue
            for column in range(len(low)):
                if not low[column] < points[row, column] < high[column]:
                    low[column], high[column] = _side(points, chosen, bag, column)
            now = _cheapest_row(points, row, row + 1, low, high)[1]
            if now > 0:
                best, least = _cheapest_row(points, offsets[bag], offsets[bag + 1], low, high)
                if least < now - _ROUNDING:
                    chosen[bag], changed = best, True
                _cover(points[chosen[bag]], low, high)


@kernel
def grow(points: Array, offsets: Array, chosen: Array, low: Array, high: Array) -> None:
    """From the box of the rows chosen so far, add a new bag's cheapest row and backfit."""
    while True:
        next_bag, next_row, least = -1, -1, np.inf
        for bag in range(len(chosen)):
            if chosen[bag] < 0:
                row, growth = _cheapest_row(points, offsets[bag], offsets[bag + 1], low, high)
                if growth < least - _ROUNDING:
                    next_bag, next_row, least = bag, row, growth
        if next_bag < 0:
            return
        chosen[next_bag] = next_row
        if least > 0:
            _cover(points[next_row], low, high)
            _backfit(points, offsets, chosen, low, high)
