"""Column options for formats whose reader makes a feature of every column."""

from dataclasses import replace
from functools import partial

import numpy as np

from bagwise._bags.bags import Bags, name_bag
from bagwise._bags.matrices import dense
from bagwise._bags.names import as_names, match_name, unknown_column
from bagwise._bags.table import with_global
from bagwise._io.dataset import DataOptions, Dataset
from bagwise._io.label_columns import check_groups
from bagwise._io.suspicions import feature_names
from bagwise._support.typing import Array, Matrix


def take_out_columns(dataset: Dataset, options: DataOptions, predicting: bool) -> Dataset:
    """`dataset` with the features that are to be ignored, global or the group put in place."""
    bags, names = dataset.bags, feature_names(dataset.bags)
    placed = [name for name, role in dataset.roles.items() if role != "feature"]
    wanted = {
        "ignored": options.ignore,
        "global": options.global_columns,
        "group": as_names(options.group),
    }
    roles = {}
    for role, given in wanted.items():
        elsewhere = role != "ignored" and options.labels is not None
        for name in given:
            if match_name(name, placed) is not None:
                continue
            if (found := match_name(name, names)) is not None:
                roles[found] = role
                bags = _with_role(bags, found, names.index(found), role)
            elif not (predicting or elsewhere):
                raise unknown_column(name, names, "the data")
    if not roles:
        return dataset
    kept = [place for place, name in enumerate(names) if name not in roles]
    if not kept:
        raise ValueError("No column is left to learn from: leave out fewer.")
    bags = bags._mapped(partial(_columns, np.array(kept)), [names[place] for place in kept])
    listed = dataset.roles or dict.fromkeys(names, "feature")
    return replace(dataset, bags=bags, roles=listed | roles)


def _columns(places: Array, matrix: Matrix) -> Matrix:
    return matrix[:, places]


def _with_role(bags: Bags, name: str, place: int, role: str) -> Bags:
    if role == "ignored":
        return bags
    values, levels = _per_bag(bags, name, place), (bags.categories or {}).get(name)
    if role == "global":
        return with_global(bags, name, values, levels)
    spelled = [
        "" if np.isnan(value) else f"{value:.15g}" if levels is None else levels[int(value)]
        for value in values
    ]
    check_groups(np.array(spelled), bags.ids, name)
    return bags._with(bag_info=bags.bag_info | {"group": np.array(spelled)})


def _per_bag(bags: Bags, name: str, place: int) -> Array:
    values = []
    for bag_id, matrix in zip(bags.ids, bags, strict=True):
        column = dense(matrix[:, [place]]).ravel()
        values.append(np.fmax.reduce(column))
        if np.fmin.reduce(column) < values[-1]:
            raise ValueError(
                f"Column {name!r} must have one value per bag, but {name_bag(bag_id)} has "
                "several: make them agree."
            )
    return np.array(values, np.float64)
