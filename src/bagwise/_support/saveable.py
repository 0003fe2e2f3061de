"""The closed list of classes that a model file may hold, and their checks on loading."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T", bound=type)

SAVEABLE: dict[str, type] = {}


def saveable(name: str) -> Callable[[T], T]:
    """Let instances of a class into model files, under a name that must never change.

    A dataclass that is no estimator is stored as its fields and rebuilt through its constructor,
    so its ``__post_init__`` checks whatever a kernel relies on. An estimator is stored as its
    parameters and its attributes that end in an underscore.
    """

    def register(cls: T) -> T:
        SAVEABLE[name] = cls
        return cls

    return register


def expect_array(array: Any, name: str, kinds: str, *shape: int | None) -> None:
    """Require an array of one of the dtype `kinds` and of `shape`, where None is any length."""
    fits = (
        isinstance(array, np.ndarray)
        and array.dtype.kind in kinds
        and array.ndim == len(shape)
        and all(want in (None, have) for want, have in zip(shape, array.shape, strict=True))
    )
    if not fits:
        raise ValueError(f"{name} is not an array of kind {kinds!r} and shape {shape}")


def expect_indices(array: Any, name: str, stop: int, start: int = 0) -> None:
    """Require a 1-D array of integers in ``[start, stop)``."""
    expect_array(array, name, "iu", None)
    if array.size and (array.min() < start or array.max() >= stop):
        raise ValueError(f"{name} holds an index outside {start} to {stop - 1}")
