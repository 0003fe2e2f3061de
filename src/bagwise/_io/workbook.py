"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from bagwise._bags.names import fold_name, match_name, match_names, option
from bagwise._bags.raw_table import Table
from bagwise._io import grid
from bagwise._io.dataset import DataOptions
from bagwise._io.layout import (
    Layout,
    Row,
    count_expected,
    decimal_mark,
    filled,
    find_layout,
    is_number,
)
from bagwise._io.unpacking import Content
from bagwise._support.checks import first_few, import_extra

_SAMPLE_ROWS = 200
# A sheet is held as a rectangle up to its last cell, at 32 bytes for each, filled or not.
_FREE_CELLS = 2_000_000
_MAX_EMPTINESS = 100
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)([0-9]{1,10})["'][^<>]*(?<!/)><[^/]"""
)


def read_workbook(
    content: Content, options: DataOptions, text: Collection[str] | None, expect: Collection[str]
) -> Table:
    """One sheet as a table; the columns in `text`, or all if it is None, stay as typed."""
    with _opened(content) as book:
        sheet = _choose_sheet(book, content.name, options, expect)
    sample = list(islice(_rows(sheet), _SAMPLE_ROWS + (options.skip_rows or 0)))
    layout = find_layout(sample, content.name, options, expect)
    body = _unmerged(sheet, layout.start)
    data, numbers, notes = grid.text_columns(body, layout, content.name)
    name = f"workbook, sheet {sheet.name!r}"
    typed, mark, decimal = _typed_numbers(sheet, layout)
    table = Table(data, numbers, content.name, name, layout.header is not None)
    table = replace(table, decimal=options.decimal or decimal, notes=(*layout.notes, *notes))
    table = grid.tidied(table, layout, keep_width=options.n_columns is not None)
    kept = set(layout.names if text is None else match_names(text, layout.names).values())
    table = grid.with_numbers(table, kept | typed, ".")
    return grid.with_numbers(table, kept, options.decimal or mark)


def find_label_sheet(content: Content, options: DataOptions, named: str | None) -> str | None:
    """The sheet that is `named`, or else the one with the labels if the instances' has none."""
    with _opened(content) as book:
        if named is not None or len(book.sheet_names) < 2:
            return None if named is None else match_name(named, book.sheet_names)
        data = _choose_sheet(book, content.name, options, [*options.bag, *options.label])
        labels = {fold_name(name) for name in options.label}
        if options.labels is None and _hits(data, labels):
            return None
        wanted = labels | {fold_name(name) for name in options.bag}
        others = [sheet for sheet in _shown(book) if sheet.name != data.name]
        fitting = [sheet.name for sheet in others if _hits(sheet, wanted) == len(wanted)]
    if len(fitting) > 1:
        raise ValueError(
            f"{content.name} has labels on the sheets {first_few(fitting)}: choose one, as with "
            f"{option('labels', fitting[0])}."
        )
    return fitting[0] if fitting else None


@contextmanager
def _opened(content: Content) -> Iterator[Any]:
    calamine = import_extra("python_calamine", "files", "Reading a workbook")
    try:
        _check_extents(content)
        with content.open() as stream, calamine.CalamineWorkbook.from_filelike(stream) as book:
            yield book
    except BaseException as error:
        # Some damage makes the Rust library panic, which is no Exception and cannot be imported.
        damage = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, EOFError)
        if not (isinstance(error, damage) or type(error).__name__ == "PanicException"):
            raise
        raise ValueError(
            f"{content.name} cannot be opened as a workbook ({error}): save it again, without a "
            "password or stray cells far from the table."
        ) from error


def _check_extents(content: Content) -> None:
    """Refuse a stray cell far from the table: the library would end the process over its memory."""
    if content.read(2) != b"PK":
        return
    with content.open() as stream, zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            if re.search(r"(?i)worksheets/[^/]*\.xml$", name):
                with archive.open(name) as sheet:
                    count, letters, height = _extent(sheet)
                width = sum((c - ord("@")) * 26**i for i, c in enumerate(reversed(letters)))
                if width * height > max(_FREE_CELLS, _MAX_EMPTINESS * count):
                    raise ValueError(
                        f"A sheet of {content.name} has {count:,} cells but reaches to column "
                        f"{letters[:8].decode()} and row {height:,}: delete the stray cells there."
                    )


def _extent(sheet: IO[bytes]) -> tuple[int, bytes, int]:
    """The number of filled cells in a sheet's XML, its last column's letters and its last row."""
    count, columns, height, rest = 0, {b"A"}, 0, b""
    while block := sheet.read(1 << 20):
        # The overlap holds a tag that the block cuts; a few cells are thus counted twice.
        if found := _FILLED_CELL.findall(rest + block):
            letters, rows = zip(*found, strict=True)
            count, height = count + len(found), max(height, *map(int, set(rows)))
            columns.update(name[:8].upper() for name in set(letters))
        rest = block[-500:]
    return count, max(columns, key=lambda name: (len(name), name)), height


def _unmerged(sheet: Any, start: int) -> Iterator[Row]:
    """The rows from `start`, with a cell that is merged over several rows repeated in each."""
    tops: dict[int, list[tuple[int, int]]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        if start <= top < bottom and left >= sheet.start[1]:
            tops.setdefault(top, []).append((left - sheet.start[1], bottom))
    running: dict[int, tuple[str, int]] = {}
    for place, row in enumerate(islice(_rows(sheet), start, None), start):
        running = {column: held for column, held in running.items() if held[1] >= place}
        running |= {c: (row[c], bottom) for c, bottom in tops.get(place, ()) if c < len(row)}
        if running and filled(row):
            row = [running[c][0] if c in running else cell for c, cell in enumerate(row)]
        yield row


def _typed_numbers(sheet: Any, layout: Layout) -> tuple[set[str], str, str | None]:
    """The columns with numbers that are stored as text, and their `decimal_mark`."""
    typed = [
        (name, cell)
        for row in islice(sheet.iter_rows(), layout.start, layout.start + _SAMPLE_ROWS)
        for name, cell in zip(layout.names, row, strict=False)
        if isinstance(cell, str) and is_number(cell)
    ]
    return {name for name, _ in typed}, *decimal_mark([[cell] for _, cell in typed], None)


def _choose_sheet(book: Any, source: str, options: DataOptions, expect: Collection[str]) -> Any:
    names = book.sheet_names
    if options.sheet is not None:
        if (name := match_name(options.sheet, names) or options.sheet) in names:
            return book.get_sheet_by_name(name)
        if options.sheet.isdecimal() and 1 <= int(options.sheet) <= len(names):
            return book.get_sheet_by_index(int(options.sheet) - 1)
        if not options.features:
            raise ValueError(
                f"There is no sheet {options.sheet!r} in {source}: choose among {first_few(names)}."
            )
    expected = {fold_name(name) for name in expect}
    sheets = _shown(book)
    features = {fold_name(name) for name in options.features}
    scores = [
        (
            _hits(s, features) if features else _repeats_bags(s, options),
            _hits(s, expected),
            _is_table(s),
        )
        for s in sheets
    ]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores)[2]:
        raise ValueError(
            f"{source} has tables on the sheets {first_few(sheet.name for sheet in best)}: choose "
            f"one, as with {option('sheet', best[0].name)}."
        )
    if not best:
        raise ValueError(f"There is no sheet in {source}: give a table with a row per instance.")
    return best[0]


def _shown(book: Any) -> list[Any]:
    shown = [meta.name for meta in book.sheets_metadata if "Hidden" not in str(meta.visible)]
    return [book.get_sheet_by_name(name) for name in shown or book.sheet_names]


def _hits(sheet: Any, expected: Collection[str]) -> int:
    """How many of the expected names, folded, one of the first rows holds."""
    return max((count_expected(row, expected) for row in islice(_rows(sheet), 50)), default=0)


def _is_table(sheet: Any) -> bool:
    return sum(filled(row) > 1 for row in islice(_rows(sheet), 50)) > 1


def _repeats_bags(sheet: Any, options: DataOptions) -> bool:
    """Whether a sheet has several rows for a bag, as one of instances has and one of labels not."""
    wanted, rows = [fold_name(name) for name in options.bag], _rows(sheet)
    for header in islice(rows, 50 if wanted else 0):
        if {*wanted} <= {*(names := [fold_name(cell) for cell in header])}:
            places = [names.index(name) for name in wanted]
            ids = [tuple(row[p] for p in places) for row in islice(rows, 20_000) if filled(row) > 1]
            return len(set(ids)) < 0.9 * len(ids)
    return False


def _rows(sheet: Any) -> Iterator[Row]:
    """The sheet's rows from its first, and its columns from the first that is in use."""
    if sheet.start is not None:
        for row in sheet.iter_rows():
            yield [_cell(value) for value in row]


def _cell(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return str(value)
