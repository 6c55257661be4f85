"""Rows that could be read in two ways are never read silently in one."""

import pandas as pd
import pytest

from sojourn import Experiment, InputError, SojournWarning


@pytest.fixture
def experiment():
    experiment = Experiment.create(":memory:", arms=["a", "b"], better="shorter", clustered_by="home")
    experiment.assign_batch(
        pd.DataFrame({"id": range(8), "home": [f"McH{n}" for n in range(8)]}), at="2024-03-04"
    )
    return experiment


@pytest.mark.parametrize("code", ["no", False, 0, "not yet"])
def test_an_undated_no_does_not_pass_over_a_recorded_event(experiment, code):
    experiment.record(1, "2024-03-09")
    table = pd.DataFrame({"id": [1, 2], "at": None, "event": code})
    with pytest.raises(InputError, match=r"'1'.*retract"):
        experiment.record_batch(table, correction=True)
    with pytest.warns(SojournWarning, match="event of '1' stands"):
        experiment.record_batch(table)
    experiment.retract(1)
    assert experiment.record_batch(table, correction=True).waiting == 2


@pytest.mark.parametrize("homes", [["mch1", "x"], ["H1", "h1"]])
def test_clusters_that_differ_only_by_case_are_refused(experiment, homes):
    table = pd.DataFrame({"id": [8, 9], "home": homes})
    with pytest.raises(InputError, match=r"letter case.*exact_ids"):
        experiment.assign_batch(table, at="2024-03-05")
    assert experiment.assign_batch(table, at="2024-03-05", exact_ids=True)["new"].all()
    assert experiment.assign_batch(table.assign(id=[10, 11]), at="2024-03-05")["new"].all()


@pytest.mark.parametrize(("yes", "no"), [(True, False), (1, 0), ("TRUE", "FALSE")])
@pytest.mark.parametrize(("meaning", "n_dropouts"), [("waiting_values", 0), ("no_event_values", 5)])
def test_false_beside_the_date_of_an_export_must_be_explained(experiment, yes, no, meaning, n_dropouts):
    dates = ["2024-03-06", "2024-03-07", *["2024-03-11"] * 3, "2024-03-12"]
    table = pd.DataFrame({"id": range(6), "at": dates, "event": [yes, *[no] * 5]})
    with pytest.raises(InputError, match=r"2024-03-11.*waiting_values.*no_event_values"):
        experiment.record_batch(table)
    assert experiment.record_batch(table, **{meaning: no}).new == 1 + n_dropouts


def test_dropouts_on_their_own_dates_need_no_explanation(experiment):
    table = pd.DataFrame({"id": range(6), "at": pd.date_range("2024-03-05", periods=6), "event": False})
    assert experiment.record_batch(table).new == 6
