import numpy as np
import pytest

import sojourn as sj
from sojourn.errors import InputError
from sojourn.survival.cox import fit_cox
from tests.bandits import slow_cox


def compared(people, n_arms, better="shorter", as_of=1.0, **options):
    ends = people.entry + people.duration
    return sj.compare_arms(
        people.arm, people.entry, ends, people.event, n_arms=n_arms, better=better, as_of=as_of, **options
    )


def efron_log_likelihood(time, event, treated, stratum, log_ratio):
    risk, total = np.exp(log_ratio * treated), log_ratio * treated[event].sum()
    for block, age in set(zip(stratum[event], time[event], strict=True)):
        tied = risk[(stratum == block) & (time == age) & event]
        total -= np.log(
            risk[(stratum == block) & (time >= age)].sum() - np.arange(len(tied)) * tied.mean()
        ).sum()
    return total


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("n_arms", [2, 3])
def test_the_limits_are_where_the_mixture_likelihood_ratio_reaches_its_threshold(tied, n_arms):
    people = slow_cox.random_people(0, n=450, n_arms=n_arms, tied=tied)
    result = compared(people, n_arms)
    time, event, arm = slow_cox.observed(people, 450, 1.0)
    for other in range(1, n_arms):
        pair = np.isin(arm, [0, other])
        data = time[pair], event[pair], 1.0 * (arm[pair] == other), (np.arange(450) // 100)[pair]
        mode = np.log(result.hazard_ratio[other])
        below, peak, above = (
            efron_log_likelihood(*data, b) - b * b / 2 for b in mode + np.array([-1e-3, 0, 1e-3])
        )
        assert (above - below) / 2e-3 == pytest.approx(0, abs=1e-4)
        average = peak - np.log((2 * peak - below - above) / 1e-6) / 2
        for limit in (result.lower[other], result.upper[other]):
            evidence = average - efron_log_likelihood(*data, np.log(limit))
            assert evidence == pytest.approx(np.log((n_arms - 1) / 0.05), abs=1e-4)


def test_with_many_events_the_estimate_is_stratified_cox_regression_with_efron_ties():
    people = slow_cox.random_people(1, n=20_000, tied=True)
    time, event, arm = slow_cox.observed(people, 20_000, 1.0)
    cox = fit_cox(arm[:, None] * 1.0, time, event, strata=np.arange(20_000) // 100)
    result = compared(people, 2)
    assert np.log(result.hazard_ratio[1]) == pytest.approx(cox.coefficients[0], abs=2e-4)
    assert result.events.tolist() == np.bincount(arm[event]).tolist()


def test_times_that_differ_only_by_rounding_are_tied():
    rng = np.random.default_rng(2)
    arms, entries, ages = (
        rng.integers(2, size=300),
        np.sort(rng.integers(50, size=300)),
        rng.integers(1, 4, 300),
    )
    whole, tenths = (
        sj.compare_arms(
            arms, entries * unit, (entries + ages) * unit, ages > 0, n_arms=2, better="longer", as_of=np.inf
        )
        for unit in (1, 0.1)
    )
    assert tenths.upper == pytest.approx(whole.upper)


def test_the_verdict_follows_the_direction():
    people = slow_cox.random_people(3, n=4000, n_arms=3)
    shorter, longer = compared(people, 3), compared(people, 3, "longer")
    assert (shorter.best, longer.best) == (2, 0)
    assert shorter.verdict("abc").startswith("c is best: its times are shorter than those of every other arm")
    assert "b is better than a" in shorter.verdict("abc")
    assert "b is worse than a" in longer.verdict("abc")


def test_the_verdict_is_among_the_contenders():
    result = compared(slow_cox.random_people(3, n=4000, n_arms=3), 3, contenders=[True, True, False])
    assert result.best == 1
    assert "every other open arm" in result.verdict("abc")


@pytest.mark.parametrize(("n", "as_of"), [(0, 1.0), (50, -np.inf), (50, -1.0)])
def test_without_events_nothing_is_claimed(n, as_of):
    result = compared(slow_cox.random_people(4, n=n), 2, as_of=as_of)
    assert (result.lower[1], result.upper[1], result.best) == (0, np.inf, None)
    assert np.isnan(result.hazard_ratio[1])
    assert result.verdict("ab").startswith("No verdict yet")


def test_an_arm_without_events_has_an_interval_open_on_one_side():
    people = slow_cox.random_people(5)
    people.event[people.arm == 0], people.duration[people.arm == 0] = False, np.inf
    result = compared(people, 2)
    assert 1 < result.lower[1] < result.hazard_ratio[1] < result.upper[1] == np.inf


def test_max_age_drops_later_events():
    people = slow_cox.random_people(6)
    time, event, _ = slow_cox.observed(people, 120, 1.0)
    assert compared(people, 2, max_age=0.1).events.sum() == np.sum(event & (time <= 0.1))


@pytest.mark.parametrize(
    "wrong",
    [
        {"arms": [0, 2]},
        {"arms": ["a", "b"]},
        {"entries": [1, 0]},
        {"ends": [2, 0.5]},
        {"ends": [2, np.nan]},
        {"events": [1]},
        {"events": [1, 2]},
        {"better": None},
        {"alpha": 5},
        {"as_of": np.nan},
        {"contenders": [0, 1, 1]},
    ],
)
def test_impossible_records_are_refused(wrong):
    good = {
        "arms": [0, 1],
        "entries": [0, 1],
        "ends": [2, 3],
        "events": [1, 1],
        "better": "longer",
        "as_of": 4,
    }
    with pytest.raises(InputError):
        sj.compare_arms(n_arms=2, **good | wrong)


@pytest.mark.parametrize(
    ("effects", "conditions"),
    [
        ([0, 0], {"drift": 2}),
        ([0, 0, 0], {"shocks": {0.45: 2}}),
        ([0, 0], {"rounding": 1 / 52, "dropout_rate": 3}),
    ],
)
def test_repeated_looks_at_an_adaptive_run_keep_the_error_rate(effects, conditions):
    scenario = sj.Scenario.weibull(
        600, log_hazard_ratios=effects, median=0.05, better="shorter", **conditions
    )
    summary = sj.simulate(scenario, sj.SurvivalThompson(), replicates=600, random_state=0).summary.iloc[0]
    assert 0 < summary.type_i_error <= 0.05
    assert summary.coverage >= 0.95


@pytest.mark.parametrize("better", ["longer", "shorter"])
@pytest.mark.parametrize("effects", [[0] * 5, [0, 0.1, 0.5, 0.45, -0.4]])
def test_leaving_out_the_pairs_that_cannot_matter_changes_no_finding(better, effects):
    scenario = sj.Scenario.weibull(300, log_hazard_ratios=effects, median=0.1, better=better)
    settings = {"goal": sj.RestrictedMean(0.2), "costs": {scenario.arms[2]: 0.005}, "alpha": 0.5}
    some, every = (  # a margin calls for every pair
        sj.simulate(scenario, sj.EqualAllocation(), margin=margin, replicates=20, random_state=0, **settings)
        for margin in (None, 1e-9)
    )
    assert some.summary.equals(every.summary.drop(columns="equivalent"))
