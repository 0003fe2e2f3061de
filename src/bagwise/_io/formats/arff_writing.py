"""Bags as Weka's relational ARFF."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bagwise._bags.bags import Bags
from bagwise._bags.names import feature_names, fold_name
from bagwise._io.formats.attributes import quote
from bagwise._support.files import PathLike, atomic_path
from bagwise._support.messages import note
from bagwise._support.typing import Array, Matrix

Levels = Sequence[str] | None


def write_arff(bags: Bags, y: Array | None, path: PathLike) -> None:
    """Write a line per bag: its id, its bag features, its instances and its labels."""
    ids = [quote(str(bag_id)) for bag_id in bags.ids]
    if len(set(ids)) < len(ids):
        raise ValueError("Several bags have the same id, which ARFF cannot hold: make them differ.")
    if bags.global_features is not None:
        note("ARFF has no place for global_features, so they are not written.")
    extra = np.empty((len(bags), 0)) if bags.bag_features is None else bags.bag_features
    names = feature_names(bags)
    extra_names = bags.bag_feature_names or [f"global{i + 1}" for i in range(extra.shape[1])]
    levels, extra_levels = (
        [(bags.categories or {}).get(n) for n in ns] for ns in (names, extra_names)
    )
    labels = [] if y is None else [_label_column(c) for c in np.reshape(y, (len(bags), -1)).T]
    label_names = ["class"] if len(labels) == 1 else [f"label{i + 1}" for i in range(len(labels))]
    taken = {fold_name(name) for name in (*names, *extra_names)}
    id_name, bag_name, *label_names = (_unused(n, taken) for n in ("bag_id", "bag", *label_names))
    header = [
        "@relation bags",
        f"@attribute {id_name} {{{','.join(ids)}}}",
        *map(_declaration, extra_names, extra_levels),
        f"@attribute {bag_name} relational",
        *(f"  {line}" for line in map(_declaration, names, levels)),
        f"@end {bag_name}",
        *map(_declaration, label_names, (classes for classes, _ in labels)),
        "@data",
    ]
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in header)
        for bag, matrix in enumerate(bags):
            shared = map(_cell, extra[bag].tolist(), extra_levels)
            instances = quote("\n".join(_rows(matrix, levels)))
            cells = (ids[bag], *shared, instances, *(column[bag] for _, column in labels))
            file.write(",".join(cells) + "\n")


def _rows(matrix: Matrix, levels: Sequence[Levels]) -> Iterator[str]:
    if not sparse.issparse(matrix):
        yield from (",".join(map(_cell, row, levels)) for row in matrix.tolist())
        return
    for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
        pairs = zip(matrix.indices[start:stop], matrix.data[start:stop].tolist(), strict=True)
        yield "{" + ",".join(f"{i} {_cell(value, levels[i])}" for i, value in pairs) + "}"


def _cell(value: float, levels: Levels) -> str:
    if value != value:
        return "?"
    return repr(value).removesuffix(".0") if levels is None else quote(levels[int(value)])


def _label_column(labels: Any) -> tuple[Levels, list[str]]:
    """The classes, or None for a numeric target, and each bag's cell."""
    if labels.dtype.kind == "f" and not np.isin(labels, [-1, 0, 1]).all():
        return None, [_cell(value, None) for value in labels.tolist()]
    words = [str(x) for x in (labels.astype(int) if labels.dtype.kind == "f" else labels)]
    return sorted(set(words)), [quote(word) for word in words]


def _declaration(name: str, levels: Levels) -> str:
    kind = "numeric" if levels is None else f"{{{','.join(map(quote, levels))}}}"
    return f"@attribute {quote(name)} {kind}"


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if fold_name(name) in taken else name
