"""Where the table with a row per bag is: a file, a sheet beside the data, or as in training."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bagwise._bags.names import option
from bagwise._bags.raw_table import Table
from bagwise._io.dataset import DataOptions
from bagwise._io.tables import existing_path, is_path, is_workbook, read_table
from bagwise._io.unpacking import unpack
from bagwise._io.workbook import find_label_sheet
from bagwise._support.checks import first_few
from bagwise._support.messages import note

_OWN_WORKBOOK = "."


def locate_labels(source: Any, options: DataOptions, predicting: bool) -> DataOptions:
    """`options` with the label table that goes with `source`, and how to find it again."""
    if predicting and options.labels is None:
        return _as_in_training(source, options)
    options = replace(options, label_sheet=None, global_table=None)
    if is_path(source) and (sheet := _own_sheet(data := existing_path(source), options)):
        if options.labels is None:
            note(f"The labels are taken from the sheet {sheet!r} of {data.name}.")
        return replace(options, labels=data, label_sheet=sheet, global_table=_OWN_WORKBOOK)
    if not is_path(options.labels):
        return options
    # A model is handed on, so it must not hold where its owner keeps their files.
    table = existing_path(options.labels)
    place = table.name
    with suppress(ValueError):  # On Windows, no path leads to another drive.
        place = Path(os.path.relpath(table, _home(source))).as_posix()
    return replace(options, global_table=place)


def read_label_table(options: DataOptions, expect: Collection[str]) -> Table:
    """The table in `options.labels`, with every cell as typed."""
    reading = DataOptions(
        sheet=options.label_sheet,
        encoding=options.encoding,
        decimal=options.decimal,
        missing=options.missing,
    )
    return read_table(options.labels, reading, all_text=True, expect=expect)


def _home(source: Any) -> Path:
    return existing_path(source).absolute().parent if is_path(source) else Path.cwd()


def _own_sheet(data: Path, options: DataOptions) -> str | None:
    """The sheet of the data's workbook that `options.labels` names, or that holds the label."""
    labels = options.labels
    if labels is None and not (options.label and options.bag):
        return None
    if not (labels is None or is_path(labels)) or not is_workbook(data):
        return None
    if labels is not None and os.path.exists(path := Path(labels).expanduser()):
        if not path.samefile(data):
            return None
        labels = None
    return find_label_sheet(unpack(data), options, None if labels is None else os.fspath(labels))


def stored_table(source: Any, options: DataOptions) -> Path | None:
    """The table of global columns that lies beside `source` as it lay beside the training data."""
    if options.global_table is None:
        return None
    if options.global_table == _OWN_WORKBOOK:
        return data if is_path(source) and is_workbook(data := existing_path(source)) else None
    home, name = _home(source), Path(options.global_table).name
    places = [home / options.global_table, home / name, Path(name)]
    return next((path for path in places if os.path.isfile(path)), None)


def _as_in_training(source: Any, options: DataOptions) -> DataOptions:
    """Global columns, but no labels, come from the table of training."""
    if (table := stored_table(source, options)) is None:
        return options
    note(
        f"The values of {first_few(options.global_columns)} are looked up in "
        f"{os.path.normpath(table)}, as in training; {option('labels', 'FILE')} names another."
    )
    return replace(options, labels=table, label=())
