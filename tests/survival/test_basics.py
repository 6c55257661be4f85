"""Kaplan-Meier, log-rank, Cox regression and Newton's method on cases solved by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn.survival.cox import fit_cox
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.logrank import logrank
from sojourn.survival.newton import maximise

TIME, EVENT = [4, 2, 1, 6, 2, 5, 3, 4], [0, 1, 1, 0, 0, 1, 1, 1]
OUTCOME = {"time": "time", "event": "event"}


@pytest.fixture
def trial():
    rng = np.random.default_rng(0)
    columns = {
        "time": rng.integers(1, 30, 120),
        "event": rng.random(120) < 0.7,
        "age": rng.normal(60, 8, 120),
    }
    return pd.DataFrame(columns).assign(arm=rng.choice(["b", "a", "c"], 120), site=rng.integers(3, size=120))


def plain_log_likelihood(beta, x, time, event, weights, strata, efron):
    total, risk = 0.0, weights * np.exp(x @ beta)
    for moment, stratum in set(zip(time[event], strata[event], strict=True)):
        at_risk = (time >= moment) & (strata == stratum)
        tied = at_risk & event & (time == moment)
        total += weights[tied] @ x[tied] @ beta
        for rank in range(tied.sum()):
            total -= weights[tied].mean() * np.log(
                risk[at_risk].sum() - efron * rank / tied.sum() * risk[tied].sum()
            )
    return total


def test_kaplan_meier_of_eight_unsorted_rows():
    curve = fit_kaplan_meier(TIME, EVENT)
    np.testing.assert_allclose(curve.at([0, 1, 2, 3, 4, 5, 9]), [1, 7 / 8, 0.75, 0.6, 0.45, 0.225, 0.225])
    assert curve.at(4, left=True) == pytest.approx(0.6)
    assert curve.standard_error(4) == pytest.approx(0.45 * np.sqrt(1 / 56 + 1 / 42 + 1 / 20 + 1 / 12))
    assert curve.cumulative_hazard(2) == pytest.approx(1 / 8 + 1 / 7)
    assert curve.median == 4
    assert curve.restricted_mean(5.5)[0] == pytest.approx(3.7875)
    assert curve.interval(0.5) == (1, 1)


def test_without_censoring_the_restricted_mean_and_its_error_are_those_of_a_mean():
    capped = np.minimum(TIME, 4.5)
    found = fit_kaplan_meier(TIME, np.ones(8)).restricted_mean(4.5)
    assert found == pytest.approx((capped.mean(), capped.std() / np.sqrt(8)))


def test_the_median_is_the_middle_of_a_stretch_at_a_half_and_missing_if_not_reached():
    assert fit_kaplan_meier([1, 2, 4, 8], [1, 1, 1, 1]).median == 3
    assert np.isnan(fit_kaplan_meier([1, 2, 4], [1, 0, 0]).median)


def test_a_weight_counts_as_that_many_rows():
    weights = [1, 2, 0, 0, 3, 1, 2, 1]
    one, other = (
        fit_kaplan_meier(TIME, EVENT, weights),
        fit_kaplan_meier(np.repeat(TIME, weights), np.repeat(EVENT, weights)),
    )
    assert one.restricted_mean(5) == pytest.approx(other.restricted_mean(5))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_times_that_differ_only_by_rounding_are_tied_in_any_unit(unit):
    time = np.array([0.3, 0.1 + 0.2, 0.3001]) * unit
    assert fit_kaplan_meier(time, [0, 1, 1]).at(time[0]) == pytest.approx(2 / 3)


def test_logrank_of_four_rows():
    test = logrank([1, 3, 2, 4], [1, 1, 1, 1], ["a", "a", "b", "b"])
    np.testing.assert_allclose(test.expected, [1 / 2 + 1 / 3 + 1 / 2, 8 / 3])
    assert test.statistic == pytest.approx((2 / 3) ** 2 / (1 / 4 + 2 / 9 + 1 / 4))


def test_a_group_never_at_risk_costs_a_degree_of_freedom_and_no_events_prove_nothing():
    assert logrank([0.5, 1, 3, 2, 4], [0, 1, 1, 1, 1], list("caabb")).degrees_of_freedom == 1
    assert logrank([1, 2], [0, 0], ["a", "b"]).p_value == 1


def test_cox_regression_of_three_rows():
    # The likelihood is r / (2r + 1) · 1 / (r + 1), which is greatest at r² = 1/2.
    fit, r = fit_cox([1, 0, 1], [1, 2, 3], [1, 1, 0]), np.sqrt(0.5)
    assert fit.coefficients[0] == pytest.approx(np.log(r))
    assert fit.covariance[0, 0] == pytest.approx(1 / (2 * r / (2 * r + 1) ** 2 + r / (r + 1) ** 2))
    assert fit.score_test[0] == pytest.approx((1 / 3 - 1 / 2) ** 2 / (2 / 9 + 1 / 4))
    np.testing.assert_allclose(fit.survival([[0]], [0.5, 2]), [[1, np.exp(-1 / (2 * r + 1) - 1 / (r + 1))]])


@given(st.integers(0, 10**6), st.booleans())
def test_cox_regression_maximises_a_plain_penalised_likelihood(seed, efron):
    rng = np.random.default_rng(seed)
    x, time, event = rng.normal(size=(25, 2)) * [1, 5], rng.integers(0, 5, 25), rng.random(25) < 0.7
    weights, strata = rng.uniform(0.5, 2, 25), rng.integers(2, size=25)
    fit = fit_cox(
        x, time, event, weights=weights, strata=strata, ridge=0.5, ties="efron" if efron else "breslow"
    )

    def plain(beta):
        return plain_log_likelihood(beta, x, time, event, weights, strata, efron)

    assert fit.log_likelihood == pytest.approx(plain(fit.coefficients))
    slopes = [
        (plain(fit.coefficients + step) - plain(fit.coefficients - step)) / 2e-6 for step in 1e-6 * np.eye(2)
    ]
    np.testing.assert_allclose(slopes, 0.5 * fit.coefficients, atol=1e-5)


def test_the_score_test_without_ties_is_the_logrank_test(trial):
    time, group = np.arange(120), trial.arm == "a"
    assert fit_cox(group, time, trial.event).score_test[0] == pytest.approx(
        logrank(time, trial.event, group).statistic
    )


@pytest.mark.parametrize("separating", [np.arange(120) < 60, -np.arange(120.0)], ids=["groups", "number"])
def test_an_infinite_hazard_ratio_is_flagged_though_every_row_has_the_event(trial, separating):
    table = trial.assign(time=np.arange(120), event=1, early=separating * 1.0)
    with pytest.warns(sj.SojournWarning, match="infinite for early"):
        summary = sj.cox_regression(table, **OUTCOME, covariates=["early"]).summary
    assert summary.hazard_ratio["early"] == np.inf
    assert not sj.cox_regression(table, **OUTCOME, covariates=["early"], ridge=1).infinite.any()


def test_a_level_without_events_does_not_spoil_the_other_terms(trial):
    table = trial.assign(event=trial.event & (trial.arm != "c"))
    with pytest.warns(sj.SojournWarning, match="arm=c:"):
        summary = sj.cox_regression(table, **OUTCOME, covariates=["age", "arm"]).summary
    without = sj.cox_regression(table[table.arm != "c"], **OUTCOME, covariates=["age", "arm"]).summary
    np.testing.assert_allclose(summary.iloc[:2], without, 1e-5)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"other": 0.1}, {}, "never vary.*: other"),
        ({"other": lambda t: t.site * 2}, {"strata": "site"}, "never vary.*: other"),
        ({"other": lambda t: t.age * 12 + 3}, {}, "collinear: age, other"),
        ({"other": lambda t: t.site.where(t.index != 4)}, {}, "'other' has no value in row 5"),
        ({"other": lambda t: t.site, "event": 0}, {}, "No row has the event"),
        ({"other": lambda t: t.site, "time": -1}, {}, "negative times"),
        ({"other": lambda t: t.site - 1}, {"weights": "other"}, "negative weights"),
    ],
)
def test_cox_regression_names_what_it_cannot_use(trial, change, options, message):
    with pytest.raises(sj.InputError, match=message):
        sj.cox_regression(trial.assign(**change), **OUTCOME, covariates=["arm", "age", "other"], **options)


def test_tables_give_the_results_of_arrays_under_the_users_labels(trial):
    fit = sj.cox_regression(trial, **OUTCOME, covariates=["arm"], strata=["site", "event"], cluster="age")
    x = np.column_stack([trial.arm == "b", trial.arm == "c"])
    expected = fit_cox(x, trial.time, trial.event, strata=trial.site * 2 + trial.event, robust=True)
    assert list(fit.summary.index) == ["arm=b", "arm=c"]
    np.testing.assert_allclose(fit.summary, expected.summary)
    np.testing.assert_allclose(fit.baseline_hazard((1, True)), expected.baseline_hazard(3))
    test = sj.logrank_test(trial, **OUTCOME, group="arm", strata="site")
    assert test.statistic == logrank(trial.time, trial.event, trial.arm, trial.site).statistic
    curves, arm = sj.kaplan_meier(trial, **OUTCOME, group="arm"), trial[trial.arm == "b"]
    assert curves.at([10]).survival["b", 10] == fit_kaplan_meier(arm.time, arm.event).at(10)
    assert curves.summary.events.to_dict() == trial.groupby("arm").event.sum().to_dict()


def test_a_table_is_not_extrapolated_past_its_follow_up():
    curves = sj.kaplan_meier(pd.DataFrame({"time": TIME, "event": EVENT}), **OUTCOME)
    assert curves.at([6, 7]).survival.isna().tolist() == [False, True]
    with pytest.raises(sj.InputError, match="followed only to 6"):
        curves.restricted_mean(7)


def test_newton_halves_steps_that_would_diverge():
    def objective(point):
        return -np.log(np.cosh(point - 3)).sum(), -np.tanh(point - 3), np.diag(np.cosh(point - 3) ** -2.0)

    best = maximise(objective, np.zeros(1))
    assert best.converged
    assert best.point == pytest.approx(3)
