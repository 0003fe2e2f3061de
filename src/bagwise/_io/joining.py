"""Joining a table with a row per bag to bags from any source."""

import re
from collections import Counter
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from bagwise._bags import cells
from bagwise._bags.grouping import Grouping, row_ids
from bagwise._bags.names import as_names, fold_name, match_name, option
from bagwise._bags.raw_table import Table
from bagwise._bags.table import column_roles, with_global
from bagwise._io import label_columns
from bagwise._io.dataset import DataOptions, Dataset
from bagwise._io.label_columns import Labels
from bagwise._io.label_tables import read_label_table
from bagwise._io.tabular import given_kinds
from bagwise._support.checks import first_few
from bagwise._support.typing import Array

_LISTED = "(listed)"
_OPPOSITES = {"0": "1", "no": "yes", "false": "true", "negative": "positive"}


def join_labels(dataset: Dataset, options: DataOptions, predicting: bool) -> Dataset:
    """`dataset` with the labels, global columns and groups of the table in `options.labels`."""
    bags = dataset.bags
    extra = absent_globals(dataset, options)
    group = () if match_name(options.group or "", _placed(dataset)) else as_names(options.group)
    table = read_label_table(options, [*options.bag, *options.label, *extra, *group])
    ids = np.array([normalize("NFC", str(bag).strip()) for bag in bags.ids])
    keys, notes = _key_columns(table, options, ids)
    names = _label_names(table, options, [*keys, *extra, *group], predicting)
    extra = [name if predicting else table.find(name) for name in extra]
    group = tuple(name for name in group if not predicting or table.lookup(name))
    if not names and not predicting and options.default_label is not None:
        table, names = _with_opposite_label(table, options.default_label), [_LISTED]
    column_roles({"label": names, "global": [table.lookup(name) or name for name in extra]})
    kinds = given_kinds(table, options, optional=True)
    default = None if predicting else options.default_label
    # One more row, without labels, stands for the bags that the table does not list.
    columns = [Labels.of(table, name, name in kinds.categorical) for name in names]
    columns = [Labels(np.append(c.values, np.nan), c.classes).filled(default) for c in columns]
    others, lenient = [*extra, *group], default is not None and not (extra or group)
    rows, faults = _rows_of_bags(table, keys, ids, others, columns, predicting, lenient)
    if predicting:
        _require_rows(table, rows, ids, extra)
    elif faults:
        notes.append(_skipping(table, faults, rows, options))
        bags, rows = bags[rows >= 0], rows[rows >= 0]
    if count := (rows == len(table)).sum():
        notes.append(f"The {count:,} bags that {table.source} lacks get the label {default!r}.")

    columns = [labels[rows] for labels in columns]
    complete = columns and (rows >= 0).all() and not label_columns.unlabelled(columns).any()
    for name in extra:
        feature = kinds.feature(table, table.find(name))
        bags = with_global(bags, name, feature.values[rows], feature.levels)
    for name in group if (rows >= 0).all() else ():
        groups = label_columns.bag_groups(table, name, _row_by_row(table))[rows]
        if not predicting:
            label_columns.check_groups(groups, bags.ids, name)
        bags = bags._with(bag_info=bags.bag_info | {"group": groups})
    roles = {
        table.find(n): role
        for role, ns in (("label", names), ("global", extra), ("group", group))
        for n in ns
    }
    coded = bags.categories or {}
    stored = replace(
        dataset.options,
        label=tuple(names),
        labels=None,
        labels_apart=True,
        label_sheet=options.label_sheet if extra else None,
        # Other data may use the same ids, so the path is kept only where it is needed.
        global_table=options.global_table if extra else None,
        categorical=(*dataset.options.categorical, *(name for name in extra if name in coded)),
        numeric=(*dataset.options.numeric, *(name for name in extra if name not in coded)),
    )
    return replace(
        dataset,
        bags=bags,
        y=label_columns.label_array(columns) if complete else None,
        roles=roles | dataset.roles if not table.has_header else dataset.roles | roles,
        label_names=tuple(names) if complete else (),
        options=options if predicting else stored,
        notes=(*dataset.notes, *table.notes, *notes),
    )


def absent_globals(dataset: Dataset, options: DataOptions) -> list[str]:
    """The global columns that the bags still lack."""
    present = dataset.bags.bag_feature_names or ()
    return [name for name in options.global_columns if not match_name(name, present)]


def _placed(dataset: Dataset) -> list[str]:
    return list(dataset.roles) if "group" in dataset.bags.bag_info else []


def _row_by_row(table: Table) -> Grouping:
    return Grouping(np.arange(len(table)), table.rows)


def _key_columns(table: Table, options: DataOptions, ids: Array) -> tuple[list[str], list[str]]:
    """The columns that name the bags: those asked for, or else the one with the ids."""
    if options.bag and (
        len(options.bag) > 1 or (table.has_header and table.lookup(options.bag[0]))
    ):
        return [table.find(name) for name in options.bag], []
    known, labels = set(ids), {table.lookup(name) for name in options.label}
    shared = {
        name: len(known & set(_as_ids(table.text(name).drop_null().to_pylist(), known)))
        for name in table.names[:200]
        if name not in labels and not pa.types.is_nested(table.column(name).type)
    }
    best = [name for name, count in shared.items() if 2 * count > len(known)]
    if len(best) == 1:
        said = f"The bags are found in column {best[0]!r} of {table.source}."
        return best, [said] if options.bag and table.has_header else []
    if options.bag:
        return [table.find(options.bag[0])], []
    raise ValueError(
        f"Say which column of {table.source} names the bags, such as {first_few(ids, 2)}: give "
        f"{option('bag', 'COLUMN')}, choosing among {first_few(table.names, 12)}."
    )


def _as_ids(keys: list[str], known: set[str]) -> list[str]:
    """`keys`, with a file name such as ``slides/a.svs`` cut to its stem if that is a bag's id."""
    stems = (re.sub(r"^.*[/\\]|\.[A-Za-z][A-Za-z0-9]{0,4}$", "", key) for key in keys)
    return [
        stem if key not in known and stem in known else key
        for key, stem in zip(keys, stems, strict=True)
    ]


def _label_names(
    table: Table, options: DataOptions, taken: list[str], predicting: bool
) -> list[str]:
    if predicting:
        found = [table.lookup(name) for name in options.label]
        return [] if None in found else [name for name in found if name]
    if options.label:
        return [table.find(name) for name in options.label]
    spare = [name for name in table.names if name not in {table.lookup(n) for n in taken}]
    named = [name for name in spare if fold_name(name) == "label"]
    if len(named or spare) > 1:
        raise ValueError(
            f"Say which column of {table.source} holds the labels: give "
            f"{option('label', 'COLUMN')}, choosing among {first_few(spare, 12)}."
        )
    return named or spare


def _with_opposite_label(table: Table, default: str) -> Table:
    """A bare list of cases, labelled as what the other bags are not."""
    if (label := _OPPOSITES.get(default.strip().casefold())) is None:
        raise ValueError(
            f"{table.source} only lists bags: add a column with their label, or make the default "
            f"label one of {first_few(_OPPOSITES)}."
        )
    return replace(table, data=table.data.append_column(_LISTED, pa.array([label] * len(table))))


def _rows_of_bags(
    table: Table,
    keys: list[str],
    ids: Array,
    others: list[str],
    labels: list[Labels],
    predicting: bool,
    lenient: bool,
) -> tuple[Array, list[str]]:
    """Each bag's row in the table, or -1 if it has none that can be trusted, and what is amiss.

    If `lenient`, a bag that is not listed gets the row after the last.
    """
    known = set(ids)
    typed = _as_ids(row_ids(table, keys).to_pylist(), known)
    contents = [column.values[:-1] for column in labels]
    contents += [cells.encode(table.text(name))[0] for name in others]
    content = np.nan_to_num(np.column_stack([np.zeros(len(table)), *contents]), nan=np.inf)
    first: dict[str, int] = {}
    torn = set()
    for row, key in enumerate(typed):
        if first.setdefault(key, row) != row and (content[row] != content[first[key]]).any():
            torn.add(key)
    blank = label_columns.unlabelled(labels) if labels else np.zeros(len(table), bool)
    lacking = {key for key, row in first.items() if blank[row] and not predicting}
    absent = len(table) if lenient and not known.isdisjoint(first) else -1
    rows = np.array(
        [-1 if key in torn or key in lacking else first.get(key, absent) for key in ids]
    )
    kinds = {
        "has no row for the bags {}": [key for key in ids if key not in first and absent < 0],
        "has no label for the bags {}": [key for key in ids if key in lacking],
        "lists the bags {}, which are not in the data": [key for key in first if key not in known],
        "repeats the bags {}": [key for key, count in Counter(typed).items() if count > 1],
    }
    return rows, [words.format(first_few(found)) for words, found in kinds.items() if found]


def _skipping(table: Table, faults: list[str], rows: Array, options: DataOptions) -> str:
    """The note that bags are skipped, if they may be."""
    said = f"The label table ({table.source}) {'; it '.join(faults)}"
    if (rows < 0).all():
        raise ValueError(f"{said}: no bag is matched, so spell the ids alike in both places.")
    if not options.skip_unmatched:
        lacks = faults[0].startswith("has no") and options.default_label is None
        fill = f"label those bags with {option('default_label', 'NAME')}, " if lacks else ""
        raise ValueError(f"{said}: correct it, {fill}or skip them with {option('skip_unmatched')}.")
    return f"{said}: {(rows >= 0).sum():,} of {len(rows):,} bags are kept."


def _require_rows(table: Table, rows: Array, ids: Array, extra: list[str]) -> None:
    if extra and (rows < 0).any():
        raise ValueError(
            f"The model needs {first_few(extra)} for each bag, and {table.source} has no single "
            f"row for {first_few(ids[rows < 0])}: give a table that has, with "
            f"{option('labels', 'FILE')}."
        )
