"""Where results go: checked before the work, and written all together or not at all."""

import io
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from rich.console import Console
from rich.text import Text

from bagwise._cli.interrupts import scratch_files
from bagwise._cli.status import clear_progress, printable
from bagwise._support.files import atomic_path, check_writable


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    sources = [Path(path) for path in inputs if path is not None and os.path.exists(path)]
    taken = set()
    for name in (name for name in outputs if name is not None):
        check_writable(name)
        if Path(name).exists() and not Path(name).is_file():
            continue
        path = Path(name).resolve()
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"Cannot write {name}: permission is denied; choose another place.")
        if any(_belongs_to(path, source) for source in sources):
            raise ValueError(f"Writing {name} would change the input: choose another name.")
        if path in taken:
            raise ValueError(f"Two outputs are both named {name}: give each its own name.")
        taken.add(path)


def _belongs_to(path: Path, source: Path) -> bool:
    if not source.is_dir():
        return path.exists() and path.samefile(source)
    if not path.is_relative_to(source.resolve()):
        return False
    suffixes = Counter(file.suffix.lower() for file in path.parent.iterdir() if file.is_file())
    return any(suffix == path.suffix.lower() for suffix, _ in suffixes.most_common(1))


def write_outputs(writers: Mapping[str | None, Callable[[Path], object]]) -> None:
    """Call each writer whose path is given; the files get their names once all have succeeded."""
    try:
        with ExitStack() as stack:
            for path, write in writers.items():
                if path is not None:
                    scratch = stack.enter_context(atomic_path(path))
                    if scratch != Path(path):
                        scratch_files.add(scratch)
                    write(scratch)
    finally:
        scratch_files.clear()


def write_table(table: Any, path: Path | None = None) -> None:
    """Write an Arrow table as UTF-8 CSV to a file or to standard output."""
    from bagwise._io.writing import write_csv

    if path is None:
        write_csv(table, _standard_output(encoding="utf-8"))
        return
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_csv(table, stream)


def print_json(values: Any) -> None:
    """Print plain values as JSON."""
    print(json.dumps(values, indent=2, allow_nan=False), file=_standard_output())


def plain(text: object, style: str = "") -> Text:
    """Text that is shown as it is, whatever markup or control characters it holds."""
    return Text(printable(str(text)), style)


def show(*parts: Any) -> None:
    """Print sentences and tables for people; a file or a pipe gets unwrapped lines."""
    stream = _standard_output()
    console = Console(file=stream, highlight=False, width=None if stream.isatty() else 1000)
    with console.capture() as captured:
        for part in parts:
            console.print(plain(part) if isinstance(part, str) else part)
    stream.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _standard_output(encoding: str | None = None) -> IO[str]:
    clear_progress()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="replace")
    return sys.stdout
