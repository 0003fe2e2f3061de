"""A Parquet data set as lazy bags, whose rows may lie anywhere in its files.

Opening reads the columns that are not features, and keeps one entry for each run of rows in which
they stay the same. The index is therefore small when a bag's rows lie together.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise._bags.lazy import LazyBags, Store
from bagwise._bags.matrices import expand_ranges, offsets_of
from bagwise._bags.names import match_names, option, unknown_column
from bagwise._bags.raw_table import Table, typed_table
from bagwise._io.dataset import DataOptions, Dataset
from bagwise._io.formats.assembly import outline, role_columns
from bagwise._io.stores.arrays import blaming
from bagwise._io.stores.columns import split_columns
from bagwise._io.stores.row_groups import (
    Column,
    RowGroup,
    RowReader,
    as_text,
    batches,
    footer,
    is_list,
)
from bagwise._support.checks import first_few
from bagwise._support.messages import progress
from bagwise._support.typing import Array

_MAX_LEVELS = 1000
_STEM = "(file)"


class ParquetStore(Store):
    """Bag ``i`` is the runs ``offsets[i]`` to ``offsets[i + 1]``, each a start and a length."""

    def __init__(
        self,
        features: RowReader,
        coordinates: RowReader,
        runs: tuple[Array, Array, Array],
        run_labels: Array | None,
    ) -> None:
        self._features, self._coordinates, self._run_labels = features, coordinates, run_labels
        self._offsets, self._starts, self._lengths = runs
        self.sizes = np.add.reduceat(self._lengths, self._offsets[:-1])
        self.n_features, self.dtype = features.width, features.dtype

    def read(self, bags: Array) -> Array:
        return self._features.read(self._rows(bags))

    def read_rows(self, bag: int, rows: Array) -> Array:
        return self._features.read(self._rows(np.array([bag]))[rows])

    def info(self, bags: Array) -> dict[str, Array]:
        rows, runs = self._rows(bags), self._runs(bags)
        info = {"row": rows + 1}
        if self._coordinates.width:
            info |= dict(zip("xy", self._coordinates.read(rows).T, strict=True))
        if self._run_labels is not None:
            info["label"] = np.repeat(self._run_labels[runs], self._lengths[runs])
        return info

    def _runs(self, bags: Array) -> Array:
        return expand_ranges(self._offsets[bags], self._offsets[bags + 1] - self._offsets[bags])

    def _rows(self, bags: Array) -> Array:
        runs = self._runs(bags)
        return expand_ranges(self._starts[runs], self._lengths[runs])


def read_parquet_set(
    folder: Path, paths: Sequence[Path], options: DataOptions, predicting: bool
) -> Dataset:
    """Open the Parquet files of a folder. Without a bag column, each file is a bag."""
    groups, types = _survey(paths)
    parts = {str(path): _partition(folder, path) for path in paths}
    names = [*types, *(name for name in parts[groups[0].path] if name not in types)]
    reading = _with_bag(options, names, predicting)
    apart = list(dict.fromkeys(match_names(role_columns(reading), names).values()))
    notes = _empty_files(paths, groups, options) if reading.bag == (_STEM,) else []
    needed = reading.bag if predicting or options.labels is not None else role_columns(reading)
    if unknown := [name for name in needed if not match_names([name], names)]:
        raise unknown_column(unknown[0], list(types), folder.name)
    table = _runs_table(groups, apart, types, parts, folder)
    dataset, order = outline(replace(table, missing=options.missing), reading, predicting)

    rest = [name for name in types if name not in apart]
    # A model's features are found by name later; a vector's entries are not columns here.
    chosen, located, said = split_columns(
        rest, replace(options, features=()), folder.name, predicting
    )
    columns = [_column(name, types[name], groups, options) for name in chosen]
    usable = [column for column in columns if column is not None]
    if dropped := [name for name, column in zip(chosen, columns, strict=True) if column is None]:
        said.append(f"Left out, as they hold neither numbers nor categories: {first_few(dropped)}.")
    if not usable:
        raise ValueError(f"No column of {folder.name} is left to learn from: add a feature.")

    outer, starts = dataset.bags, table.rows - 1
    lengths = np.diff(starts, append=sum(group.n_rows for group in groups))
    store = ParquetStore(
        RowReader(groups, usable, _float_type(usable, types)),
        RowReader(groups, [Column(name) for name in located], np.float64),
        (outer.offsets, starts[order], lengths[order]),
        outer.instance_info.get("label"),
    )
    levels = {column.name: column.levels for column in usable if column.levels is not None}
    bags = LazyBags(
        store,
        ids=outer.ids,
        feature_names=_feature_names(usable, types),
        bag_features=outer.bag_features,
        bag_feature_names=outer.bag_feature_names,
        categories={**(outer.categories or {}), **levels},
        bag_info=outer.bag_info,
    )
    roles = dict.fromkeys(names, "ignored") | {column.name: "feature" for column in usable}
    return replace(
        dataset,
        bags=bags,
        roles=roles | {name: role for name, role in dataset.roles.items() if name != _STEM},
        options=replace(
            dataset.options,
            bag=options.bag if reading.bag == (_STEM,) else dataset.options.bag,
            categorical=tuple(dict.fromkeys((*dataset.options.categorical, *levels))),
        ),
        notes=(*notes, *dataset.notes, *(() if predicting else said)),
    )


def _survey(paths: Sequence[Path]) -> tuple[list[RowGroup], dict[str, list[Any]]]:
    """The row groups that have rows, and the types that each column has in any file."""
    groups, types = [], dict[str, list[Any]]()
    for done, path in enumerate(paths, 1):
        progress("Opening files", done, len(paths))
        with blaming(path):
            metadata = footer(str(path))
            if metadata.num_rows == 0:
                continue
            schema = metadata.schema.to_arrow_schema()
            if len(set(schema.names)) < len(schema):
                raise ValueError("two of its columns have the same name")
            if types and (odd := set(schema.names) ^ set(types)):
                raise ValueError(f"it differs from other files in {first_few(sorted(odd))}")
            for field in schema:
                if field.type not in types.setdefault(field.name, []):
                    types[field.name].append(field.type)
            sizes = (metadata.row_group(i).num_rows for i in range(metadata.num_row_groups))
            groups += [RowGroup(str(path), i, size) for i, size in enumerate(sizes) if size]
    if not groups:
        raise ValueError(f"Every file in {paths[0].parent} is empty: give a folder with instances.")
    return groups, types


def _partition(folder: Path, path: Path) -> dict[str, str]:
    """The columns that a file's place gives it: ``name=value`` folders, and its stem."""
    pairs = (part.partition("=") for part in path.relative_to(folder).parts[:-1])
    return {unquote(name): unquote(value) for name, _, value in pairs} | {_STEM: path.stem}


def _with_bag(options: DataOptions, names: Sequence[str], predicting: bool) -> DataOptions:
    if match_names(options.bag, names):
        return options
    if usual := () if options.bag else tuple(match_names(("bag", "bag_id"), names).values())[:1]:
        return replace(options, bag=usual)
    by_file = not options.bag or options.labels is not None or predicting
    return replace(options, bag=(_STEM,)) if by_file else options


def _empty_files(paths: Sequence[Path], groups: list[RowGroup], options: DataOptions) -> list[str]:
    """Where each file is a bag, the notes that say so; an empty file is then an empty bag."""
    filled = {group.path for group in groups}
    empty = [path.name for path in paths if str(path) not in filled]
    if len({path.stem for path in paths}) < len(paths):
        raise ValueError(f"Say which column names each row's bag: give {option('bag', 'COLUMN')}.")
    if empty and not options.skip_empty:
        raise ValueError(
            f"There are no instances in {first_few(empty)}: remove such files, or skip them with "
            f"{option('skip_empty')}."
        )
    notes = [f"Each file is read as one bag; {option('bag', 'COLUMN')} groups rows by a column."]
    return notes + [f"The empty files {first_few(empty)} are skipped."] * bool(empty)


def _runs_table(
    groups: list[RowGroup],
    names: list[str],
    types: dict[str, list[Any]],
    parts: dict[str, dict[str, str]],
    folder: Path,
) -> Table:
    """The first row of each run of rows that agree in these columns."""
    stored = [Column(name) for name in names if name in types]
    pieces, starts = [], []
    for group, first in zip(groups, offsets_of([group.n_rows for group in groups]), strict=False):
        with blaming(group.path):
            for batch in batches(group, stored) if stored else [None]:
                columns = {c.name: _decoded(batch.column(c.name)) for c in stored}  # type: ignore[union-attr]
                heads = _run_starts(list(columns.values()))
                piece = {name: column.take(heads) for name, column in columns.items()}
                for name in (name for name in names if name not in types):
                    piece[name] = pa.repeat(pa.scalar(parts[group.path][name]), len(heads))
                pieces.append(pa.table(piece))
                starts.append(first + heads)
                first += 0 if batch is None else len(batch)
    with blaming(folder):
        data = pa.concat_tables(pieces, promote_options="permissive").combine_chunks()
    table = typed_table(data.column_names, data.columns, folder.name, "Parquet data set", 1)
    return replace(table, rows=np.concatenate(starts) + 1)


def _decoded(column: pa.Array) -> pa.Array:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column


def _run_starts(columns: list[pa.Array]) -> Array:
    codes = [column.dictionary_encode("encode").indices.to_numpy() for column in columns]
    changed = np.any([np.diff(code) != 0 for code in codes], axis=0) if codes else np.zeros(0)
    return np.append(0, np.flatnonzero(changed) + 1)


def _column(
    name: str, types: list[Any], groups: list[RowGroup], options: DataOptions
) -> Column | None:
    """How to read a feature, or None for names, dates and whatever else is not one."""
    if all(is_list(kind) and _is_number(kind.value_type) for kind in types):
        with blaming(groups[0].path):
            first = next(batches(groups[0], [Column(name, 1 << 20)])).column(0)[0]
            return Column(name, len(first)) if len(first) else None
    if (
        all(map(_is_number, types))
        and name not in match_names(options.categorical, [name]).values()
    ):
        return Column(name)
    if any(pa.types.is_nested(kind) or pa.types.is_temporal(kind) for kind in types):
        return None
    if len({_is_number(kind) for kind in types if kind != pa.null()}) > 1:
        raise ValueError(
            f"Column {name!r} holds numbers in some files and text in others: mend it."
        )
    levels: set[str] = set()
    for group in groups:
        with blaming(group.path):
            for batch in batches(group, [Column(name)]):
                levels.update(pc.unique(as_text(batch.column(0))).drop_null().to_pylist())
                if len(levels) > _MAX_LEVELS:
                    return None
    n_rows = sum(group.n_rows for group in groups)
    names_rows = len(levels) > max(10, 0.9 * n_rows) and name not in options.categorical
    return None if names_rows else Column(name, levels=tuple(sorted(levels)))


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return kind == pa.null() or any(test(kind) for test in tests)


def _float_type(columns: list[Column], types: dict[str, list[Any]]) -> Any:
    """The narrowest float that holds every value exactly."""
    kinds = {
        kind.value_type if is_list(kind) else kind
        for column in columns
        for kind in (types[column.name] if column.levels is None else ())
    }
    exact = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean)
    dtypes = [k.to_pandas_dtype() if any(test(k) for test in exact) else float for k in kinds]
    return np.result_type(np.float16, *dtypes)


def _feature_names(columns: list[Column], types: dict[str, list[Any]]) -> list[str]:
    """A vector's entries are named as they are in a single Parquet file."""
    return [
        f"{column.name}_{place}" if is_list(types[column.name][0]) else column.name
        for column in columns
        for place in range(column.width)
    ]
