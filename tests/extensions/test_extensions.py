"""A criterion and a stage model, each in one file beside this, work everywhere with no other edit."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from tests.extensions.arm_averages import ArmAverages
from tests.extensions.discounted_life import DiscountedLife

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
GOAL = DiscountedLife(6, 0.3)
#: Each arm's constant hazard. The first is better at both stages, and stays for as long as a patient lives.
RATES = np.array([0.15, 0.4])
WORLD = sj.HazardWorld(lambda _, z, __: [np.full(len(z), np.log(rate)) for rate in RATES], 2, 1)
TRUTH = -np.expm1(-(RATES[0] + GOAL.rate) * GOAL.horizon) / (RATES[0] + GOAL.rate)


@pytest.fixture(scope="module")
def data():
    return WORLD.trajectories(3000, 0)


@pytest.mark.parametrize(
    "learner",
    [
        sj.RegimeLearner(GOAL, random_state=0),
        sj.RegimeLearner(GOAL, sj.CoxModel()),
        sj.RegimeLearner(GOAL, ArmAverages()),
        sj.RegimeLearner(GOAL, [ArmAverages(), None], random_state=0),
        sj.CensoredQLearning(GOAL),
    ],
)
def test_they_learn_the_true_value_and_are_saved(learner, data, tmp_path):
    learner.fit(data).save(tmp_path / "regime")
    advice = sj.load(tmp_path / "regime").recommend(pd.DataFrame({"z1": [0.0]}))
    assert advice["arm"].item() == 0
    assert advice["value_0"].item() == pytest.approx(TRUTH, abs=0.06)


@pytest.mark.parametrize("method", [sj.SurvivalRuleSearch, sj.OutcomeWeightedLearning])
def test_the_methods_that_give_only_a_rule_take_the_criterion(method, data):
    assert WORLD.value(method(GOAL, random_state=0).fit(data), GOAL) == pytest.approx(TRUTH, abs=0.06)


@pytest.mark.parametrize("estimator", ["doubly-robust", "weighted"])
def test_they_are_evaluated(estimator, data):
    result = sj.evaluate(sj.RegimeLearner(GOAL, ArmAverages()), data, estimator=estimator)
    learned = result.summary.loc["learned"]
    assert abs(learned["estimate"] - TRUTH) < 2.5 * learned["se"] < 0.08
    assert "discounted life to 6" in result.verdict
    assert result.measures == ("restricted mean", "survival", "discounted life")


def test_they_are_explained_in_a_report(data, tmp_path):
    few = data.take(slice(400))
    sj.write_report(sj.RegimeLearner(GOAL, ArmAverages()).fit(few), few, tmp_path / "report.html")
    assert "the <strong>discounted life to 6" in (tmp_path / "report.html").read_text(encoding="utf-8")
