import pandas as pd
import polars as pl
import pytest

from sojourn.cli import lists
from sojourn.cli.table_options import TableOptions
from sojourn.errors import InputError
from sojourn.tables.reader import read_table

TABLE = pd.DataFrame({"site": [1, 2, 3, 1], "flag": ["Y", None, "N", "Y"], "x": [5, "bad", 7, 8]})


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ({"site": "1"}, [1, 4]),
        ({"site": [1.0, 3], "FLAG": "n"}, [3]),
        ({"flag": None}, [2]),
        ({}, [1, 2, 3, 4]),
    ],
)
def test_rows_are_kept_by_their_values_and_keep_their_numbers(where, rows):
    for table in (TABLE, pl.from_pandas(TABLE.drop(columns="x"))):
        assert read_table(table, where=where)["site"].places.tolist() == rows


def test_rows_that_are_left_out_are_not_read():
    assert read_table(TABLE, where={"flag": "Y"})["x"].numbers().tolist() == [5, 8]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"site": [1, 4]}, "asks for '4'"),
        ({"site": 3, "flag": "Y"}, "no row"),
        ({"centre": 1}, "no column"),
        ("site == 1", "a value for each column"),
    ],
)
def test_a_condition_that_may_be_mistyped_is_refused(where, message):
    with pytest.raises(InputError, match=message):
        read_table(TABLE, where=where)


def test_values_that_only_case_tells_apart_are_not_merged_unasked():
    table = pd.DataFrame({"gene": ["AA", "Aa", "aa"]})
    with pytest.raises(InputError, match="letter case"):
        read_table(table, where={"gene": "Aa"})
    assert len(read_table(table.astype("category"), where={"gene": "Aa"})) == 1


def test_flags_are_split_outside_quotation_marks():
    assert [lists.items(row) for row in lists.rows('a, "b;c";"d,e",')] == [["a", "b;c"], ["d,e"]]
    assert lists.slots(",p2") == [None, "p2"]
    assert lists.numbers("rates", "1, 2.5") == [1, 2.5]
    assert lists.pairs("effects", "sex=F=0.5,age=1", "age=1") == {"sex=F": "0.5", "age": "1"}
    with pytest.raises(InputError, match="--time-grid takes numbers"):
        lists.numbers("time_grid", "1,,2")
    options = TableOptions(where=("band=>=65,site=1", "site=2"))
    assert options.table_arguments()["where"] == {"band": [">=65"], "site": ["1", "2"]}


def test_the_note_says_in_words_which_rows_were_kept():
    sheet = read_table(TABLE, where={"site": [1, 2], "flag": None})
    assert sheet.notes == ["Kept the 1 of 4 rows in which site is 1 or 2 and flag is empty."]
