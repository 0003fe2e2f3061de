"""From a file as it was saved to its content: unpacked and, for text, in UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from bagwise._bags.names import option
from bagwise._support.checks import first_few
from bagwise._support.memory import require_memory

MAX_UNPACKED_BYTES = 4 << 30
# Beyond the first of these sizes, a file may unpack to only so many times its own.
FREE_UNPACKED_BYTES = 256 << 20
MAX_UNPACKED_RATIO = 200
# A zip archive with one of these is a workbook.
WORKBOOK_PARTS = frozenset({"[Content_Types].xml", "mimetype"})

_BLOCK = 1 << 20
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError)


@dataclass(frozen=True)
class Content:
    """A file's bytes: in `data` if they had to be changed, and otherwise left on disk."""

    path: Path
    data: bytes | None = None

    @property
    def name(self) -> str:
        """The file's name, for messages."""
        return self.path.name

    def open(self) -> IO[bytes]:
        """A stream from the first byte."""
        return self.path.open("rb") if self.data is None else io.BytesIO(self.data)

    def open_arrow(self) -> Any:
        """The same as a stream that Arrow reads without Python."""
        return pa.OSFile(str(self.path)) if self.data is None else pa.BufferReader(self.data)

    def read(self, size: int = -1) -> bytes:
        """The first `size` bytes, or all."""
        with self.open() as stream:
            return stream.read(size)

    def size(self) -> int:
        """The number of bytes."""
        return self.path.stat().st_size if self.data is None else len(self.data)


def unpack(path: Path) -> Content:
    """The content of a plain file, a pipe, a compressed file or a zip archive of one file."""
    content = Content(path, None if path.is_file() else path.read_bytes())
    try:
        with content.open() as packed:
            if (stream := _unpacking(content, packed)) is None:
                return content
            data = bytearray()
            while block := stream.read(_BLOCK):
                data += block
                _check_unpacked(content, len(data))
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"{path.name} cannot be unpacked ({error}): pack it again.") from error
    return Content(path, bytes(data))


def read_text(path: Path, encoding: str | None = None) -> str:
    """A whole text file, however it is packed and encoded, with its line ends as they are."""
    return decode(in_utf8(unpack(path), encoding).read())


def read_head(path: Path, encoding: str | None = None, size: int = 1 << 16) -> str:
    """About the first `size` bytes of `read_text`, at little cost; empty for a pipe or damage."""
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as packed:
            stream = _unpacking(Content(path), packed)
            head = Content(path).read(size) if stream is None else stream.read(size)
        wide = _encoding(head, encoding)
        return decode(head) if wide is None else head.decode(wide, "replace")
    except (*_DAMAGE, ValueError, LookupError):
        return ""


def _unpacking(content: Content, packed: IO[bytes]) -> Any:
    head = content.read(10)
    if head.startswith(b"\x1f\x8b"):
        return gzip.open(packed)
    if re.match(rb"BZh[1-9]1AY&SY", head):
        return bz2.open(packed)
    if head.startswith(b"\xfd7zXZ\x00"):
        return lzma.open(packed)
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return pa.CompressedInputStream(content.open_arrow(), "zstd")
    return _zip_member(content, zipfile.ZipFile(packed)) if head[:4] == b"PK\x03\x04" else None


def _zip_member(content: Content, archive: zipfile.ZipFile) -> IO[bytes] | None:
    """The one file in an archive, or None for a workbook."""
    _check_unpacked(content, sum(member.file_size for member in archive.infolist()))
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX|\.DS_Store", name)]
    if WORKBOOK_PARTS & set(names):
        return None
    if len(names) != 1:
        raise ValueError(f"{content.name} holds {first_few(names)}: unpack it and give one table.")
    return archive.open(names[0])


def unpacked_limit(packed_size: int) -> int:
    """The most bytes that a packed file of this size may unpack to."""
    return min(MAX_UNPACKED_BYTES, max(FREE_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed_size))


def _check_unpacked(content: Content, size: int) -> None:
    if size > (limit := unpacked_limit(content.size())):
        raise ValueError(
            f"{content.name} unpacks to more than {limit >> 20:,} MiB, the limit for a packed "
            "file of its size: give it as a plain CSV file."
        )


def in_utf8(content: Content, encoding: str | None) -> Content:
    """Text in a given or marked encoding as UTF-8; other text is left for `mended`."""
    if (encoding := _encoding(content.read(1024), encoding)) is None:
        return content
    require_memory(4 * content.size(), f"Decoding {content.name}", "save it as UTF-8")
    try:
        return replace(content, data=content.read().decode(encoding).encode())
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{content.name} cannot be read as {encoding} ({error}): name its encoding with "
            f"{option('encoding', 'NAME')}."
        ) from error


def _encoding(head: bytes, given: str | None) -> str | None:
    marked = next((name for bom, name in _BOMS.items() if head.startswith(bom)), None)
    return None if head.startswith(codecs.BOM_UTF8) else marked or given or _wide(head)


def _wide(head: bytes) -> str | None:
    """UTF-16 without a byte-order mark, in which every other byte of Latin text is zero."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def mended(content: Content) -> Content:
    """`content` with the bytes that are not UTF-8 read as Windows-1252."""
    if is_utf8(content):
        return content
    require_memory(4 * content.size(), f"Decoding {content.name}", "save it as UTF-8")
    return replace(content, data=decode(content.read()).encode())


def is_utf8(content: Content) -> bool:
    """Whether all of `content` is valid UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        with content.open() as stream:
            while block := stream.read(_BLOCK):
                decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def decode(data: bytes) -> str:
    """UTF-8 where the bytes are valid, and Windows-1252 elsewhere."""
    return re.sub("[\udc80-\udcff]", _windows_letter, data.decode("utf-8-sig", "surrogateescape"))


def _windows_letter(match: re.Match[str]) -> str:
    byte = ord(match[0]) - 0xDC00
    return bytes([byte]).decode("cp1252", "ignore") or chr(byte)
