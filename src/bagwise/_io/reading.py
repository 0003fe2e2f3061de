"""The one door for data: `read`, and `open_data` beneath it."""

from dataclasses import replace
from typing import Any

from bagwise._bags.bags import Bags
from bagwise._bags.names import Name, Names, as_names, option
from bagwise._io.dataset import DataOptions, Dataset
from bagwise._io.folder import read_folder
from bagwise._io.formats import read_format
from bagwise._io.joining import absent_globals, join_labels
from bagwise._io.label_tables import locate_labels
from bagwise._io.suspicions import leaks
from bagwise._io.tables import existing_path, is_path
from bagwise._io.tabular import read_tabular
from bagwise._support.checks import first_few
from bagwise._support.messages import note
from bagwise._support.typing import Array


def read(
    source: Any,
    *,
    bag: Names | None = None,
    label: Names | None = None,
    labels: Any = None,
    global_columns: Names = (),
    ignore: Names = (),
    group: Name | None = None,
    instance_label: Name | None = None,
    categorical: Names = (),
    keep: Names = (),
    missing: Names = (),
    fill_down: Names = (),
    label_rule: str = "same",
    default_label: Name | None = None,
    skip_unmatched: bool = False,
    skip_empty: bool = False,
    sheet: Name | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> tuple[Bags, Array | None]:
    """Read bags and their labels from a file, a folder or a data frame.

    Column names are matched whatever their case and padding. The columns of a file without a
    header are named 1, 2, ... A column that no option names is a feature.

    Parameters
    ----------
    source : path, or pandas, Polars or Arrow frame
        A table with a row per instance (CSV, TSV, Excel, Parquet), one of the field's formats
        (such as ARFF or MAT), or a folder with a file per bag.
    bag : name or list of names
        The column, or columns together, that say which bag a row belongs to. For a folder, the
        label table's column of file stems.
    label : name or list of names, optional
        The column of labels; with several, `y` has a column for each.
    labels : path or frame, optional
        A table with a row per bag, which holds `label` and may hold `global_columns` and `group`.
        For a workbook, also the name of one of its sheets.
    global_columns : names, optional
        Columns with one value per bag, which become ``bags.bag_features``.
    ignore : names, optional
        Columns to leave out.
    group : name, optional
        A column whose bags stay together in cross-validation: ``bags.bag_info["group"]``.
    instance_label : name, optional
        A column of true instance labels, used only to judge instance scores.
    categorical : names, optional
        Columns that hold categories even if they look like numbers.
    keep : names, optional
        Columns that are features even if they look like row numbers, names or dates.
    missing : str, number or list of them, optional
        Marks for a blank cell beside the usual ones, such as ``-999``.
    fill_down : names, optional
        Columns in which a blank cell repeats the one above, as where an id is typed only once.
    label_rule : {"same", "max"}
        Whether the rows of a bag must agree on its label, or the greatest one counts.
    default_label : str or number, optional
        The label of bags that have none, as where only the positive ones are marked or listed.
    skip_unmatched : bool
        Leave out bags without a label, and rows of `labels` without a bag or in conflict.
    skip_empty : bool
        Leave out the files of a folder that hold no instances, and bags that are all blanks.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1.
    header, skip_rows, delimiter, decimal, encoding : optional
        How a file is written, where that is not recognised: whether it has a header, the number of
        rows above the table, the separator, the decimal mark (``"."`` or ``","``), the encoding.

    Returns
    -------
    bags : Bags
        In order of first appearance.
    y : array of shape (n_bags,) or (n_bags, n_labels), or None
        Without `label`, the format's own labels if it has any.
    """
    given = {name: value for name, value in locals().items() if name != "source"}
    dataset = open_data(source, DataOptions(**given))
    return dataset.bags, dataset.y


def open_data(source: Any, options: DataOptions, *, predicting: bool = False) -> Dataset:
    """Read `source`, and say how it was understood.

    With `predicting`, `options` are those of the data set that a model was fitted on: the same
    columns are read in the same way, others are passed over, and labels may be absent.
    """
    if not predicting or options.labels is not None:
        options = locate_labels(source, options, predicting)
    dataset = _open_source(source, options, predicting)
    if options.labels is not None:
        dataset = join_labels(dataset, options, predicting)
    elif predicting and (absent := absent_globals(dataset, options)):
        dataset = _join_stored_table(dataset, locate_labels(source, options, predicting), absent)
    if not predicting:
        _check_applied(dataset, options)
        dataset = replace(dataset, notes=(*dataset.notes, *leaks(dataset)))
    for message in dataset.notes:
        note(message)
    return dataset


def _open_source(source: Any, options: DataOptions, predicting: bool) -> Dataset:
    if is_path(source):
        path = existing_path(source)
        if path.is_dir():
            return read_folder(path, options, predicting=predicting)
        if (dataset := read_format(path, options, predicting=predicting)) is not None:
            return dataset
    return read_tabular(source, options, predicting=predicting)


def _check_applied(dataset: Dataset, options: DataOptions) -> None:
    """Refuse an option that a format without columns has passed over."""
    absent = [
        *(options.label if dataset.y is None else ()),
        *absent_globals(dataset, options),
        *(as_names(options.group) if "group" not in dataset.bags.bag_info else ()),
    ]
    if absent:
        raise ValueError(
            f"The data has no column {first_few(absent)}: give a table that has, with a row per "
            f"bag, as {option('labels', 'FILE')}."
        )
    if (
        options.ignore
        and dataset.bags.feature_names is None
        and "ignored" not in dataset.roles.values()
    ):
        raise ValueError(
            f"The features of this {dataset.format} data have no names, so "
            f"{first_few(options.ignore)} cannot be left out: remove it from the data."
        )


def _join_stored_table(dataset: Dataset, options: DataOptions, absent: list[str]) -> Dataset:
    """Take global columns, but no labels, from the table that they came from in training."""
    if options.labels is None:
        raise ValueError(
            f"The model needs {first_few(absent)} for each bag: add that to the data, or give the "
            f"table that holds it with {option('labels', 'FILE')}."
        )
    joined = join_labels(dataset, options, predicting=True)
    return replace(joined, y=dataset.y, label_names=dataset.label_names)
