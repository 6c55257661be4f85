"""Strata, clusters, limits, costs, competing events, and arms that were chosen elsewhere."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment, InputError
from sojourn.experiments.log.randomisation import uniforms

SHARE = sj.SurvivalAt(30)
KITS = {"capacity": {"kit": 10}, "capacity_period": 7}
EVERYTHING = {"strata": ["site"], "clustered_by": "home", "costs": {"kit": 0.02}, **KITS}


def create(database=":memory:", **settings):
    usual = {
        "arms": ["letter", "kit"],
        "better": "shorter",
        "goal": SHARE,
        "planned_size": 600,
        "random_state": 0,
    }
    return Experiment.create(database, **usual | settings)


def invited(week, size=60):
    ids = np.arange(size) + size * week
    homes = ids * 2 // 5
    return pd.DataFrame(
        {"id": ids, "at": 7 * week, "home": homes, "site": np.array(["n", "s", "e"])[homes % 3]}
    )


def run(experiment, weeks=10, reopen=lambda experiment: experiment):
    """The kit has an uptake of 50% against 10%, and a few die."""
    rng = np.random.default_rng(0)
    for week in range(weeks):
        people = experiment.assign_batch(invited(week))
        luck = rng.random(60)
        code = np.select(
            [luck < np.where(people["arm"] == "kit", 0.5, 0.1), luck > 0.95], ["back", "died"], "not yet"
        )
        reports = people[["id"]].assign(at=7 * week + rng.integers(1, 7, 60), event=code)
        experiment.record_batch(
            reports, event_value="back", competing_values="died", complete_to=7 * week + 7
        )
        experiment = reopen(experiment)
    return experiment


def test_a_programme_keeps_its_rules_and_goes_on_alike_when_reopened(database):
    unbroken = run(create(**EVERYTHING))
    reopened = run(create(database, **EVERYTHING), reopen=lambda _: Experiment.open(database))
    people = unbroken.export()
    pd.testing.assert_frame_equal(reopened.export(), people)
    assert reopened.verify() == 600
    assert people.groupby("home")[["arm", "probability"]].nunique().max(axis=None) == 1
    assert people[people["arm"] == "kit"].groupby("at").size().between(6, 10).all()
    reopened.close_enrolment()
    reopened.record_many([], complete_to=100)
    status = reopened.status()
    assert (status.best, status.final) == ("kit", True)
    kit = status.arms.loc["kit"]
    assert kit["difference_lower"] < -0.4 < kit["difference_upper"]
    assert kit["net_difference"] == pytest.approx(kit["difference"] + 0.02)
    assert all(word in status.methods for word in ("clusters (home)", "strata of site", "At most 10", "died"))

    data = reopened.trajectories()
    assert len(set(data.clusters)) == 240 and len(data.schema.causes) == 1
    assert (~data.stages[0].open_arms[:, 0]).sum() == (people["probability_kit"] == 0).sum() > 0


def test_each_arm_is_the_one_that_its_draw_picks_from_the_logged_probabilities():
    people = run(create(strata=["site"], **KITS)).export()
    assert ((people["arm"] == "kit") == (uniforms(0, 0, 600) >= people["probability_letter"])).all()
    assert (people["probability_letter"] + people["probability_kit"]).tolist() == pytest.approx([1] * 600)
    earlier_kits = (people["arm"] == "kit").groupby(people["at"]).cumsum() - (people["arm"] == "kit")
    assert ((people["probability_kit"] == 0) == (earlier_kits == 10)).all()
    # Pacing leaves the kit open to most people, although the policy would give it to nearly all.
    assert (people["probability_kit"][60:] > 0).mean() > 0.65


def test_strata_are_balanced_singly_as_in_a_batch_and_nobody_is_left_out():
    batch, singly = (create(strata="site", policy=sj.EqualAllocation()) for _ in range(2))
    people = invited(0, 300)
    arms = batch.assign_batch(people)
    spelt = zip(people["id"], people["site"].str.upper(), strict=True)
    assert [singly.assign(id, 0, covariates={"site": site}).arm for id, site in spelt] == arms["arm"].tolist()
    lead = (2 * (arms["arm"] == "kit") - 1).groupby(people["site"]).cumsum()
    assert lead.abs().max() <= 5  # a fair coin would stray by about 10
    assert arms["probability_kit"].between(0.125, 0.875).all()
    assert not create(strata="site").policy.uses_covariates
    assert "compared on the" not in batch.status().verdict


def test_clusters_that_differ_widen_every_interval():
    rng, clinic = np.random.default_rng(0), np.arange(600) % 12
    days = rng.exponential(30 * np.exp(rng.normal(0, 0.8, 12))[clinic])
    people = pd.DataFrame(
        {"id": range(600), "at": 0, "clinic": clinic, "arm": np.where(clinic < 6, "kit", "letter")}
    )
    widths = []
    for settings in ({}, {"clustered_by": "clinic"}):
        experiment = create(**settings)
        experiment.assign_batch(people, given_arm="arm", randomised=True)
        experiment.record_batch(people[["id"]].assign(at=days), complete_to=1000)
        kit = experiment.status().arms.loc["kit"]
        limits = kit[["difference_lower", "difference_upper", "value_lower", "value_upper"]].tolist()
        widths.append(np.diff([*limits, *np.log(kit[["lower", "upper"]].tolist())])[::2])
    assert (widths[1] > 2 * widths[0]).all()


def test_a_later_member_gets_the_clusters_arm_unless_that_cannot_be():
    experiment = create(clustered_by="home", capacity={"kit": 2}, capacity_period=7)
    first = pd.DataFrame({"id": ["a", "b"], "at": 0, "home": "007", "arm": "kit"})
    experiment.assign_batch(first, given_arm="arm")
    for at, home, message in ((6, "007", "capacity"), (7, None, "needs a home")):
        with pytest.raises(InputError, match=message):
            experiment.assign("c", at, covariates={"home": home})
    with pytest.raises(InputError, match="leading zeros"):
        experiment.assign_batch(pd.DataFrame({"id": ["c"], "at": 7, "home": 7}))
    with pytest.raises(InputError, match="another arm"):
        experiment.assign_batch(first.assign(id=["c", "d"], arm="letter"), given_arm="arm")
    assert experiment.assign("c", 7, covariates={"home": "007"}).arm == "kit"
    assert experiment.status().arms["room"].tolist()[1] == 1
    experiment.retire_arm("kit")
    with pytest.raises(InputError, match="retired"):
        experiment.assign("d", 14, covariates={"home": "007"})


def test_a_limit_does_not_favour_an_arm_when_lists_are_sorted_and_vary_in_length():
    experiment, rng = create(policy=sj.EqualAllocation(), **KITS), np.random.default_rng(0)
    for week in range(120):
        size = 80 if week % 2 else 20
        people = experiment.assign_batch(pd.DataFrame({"id": np.arange(size) + 100 * week}), at=7 * week)
        keen = rng.random(size) < np.linspace(1, 0, size)  # the keenest come first, whatever their arm
        experiment.record_batch(people[keen][["id"]].assign(at=7 * week + 1), complete_to=7 * week + 7)
    assert abs(experiment.status().arms.loc["kit", "difference"]) < 0.04


def test_when_every_arm_is_full_nobody_is_assigned(tmp_path):
    experiment = create(capacity={"kit": 3, "letter": 4}, capacity_period=7)
    with pytest.raises(InputError, match="reached its capacity"):
        experiment.assign_batch(invited(0, 10))
    assert len(experiment) == 0
    with pytest.warns(sj.SojournWarning, match="3 of 10 rows"):
        given = experiment.assign_batch(invited(0, 10), rejects=tmp_path / "later.csv")
    assert given["arm"].value_counts().to_dict() == {"letter": 4, "kit": 3}


def loaded(rows, randomised=True, **settings):
    """Enrol people from (arm, code, how many), all of whom have their ending on day 10."""
    people = pd.DataFrame([row[:2] for row in rows for _ in range(row[2])], columns=["arm", "event"])
    people = people.sample(frac=1, random_state=0).assign(id=range(len(people)))
    experiment = create(**settings)
    experiment.assign_batch(people, at=0, given_arm="arm", randomised=randomised)
    experiment.record_batch(people.assign(at=10), competing_values="death", waiting_values=0, complete_to=30)
    return experiment


HARM = [("letter", 1, 120), ("letter", 0, 280), ("kit", 1, 40), ("kit", "death", 240), ("kit", 0, 120)]


@pytest.mark.parametrize(
    ("better", "count", "best", "value"),
    [("longer", None, "letter", 0.3), ("shorter", None, "letter", 0.9), ("longer", "event", "kit", 0.9)],
)
def test_a_competing_event_is_no_success_unless_that_is_asked_for(better, count, best, value):
    experiment = loaded(HARM, better=better, goal=sj.SurvivalAt(30, count=count))
    status = experiment.status()
    assert status.best == best
    assert status.arms.loc["kit", ["value", "competing", "dropouts"]].tolist() == pytest.approx(
        [value, 240, 0], abs=0.01
    )
    assert status.incidence["share"].tolist() == pytest.approx([0.3, 0.1, 0, 0.6], abs=0.015)
    assert "death" in str(status) and set(experiment.export()["event"]) == {0, 1, 2}
    assert experiment.assign("next", 30).probabilities[best] > 0.7


def test_a_goal_that_comes_late_says_how_competing_events_count():
    late = loaded(HARM, better="longer", goal=None)
    late.set_goal(sj.SurvivalAt(30, count="event"))
    assert late.assign("next", 30).probabilities["kit"] > 0.7


def test_a_cause_can_be_repeated_corrected_and_retracted():
    experiment = create()
    experiment.assign("a", 0)
    assert [experiment.record("a", 5, competing=cause) for cause in ("death", "Death")] == [True, False]
    with pytest.raises(InputError, match="death at 5"):
        experiment.record("a", 5)
    assert experiment.record("a", 5, event=False, correction=True)
    assert experiment.export()["outcome"].tolist() == ["dropout"]


UPTAKE = [("letter", 1, 100), ("letter", 0, 900), ("kit", 1, 250), ("kit", 0, 750)]


def test_the_best_arm_is_the_best_net_of_cost():
    assert [loaded(UPTAKE, costs={"kit": cost}).status().best for cost in (0.02, 0.15, 0.3)] == [
        "kit",
        None,
        "letter",
    ]


def test_arms_chosen_elsewhere_earn_a_verdict_only_once_stated_to_be_randomised(tmp_path):
    experiment = loaded(UPTAKE, randomised=False, database=tmp_path / "e.db")
    status = experiment.status()
    assert (status.best, status.leader, set(status.arms["decision"])) == (None, None, {""})
    assert "chosen elsewhere" in status.verdict and status.arms.loc["kit", "value"] == pytest.approx(
        0.75, abs=0.01
    )
    pilot = experiment.export()
    experiment.assign_batch(pd.DataFrame({"id": ["x", "y"]}), at=30)
    assert experiment.status().best is None and "randomised: 2,000" in experiment.status().verdict
    experiment.assign_batch(pilot, given_arm="arm", randomised=True)
    experiment.withdraw("x")
    assert experiment.status().best == Experiment.open(tmp_path / "e.db").status().best == "kit"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"clustered_by": "home", "covariates": ["age"]}, "personalised policy cannot allow for clusters"),
        ({"strata": ["site"], "clustered_by": "Site"}, "twice"),
        ({"strata": ["site"], "policy": sj.SurvivalExploreThenCommit(9)}, "Explore-then-commit"),
        ({"costs": {"kit": 12}}, "goal's unit"),
        ({"costs": {"kit": 0.1}, "goal": None}, "goal's unit"),
        ({"capacity": {"kit": 2.5}, "capacity_period": 7}, "whole number"),
        ({"capacity_period": 7}, "together"),
    ],
)
def test_what_cannot_be_made_right_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        create(**settings)
