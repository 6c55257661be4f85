"""The established methods where a plain regression would pick the wrong arm."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj


@pytest.mark.parametrize("method", [sj.BackwardAFT, sj.DWSurv])
@pytest.mark.parametrize("n_stages", [1, 2])
def test_an_arm_that_cures_is_chosen_though_its_few_events_come_early(method, n_stages):
    rng, n = np.random.default_rng(0), 1000
    arm = rng.integers(2, size=n)
    life = np.where(
        arm, np.where(rng.random(n) < 0.75, np.inf, rng.exponential(0.5, n)), rng.exponential(1, n)
    )
    seen = rng.uniform(3, 6, n)
    table = pd.DataFrame({"id": np.arange(n), "stage": 1, "arm": arm, "x": rng.normal(size=n)})
    table = table.assign(time=np.minimum(life, seen), event=life < seen)
    if n_stages == 2:
        move = rng.uniform(1, 6, n)
        moved = table["time"] > move
        second = table.assign(stage=2, arm=rng.integers(2, size=n), time=table["time"] - move)[moved]
        table = pd.concat(
            [table.assign(time=np.minimum(table["time"], move), event=table["event"] & ~moved), second]
        )
    roles = {"id": "id", "stage": "stage", "arm": "arm", "time": "time", "event": "event"}
    with pytest.warns(sj.SojournWarning, match="cuts times at"):
        regime = method().fit(sj.Trajectories.from_long(table, covariates=["x"], **roles))
    assert (regime.recommend(table[["id", "stage", "x"]][:n])["arm"] == 1).all()


@pytest.mark.parametrize(
    "learner", [sj.CensoredQLearning(sj.RestrictedMean(3)), sj.QLearning(), sj.BackwardAFT()]
)
def test_drift_in_an_experiments_log_is_not_credited_to_the_favoured_arm(learner):
    rng, n = np.random.default_rng(0), 4000
    late = np.arange(n) >= n / 2
    chance = np.where(late, 0.85, 0.15)
    arm = rng.random(n) < chance
    table = pd.DataFrame(
        {"arm": arm * 1, "chance": np.where(arm, chance, 1 - chance), "x": rng.normal(size=n)}
    )
    table = table.assign(
        time=rng.exponential(np.exp(1.2 * late - 0.3 * arm)), event=1, entry=np.arange(n), seen=1e4
    )
    assert table.groupby("arm")["time"].mean().idxmax() == 1
    log = {"propensity": "chance", "entry": "entry", "follow_up": "seen", "adaptive": True}
    data = sj.Trajectories.from_wide(
        table, arms=["arm"], times=["time"], events=["event"], covariates=["x"], **log
    )
    assert (learner.fit(data).recommend(table[["x"]])["arm"] == 0).mean() > 0.95


def test_time_ratios_are_not_read_as_prognosis():
    rng, n = np.random.default_rng(0), 400
    table = pd.DataFrame({"arm": rng.integers(2, size=n), "x": rng.normal(size=n), "event": 1})
    table["time"] = rng.exponential(np.exp(table["arm"] * (3 + 0.5 * table["x"])))
    data = sj.Trajectories.from_wide(table, arms=["arm"], times=["time"], events=["event"], covariates=["x"])
    importance = sj.explain(sj.BackwardAFT().fit(data), data).importance
    assert importance["outlook"].isna().all() and (importance["role"] == "little part").all()
