"""A regime keeps scikit-learn's conventions, and loads and recommends without it."""

import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

import sojourn as sj


def test_settings_are_listed_changed_and_shown_as_scikit_learn_does():
    class Twin(BaseEstimator):
        __init__ = sj.RegimeLearner.__init__

    ours, theirs = (kind(sj.RestrictedMean(3), history="current") for kind in (sj.RegimeLearner, Twin))
    for learner in (ours, theirs):
        learner.set_params(model__n_estimators=9, model=sj.SurvivalForest())
        with pytest.raises(ValueError, match="Invalid parameter 'trees'"):
            learner.set_params(trees=9)
    assert list(clone(ours).get_params(deep=False)) == list(theirs.get_params(deep=False))
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert repr(clone(ours)) == " ".join(repr(theirs).replace("Twin", "RegimeLearner").split())
    with pytest.raises(NotFittedError):
        check_is_fitted(ours)


def test_recommending_does_not_import_scikit_learn():
    script = """
import sys, sojourn
sojourn.load("default.sojourn").recommend("patients.csv")
assert "sklearn" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1] / "storage/kept/format_2", check=True
    )
