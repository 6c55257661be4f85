import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import sojourn as sj

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
MODELS = {"default": None, "forest": sj.SurvivalForest(40), "cox": sj.CoxModel()}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
MEAN = sj.RestrictedMean(10)


def read(table, **options):
    covariates = [name for name in table if name.startswith("z")]
    roles = {name: name for name in ("id", "stage", "arm", "time", "event") if name in table}
    return sj.Trajectories.from_long(table, covariates=covariates, **roles, **options)


def learn(table, model, criterion=MEAN, better="longer", **settings):
    return sj.RegimeLearner(criterion, model, **{"random_state": 0} | settings).fit(
        read(table, better=better)
    )


@pytest.fixture(scope="module")
def trial():
    return sj.TumourWorld().sample(400, 0)


def two_stages(n, censoring, whole):
    """Rates: event 0.1 and moving on 1 in stage 1, event 2 in stage 2. Also returns the true lives."""
    rng = np.random.default_rng(0)
    death, move, second, lost = rng.exponential(size=(4, n)) / [[0.1], [1], [2], [max(censoring, 1e-9)]]
    if whole:
        death, move, second, lost = np.ceil([death, move, second, lost])
    first = np.minimum(death, move)
    seen, ids = first <= lost, np.arange(n)
    moved = seen & (move < death)
    one = pd.DataFrame({"id": ids, "stage": 1, "time": np.minimum(first, lost), "event": seen & ~moved})
    two = pd.DataFrame({"id": ids, "stage": 2, "time": second, "event": True})[moved]
    return pd.concat([one, two]).assign(arm="a", z=0), first + second * (move < death)


@every_model
@pytest.mark.parametrize("censoring", [0, 0.3, 0.7])
def test_censoring_before_the_last_stage_does_not_bias_the_value(model, censoring):
    table, _ = two_stages(100_000, censoring, whole=False)
    value = learn(table, model, sj.RestrictedMean(3), history="current").recommend(table[:1])["value_a"][0]
    assert value == pytest.approx(1.294, abs=0.005)


@every_model
def test_whole_number_times_keep_their_left_limits(model):
    table, lives = two_stages(60_000, 0.5, whole=True)
    mean, chance = (
        learn(table, model, goal).recommend(table[:1])["value_a"][0]
        for goal in (sj.RestrictedMean(4), sj.SurvivalAt(2))
    )
    assert mean == pytest.approx(np.minimum(lives, 4).mean(), abs=0.01)
    assert chance == pytest.approx((lives > 2).mean(), abs=0.01)


def crossing_curves(n=3000):
    """At stage 2, surgery kills 30% at once and cures the rest; the drug gives everyone about 3 years."""
    rng = np.random.default_rng(1)
    ids, surgery = np.arange(n), rng.random(n) < 0.5
    life = np.where(surgery, np.where(rng.random(n) < 0.3, 0.05, 50), rng.uniform(2.5, 3.5, n))
    one = pd.DataFrame({"id": ids, "stage": 1, "arm": "wait", "time": rng.uniform(0, 12, n), "event": 0})
    two = pd.DataFrame(
        {"id": ids, "stage": 2, "arm": np.where(surgery, "surgery", "drug"), "time": life, "event": 1}
    )
    return pd.concat([one, two]).assign(z=0)


def arriving_at(*times):
    ids = np.repeat(np.arange(len(times)), 2)
    return pd.DataFrame(
        {"id": ids, "stage": [1, 2] * len(times), "arm": "wait", "time": np.repeat(times, 2), "z": 0}
    )


@every_model
@pytest.mark.parametrize("criterion", [MEAN, sj.SurvivalAt(10), sj.SurvivalAt(10, horizon=11)], ids=str)
def test_each_stage_is_judged_on_the_clock_of_the_whole_study(model, criterion):
    advice = learn(crossing_curves(), model, criterion).recommend(arriving_at(1, 8.5, 11.5))
    assert list(advice["arm"][:2]) == ["surgery", "drug"]
    assert list(advice["tied"]) == [False, False, True]
    expected = [[4, 7.3], [10, 9.55], [10, 10]] if criterion == MEAN else [[0, 0.7], [1, 0.7], [1, 1]]
    assert_allclose(advice[["value_drug", "value_surgery"]], expected, rtol=0.08, atol=0.12)


@every_model
def test_the_composite_breaks_ties_by_the_mean_and_ties_fall_as_asked(model):
    table, late = crossing_curves(), arriving_at(3.0)
    composite = learn(table, model, sj.SurvivalAt(2, horizon=10)).recommend(late)
    assert (composite["arm"][0], composite["tied"][0], composite["value_drug"][0]) == ("surgery", False, 1)
    arms = [
        learn(table, model, sj.SurvivalAt(2), ties=ties).recommend(late)["arm"][0]
        for ties in ("first", "last")
    ]
    assert arms == ["drug", "surgery"]


def test_random_ties_are_even_and_the_same_alone_as_in_a_batch(trial):
    learner = learn(trial, sj.CoxModel(), sj.SurvivalAt(0.2), ties="random")
    advice = learner.recommend(trial)
    tied = advice[advice["tied"]]
    assert tied["arm"].mean() == pytest.approx(0.5, abs=0.12)
    for patient in tied["id"][:8]:
        assert (
            learner.recommend(trial[trial["id"] == patient])["arm"][0] == tied.set_index("id")["arm"][patient]
        )


@every_model
def test_a_missing_covariate_at_a_later_stage_kills_nobody(model):
    table, _ = two_stages(8000, 0, whole=False)
    table["z"] = np.random.default_rng(0).standard_normal(len(table))
    table.loc[(table["stage"] == 2) & (table["id"] % 2 == 0), "z"] = np.nan
    values = learn(table, model, sj.RestrictedMean(3)).recommend(table[table["stage"] == 1])["value_a"]
    assert values.mean() == pytest.approx(1.294, abs=0.03)


@every_model
def test_an_early_arm_is_chosen_for_what_the_best_later_arm_makes_of_it(model):
    rng, n = np.random.default_rng(2), 1500
    first, second = rng.integers(2, size=(2, n))
    life = rng.exponential(np.select([first == 0, second == 0], [4, 0.3], 7))
    one = pd.DataFrame({"id": range(n), "stage": 1, "arm": first, "time": 1.0, "event": 0})
    two = pd.DataFrame({"id": range(n), "stage": 2, "arm": second, "time": life, "event": 1})
    table = pd.concat([one, two]).assign(z=0)
    assert learn(table, model).recommend(table[:1])["arm"][0] == 1


@every_model
def test_a_learned_regime_beats_usual_practice_in_the_direction_asked(model, trial):
    world = sj.TumourWorld()
    longer, shorter = (learn(trial, model, better=better) for better in ("longer", "shorter"))
    usual = world.value(None, MEAN, 2000)
    assert world.value(longer, MEAN, 2000) > usual + 1.2
    assert world.value(shorter, MEAN, 2000) < usual - 0.5
    assert shorter.recommend(trial).attrs["better"] == "shorter"


@every_model
def test_threads_units_and_the_order_of_columns_change_no_recommendation(model, trial):
    expected = learn(trial, model).recommend(trial)
    assert_frame_equal(learn(trial, model, n_jobs=2).recommend(trial), expected, check_exact=True)
    shuffled = trial[trial.columns[::-1]]
    assert_frame_equal(learn(shuffled, model).recommend(shuffled), expected, check_exact=True)
    for unit in (365.25, 1e-3):
        scaled = trial.assign(time=trial["time"] * unit)
        advice = learn(scaled, model, sj.RestrictedMean(10 * unit)).recommend(scaled)
        assert advice["arm"].equals(expected["arm"])
        assert_allclose(advice["value_1"], expected["value_1"] * unit, rtol=1e-3)


@every_model
@pytest.mark.parametrize("criterion", [MEAN, sj.SurvivalAt(5)], ids=str)
def test_curves_values_and_arms_agree(model, criterion, trial):
    learner = learn(trial, model, criterion)
    advice, times = learner.recommend(trial), np.linspace(0, criterion.end, 2001)
    curves = learner.predict_curves(trial, times)
    assert (np.diff(curves, axis=1) <= 1e-6).all()
    assert ((curves >= 0) & (curves <= 1)).all(axis=None)
    from_curves = np.trapezoid(curves, times) if criterion == MEAN else curves[5.0].to_numpy()
    values = advice[["value_0", "value_1"]].to_numpy()
    assert_allclose(from_curves.reshape(-1, 2), values, atol=0.005)
    assert (values.argmax(axis=1) == advice["arm"])[~advice["tied"]].all()
    alone = learner.recommend(trial[trial["id"] == advice["id"][5]])
    assert_frame_equal(alone, advice[5:6].reset_index(drop=True))


@every_model
def test_a_closed_arm_is_never_recommended(model, trial):
    table = trial.assign(open=np.where((trial["id"] % 3 == 0) & (trial["arm"] == 0), "0", "0|1"))
    learner = sj.RegimeLearner(MEAN, model, random_state=0).fit(read(table, open_arms="open"))
    advice = learner.recommend(table[table["stage"] == 1].assign(open="0"))
    assert (advice["arm"] == 0).all()
    assert advice["value_1"].isna().all()


@every_model
def test_a_small_trial_with_an_arm_without_events_prefers_that_arm(model):
    rng = np.random.default_rng(3)
    arm = np.repeat(["old", "new"], 30)
    time = np.where(arm == "new", 12, rng.exponential(6, 60))
    table = pd.DataFrame({"arm": arm, "time": np.minimum(time, 12), "event": time < 12, "z1": rng.random(60)})
    table["z2"] = rng.choice(["x", "y", None], 60)
    advice = learn(table, model).recommend(table)
    assert (advice["arm"] == "new").all()
    assert advice["value_new"].between(9, 10 + 1e-6).all()


@every_model
def test_an_arm_that_nobody_tried_has_no_value_and_is_not_recommended(model, trial):
    data = read(trial)
    learner = sj.RegimeLearner(MEAN, model, random_state=0).fit(data.take(data.stages[0].arm == 0))
    advice = learner.recommend(trial[trial["stage"] == 1])
    assert (advice["arm"] == 0).all()
    assert advice["value_1"].isna().all()


@every_model
def test_only_the_full_history_lets_an_early_covariate_decide_a_late_arm(model):
    world = sj.HazardWorld(
        lambda k, z, first: [-2 + k * first[:, 0], -2 - k * first[:, 0]], 2, 2, persistence=0
    )
    table = world.sample(1500, 0)
    full, current = (
        world.value(learn(table, model, history=history), MEAN, 3000) for history in ("full", "current")
    )
    assert world.value(world.best, MEAN, 3000) - 0.3 < full
    assert full > current + 0.5


def test_each_stage_can_have_its_own_model(trial):
    models = [sj.SurvivalForest(7, pooled=True), sj.CoxModel(), sj.SurvivalForest(9, time_grid="quadratic")]
    learner = learn(trial, models)
    assert [len(forest.trees.roots) for forest in learner.stages_[0].fit.forests] == [7]
    assert [len(forest.trees.roots) for forest in learner.stages_[2].fit.forests] == [9, 9]
    assert sj.TumourWorld().value(learner, MEAN, 2000) > 4.8
    with pytest.raises(sj.InputError, match="3 stages"):
        learn(trial, models[:2])


def test_progress_counts_the_rows_fitted(trial):
    seen = []
    sj.RegimeLearner(MEAN, sj.CoxModel()).fit(read(trial), lambda *done: seen.append(done))
    assert len(seen) == 3
    assert seen[-1] == (len(trial), len(trial))


def test_data_that_cannot_teach_are_refused_and_thin_support_is_named(trial):
    with pytest.raises(sj.InputError, match="No event"):
        learn(trial.assign(event=0), None)
    with pytest.raises(sj.InputError, match="criterion"):
        learn(trial, None, 10)
    with pytest.raises(sj.InputError, match="call fit"):
        sj.RegimeLearner(MEAN).recommend(trial)
    with pytest.warns(sj.SojournWarning, match="support a horizon of about 10"):
        learn(trial, sj.CoxModel(), sj.RestrictedMean(3650))


@pytest.mark.parametrize("model", [None, sj.CoxModel(), sj.SurvivalForest(30)])
def test_a_far_horizon_does_not_blur_survival_at_an_early_time(model):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"time": rng.lognormal(0, 2.5, 1500), "event": 1, "arm": 0, "x": rng.random(1500)})
    data = sj.Trajectories.from_long(table, arm="arm", time="time", event="event", covariates=["x"])
    learner = sj.RegimeLearner(sj.SurvivalAt(1, horizon=500), model, random_state=0).fit(data)
    assert learner.recommend(table)["value_0"].mean() == pytest.approx((table.time > 1).mean(), abs=0.015)
