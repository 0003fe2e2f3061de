"""The space in which instances are compared, and points of it that a model keeps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bagwise._bags.bags import Bags
from bagwise._bags.matrices import stack_columns
from bagwise._compute.summaries import column_moments
from bagwise._support.checks import check_number
from bagwise._support.saveable import expect_array, expect_indices, saveable
from bagwise._support.typing import Array, Matrix


@saveable("points")
@dataclass(frozen=True)
class Points:
    """At least one row of a matrix: dense `values`, or the three arrays of a CSR matrix."""

    width: int
    values: Array
    columns: Array | None = None
    starts: Array | None = None

    def __post_init__(self) -> None:
        check_number(self.width, "width", at_least=1, whole=True)
        if self.columns is None or self.starts is None:
            expect_array(self.values, "values", "f", None, self.width)
        else:
            expect_indices(self.columns, "columns", self.width)
            expect_array(self.values, "values", "f", len(self.columns))
            expect_indices(self.starts, "starts", len(self.columns) + 1)
            expect_offsets(self.starts, "starts", len(self.columns), least_step=0)
        if not len(self) or self.values.dtype not in (np.float32, np.float64):
            raise ValueError("there are no points in single or double precision")

    @classmethod
    def of(cls, matrix: Matrix) -> "Points":
        """A copy of `matrix`, which may be a view of the caller's data."""
        matrix = matrix.copy()
        if sparse.issparse(matrix):
            return cls(matrix.shape[1], matrix.data, matrix.indices, matrix.indptr)
        return cls(matrix.shape[1], matrix)

    @cached_property
    def matrix(self) -> Matrix:
        """The points, one to a row."""
        if self.columns is None or self.starts is None:
            return self.values
        parts = (self.values, self.columns, self.starts)
        return sparse.csr_matrix(parts, shape=(len(self.starts) - 1, self.width))

    def __len__(self) -> int:
        return int(self.matrix.shape[0])


def expect_offsets(offsets: Any, name: str, stop: int, least_step: int = 1) -> None:
    """Require integers that rise from 0 to `stop`."""
    expect_array(offsets, name, "i", None)
    if len(offsets) < 2 or offsets[0] or offsets[-1] != stop or np.diff(offsets).min() < least_step:
        raise ValueError(f"{name} does not rise from 0 to {stop}")


def joined(bags: Bags, width: int | None = None) -> Bags:
    """`bags` with each bag's own features appended to its instances; `width` columns if given."""
    if bags.bag_features is not None and bags.bag_features.shape[1]:
        extra = np.repeat(bags.bag_features.astype(bags.instances.dtype), bags.sizes, axis=0)
        bags = Bags(stack_columns([bags.instances, extra]), bags.offsets, ids=bags.ids)
    if width not in (None, bags.n_features):
        raise ValueError(f"The model holds {width} features and the data has {bags.n_features}.")
    return bags


def total_variance(bags: Bags) -> float:
    """The sum of the features' variances: half the mean squared distance between instances."""
    moments = column_moments(bags)
    return float(moments.squares.sum() / moments.count) or 1.0


def check_gamma(gamma: float | None) -> None:
    """Require None or a positive number."""
    if gamma is not None:
        check_number(gamma, "kernel_gamma", above=0)


def resolve_gamma(gamma: float | None, bags: Bags) -> float:
    """The factor of squared distances in the Gaussian kernel."""
    return 1 / total_variance(bags) if gamma is None else float(gamma)
