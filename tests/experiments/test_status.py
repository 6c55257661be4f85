import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.experiments.log.completeness import Completeness
from sojourn.survival.cox import fit_cox
from tests.experiments.driving import drive
from tests.experiments.test_experiment import create, eventful_run


def four_people(**settings):
    experiment = create(**settings)
    people = pd.DataFrame({"id": list("abcd"), "at": [0, 1, 2, 12], "arm": ["letter", "kit"] * 2})
    experiment.assign_batch(people, given_arm="arm")
    return experiment


def follow_up(experiment, as_of):
    return experiment.export(as_of=as_of)[["time", "event"]].to_numpy().tolist()


def test_people_are_event_free_only_to_the_latest_outcome():
    experiment = four_people()
    assert follow_up(experiment, 20) == [[0, 0]] * 4
    experiment.record("b", at=8)
    assert follow_up(experiment, 20) == [[8, 0], [7, 1], [6, 0], [0, 0]]
    assert follow_up(experiment, 5) == [[5, 0], [4, 0], [3, 0]]
    experiment.record("b", at=6, correction=True)
    assert experiment.status(as_of=20).complete_to == 6


def test_events_past_a_declared_limit_wait_with_everybody_else():
    experiment = four_people()
    experiment.record_many([{"id": "a", "at": 3}, {"id": "b", "at": 15}], complete_to=10)
    assert follow_up(experiment, 20) == [[3, 1], [9, 0], [8, 0], [0, 0]]
    arms = experiment.status(as_of=20).arms
    assert arms[["assigned", "events", "events_counted"]].to_numpy().tolist() == [[2, 1, 1], [2, 1, 0]]
    experiment.record_many([], complete_to=4)
    assert experiment.status(as_of=20).complete_to == 10
    experiment.record_many([], complete_to=4, correction=True)
    assert experiment.status(as_of=20).complete_to == 4


def test_a_stated_lag_sets_the_limit():
    experiment = four_people(reporting_lag=5)
    experiment.record("b", at=17)
    assert follow_up(experiment, 20) == [[15, 0], [14, 0], [13, 0], [3, 0]]
    assert follow_up(experiment, 22)[1] == [16, 1]


@pytest.mark.parametrize("lag", [None, 0, 3])
def test_nothing_dated_later_affects_a_decision(lag):
    told, untold = (eventful_run(create(reporting_lag=lag)) for _ in range(2))
    for person in told.export().query("outcome_at.isna()")["id"]:
        told.record(person, at=300.5)
    assert told.assign("next", at=300) == untold.assign("next", at=300)


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | st.integers(0, 20))), st.integers(-1, 20))
def test_the_limit_is_the_latest_standing_outcome_so_far(reports, declared):
    rule = Completeness(None)
    rule.declare(declared)
    for person, moment in reports:
        rule.observe([person], [moment], corrected=[person])
    standing = [moment for moment in dict(reports).values() if moment is not None]
    expected = [max([min(declared, at), *(each for each in standing if each <= at)]) for at in range(22)]
    assert [rule.for_decisions(np.array([at]))[0] for at in range(22)] == expected
    assert rule.for_decisions(np.arange(22.0)).tolist() == expected
    assert rule.for_decisions(np.arange(9.0, 12)).tolist() == expected[9:12]


def test_the_share_with_the_event_is_kaplan_meier_and_unknown_past_follow_up():
    experiment = four_people(reporting_lag=0)
    experiment.record("a", at=4)
    assert experiment.status(as_of=13, by=5).arms["share_with_event"].tolist() == [0.5, 0]
    assert experiment.status(as_of=13, by=50).arms["share_with_event"].isna().all()


def test_without_events_there_is_no_estimate_and_no_verdict():
    for experiment in (create(), four_people()):
        status = experiment.status()
        assert status.best is None
        assert status.arms.index.tolist() == ["letter", "kit"]
        assert np.isnan(status.arms.loc["kit", "hazard_ratio"])
        assert status.arms.loc["kit", ["lower", "upper"]].tolist() == [0, np.inf]
        assert "shorter" in str(status)


def test_beating_the_first_arm_does_not_make_an_arm_the_best():
    experiment, random = (
        create(arms=["letter", "kit", "call"], goal=sj.HazardRatio()),
        np.random.default_rng(0),
    )
    people = pd.DataFrame({"id": range(600), "at": 0, "arm": ["letter", "kit", "call"] * 200})
    experiment.assign_batch(people, given_arm="arm", randomised=True)
    experiment.record_batch(people[["id"]].assign(at=random.exponential([3, 1, 1] * 200)))
    status = experiment.status()
    assert (status.arms["lower"][1:] > 1).all()
    assert (status.arms["lower"][1:] < 3).all() and (status.arms["upper"][1:] > 3).all()
    assert status.best is None
    assert "kit" in status.verdict and "call" in status.verdict
    assert status.allocation.sum().tolist() == [200, 200, 200]


def test_a_real_trial_with_its_dates_reproduces_the_interim_cox_fits_of_r(shared):
    trial = shared / "data" / "udca.csv"
    experiment = create(arms=["placebo", "udca"], better="longer")
    experiment.assign_batch(trial, at="entry_date", given_arm="arm")
    assert experiment.record_batch(trial, at="event_date", last_seen="last_visit_date").events == 72
    cases = json.loads((shared / "golden" / "survival.json").read_text())["cases"]
    interim = [case for case in cases if case["id"].startswith("udca_as_of")]
    assert len(interim) == 6
    for case in interim:
        as_of, expected = case["input"]["as_of"]["at"], case["expected"]
        people = experiment.export(as_of=as_of)
        treated = (people[["arm"]] == "udca").to_numpy(float)
        fit = fit_cox(treated, people["time"], people["event"], ties=case["input"]["ties"])
        assert fit.coefficients == pytest.approx(expected["coef"], abs=1e-6)
        assert fit.standard_errors == pytest.approx(expected["se"], abs=1e-6)
        arms = experiment.status(as_of).arms
        assert arms[["assigned", "events"]].sum().tolist() == [expected["n"], expected["events"]]
        assert arms.loc["udca", "lower"] < np.exp(expected["coef"][0]) < arms.loc["udca", "upper"]


def test_a_scenario_driven_live_has_the_regret_that_simulate_gives():
    scenario = sj.Scenario.weibull(n=150, median=0.03, log_hazard_ratios=[0, 0.8], better="shorter")
    policy = sj.default_policy(planned_size=150)
    live = np.array([(drive(scenario, seed, policy=policy) == 0).sum() for seed in range(50)])
    simulated = sj.simulate(scenario, {"it": policy}, replicates=1000, random_state=0).summary.iloc[0]
    error = np.hypot(live.std(ddof=1) / np.sqrt(len(live)), simulated["regret_se"])
    assert abs(live.mean() - simulated["regret"]) < 3 * error < 8


def test_people_to_whom_an_arm_is_closed_do_not_make_the_other_look_bad():
    rng, experiment = np.random.default_rng(0), create(policy=sj.EqualAllocation(), planned_size=None)
    slow = rng.random(2000) < 0.4
    people = pd.DataFrame({"id": range(2000), "at": 0, "open_arms": np.where(slow, "letter", "letter|kit")})
    experiment.assign_batch(people)
    experiment.record_batch(people[["id"]].assign(at=rng.exponential(np.where(slow, 10, 1))))
    status = experiment.status()
    assert status.best is None
    assert status.arms.loc["kit", "lower"] < 1 < status.arms.loc["kit", "upper"]
    assert f"{(~slow).sum():,} who could have had any" in status.verdict
