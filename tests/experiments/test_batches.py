from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from sojourn import Experiment, InputError, SojournWarning
from sojourn.experiments.results import ConflictError, Recorded
from tests.experiments.test_experiment import create, eventful_run


def enrolled(database=":memory:"):
    experiment = create(database)
    experiment.assign_batch(pd.DataFrame({"id": ["001", "002", "003"], "at": "2024-03-01"}))
    return experiment


def test_a_batch_equals_the_same_people_one_by_one(database):
    single, batched = eventful_run(create()), eventful_run(create(database))
    people = pd.DataFrame({"id": range(1000, 1170), "at": 75 + np.arange(170) // 3})
    people["may get"] = np.resize(["kit;call", "", "call", "letter;kit"], 170)
    answers = batched.assign_batch(people, open_arms="may get")
    for person, at, arms in people.to_numpy().tolist():
        single.assign(person, at, open_arms=arms.split(";") if arms else None)
    pd.testing.assert_frame_equal(batched.export(), single.export(), check_exact=True)
    assert answers["arm"].tolist() == single.export()["arm"].tolist()[150:]
    assert batched.verify() == 320


def test_a_batch_enters_in_order_of_date_and_answers_in_the_order_of_the_file():
    experiment = create()
    known = experiment.assign("k", at=5)
    answers = experiment.assign_batch(pl.DataFrame({"id": ["b", "k", "a", "b"], "at": [9, 1, 7, 9]}))
    assert answers["id"].tolist() == ["b", "k", "a", "b"]
    assert answers["new"].tolist() == [True, False, True, False]
    assert answers["at"].tolist() == [9, 5, 7, 9]
    assert answers["arm"][1] == known.arm
    assert answers["arm"][0] == answers["arm"][3]
    assert experiment.export()["id"].tolist() == ["k", "a", "b"]


def test_one_bad_row_stops_a_whole_batch(database):
    experiment = enrolled(database)
    before = experiment.export_log()
    with pytest.raises(InputError, match="late"):
        experiment.assign_batch(pd.DataFrame({"id": ["fine", "late"], "at": ["2024-03-05", "2024-02-20"]}))
    with pytest.raises(InputError, match="004"):
        experiment.record_batch(pd.DataFrame({"id": ["001", "004"], "at": "2024-03-20"}))
    with pytest.raises(InputError, match="001"):
        experiment.record_batch(
            pd.DataFrame({"id": "001", "at": ["2024-03-20", "2024-03-21"]}), correction=True
        )
    for view in (experiment, Experiment.open(database)):
        pd.testing.assert_frame_equal(view.export_log(), before)


def test_a_cumulative_file_can_be_sent_again(tmp_path):
    file = tmp_path / "outcomes.csv"
    file.write_text("id;at;event\n001;20/03/2024;yes\n002;05/04/2024;no\n003;;\n")
    experiment = enrolled()
    assert experiment.record_batch(file, complete_to="2024-04-07", no_event_values="no") == Recorded(
        2, 0, 1, 0, 1
    )
    size = len(experiment.export_log())
    assert experiment.record_batch(file, complete_to="2024-04-07", no_event_values="no") == Recorded(
        0, 0, 0, 2, 1
    )
    assert len(experiment.export_log()) == size
    assert experiment.export()[["time", "event"]].to_numpy().tolist() == [[19, 1], [35, 0], [37, 0]]

    file.write_text("id;at;event\n001;21/03/2024;yes\n")
    with pytest.raises(ConflictError, match="001"):
        experiment.record_batch(file)
    assert experiment.record_batch(file, correction=True).corrected == 1


def test_rows_are_not_taken_for_events_when_another_column_may_say_otherwise():
    outcomes = pd.DataFrame({"id": ["001", "002"], "at": "2024-03-20", "status": [2, 1]})
    experiment = enrolled()
    with pytest.raises(InputError, match="status"):
        experiment.record_batch(outcomes)
    with pytest.raises(InputError, match="event_value"):
        experiment.record_batch(outcomes, event="status")
    assert experiment.record_batch(outcomes, event="status", event_value=2).events == 1
    assert enrolled().record_batch(outcomes, event=True).events == 2


def test_an_event_without_a_date_is_refused():
    with pytest.raises(InputError, match="002"):
        enrolled().record_batch(pd.DataFrame({"id": ["001", "002"], "at": ["2024-03-20", None], "event": 1}))


def test_ambiguous_dates_need_their_order():
    people = pd.DataFrame({"id": ["p"], "at": ["03/04/2024"]})
    with pytest.raises(InputError, match="day"):
        create().assign_batch(people)
    experiment = create()
    experiment.assign_batch(people, date_order="dmy")
    assert experiment.assign("p").at == date(2024, 4, 3)


def test_a_file_without_dates_is_not_stamped_unasked():
    with pytest.raises(InputError, match="entered"):
        create().assign_batch(pd.DataFrame({"id": ["p"], "entered": ["2024-03-20"]}))


def test_a_file_gives_the_covariates_that_single_calls_give(tmp_path):
    file = tmp_path / "people.csv"
    file.write_text('id;age;site\na;41,5;north\nb;;"far\nsouth"\nc;60;\n')
    batched, single = (create(covariates=["age", "site"]) for _ in range(2))
    batched.assign_batch(file, at=0)
    for person, age, site in (("a", 41.5, "north"), ("b", None, "far south"), ("c", 60, None)):
        single.assign(person, at=0, covariates={"age": age, "site": site})
    pd.testing.assert_frame_equal(batched.export(), single.export())
    assert batched.export()["age"].tolist()[::2] == [41.5, 60]


def test_arms_chosen_elsewhere_have_no_probabilities_and_must_agree_with_the_record():
    experiment = create()
    history = pd.DataFrame({"id": ["a", "b"], "at": [0, 1], "got": ["kit", "kit"]})
    experiment.assign_batch(history, given_arm="got")
    assert experiment.assign("a", at=0).probabilities is None
    assert experiment.export()["probability"].isna().all()
    with pytest.raises(ConflictError, match="b"):
        experiment.assign_batch(history.assign(got=["kit", "letter"]), given_arm="got")
    experiment.assign("c", at=2)
    assert experiment.verify() == 1


@pytest.mark.parametrize(("first", "second"), [("007", 7), ("7", "007"), ("007", "07")])
def test_ids_that_differ_from_enrolled_ones_only_by_zeros_are_refused(first, second):
    experiment = create()
    experiment.assign_batch(pd.DataFrame({"id": [first]}), at=0)
    again = pd.DataFrame({"id": [second, 8]})
    with pytest.raises(InputError, match=r"zeros.*exact_ids"):
        experiment.assign_batch(again, at=1)
    assert experiment.assign_batch(again, at=1, exact_ids=True)["new"].all()
    both = pd.DataFrame({"id": ["8", "08"]})
    assert experiment.assign_batch(both, at=1)["new"].tolist() == [False, True]


def test_a_spreadsheets_day_numbers_do_not_set_the_clock_unasked():
    people = pd.DataFrame({"id": ["p", "q"], "at": [45365, 45366]})
    with pytest.raises(InputError, match=r"dates.*clock"):
        create().assign_batch(people)
    assert create(clock="number").assign_batch(people)["at"].tolist() == [45365, 45366]


def test_a_cumulative_file_goes_on_past_a_withdrawn_duplicate():
    experiment = enrolled()
    arms = experiment.export()["arm"]
    experiment.withdraw("002")
    file = pd.DataFrame({"id": ["001", "002", "003", "004"], "at": ["2024-03-01"] * 3 + ["2024-03-08"]})
    with pytest.warns(SojournWarning, match="no arm to '002'"):
        answers = experiment.assign_batch(file)
        assert experiment.assign_batch(file[1:2])["arm"].isna().all()
    assert answers["id"].tolist() == file["id"].tolist()
    assert answers["new"].tolist() == [False, False, False, True]
    assert answers["arm"].fillna("")[:3].tolist() == [arms[0], "", arms[2]]
    assert experiment.export()["id"].tolist() == ["001", "003", "004"]


def test_an_old_file_of_outcomes_goes_on_past_people_who_were_enrolled_afresh():
    experiment = enrolled()
    file = pd.DataFrame({"id": ["001", "002"], "at": ["2024-03-02", "2024-03-09"]})
    experiment.record_batch(file)
    for person in file["id"]:
        experiment.retract(person)
        experiment.withdraw(person)
        experiment.assign(person, at="2024-03-05", correction=True)
    with pytest.warns(SojournWarning, match="'001'"):
        counts = experiment.record_batch(file)
    assert (counts.new, counts.outdated) == (1, 1)
    with pytest.raises(InputError, match="before entry"):
        experiment.record_batch(file.assign(at="2024-03-03"))
