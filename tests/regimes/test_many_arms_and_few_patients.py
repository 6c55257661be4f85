"""Evaluation where fixed regimes are many, or where two regimes hardly differ."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.regimes.models.default import correction
from sojourn.regimes.value import doubly_robust

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
GOAL = sj.RestrictedMean(2)


def one_stage(x, arm, life):
    table = pd.DataFrame({"x": x, "arm": arm, "time": np.minimum(life, 3), "event": life < 3})
    return sj.Trajectories.from_wide(table, arms=["arm"], times=["time"], events=["event"], covariates=["x"])


@pytest.mark.parametrize("outcome_model", ["forest", "cox"])
@pytest.mark.parametrize("outcome", [{"time": "time", "event": "event"}, {"reward": "time"}])
def test_predicting_only_a_plans_own_arms_changes_nothing(outcome_model, outcome, monkeypatch):
    rng, n = np.random.default_rng(0), 700
    first = pd.DataFrame({"id": np.arange(n), "stage": 1, "arm": rng.integers(7, size=n), "event": False})
    table = pd.concat([first, first.assign(stage=2, event=True)], ignore_index=True)
    table["x"] = rng.normal(size=2 * n)
    table["time"] = rng.exponential(np.exp(0.1 * table["arm"] + 0.3 * table["x"]) / 2)
    data = sj.Trajectories.from_long(table, id="id", stage="stage", arm="arm", covariates=["x"], **outcome)

    def evaluated():
        criterion = GOAL if "time" in outcome else None
        return sj.evaluate(sj.FixedRegime([3, 3]), data, criterion, outcome_model=outcome_model, folds=2)

    narrow = evaluated()
    monkeypatch.setattr(doubly_robust, "FEW_ARMS", 100)
    whole = evaluated()
    assert narrow.summary["estimate"].notna().sum() >= 9
    pd.testing.assert_frame_equal(narrow.summary, whole.summary, rtol=1e-5)
    pd.testing.assert_frame_equal(narrow.scores, whole.scores, rtol=1e-4)


def test_a_contrast_that_rests_on_three_patients_is_not_precise():
    """The three received a third arm, so their scores hold only what the models extrapolate."""
    rng, n = np.random.default_rng(0), 600
    x, arm = np.sort(rng.random(n)), rng.integers(3, size=n)
    arm[-3:] = 2
    data = one_stage(x, arm, rng.exponential(size=n))
    rule = sj.Rule(lambda patients: (patients["x"] >= x[-3]) * 1)
    contrast = sj.evaluate(rule, data, GOAL).contrasts.loc["always 0"]
    # They could as well gain or lose half of the horizon.
    assert contrast["lower"] < -3 / n and contrast["upper"] > 3 / n


def test_giving_the_better_arm_wherever_it_was_tried_is_not_called_personalising():
    rng, n = np.random.default_rng(0), 1500
    x = rng.random(n)
    arm = (rng.random(n) < 0.5) * (x > 0.4)
    result = sj.evaluate(sj.RegimeLearner(GOAL), one_stage(x, arm * 1, rng.exponential(1 + 2 * arm)))
    assert result.contrasts.loc["always 0", "lower"] > 0
    assert result.verdict.startswith("The regime beats giving everyone arm 0")
    assert "gives arm 1 wherever the data support it" in result.verdict


@pytest.mark.parametrize(("n_arms", "n_forests"), [(3, 3), (13, 1)])
def test_with_many_arms_one_forest_corrects_what_they_share(monkeypatch, n_arms, n_forests):
    grown = []

    class Counting(correction.ForestTrainer):
        def regression_forest(self, *given):
            grown.append(given)
            return super().regression_forest(*given)

    monkeypatch.setattr(correction, "ForestTrainer", Counting)
    world = sj.HazardWorld(lambda stage, z, first: [z[:, 0] - 1] * n_arms, 1, 2)
    sj.RegimeLearner(sj.RestrictedMean(3), random_state=0).fit(world.trajectories(2600, 0))
    assert len(grown) == n_forests
