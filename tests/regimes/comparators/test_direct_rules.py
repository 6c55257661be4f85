"""The methods that seek a rule without a model of the values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import sojourn as sj
from sojourn.data.design import LinearTerms
from sojourn.errors import InputError
from sojourn.regimes.comparators.accelerated import logistic_chance
from sojourn.regimes.comparators.outcome_weighted import fit_hinge
from sojourn.regimes.comparators.rule_search import RuleValues
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from tests.regimes.comparators.trials import clinic, one_stage, read_clinic

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.errors.SojournWarning")


def diagonal_trial(n, seed, contrast=lambda x1, x2: x1 - x2):
    rng = np.random.default_rng(seed)
    (x1, x2), arm, lost = rng.uniform(-1, 1, (2, n)), rng.choice([-1, 1], n), rng.uniform(0, 10, n)
    time = np.exp(0.8 * arm * contrast(x1, x2) + 0.3 * rng.normal(size=n))
    table, data = one_stage(np.minimum(time, lost), time < lost, arm, propensity=0.5, x1=x1, x2=x2)
    return table.assign(best=np.sign(contrast(x1, x2))), data


def agreement(learner, table):
    return np.mean(learner.recommend(table)["arm"] == table["best"])


def value_of(data, criterion, rule, **options):
    terms = LinearTerms.identifiable(data.features(0))
    values = RuleValues(data, criterion, [terms], "full", censoring="kaplan-meier", **options)
    return values([np.linalg.solve(terms.to_units, rule)])


@pytest.mark.parametrize(
    ("smooth", "augmented", "expected"),
    [
        (False, False, 0.5985609600),
        (True, False, 0.6042994792),
        (False, True, 0.5980544040),
        (True, True, 0.6015955293),
    ],
)
def test_a_rules_value_is_that_of_otrkm(shared, smooth, augmented, expected):
    table = pd.read_csv(shared / "golden" / "dwsurv" / "one_stage.csv")
    columns = {"time": table["time1"], "event": table["event"], "arm": table["a1"], **table[["x1", "z1"]]}
    chance = logistic_chance(one_stage(**columns)[1].features(0), table["a1"].to_numpy() == 1)
    data = one_stage(**columns, propensity=chance)[1]
    value = value_of(data, sj.SurvivalAt(3), [0.5, -1, 0.2], smooth=smooth, augmented=augmented)
    assert value == pytest.approx(expected, abs=1e-7 if augmented else 1e-9)


def test_a_constant_rule_has_its_arms_kaplan_meier_value():
    table, data = diagonal_trial(300, 0)
    curve = fit_kaplan_meier(*table.loc[table["arm"] == 1, ["time", "event"]].to_numpy().T)
    options = {"rule": [1, 0, 0], "smooth": True, "augmented": False}
    assert value_of(data, sj.SurvivalAt(1), **options) == pytest.approx(curve.at(1))
    assert 2 * value_of(data, sj.RestrictedMean(2), **options) == pytest.approx(curve.restricted_mean(2)[0])


@pytest.mark.parametrize(
    ("n", "settings"), [(1000, {}), (1000, {"smooth": False}), (1000, {"censoring": "cox"}), (5000, {})]
)
def test_the_search_finds_the_diagonal_and_its_table_states_the_rule(n, settings):
    table, data = diagonal_trial(n, 0)
    learner = sj.SurvivalRuleSearch(sj.SurvivalAt(1), random_state=0, **settings).fit(data)
    assert agreement(learner, table) > 0.93
    rule = learner.coefficients()["estimate"].to_numpy()
    assert np.linalg.norm(rule) == pytest.approx(1)
    assert np.array_equal(np.sign(rule[0] + table[["x1", "x2"]] @ rule[1:]), learner.recommend(table)["arm"])


def test_the_search_gives_everyone_an_arm_that_is_better_for_all():
    table, data = diagonal_trial(500, 0, lambda x1, x2: 1 + 0 * x1)
    assert agreement(sj.SurvivalRuleSearch(sj.SurvivalAt(1), random_state=0).fit(data), table) == 1


@pytest.mark.parametrize("penalty", [0.001, 0.1])
def test_the_hinge_fit_is_libsvms(penalty):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    gains = 0.5 + x[:, 0] - x[:, 1] + 2 * rng.normal(size=400)
    peer = SVC(kernel="linear", C=1 / (2 * 400 * penalty), tol=1e-6).fit(x, gains > 0, np.abs(gains))
    ours = fit_hinge(np.column_stack([np.ones(400), x]), gains, penalty)
    assert ours == pytest.approx(np.append(peer.intercept_, peer.coef_), abs=0.01)


def test_outcome_weighted_learning_finds_the_diagonal():
    mean, trials = sj.RestrictedMean(3), [diagonal_trial(1000, seed) for seed in range(20)]
    default = sj.OutcomeWeightedLearning(mean, random_state=0)
    published = sj.OutcomeWeightedLearning(mean, outcome="weighted", penalty=0.001, residualise=False)
    assert min(agreement(default.fit(data), table) for table, data in trials) >= 0.9
    assert np.mean([agreement(published.fit(data), table) for table, data in trials]) >= 0.95


def test_the_gaussian_kernel_finds_a_ring_that_no_line_can():
    table, data = diagonal_trial(1000, 0, lambda x1, x2: x1**2 + x2**2 - 0.64)
    curved = sj.OutcomeWeightedLearning(sj.RestrictedMean(3), kernel="gaussian", random_state=0).fit(data)
    assert agreement(curved, table) > 0.9
    assert agreement(sj.OutcomeWeightedLearning(sj.RestrictedMean(3), random_state=0).fit(data), table) < 0.7
    with pytest.raises(InputError, match="no coefficients"):
        curved.coefficients()


@pytest.mark.parametrize("method", [sj.OutcomeWeightedLearning, sj.SurvivalRuleSearch, sj.BestFixedRegime])
def test_a_first_arm_that_pays_only_with_the_right_second_is_found(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(800, 2)), columns=["a1", "a2"]).assign(t1=1.0, event=1)
    # On average over the second arm, the first arm 0 is the better.
    table["t2"] = np.array([[3, 3.5], [0.2, 5]])[table["a1"], table["a2"]] * rng.uniform(0.9, 1.1, 800)
    data = sj.Trajectories.from_wide(
        table, arms=["a1", "a2"], times=["t1", "t2"], events="event", covariates=[]
    )
    learner = method(sj.RestrictedMean(6)).fit(data)
    assert learner.choose(data, 0).arm.all() and learner.choose(data, 1).arm[table["a1"] == 1].all()


@pytest.mark.parametrize(("better", "best"), [("longer", "b"), ("shorter", "a")])
def test_the_best_fixed_arm_is_found_despite_confounding(better, best):
    rng = np.random.default_rng(0)
    ill = rng.normal(size=2000)
    treated = rng.random(2000) < 1 / (1 + np.exp(-1.5 * ill))
    table = pd.DataFrame({"ill": ill, "arm": np.where(treated, "b", "a"), "event": 1})
    table["time"] = rng.exponential(np.exp(0.4 * treated - ill))
    assert table.groupby("arm")["time"].mean().idxmax() == "a"
    roles = {"arm": "arm", "covariates": ["ill"], "better": better}
    times = sj.Trajectories.from_long(table, time="time", event="event", **roles)
    assert sj.BestFixedRegime(sj.RestrictedMean(3)).fit(times).arms_ == (best,)
    rewards = sj.Trajectories.from_long(table.assign(gain=np.log(table["time"])), reward="gain", **roles)
    assert sj.BestFixedRegime().fit(rewards).arms_ == (best,)


def test_shapes_that_a_method_cannot_take_are_refused_with_an_alternative():
    mean, two_stages = sj.RestrictedMean(2), read_clinic(clinic(100))
    three_arms = one_stage(np.arange(1, 31) / 10, np.ones(30), np.arange(30) % 3)[1]
    for learner, data, message in [
        (sj.SurvivalRuleSearch(mean), three_arms, "two arms.*RegimeLearner"),
        (sj.OutcomeWeightedLearning(mean), three_arms, "two arms.*RegimeLearner"),
        (sj.SurvivalRuleSearch(mean), sj.TumourWorld().trajectories(100, 0), "one or two stages.*Use"),
        (sj.SurvivalRuleSearch(mean, augmented=True), two_stages, "needs one stage"),
        (
            sj.SurvivalRuleSearch(sj.SurvivalAt(9)),
            one_stage([1, 2, 3], [1, 1, 0], [0, 1, 0])[1],
            "earlier time",
        ),
        (sj.OutcomeWeightedLearning(mean, outcome="doubly-robust"), two_stages, "one stage only"),
        (sj.OutcomeWeightedLearning(None), two_stages, "criterion must be"),
        (sj.OutcomeWeightedLearning(mean, penalty=0), two_stages, "penalty must be"),
        (sj.BestFixedRegime(), two_stages, "give a criterion"),
    ]:
        with pytest.raises(InputError, match=message):
            learner.fit(data)
