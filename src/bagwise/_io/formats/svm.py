"""Andrews's sparse text format: ``instance:bag:label index:value ...``."""

import re
from array import array
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from bagwise._io.dataset import DataOptions, Dataset
from bagwise._io.formats.assembly import bags_by_key
from bagwise._io.formats.text import MAX_SPARSE_COLUMNS, naming, read_lines

# A time such as 10:30:15 at the start of a table's row must not pass for an instance.
SVM_START = re.compile(r"[^\s:,;]+:[^\s:,;]+:([-+\d.]+\s+\d+:[-+\d.eE]+(\s|$)|([-+]?1|0)\s*$)")


def read_svm(path: Path, options: DataOptions, predicting: bool) -> Dataset:
    """Sparse bags. At prediction they are as wide as in training, whichever indices occur."""
    heads, starts, indices, values = [], [0], array("q"), array("d")
    with naming(path):
        for number, line in read_lines(path, options, "#"):
            try:
                head, *entries = line.partition("#")[0].split()
                name, bag, label = head.split(":")
                heads.append((number, name, bag, float(label)))
                pairs = [entry.split(":") for entry in entries]
                row = {int(index): float(value) for index, value in pairs}
                indices.extend(row)
            except (ValueError, OverflowError) as error:
                raise ValueError(
                    f"line {number} must be instance:bag:label followed by index:value pairs"
                ) from error
            if len(row) < len(pairs) or not all(1 <= i <= MAX_SPARSE_COLUMNS for i in row):
                raise ValueError(
                    f"line {number} must give each index once, from 1 to {MAX_SPARSE_COLUMNS:,}"
                )
            values.extend(row.values())
            starts.append(len(values))
        numbers, names, keys, labels = (np.array(column) for column in zip(*heads, strict=True))
        width = max(indices, default=1)
        matrix = sparse.csr_matrix((values, np.asarray(indices) - 1, starts), (len(keys), width))
        if predicting and options.n_columns:
            matrix.resize(len(keys), min(options.n_columns, MAX_SPARSE_COLUMNS))
        bags, y = bags_by_key(matrix, keys, labels, {"row": numbers, "name": names})
    stored = replace(options, n_columns=bags.n_features)
    return Dataset(bags, y, "sparse instance:bag:label text", options=stored)
