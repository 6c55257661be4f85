import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sojourn.errors import InputError
from sojourn.tables.labels import as_label, find_label, label_array, label_key, spelling, spellings


@pytest.mark.parametrize("value", [17, "17", 17.0, " 17.0 ", np.int32(17), np.float32(17), "17.00"])
def test_a_whole_number_has_one_identity(value):
    assert label_key(value) == "17"
    assert type(as_label(value)) is int


@pytest.mark.parametrize("text", ["001", "1.10", "1e5", "+17", "None", "NA", "1_000"])
def test_text_that_a_number_would_change_keeps_its_spelling(text):
    assert as_label(text) == text
    assert label_array([text, "2"]).tolist() == [text, "2"]


@pytest.mark.parametrize("value", [None, "", "  ", float("nan"), [1], {"id": 1}])
def test_an_empty_or_compound_id_is_refused(value):
    with pytest.raises(InputError, match="id or a label"):
        label_key(value)


@pytest.mark.parametrize(
    ("value", "known", "position"),
    [
        (" DRUG  a", ["placebo", "Drug A"], 1),
        ("a", ["A", "a"], 1),
        ("aA", ["AA", "aa"], -1),
        ("0,50", [0.25, 0.5], 1),
        ("TRUE", [False, True], 1),
        ("001", [1], -1),
        ("Zu\u0308rich", ["Bern", "Zürich"], 1),
    ],
)
def test_a_label_is_found_loosely_only_where_that_is_unambiguous(value, known, position):
    assert find_label(value, known) == position


@given(st.lists(st.text("01.a -\n", max_size=4)) | st.lists(st.integers()))
@example(["1.0", "-2.00", "01.0", "a1.0", "1.05", "", "0.0"])
def test_many_values_are_spelled_as_each_one_is(values):
    assert spellings(values) == [spelling(value) for value in values]


def test_reading_a_table_loads_no_model_library():
    code = (
        "import sys, sojourn.tables.labels; assert 'pandas' not in sys.modules;"
        "import sojourn.tables.dates, sojourn.data.trajectories;"
        "assert not {'sklearn', 'numba', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
