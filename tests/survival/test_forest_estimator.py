import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from sojourn import InputError, SurvivalForest
from sojourn.survival.forest import predictors
from sojourn.survival.kaplan_meier import fit_kaplan_meier


def sample(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 3))
    rate = np.exp(x[:, 0] + (x[:, 1] > 0) - 1)
    life, lost = rng.exponential(1 / rate), rng.exponential(4 * np.exp(-x[:, 0] / 2))
    return x, np.rec.fromarrays([life <= lost, np.minimum(life, lost)], names="status,days"), np.exp(-rate)


def forest(**settings):
    return SurvivalForest(**{"n_estimators": 50, "random_state": 0, "horizon": 3} | settings)


@pytest.mark.parametrize(
    "settings", [{}, {"split_rule": "mean"}, {"splitter": "uniform"}, {"splitter": "random"}]
)
def test_error_against_the_true_curve_falls_as_n_grows(settings):
    new, _, truth = sample(1000, 9)
    errors = []
    for n in (100, 1000, 20_000):
        predicted = forest(**settings).fit(*sample(n, n)[:2]).predict_survival_function(new, [1])
        errors.append(np.sqrt(np.mean((predicted[:, 0] - truth) ** 2)))
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.05


def test_rows_that_are_alike_are_estimated_once(monkeypatch):
    rng, estimated, kernel = np.random.default_rng(8), [], predictors.neighbour_curves
    x = rng.integers(2, size=(4000, 1))
    y = pd.DataFrame({"time": rng.exponential(1 + x[:, 0]), "event": True})
    monkeypatch.setattr(
        predictors, "neighbour_curves", lambda *given: estimated.append(len(given[3])) or kernel(*given)
    )
    survival = forest(max_samples=1.0).fit(x, y).predict_survival_function(x, [3])[:, 0]
    assert estimated == [2]
    assert_allclose(survival, (y["time"] > 3).groupby(x[:, 0]).transform("mean"), atol=1e-3)


def test_a_forest_that_cannot_split_is_kaplan_meier():
    x, y, _ = sample(80, 0)
    fitted = forest(min_samples_leaf=80, max_samples=1.0).fit(x, y)
    times = np.sort(y.days[y.days < 3])
    expected = fit_kaplan_meier(y.days, y.status).at(times)
    assert_allclose(fitted.predict_survival_function(x[:1], times)[0], expected, atol=1e-6)


def test_one_seed_gives_one_result_at_any_n_jobs_alone_or_in_a_batch():
    x, y, _ = sample(500, 1)
    frame = pd.DataFrame(x, columns=list("abc")).assign(site=np.array(list("pqrs"))[np.arange(500) % 4])
    one, three = (forest(n_jobs=n_jobs).fit(frame, y) for n_jobs in (1, 3))
    curves = one.predict_survival_function(frame)
    assert_array_equal(curves, three.predict_survival_function(frame))
    assert_array_equal(curves[7], one.predict_survival_function(frame.iloc[[7]])[0])
    assert not np.array_equal(curves, forest(random_state=1).fit(frame, y).predict_survival_function(frame))


@pytest.mark.parametrize("source", [None, np.random.RandomState(0), np.random.default_rng(0)])
def test_the_recorded_seed_repeats_a_fit_without_one(source):
    x, y, _ = sample(100, 2)
    first = forest(random_state=source, n_jobs=np.int64(2)).fit(x, y)
    assert_array_equal(first.predict(x), forest(random_state=first.seed_).fit(x, y).predict(x))


def test_frames_are_matched_by_name_in_pandas_and_polars():
    x, y, _ = sample(200, 3)
    frame = pd.DataFrame(x, columns=list("abc"))
    outcome = pd.DataFrame({"time": y.days, "event": y.status.astype(int)})
    expected = forest().fit(frame, y).predict(frame)
    assert_array_equal(
        forest().fit(pl.from_pandas(frame[list("cab")]), outcome).predict(frame[list("bca")]), expected
    )


def test_subsets_of_levels_and_missingness_are_learned():
    rng = np.random.default_rng(4)
    level, marker = rng.integers(40, size=6000), np.where(rng.random(6000) < 0.3, np.nan, rng.random(6000))
    rate = 0.3 * np.exp(level % 2 + np.isnan(marker))
    frame = pd.DataFrame({"site": [f"s{code}" for code in level], "marker": marker})
    outcome = pd.DataFrame({"time": rng.exponential(1 / rate), "event": True})
    predicted = forest(min_samples_leaf=100).fit(frame, outcome).predict_survival_function(frame, [1])[:, 0]
    assert np.abs(predicted - np.exp(-rate)).mean() < 0.04


def test_a_grid_search_prefers_leaves_that_are_neither_single_rows_nor_everyone():
    x, y, _ = sample(600, 5)
    search = GridSearchCV(forest(min_events_leaf=0), {"min_samples_leaf": [1, 15, 600]}, cv=3).fit(x, y)
    assert search.best_params_ == {"min_samples_leaf": 15}


@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 0},
        {"min_samples_leaf": 0},
        {"max_features": 1.5},
        {"max_samples": 0.0},
        {"split_rule": "gini"},
        {"splitter": "worst"},
        {"random_split": 2},
        {"min_child_share": 0.7},
        {"n_times": 10**7},
        {"horizon": -1},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
)
def test_an_impossible_setting_is_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        forest(**settings).fit(*sample(30, 6)[:2])


def test_input_that_does_not_fit_is_refused():
    x, y, _ = sample(30, 7)
    with pytest.raises(InputError, match="call fit"):
        forest().predict(x)
    with pytest.raises(InputError, match="must match"):
        forest().fit(x[1:], y)
    with pytest.raises(InputError, match="structured"):
        forest().fit(x, y.days)
    with pytest.raises(InputError, match="shape"):
        forest().fit(x, y).predict(x[:, :2])
    with pytest.raises(InputError, match="horizon"):
        forest().fit(x, y).predict_survival_function(x, [4])


@pytest.mark.parametrize("spread", [1, 2, 3])
def test_a_long_tail_does_not_blur_the_early_curve(spread):
    rng = np.random.default_rng(spread)
    time, x = rng.lognormal(0, spread, 1500), rng.normal(size=(1500, 1))
    at = np.quantile(time, [0.05, 0.3, 0.5, 0.9])
    forest = SurvivalForest(30, random_state=0).fit(x, pd.DataFrame({"time": time, "event": 1}))
    assert forest.predict_survival_function(x, at).mean(axis=0) == pytest.approx(
        [0.95, 0.7, 0.5, 0.1], abs=0.015
    )
