"""Excel and OpenDocument workbooks."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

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


def read_workbook(
    content: Content, options: DataOptions, text: Collection[str] | None, expect: Collection[str]
) -> Table:
    """One sheet as a table; the columns in `text`, or all if it is None, stay as typed."""
    calamine = import_extra("python_calamine", "files", "Reading a workbook")
    try:
        with content.open() as stream, calamine.CalamineWorkbook.from_filelike(stream) as book:
            sheet = _choose_sheet(book, content.name, options, expect)
    except calamine.CalamineError as error:
        raise ValueError(
            f"{content.name} cannot be opened as a workbook ({error}): save it again, without a "
            "password."
        ) from error
    sample = list(islice(_rows(sheet), _SAMPLE_ROWS + (options.skip_rows or 0)))
    layout = find_layout(sample, content.name, options, expect)
    body = islice(_rows(sheet), layout.start, None)
    data, numbers, notes = grid.text_columns(body, layout, content.name)
    name = f"workbook, sheet {sheet.name!r}"
    typed, mark, decimal = _typed_numbers(sheet, layout)
    table = Table(data, numbers, content.name, name, layout.header is not None)
    table = replace(table, decimal=options.decimal or decimal, notes=(*layout.notes, *notes))
    table = grid.tidied(table, layout, keep_width=options.n_columns is not None)
    kept = set(layout.names if text is None else match_names(text, layout.names).values())
    table = grid.with_numbers(table, kept | typed, ".")
    return grid.with_numbers(table, kept, options.decimal or mark)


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
    shown = [meta.name for meta in book.sheets_metadata if "Hidden" not in str(meta.visible)]
    sheets = [book.get_sheet_by_name(name) for name in shown or names]
    scores = [_promise(sheet, expected) for sheet in sheets]
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) > 1 and max(scores)[1]:
        raise ValueError(
            f"{source} has tables on the sheets {first_few(sheet.name for sheet in best)}: choose "
            f"one, as with {option('sheet', best[0].name)}."
        )
    if not best:
        raise ValueError(f"There is no sheet in {source}: give a table with a row per instance.")
    return best[0]


def _promise(sheet: Any, expected: Collection[str]) -> tuple[int, bool]:
    """How many expected names one of the first rows holds, and whether they are a table at all."""
    rows = list(islice(_rows(sheet), 50))
    hits = max((count_expected(row, expected) for row in rows), default=0)
    return hits, sum(filled(row) > 1 for row in rows) > 1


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
