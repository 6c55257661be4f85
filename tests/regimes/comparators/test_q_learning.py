from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

import sojourn as sj
from sojourn.data.features import Covariate, Features
from sojourn.errors import InputError, SojournWarning
from sojourn.regimes.stage.risk_set import marginal_uncensored
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from tests.regimes.comparators.trials import clinic, one_stage, read_clinic

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")

CUBE = pd.DataFrame(product([-1, 1], [0, 1], [0, 1]), columns=["x", "a1", "a2"])
CUBE = CUBE.assign(r1=1 - CUBE["a1"], r2=CUBE["a2"] * CUBE["x"] * (1 + 2 * CUBE["a1"]))
TIMES, EVENTS = [1, 2, 2, 3, 4, 4, 5, 6], [1, 1, 0, 1, 0, 1, 1, 0]


def best_values(learner, data):
    choice = learner.choose(data, 0)
    return choice.values[np.arange(len(data)), choice.arm]


def test_the_first_arm_is_chosen_for_what_it_makes_possible_later():
    data = sj.Trajectories.from_wide(CUBE, arms=["a1", "a2"], reward=["r1", "r2"], covariates=["x"])
    learner = sj.QLearning(DecisionTreeRegressor()).fit(data)
    for stage in (0, 1):
        assert np.array_equal(learner.choose(data, stage).arm, CUBE["x"] == 1)
    assert best_values(learner, data).mean() == 2


def test_without_censoring_the_censored_form_finds_the_same_rules():
    table = CUBE.assign(t1=1 + CUBE["r1"], t2=4 + CUBE["r2"], event=1)
    data = sj.Trajectories.from_wide(
        table, arms=["a1", "a2"], times=["t1", "t2"], events="event", covariates=["x"]
    )
    tree = DecisionTreeRegressor()
    for learner in (sj.CensoredQLearning(sj.RestrictedMean(10), tree), sj.QLearning(tree)):
        learner.fit(data)
        for stage in (0, 1):
            assert np.array_equal(learner.choose(data, stage).arm, CUBE["x"] == 1)
        assert best_values(learner, data).mean() == 7


@pytest.mark.parametrize("censoring", ["marginal", "kaplan-meier"])
def test_one_arm_without_covariates_gives_kaplan_meier(censoring):
    _, data = one_stage(TIMES, EVENTS, "a")
    weights = 1 / marginal_uncensored(data, np.minimum(TIMES, 5.5), 5.5)
    assert weights[[0, 1, 3, 5, 6, 7]] == pytest.approx([1, 1, 1.2, 1.2, 1.8, 1.8])
    for criterion, value in ((sj.RestrictedMean(5.5), 3.7875), (sj.SurvivalAt(4), 0.45)):
        learner = sj.CensoredQLearning(criterion, censoring=censoring).fit(data)
        assert best_values(learner, data) == pytest.approx(value)


@pytest.mark.parametrize("censoring", ["marginal", "cox"])
def test_censoring_in_both_stages_leaves_the_value_unbiased(censoring):
    rng, n = np.random.default_rng(0), 40_000
    death, move, last, lost = rng.exponential([10, 1, 0.5, 2], (n, 4)).T
    first, moved = np.minimum(death, move), (move < death) & (move < lost)
    total = first + last * (move < death)
    table = pd.DataFrame({"a1": 0, "t1": np.minimum(first, lost), "event": total < lost})
    table = table.assign(
        a2=np.where(moved, 0, np.nan), t2=np.where(moved, np.minimum(last, lost - first), np.nan)
    )
    data = sj.Trajectories.from_wide(
        table, arms=["a1", "a2"], times=["t1", "t2"], events="event", covariates=[]
    )
    learner = sj.CensoredQLearning(sj.RestrictedMean(3), censoring=censoring).fit(data)
    assert best_values(learner, data)[0] == pytest.approx(1.294, abs=0.015)


def test_the_linear_form_is_least_squares_in_each_of_three_arms():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(size=(300, 2)), rng.integers(3, size=300)
    table, data = one_stage(rng.exponential(size=300), np.ones(300), arm, u=x[:, 0], v=x[:, 1])
    advice = sj.QLearning().fit(data).recommend(table)
    for code in range(3):
        plain = LinearRegression().fit(x[arm == code], table["time"][arm == code])
        assert advice[f"value_{code}"].to_numpy() == pytest.approx(plain.predict(x))
    pooled = sj.QLearning(pooled=True).fit(data).recommend(table)
    assert np.ptp(pooled["value_2"] - pooled["value_0"]) < 1e-12


def test_the_forest_weighs_its_leaves_and_keeps_no_rows():
    rng = np.random.default_rng(0)
    x, heavy = rng.uniform(-1, 1, (4000, 1)), rng.random(4000) < 0.5
    features, seed = Features(x, (Covariate("x"),)), np.random.SeedSequence(0)
    forest = sj.RegressionForest(30, 100).grow(
        features, 5 * (x[:, 0] > 0) + 1.0 * heavy, 1 + 8.0 * heavy, seed, 1
    )
    assert forest.predict(Features(np.array([[-0.5], [0.5]]), features.columns), 1) == pytest.approx(
        [0.9, 5.9], abs=0.04
    )
    assert not forest.trees.samples.any()


def test_an_arm_without_a_complete_outcome_gets_no_value_and_a_warning():
    table, data = one_stage([*TIMES, 1, 1], [*EVENTS, 0, 0], ["b"] * 8 + ["a"] * 2)
    for regressor in ("linear", "forest"):
        with pytest.warns(SojournWarning, match="get no value.*: a"):
            advice = sj.CensoredQLearning(sj.RestrictedMean(5), regressor).fit(data).recommend(table)
        assert advice["value_a"].isna().all() and (advice["arm"] == "b").all()


def test_arms_that_are_open_to_separate_groups_are_compared_within_each():
    rng = np.random.default_rng(0)
    group, second = rng.integers(2, size=(2, 400))
    table = pd.DataFrame({"group": group, "arm": 2 * group + second, "open": np.where(group, "2|3", "0|1")})
    table["gain"] = np.array([1.0, 2, 9, 4])[table["arm"]]
    data = sj.Trajectories.from_long(table, arm="arm", reward="gain", covariates=["group"], open_arms="open")
    advice = sj.QLearning().fit(data).recommend(table)
    assert np.array_equal(advice["arm"], 1 + group)
    assert advice[[f"value_{arm}" for arm in range(4)]].mean().to_numpy() == pytest.approx([1, 2, 9, 4])


def test_a_horizon_past_all_follow_up_serves_only_if_the_curve_reaches_zero():
    with pytest.raises(InputError, match=r"Follow-up ends at 6 .* earlier time"):
        sj.CensoredQLearning(sj.RestrictedMean(7)).fit(one_stage(TIMES, EVENTS, "a")[1])
    events = [*EVENTS[:-1], 1]
    data = one_stage(TIMES, events, "a")[1]
    value = best_values(sj.CensoredQLearning(sj.RestrictedMean(7)).fit(data), data)
    assert value == pytest.approx(fit_kaplan_meier(TIMES, events).restricted_mean(7)[0])


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (sj.QLearning(), "censored .*Use CensoredQLearning"),
        (sj.QLearning("tree"), "regressor must be"),
        (sj.QLearning(DecisionTreeRegressor), "regressor must be"),
        (sj.CensoredQLearning(None), "criterion must be"),
        (sj.CensoredQLearning(sj.SurvivalAt(1, 2)), "RegimeLearner"),
        (sj.CensoredQLearning(sj.RestrictedMean(2), KNeighborsRegressor()), "KNeighborsRegressor takes no"),
    ],
)
def test_what_cannot_be_learned_is_refused(learner, message):
    with pytest.raises(InputError, match=message):
        learner.fit(read_clinic(clinic(100)))


def test_a_regressor_of_the_users_is_refused_by_name_on_saving(tmp_path):
    learner = sj.QLearning(DecisionTreeRegressor()).fit(read_clinic(clinic(100, censored=False)))
    with pytest.raises(InputError, match="DecisionTreeRegressor"):
        learner.save(tmp_path / "regime.sojourn")
    assert not list(tmp_path.iterdir())
