import numpy as np
import pytest
from pytest import approx
from scipy.integrate import quad
from scipy.special import gamma, gammainc, ndtr

from sojourn import Design, InputError
from sojourn.bandits.design import limits


def ratio(design):
    return design.dichotomised().regret / design.survival().regret


@pytest.mark.parametrize(
    ("n", "shape", "median", "effect", "cox", "cut"),
    [
        (2000, 1, 0.02, -0.2, (0.1764, 71.8, 250.6), (0.2178, 0.0406, 55.6, 324.2)),
        (1000, 2, 0.2, -0.5, (0.2553, 14.3, 149.6), (0.3117, 0.1869, 11.2, 188.2)),
        (2000, 0.5, 1, -0.3, (0.2575, 23.0, 368.9), (0.2991, 0.0933, 16.9, 451.3)),
    ],
)
def test_designs_match_the_reference_vectors(n, shape, median, effect, cox, cut):
    design = Design(n, shape=shape, median=median, log_hazard_ratio=effect)
    plan = design.survival()
    assert (round(plan.explore_until, 4), round(plan.precision, 1), round(plan.regret, 1)) == cox
    plan = design.dichotomised()
    assert (round(plan.explore_until, 4), round(plan.cutpoint, 4)) == cut[:2]
    assert (round(plan.precision, 1), round(plan.regret, 1)) == cut[2:]


@pytest.mark.parametrize("shape", [0.3, 1, 4])
@pytest.mark.parametrize("effect", [-3, 0.3, 3])
@pytest.mark.parametrize("rate", [0.5, 30])
def test_quadrature_matches_closed_forms_and_integration_over_age(shape, effect, rate):
    design, r, moment = Design(1000, shape=shape, rate=rate, log_hazard_ratio=effect), np.exp(effect), 0.6
    rates = np.array([rate, rate * r ** (1 / shape)])
    waiting = gamma(1 + 1 / shape) * gammainc(1 / shape, (rates * moment) ** shape) / rates
    assert design.events(moment) == approx(500 * (moment - waiting).sum(), rel=1e-4)

    def information(age):
        hazard = (rate * age) ** shape
        first, second = np.exp(-hazard), r * np.exp(-r * hazard)
        return 500 * (moment - age) * shape * hazard / age * first * second / (first + second + 1e-300)

    expected = quad(information, 0, moment, points=np.geomspace(1e-9, 0.5, 30), limit=500)[0]
    assert design.survival_precision(moment) == approx(expected, rel=1e-4)


def test_the_unit_of_time_changes_nothing():
    unit = Design(800, shape=2, median=0.2, log_hazard_ratio=0.4).dichotomised()
    days = Design(800, shape=2, median=73, horizon=365, log_hazard_ratio=0.4).dichotomised()
    assert (days.regret, days.cutpoint, days.explore_until) == approx(
        (unit.regret, 365 * unit.cutpoint, 365 * unit.explore_until), rel=1e-5
    )


def test_given_settings_reproduce_the_best_plan_and_others_do_worse():
    design = Design(2000, rate=16, log_hazard_ratio=0.3)
    cox, cut = design.survival(), design.dichotomised()
    assert design.survival(cox.precision).regret == approx(cox.regret)
    assert design.dichotomised(cut.cutpoint, cut.precision).regret == approx(cut.regret)
    for factor in (0.8, 1.2):
        assert design.survival(factor * cox.precision).regret > cox.regret
        assert design.dichotomised(factor * cut.cutpoint).regret > cut.regret


def test_a_target_never_reached_gives_half_the_people_the_worse_arm():
    design = Design(200, rate=1, log_hazard_ratio=0.3)
    for plan in (design.survival(1e4), design.dichotomised(0.5, 1e4)):
        assert (plan.explore_until, plan.regret) == (1, 100)


def test_the_limits_have_their_published_values():
    assert limits.fast_cut_share() == approx(0.7968, abs=5e-5)
    assert limits.fast_ratio() == approx(1.5441, abs=5e-5)
    assert limits.fast_ratio_at(0.5) / limits.fast_ratio() == approx(1.348, abs=5e-4)
    assert limits.slow_ratio(1) == approx(np.sqrt(2))
    assert limits.slow_worst_shape() == approx(1 / (np.e - 1), rel=1e-6)
    assert limits.slow_ratio(limits.slow_worst_shape()) == approx(np.exp(1 / np.e))
    assert [limits.fast_ratio(factor) for factor in (2, 4, 10, 100)] == approx(
        [1.657, 2.032, 3.149, 15.86], 5e-4
    )
    assert limits.fast_cut_hazard(2) == approx(np.log(3))


@pytest.mark.parametrize("shape", [0.5, 1, 2])
def test_the_finite_calculator_tends_to_the_limits(shape):
    fast = Design(10**6, shape=shape, rate=1e8, log_hazard_ratio=1e-5)
    cut = fast.best_cutpoint(1)
    assert -np.expm1(-((1e8 * cut) ** shape)) == approx(limits.fast_cut_share(), rel=1e-4)
    assert fast.survival_precision(1) / fast.dichotomised_precision(1, cut) == approx(
        limits.fast_ratio(), 1e-4
    )
    slow = Design(10**6, shape=shape, rate=1e-10, log_hazard_ratio=1e-5)
    cut = slow.best_cutpoint(1)
    assert cut == approx(limits.slow_cut_fraction(shape), rel=1e-4)
    precision = slow.dichotomised_precision(1, cut)
    assert 1 / slow.survival(precision).explore_until == approx(limits.slow_ratio(shape), rel=1e-4)


@pytest.mark.parametrize(
    ("rate", "expected"), [(1e9, [1.23, 1.37, 1.46, 1.49]), (1, [1.14, 1.28, 1.36, 1.385])]
)
def test_the_ratio_of_regrets_nears_its_limit_slowly(rate, expected):
    ratios = [ratio(Design(10**power, rate=rate, log_hazard_ratio=0.2)) for power in (3, 4, 6, 9)]
    assert ratios == approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("effect", "rate", "shape", "regime"),
    [
        (-0.25, 0.8, 1, "fast"),
        (-0.1, 0.1, 1, "slow"),
        (-0.1, -0.2, 2, "slow"),
        (-0.1, -0.5, 2, "unlearnable"),
        (-0.6, 0.9, 1, "unlearnable"),
    ],
)
def test_finite_designs_have_the_limiting_regime_and_growth(effect, rate, shape, regime):
    sizes = [10**12, 10**15]
    designs = [Design(n, shape=shape, rate=n**rate, log_hazard_ratio=n**effect) for n in sizes]
    name, power = limits.limiting_regime(effect, rate, shape)
    assert name == designs[1].regime == regime
    growth = np.log(designs[1].survival().regret / designs[0].survival().regret) / np.log(1000)
    assert growth == approx(power, abs=0.04)


@pytest.mark.parametrize("factor", [1, 4, 10])
def test_the_minimax_design_matches_a_search_of_all_designs_and_rates(factor):
    design = Design(20_000, rate=200, log_hazard_ratio=0.3)
    cut, target, rate = np.ix_(
        np.geomspace(5e-4, 0.02, 500), np.linspace(40, 120, 81), np.geomspace(1, factor, 9)
    )
    variance = sum(np.expm1(x) / x**2 for x in (200 * rate * cut, 200 * rate * cut * np.exp(0.3)))
    explored = np.minimum(cut + target * variance / 10_000, 1)
    regret = 20_000 * (explored / 2 + (1 - explored) * ndtr(-0.3 * np.sqrt(target)))
    plan = design.minimax_dichotomised(factor)
    assert regret.max(axis=2).min() == approx(plan.regret, rel=3e-3)
    assert regret.min(axis=(0, 1)).max() == approx(plan.undeniable_regret, rel=1e-3)

    cox = design.minimax_survival(factor)
    faster = [Design(20_000, rate=200 * f, log_hazard_ratio=0.3) for f in rate.ravel()]
    assert max(each.survival(cox.precision).regret for each in faster) == approx(cox.regret)
    assert cox.regret == cox.undeniable_regret == approx(268.8, abs=0.05)


def test_slow_events_make_the_dichotomised_minimax_undeniable():
    plan = Design(5000, rate=0.2, log_hazard_ratio=0.4).minimax_dichotomised(4)
    assert plan.regret == approx(plan.undeniable_regret)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda design: design.dichotomised(1), "not before the horizon"),
        (lambda design: design.dichotomised(precision=3), "needs its cutpoint"),
        (lambda design: design.survival(0), "precision must be"),
        (lambda design: design.minimax_survival(0.5), "rate_factor must be"),
        (lambda _: Design(100, rate=1, log_hazard_ratio=0), "smallest effect"),
    ],
)
def test_impossible_designs_are_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(Design(100, rate=1, log_hazard_ratio=0.3))
