"""Closeness to training instances as extra features: a stump on one is a ball around it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from bagwise._bags.bags import Bags
from bagwise._bags.matrices import stack_columns
from bagwise._compute.blas import serial_blas
from bagwise._compute.passes import gather
from bagwise._preprocessing.scaling import Standardizer
from bagwise._support.checks import check_number
from bagwise._support.saveable import saveable
from bagwise._support.typing import Array, Matrix

# Closeness is near -2 for a typical pair. Two values nearer than this may differ by rounding
# alone, as for one instance in two bags, so no threshold goes between them.
RESOLUTION = 1e-4


@saveable("stump_prototypes")
@dataclass(frozen=True)
class Prototypes:
    """Standardised instances, and the map to ``-‖x - c‖² / radius²`` for each such centre c."""

    scaler: Standardizer
    centers: Matrix

    def __post_init__(self) -> None:
        check_number(self.scaler.radius, "radius", above=0)
        if getattr(self.centers, "shape", ())[1:] != self.scaler.factor.shape:
            raise ValueError("the prototypes and their standardiser differ in width")

    @classmethod
    def draw(cls, bags: Bags, signs: Array, count: int, rng: np.random.Generator) -> "Prototypes":
        """Up to `count` instances, half from each class, with every bag as likely as another."""
        classes = (np.flatnonzero(signs > 0), np.flatnonzero(signs < 0))
        halves = (count - count // 2, count // 2)
        drawn = np.concatenate([rng.choice(*pair) for pair in zip(classes, halves, strict=True)])
        rows = np.unique(bags.offsets[drawn] + rng.integers(bags.sizes[drawn]))
        scaler = Standardizer.fit(bags)
        return cls(scaler, scaler(gather(bags, rows).astype(np.float64)))

    def __len__(self) -> int:
        return self.centers.shape[0]

    def only(self, kept: Array) -> "Prototypes":
        """These of the prototypes."""
        return replace(self, centers=self.centers[kept])

    def __call__(self, instances: Matrix) -> Array:
        """A column of closeness per prototype, in the precision of `instances`."""
        points, dtype = self.scaler(instances), instances.dtype
        # One product gives 2 x·c - ‖x‖² - ‖c‖², which saves two sweeps over its large result.
        left = [
            points,
            row_norms(points, squared=True)[:, None],
            np.ones((points.shape[0], 1), dtype),
        ]
        lengths = row_norms(self.centers, squared=True)[:, None]
        right = stack_columns([2 * self.centers, -np.ones_like(lengths), -lengths])
        right = (right / self.scaler.radius**2).astype(dtype)
        if sparse.issparse(right) and not sparse.issparse(points):
            right = right.toarray()
        with serial_blas():
            return safe_sparse_dot(stack_columns(left), right.T, dense_output=True)
