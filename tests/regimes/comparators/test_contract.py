"""What holds for every established method."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import sojourn as sj
from sojourn.errors import InputError
from tests.regimes.comparators.trials import clinic, one_stage, read_clinic

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning", "error::RuntimeWarning")

MEAN = sj.RestrictedMean(5)
FOREST = sj.RegressionForest(20)
METHODS = {
    "q": sj.QLearning(),
    "q forest": sj.QLearning(FOREST, pooled=True),
    "censored q": sj.CensoredQLearning(MEAN),
    "censored q forest": sj.CensoredQLearning(MEAN, FOREST, censoring="cox"),
    "censored q survival": sj.CensoredQLearning(sj.SurvivalAt(2)),
    "aft": sj.BackwardAFT(),
    "dwsurv": sj.DWSurv(),
    "dwsurv published": sj.DWSurv(censoring="logistic"),
    "search": sj.SurvivalRuleSearch(sj.SurvivalAt(2), n_generations=4),
    "weighted": sj.OutcomeWeightedLearning(MEAN),
    "weighted gaussian": sj.OutcomeWeightedLearning(MEAN, ["marker"], kernel="gaussian", penalty=0.01),
    "fixed": sj.BestFixedRegime(MEAN),
}
PERSONAL = [name for name in METHODS if name != "fixed"]
every_method = pytest.mark.parametrize("name", METHODS)
NEW = clinic(300, 9).query("site != 'island'")


def fresh(name, **settings):
    learner = clone(METHODS[name])
    wanted = {"random_state": 0} | settings
    return learner.set_params(**{key: value for key, value in wanted.items() if key in learner.get_params()})


def table_for(name, n=600, seed=0):
    return clinic(n, seed, censored=not isinstance(METHODS[name], sj.QLearning))


@cache
def fitted(name):
    return fresh(name).fit(read_clinic(table_for(name)))


def agreement(learner, side):
    """The share of new patients with a choice and a clear marker who get "new" on the given side of 0."""
    clear = NEW.query("stage == 1 and open != 'usual' and abs(marker) > 0.5")
    advice = learner.recommend(clear)
    return np.mean((advice["arm"] == "new").to_numpy() == (side * clear["marker"] > 0))


@pytest.mark.parametrize("name", PERSONAL)
def test_the_rule_follows_the_marker(name):
    assert agreement(fitted(name), 1) > 0.8


@pytest.mark.parametrize("name", PERSONAL)
def test_the_rule_turns_round_where_shorter_is_better(name):
    learner = fresh(name).fit(read_clinic(table_for(name), better="shorter"))
    assert agreement(learner, -1) > 0.8
    assert learner.recommend(NEW).attrs["better"] == "shorter"


@every_method
def test_only_open_arms_are_given_or_valued_and_the_arm_has_the_best_value(name):
    advice, barred = fitted(name).recommend(NEW), (NEW.groupby("id")["open"].last() == "usual").to_numpy()
    assert list(advice.columns[:6]) == ["id", "stage", "arm", "value_new", "value_usual", "tied"]
    assert list(advice.columns[6:]) == ["margin", "margin_lower", "margin_upper", "clear", "caution"]
    np.testing.assert_allclose(
        advice["margin"], (advice["value_new"] - advice["value_usual"]).abs(), atol=1e-5
    )
    assert advice[["margin_lower", "margin_upper"]].isna().all(axis=None)
    assert not advice["clear"].any()
    assert barred.any() and (advice["arm"][barred] == "usual").all()
    assert advice["value_new"][barred].isna().all()
    gain = (advice["value_new"] - advice["value_usual"]) * np.where(advice["arm"] == "new", 1, -1)
    assert not (gain < -1e-5).any()


@every_method
def test_a_patient_alone_gets_the_answer_of_the_batch(name):
    batch = fitted(name).recommend(NEW).groupby("stage").head(2)
    alone = pd.concat(fitted(name).recommend(NEW[NEW["id"] == patient]) for patient in batch["id"])
    pd.testing.assert_frame_equal(alone.reset_index(drop=True), batch.reset_index(drop=True))


@every_method
def test_a_saved_regime_recommends_the_same(name, tmp_path):
    fitted(name).save(tmp_path / "regime.sojourn")
    loaded = sj.load(tmp_path / "regime.sojourn")
    assert type(loaded) is type(METHODS[name])
    pd.testing.assert_frame_equal(loaded.recommend(NEW), fitted(name).recommend(NEW), check_exact=True)


@every_method
def test_a_clone_has_learned_nothing_and_relearns_the_same_on_two_threads(name):
    with pytest.raises(InputError, match="call fit first"):
        clone(fitted(name)).recommend(NEW)
    again = fresh(name, n_jobs=2).fit(read_clinic(table_for(name)))
    pd.testing.assert_frame_equal(again.recommend(NEW), fitted(name).recommend(NEW))


@pytest.mark.parametrize("name", ["censored q forest", "search", "weighted gaussian"])
def test_the_recorded_seed_repeats_an_unseeded_fit(name):
    data = read_clinic(table_for(name, 150))
    first = fresh(name, random_state=None).fit(data)
    again = fresh(name, random_state=first.seed_).fit(data)
    pd.testing.assert_frame_equal(again.recommend(NEW), first.recommend(NEW))


@pytest.mark.parametrize("name", ["censored q", "aft", "dwsurv", "weighted", "fixed"])
def test_the_unit_of_time_changes_no_arm(name):
    learner, table = fresh(name), table_for(name)
    if "criterion" in learner.get_params():
        learner.set_params(criterion=sj.RestrictedMean(5 * 365))
    learner.fit(read_clinic(table.assign(time=365 * table["time"])))
    in_days = learner.recommend(NEW.assign(time=365 * NEW["time"]))
    assert in_days["arm"].equals(fitted(name).recommend(NEW)["arm"])


@every_method
def test_evaluation_survives_folds_without_a_rare_level(name):
    data = read_clinic(table_for(name, 400))
    result = sj.evaluate(METHODS[name], data, MEAN, folds=2, outcome_model="cox")
    assert np.isfinite(result.summary.to_numpy()).all()
    assert name == "fixed" or result.contrasts.loc["observed", "estimate"] > 0.1


@every_method
@pytest.mark.parametrize("lacking", ["an arm", "all but one on an arm", "a stage", "most patients"])
def test_a_thin_fold_still_gives_a_regime(name, lacking):
    data = read_clinic(table_for(name, 200))
    on_new = data.stages[1].patients[data.stages[1].arm == 0]
    dropped = {
        "an arm": on_new,
        "all but one on an arm": on_new[1:],
        "a stage": data.stages[1].patients,
        "most patients": np.arange(14, 200),
    }[lacking]
    learner = fresh(name)
    if lacking != "an arm" and "criterion" in learner.get_params():
        learner.set_params(criterion=sj.RestrictedMean(1.5))
    advice = learner.fit(data.take(np.setdiff1d(np.arange(200), dropped))).recommend(NEW)
    assert advice["arm"].isin(["new", "usual"]).all()
    assert not np.isinf(advice[["value_new", "value_usual"]]).any(axis=None)
    if lacking == "an arm":
        assert (advice.query("stage == 2 and not tied")["arm"] == "usual").all()


@pytest.mark.parametrize("name", [name for name in METHODS if name != "weighted gaussian"])
@pytest.mark.parametrize("arms", [["a"], ["a", "b"]])
def test_without_covariates_everyone_gets_the_better_arm(name, arms):
    rng = np.random.default_rng(0)
    arm = rng.choice(arms, 200)
    table, data = one_stage(rng.exponential(np.where(arm == "b", 6, 2)), np.ones(200), arm)
    assert (fresh(name).fit(data).recommend(table)["arm"] == arms[-1]).all()


@pytest.mark.parametrize("name", ["censored q", "search", "weighted"])
def test_arms_are_tied_past_the_criterion(name):
    late = NEW[NEW.duplicated("id", keep=False)].assign(time=6.0, open="")
    advice = fitted(name).recommend(late)
    assert advice["tied"].all()
    assert name != "censored q" or (advice["value_new"] == 5).all()
