import importlib.util

import numpy as np
import pytest

import sojourn as sj

MEAN = sj.RestrictedMean(10)


def test_the_tumour_trial_has_the_papers_shares_and_value():
    table = sj.TumourWorld().sample(20_000, 0)
    assert (table["stage"].value_counts(sort=False) / 20_000).tolist() == pytest.approx(
        [1, 0.42, 0.21], abs=0.015
    )
    assert 1 - table["event"].sum() / 20_000 == pytest.approx(0.35, abs=0.015)
    assert sj.TumourWorld().value(None, MEAN, 20_000) == pytest.approx(4.1, abs=0.1)


@pytest.mark.parametrize("setting", ["base", "censored", "small", "large"])
def test_the_tumour_world_agrees_with_the_reference_simulation(shared, setting):
    spec = importlib.util.spec_from_file_location("reference_worlds", shared / "judge" / "worlds.py")
    reference = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(reference)
    tables = (
        sj.TumourWorld(setting).sample(10_000, 0),
        reference.WORLDS[f"tumour-{setting}"].sample(10_000, 0),
    )
    ours, theirs = (table.groupby("stage")[["z1", "z2", "arm", "time", "event"]] for table in tables)
    assert (np.abs(ours.mean() - theirs.mean()) < 4 * np.hypot(ours.sem(), theirs.sem())).all(axis=None)


def test_a_hazard_world_has_its_closed_form_value():
    world = sj.HazardWorld(lambda k, z, _: [np.log(0.2) + 0 * z[:, 0], np.log(0.4) + 0 * z[:, 0]], n_stages=3)
    assert world.value(world.best, MEAN, 40_000) == pytest.approx((1 - np.exp(-2)) / 0.2, abs=0.06)
    assert world.value(world.best, sj.SurvivalAt(5), 40_000) == pytest.approx(np.exp(-1), abs=0.01)


def test_regimes_meet_the_same_patients_with_the_same_luck():
    world = sj.HazardWorld(lambda k, z, _: [z[:, 0] - 2, -z[:, 0] - 2])
    best, usual = world.play(world.best, 500), world.play(None, 500)
    assert (best >= usual).all()
    assert (best > usual).any()
