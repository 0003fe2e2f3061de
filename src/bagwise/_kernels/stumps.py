"""The sweep over sorted columns that finds the best threshold."""

from bagwise._kernels.jit import kernel
from bagwise._support.typing import Array

# Gains this close are a tie, which the first wins: the order of a sum must not pick the stump.
TIE = 1e-13


@kernel
def best_cut(
    starts: Array,
    rows: Array,
    cuts: Array,
    columns: Array,
    weights: Array,
    has_zero_block: bool,
    signed: bool,
) -> tuple[int, int]:
    """The column and the entry at which a running sum of `weights` best exceeds half its total.

    Column c lists its rows, highest value first, in ``rows[starts[c]:starts[c + 1]]``, and a
    threshold may follow an entry where `cuts` is true. The last weight is scratch space for the
    one entry that stands for all zeros of a sparse column. With `signed`, falling short of half
    counts as much as exceeding it. The column is -1 if no cut beats leaving every row out.
    """
    zeros, total = len(weights) - 1, 0.0
    for row in range(zeros):
        total += weights[row]
    flip = -1.0 if signed else 1.0
    best, best_column, best_entry = max(-total / 2, flip * -total / 2) + TIE, -1, -1
    for column in columns:
        order = rows[starts[column] : starts[column + 1]]
        allowed = cuts[starts[column] : starts[column + 1]]
        if has_zero_block:
            weights[zeros], rest = 0.0, total
            for row in order:
                rest -= weights[row]
            weights[zeros] = rest
        excess = -total / 2
        for place in range(len(order)):
            excess += weights[order[place]]
            gain = max(excess, flip * excess)
            if gain > best and allowed[place]:
                best, best_column, best_entry = gain + TIE, column, starts[column] + place
    return best_column, best_entry
