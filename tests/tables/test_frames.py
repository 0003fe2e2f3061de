"""Tables whose columns have types: frames, Parquet and workbooks."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import feather, parquet

import bagwise as bw

COLUMNS = {
    "bag": ["007", "7", "007"],
    "y": [1, 0, 1],
    "x": [0.5, None, 2.5],
    "flag": [True, False, True],
    "colour": ["red", "blue", None],
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def source(kind, folder):
    table, path = pa.table(COLUMNS), folder / f"data.{kind}"
    if kind == "xlsx":
        rows = [[None, *row] for row in (COLUMNS, *zip(*COLUMNS.values(), strict=True))]
        return workbook(path, notes=[["Read me"]], data=[[], [None, "Title"], *rows])
    if kind in ("parquet", "feather"):
        (parquet.write_table if kind == "parquet" else feather.write_feather)(table, path)
        return path
    return {
        "arrow": lambda: table,
        "pandas": lambda: pd.DataFrame(COLUMNS, index=[9, 4, 7]),
        "pandas nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
        "pandas indexed": lambda: (
            pd.DataFrame(COLUMNS).astype({"colour": "category"}).set_index("bag")
        ),
        "polars": lambda: pl.DataFrame(COLUMNS),
        "polars lazy": lambda: pl.LazyFrame(COLUMNS).cast({"colour": pl.Categorical}),
    }[kind]()


FRAMES = ["arrow", "pandas", "pandas nullable", "pandas indexed", "polars", "polars lazy"]


@pytest.mark.parametrize(
    ("kind", "first_row"),
    [*((kind, 0) for kind in FRAMES), ("parquet", 1), ("feather", 1), ("xlsx", 4)],
)
def test_every_kind_of_table_gives_the_same_bags(kind, first_row, tmp_path):
    bags, y = bw.read(source(kind, tmp_path), bag="bag", label="y")
    assert (list(bags.ids), y.tolist()) == (["007", "7"], [1, 0])
    assert bags.categories == {"colour": ("blue", "red")}
    assert_array_equal(bags.instances, [[0.5, 1, 1], [2.5, 1, np.nan], [np.nan, 0, 0]])
    assert list(bags.instance_info["row"] - first_row) == [0, 2, 1]


@pytest.mark.parametrize("kind", FRAMES)
def test_from_table(kind, tmp_path):
    bags = bw.Bags.from_table(source(kind, tmp_path), "bag", global_columns=["flag"], ignore=["y"])
    assert bags.feature_names == ("x", "colour")
    assert_array_equal(bags[0], [[0.5, 1], [2.5, np.nan]])
    assert_array_equal(bags.bag_features, [[1], [0]])


def test_types_of_a_frame_are_kept():
    frame = pd.DataFrame(
        {"bag": [5, 3, 5], "x": np.float32([0.1, 0.2, 0.3]), "k": pd.Categorical([4, 9, 4])}
    )
    bags = bw.Bags.from_table(frame, "bag")
    assert bags.ids.tolist() == [5, 3]
    assert bags.instances.dtype == np.float32
    assert bags.categories == {"k": ("4", "9")}


def test_a_column_of_vectors_is_spread_out():
    bags = bw.Bags.from_table(pl.DataFrame({"bag": [1, 1], "e": [[0.5, 1.5], [2.5, 3.5]]}), "bag")
    assert bags.feature_names == ("e_0", "e_1")
    assert_array_equal(bags.instances, [[0.5, 1.5], [2.5, 3.5]])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"bag": [1, 1, 2], "x": [1.5, "2.x", 3]}), "'x' in row 1 .* '2.x'"),
        (pd.DataFrame({"bag": [1, None], "x": [1.5, 2.5]}), "blank in row 1"),
        (pd.DataFrame({"bag": [], "x": []}), "no rows"),
        (pa.table({"bag": [1, 2], "x": [[1], [1, 2]]}), "'x' .* neither numbers nor text"),
        (np.zeros((2, 2)), "not a ndarray"),
    ],
)
def test_a_bad_frame_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        bw.read(frame, bag="bag")


def test_several_fitting_sheets_need_the_option(tmp_path):
    path = workbook(
        tmp_path / "b.xlsx", old=[["bag", "x"], [1, 0.5]], new=[["bag", "x"], [2, "1,5"]]
    )
    with pytest.raises(ValueError, match="'old', 'new'.*--sheet"):
        bw.read(path)
    with pytest.raises(ValueError, match="no sheet 'newer'"):
        bw.read(path, sheet="newer")
    for sheet in ("New", 2):
        bags, _ = bw.read(path, sheet=sheet)
        assert (list(bags.ids), bags.instances.tolist()) == (["2"], [[1.5]])


def test_numbers_stored_as_text_do_not_change_the_real_ones(tmp_path):
    rows = [["bag", "real", "weight", "count"], ["a", 1.125, "1.200,5", "1.465"]]
    path = workbook(tmp_path / "b.xlsx", data=rows)
    with pytest.raises(ValueError, match="'count' in row 2 .*--decimal"):
        bw.read(path)
    assert bw.read(path, decimal=",")[0].instances.tolist() == [[1.125, 1200.5, 1465]]
