"""The evaluation's outcome models by themselves, against a hand-solved case and an illness-death formula."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn.regimes.value.doubly_robust import Scorer
from sojourn.regimes.value.study import Study


def first_stage_model(first, moved, kind, horizon):
    table = pd.concat([first.assign(stage=1), first[moved].assign(stage=2, time=horizon, event=0)])
    roles = {name: name for name in ("id", "stage", "arm", "time", "event")}
    data = sj.Trajectories.from_long(table.reset_index(names="id"), covariates=["x"], **roles)
    study = Study.of(data, sj.RestrictedMean(horizon), kind)
    scorer = Scorer(study, np.ones(len(data), bool), np.random.SeedSequence(0))._stages[0]
    return scorer.model, scorer.grid


@pytest.mark.parametrize("kind", ["cox", "forest"])
@pytest.mark.parametrize(
    ("after_a_move", "expected"), [(1, [1 / 6, 7 / 18, 7 / 18]), (0, [1 / 3, 5 / 9, 7 / 9])]
)
def test_without_covariates_the_loss_is_aalen_and_johansens(kind, after_a_move, expected):
    # Of six, one dies and one moves at 1; one is censored; of three, one dies at 2; one moves at 3.
    first = pd.DataFrame({"time": [1, 1, 1.5, 2, 3, 4], "event": [1, 0, 0, 1, 0, 0], "arm": 0, "x": 0.0})
    model, grid = first_stage_model(first, np.isin(np.arange(6), [1, 4]), kind, 4)
    later = np.full((1, 2, len(grid)), after_a_move, np.float32)
    inflow = (grid == 1)[None] * 1.0
    unit, from_time_1 = model.losses(np.array([0]), inflow, later, np.arange(1))[0, :, 0]
    assert np.interp([1.2, 2.2, 3.5], grid, unit) == pytest.approx(expected, abs=1e-5)
    assert from_time_1[-1] == pytest.approx((2 - after_a_move) / 3, abs=1e-5)


@pytest.mark.parametrize(("kind", "tolerance"), [("cox", 0.015), ("forest", 0.03)])
def test_the_loss_of_each_arm_follows_the_illness_death_formula(kind, tolerance):
    rng, n, rate_after = np.random.default_rng(0), 12_000, 0.9
    x, arm = rng.integers(2, size=(2, n))

    def rates(x, arm):
        return 0.2 * np.exp(0.8 * x - 0.6 * arm), 0.5 * np.exp(-0.5 * x + 0.7 * arm * x)

    ends = rng.exponential(size=(3, n)) / [*rates(x, arm), np.full(n, 0.1)]
    first = pd.DataFrame({"time": ends.min(axis=0), "event": ends.argmin(axis=0) == 0, "arm": arm, "x": x})
    model, grid = first_stage_model(first, ends.argmin(axis=0) == 1, kind, 3)
    later = np.tile(np.exp(-rate_after * grid), (1, len(model.movers), 1)).astype(np.float32)
    losses = model.losses(np.arange(200), np.zeros((200, len(grid))), later, np.arange(2))[0]
    for value, given in np.ndindex(2, 2):
        dying, moving = rates(value, given)
        staying = np.exp(-(dying + moving) * grid)
        moved_and_well = moving * (staying - np.exp(-rate_after * grid)) / (rate_after - dying - moving)
        found = losses[given, x[:200] == value].mean(axis=0)
        assert found == pytest.approx(1 - staying - moved_and_well, abs=tolerance)
