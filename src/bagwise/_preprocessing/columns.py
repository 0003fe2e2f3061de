"""From the columns that a user brings to the ones that a model was fitted on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from bagwise._bags.bags import Bags, name_bag
from bagwise._bags.matrices import stored_values
from bagwise._compute.passes import map_blocks
from bagwise._kernels.columns import all_finite
from bagwise._support.checks import first_few
from bagwise._support.saveable import expect_array, expect_indices, saveable
from bagwise._support.typing import Array, Matrix

# Rarer levels of a categorical column are treated like ones never seen.
MAX_LEVELS = 100

Names = tuple[str, ...] | None
Categories = Mapping[str, Sequence[str]] | None
Recoding = dict[float, int]


@saveable("columns")
@dataclass(frozen=True)
class Columns:
    """The columns of one matrix as `fit` saw them, and how to make them plain numbers.

    Numeric columns come first, with `fill` in blank cells; then a 0/1 mark for each `flagged`
    column, which had blanks in training; then a 0/1 column for each kept level of a category.
    With `fill` None, blanks stay NaN.
    """

    width: int
    names: Names
    levels: dict[str, tuple[str, ...]]
    fill: Array | None
    flagged: Array

    def __post_init__(self) -> None:
        if self.names is not None and len(self.names) != self.width:
            raise ValueError("the number of feature names differs from the width")
        if not set(self.levels) <= set(self.names if self.levels and self.names else ()):
            raise ValueError("a categorical column is not among the features")
        if self.fill is not None:
            expect_array(self.fill, "fill", "f", self.width)
        expect_indices(self.flagged, "flagged", self.width)

    @classmethod
    def fit(cls, bags: Bags, impute: bool) -> "Columns":
        """Learn levels and fill values; a pass is needed only if there are any to learn."""
        names, declared = bags.feature_names, bags.categories or {}
        coded = {i: name for i, name in enumerate(names or ()) if declared and name in declared}
        if not impute and not coded:
            return cls(bags.n_features, names, {}, None, np.zeros(0, np.int64))
        tally = partial(_tally, n_levels={i: len(declared[name]) for i, name in coded.items()})
        sums, blanks, *counts = reduce(_add_each, map_blocks(tally, bags))
        levels = {
            name: _commonest(declared[name], count)
            for name, count in zip(coded.values(), counts, strict=True)
        }
        blanks[list(coded)] = 0
        fill = sums / np.maximum(bags.n_instances - blanks, 1) if impute else None
        fill = None if fill is None else np.where(np.isfinite(fill), fill, 0.0)
        return cls(bags.n_features, names, levels, fill, np.flatnonzero(blanks * impute))

    @cached_property
    def names_out(self) -> Names:
        """The names of the encoded columns, if the columns have names."""
        if self.names is None or not (self.levels or len(self.flagged)):
            return self.names
        return (
            *(name for name in self.names if name not in self.levels),
            *(f"{self.names[column]} is blank" for column in self.flagged),
            *(f"{name}={level}" for name, levels in self.levels.items() for level in levels),
        )

    def locate(self, width: int, names: Names, bag: str, what: str) -> Array | None:
        """Where our columns are among the given ones, or None if they are in place."""
        if self.names is None or names is None or names == self.names:
            if width != self.width:
                raise ValueError(
                    f"X has {width} {what}, but bagwise is expecting {self.width} {what} as input: "
                    f"give {bag} and the others the columns that the model was fitted on."
                )
            return None
        places = {name.strip().casefold(): place for place, name in enumerate(names)}
        exact = {name: place for place, name in enumerate(names)}
        own = set(self.names)
        found = [exact.get(name, places.get(name.strip().casefold(), -1)) for name in self.names]
        missing = [
            name
            for name, place in zip(self.names, found, strict=True)
            if place < 0 or (names[place] != name and names[place] in own)
        ]
        if missing:
            raise ValueError(f"The data lacks {first_few(missing)}, which the model needs: add it.")
        return np.array(found)

    def recodings(self, places: Array | None, names: Names, declared: Categories) -> list[Recoding]:
        """For each categorical column, which of our levels each of the data's values means."""
        if self.names is None and set(declared or ()) & set(names or ()):
            raise ValueError("The model was fitted on numbers alone: leave out the text columns.")
        tables = []
        for column, name in enumerate((self.names or ()) if declared or self.levels else ()):
            place = column if places is None else places[column]
            theirs = (declared or {}).get(names[place]) if names else None
            if name in self.levels:
                tables.append(_recoding(self.levels[name], theirs, named=names is not None))
            elif theirs:
                raise ValueError(
                    f"Column {name!r} held numbers when the model was fitted and now holds text "
                    f"such as {theirs[0]!r}: correct it."
                )
        return tables

    def encode(self, places: Array | None, recodings: list[Recoding], matrix: Matrix) -> Matrix:
        """`matrix` as plain numbers; not copied if it already is."""
        matrix = matrix if places is None else matrix[:, places]
        plain = not self.levels and not len(self.flagged)
        if plain and (self.fill is None or all_finite(stored_values(matrix))):
            return matrix
        if sparse.issparse(matrix) and not self.levels:
            return self._fill_sparse(matrix)
        matrix = matrix.toarray() if sparse.issparse(matrix) else matrix
        coded = [(self.names or ()).index(name) for name in self.levels]
        filled = matrix
        if self.fill is not None:
            filled = np.where(np.isnan(matrix), self.fill.astype(matrix.dtype), matrix)
        parts = [np.delete(filled, coded, axis=1), np.isnan(matrix[:, self.flagged])]
        for column, table, levels in zip(coded, recodings, self.levels.values(), strict=True):
            parts.append(_one_hot(matrix[:, column], table, len(levels)))
        return np.hstack(parts, dtype=matrix.dtype)

    def _fill_sparse(self, matrix: Matrix) -> Matrix:
        assert self.fill is not None
        filled, marks = matrix.copy(), matrix[:, self.flagged]
        blank = np.isnan(filled.data)
        filled.data[blank] = self.fill[filled.indices[blank]]
        marks.data = np.isnan(marks.data).astype(matrix.dtype)
        marks.eliminate_zeros()
        return sparse.hstack([filled, marks], format="csr")


@saveable("schema")
@dataclass(frozen=True)
class Schema:
    """Everything about its input that a fitted model must find again."""

    features: Columns
    bag_features: Columns | None
    has_global_features: bool

    @classmethod
    def fit(cls, bags: Bags, impute: bool) -> "Schema":
        """Learn the columns of `bags`."""
        extra = None if bags.bag_features is None else Columns.fit(_bag_table(bags), impute)
        return cls(Columns.fit(bags, impute), extra, bags.global_features is not None)

    def apply(self, bags: Bags, impute_arrays: bool = False) -> Bags:
        """`bags` with our columns in our order, as plain numbers.

        NaN is a blank cell in a table. Elsewhere it stays, to be refused, unless `impute_arrays`.
        """
        if self.has_global_features and bags.global_features is None:
            raise ValueError("The model was fitted with global_features: give them here too.")
        extra, extra_names = None, None
        if self.bag_features is not None:
            if bags.bag_features is None:
                wanted = first_few(self.bag_features.names or ["bag_features"])
                raise ValueError(f"The model was fitted with {wanted} per bag: give that here too.")
            table = _encoded(self.bag_features, _bag_table(bags), impute_arrays, "bag features")
            extra, extra_names = table.instances, table.feature_names
        whole = bags.global_features if self.has_global_features else None
        encoded = _encoded(self.features, bags._with(global_features=whole), impute_arrays)
        return encoded._with(bag_features=extra, bag_feature_names=extra_names, categories=None)


def _encoded(columns: Columns, bags: Bags, impute_arrays: bool, what: str = "features") -> Bags:
    places = columns.locate(bags.n_features, bags.feature_names, name_bag(bags.ids[0]), what)
    recodings = columns.recodings(places, bags.feature_names, bags.categories)
    imputes = columns.fill is not None and (impute_arrays or bags.categories is not None)
    if places is None and not (imputes or columns.levels or len(columns.flagged)):
        return bags._with(feature_names=columns.names)
    return bags._mapped(partial(columns.encode, places, recodings), columns.names_out)


def _bag_table(bags: Bags) -> Bags:
    """The bag features as bags of one instance each."""
    return Bags(
        bags.bag_features,
        np.arange(len(bags) + 1),
        ids=bags.ids,
        feature_names=bags.bag_feature_names,
        categories=bags.categories,
    )


def _tally(block: Bags, n_levels: dict[int, int]) -> list[Array]:
    """Each column's sum and number of blanks, then the counts of each category's levels."""
    matrix, width = block.instances, block.n_features
    if sparse.issparse(matrix):
        blank = np.isnan(matrix.data)
        sums = np.bincount(matrix.indices[~blank], matrix.data[~blank], width).astype(np.float64)
        blanks = np.bincount(matrix.indices[blank], minlength=width)
    else:
        with np.errstate(invalid="ignore", over="ignore"):
            sums, blanks = matrix.sum(axis=0, dtype=np.float64), np.zeros(width, np.int64)
            if (gaps := np.flatnonzero(np.isnan(sums))).size:
                sums[gaps] = np.nansum(matrix[:, gaps], axis=0, dtype=np.float64)
                blanks[gaps] = np.isnan(matrix[:, gaps]).sum(axis=0)
    counts = []
    for column, count in n_levels.items():
        codes = matrix[:, [column]]
        codes = (codes.toarray() if sparse.issparse(codes) else codes).ravel()
        codes = codes[(codes >= 0) & (codes < count)]
        counts.append(np.bincount(codes.astype(np.int64), minlength=count))
    return [sums, blanks, *counts]


def _add_each(first: list[Array], second: list[Array]) -> list[Array]:
    return [a + b for a, b in zip(first, second, strict=True)]


def _commonest(levels: Sequence[str], counts: Array) -> tuple[str, ...]:
    seen = sorted((-count, level) for level, count in zip(levels, counts, strict=True) if count)
    return tuple(sorted(level for _, level in seen[:MAX_LEVELS]))


def _recoding(ours: Sequence[str], theirs: Sequence[str] | None, named: bool) -> Recoding:
    if theirs is None:
        # A column that happens to hold only digits was read as numbers. A bare array holds
        # positions among our levels, unless those are all numbers themselves.
        numbers = {}
        for place, level in enumerate(ours):
            with suppress(ValueError):
                numbers[float(level)] = place
        by_value = named or len(numbers) == len(ours)
        return numbers if by_value else {float(place): place for place in range(len(ours))}
    exact = {level: place for place, level in enumerate(ours)}
    # Readers merge the spellings of a word, and may keep another one in each file.
    folded = {level.casefold(): place for level, place in exact.items() if len(level) > 2}
    found = [exact.get(level, folded.get(level.casefold())) for level in theirs]
    return {float(code): place for code, place in enumerate(found) if place is not None}


def _one_hot(values: Array, recoding: Recoding, n_levels: int) -> Array:
    marks, values = np.zeros((len(values), n_levels), bool), np.ascontiguousarray(values)
    for value, place in recoding.items():
        marks[values == value, place] = True
    return marks
