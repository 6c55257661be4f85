from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")
ARMS, COVARIATES, MEAN = ["letter", "kit"], ["income", "site"], sj.RestrictedMean(20)


def arrivals(first, size, rng, at=0.0):
    income = np.where(rng.random(size) < 0.1, np.nan, rng.normal(40_000, 9_000, size))
    site = rng.choice(["north", "south", "east"], size)
    return pd.DataFrame({"id": np.arange(first, first + size), "at": at, "income": income, "site": site})


def rates(people, arms):
    return np.exp(np.where(people["site"] == "north", 1.0, -0.7) * (np.asarray(arms) == "kit")) / 20


def run(experiment, weeks=16, size=100):
    rng, ends = np.random.default_rng(0), pd.DataFrame()
    for week in range(weeks):
        people = arrivals(week * size, size, rng, 7.0 * week)
        arms = experiment.assign_batch(people)["arm"]
        new = pd.DataFrame({"id": people["id"], "at": 7 * week + rng.exponential(1 / rates(people, arms))})
        ends = pd.concat([ends, new])
        experiment.record_batch(ends[ends["at"] <= 7 * week + 7], complete_to=7 * week + 7)
    return experiment


def create(database=":memory:", **settings):
    usual = {"arms": ARMS, "better": "shorter", "covariates": COVARIATES, "random_state": 0}
    return sj.Experiment.create(database, **usual | settings)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    database = tmp_path_factory.mktemp("log") / "outreach.db"
    with run(create(database, planned_size=1600)) as experiment:
        yield experiment, database


@pytest.fixture(scope="module")
def learned(finished):
    return sj.RegimeLearner(MEAN, random_state=0).fit(finished[0].trajectories())


def test_with_covariates_the_default_tailors_the_arm(finished):
    experiment, _ = finished
    late = experiment.export()[-300:].groupby("site")["probability_kit"].mean()
    assert experiment.policy == sj.PersonalisedThompson(1600)
    assert late["north"] > 0.9
    assert late[["south", "east"]].max() < 0.1
    assert experiment.verify() == 1600


def test_outcomes_that_come_while_nobody_arrives_inform_the_next_arrival():
    experiment, rng = create(), np.random.default_rng(0)
    people = arrivals(0, 3000, rng)
    arms = experiment.assign_batch(people)["arm"]
    assert experiment.assign("early", 0.0, covariates={"site": "north"}).probabilities["kit"] == 0.5
    ends = people[["id"]].assign(at=rng.exponential(1 / rates(people, arms)))
    experiment.record_batch(ends[ends["at"] < 3], complete_to=3)
    assert experiment.assign("next", 3.0, covariates={"site": "north"}).probabilities["kit"] > 0.9


@pytest.mark.parametrize("lag", [None, 4.0])
def test_reopening_racing_and_replaying_agree_through_a_messy_history(tmp_path, lag):
    database, rng = tmp_path / "e.db", np.random.default_rng(1)
    unbroken, handles = (
        create(reporting_lag=lag),
        [create(database, reporting_lag=lag), sj.Experiment.open(database)],
    )

    def both(action):
        which = rng.integers(2)
        if rng.random() < 0.1:
            handles[which].disconnect()
            handles[which] = sj.Experiment.open(database)
        return action(unbroken), action(handles[which])

    for person in range(260):
        row = arrivals(person, 1, rng, float(person))
        if person % 17 == 3:
            both(lambda e, row=row: e.assign_batch(row.assign(arm="kit"), given_arm="arm"))
            continue
        values = {"income": row["income"][0], "site": rng.choice(["north", "south", f"new{person // 40}"])}
        offer = ["kit", "call"] if person > 120 and person % 5 == 0 else None
        one, other = both(lambda e, p=person, v=values, o=offer: e.assign(p, p, covariates=v, open_arms=o))
        assert one == other
        assert offer is None or one.probabilities["letter"] == 0
        who = int(rng.integers(person + 1))
        end = who + rng.exponential(9)
        both(
            lambda e, who=who, end=end: (
                e.record(who, end, correction=True) if end % 1 < 0.9 else e.retract(who)
            )
        )
        if person == 120:
            both(lambda e: e.add_arm("call"))
    assert unbroken.export()["probability"].nunique() > 100
    assert handles[0].verify() == unbroken.verify() == 244
    for handle in handles:
        handle.disconnect()


def test_the_status_is_not_misled_when_one_arm_gets_the_quick_people():
    experiment, rng = create(covariates=["x"]), np.random.default_rng(0)
    for week in range(20):
        people = pd.DataFrame(
            {"id": np.arange(500) + 500 * week, "at": 7 * week, "x": rng.choice([-1, 1], 500)}
        )
        kit = experiment.assign_batch(people)["arm"] == "kit"
        # Each arm speeds one half of the people up as much, and the kit's half is far quicker anyway.
        suited = (people["x"] > 0) == kit
        days = rng.exponential(np.where(people["x"] > 0, 1, 8) / np.where(suited, 1.5, 1))
        experiment.record_batch(people[["id"]].assign(at=7 * week + days), complete_to=7 * week + 7)
    table, status = experiment.export(), experiment.status()
    means = table.groupby("arm")["time"].mean()
    assert means["letter"] > 3 * means["kit"]
    assert status.arms.loc["kit", "lower"] < 1 < status.arms.loc["kit", "upper"]
    assert status.arms["assigned"].sum() == 10_000
    assert 800 < status.arms["events_counted"].sum() < 1100
    assert "by the floor alone" in status.verdict


def test_trajectories_carry_what_was_recorded_as_of_a_moment(finished):
    data, table = finished[0].trajectories(as_of=70), finished[0].export(as_of=70)
    assert data.better == "shorter"
    assert len(data) == 1100
    assert np.array_equal(data.stages[0].propensity, table["probability"])
    assert np.array_equal(data.stages[0].length, table["time"])
    assert np.array_equal(data.follow_up, 70 - table["at"])


def test_a_regime_from_a_log_where_shorter_is_better_makes_times_shorter(finished, learned, tmp_path):
    learned.save(tmp_path / "r.sojourn")
    people = arrivals(0, 500, np.random.default_rng(5))
    arms = sj.load(tmp_path / "r.sojourn").recommend(people[COVARIATES])["arm"]
    assert np.mean((arms == "kit") == (people["site"] == "north")) > 0.97
    assert [column.name for column in learned.schema_.stages[0].covariates] == COVARIATES

    result = sj.evaluate(sj.RegimeLearner(MEAN, sj.CoxModel()), finished[0].trajectories())
    truth = np.mean(-np.expm1(-20 * rates(people, arms)) / rates(people, arms))
    estimate, error = result.summary.loc["learned", ["estimate", "se"]]
    assert abs(estimate - truth) < 3 * error < 1
    assert result.contrasts.loc["always letter", "upper"] < 0
    assert "200 entered too late" in result.notes[0]
    curve = result.curves.loc["learned"]
    assert curve["se"].iloc[-1] == pytest.approx(result.values("survival").loc["learned", "se"], rel=1e-4)


def drifting_log(n=4000):
    """The arms are alike, but the kit is given late, when every hazard is higher."""
    rng, entry = np.random.default_rng(0), np.linspace(0, 100, n)
    chance = np.where(entry < 50, 0.1, 0.9)
    kit, time = rng.random(n) < chance, rng.exponential(20 * np.exp(1 - entry / 50))
    table = pd.DataFrame({"x": rng.standard_normal(n), "arm": np.where(kit, "kit", "letter"), "entry": entry})
    table = table.assign(p=np.where(kit, chance, 1 - chance), limit=120 - entry, event=time < 120 - entry)
    roles = {"time": "time", "event": "event", "propensity": "p", "entry": "entry", "follow_up": "limit"}
    return sj.Trajectories.from_long(
        table.assign(time=np.minimum(time, 120 - entry)), arm="arm", covariates=["x"], adaptive=True, **roles
    )


def test_drift_is_not_taken_for_an_effect_in_learning_or_in_evaluating():
    data, person = drifting_log(), pd.DataFrame({"x": [0.0]})

    def gap(data):
        values = sj.RegimeLearner(MEAN, random_state=0).fit(data).recommend(person)
        return abs(values["value_kit"] - values["value_letter"])[0]

    assert gap(data) < 0.8 < 3 < gap(replace(data, entry=None, adaptive=False))
    contrast = sj.evaluate(sj.FixedRegime("kit"), data, MEAN, outcome_model="cox").contrasts.loc[
        "always letter"
    ]
    assert abs(contrast["estimate"]) < 3 * contrast["se"] < 1.5


def test_a_blocks_scores_do_not_depend_on_later_entrants_or_on_the_order_of_rows():
    data = drifting_log(1200)
    stage = data.stages[0]
    altered = replace(data, stages=(replace(stage, length=np.where(data.entry > 90, 0.5, 1) * stage.length),))
    shuffled = data.take(np.random.default_rng(0).permutation(1200))
    one, other, mixed = (
        sj.evaluate(sj.RegimeLearner(MEAN, sj.CoxModel()), each, outcome_model="cox")
        for each in (data, altered, shuffled)
    )

    def scores(result):
        return result.estimates["learned"].scores[result.folds < 4, 0]

    assert scores(one) == pytest.approx(scores(other))
    assert not one.summary.equals(other.summary)
    assert one.summary.equals(mixed.summary)


def test_a_horizon_that_few_could_reach_and_the_weighted_estimator_are_refused(finished):
    data = finished[0].trajectories()
    with pytest.raises(sj.InputError, match="Only 100 people entered early enough"):
        sj.evaluate(sj.FixedRegime("kit"), data, sj.RestrictedMean(110))
    with pytest.raises(sj.InputError, match="only the doubly robust"):
        sj.evaluate(sj.FixedRegime("kit"), data, MEAN, estimator="weighted")


@pytest.mark.parametrize("policy", [sj.BalanceRule(600), sj.PersonalisedThompson(600, floor=0)])
def test_a_log_without_a_floor_is_refused(policy):
    with pytest.raises(sj.InputError, match=r"next to no chance.*floor"):
        run(create(policy=policy), weeks=6).trajectories()


def test_closed_added_and_retired_arms_are_not_open_and_imported_people_are_left_out():
    experiment = create(covariates=["time", "unknown"])
    with pytest.raises(sj.InputError, match="nothing to learn"):
        experiment.trajectories()
    people = pd.DataFrame({"id": range(91), "at": range(91), "time": np.arange(91) % 7, "unknown": None})
    experiment.assign_batch(people[:1].assign(arm="kit"), given_arm="arm")
    experiment.assign_batch(people[1:31])
    experiment.add_arm("call")
    experiment.assign_batch(people[31:61].assign(open_arms="letter|call"))
    experiment.retire_arm("letter")
    experiment.assign_batch(people[61:])
    experiment.record(5, 95)
    data = experiment.trajectories()
    is_open = pd.DataFrame(data.stages[0].open_arms, columns=data.schema.stages[0].arms)[[*ARMS, "call"]]
    assert np.array_equal(is_open, np.repeat([[1, 1, 0], [1, 0, 1], [0, 1, 1]], 30, axis=0))
    assert "Left out 1 people" in data.notes[0]
    assert np.array_equal(data.stages[0].covariates[:, 0], people["time"][1:])


def test_an_experiment_without_covariates_can_be_evaluated():
    data = run(create(covariates=None), weeks=8).trajectories()
    assert sj.evaluate(sj.FixedRegime("letter"), data, MEAN).summary.loc[
        "learned", "estimate"
    ] == pytest.approx(20 * (1 - np.exp(-1)), abs=1.2)


def test_a_regime_arm_lives_in_the_database_and_names_its_treatment(learned, tmp_path):
    learned.save(file := tmp_path / "r.sojourn")
    create(tmp_path / "e.db", arms=["letter", "tailored"], regimes={"tailored": file}).disconnect()
    file.unlink()
    people = arrivals(0, 80, np.random.default_rng(2))
    with sj.Experiment.open(tmp_path / "e.db") as experiment:
        answers = experiment.assign_batch(people)
        expected = learned.recommend(people)["arm"].where(answers["arm"] == "tailored", "")
        assert answers["treatment"].fillna("").tolist() == expected.tolist()
        assert set(expected) == {"", "kit", "letter"}
        assert (
            experiment.assign("a", 1, covariates={"site": "south"}, open_arms=["tailored"]).treatment == "kit"
        )
        with pytest.raises(sj.InputError, match="west"):
            experiment.assign("b", 1, covariates={"site": "west"})
        assert experiment.assign("b", 1, covariates={"site": "west"}, open_arms=["letter"]).treatment is None
    with sj.Experiment.open(tmp_path / "e.db") as experiment:
        assert experiment.assign("a").treatment == "kit"
        assert experiment.export()["treatment"].fillna("")[:80].tolist() == expected.tolist()
        assert experiment.verify() == 82


def test_a_regime_that_does_not_suit_the_experiment_is_refused(learned):
    staged = sj.RegimeLearner(sj.RestrictedMean(3), sj.CoxModel()).fit(sj.TumourWorld().trajectories(200, 0))
    for settings, message in [
        ({"better": "longer"}, "learned with shorter better"),
        ({"covariates": ["site"]}, "needs income"),
        ({"regimes": {"kit": staged}}, "stages"),
        ({"regimes": {"other": learned}}, "not among the arms"),
        ({"regimes": {"kit": sj.RegimeLearner(MEAN)}}, "learned nothing"),
        ({"regimes": None, "covariates": None, "policy": sj.PersonalisedThompson()}, "needs covariates"),
        ({"regimes": None, "covariates": [f"x{i}" for i in range(200)]}, "at most 199 covariates"),
    ]:
        with pytest.raises(sj.InputError, match=message):
            create(**{"regimes": {"kit": learned}} | settings)


def test_a_regime_is_asked_only_about_those_who_may_get_it_and_takes_unknown_for_missing(learned):
    experiment = create(arms=["letter", "tailored"], regimes={"tailored": learned})
    people = pd.DataFrame(
        {
            "id": ["closed", "word", "empty"],
            "site": ["west", "unknown", None],
            "income": np.nan,
            "open_arms": ["letter", "tailored", "tailored"],
        }
    )
    expected = learned.recommend(people[2:].drop(columns="open_arms"))["arm"].item()
    assert experiment.assign_batch(people, at=0)["treatment"].fillna("").tolist() == ["", expected, expected]
