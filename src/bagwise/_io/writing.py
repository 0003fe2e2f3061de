"""Writing bags and results as tables."""

import gzip
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise._bags import cells
from bagwise._bags.bags import Bags, as_bags
from bagwise._bags.cells import Column
from bagwise._bags.matrices import dense
from bagwise._bags.names import feature_names, tidy_name
from bagwise._support.checks import first_few
from bagwise._support.files import PathLike, atomic_path
from bagwise._support.messages import note, progress
from bagwise._support.typing import Array

# Reading takes one apostrophe away, so a cell that has its own before the sign gets one more.
_FORMULA = r"^'*[-=+@]"
_NUMBER = cells.number_pattern(".", grouped=False)
_BLOCK_CELLS = 1 << 22


def write(bags: Any, y: Any, path: PathLike) -> None:
    """Write bags and their labels, whole or not at all, in the format that the suffix names.

    A table has a row per instance and the columns ``bag`` and ``label`` (or ``label_1``,
    ``label_2``, ...), so ``read(path, label="label")`` gives the bags back.

    Parameters
    ----------
    bags : Bags, list of 2-D arrays or 3-D array
    y : array of shape (n_bags,) or (n_bags, n_labels), or None
    path : path
        Ends in ``.csv``, ``.tsv`` (either may add ``.gz``), ``.parquet`` or ``.arff``.
    """
    bags, y = as_bags(bags), None if y is None else np.asarray(y)
    suffix = re.search(r"\.([ct]sv(\.gz)?|parquet|arff)$", Path(path).name.lower())
    if suffix is None:
        raise ValueError(f"Cannot write {path}: end its name in .csv, .tsv, .parquet or .arff.")
    _check(bags, y)
    if suffix[1] == "arff":
        from bagwise._io.formats.arff_writing import write_arff

        write_arff(bags, y, path)
        return
    if bags.global_features is not None:
        note("A table has no place for global_features, so they are not written.")
    with atomic_path(path) as scratch:
        if suffix[1] == "parquet":
            _write_parquet(_blocks(bags, y), scratch)
            return
        opener: Any = gzip.open if suffix[2] else open
        with opener(scratch, "wt", encoding="utf-8", newline="") as stream:
            for count, block in enumerate(_blocks(bags, y)):
                write_csv(block, stream, count == 0, "\t" if "tsv" in suffix[1] else ",")


def _check(bags: Bags, y: Array | None) -> None:
    if len(bags) == 0:
        raise ValueError("There are no bags to write: give at least one.")
    if y is not None and (y.ndim not in (1, 2) or len(y) != len(bags)):
        raise ValueError(f"y has shape {y.shape}: give a label for each of {len(bags):,} bags.")
    ids, counts = np.unique(np.strings.strip(bags.ids.astype(str)), return_counts=True)
    if (bad := (counts > 1) | (ids == "")).any():
        raise ValueError(
            f"The ids {first_few(ids[bad])} are blank or repeated, so their bags could not be read "
            "back: give each bag its own id."
        )


def _write_parquet(blocks: Iterator[Any], path: Path) -> None:
    from pyarrow import parquet

    first = next(blocks)
    with path.open("wb") as stream, parquet.ParquetWriter(stream, first.schema) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(block)


def _blocks(bags: Bags, y: Array | None) -> Iterator[Any]:
    """The bags as Arrow tables of whole bags, so that sparse and lazy ones need little memory."""
    per_bag = _bag_columns(bags, y)
    features = feature_names(bags)
    block_of_bag = bags.offsets[:-1] // max(1, _BLOCK_CELLS // bags.n_features)
    edges = [0, *(np.flatnonzero(np.diff(block_of_bag)) + 1), len(bags)]
    for start, stop in pairwise(edges):
        block = bags[start:stop]
        owners = np.repeat(np.arange(start, stop), block.sizes)
        columns = [(name, column.take(owners)) for name, column in per_bag]
        if (truth := block.instance_info.get("label")) is not None:
            columns.append(("instance_label", _labels(truth)))
        matrix = np.asfortranarray(dense(block._loaded().instances))
        columns += [(name, _feature(bags, name, matrix[:, i])) for i, name in enumerate(features)]
        names = [name for name, _ in columns]
        if start == 0:
            _check_names(names)
        yield pa.table([column for _, column in columns], names=names)
        progress("Writing", int(stop), len(bags))


def _bag_columns(bags: Bags, y: Array | None) -> list[tuple[str, Column]]:
    columns = [("bag", _labels(bags.ids))]
    if y is not None and y.ndim == 1:
        columns.append(("label", _labels(y)))
    elif y is not None:
        columns += [(f"label_{place}", _labels(labels)) for place, labels in enumerate(y.T, 1)]
    if "group" in bags.bag_info:
        columns.append(("bag_group", _labels(bags.bag_info["group"])))
    for place, values in enumerate(() if bags.bag_features is None else bags.bag_features.T):
        name = bags.bag_feature_names[place] if bags.bag_feature_names else f"global_{place + 1}"
        columns.append((name, _feature(bags, name, values)))
    return columns


def _check_names(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(map(tidy_name, names)).items() if count > 1]:
        raise ValueError(
            f"The table would have more than one column named {first_few(repeated)}: rename the "
            "feature."
        )


def _labels(values: Array) -> Column:
    if values.dtype.kind in "biuf":
        return pa.array(values, from_pandas=True)
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _feature(bags: Bags, name: str, values: Array) -> Column:
    if (levels := (bags.categories or {}).get(name)) is None:
        return pa.array(values, from_pandas=True)
    codes = pa.array(np.nan_to_num(values).astype(np.int32), mask=np.isnan(values))
    return pa.DictionaryArray.from_arrays(codes, pa.array(levels, pa.string()))


def safe_cell(text: str) -> str:
    """`text` with a leading apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text) else text


def write_csv(table: Any, stream: IO[str], header: bool = True, delimiter: str = ",") -> None:
    """Write an Arrow table as CSV in which no cell is a formula; null and NaN are blank."""
    if header:
        names = _quoted(pa.array(table.column_names, pa.string()), delimiter)
        stream.write(delimiter.join(names.to_pylist()) + "\n")
    for batch in table.to_batches(max(1, _BLOCK_CELLS // max(table.num_columns, 1))):
        columns = [_csv_cells(column, delimiter).fill_null("") for column in batch.columns]
        lines = pc.binary_join_element_wise(*columns, delimiter)
        stream.writelines(f"{line}\n" for line in lines.to_pylist())


def _csv_cells(column: Column, delimiter: str) -> Column:
    if pa.types.is_floating(column.type):
        # The digits of the float64 value, since that is the type in which text is read.
        wide = column.cast(pa.float64())
        return cells.blank_where(wide, pc.is_nan(wide)).cast(pa.string())
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    if cells.is_text(column) or pa.types.is_dictionary(column.type):
        return _quoted(column.cast(pa.string()), delimiter)
    values = [None if value is None else str(value) for value in column.to_pylist()]
    return _quoted(pa.array(values, pa.string()), delimiter)


def _quoted(text: Column, delimiter: str) -> Column:
    if cells.matches(text, _FORMULA).any():
        text = pa.array([cell and safe_cell(cell) for cell in text.to_pylist()], pa.string())
    # A spreadsheet may split at any of these, and a reader may take the rest for quotes or remarks.
    risky = pc.match_substring_regex(text, f"""[,;\t{delimiter}"\r\n]|^#|.'|^'($|[^-=+@])""")
    inside = pc.replace_substring(text, '"', '""')
    return pc.if_else(risky, pc.binary_join_element_wise('"', inside, '"', ""), text)
