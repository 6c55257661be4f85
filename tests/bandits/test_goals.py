"""The statistics, the policies and the planning of experiments with a goal."""

import numpy as np
import pytest
from scipy import stats

import sojourn as sj
from sojourn.bandits.arrays import People
from sojourn.bandits.design.size import fixed_size
from sojourn.bandits.estimators.goal_posterior import CONSTANT_SD, N_SPANS, SMOOTHNESS, _update
from sojourn.bandits.estimators.tracker import BINNED, Tracker
from sojourn.bandits.live import _refit_from_zero
from sojourn.bandits.verdicts.boundaries import Boundary, critical_z, final_z
from sojourn.bandits.verdicts.decisions import AnalysisPlan, Gains
from sojourn.survival.cox import fit_cox
from sojourn.survival.kaplan_meier import fit_kaplan_meier

MEAN, SHARE = sj.RestrictedMean(10), sj.SurvivalAt(10)
WEEKLY = {"horizon": 350, "batches": 50, "better": "shorter"}
TEXT_OR_KIT = {"breaks": [10, 20, 50], "rates": [[0.066, 0.012, 6e-4, 1e-4], [1e-4, 1e-4, 0.028, 0.005]]}


def people_of(arm, duration, event, entry=0.0):
    arm = np.asarray(arm, np.int32)
    return People(
        np.full(len(arm), entry, float), arm, np.asarray(duration, float), np.full(len(arm), event, bool)
    )


def fixed_look(people, goal, now=np.inf):
    plan = AnalysisPlan(goal, None, 0.0, interim_looks=False)
    return Gains.of(plan.compare(people, now, int(people.arm.max()) + 1, True), "longer")


@pytest.mark.parametrize("goal", [MEAN, SHARE])
@pytest.mark.parametrize("seed", range(4))
def test_a_difference_is_that_of_kaplan_meier_curves_with_overlap_weights(goal, seed):
    rng = np.random.default_rng(seed)
    block = np.arange(500) // 100
    arm = rng.random(500) < rng.uniform(0.1, 0.9, 5)[block]
    life, lost = np.ceil(rng.exponential(8 + 4 * arm + block)), rng.exponential(30, 500)
    people = people_of(arm, np.minimum(life, lost), life <= lost)
    share = (np.bincount(block, arm) / 100)[block]
    weights, values = np.where(arm, 1 - share, share), []
    for rows in (~arm, arm):
        curve = fit_kaplan_meier(people.duration[rows], people.event[rows], weights=weights[rows])
        values.append(curve.at([10])[0] if goal is SHARE else curve.at(np.arange(10)).sum())
    assert fixed_look(people, goal).estimate[1, 0] == pytest.approx(values[1] - values[0], abs=1e-9)


@pytest.mark.parametrize(("first", "second"), [(10, 25), (2, 9), (30, 48), (0, 7)])
def test_a_share_has_the_limits_of_the_score_test(first, second):
    """Where a limit is 0, the test of two proportions with a pooled variance is just significant."""
    events = np.concatenate([np.arange(50) < first, np.arange(50) < second])
    people = people_of(np.arange(100) // 50, np.where(events, 5, 20), True)
    p_value = stats.chi2_contingency([[first, 50 - first], [second, 50 - second]], correction=False).pvalue
    table = AnalysisPlan(SHARE, None, 0.0, p_value, interim_looks=False).compare(people, np.inf, 2, True)
    assert Gains.of(table, "longer").lower[0, 1] == pytest.approx(0, abs=0.004)


def test_a_large_trial_has_the_limits_of_the_t_test_even_with_unequal_spreads():
    rng = np.random.default_rng(0)
    arm = np.arange(20_000) % 10 == 0
    times = np.where(arm, rng.choice([0.5, 9.5], 20_000), rng.uniform(4, 6, 20_000))
    expected = stats.ttest_ind(times[arm], times[~arm], equal_var=False).confidence_interval()
    gains = fixed_look(people_of(arm, times, True), sj.RestrictedMean(9.5))
    assert [gains.lower[1, 0], -gains.lower[0, 1]] == pytest.approx(list(expected), abs=0.012)


def test_a_hazard_ratio_has_the_estimate_and_nearly_the_limits_of_a_cox_model():
    rng = np.random.default_rng(0)
    people = people_of(np.arange(100) % 2, rng.exponential(1 + np.arange(100) % 2), True)
    fit = fit_cox(people.arm[:, None].astype(float), people.duration, people.event)
    gains, error = fixed_look(people, sj.HazardRatio()), np.sqrt(fit.covariance[0, 0])
    assert gains.estimate[0, 1] == pytest.approx(fit.coefficients[0], abs=1e-3)
    assert gains.lower[0, 1] == pytest.approx(fit.coefficients[0] - 1.96 * error, abs=0.015)


def test_ages_that_nobody_has_reached_count_at_their_worst():
    people = people_of(np.arange(4000) % 2, np.where(np.arange(4000) % 4 == 0, 1, np.inf), True)
    early, late = fixed_look(people, MEAN, now=4.0), fixed_look(people, MEAN, now=10.0)
    assert np.isnan(early.estimate[1, 0]) and early.lead[1, 0] == pytest.approx(4.5)
    # The second arm could yet lose 6 for everybody, and the first 6 for its half.
    assert early.lower[1, 0] == pytest.approx(4.5 - 6, abs=0.25)
    assert -early.lower[0, 1] == pytest.approx(4.5 + 3, abs=0.25)
    assert late.estimate[1, 0] == pytest.approx(4.5) and late.lower[1, 0] > 4


def test_a_handful_who_reached_the_goals_time_do_not_speak_for_everybody():
    entry = np.where(np.arange(4000) < 4, 0.0, 6.0)
    people = people_of(np.arange(4000) % 2, np.where((np.arange(4000) % 4 == 2), 1, np.inf), True, entry)
    assert (
        fixed_look(people, SHARE, now=10.0).lower[1, 0] < 0 < fixed_look(people, SHARE, now=16.0).lower[1, 0]
    )


def test_drift_is_not_taken_for_an_effect():
    rng = np.random.default_rng(0)
    place = np.arange(20_000) / 20_000
    people = people_of(rng.random(20_000) < 0.05 + 0.9 * place, rng.exponential(2 + 10 * place), True)
    cut = np.minimum(people.duration, 10)
    assert cut[people.arm == 1].mean() - cut[people.arm == 0].mean() > 1
    gains = fixed_look(people, MEAN)
    assert gains.lower[1, 0] < 0 and gains.lower[0, 1] < 0


def test_the_boundaries():
    assert final_z(0.05, 0.0) == pytest.approx(1.959964)
    assert 1.96 < final_z(0.05, 0.5) < final_z(0.05, 3) < critical_z(Boundary(0.05), 40)
    # The mixture's likelihood ratio, by quadrature, is 1 / alpha on the running boundary.
    score, effects = critical_z(Boundary(0.05), 30.0) * 30**0.5, np.linspace(-4, 4, 8001)
    ratios = np.exp(effects * score - 30 * effects**2 / 2) * stats.norm.pdf(effects, scale=0.5)
    assert np.trapezoid(ratios, effects) == pytest.approx(20)


def test_the_update_is_that_of_a_normal_model():
    rng = np.random.default_rng(0)
    information, weights = rng.uniform(1, 9, N_SPANS) * (np.arange(N_SPANS) < 5), rng.random(N_SPANS)
    score, seen, mean = rng.normal(size=N_SPANS) * information, information > 0, np.zeros(N_SPANS)
    prior = CONSTANT_SD**2 + 1.5**2 * SMOOTHNESS ** abs(np.subtract.outer(*[np.arange(N_SPANS)] * 2))
    posterior = np.linalg.inv(np.linalg.inv(prior) + np.diag(information))
    marginal = stats.multivariate_normal(cov=prior[np.ix_(seen, seen)] + np.diag(1 / information[seen]))
    log_likelihood, variance = _update(score, information, weights, 1.5, mean)
    assert mean == pytest.approx(posterior @ score)
    assert variance == pytest.approx(weights @ posterior @ weights)
    assert log_likelihood - 2.5 * np.log(2 * np.pi) == pytest.approx(
        marginal.logpdf(score[seen] / information[seen])
    )


@pytest.mark.parametrize("goal", [sj.RestrictedMean(90), sj.SurvivalAt(90)])
@pytest.mark.parametrize(
    "scenario",
    [
        sj.Scenario.weibull(40_000, median=60, shape=0.4, log_hazard_ratios=[0, 0.2], **WEEKLY),
        sj.Scenario.piecewise(40_000, **TEXT_OR_KIT, **WEEKLY),
    ],
)
def test_the_policys_estimate_is_the_difference_over_one_persons_spread(scenario, goal):
    people = scenario.draw(np.random.default_rng(0)).given((np.arange(scenario.n) % 2).astype(np.int32))
    outcomes, estimator = goal.worth(people.duration), sj.GoalThompson(goal, scenario.n + 1).estimator
    expected = (outcomes[::2].mean() - outcomes[1::2].mean()) / outcomes.std()
    tracker = Tracker.empty(estimator, BINNED, scenario.n, 2)
    cut = people._replace(duration=np.minimum(people.duration, 90), event=people.duration <= 90)
    _refit_from_zero(tracker, cut, scenario.n, 500.0)
    assert np.diff(tracker.posterior.mean)[0] == pytest.approx(expected, rel=0.12)
    assert tracker.posterior.pair_people[0, 1] == pytest.approx(10_000, rel=1e-3)


def test_the_goal_decides_which_arm_is_best_and_a_hazard_ratio_is_wrong_about_it():
    scenario = sj.Scenario.piecewise(3000, **TEXT_OR_KIT, **WEEKLY)
    settings = {"replicates": 20, "random_state": 0}
    by_share = sj.simulate(scenario, goal=sj.SurvivalAt(90), **settings).summary.iloc[0]
    by_mean = sj.simulate(scenario, goal=sj.RestrictedMean(90), **settings).allocation_over_time
    assert by_share["regret"] < 750 and by_share["power"] >= 0.9 and by_share["wrong_verdict"] == 0
    assert by_mean.query("arm == 0")["share"].mean() > 0.8
    named = sj.Scenario.piecewise(3000, best=1, **TEXT_OR_KIT, **WEEKLY)
    by_ratio = sj.simulate(named, sj.EqualAllocation(), **settings).summary.iloc[0]
    assert (by_ratio["wrong_verdict"], by_ratio["power"]) == (1, 0)


def test_a_verdict_costs_regret_but_far_less_than_a_fixed_trial():
    scenario, goal = (
        sj.Scenario.weibull(1000, median=18, log_hazard_ratios=[0, 0, 0.4], **WEEKLY),
        sj.RestrictedMean(90),
    )
    policies = {
        "verdict": sj.default_policy(1000),
        "none": sj.default_policy(1000, goal=goal, verdict=False, floor=0),
    }
    summary = sj.simulate(scenario, policies, replicates=100, random_state=0).summary
    assert summary.loc["none", "regret"] < summary.loc["verdict", "regret"] < 667 / 3
    assert summary.loc["none", "power"] < 0.5 and summary.loc["verdict", "power"] > 0.93


def test_a_fixed_trial_has_its_nominal_error():
    scenario = sj.Scenario.weibull(300, median=18, log_hazard_ratios=[0, 0], dropout_rate=[0, 0.01], **WEEKLY)
    settings = {"goal": sj.RestrictedMean(60), "interim_looks": False, "replicates": 3000, "random_state": 0}
    found = sj.simulate(scenario, sj.EqualAllocation(), **settings).summary.iloc[0]
    assert found["wrong_verdict"] == pytest.approx(0.05, abs=0.011)
    assert found["coverage"] == pytest.approx(1 - found["wrong_verdict"])


def test_policies_with_a_goal_are_stored_and_the_published_ones_stay():
    policy = sj.default_policy(500, goal=SHARE, control_share=0.3)
    assert (
        sj.Policy.from_json(policy.to_json()) == policy == sj.EvidenceThompson(SHARE, 500, control_share=0.3)
    )
    scenario = sj.Scenario.weibull(300, median=5, horizon=50, log_hazard_ratios=[0, 0.5], better="longer")
    plain, aimed = (
        sj.simulate(scenario, sj.SurvivalThompson(), goal=goal, replicates=5, random_state=0)
        for goal in (None, MEAN)
    )
    assert plain.regrets.equals(aimed.regrets)
    with pytest.raises(sj.InputError, match="one goal"):
        sj.simulate(scenario, policy, goal=MEAN)


def test_a_scenario_from_shares_has_them_and_rounding_counts_in_its_values():
    scenario = sj.Scenario.from_shares([0.15, 0.28], by=90, shape=0.6, better="shorter")
    assert scenario.values(sj.SurvivalAt(90)) == pytest.approx([0.85, 0.72])
    weekly = sj.Scenario.weibull(10, rate=0.1, log_hazard_ratios=[0, 0], rounding=7, better="longer")
    assert weekly.values(MEAN)[0] == pytest.approx(7 + 3 * np.exp(-0.7))
    assert weekly.values(SHARE)[0] == pytest.approx(np.exp(-0.7))
    with pytest.raises(sj.InputError, match=r"0\.15"):
        sj.Scenario.from_shares([15, 28], by=90, better="shorter")


def test_the_fixed_size_is_that_of_rpact():
    """rpact 4.4.0 gives 369.6 and 311.2."""
    survival = sj.Scenario.weibull(
        2, median=12, horizon=24, log_hazard_ratios=[0, np.log(0.7)], better="longer"
    )
    assert fixed_size(survival, sj.HazardRatio(12), 0.8, 0.05) == pytest.approx(369.6, rel=0.03)
    shares = sj.Scenario.from_shares([0.15, 0.28], by=90, horizon=365, better="shorter")
    assert fixed_size(shares, sj.SurvivalAt(90), 0.8, 0.05) == pytest.approx(311.2, rel=0.03)


def test_both_planned_designs_have_the_power_and_count_the_follow_up():
    scenario = sj.Scenario.from_shares([0.2, 0.25, 0.5], by=30, horizon=100, better="shorter")
    plan = sj.plan_size(scenario, sj.SurvivalAt(30), accrual=2, replicates=300, random_state=0)
    assert plan.summary["power"].tolist() == pytest.approx([0.8, 0.8], abs=0.06)
    assert plan.summary["duration"].tolist() == pytest.approx((plan.summary["people"] / 2 + 30).tolist())
    with pytest.raises(sj.InputError, match="follow_up"):
        sj.plan_size(scenario, sj.HazardRatio())


def test_a_tiny_fixed_trial_is_raised_to_its_power():
    scenario = sj.Scenario.from_shares([0.1, 0.7], by=30, horizon=100, better="shorter")
    plan = sj.plan_size(scenario, sj.SurvivalAt(30), random_state=0)
    assert plan.summary["power"].min() > 0.765
