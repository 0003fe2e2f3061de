"""One bag's array in a .npy, .h5 or .pt file.

Where the numbers lie in the file as they do in memory, they are read straight into their place in
the result. That makes no copy, lets threads read at once (h5py would hold a lock), and unlike a
memory map leaves nothing resident.
"""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from bagwise._support.checks import first_few, import_extra
from bagwise._support.typing import Array

_FEATURES = ("features", "feats")
_COORDINATES = "coords"


@dataclass(frozen=True)
class Extents:
    """Runs of rows stored as they are: ``rows[i]`` to ``rows[i + 1]`` start at ``places[i]``."""

    rows: Array
    places: Array


class ArrayFile:
    """A file that holds one bag.

    Attributes
    ----------
    path : Path
    shape, dtype : of the features
    has_coordinates : bool
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    has_coordinates = False

    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self, rows: Array | slice) -> Array:
        """These rows of the features, by the format's own library."""
        raise NotImplementedError

    def coordinates(self) -> Array:
        """A row of x and y for each instance."""
        raise NotImplementedError

    def extents(self) -> Extents | None:
        """Where the rows lie, if they can be read without the format's library."""
        return None

    def read_into(self, out: Array) -> None:
        """Fill `out` with all rows."""
        if (extents := self.extents()) is None:
            out[:] = self.load(slice(None))
        elif out.dtype == self.dtype:
            self._read_runs(extents, out)
        else:
            out[:] = self._read_runs(extents, np.empty(out.shape, self.dtype))

    def read_rows(self, rows: Array) -> Array:
        """Some rows, which rise strictly."""
        if (extents := self.extents()) is None:
            return self.load(rows)
        run = np.searchsorted(extents.rows, rows, side="right") - 1
        row_bytes = self.shape[1] * self.dtype.itemsize
        places = extents.places[run] + (rows - extents.rows[run]) * row_bytes
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        return self._read_runs(_merged(np.arange(len(rows) + 1), places, row_bytes), out)

    def _read_runs(self, extents: Extents, out: Array) -> Array:
        ends = (extents.rows * out.shape[1] * out.itemsize).tolist()
        target = out.reshape(-1).view(np.uint8).data
        with io.FileIO(self.path) as file:
            for place, start, stop in zip(extents.places.tolist(), ends, ends[1:], strict=False):
                file.seek(place)
                while start < stop:
                    if not (count := file.readinto(target[start:stop])):
                        raise ValueError("it is cut short")
                    start += count
        return out


class NumpyFile(ArrayFile):
    """A .npy file."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with path.open("rb") as file:
            first = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            self.shape, self._by_column, self.dtype = header(file)
            self._start = file.tell()
        needed = self._start + np.prod(self.shape, dtype=float) * self.dtype.itemsize
        if not self.dtype.hasobject and path.stat().st_size < needed:
            raise ValueError("it is cut short")

    def load(self, rows: Array | slice) -> Array:
        return np.load(self.path, allow_pickle=False)[rows]

    def extents(self) -> Extents | None:
        whole = Extents(np.array([0, self.shape[0]]), np.array([self._start]))
        return None if self._by_column else whole


class Hdf5File(ArrayFile):
    """An HDF5 file with the data sets ``features`` and perhaps ``coords``."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._h5py = import_extra("h5py", "files", "Reading .h5 files")
        self._extents: Extents | None = None
        with self._h5py.File(path, "r") as file:
            self._name = _features_key(file)
            features = file[self._name]
            self.shape, self.dtype = features.shape, features.dtype
            self.has_coordinates = _has_coordinates(file, self.shape)
            # Chunk addresses leave out a user block in some versions of HDF5.
            self._plain = (
                isinstance(file.get(self._name, getlink=True), self._h5py.HardLink)
                and file.userblock_size == 0
                and features.id.get_create_plist().get_nfilters() == 0
                and features.id.get_type() == self._h5py.h5t.py_create(self.dtype)
            )

    def load(self, rows: Array | slice) -> Array:
        with self._h5py.File(self.path, "r") as file:
            # HDF5 is slow to select many scattered rows.
            few = not isinstance(rows, slice) and len(rows) <= 256
            return file[self._name][rows] if few else file[self._name][:][rows]

    def coordinates(self) -> Array:
        with self._h5py.File(self.path, "r") as file:
            return file[_COORDINATES][:]

    def extents(self) -> Extents | None:
        if self._plain and self._extents is None:
            with self._h5py.File(self.path, "r") as file:
                self._extents = self._locate(file[self._name])
            self._plain = self._extents is not None
        return self._extents

    def _locate(self, features: Any) -> Extents | None:
        n_rows, width = self.shape
        if features.chunks is None:
            start = features.id.get_offset()
            return None if start is None else Extents(np.array([0, n_rows]), np.array([start]))
        if features.chunks[1] != width or not hasattr(features.id, "chunk_iter"):
            return None
        chunks: list[tuple[int, int]] = []
        features.id.chunk_iter(lambda c: chunks.append((c.chunk_offset[0], c.byte_offset)))
        rows, places = np.array(sorted(chunks), np.int64).reshape(-1, 2).T
        if not np.array_equal(rows, np.arange(0, n_rows, features.chunks[0])):
            return None
        return _merged(np.append(rows, n_rows), places, width * self.dtype.itemsize)


class TorchFile(ArrayFile):
    """A .pt file with a tensor, or a dictionary like an HDF5 file's; no code in it is run."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        content = self._content()
        self._name = _features_key(content)
        features = content[self._name]
        self.shape, self.dtype = tuple(features.shape), _from_torch(features[:0]).dtype
        self.has_coordinates = _has_coordinates(content, self.shape)

    def load(self, rows: Array | slice) -> Array:
        return _from_torch(self._content()[self._name][rows])

    def coordinates(self) -> Array:
        return _from_torch(self._content()[_COORDINATES]).copy()

    def _content(self) -> dict[str, Any]:
        try:
            torch = import_module("torch")
        except ImportError as error:
            raise ImportError("Reading .pt files needs PyTorch: run pip install torch.") from error
        mapped = zipfile.is_zipfile(self.path)  # The map ends with the tensor, after one read.
        try:
            content = torch.load(self.path, map_location="cpu", weights_only=True, mmap=mapped)
        except Exception as error:  # torch's own message advises loading the file unsafely.
            raise ValueError("it is damaged, or holds more than plain tensors") from error
        return content if isinstance(content, dict) else {_FEATURES[0]: content}


KINDS = {
    ".npy": NumpyFile,
    ".h5": Hdf5File,
    ".hdf5": Hdf5File,
    ".pt": TorchFile,
    ".pth": TorchFile,
}


def open_array(path: Path) -> ArrayFile:
    """The file's header, which each process remembers until the file changes."""
    status = path.stat()
    return _opened(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1 << 16)
def _opened(path: Path, size: int, changed: int) -> ArrayFile:
    return KINDS[path.suffix.lower()](path)


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Turn whatever a file's library raises into a ValueError that names the file."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise ValueError(
            f"Cannot find {path}: lazy bags need their files to stay in place, and a cluster's "
            "workers must see them under the same path."
        ) from error
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ValueError(f"Cannot read {path} ({reason}): correct or remove it.") from error


def _merged(rows: Array, places: Array, row_bytes: int) -> Extents:
    """The same extents, with neighbours that touch in the file made one."""
    starts = np.ones(len(places), bool)
    starts[1:] = np.diff(places) != np.diff(rows)[:-1] * row_bytes
    return Extents(rows[np.append(starts, True)], places[starts])


def _features_key(content: Any) -> str:
    keys = [key for key in _FEATURES if key in content] or [
        key for key in content if key != _COORDINATES and getattr(content[key], "ndim", 0) == 2
    ]
    if not keys or (len(keys) > 1 and keys[0] not in _FEATURES):
        raise ValueError(f"it holds [{first_few(content)}] but no array named 'features'")
    if not hasattr(content[keys[0]], "shape"):
        raise ValueError("its features are not an array")
    return keys[0]


def _has_coordinates(content: Any, shape: tuple[int, ...]) -> bool:
    if _COORDINATES not in content or len(shape) != 2 or shape[0] == 0:
        return False
    found = tuple(content[_COORDINATES].shape)
    if len(found) != 2 or found[0] != shape[0] or found[1] < 2:
        raise ValueError(f"its coords have shape {found}, not x and y for {shape[0]:,} instances")
    return True


def _from_torch(tensor: Any) -> Array:
    tensor = tensor.detach()
    return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy()
