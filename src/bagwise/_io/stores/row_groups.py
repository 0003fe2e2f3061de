"""Rows of a Parquet data set as a matrix, with only one batch of a row group decoded at a time."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bagwise._io.stores.arrays import blaming
from bagwise._support.typing import Array

BATCH_VALUES = 1 << 22
# Decoding a column of lists takes some 25 bytes for each number, whatever its type.
_COLUMN_VALUES = 1 << 18
_BUFFER_BYTES = 1 << 14
_IDLE_CURSORS = 3


@dataclass(frozen=True)
class RowGroup:
    """A row group, and what its file must still look like."""

    path: str
    number: int
    n_rows: int


@dataclass(frozen=True)
class Column:
    """A column of numbers, of text with these `levels`, or of lists of `width` numbers."""

    name: str
    width: int = 1
    levels: tuple[str, ...] | None = None


class _Cursor:
    """A place in a row group. Parquet cannot seek to a row, so a cursor only moves forward."""

    def __init__(self, group: RowGroup, columns: Sequence[Column]) -> None:
        self.group, self.start, self.stop = group, 0, 0
        self._batches = batches(group, columns)

    def fill(self, out: Array, places: Array, rows: Array, columns: Sequence[Column]) -> None:
        """Set ``out[places]`` to these rows, which rise."""
        done = 0
        while done < len(rows):
            while self.stop <= rows[done]:
                self._batch, self._matrix = next(self._batches), None
                self.start, self.stop = self.stop, self.stop + len(self._batch)
            if self._matrix is None:
                self._matrix = to_matrix(self._batch, columns, out.dtype)
            end = int(np.searchsorted(rows, self.stop))
            out[_sliced(places[done:end])] = self._matrix[_sliced(rows[done:end] - self.start)]
            done = end


class RowReader:
    """Reads any rows of some columns.

    A pass asks for rows in rising order, so a cursor that has stopped part-way through a large
    row group is kept for the next request. Starting afresh each time would take quadratic time.
    """

    def __init__(self, groups: Sequence[RowGroup], columns: Sequence[Column], dtype: Any) -> None:
        self.groups, self.columns, self.dtype = tuple(groups), tuple(columns), np.dtype(dtype)
        self.width = sum(column.width for column in columns)
        self._starts = np.cumsum([0, *(group.n_rows for group in groups)])
        self._idle: deque[_Cursor] = deque(maxlen=_IDLE_CURSORS)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return RowReader, (self.groups, self.columns, self.dtype)

    def read(self, rows: Array) -> Array:
        """The rows with these numbers, counted through all row groups, in this order."""
        out = np.empty((len(rows), self.width), self.dtype)
        order = np.argsort(rows, kind="stable")
        cuts = np.searchsorted(rows[order], self._starts)
        for number in np.flatnonzero(np.diff(cuts)):
            group, places = self.groups[number], order[cuts[number] : cuts[number + 1]]
            within = rows[places] - self._starts[number]
            with blaming(group.path):
                cursor = self._cursor(group, within[0])
                cursor.fill(out, places, within, self.columns)
            if within[-1] + 1 < group.n_rows:
                with self._lock:
                    self._idle.append(cursor)
        return out

    def _cursor(self, group: RowGroup, row: int) -> _Cursor:
        with self._lock:
            behind = [c for c in self._idle if c.group == group and c.start <= row]
            if behind:
                self._idle.remove(nearest := max(behind, key=lambda cursor: cursor.start))
                return nearest
        return _Cursor(group, self.columns)


def batches(group: RowGroup, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    """These columns of a row group, a few megabytes at a time."""
    metadata = footer(group.path)
    if metadata.row_group(group.number).num_rows != group.n_rows:
        raise ValueError("it changed after the folder was opened")
    widths = [max(1, column.width) for column in columns] or [1]
    size = max(1, min(1 << 16, BATCH_VALUES // sum(widths), _COLUMN_VALUES // max(widths)))
    names = [column.name for column in columns]
    with pq.ParquetFile(
        group.path, metadata=metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False
    ) as file:
        yield from file.iter_batches(size, [group.number], names, use_threads=False)


def footer(path: str) -> pq.FileMetaData:
    """A file's metadata, which is large for a wide table, so only the last few are kept."""
    status = Path(path).stat()
    return _footer(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=4)
def _footer(path: str, size: int, changed: int) -> pq.FileMetaData:
    return pq.read_metadata(path)


def to_matrix(batch: pa.RecordBatch, columns: Sequence[Column], dtype: Any) -> Array:
    """The columns side by side, with NaN for a blank and a level's position for text."""
    parts = [_numbers(batch.column(column.name), column) for column in columns]
    if any(part.ndim == 2 for part in parts):
        whole = parts[0] if len(parts) == 1 else np.column_stack(parts)
        return whole.astype(dtype, copy=False)
    return np.stack(parts, dtype=dtype, casting="unsafe").T


def _numbers(values: pa.Array, column: Column) -> Array:
    if column.levels is not None:
        values = pc.index_in(as_text(values), pa.array(column.levels, pa.string()))
    elif is_list(values.type):
        if values.null_count or (pc.list_value_length(values).to_numpy() != column.width).any():
            raise ValueError(f"not every list in {column.name!r} has {column.width:,} numbers")
        return _numbers(values.flatten(), column).reshape(len(values), column.width)
    elif not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        values = values.cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


def as_text(values: pa.Array) -> pa.Array:
    """Trimmed strings, null where blank."""
    text = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), None, text)


def is_list(kind: pa.DataType) -> bool:
    """Whether a column of this type holds a vector in each row."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _sliced(indices: Array) -> Array | slice:
    """A slice for consecutive `indices`, which NumPy copies through without a temporary."""
    consecutive = (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if consecutive else indices
