"""Who gains, what a budget buys, and which embedded regimes differ."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import sojourn as sj
from benchmarks.smart_power import BOTH
from sojourn.regimes.evaluation.decisions.joint import equality, level_of_each
from sojourn.regimes.evaluation.decisions.ranks import among_top, rank_weights
from tests.regimes.test_evaluate import MEAN, QUICK, cox_learner, read, trial
from tests.regimes.test_evaluation_studies import CAUSES, relapse_or_death

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
LIMITS = ["estimate", "se", "lower", "upper"]
PAIR = {"arm": "new", "versus": "old"}


def true_gain(x):
    """The new arm's effect on the restricted mean in `tailored`."""
    new = 1.5 * np.exp(2 * x)
    return new * -np.expm1(-2 / new) - 1.5 * -np.expm1(-2 / 1.5)


def tailored(n=2000, seed=0):
    return trial(n, seed, lambda x: 2 * x)


def holds(table, truth, errors=3):
    return bool((np.abs(table.estimate - truth) <= errors * table.se).all())


@pytest.fixture(scope="module")
def table():
    table = tailored()
    site = np.where(np.arange(len(table)) < 6, "tiny", np.where(np.arange(len(table)) % 2, "north", "south"))
    return table.assign(site=site, smoker=np.where(np.arange(len(table)) < 200, np.nan, table.index % 3 == 0))


@pytest.fixture(scope="module")
def result(table):
    return sj.evaluate(cox_learner(), read(table, covariates=["x", "site", "smoker"]), **QUICK)


@pytest.mark.parametrize(
    ("weights", "autoc", "qini", "curve"),
    [
        ([1] * 7, -0.194217687075, 0.0714285714286, [-1.07142857143, -0.52380952381, 0.97619047619]),
        ([1, 2, 0.5, 3, 1, 1.5, 2], -0.457321978378, -0.171800651139, [-15 / 22, -10 / 11, 0.147727272727]),
    ],
)
def test_the_effect_and_its_curve_are_grfs_with_ties_and_weights(weights, autoc, qini, curve):
    # From rank_average_treatment_effect.fit of grf 2.6.1.
    gains, priorities = np.array([3.0, -1, 4, 1, -5, 9, 2]), np.array([2.0, 5, 2, 7, 1, 2, 5])
    weights = np.array(weights, float)
    for target, expected in (("autoc", autoc), ("qini", qini)):
        factors = rank_weights(priorities, weights, target)
        assert np.average(factors * gains, weights=weights) == pytest.approx(expected, abs=1e-10)
    top = among_top(priorities, weights, np.array([0.25, 0.5, 0.8])) * weights[:, None]
    assert gains @ top / top.sum(axis=0) - np.average(gains, weights=weights) == pytest.approx(curve)


def test_the_ranking_finds_the_true_curve_and_groups(result):
    ranking = result.ranking_of(**PAIR)
    gains = true_gain(np.linspace(1, -1, 2000))
    curve = gains.cumsum() / np.arange(1, 2001) - gains.mean()
    assert abs(ranking.estimate - curve.mean()) < 2 * ranking.se < 0.15
    assert holds(ranking.curve.iloc[:-1], curve[199:-1:100])
    assert holds(ranking.groups, gains.reshape(4, -1).mean(axis=1))
    assert list(ranking.groups.predicted) == pytest.approx(gains.reshape(4, -1).mean(axis=1), abs=0.15)
    assert ranking.groups.patients.sum() == ranking.n_patients == 2000
    assert ranking.verdict.startswith("Some patients gain more than others from new over old")


def test_only_a_ranking_learned_from_these_patients_has_its_variance_doubled(table):
    elsewhere = cox_learner().fit(read(tailored(seed=1)))
    for refit, factor in ((True, 2), (False, 1)):
        ranking = sj.evaluate(elsewhere, read(table), refit=refit, **QUICK).ranking
        gain, factors = (
            ranking.patients.gain,
            rank_weights(ranking.patients.priority.to_numpy(), np.ones(2000)),
        )
        assert ranking.se**2 == pytest.approx(factor * (factors * (gain - gain.mean())).var() / 2000)


def test_a_rule_ranks_by_its_choice_and_a_fixed_regime_ranks_nobody(table):
    rules = {"rule": lambda history: np.where(history.x > 0, "new", "old"), "fixed": sj.FixedRegime("new")}
    result = sj.evaluate_together(rules, read(table), MEAN, **QUICK)
    assert result.ranking.p_value < 1e-6
    assert result.ranking.groups.predicted.isna().all()
    nobody = result.ranking_of("fixed")
    assert (nobody.estimate, nobody.se, nobody.p_value) == (0, 0, 1)
    with pytest.raises(sj.InputError, match="gives no values"):
        result.budget("new")


def test_where_shorter_is_better_a_gain_is_still_a_benefit(table):
    result = sj.evaluate(cox_learner(), read(table, better="shorter"), **QUICK)
    groups = result.ranking_of(**PAIR).groups
    assert groups.predicted[1] > 0.5
    assert groups.estimate[1] > 0.5
    assert holds(result.subgroups({"x": 0}, **PAIR)[1:2], -true_gain(np.linspace(-1, 0)).mean())
    curve = result.budget("new")
    assert curve.gain[0.25] == pytest.approx(curve.estimate[0] - curve.estimate[0.25])
    assert curve.gain_lower[0.25] > 0


def test_with_three_arms_each_is_tried_against_the_control(table):
    arm = np.where(table.arm == "new", "new", np.where(table.index % 2, "Placebo", "A"))
    result = sj.evaluate(cox_learner(), read(table.assign(arm=arm)), **QUICK)
    ranking = result.ranking
    assert (ranking.arm, ranking.versus, ranking.n_compared) == ("new", "Placebo", 2)
    assert ranking.p_value / result.ranking_of(arm="new").p_value == pytest.approx(2)
    assert list(result.subgroups([]).arm) == ["A", "new"]
    with pytest.raises(sj.InputError, match="Name the scarce arm"):
        result.budget()


def test_scores_average_to_the_fixed_regimes_and_are_empty_where_an_arm_is_closed(table, result):
    values = result.summary.estimate
    assert list(result.scores.mean()) == pytest.approx(list(values[["always new", "always old"]]))
    closed = (table.x > 0.8) & (table.index % 2 == 0)
    table = table.assign(arm=table.arm.mask(closed, "new"), open=np.where(closed, "new", "new|old"))
    result = sj.evaluate(cox_learner(), read(table, open_arms="open"), **QUICK)
    assert list(result.scores["old"].isna()) == list(closed)
    assert result.ranking.n_patients == (~closed).sum()
    curve = result.budget("new")
    assert list(curve.estimate.isna()) == list(curve.index < closed.mean())
    assert curve.treated[0.1] == pytest.approx(0.1)


def test_with_two_stages_scores_follow_the_regime_after_the_first_arm():
    data = BOTH.trajectories(400, 0)
    result = sj.evaluate(sj.FixedRegime(["A", "observe|add"]), data, sj.RestrictedMean(24), **QUICK)
    rows = [name for name in result.fixed if "observe" in name and "add" in name]
    assert list(result.scores.mean()) == pytest.approx(list(result.summary.estimate[rows]), rel=1e-5)
    with pytest.raises(sj.InputError, match="for one decision"):
        result.budget("A")


def test_subgroups_are_plain_means_of_scores(table, result):
    found = result.subgroups({"x": [0.5, 0], "site": None, "smoker": None}, **PAIR).set_index("subgroup")
    gain = (result.scores["new"] - result.scores["old"]).to_numpy()
    members = {
        "everybody": table.x < 2,
        "above 0 and at most 0.5": table.x.between(0, 0.5),
        "north": table.site == "north",
        "yes (1)": table.smoker == 1,
        "missing": table.smoker.isna(),
    }
    for name, rows in members.items():
        own = pd.Series(gain[rows])
        assert list(found.loc[name, ["patients", "estimate", "se"]]) == pytest.approx(
            [len(own), own.mean(), own.sem()]
        )
    assert found.loc["tiny", LIMITS].isna().all()
    assert found.p_value["above 0.5"] < 1e-6 < 0.01 < found.p_value["north"]


def test_a_function_may_sort_its_rows(result):
    by_function = result.subgroups({"high": lambda history: history.x.sort_values() > 0})
    np.testing.assert_allclose(by_function[LIMITS], result.subgroups({"x": 0})[LIMITS])


def test_a_function_may_return_intervals_and_a_name_may_differ_in_case(result):
    by_function = result.subgroups({"third": lambda history: pd.cut(history.x, [-1, -0.5, 0.5, 1])})
    np.testing.assert_allclose(by_function[LIMITS], result.subgroups({"X": [-0.5, 0.5]})[LIMITS])


def test_late_entry_counts_in_a_gain_as_in_a_contrast(table):
    table = table.assign(entry=np.random.default_rng(0).exponential(0.4, 2000) * (table.index % 3 > 0))
    result = sj.evaluate(cox_learner(), read(table.query("entry < time"), at_risk_from="entry"), **QUICK)
    contrast = result.contrasts_of("always new").loc["always old"]
    assert list(result.ranking_of(**PAIR).average[:2]) == pytest.approx(list(contrast[:2]), rel=1e-4)
    assert holds(
        result.ranking_of(**PAIR).groups, true_gain(np.linspace(1, -1, 400)).reshape(4, -1).mean(axis=1)
    )


def test_rewards_are_ranked_and_rationed_too(table):
    table = table.assign(reward=(table.arm == "new") * table.x + np.random.default_rng(0).normal(size=2000))
    data = sj.Trajectories.from_long(table, arm="arm", reward="reward", covariates=["x"])
    result = sj.evaluate(sj.QLearning("linear"), data, **QUICK)
    assert holds(result.ranking_of(**PAIR).groups, [0.75, 0.25, -0.25, -0.75])
    assert holds(result.subgroups({"x": 0}, **PAIR), [0, -0.5, 0.5])
    assert result.budget("new").gain[0.5] == pytest.approx(0.25, abs=0.08)


def test_a_regime_fitted_elsewhere_is_ranked_by_the_arms_that_these_data_have(table):
    earlier = tailored(seed=1)
    earlier = earlier.assign(arm=earlier.arm.mask(earlier.index % 5 == 0, "bad"))
    earlier = earlier.assign(time=earlier.time.mask(earlier.arm == "bad", earlier.time / 20))
    result = sj.evaluate(cox_learner().fit(read(earlier)), read(table), refit=False, **QUICK)
    groups = result.ranking_of(**PAIR).groups
    assert list(groups.predicted) == pytest.approx(list(groups.estimate), abs=0.2)


def test_a_subgroup_without_events_is_not_known_exactly():
    table = trial(400).assign(safe=np.arange(400) < 60)
    table.loc[table.safe, ["time", "event"]] = 3, False
    result = sj.evaluate(sj.FixedRegime("new"), read(table, covariates=["safe"]), sj.SurvivalAt(2), **QUICK)
    assert result.subgroups("safe").se.iloc[-1] >= 1 / 30


def test_a_cause_has_its_own_gain_and_weights_and_clusters_count():
    table = relapse_or_death(3000).assign(home=np.arange(3000) % 100)
    chance = np.where(table.event == "death", 0.5, 1)
    table = table.assign(weight=1 / chance)[np.random.default_rng(1).random(3000) < chance]
    data = read(table, weights="weight", clustered_by="home", **CAUSES)
    result = sj.evaluate(sj.FixedRegime("new"), data, sj.SurvivalAt(2), **QUICK)
    everybody = result.subgroups([], measure="incidence of death", **PAIR).iloc[0]
    contrast = result.contrasts_of("always old", "incidence of death").loc["always new"]
    assert list(everybody[LIMITS]) == pytest.approx(list(contrast), rel=1e-4)
    assert everybody.estimate < -0.5


def test_the_budget_curve_runs_from_nobody_to_the_regime_through_the_truth(result):
    curve, values = result.budget("new"), result.summary
    assert list(curve.loc[0, LIMITS]) == pytest.approx(list(values.loc["always old"]), rel=1e-4)
    assert list(curve.loc[1, LIMITS]) == pytest.approx(list(values.loc["learned"]), rel=1e-4)
    assert list(curve.treated[:0.4]) == pytest.approx(list(curve.index[:9]))
    best = np.maximum(true_gain(np.linspace(1, -1, 2000)), 0).cumsum()[99::100] / 2000
    assert (np.abs(curve.gain - [0, *best]) <= 3 * curve.gain_se).all()


def test_an_experiments_log_is_ranked_block_by_block_and_cannot_be_repeated(table):
    log = table.assign(entry=table.index, limit=100, p=0.5)
    data = read(log, entry="entry", follow_up="limit", propensity="p", adaptive=True)
    result = sj.evaluate(cox_learner(), data, **QUICK)
    assert result.ranking.p_value < 1e-6
    assert result.ranking.n_patients == len(result.weights) < 2000
    assert result.budget("new").estimate[1] == pytest.approx(result.summary.estimate["learned"])
    with pytest.raises(sj.InputError, match="leave out repeats"):
        sj.evaluate(cox_learner(), data, repeats=2)


def test_repeats_steady_a_contrast_and_keep_its_error():
    data = read(trial(200))
    once, often = (
        [sj.evaluate(cox_learner(), data, repeats=repeats, random_state=seed, **QUICK) for seed in range(6)]
        for repeats in (1, 6)
    )
    one, many = (pd.DataFrame([each.contrasts.loc["always old"] for each in runs]) for runs in (once, often))
    assert many.estimate.std() < 0.7 * one.estimate.std()
    assert many.se.mean() == pytest.approx(one.se.mean(), rel=0.15)
    pooled = often[0]
    assert list(pooled.budget("new").loc[1, LIMITS]) == pytest.approx(list(pooled.summary.iloc[0]), rel=1e-4)
    assert len(pooled.best_fixed) == 30


def test_eight_embedded_regimes_have_five_free_differences():
    regime = sj.FixedRegime(["A", "maintain|switch"])
    result = sj.evaluate(regime, BOTH.trajectories(1000, 0), sj.RestrictedMean(24), **QUICK)
    together, alone = result.embedded, result.summary.loc[list(result.fixed)]
    assert (together.freedom, len(together.table), len(together.differences)) == (5, 8, 28)
    assert together.p_value < 0.01
    widening = (together.table.upper - together.table.lower) / (alone.upper - alone.lower)
    assert widening.between(ndtri(1 - 0.025 / 4) / 1.96, ndtri(1 - 0.025 / 8) / 1.96).all()
    pair = result.embedded_of(list(result.fixed)[:2])
    contrast = result.contrasts_of(alone.index[0]).loc[alone.index[1]]
    assert pair.statistic == pytest.approx((contrast.estimate / contrast.se) ** 2)
    assert list(pair.differences.loc[0, LIMITS]) == pytest.approx(list(contrast))


def test_independent_intervals_get_sidaks_level_and_copies_of_one_need_no_allowance():
    assert level_of_each(np.eye(4), np.eye(4), 0.95) == pytest.approx(0.95**0.25, abs=1e-3)
    assert level_of_each(np.ones((4, 4)), np.eye(4), 0.95) == pytest.approx(0.95, abs=3e-3)
    assert equality(np.ones(3), np.arange(9.0)[:, None, None] * np.ones(3)) == (0, 0, 1)


def test_a_contrast_that_is_rounding_is_zero():
    data = BOTH.trajectories(300, 0)
    regime = sj.FixedRegime(["A", "maintain|switch"])
    result = sj.evaluate(regime, data, sj.RestrictedMean(24), **QUICK)
    assert list(result.contrasts.loc["A then maintain or switch"]) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.subgroups("time"), "known at the first decision"),
        (lambda result: result.subgroups({"site": [1]}), "holds categories"),
        (lambda result: result.subgroups({"x": "high"}), "cut points"),
        (lambda result: result.subgroups({"x": lambda history: history.age}), "has the columns"),
        (lambda result: result.subgroups({"x": lambda history: history.x}), "is the most"),
        (lambda result: result.ranking_of(arm="new", versus="new"), "two different arms"),
        (lambda result: result.ranking_of("observed"), "regime must be"),
        (lambda result: result.budget("other"), "one of the first arms"),
        (lambda result: result.embedded_of(["learned"]), "From 2 to"),
        (lambda _: sj.evaluate(cox_learner(), read(trial()), estimator="weighted").ranking, "doubly-robust"),
    ],
)
def test_questions_that_cannot_be_answered_are_refused(result, ask, message):
    with pytest.raises(sj.InputError, match=message):
        ask(result)
