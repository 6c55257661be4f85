from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from sojourn.data.covariates import code_features, learn_features
from sojourn.data.features import Covariate
from sojourn.errors import InputError
from sojourn.tables.events import event_column
from sojourn.tables.reader import read_table


def column(cells):
    return read_table(pd.DataFrame({"x": cells}))["x"]


def events(cells, **options):
    return event_column("x", None, **options)[1].read(column(cells))


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        ([1, 0, 1], {}),
        ([True, False, True], {}),
        (["Yes", " no", "TRUE"], {}),
        (["1.0", "0", "1"], {}),
        ([2, 1, 2], {"event_value": "2"}),
        ([0, 1, 0], {"event_value": 0}),
        ([1.0, 0.0, 1.0], {"event_value": True}),
        (["Died", "none", "died"], {"event_value": "died"}),
        ([2, 0, 1], {"event_value": [1, 2], "no_event_values": 0}),
    ],
)
def test_event_codes_are_standard_or_named(cells, options):
    assert events(cells, **options).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([1, 2, 1], {}, "row 2 .* codes are 1, 2. Say with event_value"),
        ([0, 1, 2], {"event_value": 2}, "competing event"),
        ([0, 1, 2], {"event_value": 2, "no_event_values": 0}, "row 2"),
        (["died", "died"], {"event_value": "dead"}, "unknown meaning"),
        ([0, 1], {"event_value": 1, "no_event_values": [0, 1.0]}, "in both"),
        ([1, None], {}, "no value in row 2"),
    ],
)
def test_event_codes_are_never_guessed(cells, options, message):
    with pytest.raises(InputError, match=message):
        events(cells, **options)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("2 10 1.0 NA", (1, 2, 10)),
        ("01 02", ("01", "02")),
        ("0.5 1", (0.5, 1)),
        ("None drug NA", ("drug", "None")),
        ("None 1 2", (1, 2)),
        ("+ - ?", ("-", "+")),
        ("arm10 Arm2 arm2 arm2", ("arm2", "arm10")),
        ("AA Aa aa", ("AA", "Aa", "aa")),
    ],
)
def test_labels_in_a_file_keep_their_spelling_and_type(tmp_path, text, labels):
    path = tmp_path / "labels.csv"
    path.write_text("x,y\n" + "".join(f"{cell},1\n" for cell in text.split()))
    assert set(map(repr, read_table(path)["x"].labels()[1])) == set(map(repr, labels))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([2.0, np.nan, 1.0], (1, 2)),
        (["1", "0"], ("0", "1")),
        ([True, False], (False, True)),
        (["NA", "EU", None], ("EU", "NA")),
        (["b10", "B2"], ("B2", "b10")),
        (np.array([0.1, 0.2], np.float32), (0.1, 0.2)),
        (pd.Categorical(["low", "high"], ["low", "middle", "high"]), ("low", "high")),
    ],
)
def test_labels_in_a_frame_keep_their_type_and_come_in_order(cells, labels):
    assert repr(column(cells).labels()[1]) == repr(labels)


def test_ids_have_one_identity_and_keep_their_case_and_every_digit():
    assert column([17, "17", 17.0, "p1", "P1"]).ids()[0].tolist() == [0, 0, 0, 1, 2]
    assert column([2**53 + 1]).ids()[1].tolist() == [2**53 + 1]
    with pytest.raises(InputError, match="too long to be exact"):
        column([2.0**60, 1.0]).ids()


def test_covariates_are_numbers_or_categories_and_missing_is_nan():
    frame = pd.DataFrame(
        {
            "number": ["1.5", "n/a", Decimal("2.125")],
            "text": ["b", None, "a"],
            "coded": [30, 10, 30],
            "declared": pd.Categorical([2, 1, 2]),
            "flag": pd.array([True, None, False]),
        }
    )
    features = learn_features(frame, categorical=["coded"])
    assert [each.levels for each in features.columns] == [None, ("a", "b"), (10, 30), (1, 2), None]
    expected = [[1.5, 1, 1, 1, 1], [np.nan, np.nan, 0, 0, np.nan], [2.125, 0, 1, 1, 0]]
    np.testing.assert_array_equal(features.values, expected)
    for row in range(3):
        alone = code_features(frame.iloc[[row], ::-1], features.columns)
        np.testing.assert_array_equal(alone.values, [expected[row]])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "high", "4"], r"row 3 \('high'\).*categorical"),
        (["(0.5)", "(0.7)", "0.2"], "holds numbers"),
        ([f"{weight} kg" for weight in range(60, 70)], "units"),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), "dates"),
        ([1, np.inf], "infinite values in row 2"),
        ([[1], [2]], "collections"),
    ],
)
def test_a_spoilt_measurement_does_not_become_a_category(cells, message):
    with pytest.raises(InputError, match=message):
        learn_features(pd.DataFrame({"x": cells}))


def test_bands_are_categories():
    assert learn_features(pd.DataFrame({"x": ["35-49", "21-34", "65+"]})).n_levels.tolist() == [3]


def test_an_unseen_level_is_refused_by_name():
    with pytest.raises(InputError, match=r"'site' .* row 2 \('Oslo'\). Use one of: Bern, Rome"):
        code_features(pd.DataFrame({"site": ["rome", "Oslo"]}), [Covariate("site", ("Bern", "Rome"))])
