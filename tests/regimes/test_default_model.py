import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn.data.features import Covariate, Features
from sojourn.regimes.models.default import regression
from sojourn.regimes.models.default.basis import N_SHAPES, Shapes
from sojourn.regimes.models.default.stacking import StageRows
from sojourn.regimes.stage.composing import compose
from sojourn.survival.grid import make_grid
from sojourn.survival.outcome_curves import OutcomeCurves

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
MEAN = sj.RestrictedMean(10)


def world_with(contrast, **settings):
    def log_hazards(stage, z, _):
        return [-1.7 + z[:, -1] / 2 + sign * contrast(stage, z) / 2 for sign in (-1, 1)]

    return sj.HazardWorld(log_hazards, **settings)


def regret(world, n, model=None):
    learner = sj.RegimeLearner(MEAN, model, random_state=0).fit(world.trajectories(n, 1))
    return world.value(world.best, MEAN, 4000) - world.value(learner, MEAN, 4000)


@pytest.mark.parametrize(
    "contrast",
    [
        pytest.param(lambda k, z: z[:, 0] - z[:, 1], id="line"),
        pytest.param(lambda k, z: 1.5 * np.sin(2 * z[:, 0]), id="curve"),
        pytest.param(lambda k, z: 1.5 * np.tanh(z[:, 0]) * np.tanh(2 * z[:, 1]), id="pair"),
        pytest.param(lambda k, z: (1 - 2 * k) * 1.2 * z[:, 0], id="reversed-at-stage-2"),
        pytest.param(lambda k, z: 0.5 + 0 * z[:, 0], id="one-arm-for-all"),
    ],
)
def test_the_default_loses_under_half_of_what_the_forest_loses(contrast):
    world = world_with(contrast, n_covariates=6)
    assert regret(world, 1000) < regret(world, 1000, sj.SurvivalForest(100)) / 2


def test_the_correction_finds_what_no_pair_of_covariates_shows():
    world = world_with(lambda k, z: 1.5 * np.sign(z[:, :3].prod(axis=1)), n_stages=1, n_covariates=3)
    data = world.trajectories(8000, 1)
    learner = sj.RegimeLearner(MEAN, random_state=0).fit(data)
    new = world.sample(500, 2)
    advice = learner.recommend(new)
    assert (advice["arm"] == (new[["z1", "z2", "z3"]].prod(axis=1) < 0)).mean() > 0.85
    times = np.linspace(0, 10, 1001)
    areas = np.trapezoid(learner.predict_curves(new, times), times).reshape(-1, 2)
    assert_allclose(areas, advice[["value_0", "value_1"]], atol=0.01)


@pytest.mark.parametrize("criterion", [MEAN, sj.SurvivalAt(4)], ids=str)
def test_values_approach_the_truth_when_hazards_are_not_proportional(criterion):
    def sample(n, seed):
        rng = np.random.default_rng(seed)
        z = rng.uniform(-1, 1, n)
        lives = 3 * rng.exponential(size=(n, 1 if seed else 20_000)) ** np.exp(1.2 * z[:, None])
        return z, lives, rng.exponential(25, n)

    z, lives, _ = sample(100, 0)
    truth = (np.minimum(lives, 10) if criterion == MEAN else 10.0 * (lives > 4)).mean(axis=1)
    errors = []
    for n in (300, 30_000):
        marker, life, lost = sample(n, n)
        table = pd.DataFrame(
            {"z": marker, "arm": "a", "time": np.minimum(life[:, 0], lost), "event": life[:, 0] < lost}
        )
        data = sj.Trajectories.from_long(table, arm="arm", time="time", event="event", covariates=["z"])
        values = (
            sj.RegimeLearner(criterion, random_state=0).fit(data).recommend(pd.DataFrame({"z": z}))["value_a"]
        )
        errors.append(np.abs(values * (1 if criterion == MEAN else 10) - truth).mean())
    assert errors[1] < min(errors[0], 0.25)


def test_composed_curves_match_their_plain_twin():
    rng = np.random.default_rng(3)
    risks, hazards = (
        np.exp(2 * rng.standard_normal((3, 9, 2))),
        np.cumsum(rng.random((2, 5, 30)) / 20, axis=2),
    )
    period, instant = np.sort(rng.integers(3, size=(2, 30))), rng.random(30) < 0.3
    curves, work = np.empty((9, 2, 30), np.float32), np.empty((3, 33), np.float32)
    parts = risks.transpose(1, 2, 0), hazards[:, :2], hazards[:, 2:]
    compose(
        *(np.ascontiguousarray(part, np.float32) for part in parts),
        period.astype(np.uint8),
        instant,
        work,
        curves,
    )
    for row, arm in np.ndindex(9, 2):
        alive, staying = (np.r_[1, np.exp(-risks[part, row, arm] * hazards[arm, part])] for part in (0, 1))
        dies = -np.diff(alive) * np.where(instant, staying[:-1], (staying[:-1] + staying[1:]) / 2)
        moves = -np.diff(alive * staying) - dies
        lost = moves @ (1 - np.exp(-risks[2, row, arm] * hazards[arm, 2 + period[arm]]))
        assert_allclose(curves[row, arm], np.maximum(1 - np.cumsum(dies) - lost, 0), atol=3e-6)


def test_shapes_are_cosines_of_the_rank():
    values = np.random.default_rng(4).exponential(size=(2001, 1))
    features = Features(np.vstack([values, [[np.nan]]]), (Covariate("a"),))
    basis = Shapes.fit(features)(features)[-N_SHAPES:]
    rank = np.interp(values[:, 0], np.quantile(values, np.linspace(0, 1, 21)), np.linspace(0, 1, 21))
    expected = [values[:, 0] / values.std(), *(2**0.5 * np.cos(np.pi * k * rank) for k in range(1, N_SHAPES))]
    assert_allclose(basis[:, :-1], expected - np.mean(expected, axis=1, keepdims=True), atol=1e-3)
    assert not basis[:, -1].any()


def test_terms_chosen_on_some_rows_are_fitted_to_all(monkeypatch):
    rng = np.random.default_rng(0)
    z, arm = rng.standard_normal((30_000, 2)), rng.integers(2, size=30_000)
    time = rng.exponential(np.exp(-(0.3 + 0.4 * arm) * z[:, 0]))
    outcomes = OutcomeCurves.from_times(make_grid(3, 200, "quantile", time), time, time > 0)
    features = Features(z, (Covariate("a"), Covariate("b")))
    monkeypatch.setattr(regression, "MOST_ROWS", 2000)
    (log_risk,) = regression.fit_log_risks(
        [StageRows(features, 2, arm, (0, 1), outcomes)], np.random.SeedSequence(0)
    )
    slopes = np.diff(log_risk(Features(np.array([[-1, 0], [1, 0.0]]), features.columns)), axis=0)[0] / 2
    assert_allclose(slopes, [0.3, 0.7], atol=0.03)


def test_categories_and_missing_values_can_decide_the_arm():
    rng, n = np.random.default_rng(1), 1500
    site, arm = rng.choice(list("abcd"), n), rng.integers(2, size=n)
    marker = np.where(rng.random(n) < 0.3, np.nan, rng.random(n))
    helped = (site == "c") | np.isnan(marker)
    time = rng.exponential(np.where(helped == arm, 9, 3))
    table = pd.DataFrame({"site": site, "marker": marker, "arm": arm, "time": time, "event": 1})
    data = sj.Trajectories.from_long(
        table, arm="arm", time="time", event="event", covariates=["site", "marker"]
    )
    assert (sj.RegimeLearner(MEAN, random_state=0).fit(data).recommend(table)["arm"] == helped).mean() > 0.97


def test_stages_may_differ_in_arms_and_covariates_or_have_none():
    rng, n = np.random.default_rng(2), 600
    table = pd.DataFrame(
        {"a1": rng.choice(["x", "y"], n), "a2": rng.choice(["p", "q", "r"], n), "w": rng.random(n)}
    )
    table = table.assign(
        t1=rng.exponential(size=n), t2=rng.exponential(np.where(table["a2"] == "q", 6, 2)), event=1
    )
    data = sj.Trajectories.from_wide(
        table, arms=["a1", "a2"], times=["t1", "t2"], events="event", covariates=[[], ["w"]]
    )
    advice = sj.RegimeLearner(MEAN, random_state=0).fit(data).recommend(table.assign(t2=np.nan, event=0))
    assert (advice["arm"] == "q").all()
    assert advice["value_x"].isna().all()
