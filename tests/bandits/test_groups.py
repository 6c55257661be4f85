"""Comparisons among strata, clusters and competing events, and their simulation."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

import sojourn as sj
from sojourn.bandits.arrays import People
from sojourn.bandits.verdicts.adjustment import Members, goal_curves, overlap_weights
from sojourn.bandits.verdicts.decisions import AnalysisPlan
from sojourn.bandits.verdicts.differences import ESTIMATE, LOWER
from sojourn.bandits.verdicts.grouped import Groups
from sojourn.survival.incidence import Incidence
from sojourn.survival.kaplan_meier import fit_kaplan_meier

MEAN = sj.RestrictedMean(2)


def compared(goal, arm, time, event, stratum=None, cluster=None, competing=None, grouped=True):
    """Return the second arm's difference from the first and its 95% limits, in a fixed trial of one block."""
    nobody = np.zeros(len(arm), np.int64)
    people = People(np.zeros(len(arm)), arm.astype(np.int32), time, event)
    groups = Groups(
        nobody,
        nobody if stratum is None else stratum,
        cluster,
        nobody > 0 if competing is None else competing,
    )
    table = AnalysisPlan(goal, None, 0.0, interim_looks=False).compare(
        people, inf, 2, True, groups if grouped else None
    )
    return table[1, 0, ESTIMATE], table[1, 0, LOWER], -table[0, 1, LOWER]


def test_the_weights_are_those_of_a_logistic_model_of_block_and_stratum():
    rng = np.random.default_rng(0)
    block, stratum = rng.integers(4, size=400), rng.integers(5, size=400)
    side = (rng.random(400) < 0.2 + 0.1 * block + 0.05 * stratum).astype(np.int64)
    x = np.column_stack([np.eye(4)[block], np.eye(5)[stratum]])
    chance = LogisticRegression(C=1e9, tol=1e-10).fit(x, side).predict_proba(x)[np.arange(400), 1 - side]
    assert overlap_weights(side, block, stratum) == pytest.approx(chance, abs=1e-4)
    side[stratum == 2] = 1
    assert ((overlap_weights(side, block, stratum) == 0) == (stratum == 2)).all()


def test_without_groups_it_is_the_plain_comparison():
    rng = np.random.default_rng(1)
    trial = rng.integers(2, size=100), rng.exponential(size=100), rng.random(100) < 0.8
    assert compared(MEAN, *trial) == pytest.approx(compared(MEAN, *trial, grouped=False))


def test_strata_undo_simpsons_paradox_and_narrow_the_limits_to_those_of_a_regression():
    rng = np.random.default_rng(2)
    stratum = rng.integers(2, size=4000)
    arm = rng.random(4000) < 0.3 + 0.4 * stratum
    time = 0.2 + 0.6 * stratum + rng.random(4000)
    estimate, lower, upper = compared(MEAN, arm, time, time > 0, stratum)
    assert lower < 0 < upper < compared(MEAN, arm, time, time > 0)[1]
    x = np.column_stack([np.ones(4000), stratum, arm])
    slopes, (squares,), *_ = np.linalg.lstsq(x, time)
    assert estimate == pytest.approx(slopes[2])
    error = np.sqrt(squares / 3997 * np.linalg.inv(x.T @ x)[2, 2])
    assert (upper - lower) / 2 == pytest.approx(1.96 * error, rel=0.04)


def test_few_clusters_have_the_limits_of_a_t_test_on_their_means():
    rng = np.random.default_rng(3)
    cluster = np.arange(1200) // 100
    time = 0.5 + rng.normal(0, 0.1, 12)[cluster] + rng.random(1200)
    means = time.reshape(12, 100).mean(axis=1)
    expected = stats.ttest_ind(means[1::2], means[::2]).confidence_interval()
    assert compared(MEAN, cluster % 2, time, time > 0, cluster=cluster)[1:] == pytest.approx(
        expected, abs=0.01
    )
    alone = compared(MEAN, cluster == 0, time, time > 0, cluster=cluster)
    assert alone[1:] == (-2, 2)


def test_the_hazard_ratio_is_the_stratified_cox_models():
    rng = np.random.default_rng(4)
    stratum, arm = np.arange(600) // 200, np.arange(600) % 2
    time, event = rng.exponential(np.exp(-stratum - 0.5 * arm)), rng.random(600) < 0.8
    table = pd.DataFrame({"time": time, "event": event, "arm": arm, "site": stratum})
    cox = sj.cox_regression(
        table, time="time", event="event", covariates=["arm"], strata="site"
    ).summary.iloc[0]
    estimate, lower, upper = np.exp(np.negative(compared(sj.HazardRatio(), arm, time, event, stratum)))
    assert estimate == pytest.approx(cox["hazard_ratio"], rel=1e-6)
    assert (upper, lower) == pytest.approx(tuple(cox[["lower", "upper"]]), rel=0.002)


def test_competing_events_give_aalen_and_johansens_share_and_its_influences():
    rng = np.random.default_rng(5)
    time, ending = -np.sort(-rng.exponential(size=300).round(1).clip(max=2)), rng.integers(3, size=300)
    side, everybody = np.arange(300) % 2, np.arange(300)
    members = Members(time, ending == 1, ending == 2, side, np.ones(300), 0 * side, everybody)
    curves, influence = goal_curves(members, 2.0, True)
    for arm in (0, 1):
        own = side == arm
        incidence = Incidence(fit_kaplan_meier(time[own], ending[own] > 0), ending[own] == 1)
        assert 1 - curves.value[arm] == pytest.approx(incidence.at([2])[0])
        assert np.linalg.norm(influence[own]) / 150 == pytest.approx(incidence.standard_error([2])[0])


def test_a_share_is_known_once_everybody_has_had_one_event_or_the_other():
    time, arm = np.linspace(0.1, 1, 80), np.arange(80) % 2
    event = np.arange(80) % 8 < 3
    assert compared(sj.SurvivalAt(9), arm, time, event, competing=~event)[0] == pytest.approx(0.75 - 0.5)


def weekly(**settings):
    usual = {"log_hazard_ratios": [0, 0.5], "better": "shorter", "batches": 10}
    return sj.Scenario.weibull(400, rate=2.0, **usual | settings)


@pytest.mark.parametrize("better", ["longer", "shorter"])
def test_a_scenarios_truth_is_that_of_its_people(better):
    scenario = weekly(better=better, strata=[0, 1], cluster_size=2, cluster_sd=0.7, competing_rate=[0.5, 2])
    cohort = scenario.resized(100_000).draw(np.random.default_rng(0))
    counted = np.where(
        cohort.competing < cohort.times, cohort.competing if better == "longer" else inf, cohort.times
    )
    assert scenario.values(MEAN) == pytest.approx(np.minimum(counted, 2).mean(axis=0), abs=0.01)
    members = pd.DataFrame({"entry": cohort.entry, "stratum": cohort.stratum}).groupby(cohort.cluster)
    assert (members.nunique() == 1).all(axis=None)
    assert members.size().mean() == pytest.approx(2, abs=0.03)


def test_a_replayed_competing_event_is_never_a_success():
    trial = pd.DataFrame({"arm": list("aaaabbbb") * 3, "time": [1, 2, 3, 9] * 6, "event": [2, 1, 1, 0] * 6})
    codes = {"event_value": 1, "competing_values": 2}
    shares = {
        better: sj.Scenario.from_data(trial, better=better, **codes).survival([5])[0, 0]
        for better in ("longer", "shorter")
    }
    assert shares == pytest.approx({"longer": 0.25, "shorter": 0.5})


def test_simulation_keeps_the_limit_and_weighs_the_cost():
    options = {"goal": MEAN, "replicates": 10, "random_state": 0, "inference": False}
    assert sj.simulate(weekly(), capacity={1: 8}, capacity_period=0.1, **options).regrets.min().item() >= 320
    free, dear = (sj.simulate(weekly(), costs={1: cost}, **options).allocation_over_time for cost in (0, 0.5))
    assert free["share"].iloc[-1] > 0.7 and dear["share"].iloc[-1] < 0.3


def test_clusters_need_more_people_in_a_plan():
    options = {"goal": MEAN, "replicates": 12, "random_state": 0, "power": 0.6}
    alone, together = (
        sj.plan_size(weekly(cluster_size=size, cluster_sd=1.0, log_hazard_ratios=[0, 1.5]), **options)
        for size in (1, 8)
    )
    assert together.people > 2 * alone.people


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"strata": [0, 1]}, {"goal": None}, "with a goal"),
        ({"clusters": 9}, {"capacity": {1: 5}, "capacity_period": 1}, "enrol throughout"),
        ({}, {"capacity": {1: 5}}, "capacity_period"),
        ({}, {"capacity": {7: 5}, "capacity_period": 1}, "among 0, 1"),
        ({}, {"costs": {1: 0.1}, "goal": sj.HazardRatio(1)}, "goal's unit"),
        ({}, {"costs": {1: 0.1}, "policies": sj.SurvivalThompson()}, "cannot weigh costs"),
        ({}, {"stratify": False}, "with strata"),
    ],
)
def test_what_cannot_be_simulated_is_refused_by_name(settings, options, message):
    with pytest.raises(sj.InputError, match=message):
        sj.simulate(weekly(**settings), **{"goal": MEAN} | options)
