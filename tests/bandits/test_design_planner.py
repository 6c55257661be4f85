import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.bandits.design.cutpoints import nearest_design


def scenario(n=400, effects=(0, 0.6), **settings):
    return sj.Scenario.weibull(n, median=0.05, log_hazard_ratios=effects, better="shorter", **settings)


def test_the_planned_floor_is_the_least_that_reaches_the_power():
    plan = sj.plan_power(scenario(), replicates=200, random_state=1)
    floors = {"found": plan.floor, "less": plan.floor - 0.01}
    policies = {name: sj.default_policy(400, floor=floor) for name, floor in floors.items()}
    summary = sj.simulate(scenario(), policies, replicates=200, random_state=1).summary
    assert summary["power"]["less"] < 0.8 <= summary["power"]["found"]
    assert plan.summary["regret"][plan.floor] == summary["regret"]["found"]
    assert plan.summary["regret"].is_monotonic_increasing
    assert plan.summary["regret"][0.5] == pytest.approx(200, abs=3)


def test_a_power_out_of_reach_has_no_floor():
    plan = sj.plan_power(scenario(60, (0, 0.1, 0.2)), replicates=50, random_state=0)
    assert plan.floor is None
    assert plan.summary.index[-1] == pytest.approx(1 / 3)
    assert plan.default_floor == pytest.approx(0.1 / 3)


def test_no_effect_cannot_be_planned_for():
    with pytest.raises(sj.InputError, match="smallest effect"):
        sj.plan_power(scenario(effects=(0, 0)))


@pytest.mark.parametrize("shape", [0.5, 1, 3])
def test_the_nearest_design_to_a_weibull_is_that_weibull(shape):
    design = nearest_design(scenario(shape=shape, horizon=0.1), 0.3)
    assert (design.shape, design.rate, design.horizon) == pytest.approx(
        (shape, np.log(2) ** (1 / shape) * 20, 0.1)
    )


def test_one_event_time_is_too_few_for_the_calculator():
    rows = pd.DataFrame({"arm": [0, 0, 1, 1], "time": [1, 4, 2, 4], "event": [1, 0, 1, 0]})
    with pytest.raises(sj.InputError, match="too few distinct"):
        nearest_design(sj.Scenario.from_data(rows, better="longer"), 0.3)


def test_simulated_explore_then_commit_has_the_calculated_regret():
    design = sj.Design(500, median=0.05, log_hazard_ratio=0.4)
    cuts = [0.02, 0.06, 0.12]
    sweep = sj.sweep_cutpoints(
        scenario(500, (0, 0.4)), cuts, log_hazard_ratio=0.4, replicates=500, random_state=0
    )
    commit = sweep[sweep["method"] == "Explore-then-commit"]
    expected = [design.survival().regret, *(design.dichotomised(cut).regret for cut in cuts)]
    assert commit["cutpoint"].tolist()[1:] == cuts
    assert (abs(commit["regret"] - expected) < 4 * commit["regret_se"]).all()


def test_a_sweep_past_the_horizon_is_refused():
    with pytest.raises(sj.InputError, match="not before the end of enrolment"):
        sj.sweep_cutpoints(scenario(), [0.5, 2])
