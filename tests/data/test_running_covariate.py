import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn.data.covariates import RunningCovariate
from sojourn.errors import InputError
from sojourn.tables.reader import read_table

CELLS = ["unknown", "none", "NA", "", None, "41", 41, 67.5, True, "false", "<5", "low", "Low", "high", "inf"]


def singly(values, known):
    read = []
    for value in values:
        read.append(known.read(value))
        known = known.after(read[-1])
    return read, known.numeric


@pytest.mark.parametrize(
    ("values", "read", "numeric"),
    [
        (["unknown", "none", "41", "unknown"], ["unknown", "none", 41, None], True),
        (["pending", "pending", "67.5"], ["pending", "pending", 67.5], True),
        (["none", "light", "Light", "heavy"], ["none", "light", "light", "heavy"], False),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"], False),
        (["<65", "65+", None], ["<65", "65+", None], False),
        ([True, "false"], [1, 0], True),
    ],
)
def test_one_word_does_not_make_a_category(values, read, numeric):
    assert singly(values, RunningCovariate("x")) == (read, numeric)


@pytest.mark.parametrize("values", [[41, "high"], ["1,5"], ["low", "high", 2], ["#REF!"]])
def test_a_value_of_the_other_kind_is_refused(values):
    with pytest.raises(InputError, match="covariate 'x'"):
        singly(values, RunningCovariate("x"))


@given(st.lists(st.sampled_from(CELLS), min_size=1, max_size=6), st.sampled_from([None, True, False]))
def test_a_column_is_read_as_its_values_are_one_by_one(values, numeric):
    known, column = RunningCovariate("x", numeric), read_table(pd.DataFrame({"x": values}, dtype=object))["x"]
    try:
        expected = singly(values, known)[0]
    except InputError:
        with pytest.raises(InputError):
            known.read_column(column)
    else:
        assert known.read_column(column) == expected


def test_value_labels_name_the_levels_unless_the_codes_were_taken_as_numbers(tmp_path):
    labels = {"x": {1: "white", 2: "black"}}
    pyreadstat.write_sav(pd.DataFrame({"x": [2, 1]}), tmp_path / "t.sav", variable_value_labels=labels)
    column = read_table(tmp_path / "t.sav")["x"]
    assert RunningCovariate("x").read_column(column) == ["black", "white"]
    assert RunningCovariate("x", True).read_column(column) == [2, 1]


def test_a_refusal_shows_the_value_as_it_is_typed():
    with pytest.raises(InputError, match="is 'inf'"):
        RunningCovariate("x").read_column(read_table(pd.DataFrame({"x": [1, float("inf")]}))["x"])
