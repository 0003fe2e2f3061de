"""Checks and a search that the theorems share."""

from collections.abc import Callable
from typing import Any

from bagwise._support.checks import check_number


def count(value: Any, name: str, at_least: int = 1) -> int:
    """`value` as a Python integer, which cannot overflow."""
    check_number(value, name, at_least=at_least, whole=True)
    return int(value)


def check_probability(value: Any, name: str) -> None:
    """Require a number strictly between 0 and 1."""
    check_number(value, name)
    if not 0 < value < 1:
        raise ValueError(f"{name} must be a fraction above 0 and below 1, not {value!r}.")


def largest(holds: Callable[[int], bool], start: int = 1) -> int:
    """The largest whole number that `holds`, for a claim true from `start` up to some point."""
    low, high = start, 2 * start
    while holds(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
