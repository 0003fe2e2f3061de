"""Columns that would make a model look better, or do worse, than it should."""

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._bags.lazy import LazyBags
from bagwise._bags.matrices import dense
from bagwise._bags.names import feature_names, option
from bagwise._io.dataset import Dataset
from bagwise._support.typing import Array

# A column is ruled out on this many cells before the whole of it is looked at.
_GLANCE_CELLS = 200_000
_GLANCE_ROWS = 32
_ENOUGH_ROWS = 10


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
    faults = {
        "only counts each bag's rows": _counters,
        "seems only to number the rows": _serials,
        "seems only to name the bags": _bag_names,
    }
    with np.errstate(invalid="ignore", over="ignore"):
        for fault, find in () if bags._is_sparse else faults.items():
            found += [(names[c], fault) for c in find(bags)]
    named = {*(bags.feature_names or ()), *(bags.bag_feature_names or ())}
    return [
        f"Column {name!r} {fault}: leave it out"
        + (f" with {option('ignore', name)}." if name in named else " of the file.")
        for name, fault in found
        if name not in kept
    ]


def _glance(shape: tuple[int, int]) -> Array:
    count = max(32, _GLANCE_CELLS // shape[1])
    return np.unique(np.linspace(0, shape[0] - 1, min(count, shape[0])).astype(np.int64))


def _copies(matrix: Array, classes: Array) -> list[int]:
    """The columns that have one value of their own for each class, wherever they have any."""
    firsts = np.unique(classes, return_index=True)[1]
    # Where most rows are a class of their own, any column would fit.
    if not 2 <= len(firsts) <= len(classes) / 2:
        return []
    rows = _glance(matrix.shape)
    own, first = dense(matrix[rows]), dense(matrix[firsts[classes[rows]]])
    alike = ((own == first) | np.isnan(own) | np.isnan(first)).all(axis=0)
    alike &= (dense(matrix[firsts[:1]]) != dense(matrix[firsts[1:2]]))[0]
    columns = ((int(c), dense(matrix[:, [c]]).ravel()) for c in np.flatnonzero(alike)[:1000])
    return [place for place, column in columns if _tells_class(column, classes, len(firsts))]


def _tells_class(column: Array, classes: Array, n_classes: int) -> bool:
    known = ~np.isnan(column)
    if known.all() or known.sum() >= _ENOUGH_ROWS:
        typical = np.full(n_classes, np.nan)
        typical[classes[known]] = column[known]
        # A blank may itself be the value of one class, as where only the positives are marked.
        distinct = len(np.unique(typical)) == n_classes
        blank_class = np.isnan(typical).any()
        agrees = (column == typical[classes]) | (
            np.isnan(typical[classes]) if blank_class else ~known
        )
        return bool(distinct and agrees.all())
    return False


def _serials(bags: Bags) -> list[int]:
    """The columns of whole numbers that rise from row to row of the source, or count them."""
    if bags.n_instances < _ENOUGH_ROWS:
        return []
    head, found = bags.instances[:_GLANCE_ROWS], []
    distinct = (np.diff(np.sort(head, axis=0), axis=0) >= 1).all(axis=0)
    for place in np.flatnonzero(distinct & (head == np.floor(head)).all(axis=0))[:100]:
        column = bags.instances[:, place]
        order = np.argsort(bags.instance_info.get("row", np.zeros(len(column))), kind="stable")
        if (np.diff(column[order]) >= 1).all() or (np.diff(np.sort(column)) == 1).all():
            found.append(int(place))
    return found


def _bag_names(bags: Bags) -> list[int]:
    """The columns with a category, or the next whole number, for each bag."""
    if not _ENOUGH_ROWS <= len(bags) < bags.n_instances:
        return []
    starts, found = bags.offsets[:-1], []
    firsts, lasts = (bags.instances[rows[:_GLANCE_ROWS]] for rows in (starts, bags.offsets[1:] - 1))
    distinct = (np.diff(np.sort(firsts, axis=0), axis=0) >= 1).all(axis=0)
    for place in np.flatnonzero(distinct & (firsts == lasts).all(axis=0))[:100]:
        values = bags.instances[starts, place]
        counts = (np.diff(np.sort(values)) == 1).all() and values.min() in (0, 1)
        is_id = np.array_equal(np.char.mod("%.15g", values), bags.ids.astype(str))
        if (counts or is_id) and (bags.instances[:, place] == np.repeat(values, bags.sizes)).all():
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
