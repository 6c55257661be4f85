"""Long histories and wide tables, against simulated truth."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.data.history import stage_of_columns
from sojourn.regimes.stage.screening import screen

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
GOAL = sj.RestrictedMean(2)


def wide(seed, effect, confounding=0.0, n=900, width=1500):
    """x1 drives the outcome and perhaps the arm, x2 the effect, x3 censoring and x4 a U-shaped hazard."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, width))
    arm = rng.random(n) < 1 / (1 + np.exp(-confounding * x[:, 1]))
    life = rng.exponential(np.exp(0.7 * x[:, 1] + effect * (arm - 0.5) * x[:, 2] - 0.4 * (x[:, 4] ** 2 - 1)))
    seen = rng.exponential(5 * np.exp(-x[:, 3]))
    table = pd.DataFrame(x).add_prefix("x")
    return table.join(pd.DataFrame({"arm": arm * 1, "time": np.minimum(life, seen), "event": life < seen}))


def read(table):
    covariates = [name for name in table if name.startswith("x")]
    return sj.Trajectories.from_wide(
        table, arms=["arm"], times=["time"], events=["event"], covariates=covariates
    )


def names(screened):
    return {column.name for column in screened.entrants.features.columns}


def test_of_many_columns_those_that_matter_are_read_and_those_named():
    found = names(screen(read(wide(0, 1.2)), 0, 2, named=["x77"]))
    assert found >= {"x1", "x2", "x3", "x4", "x77"}
    assert len(found) <= 6


def test_a_wide_regime_finds_the_modifier_and_survives_saving(tmp_path):
    regime, new = sj.RegimeLearner(GOAL, random_state=0).fit(read(wide(1, 1.2))), wide(2, 0)
    new = new.drop(columns=["arm", "time", "event"])
    advice = regime.recommend(new)
    assert np.mean(advice["arm"].to_numpy() == (new["x2"] > 0)) > 0.9
    # Somebody is outside the range of one of 1,500 columns, but few are of those that are read.
    assert np.mean(advice["caution"] != "") < 0.03
    regime.save(tmp_path / "wide.sojourn")
    pd.testing.assert_frame_equal(sj.load(tmp_path / "wide.sojourn").recommend(new), advice)


def test_noise_in_a_wide_table_gives_no_gain_and_its_confounder_no_bias():
    table = wide(3, 0, confounding=1.2)
    plain = table.groupby("arm")["time"].apply(lambda time: time.clip(upper=2).mean()).diff().iloc[1]
    result = sj.evaluate(sj.RegimeLearner(GOAL), read(table))
    contrast = result.contrasts_of("always 1").loc["always 0"]
    assert contrast["lower"] < 0 < contrast["upper"] < plain
    assert result.verdict.startswith("There is no evidence")
    assert any("Of the 1,500 covariates" in note for note in result.notes)


def test_a_regression_on_too_many_columns_is_refused(monkeypatch):
    monkeypatch.setattr("sojourn.data.design.MOST_TERMS", 100)
    table = wide(0, 0, n=200, width=120)
    for learner in (sj.CensoredQLearning(GOAL), sj.DWSurv()):
        with pytest.raises(sj.InputError, match="at most 100"):
            learner.fit(read(table))
    with pytest.raises(sj.InputError, match="at most 100"):
        sj.cox_regression(table, time="time", event="event", covariates=list(table)[:120])


@pytest.fixture(scope="module")
def long_study():
    """At the ninth stage, z at stage 2 settles the better arm, and z at stage 3 may forbid arm 1."""
    rng, n = np.random.default_rng(0), 1500
    z, arm = rng.normal(size=(9, n)), rng.integers(2, size=(9, n))
    arm[8, z[2] > 1] = 0
    time = rng.uniform(0.05, 0.1, (9, n))
    time[8] = rng.exponential(np.exp(1.5 * (arm[8] - 0.5) * z[1]))
    stage = np.arange(1, 10).repeat(n)
    columns = {"z": z.ravel(), "arm": arm.ravel(), "time": time.ravel(), "event": stage == 9}
    table = pd.DataFrame(
        {"id": np.tile(np.arange(n), 9), "stage": stage, "site": np.tile(z[0] ** 2, 9), **columns}
    )
    roles = {"id": "id", "stage": "stage", "arm": "arm", "time": "time", "event": "event"}
    return table, sj.Trajectories.from_long(table, covariates=["z", "site"], **roles), z


def test_each_column_of_a_history_is_traced_to_its_stage(long_study):
    data = long_study[1]
    for position in (0, 1, 2, 8):
        named = [column.name.rpartition("stage ") for column in data.features(position).columns]
        expected = [int(label) - 1 if found else position for _, found, label in named]
        assert stage_of_columns(data.stages, data.schema.stages, position, True, False).tolist() == expected


def test_an_old_modifier_and_an_old_contraindication_are_still_heeded(long_study):
    table, data, z = long_study
    read_last = names(screen(data, 8, 3))
    assert {"z at stage 1", "z at stage 2", "z at stage 3", "z at stage 6"} <= read_last
    assert not {"z at stage 4", "z at stage 5"} & read_last
    regime = sj.RegimeLearner(sj.RestrictedMean(3), random_state=0).fit(data)
    advice = regime.recommend(table.assign(event=False))
    assert (advice["arm"][z[2] > 1.05] == 0).all()
    assert advice["caution"][z[2] > 1.05].str.contains("z at stage 3").all()
    assert np.mean((advice["arm"] == (z[1] > 0))[z[2] < 1]) > 0.9
    assert sj.explain(regime, data).at(9).index[0] == "z at stage 2"


@pytest.mark.parametrize(("n", "width", "shared"), [(1000, 1000, 0.3), (6000, 520, 0.0)])
def test_confounding_that_no_column_shows_alone_is_mostly_removed(n, width, shared, tmp_path):
    rng = np.random.default_rng(4)
    x = shared**0.5 * rng.normal(size=(n, 20)).repeat(width // 20, axis=1)
    x += (1 - shared) ** 0.5 * rng.normal(size=(n, width))
    risk = x.mean(axis=1) / x.mean(axis=1).std()
    arm, life = rng.random(n) < 1 / (1 + np.exp(-0.7 * risk)), rng.exponential(np.exp(-0.5 * risk))
    table = pd.DataFrame(x).add_prefix("x").join(pd.DataFrame({"arm": arm * 1, "time": life, "event": 1}))
    outcome = life.clip(max=2)
    plain = outcome[arm].mean() - outcome[~arm].mean()
    # These data's own luck is shared by least squares on the true confounder.
    oracle = np.linalg.lstsq(np.column_stack([arm, np.vander(risk, 4)]), outcome)[0][0]
    estimate = sj.evaluate(sj.FixedRegime([1]), read(table), GOAL).contrasts.loc["always 0", "estimate"]
    assert abs(estimate - oracle) < abs(plain - oracle) / 3
    regime = sj.RegimeLearner(GOAL, random_state=0).fit(read(table))
    regime.save(tmp_path / "regime.sojourn")
    advice = sj.load(tmp_path / "regime.sojourn").recommend(table[:300])
    assert abs((advice["value_1"] - advice["value_0"]).mean() - oracle) < abs(plain - oracle) / 2
