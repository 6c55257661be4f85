import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment, SojournWarning


def create(database=":memory:", **settings):
    usual = {"arms": ["call", "kit"], "better": "shorter", "goal": sj.SurvivalAt(14), "random_state": 0}
    return Experiment.create(database, **usual | settings)


def weeks(experiment, delay, claims_complete=False, n_weeks=10):
    """Run two equal arms, the kit's reports `delay` days late, and yield each week's status."""
    rng, due = np.random.default_rng(0), pd.DataFrame()
    for today in range(0, 7 * n_weeks, 7):
        people = experiment.assign_batch(pd.DataFrame({"id": np.arange(200) + 200 * today}), at=today)
        at = today + np.ceil(rng.exponential(15, 200))
        due = pd.concat([due, people[["id"]].assign(at=at, known=at + delay * (people["arm"] == "kit"))])
        complete_to = today + 7 if claims_complete else None
        experiment.record_batch(due[due["known"] <= today + 7], event=True, complete_to=complete_to)
        yield experiment.status(as_of=today + 7)


def test_a_late_arm_is_waited_for_from_the_start_and_shown(tmp_path):
    experiment = create(tmp_path / "late.db", planned_size=2000)
    statuses = list(weeks(experiment, 21))
    assert [status.best for status in statuses] == [None] * 10
    assert "kit may be late" in statuses[1].cautions[0]
    last = statuses[-1]
    assert last.arms["reporting_delay"].tolist() == [0, 21]
    assert last.complete_to == 49 and "kit come about 21 time units late" in str(last)
    assert last.arms.loc["kit", "assigned"] > 700
    assert Experiment.open(tmp_path / "late.db").verify() == 2000
    experiment.close_enrolment()
    assert "wait for the reports on kit, which take about 21" in experiment.status().next_step


def test_deaths_that_come_on_time_do_not_hide_results_that_come_late():
    experiment, rng = create(policy=sj.EqualAllocation()), np.random.default_rng(0)
    people = experiment.assign_batch(pd.DataFrame({"id": range(2000)}), at=0)
    people = people.assign(at=np.ceil(rng.exponential(15, 2000)), event=rng.choice([1, 2], 2000))
    known = people["at"] + 40 * ((people["arm"] == "kit") & (people["event"] == 1))
    for today in range(7, 70, 7):
        experiment.record_batch(people[known <= today], event_value=1, competing_values=2)
        assert experiment.status().best is None


def test_reports_on_time_hold_nothing_back():
    statuses = list(weeks(create(), 0))
    assert [(status.complete_to, status.cautions) for status in statuses] == [
        (day, []) for day in range(7, 71, 7)
    ]


@pytest.mark.parametrize(
    ("lag", "broken"), [(None, "breaks complete_to"), (2, "breaks the reporting_lag of 2")]
)
def test_a_statement_that_is_broken_is_pointed_out_and_allowed_for(lag, broken):
    with pytest.warns(SojournWarning, match=broken):
        *_, last = weeks(
            create(reporting_lag=lag, policy=sj.EqualAllocation()), 21, claims_complete=lag is None
        )
    assert last.arms["late_reports"].astype(bool).tolist() == [False, True]
    assert last.complete_to == 49 and last.best is None and "broke the stated" in str(last)


def test_a_history_that_is_typed_in_any_order_or_with_a_straggler_is_not_late():
    rng = np.random.default_rng(0)
    outcomes = pd.DataFrame({"id": range(200), "at": rng.uniform(1, 50, 200)})
    whole, singly, straggling = (create() for _ in range(3))
    for experiment in (whole, singly, straggling):
        experiment.assign_batch(outcomes, at=0)
    whole.record_batch(outcomes)
    for row in outcomes.itertuples():
        singly.record(row.id, row.at)
    straggling.record_batch(outcomes[1:], complete_to=outcomes["at"].max())
    with pytest.warns(SojournWarning, match="'0' came late"):
        straggling.record_batch(outcomes[:1])
    assert whole.status().complete_to == singly.status().complete_to == straggling.status().complete_to
    pd.testing.assert_frame_equal(whole.status().arms, singly.status().arms)


def test_only_events_that_will_count_are_promised():
    experiment = create()
    experiment.assign_batch(pd.DataFrame({"id": ["a", "b", "c"]}), at=0)
    experiment.record_many([{"id": "a", "at": 12}, {"id": "b", "at": 15}], complete_to=10)
    assert experiment.status().pending_events == 1
