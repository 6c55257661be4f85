import numpy as np
import pytest
from numpy.testing import assert_allclose

from sojourn import InputError
from sojourn.survival.cox import fit_cox
from sojourn.survival.curve_cox import CurveLikelihood, baseline_hazard
from sojourn.survival.forest.estimator import mean_brier_score
from sojourn.survival.grid import integrate, interpolate, make_grid
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.newton import maximise
from sojourn.survival.outcome_curves import OutcomeCurves, continued
from tests.survival import naive_forest

TIME = np.array([1, 2, 2, 3, 4, 4, 5, 6.0])
EVENT = np.array([1, 1, 0, 1, 0, 1, 1, 0], bool)


def steps(time, event, horizon, n_times=100, spacing="uniform"):
    return OutcomeCurves.from_times(make_grid(horizon, n_times, spacing, time[event]), time, event)


def mean_of(outcomes):
    return integrate(outcomes.grid, outcomes.kaplan_meier()[None], outcomes.grid[-1:])[0]


@pytest.mark.parametrize("spacing", ["uniform", "quadratic", "exponential", "quantile", [1.5, 3.3]])
def test_steps_give_the_hand_solved_kaplan_meier_curve_on_any_grid(spacing):
    outcomes = steps(TIME, EVENT, 5.5, 7, spacing)
    at = np.array([[0, 0.99, 1, 2, 3.99, 4, 5.5]])
    expected = [1, 1, 0.875, 0.75, 0.6, 0.45, 0.225]
    assert_allclose(interpolate(outcomes.grid, outcomes.kaplan_meier()[None], at)[0], expected, atol=1e-6)
    assert mean_of(outcomes) == pytest.approx(3.7875, abs=1e-6)


def test_an_event_at_time_zero_counts_at_time_zero():
    assert steps(np.array([0, 0, 1, 2.0]), np.ones(4, bool), 2).kaplan_meier()[0] == 0.5


@pytest.mark.parametrize("whole", [False, True])
def test_a_coarse_grid_pushes_times_neither_way(whole):
    rng = np.random.default_rng(0)
    life, lost = rng.uniform(0, 20, (2, 50_000)) * [[1], [3]]
    life, lost = (np.ceil(life), np.ceil(lost)) if whole else (life, lost)
    time, event = np.minimum(life, lost), life <= lost
    exact = fit_kaplan_meier(time, event).restricted_mean(18)[0]
    assert mean_of(steps(time, event, 18, 9)) == pytest.approx(exact, abs=0.02)  # half a cell is 1


def test_the_grid_stays_bounded_and_scales_with_the_unit():
    times = np.round(np.random.default_rng(1).exponential(size=100_000), 2)
    grid = make_grid(3, 50, "uniform", times)
    assert len(grid) <= 251
    assert_allclose(make_grid(3 * 365.25, 50, "uniform", times * 365.25), grid * 365.25)


@pytest.mark.parametrize("spacing", ["cubic", [], [-1, 2], ["soon"]])
def test_an_impossible_grid_is_refused(spacing):
    with pytest.raises(InputError, match="time_grid"):
        make_grid(5, 10, spacing, TIME)


def test_reading_and_integrating_curves_match_numpy():
    rng = np.random.default_rng(2)
    grid = np.r_[0, np.sort(rng.uniform(0, 4, 12)), 4]
    curves = np.sort(rng.random((5, 14)), axis=1)[:, ::-1]
    times, ends = rng.uniform(-1, 5, (5, 9)), rng.uniform(0, 4, 5)
    expected = [np.interp(at, grid, curve, left=1) for at, curve in zip(times, curves, strict=True)]
    assert_allclose(interpolate(grid, curves, times), expected, atol=1e-6)
    fine = np.linspace(0, ends, 20_001).T
    areas = [np.trapezoid(np.interp(at, grid, curve), at) for at, curve in zip(fine, curves, strict=True)]
    assert_allclose(integrate(grid, curves, ends), areas, atol=1e-5)


def as_whole_curves(outcomes, time, event):
    """The same outcomes, with every other row written out as a curve."""
    rows, grid = np.arange(0, len(time), 2), outcomes.grid
    survival = ~event[rows, None] | (grid < time[rows, None] * (1 - 1e-9))
    end = np.where(event[rows], grid[-1], time[rows])
    return outcomes.with_curves(rows, continued(grid, survival.astype(float), np.ones(survival.shape), end))


def test_a_step_written_as_a_curve_is_the_same_outcome():
    rng = np.random.default_rng(3)
    time, event, weights = rng.exponential(size=3000), rng.random(3000) < 0.7, rng.random(3000)
    plain = steps(time, event, 2)
    mixed = as_whole_curves(plain, time, event)
    assert_allclose(
        mixed.kaplan_meier(weights), naive_forest.kaplan_meier(*plain.dense(), weights), atol=1e-5
    )
    assert_allclose(mixed.grouped(8).dense(), plain.grouped(8).dense(), atol=1e-5)
    assert_allclose(mixed[event].dense(), plain[event].dense(), atol=1e-6)


def test_cox_regression_on_curves_is_close_to_the_exact_fit():
    rng = np.random.default_rng(4)
    x = rng.standard_normal((3000, 2))
    time, event = rng.exponential(np.exp(-x @ [0.8, -0.4])), rng.random(3000) < 0.8
    outcomes = as_whole_curves(steps(time, event, 3), time, event)
    likelihood = CurveLikelihood(outcomes)
    found = maximise(lambda point: likelihood.derivatives(x, likelihood.expand(x @ point)), np.zeros(2)).point
    assert_allclose(found, fit_cox(x, time, event & (time <= 3)).coefficients, atol=0.01)
    assert_allclose(np.exp(-baseline_hazard(outcomes, np.zeros(3000))), outcomes.kaplan_meier(), atol=1e-6)


def test_the_brier_score_weights_rows_by_the_chance_of_being_uncensored():
    survival = np.linspace(0.1, 0.8, 8)
    weights = np.array([1, 1, 0, 1.2, 0, 1.2, 1.8, 1.8])
    expected = np.mean(weights * (survival - (TIME > 4.5)) ** 2)
    assert mean_brier_score(survival[:, None], np.array([4.5]), TIME, EVENT) == pytest.approx(expected)
