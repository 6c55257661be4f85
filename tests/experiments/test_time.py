"""Nothing that has not happened counts, and what has happened stays as it was."""

import time
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment, InputError, SojournWarning
from sojourn.experiments.log.randomisation import uniforms
from sojourn.experiments.results import ConflictError
from tests.experiments.test_experiment import create, eventful_run

PRESENT = {"date": date.today, "timestamp": datetime.now, "zoned": lambda: datetime.now(UTC)}


@pytest.mark.parametrize("clock", PRESENT)
def test_nothing_can_be_dated_ahead(clock):
    experiment, now = create(), PRESENT[clock]()
    ahead = now + (timedelta(days=2) if clock == "date" else timedelta(hours=1))
    with pytest.raises(InputError, match="future"):
        experiment.assign("first", ahead)
    experiment.assign("p", now - timedelta(50))
    for call in (
        lambda: experiment.assign("q", ahead),
        lambda: experiment.assign_batch(pd.DataFrame({"id": ["q", "r"], "at": [now, ahead]})),
        lambda: experiment.record("p", ahead),
        lambda: experiment.record_batch(pd.DataFrame({"id": ["p"], "at": [ahead]}), event=False),
        lambda: experiment.record_many([], complete_to=ahead),
    ):
        with pytest.raises(InputError, match="future"):
            call()
    assert experiment.assign("q", now).new


def test_a_writer_whose_clock_is_a_little_fast_is_believed():
    experiment, soon = create(), datetime.now(UTC) + timedelta(minutes=2)
    at = experiment.assign("p", soon).at
    assert experiment.assign("q").at == at
    experiment.record("p", soon)
    assert experiment.status().arms[["assigned", "events"]].sum().tolist() == [2, 1]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs tzset")
def test_a_moment_without_a_zone_is_in_the_machines(monkeypatch):
    in_auckland = datetime.now(UTC).replace(tzinfo=None) + timedelta(hours=12)
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "UTC0")
            time.tzset()
            with pytest.raises(InputError, match="TZ"):
                create().assign("p", in_auckland)
            patch.setenv("TZ", "NZST-12")
            time.tzset()
            assert create().assign("p", in_auckland).new
    finally:
        time.tzset()


def test_an_as_of_in_the_future_invents_no_follow_up():
    experiment = create(reporting_lag=7)
    experiment.assign("p", date.today() - timedelta(50))
    with pytest.warns(SojournWarning, match="future"):
        assert experiment.export(as_of="2204-01-01")["time"].item() == 43


@pytest.mark.parametrize("lag", [None, 0])
def test_among_numbers_a_stray_outcome_moves_nobody_elses_follow_up(lag):
    experiment = create(reporting_lag=lag)
    experiment.assign_batch(pd.DataFrame({"id": range(100)}), at=1000)
    experiment.record_batch(pd.DataFrame({"id": range(20), "at": range(1031, 1051)}))
    experiment.record(20, at=10_510)
    with pytest.warns(SojournWarning, match="'20'"):
        people = experiment.export()
    assert (people["time"].max(), people["event"].sum()) == (50, 20)
    experiment.record_many([], complete_to=10_510)
    assert experiment.export()["event"].sum() == 21


@pytest.mark.parametrize("covariates", [None, ["x"]])
def test_after_a_withdrawal_decisions_are_as_if_the_person_had_never_come(database, covariates):
    holders = create(database, covariates=covariates), Experiment.open(database)
    people = pd.DataFrame({"id": range(80), "at": np.arange(80.0), "x": np.arange(80) % 3, "arm": "kit"})
    people.loc[::2, "arm"] = "letter"
    outcomes = people[["id"]].assign(at=people["at"] + np.where(people["arm"] == "kit", 6, 7))
    clean, values = create(covariates=covariates), covariates and {"x": 1}
    for experiment in (clean, holders[0]):
        experiment.assign_batch(people, given_arm="arm")
        experiment.record_batch(outcomes)
    holders[1].assign("typo", 9000, covariates=values)
    with pytest.raises(ConflictError, match=r"'typo'.*withdraw"):
        holders[0].assign("next", 90, covariates=values)
    assert holders[0].withdraw("typo") and not holders[0].withdraw("typo")

    given = holders[1].assign("next", 90, covariates=values)
    assert given.probabilities == clean.assign("next", 90, covariates=values).probabilities
    assert given.probabilities["kit"] != 0.5
    for experiment in (*holders, Experiment.open(database)):
        assert experiment.export()["id"].tolist() == clean.export()["id"].tolist()
        assert experiment.verify() == 2
        assert experiment.export_log()["kind"].tolist()[-3:] == ["assignment", "withdrawal", "assignment"]
        assert "withdrawn as mistakes, and left out: 1." in experiment.status().verdict


def test_a_withdrawn_draw_is_not_used_again():
    experiment = create(policy=sj.EqualAllocation(), planned_size=None)
    experiment.assign_batch(pd.DataFrame({"id": range(5)}), at=0)
    experiment.withdraw([1, 4])
    arms = experiment.assign_batch(pd.DataFrame({"id": range(5, 45)}), at=0)["arm"]
    assert (arms == "kit").tolist() == (uniforms(0, 5, 40) >= 0.5).tolist()


def test_somebody_with_an_outcome_is_withdrawn_only_once_it_is_retracted():
    experiment = eventful_run(create())
    person = experiment.export().query("event == 1")["id"].iloc[0]
    with pytest.raises(ConflictError, match="retract"):
        experiment.withdraw(person)
    experiment.retract(person)
    experiment.withdraw(person)
    experiment.assign("next", at=80)
    assert (len(experiment), experiment.verify()) == (150, 151)


@pytest.mark.parametrize("correction", [False, True])
def test_an_old_file_undoes_no_retraction_correction_or_withdrawal(database, correction):
    experiment = create(database)
    people = pd.DataFrame({"id": ["retracted", "corrected", "withdrawn", "late"], "at": 0})
    file = people.assign(at=[5, 6, 7, 8])
    experiment.assign_batch(people)
    experiment.record_batch(file[:3])
    experiment.retract("retracted")
    experiment.record("corrected", at=4, correction=True)
    experiment.retract("withdrawn")
    experiment.withdraw("withdrawn")
    for sender in (experiment, Experiment.open(database)):
        with pytest.warns(SojournWarning, match="'retracted', 'corrected', 'withdrawn'"):
            assert sender.record_batch(file, correction=correction).outdated == 3
        with pytest.warns(SojournWarning, match="no arm to 'withdrawn'"):
            assert sender.assign_batch(people)["arm"].isna().tolist() == [False, False, True, False]
        with pytest.raises(ConflictError, match="withdrawn"):
            sender.assign_batch(people.assign(at=1))
        assert sender.export()["outcome_at"].fillna(-1).tolist() == [-1, 4, 8]
    with pytest.raises(ConflictError, match="retracted"):
        experiment.record("retracted", at=5)
    assert experiment.record("retracted", at=5, correction=True)
    assert experiment.record_batch(file[:1]).repeated == 1


def test_an_old_file_does_not_repeat_a_limit_that_was_corrected():
    experiment, file = create(), pd.DataFrame({"id": ["p"], "at": [5]})
    experiment.assign("p", at=0)
    experiment.record_batch(file, complete_to=70)
    experiment.record_many([], complete_to=7, correction=True)
    experiment.record_batch(file, complete_to=70)
    assert experiment.status().complete_to == 7


def decided(day, arms=("letter", "kit", "call"), **settings):
    """The kit is five times as quick as every other arm."""
    experiment = create(
        arms=list(arms), policy=sj.EqualAllocation(), planned_size=None, goal=sj.HazardRatio(), **settings
    )
    people = experiment.assign_batch(pd.DataFrame({"id": range(300)}), at=day(0))
    days = np.random.default_rng(0).exponential(np.where(people["arm"] == "kit", 4, 20)).clip(1, 40)
    experiment.record_batch(people[["id"]].assign(at=[day(int(each)) for each in days]))
    return experiment


@pytest.mark.parametrize("day", [float, lambda days: date(2024, 1, 1) + timedelta(days)])
def test_later_steering_leaves_a_past_status_and_export_as_they_were(day):
    experiment = decided(day)
    status, people = experiment.status(day(30)), experiment.export(day(30))
    experiment.add_arm("visit")
    experiment.retire_arm("kit")
    experiment.assign("late", day(50))
    experiment.assign("later", day(60))
    experiment.close_enrolment()
    assert str(experiment.status(day(30))) == str(status)
    pd.testing.assert_frame_equal(experiment.export(day(30)), people)
    between = experiment.status(day(55))
    assert (between.state, between.arms["retired"].tolist()) == ("running", [False, True, False, False])
    assert experiment.status().state == "closed"


def test_on_a_calendar_a_change_counts_from_the_day_on_which_it_was_made(monkeypatch):
    experiment = decided(lambda days: date.today() - timedelta(100 - days))
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 10 * 86_400)
        experiment.pause()
    states = [experiment.status(date.today() - timedelta(ago)).state for ago in (12, 9)]
    assert states == ["running", "paused"]


def test_retiring_the_losing_arms_keeps_the_verdict():
    experiment = decided(float)
    verdict = experiment.status().verdict
    assert verdict.startswith("kit is best")
    for arm in ("call", "letter"):
        experiment.retire_arm(arm)
        assert experiment.status().best == "kit"
    assert experiment.status().verdict == verdict


def test_an_arm_retired_without_a_trial_neither_spoils_a_verdict_nor_earns_one():
    experiment = decided(float, arms=["letter", "kit"])
    experiment.add_arm("untried")
    experiment.retire_arm("untried")
    experiment.retire_arm("letter")
    assert experiment.status().best == "kit"
    assert "kit is best of letter, kit:" in experiment.status().verdict
    experiment.add_arm("untried")
    experiment.retire_arm("kit")
    assert experiment.status().best is None
