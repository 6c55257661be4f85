"""A live experiment's goal: its decisions, its one final analysis, and what it says to do next."""

from datetime import date, timedelta

import httpx
import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.cli import main
from sojourn.reports.status_page import status_page
from sojourn.service.app import create_app
from tests.service.serving import TOKEN, serving

SHARE = sj.SurvivalAt(30)


def trial(shares, each, *, day=float, **settings):
    """Exactly these shares of each arm have the event on day 10. Outcomes are complete to day 30."""
    arms = list("abcde")[: len(shares)]
    usual = {
        "goal": SHARE,
        "planned_size": each * len(arms),
        "policy": sj.EqualAllocation(),
        "better": "shorter",
    }
    experiment = sj.Experiment.create(":memory:", arms=arms, **usual | settings)
    people = pd.DataFrame({"id": range(each * len(arms)), "arm": arms * each})
    experiment.assign_batch(people, at=day(0), given_arm="arm", randomised=True)
    rank = people["id"] // len(arms)
    share = np.tile(shares, each)
    happened = np.floor((rank + 1) * share + 1e-9) > np.floor(rank * share + 1e-9)
    experiment.record_batch(people.loc[happened, ["id"]].assign(at=day(10)), complete_to=day(30))
    return experiment


def weeks(experiment, first, last, rng, due):
    for week in range(first, last):
        people = experiment.assign_batch(pd.DataFrame({"id": np.arange(20) + 20 * week}), at=7 * week)
        due |= dict(
            zip(people["id"], 7 * week + rng.exponential(np.where(people["arm"] == "b", 12, 30)), strict=True)
        )
        seen = [{"id": person, "at": due.pop(person)} for person in list(due) if due[person] <= 7 * week + 7]
        experiment.record_many(seen, complete_to=7 * week + 7)


def test_the_estimates_are_the_shares_and_the_words_are_the_users():
    status = trial([0.15, 0.35], 400).status()
    assert status.arms["value"].tolist() == pytest.approx([0.85, 0.65])
    assert status.arms.loc["b", "difference"] == pytest.approx(-0.2)
    assert (status.arms["value_lower"] < status.arms["value"]).all()
    assert (status.best, status.final, status.arms["decision"].tolist()) == ("b", False, ["inferior", "best"])
    assert "share with the event by time 30 is 20 points higher than that of a" in status.verdict
    assert "+20.0" in status_page(status) and status.next_step.startswith("Adopt b")
    assert trial([0.15, 0.35], 400, better="longer").status().best == "a"


def test_the_final_analysis_is_more_powerful_and_comes_once():
    experiment = trial([0.2, 0.3], 200)  # z is 2.31
    assert experiment.status().best is None and "Close enrolment" in experiment.status().next_step
    experiment.close_enrolment()
    final = experiment.status(31)
    assert (final.best, final.final) == ("b", True)
    with pytest.raises(sj.InputError, match="closed"):
        experiment.resume()
    waiting = experiment.export().query("arm == 'a' and event == 0")
    experiment.record_batch(waiting[["id"]].assign(at=31))
    assert experiment.status(100).arms["difference_lower"].equals(final.arms["difference_lower"])


def test_more_follow_up_does_not_give_a_hazard_ratio_a_second_chance():
    experiment = trial([0.2, 0.22], 200, goal=sj.HazardRatio(30))
    experiment.close_enrolment()
    experiment.record_batch(experiment.export().query("arm == 'b' and event == 0")[["id"]].assign(at=35))
    status = experiment.status()
    assert (status.best, status.final) == (None, True) and "no further analysis" in status.next_step


@pytest.mark.parametrize("planned_size", [None, 300, 1000])
def test_closing_when_the_results_look_good_earns_no_lower_boundary(planned_size):
    experiment = trial([0.2, 0.3], 200, planned_size=planned_size)
    experiment.close_enrolment()
    status = experiment.status(31)
    assert (status.best, status.final) == (None, True) and "as wide as" in status.verdict


def test_retiring_an_arm_when_it_looks_bad_earns_none_either():
    experiment = trial([0.2, 0.3], 200)
    experiment.retire_arm("a")
    experiment.close_enrolment()
    assert experiment.status(31).best is None


def test_the_final_analysis_waits_for_the_last_persons_follow_up():
    def day(days):
        return date(2024, 1, 1) + timedelta(days)

    experiment = trial([0.2, 0.3], 200, day=day)
    experiment.assign("last", at=day(30))
    experiment.close_enrolment()
    assert not experiment.status().final and "up to 2024-03-01" in experiment.status().next_step
    experiment.record_many([], complete_to=day(60))
    assert experiment.status().final


def test_without_interim_looks_it_is_an_ordinary_fixed_trial():
    experiment = trial([0.2, 0.285], 200, interim_looks=False)  # z is 1.98
    hidden = experiment.status()
    assert hidden.arms[["value", "difference", "hazard_ratio", "share_with_event"]].isna().all(axis=None)
    assert hidden.leader is None and "once" in status_page(hidden)
    experiment.close_enrolment()
    assert experiment.status(31).best == "b"
    assert experiment.status(31, level=0.96).best is None


def test_each_decision():
    status = trial([0.3, 0.3, 0.2, 0.5, 0.4], 4000, margin=0.06).status()
    assert status.arms["decision"].tolist() == ["inferior", "equivalent", "worse", "best", "better"]
    futile = trial([0.3, 0.26, 0.32], 1500, margin=0.06).status()
    assert futile.arms.loc["b", "decision"] == "futile" and "drop b" in futile.next_step
    alike = trial([0.3, 0.3], 4000, margin=0.06).status()
    assert alike.best is None and "equivalent" in alike.verdict and "other grounds" in alike.next_step


def test_a_discount_that_postpones_churn_never_wins():
    rng = np.random.default_rng(1)
    for goal in (None, sj.RestrictedMean(365)):
        live = sj.Experiment.create(
            ":memory:", arms=["none", "discount"], better="longer", goal=goal, random_state=0
        )
        people = live.assign_batch(pd.DataFrame({"id": range(20_000)}), at=0)
        days = rng.exponential(1 / np.where(people["arm"] == "discount", 0.0015, 0.003))
        live.record_batch(people[["id"]].assign(at=days)[days < 56], complete_to=56)
        assert (live.status().leader, live.status().best) == ("discount", None)
    assert live.status().arms["value"].isna().all()


@pytest.mark.parametrize("goal", [sj.RestrictedMean(60), SHARE, sj.HazardRatio(30)])
def test_a_goal_set_later_is_on_the_record_and_replays(database, goal):
    rng, due = np.random.default_rng(0), {}
    with sj.Experiment.create(
        database, arms=list("abc"), better="shorter", planned_size=400, random_state=0
    ) as first:
        weeks(first, 0, 6, rng, due)
        first.retire_arm("c")
        assert "set_goal" in first.status().next_step
        assert first.set_goal(goal) and not first.set_goal(goal)
        weeks(first, 6, 12, rng, due)
        with pytest.raises(sj.InputError, match="can change"):
            first.set_goal(sj.SurvivalAt(31))
    with sj.Experiment.open(database) as again:
        assert (again.goal, again.policy) == (goal, sj.EvidenceThompson(goal, 400))
        weeks(again, 12, 20, rng, due)
        assert again.verify() == 400 and "goal" in again.export_log()["kind"].tolist()
        assert "c" not in again.export()["arm"][120:].tolist()
        assert again.status().leader == "b" and "set after 120 people" in again.status().verdict


def test_a_batch_gets_the_arms_that_single_calls_would():
    both = []
    for singly in (True, False):
        experiment = sj.Experiment.create(
            ":memory:", arms=list("abc"), better="shorter", goal=SHARE, planned_size=400, random_state=0
        )
        weeks(experiment, 0, 8, np.random.default_rng(0), {})
        people = [{"id": f"p{each}", "at": 50 + each // 7} for each in range(70)]
        both.append(
            [experiment.assign(**person) for person in people] if singly else experiment.assign_many(people)
        )
    assert both[0] == both[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"goal": 90}, "goal must be"),
        ({"goal": sj.SurvivalAt(30, horizon=60)}, "one goal"),
        ({"margin": 0.1}, "need a goal"),
        ({"goal": SHARE, "margin": 5}, "5 points"),
        ({"goal": sj.HazardRatio(), "margin": 0.2}, "above 1"),
        ({"goal": SHARE, "policy": sj.GoalThompson(sj.SurvivalAt(31))}, "one goal"),
    ],
)
def test_a_goal_that_cannot_be_used_creates_nothing(settings, message, tmp_path):
    with pytest.raises(sj.InputError, match=message):
        sj.Experiment.create(tmp_path / "e.db", arms=["a", "b"], better="longer", **settings)
    assert not list(tmp_path.iterdir())


def test_the_goal_over_http():
    experiment, headers = trial([0.15, 0.35], 400, goal=None), {"Authorization": f"Bearer {TOKEN}"}
    with (
        serving(create_app(experiment, TOKEN)) as url,
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client,
    ):
        assert client.get("/status").json()["best"] is None
        assert client.post("/goal", json={"goal": {"name": "survival-at", "day": 30}}).status_code == 422
        goal = {"name": "survival-at", "time": 30}
        assert client.post("/goal", json={"goal": goal}).json() == {"changed": True}
        assert client.post("/goal", json={"goal": {"name": "hazard-ratio"}}).status_code == 409
        status = client.get("/status").json()
    assert (status["best"], status["goal"]) == ("b", goal)
    assert status["arms"][1]["difference"] == pytest.approx(-0.2)


def test_the_goal_on_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = "--arms a,b --better longer --planned-size 50"
    for command in (
        f"experiment create one.db {flags} --goal restricted-mean:90 --margin 3 --policy goal-thompson",
        f"experiment create two.db {flags}",
        "experiment set-goal two.db survival-at:30",
        f"experiment create three.db {flags} --goal hazard-ratio --policy equal --no-interim-looks",
        "experiment status three.db",
        "design --shares 15%,45% --by 30 --days 200 --better shorter --goal survival-at:30 --replicates 30",
    ):
        assert main(command.split()) == 0
    assert sj.Experiment.open("one.db").policy == sj.GoalThompson(sj.RestrictedMean(90), 50)
    assert sj.Experiment.open("two.db").policy == sj.EvidenceThompson(SHARE, 50)
    printed = capsys.readouterr().out
    assert "compared once" in printed and "adaptive" in printed and "0.55" in printed
    assert main(f"experiment create four.db {flags} --goal survival-at".split()) == 1


def test_the_best_open_arm_is_not_passed_off_as_better_than_a_retired_one():
    experiment = trial([0.1, 0.3, 0.6], 500)
    experiment.retire_arm("c")
    status = experiment.status()
    assert (
        status.best == "b"
        and "worse than c" in status.verdict
        and "unless you can have c" in status.next_step
    )


def test_a_moment_that_nothing_recorded_has_reached_does_not_bring_the_final_analysis():
    experiment = trial([0.2, 0.3], 200, goal=sj.SurvivalAt(60), interim_looks=False, reporting_lag=14)
    experiment.close_enrolment()
    status = experiment.status(999)
    assert not status.final and status.arms[["events", "difference"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("share", "limits"), [(0, (-0.0019, 0.0019)), (1, (-0.0019, 0.0019)), (0.0005, (-0.002827, 0.001418))]
)
def test_rare_events_have_nearly_the_limits_of_miettinen_and_nurminen(share, limits):
    experiment = trial([share == 1, share], 2000, margin=0.03, interim_looks=False)
    experiment.close_enrolment()
    row = experiment.status(31).arms.loc["b"]
    assert (row["difference_lower"], row["difference_upper"]) == pytest.approx(
        limits, abs=0.25 / 2000
    )  # a quarter of an event
    assert row["decision"] == "equivalent"


def test_an_arm_that_nobody_entered_does_not_block_the_winner_for_good():
    experiment = trial([0.1, 0.5], 200)
    experiment.add_arm("untried")
    assert experiment.status().best is None
    experiment.close_enrolment()
    assert experiment.status(31).best == "b"


def test_the_advice_to_keep_the_control_survives_following_it():
    experiment = trial([0.3, 0.26], 1200, margin=0.06, planned_size=9000)
    assert experiment.status().next_step.startswith("Close enrolment and keep a")
    experiment.retire_arm("b")
    assert experiment.status().next_step.startswith("Close enrolment and keep a")
    experiment.close_enrolment()
    assert experiment.status(31).next_step.startswith("Keep a")


def test_a_hazard_ratio_without_a_bound_is_given_by_its_limit():
    experiment = trial([0, 0.12], 100, goal=sj.HazardRatio(30), interim_looks=False)
    experiment.close_enrolment()
    assert "factor of at least" in experiment.status(31).verdict


def test_a_personalised_experiment_is_not_told_to_give_up_tailoring():
    settings = {"covariates": ["age"], "policy": sj.PersonalisedThompson(floor=0.4), "random_state": 0}
    experiment = sj.Experiment.create(":memory:", arms=["a", "b"], better="shorter", goal=SHARE, **settings)
    people = experiment.assign_batch(pd.DataFrame({"id": range(400), "age": range(400)}), at=0)
    experiment.record_batch(people.query("arm == 'b'")[["id"]].assign(at=5), complete_to=30)
    assert experiment.status().best == "b" and "tailoring" in experiment.status().next_step
