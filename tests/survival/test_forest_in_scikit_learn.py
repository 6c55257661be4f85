"""The forest among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import sojourn as sj
from tests.survival.test_forest_estimator import forest, sample


def framed(n):
    x, y, _ = sample(n, 0)
    return pd.DataFrame(x, columns=list("cab")), pd.DataFrame({"time": y.days, "event": y.status})


# The checks know no censoring, and pass plain times. The forest is no regressor, as it predicts a risk score.
@pytest.mark.filterwarnings("ignore:y holds times alone")
@parametrize_with_checks([sj.SurvivalForest(5)])
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # without it, scikit-learn skips a check
    check(estimator)


@pytest.mark.parametrize("caught", [NotFittedError, sj.InputError])
def test_an_unfitted_forest_raises_scikit_learns_error_and_ours(caught):
    x, y = framed(20)
    for ask in (forest().predict, forest().predict_survival_function, lambda x: forest().score(x, y)):
        with pytest.raises(caught, match="call fit"):
            ask(x)


def test_plain_times_all_end_in_the_event():
    x, y = framed(100)
    with pytest.warns(sj.SojournWarning, match="every row is taken to have had the event"):
        plain = forest().fit(x, y["time"].to_numpy())
    assert_array_equal(plain.predict(x), forest().fit(x, y.assign(event=True)).predict(x))


def test_half_of_an_outcome_is_refused():
    x, y = framed(30)
    halves = y["time"], y["event"], y[["time"]], y.to_records(index=False)["time"], y["event"].to_numpy()
    for outcome in (*halves, y["event"].astype(int).tolist(), y.to_numpy(float)):
        with pytest.raises(sj.InputError, match="a frame with time and event"):
            forest().fit(x, outcome)


@pytest.mark.parametrize(
    "x", [sparse.eye_array(30), np.ones(30), np.full((30, 1), "a"), np.full((30, 1), 1j)]
)
def test_what_is_no_table_of_numbers_is_an_input_error(x):
    with pytest.raises(sj.InputError):
        forest().fit(x, framed(30)[1])


def test_feature_names_are_those_of_the_latest_fit():
    x, y = framed(30)
    fitted = forest().fit(x, y)
    assert fitted.feature_names_in_.tolist() == ["c", "a", "b"]
    assert not hasattr(fitted.fit(x.to_numpy(), y), "feature_names_in_")


def test_a_refused_fit_leaves_the_earlier_one_whole():
    x, y = framed(100)
    fitted = forest(horizon=None).fit(x, y)
    expected = fitted.predict(x)
    with pytest.raises(sj.InputError, match="n_estimators"):
        fitted.set_params(n_estimators=0).fit(x.to_numpy(), y.assign(time=9 * y["time"]))
    assert_array_equal(fitted.predict(x), expected)


def test_a_pipeline_is_searched_cross_validated_and_pickled():
    x, y = framed(300)
    pipeline = make_pipeline(SimpleImputer(), forest()).set_output(transform="pandas")
    by_hand = [
        forest().fit(x.iloc[train], y.iloc[train]).score(x.iloc[test], y.iloc[test])
        for train, test in KFold(3).split(x)
    ]
    assert_array_equal(cross_val_score(pipeline, x, y, cv=3), by_hand)

    search = GridSearchCV(pipeline, {"survivalforest__min_samples_leaf": [300, 10]}, cv=3).fit(x, y)
    assert search.best_estimator_[-1].feature_names_in_.tolist() == ["c", "a", "b"]
    expected = forest(min_samples_leaf=10).fit(x, y).predict(x)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(x), expected)


def test_a_learners_forest_is_cloned_with_it():
    learner = sj.RegimeLearner(sj.RestrictedMean(3), sj.SurvivalForest(7))
    changed = clone(learner).set_params(model__n_estimators=9)
    assert (learner.model.n_estimators, changed.model.n_estimators) == (7, 9)
    q_learning = sj.QLearning(regressor=sj.RegressionForest(7))
    assert pickle.loads(pickle.dumps(clone(q_learning))).regressor == sj.RegressionForest(7)
