"""Columns that would make a model look better, or do worse, than it should."""

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._bags.lazy import LazyBags
from bagwise._bags.matrices import dense
from bagwise._bags.names import option
from bagwise._io.dataset import Dataset
from bagwise._support.typing import Array

# A column is ruled out on this many cells before the whole of it is looked at.
_GLANCE_CELLS = 200_000
_ENOUGH_ROWS = 10


def feature_names(bags: Bags) -> tuple[str, ...]:
    """The features' names or, without any, their numbers from 1."""
    return bags.feature_names or tuple(str(place + 1) for place in range(bags.n_features))


def leaks(dataset: Dataset) -> list[str]:
    """A warning for each column that gives the label away or only numbers the rows."""
    bags, found = dataset.bags, []
    if isinstance(bags, LazyBags):
        return []
    names, kept = feature_names(bags), dataset.options.keep
    if dataset.y is not None and dataset.y.ndim == 1:
        classes = np.unique(dataset.y, return_inverse=True)[1]
        copies = [names[c] for c in _copies(bags.instances, np.repeat(classes, bags.sizes))]
        if bags.bag_features is not None and bags.bag_feature_names is not None:
            copies += [bags.bag_feature_names[c] for c in _copies(bags.bag_features, classes)]
        found += [(name, "copies the label, so a model would look perfect") for name in copies]
    if not bags._is_sparse:
        found += [(names[c], "only counts each bag's rows") for c in _counters(bags)]
    return [
        f"Column {name!r} {fault}: leave it out with {option('ignore', name)}."
        for name, fault in found
        if name not in kept
    ]


def _glance(shape: tuple[int, int]) -> Array:
    count = max(32, _GLANCE_CELLS // shape[1])
    return np.unique(np.linspace(0, shape[0] - 1, min(count, shape[0])).astype(np.int64))


def _copies(matrix: Array, classes: Array) -> list[int]:
    """The columns that have one value of their own for each class."""
    firsts = np.unique(classes, return_index=True)[1]
    # Where most rows are a class of their own, any column would fit.
    if not 2 <= len(firsts) <= len(classes) / 2:
        return []
    rows = _glance(matrix.shape)
    alike = (dense(matrix[rows]) == dense(matrix[firsts[classes[rows]]])).all(axis=0)
    alike &= (dense(matrix[firsts[:1]]) != dense(matrix[firsts[1:2]]))[0]
    found = []
    for place in np.flatnonzero(alike)[:1000]:
        column = dense(matrix[:, [place]]).ravel()
        typical = column[firsts]
        if len(np.unique(typical)) == len(firsts) and (column == typical[classes]).all():
            found.append(int(place))
    return found


def _counters(bags: Bags) -> list[int]:
    """The columns that count up from the same start in every bag."""
    if bags.n_instances < _ENOUGH_ROWS or bags.sizes.max() < 3:
        return []
    matrix = bags.instances
    steps = np.arange(bags.n_instances) - np.repeat(bags.offsets[:-1], bags.sizes)
    rows = _glance(matrix.shape)
    alike = (matrix[rows] - steps[rows, None] == matrix[0]).all(axis=0) & np.isin(matrix[0], (0, 1))
    return [int(c) for c in np.flatnonzero(alike) if (matrix[:, c] - steps == matrix[0, c]).all()]
