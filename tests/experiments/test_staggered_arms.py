"""Arms that were open at different times have values for one population."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

#: Everybody's chance of the event by time 1 in each of four periods, and what arm c adds to it.
SHARES, GAIN = [0.1, 0.2, 0.5, 0.6], 0.1


def run(changes, seed=0, size=3000, **settings):
    random = np.random.default_rng(seed)
    settings = {"goal": sj.SurvivalAt(1), "policy": sj.EqualAllocation(), "random_state": seed} | settings
    experiment = sj.Experiment.create(":memory:", arms=["a", "b"], better="shorter", **settings)
    for period, share in enumerate(SHARES):
        for change, arm in changes.get(period, []):
            getattr(experiment, change)(arm)
        ids = period * size + np.arange(size)
        arms = experiment.assign_batch(pd.DataFrame({"id": ids, "site": ids % 2}), at=period)["arm"]
        has_event = random.random(size) < share + GAIN * (arms == "c").to_numpy()
        experiment.record_batch(pd.DataFrame({"id": ids[has_event], "at": period + 0.5}))
    experiment.record_many([], complete_to=5)
    return experiment.status(by=1)


@pytest.mark.parametrize("settings", [{}, {"strata": ["site"]}])
@pytest.mark.parametrize(
    "changes",
    [
        {2: [("add_arm", "c")]},
        {0: [("add_arm", "c")], 2: [("retire_arm", "c")]},
        {2: [("add_arm", "c"), ("retire_arm", "a")]},
    ],
)
def test_a_trend_over_time_does_not_set_the_values_apart(changes, settings):
    status = run(changes, **settings)
    truth = 1 - np.mean(SHARES) - np.array([0, 0, GAIN])
    assert status.arms["value"].tolist() == pytest.approx(truth, abs=0.04)
    assert ((status.arms["value_lower"] < truth) & (truth < status.arms["value_upper"])).all()
    assert status.incidence["share"].tolist() == pytest.approx(1 - status.arms["value"])
    assert "open at different times" in str(status)


def test_the_printed_shares_are_on_a_par_without_a_goal():
    status = run({2: [("add_arm", "c")]}, goal=None)
    share = status.incidence["share"][2]
    assert share == pytest.approx(np.mean(SHARES) + GAIN, abs=0.04)
    assert f"{share:.3}" in str(status)


def test_an_arm_that_never_met_the_reference_has_no_value():
    swaps = {2: [("add_arm", "c"), ("add_arm", "d"), ("retire_arm", "a"), ("retire_arm", "b")]}
    status = run(swaps, size=250)
    assert status.arms["value"].isna().tolist() in ([False, False, True, True], [True, True, False, False])
    assert "no comparable value for" in str(status)


def test_an_arm_that_lost_its_share_of_the_people_keeps_a_comparable_value():
    random, arms = np.random.default_rng(0), ["a", "b", "c"]
    experiment = sj.Experiment.create(":memory:", arms=arms, better="shorter", goal=sj.SurvivalAt(1))
    for period, (share, of_a) in enumerate(zip(SHARES, [0.4, 0.4, 0.04, 0.04], strict=True)):
        given = random.choice(arms, 3000, p=[of_a, (1 - of_a) / 2, (1 - of_a) / 2])
        table = pd.DataFrame({"id": period * 3000 + np.arange(3000), "arm": given})
        experiment.assign_batch(table, at=period, given_arm="arm", randomised=True)
        experiment.record_batch(table.loc[random.random(3000) < share, ["id"]].assign(at=period + 0.5))
    experiment.record_many([], complete_to=5)
    assert np.ptp(experiment.status().arms["value"]) < 0.04  # a's own is 0.15 above the others
