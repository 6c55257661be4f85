"""Delayed entry as weights, against a hand-solved case, simulated truth and a numerical derivative."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.regimes.stage.risk_set import late_entry_of, sampling_of


def entered(entry, time, x=0.0, arm=0):
    table = pd.DataFrame({"entry": entry, "time": time, "x": x, "arm": arm, "event": 1}).query("entry < time")
    data = sj.Trajectories.from_long(table, arm="arm", time="time", event="event", covariates=["x"])
    return replace(data, at_risk_from=table.entry.to_numpy(float))


def prevalent(n, whole_numbers=False):
    """Entry is later on arm 1, and where x is high."""
    rng = np.random.default_rng(0)
    x, arm, life = rng.uniform(-1, 1, n), rng.integers(2, size=n), rng.exponential(2, n)
    entry = (1 + arm) * rng.random(n) ** np.exp(-0.5 * x) * (rng.random(n) < 0.8 ** np.exp(-0.5 * x))
    if whole_numbers:
        entry, life = np.floor(3 * entry) / 3, np.ceil(3 * life) / 3
    return entered(entry, life, x, arm), life


def test_the_weights_of_a_hand_solved_case():
    # At 3, one of three at risk enters; at 1, one of three. Each risk set counts one more.
    weights = late_entry_of(entered([0, 0, 0, 1, 3], [1, 2, 4, 5, 6])).weights
    assert weights == pytest.approx([16 / 9, 4 / 3, 1, 1, 1])


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_the_weighted_sample_is_the_population_before_truncation(whole_numbers):
    data, life = prevalent(40_000, whole_numbers)
    stage, weights = data.stages[0], sampling_of(data).weights
    assert stage.length.mean() > life.mean() + 0.3
    assert np.mean(weights * stage.length) == pytest.approx(life.mean(), abs=0.03)
    assert np.mean(weights * stage.arm) == pytest.approx(0.5, abs=0.01)
    assert np.mean(weights * stage.covariates[:, 0]) == pytest.approx(0, abs=0.015)


def test_the_influence_is_the_derivative_in_a_patients_weight():
    data = prevalent(1500)[0]
    outcome = np.minimum(data.stages[0].length, 2) * (1 + data.stages[0].covariates[:, 0])

    def mean(patient=0, nudge=0.0):
        weights = 1 + nudge * (np.arange(len(data)) == patient)
        return np.mean(sampling_of(replace(data, weights=weights)).weights * outcome)

    direct = (sampling_of(data).weights * (outcome - mean()))[:, None]
    indirect = late_entry_of(data).influence(direct)[:40, 0]
    derivative = np.array([len(data) * (mean(patient, 1e-3) - mean()) / 1e-3 for patient in range(40)])
    assert np.abs(derivative - direct[:40, 0] - indirect).mean() < 0.05 * np.abs(indirect).mean()


def test_entry_that_a_covariate_or_the_arm_settles_is_refused():
    rng = np.random.default_rng(0)
    age, life = rng.uniform(0, 3, 1000), rng.exponential(2, 1000)
    for data in (entered(age, life, x=age), entered(1.5 * (age > 1), life, arm=(age > 1) * 1)):
        with pytest.raises(sj.InputError, match="early risk is unknown"):
            sampling_of(data)
