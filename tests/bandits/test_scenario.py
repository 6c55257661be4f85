import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sojourn import InputError, Scenario

N = 100_000
AGES = np.array([0.02, 0.1, 0.3, 0.8])


def weibull(n=N, **settings):
    return Scenario.weibull(n, **{"rate": 2.0, "log_hazard_ratios": [0, 0.5], "better": "shorter"} | settings)


def draw(scenario, seed=0):
    return scenario.draw(np.random.default_rng(seed))


def assert_survival(times, expected):
    assert_allclose((times[:, None] > AGES).mean(axis=0), expected, atol=2 / np.sqrt(times.size))


@pytest.mark.parametrize("shape", [0.5, 1, 2])
def test_weibull_times_follow_the_stated_hazard(shape):
    scenario = weibull(shape=shape)
    truth = np.exp(-np.outer((2 * AGES) ** shape, [1, np.exp(0.5)]))
    assert_allclose(scenario.survival(AGES), truth)
    for arm in range(2):
        assert_survival(draw(scenario).times[:, arm], truth[:, arm])


def test_a_median_fixes_the_rate():
    assert weibull(rate=None, median=0.3, shape=2).survival([0.3])[0, 0] == pytest.approx(0.5)


def test_medians_count_the_cured():
    scenario = weibull(log_hazard_ratios=[0, 0, 0], cure_fractions=[0, 0.25, 0.5])
    assert_allclose(scenario.medians, [np.log(2) / 2, np.log(3) / 2, np.inf])


def test_a_person_has_the_same_luck_on_every_arm():
    cohort = draw(weibull(100, dropout_rate=[1, 2]))
    assert_allclose(cohort.times[:, 1], cohort.times[:, 0] * np.exp(-0.5))
    assert_allclose(cohort.dropout[:, 1], cohort.dropout[:, 0] / 2)


def test_an_effect_acts_only_within_its_window():
    scenario = weibull(shape=2, effect_from=0.05, effect_until=0.5)
    inside = (2 * np.clip(AGES, 0.05, 0.5)) ** 2 - 0.1**2
    assert_survival(draw(scenario).times[:, 1], np.exp(-((2 * AGES) ** 2) - np.expm1(0.5) * inside))
    assert scenario.log_hazard_ratios is None


def test_piecewise_hazards_may_be_zero_at_first_and_for_good():
    scenario = Scenario.piecewise(N, breaks=[0.05, 0.5], rates=[[0, 2, 0], [1, 1, 1]], better="longer")
    times = draw(scenario).times[:, 0]
    assert_survival(times, np.exp(-2 * (np.clip(AGES, 0.05, 0.5) - 0.05)))
    assert np.isinf(times[times > 0.5]).all()


def test_proportional_rows_of_rates_have_constant_hazard_ratios():
    rows = Scenario.piecewise(10, breaks=[1], rates=[[1, 3], [2, 6]], better="longer")
    ratios = Scenario.piecewise(
        10, breaks=[1], rates=[1, 3], log_hazard_ratios=[0, np.log(2)], better="longer"
    )
    assert_allclose(rows.log_hazard_ratios, [0, np.log(2)])
    assert_allclose(draw(rows).times, draw(ratios).times)


def test_the_cured_never_have_the_event():
    scenario = weibull(log_hazard_ratios=[0, 0], cure_fractions=[0.7, 0.6])
    assert_survival(draw(scenario).times[:, 1], 0.6 + 0.4 * np.exp(-2 * AGES))
    assert scenario.best.tolist() == [False, True]
    assert scenario.log_hazard_ratios is None
    assert weibull(cure_fractions=0.6).log_hazard_ratios is None


def test_drift_scales_the_hazard_by_entry_time():
    plain, drifting = draw(weibull(50, horizon=10)), draw(weibull(50, horizon=10, drift=1))
    assert_allclose(drifting.times, plain.times * np.exp(0.5 - plain.entry / 10)[:, None])


def test_shocks_act_on_the_calendar_whatever_the_age():
    plain, shocked = draw(weibull(500, shape=2)), draw(weibull(500, shape=2, shocks={0.7: 0.5, 0.45: 2}))
    entry, age = shocked.entry, shocked.times[:, 0]
    first, second = (np.clip(moment - entry, 0, age) ** 2 for moment in (0.45, 0.7))
    assert_allclose(first + 2 * (second - first) + 0.5 * (age**2 - second), plain.times[:, 0] ** 2)


@pytest.mark.parametrize(
    ("settings", "entry"),
    [
        ({}, [2, 4, 6, 8, 10, 12]),
        ({"batches": 2}, [6, 6, 6, 12, 12, 12]),
        ({"enrolment": [1, 0, 2]}, [2, 4, 9, 10, 11, 12]),
        ({"enrolment": [0, 1, 2], "batches": 3}, [8, 8, 12, 12, 12, 12]),
    ],
)
def test_entry_follows_the_enrolment(settings, entry):
    assert_allclose(draw(weibull(6, horizon=12, **settings)).entry, entry)


def test_random_entry_is_sorted_uniform_and_new_each_time():
    scenario = weibull(enrolment="random", horizon=4)
    entry = draw(scenario).entry
    assert_array_equal(entry, np.sort(entry))
    assert_allclose(np.quantile(entry, [0.25, 0.75]), [1, 3], atol=0.03)
    assert not np.array_equal(entry, draw(scenario, 1).entry)


def test_rounded_times_are_the_end_of_their_week():
    exact, weekly = draw(weibull(200, rate=0.05)), draw(weibull(200, rate=0.05, rounding=7))
    assert_array_equal(weekly.times, 7 * np.ceil(exact.times / 7))


def test_dropout_has_its_rate_and_ignores_the_event():
    cohort = draw(weibull(dropout_rate=[3, 0]))
    assert_survival(cohort.dropout[:, 0], np.exp(-3 * AGES))
    assert np.isinf(cohort.dropout[:, 1]).all()
    assert abs(np.corrcoef(cohort.dropout[:, 0], cohort.times[:, 0])[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("settings", "best"),
    [
        ({}, [0, 1]),
        ({"better": "longer"}, [1, 0]),
        ({"log_hazard_ratios": [0, 0.3, 0.3]}, [0, 1, 1]),
        ({"log_hazard_ratios": [0, 0]}, [1, 1]),
        ({"rate": 1e7}, [0, 1]),
        ({"rate": 1e-3, "shape": 8}, [0, 1]),
        ({"rate": 1e3, "effect_from": 0.5}, [0, 1]),
        ({"effect_from": 3}, [0, 1]),
        ({"arms": ["a", "b"], "best": "a"}, [1, 0]),
    ],
)
def test_the_best_arms_are_those_that_none_beats(settings, best):
    assert weibull(10, **settings).best.tolist() == best


def test_the_median_cutpoint_halves_the_events_within_the_horizon():
    assert weibull().median_cutpoint == pytest.approx(-np.log((1 + np.exp(-2)) / 2) / 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"better": None}, "better must be one of 'longer', 'shorter'"),
        ({"n": 1}, "n must be"),
        ({"median": 1}, "either rate or median"),
        ({"rate": -1}, "rate must be"),
        ({"log_hazard_ratios": 0.4}, "a value for each arm"),
        ({"log_hazard_ratios": [0, np.nan]}, "finite"),
        ({"arms": ["a", "a"]}, "different labels"),
        ({"arms": [1, "1"]}, "different labels"),
        ({"cure_fractions": [0.1, 0.2, 0.3]}, "one for each of the 2 arms"),
        ({"cure_fractions": 30}, "from 0 to 1"),
        ({"effect_from": 0.5, "effect_until": 0.2}, "must exceed"),
        ({"enrolment": [0, 0]}, "above 0"),
        ({"shocks": {2: 2}}, "time of a shock"),
        ({"best": "c"}, "best must be"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        weibull(**settings)


@pytest.mark.parametrize(
    ("breaks", "rates", "message"),
    [([2, 1], [[1] * 3] * 2, "rising"), ([1], [[1] * 3] * 2, "need 2 rates"), ([1], [1, 1], "each arm")],
)
def test_pieces_that_do_not_fit_are_refused(breaks, rates, message):
    with pytest.raises(InputError, match=message):
        Scenario.piecewise(10, breaks=breaks, rates=rates, better="longer")


@pytest.mark.parametrize(
    "settings",
    [
        {"strata": [-1, 1]},
        {"cluster_size": 2, "cluster_sd": 1, "strata": [-0.5, 0.5], "shape": 0.6},
        {"clusters": 50_000, "cluster_sd": 1, "competing_rate": [0.01, 0.02]},
        {"covariates": 1, "prognostic": {"x1": 1.0}},
    ],
)
def test_stated_shares_are_those_of_the_whole_population(settings):
    scenario = Scenario.from_shares([0.2, 0.3], by=28, n=200_000, better="shorter", **settings)
    times = scenario.draw(np.random.default_rng(1)).counting("event").times
    assert (times <= 28).mean(axis=0) == pytest.approx([0.2, 0.3], abs=0.004)
