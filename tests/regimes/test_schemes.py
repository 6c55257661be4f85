"""Which scheme evaluates which data, and the weights of the sequential one."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.regimes.evaluation.sequential import stabilising_weights
from sojourn.regimes.value.study import Study

MEAN = sj.RestrictedMean(5)
CALENDAR = {"entry": "entry", "follow_up": "limit"}


def study_with(chance, **roles):
    rng, n = np.random.default_rng(0), len(chance)
    arm = (rng.random(n) < chance) * 1
    table = pd.DataFrame({"x": rng.random(n), "arm": arm, "time": rng.exponential(4, n), "event": 1})
    table = table.assign(p=np.where(arm, chance, 1 - chance), entry=np.arange(n), limit=100)
    roles |= {"arm": "arm", "time": "time", "event": "event", "propensity": "p"}
    return sj.Trajectories.from_long(table, covariates=["x"], **roles)


def test_only_data_that_say_they_are_adaptive_are_scored_in_order():
    plain, dated, log = (
        sj.evaluate(sj.FixedRegime(1), study_with(np.full(600, 0.5), **roles), MEAN, outcome_model="cox")
        for roles in ({}, CALENDAR, CALENDAR | {"adaptive": True})
    )
    pd.testing.assert_frame_equal(dated.summary, plain.summary)
    assert log.folds.tolist() == np.repeat(range(5), 100).tolist()


def test_weights_are_one_over_the_spread_that_the_chances_imply():
    study = Study.of(study_with(np.repeat([0.1, 0.9], 10_000), adaptive=True, **CALENDAR), MEAN)
    weights = stabilising_weights(study, [(np.ones(20_000, int),)], 4000)
    assert weights[[9000, 19_000]] == pytest.approx(np.sqrt([0.1, 0.9]), rel=0.06)
