"""Weights, new rows and bare arrays. The reference values are those of R's survival 3.5-3."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sojourn as sj
from sojourn.survival import cox
from sojourn.survival.kaplan_meier import fit_kaplan_meier
from sojourn.survival.logrank import logrank

ROW = np.arange(30)
TRIAL = pd.DataFrame({"time": 1 + ROW * 7 % 11, "event": (ROW % 4 > 0) * 1, "trt": ROW % 2})
TRIAL = TRIAL.assign(w=0.5 + ROW * 37 % 15, n=1 + ROW % 4, site=np.resize(list("abc"), 30))
OUTCOME = {"time": "time", "event": "event"}


@pytest.mark.parametrize(
    ("options", "errors"),
    [
        ({"weights": "w"}, [0.07627086611, 0.11103220648, 0.11346376734]),
        ({"weights": "n"}, [0.05015314726, 0.06007364185, 0.05361888943]),
        ({"weights": "n", "robust": True}, [0.09248637141, 0.10454508425, 0.08955577682]),
    ],
)
def test_a_curves_errors_are_robust_unless_weights_are_counts(options, errors):
    assert sj.kaplan_meier(TRIAL, **OUTCOME, **options).at([3, 6, 9])["se"].tolist() == approx(errors, 1e-8)


def test_a_weighted_restricted_mean_has_the_error_that_rs_residuals_give():
    mean = sj.kaplan_meier(TRIAL, **OUTCOME, weights="w").restricted_mean(8)
    assert [mean["estimate"].item(), mean["se"].item()] == approx([6.1920275186, 0.4772369317], 1e-8)


@pytest.mark.parametrize(("weights", "error"), [("w", 0.4207243558), ("n", 0.2657869637)])
def test_cox_errors_are_robust_unless_weights_are_counts(weights, error):
    fit = sj.cox_regression(TRIAL, **OUTCOME, covariates="trt", weights=weights)
    assert fit.summary["se"].item() == approx(error, 1e-7)


@pytest.mark.parametrize(
    ("options", "statistic"),
    [
        ({"weights": "w"}, 4.1578564408),
        ({"cluster": "family"}, 3.6718217926),
        ({"weights": "w", "robust": False}, 37.2014056419),
    ],
)
def test_the_score_test_is_robust_where_the_errors_are(options, statistic):
    table = TRIAL.assign(family=ROW % 7).set_index("family")
    fit = sj.cox_regression(table, **OUTCOME, covariates=["trt", "n"], **options)
    assert fit.score_test[0] == approx(statistic, 1e-8)


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"other": 0, "site": ["c", "a"], "trt": [1, 0]}),
        {"site=c": [1, 0], "trt": [1, 0], "site=b": [0, 0]},
        [[1, 0, 1], [0, 0, 0]],
    ],
)
def test_cox_curves_take_covariates_or_terms_by_name(rows):
    fit = sj.cox_regression(TRIAL, **OUTCOME, covariates=["trt", "site"])
    assert fit.survival(rows, [5])[:, 0] == approx([0.5451310582, 0.8006794035], 1e-7)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"trt": 1}, "no column 'site'"),
        ({"trt": 1, "site": "d"}, "known labels"),
        ({"trt": np.nan, "site": "a"}, "trt is missing"),
        ([[1]], "a column for each term"),
    ],
)
def test_cox_curves_refuse_rows_that_do_not_fit(rows, message):
    with pytest.raises(sj.InputError, match=message):
        sj.cox_regression(TRIAL, **OUTCOME, covariates=["trt", "site"]).survival(rows, [5])


def test_a_fit_to_a_frame_of_terms_keeps_their_names():
    fit = cox.fit_cox(TRIAL[["trt", "w"]], TRIAL.time, TRIAL.event)
    assert fit.survival(pd.Series({"w": 9, "trt": 1}), [5]) == approx(fit.survival([1, 9], [5]))


def test_a_cox_fit_that_stops_short_says_so(monkeypatch):
    maximise = cox.maximise
    monkeypatch.setattr(cox, "maximise", lambda *given: replace(maximise(*given), converged=False))
    with pytest.warns(sj.SojournWarning, match="did not converge"):
        cox.fit_cox(TRIAL.trt, TRIAL.time, TRIAL.event)


def test_times_in_single_precision_tie_with_their_decimals():
    assert fit_kaplan_meier(np.float32([0.3, 0.7]), [1, 1]).at([0.3], left=False) == [0.5]
    assert fit_kaplan_meier([0.3, 0.7], [1, 1]).at(np.float32([0.7])) == [0]


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        (pd.to_timedelta(TRIAL.time, unit="D"), TRIAL.event, "timedelta"),
        (np.arange(30).astype("datetime64[D]"), TRIAL.event, "dates"),
        (TRIAL.time, TRIAL.event.rename("CNSR"), "flags censoring"),
        (TRIAL.time, (TRIAL.event == 0).rename("censored"), "flags censoring"),
        (TRIAL.time, pd.array([None] + [True] * 29), "Events must"),
    ],
)
def test_arrays_that_are_not_times_and_events_are_refused(time, event, message):
    for fit in (fit_kaplan_meier, lambda *y: logrank(*y, TRIAL.trt), lambda *y: cox.fit_cox(TRIAL.trt, *y)):
        with pytest.raises(sj.InputError, match=message):
            fit(time, event)


def test_a_comparison_says_which_way_a_flag_of_censoring_is_meant():
    assert fit_kaplan_meier([1, 2], pd.Series([0, 1], name="CNSR") == 0).at([2]) == [0.5]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (TRIAL[["time", "event"]].assign(entry=0), "'entry'"),
        (pd.DataFrame({"days": TRIAL.time, "alive": TRIAL.event == 0}), "flags censoring"),
        (np.rec.fromarrays([ROW > 9, ROW], names="is_censored,days"), "flags censoring"),
        (np.rec.fromarrays([ROW > 9, ROW.astype("timedelta64[D]")], names="died,days"), "timedelta"),
    ],
)
def test_the_forest_looks_at_its_y(y, message):
    with pytest.raises(sj.InputError, match=message):
        sj.SurvivalForest(2).fit(TRIAL[["trt"]], y)
