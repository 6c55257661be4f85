from functools import partial

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.errors import InputError


def weibull(n=500, effects=(0, 0.5), median=0.02, better="shorter", **conditions):
    return sj.Scenario.weibull(n, log_hazard_ratios=effects, median=median, better=better, **conditions)


@pytest.fixture(scope="module")
def result():
    policies = {
        "equal": sj.EqualAllocation(),
        "naive": sj.NaiveThompson(),
        "dichotomised": sj.DichotomisedThompson(0.0303),
        "survival": sj.SurvivalThompson(),
        "horizon": sj.HorizonThompson(500),
        "balance": sj.BalanceRule(500),
    }
    return sj.simulate(weibull(arms=["letter", "kit"]), policies, replicates=600, random_state=0)


def test_regret_agrees_with_an_independent_implementation(result):
    expected, errors = np.array([[250, 32.1, 39.0, 30.4, 19.7, 20.0], [0, 0.5, 0.6, 0.3, 0.3, 0.2]])
    assert (abs(result.summary.regret - expected) < 4 * np.hypot(result.summary.regret_se, errors)).all()


def test_equal_allocation_has_binomial_regret_and_nearly_full_power(result):
    equal = result.summary.loc["equal"]
    assert equal.regret_se == pytest.approx(np.sqrt(125 / 600), rel=0.1)
    assert equal.regret_q90 == pytest.approx(250 + 1.28 * np.sqrt(125), abs=3)
    assert equal.best_arm_wins == pytest.approx(0.48, abs=0.07)
    assert equal.power > 0.97
    assert np.isnan(equal.type_i_error)
    assert result.summary.power["horizon"] < 0.3


def test_the_curves_over_time_add_up_to_the_summary(result):
    final = result.regret_over_time.groupby("policy", sort=False).last()
    np.testing.assert_allclose(final[["regret", "regret_se"]], result.summary[["regret", "regret_se"]])
    assert (final.enrolled == 500).all()
    assert (final.time == 1).all()
    worse = result.allocation_over_time.query("arm == 'letter'").groupby("policy", sort=False).share
    np.testing.assert_allclose(worse.mean() * 500, result.summary.regret)


def test_common_random_numbers_sharpen_a_comparison(result):
    ratio, error = result.ratio("horizon", "survival")
    relative = (result.summary.regret_se / result.summary.regret)[["horizon", "survival"]]
    assert ratio == result.summary.regret["horizon"] / result.summary.regret["survival"]
    assert error < 0.8 * ratio * np.hypot(*relative)
    assert "shorter times are better" in repr(result)


def test_one_seed_gives_one_result_at_any_n_jobs_and_beside_any_other_policy():
    scenario, policy, calls = weibull(5000, enrolment="random"), sj.default_policy(5000), []
    alone = sj.simulate(scenario, {"ours": policy}, replicates=45, progress=lambda *call: calls.append(call))
    beside = sj.simulate(
        scenario,
        {"other": sj.EqualAllocation(), "ours": policy},
        replicates=45,
        random_state=alone.seed,
        n_jobs=2,
    )
    pd.testing.assert_frame_equal(alone.summary, beside.summary.loc[["ours"]])
    pd.testing.assert_series_equal(alone.regrets.ours, beside.regrets.ours)
    assert calls == [(20, 45), (40, 45), (45, 45)]


@pytest.mark.parametrize("effects", [(0, 0.5), (0, 0.3, 0.6)])
def test_lazy_and_binned_refits_give_the_regret_of_exact_ones(effects):
    options = {"replicates": 150, "random_state": 1, "inference": False}
    exact, lazy, binned = (
        sj.simulate(
            weibull(300, effects, 0.1), sj.SurvivalThompson(periods=8), refit=refit, **options
        ).regrets
        for refit in ("exact", "lazy", "binned")
    )
    assert lazy.mean().item() == pytest.approx(exact.mean().item(), rel=0.03)
    assert binned.mean().item() == pytest.approx(exact.mean().item(), rel=0.05)


def test_the_default_resists_a_drift_that_misleads_an_unstratified_model():
    policies = {"default": sj.default_policy(1000, floor=0), "unstratified": sj.HorizonThompson(1000)}
    scenario = weibull(1000, (0, 0.3), 0.05, drift=2)
    wrong = sj.simulate(
        scenario, policies, replicates=600, random_state=2, inference=False
    ).summary.mostly_worse
    assert wrong["default"] < 0.6 * wrong["unstratified"]


def test_with_no_effect_there_is_no_regret_and_no_power():
    summary = sj.simulate(
        weibull(50, (0, 0)), sj.default_policy(), replicates=5, random_state=0
    ).summary.iloc[0]
    assert (summary.regret, summary.best_arm_wins) == (0, 1)
    assert np.isnan(summary.power)


@pytest.mark.parametrize("refit", ["lazy", "exact", "binned"])
@pytest.mark.parametrize("conditions", [{"n": 2}, {"batches": 1}, {"median": 1e9}])
def test_when_nothing_can_be_learned_allocation_stays_even(refit, conditions):
    scenario = weibull(**{"n": 40, "median": 1e3} | conditions)
    policies = {"default": sj.default_policy(40), "equal": sj.EqualAllocation()}
    regrets = sj.simulate(scenario, policies, replicates=20, random_state=0, refit=refit).regrets
    assert regrets["default"].equals(regrets["equal"])


@pytest.mark.parametrize(
    ("policies", "options", "message"),
    [
        (sj.DichotomisedThompson(1.5), {}, "end of enrolment"),
        (sj.SurvivalThompson(floor=0.4), {}, "sum past 1"),
        (sj.SurvivalExploreThenCommit(10), {}, "two arms"),
        ({}, {}, "policies"),
        ({"ts": sj.SurvivalThompson}, {}, "policies"),
        (sj.EqualAllocation(), {"replicates": 0}, "replicates"),
        (sj.EqualAllocation(), {"refit": "often"}, "refit"),
        (sj.EqualAllocation(), {"n_jobs": 0}, "n_jobs"),
        (sj.EqualAllocation(), {"random_state": -1}, "random_state"),
    ],
)
def test_impossible_simulations_are_refused(policies, options, message):
    with pytest.raises(InputError, match=message):
        sj.simulate(weibull(effects=(0, 0.1, 0.2)), policies, **options)


@pytest.mark.parametrize("run", [partial(sj.simulate, policies=sj.SurvivalThompson()), sj.plan_power])
def test_a_generator_gives_a_seed_that_repeats_the_result(run):
    scenario = sj.Scenario.weibull(200, median=0.1, log_hazard_ratios=[0, 0.5], better="longer")
    first = run(scenario, replicates=5, random_state=np.random.default_rng(1))
    assert first.summary.equals(run(scenario, replicates=5, random_state=first.seed).summary)
    assert first.seed != run(scenario, replicates=5, random_state=np.random.default_rng(2)).seed


def test_a_seed_gives_the_regrets_that_it_gave_in_the_first_release():
    policies = [
        sj.default_policy(300),
        sj.default_policy(),
        sj.BalanceRule(300),
        sj.SurvivalExploreThenCommit(9),
        sj.DichotomisedThompson(0.1),
        sj.DichotomisedExploreThenCommit(0.1, 5),
        sj.NaiveThompson(),
        sj.EqualAllocation(),
        sj.PersonalisedThompson(300),
    ]
    scenario = sj.Scenario.weibull(300, median=0.1, log_hazard_ratios=[0, 0.3], better="longer", covariates=2)
    result = sj.simulate(scenario, {each.name: each for each in policies}, replicates=5, random_state=0)
    assert result.regrets.sum().to_dict() == {
        "horizon-thompson": 441,
        "survival-thompson": 465,
        "balance": 284,
        "survival-etc": 628,
        "dichotomised-thompson": 409,
        "dichotomised-etc": 859,
        "naive": 472,
        "equal": 744,
        "personalised-thompson": 554,
    }
