import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.optimize import linear_sum_assignment

import sojourn as sj
from sojourn.cli import main
from sojourn.regimes import rationing

MEAN = sj.RestrictedMean(8)


def best_total(merits, allowed, limits):
    """Solve the plain assignment problem, with a column for every place on every arm."""
    places = np.repeat(
        range(merits.shape[1]), [limits.get(arm, len(merits)) for arm in range(merits.shape[1])]
    )
    table = np.where(allowed, merits, -1e6)[:, places]
    return table[linear_sum_assignment(table, maximize=True)].sum()


@pytest.mark.parametrize("seed", range(40))
def test_the_allocation_is_the_optimum(seed, monkeypatch):
    monkeypatch.setattr(rationing, "N_CONTESTED", 3)
    monkeypatch.setattr(rationing, "N_ROUNDS", seed % 3)
    rng, n, n_arms = np.random.default_rng(seed), 60, 2 + seed % 4
    merits = (rng.normal(size=(n, n_arms)) + 2 * rng.normal(size=(n, 1)) * (np.arange(n_arms) > 0)).round(
        seed % 2 * 5
    )
    allowed = rng.random((n, n_arms)) < 0.8
    allowed[:, 0], allowed[:2] = True, np.arange(n_arms) > 0
    limits = {arm: int(rng.integers(2 * (arm == 1), 20)) for arm in range(1, max(n_arms - seed % 2, 2))}
    arm = rationing.within_capacity(
        np.where(allowed, merits, -np.inf).argmax(axis=1), merits, allowed, limits
    )
    assert allowed[np.arange(n), arm].all()
    assert all((arm == code).sum() <= most for code, most in limits.items())
    assert merits[np.arange(n), arm].sum() == approx(best_total(merits, allowed, limits), abs=1e-4)


@pytest.fixture(scope="module")
def three_arms():
    world = sj.HazardWorld(
        lambda _, z, __: [-1.5 + 0 * z[:, 0], -2 + 0.4 * z[:, 0], -2.2 + 0.4 * z[:, 1]], 1, 2
    )
    return sj.RegimeLearner(MEAN, random_state=0).fit(world.trajectories(1500, 0)), world.sample(200, 1)


def test_a_scarce_arm_goes_to_those_who_gain_most_and_margins_follow(three_arms):
    learner, new = three_arms
    plain, advice = learner.recommend(new), learner.recommend(new, capacity={"1": 20, 2: 30})
    values = plain[["value_0", "value_1", "value_2"]].to_numpy()
    assert advice["arm"].value_counts().to_dict() == {0: 150, 1: 20, 2: 30}
    given = values[np.arange(200), advice["arm"]]
    assert given.sum() == approx(best_total(values, True, {1: 20, 2: 30}))
    rival = np.where(np.eye(3, dtype=bool)[advice["arm"]], -np.inf, values).max(axis=1)
    np.testing.assert_allclose(advice["margin"], given - rival, atol=1e-5)
    np.testing.assert_allclose(
        (advice["margin_lower"] + advice["margin_upper"]) / 2, advice["margin"], atol=1e-4
    )
    assert advice["clear"].equals(advice["margin_lower"] * advice["margin_upper"] > 0)
    pd.testing.assert_frame_equal(learner.recommend(new, capacity={2: 200}), plain)


@pytest.mark.parametrize(
    ("capacity", "message"),
    [
        ({7: 1}, "among 0, 1, 2"),
        ({1: -1}, "whole number"),
        (5, "by the name"),
        ({0: 1, 1: 1, 2: 1}, "too small"),
    ],
)
def test_a_capacity_that_cannot_be_kept_is_refused(three_arms, capacity, message):
    with pytest.raises(sj.InputError, match=message):
        three_arms[0].recommend(three_arms[1], capacity=capacity)


def test_a_regime_without_values_cannot_ration(three_arms):
    data = sj.Trajectories.from_schema(three_arms[1], three_arms[0].schema_, "longer")
    with pytest.raises(sj.InputError, match="gives no values"):
        sj.FixedRegime(1).fit(data).recommend(three_arms[1], capacity={1: 5})


@pytest.mark.parametrize(("better", "sign"), [("longer", 1), ("shorter", -1)])
def test_an_arm_is_given_only_for_its_least_gain_and_earlier_stages_know_it(better, sign):
    world = sj.HazardWorld(lambda _, z, __: [-1.5 + 0 * z[:, 0], -1.5 - sign * (0.6 + 0.4 * z[:, 0])], 2, 2)
    table = world.sample(3000, 0)
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    data = sj.Trajectories.from_long(table, covariates=["z1", "z2"], better=better, **roles)
    free, dear, never_later = (
        sj.RegimeLearner(MEAN, sj.CoxModel(), min_gain=gain).fit(data)
        for gain in (None, {"1": 0.5}, [None, {1: 8}])
    )
    advice = dear.recommend(table)
    gain = sign * (advice["value_1"] - advice["value_0"])
    assert (advice["arm"] == 1).equals(gain > 0.5)
    assert 0.1 < advice["arm"].mean() < free.recommend(table)["arm"].mean() - 0.1
    np.testing.assert_allclose(advice["margin"], np.where(advice["arm"] == 1, gain, -gain), atol=1e-5)
    first = table.query("stage == 1")
    assert sign * (free.recommend(first)["value_0"] - never_later.recommend(first)["value_0"]).mean() > 0.15
    assert sj.explain(dear, data).stages["agrees"].min() > 0.9


@pytest.mark.parametrize(
    ("min_gain", "message"),
    [({"B": 1}, "among 0, 1"), ({1: 30}, "a share"), ([{1: 0.1}], "2 stages"), (0.1, "by the name")],
)
def test_a_least_gain_that_makes_no_sense_is_refused(min_gain, message):
    data = sj.HazardWorld(lambda _, z, __: [-2 + z[:, 0], -2 - z[:, 0]]).trajectories(100, 0)
    with pytest.raises(sj.InputError, match=message):
        sj.RegimeLearner(sj.SurvivalAt(3), min_gain=min_gain).fit(data)


def test_the_commands_take_both(three_arms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    three_arms[1].to_csv("trial.csv", index=False)
    roles = "--arm arm --time time --event event --covariates z1,z2 --horizon 8 --model cox"
    assert not main(f"learn trial.csv {roles} --min-gain 1=8 --out regime".split())
    assert not main(["recommend", "regime", "trial.csv", "--capacity", "2=7", "--out", "advice.csv"])
    assert pd.read_csv("advice.csv")["arm"].value_counts().to_dict() == {0: 193, 2: 7}


def test_a_list_of_whole_numbered_arms_is_no_decimal():
    table = pd.DataFrame({"arm": [0, 1, 1], "time": 1, "event": 1, "open": ["1,0", "1,0", "1"]})
    data = sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=[], open_arms="open"
    )
    assert data.stages[0].open_arms.tolist() == [[True, True], [True, True], [False, True]]
