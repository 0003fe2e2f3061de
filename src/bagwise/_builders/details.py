"""Labels, groups and global columns for raw examples, by the rules that hold for any bags."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from bagwise._bags.bags import Bags
from bagwise._bags.grouping import Grouping
from bagwise._bags.names import as_names, option
from bagwise._bags.raw_table import Table
from bagwise._bags.table import per_bag, with_global
from bagwise._io import label_columns
from bagwise._io.dataset import DataOptions, Dataset
from bagwise._io.joining import join_labels
from bagwise._io.tabular import given_kinds
from bagwise._support.checks import first_few
from bagwise._support.messages import note
from bagwise._support.typing import Array


def stand_ins(ids: Array, options: DataOptions) -> Dataset:
    """A bag for each example that holds only its position, for the readers to add details to."""
    positions = np.arange(len(ids) + 1)
    return Dataset(Bags(positions[:-1, None], positions, ids=ids), None, "", options=options)


def positions(dataset: Dataset) -> Array:
    """Which examples are still there."""
    return dataset.bags.instances[:, 0].astype(np.int64)


def details(dataset: Dataset) -> dict[str, Any]:
    """What `Examples` takes over from the stand-ins."""
    names = ("ids", "bag_info", "bag_features", "bag_feature_names", "categories")
    return {name: getattr(dataset.bags, name) for name in names} | {"options": dataset.options}


def usable(options: DataOptions, predicting: bool) -> DataOptions:
    """`options`; at prediction, with the label table of training if it holds global columns."""
    stored = options.global_table
    if predicting and options.labels is None and stored is not None and os.path.exists(stored):
        return replace(options, labels=stored, label=())
    return options


def from_table(table: Table, grouping: Grouping, options: DataOptions, predicting: bool) -> Dataset:
    """Stand-ins with the global columns and groups that `table` itself holds."""
    elsewhere = options.labels is not None
    bags, roles = stand_ins(grouping.ids, options).bags, {}
    kinds = given_kinds(table, options, optional=True)
    for name in options.global_columns:
        if (found := table.lookup(name) if elsewhere else table.find(name)) is not None:
            feature = kinds.feature(table, found)
            bags = with_global(bags, name, per_bag(table, found, feature, grouping), feature.levels)
    for name in as_names(options.group):
        if found := table.lookup(name) if elsewhere or predicting else table.find(name):
            roles[found] = "group"
            bags.bag_info["group"] = label_columns.bag_groups(table, found, grouping)
            if not predicting:
                label_columns.check_groups(bags.bag_info["group"], bags.ids, found)
    coded = bags.categories or {}
    plain = (name for name in bags.bag_feature_names or () if name not in coded)
    options = replace(options, categorical=(*options.categorical, *coded), numeric=tuple(plain))
    return Dataset(bags, None, table.format, roles, options=options, notes=table.notes)


def own_labels(
    table: Table, grouping: Grouping, options: DataOptions, predicting: bool
) -> list[label_columns.Labels]:
    """Each bag's labels from the columns of `table`, unless they are to come from elsewhere."""
    if options.labels is not None or (predicting and not all(map(table.lookup, options.label))):
        return []
    as_words = given_kinds(table, options, optional=True).categorical
    try:
        return [
            label_columns.bag_labels(
                table, table.find(name), grouping, options.label_rule, as_words
            )
            for name in options.label
        ]
    except ValueError as error:
        if not predicting:
            raise
        note(f"The labels are not used. {error}")
        return []


def labelled(
    dataset: Dataset, own: list[label_columns.Labels], options: DataOptions, predicting: bool
) -> Dataset:
    """`dataset` with `y` from its `own` labels or a label table; unlabelled bags may go."""
    if options.labels is not None:
        dataset = join_labels(dataset, options, predicting)
    elif own:
        columns = [labels[positions(dataset)] for labels in own]
        absent = label_columns.unlabelled(columns)
        if absent.any() and not predicting:
            said = f"There is no label for {first_few(dataset.bags.ids[absent])}"
            if absent.all() or not options.skip_unmatched:
                raise ValueError(f"{said}: fill it in, or skip with {option('skip_unmatched')}.")
            note(f"{said}, which are skipped.")
        if not (absent.any() and predicting):
            y = label_columns.label_array([labels[~absent] for labels in columns])
            dataset = replace(dataset, bags=dataset.bags[~absent], y=y)
    for message in dataset.notes:
        note(message)
    return dataset
