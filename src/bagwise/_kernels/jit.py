"""The one way to compile a loop.

Kernels are serial and release the GIL; threads come from `_compute.threads`. Numba's cache misses
a change to a callee in another file, so kernels that call each other share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compile `function` on first use and cache it, if any folder for that is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def inline(function: F) -> F:
    """Compile `function` into each kernel that calls it."""
    return numba.njit(inline="always", **_OPTIONS)(function)
