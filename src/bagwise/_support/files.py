"""Writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Raise a ValueError now if `path` could not be written later."""
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder; give a file name.")
    if not target.absolute().parent.is_dir():
        raise ValueError(f"Cannot write {path}: create the folder {target.parent} first.")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` if the block succeeds and vanishes otherwise."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A device or a pipe must be written to, not replaced.
        return
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = os.fspath(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)
