"""A saved regime holds nothing for each patient, yet still knows its training data."""

import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sojourn as sj
from sojourn.regimes.training_sample import _hash_records
from sojourn.storage.regime_file import from_bytes, to_bytes
from tests.storage.kept.make import MEAN, WORLD, trial

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.SojournWarning")
QUICK = {"refit": False, "outcome_model": "arm"}


def arrays_in(contents):
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        return [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]


@pytest.mark.parametrize(
    "learner",
    [
        sj.RegimeLearner(MEAN, random_state=0),
        sj.RegimeLearner(MEAN, sj.CoxModel()),
        sj.CensoredQLearning(MEAN, sj.RegressionForest(3, 30), random_state=0),
        sj.DWSurv(),
        sj.OutcomeWeightedLearning(MEAN, random_state=0),
        sj.RegimeTree(sj.BackwardAFT()),
        sj.FixedRegime("mild"),
    ],
)
def test_nothing_saved_or_pickled_has_an_entry_for_each_patient(learner):
    data = trial(701)
    contents, sizes = to_bytes(learner.fit(data)), {len(stage) for stage in data.stages}
    assert not [array.shape for array in arrays_in(contents) if sizes & set(array.shape)]
    held = b"".join(array.tobytes() for array in arrays_in(contents)) + pickle.dumps(learner)
    assert not any(each.tobytes() in held for each in _hash_records(data))


def test_a_regression_forest_keeps_only_the_edges_at_which_it_cuts():
    learner = sj.CensoredQLearning(MEAN, sj.RegressionForest(2, 30), random_state=0).fit(trial(400))
    trees = learner.stages_[0].fits[0].trees
    assert 0 < np.isfinite(trees.bins.edges).sum() <= len(trees.nodes) // 2


def test_the_counts_do_not_tell_a_patient_from_a_stranger():
    members, strangers = WORLD.trajectories(400, 0), WORLD.trajectories(4000, 1)
    counts = sj.FixedRegime(0).fit(members).training_sample_.counts
    inside, outside = (counts[_hash_records(each) % len(counts)] for each in (members, strangers))
    best_guess = max(np.mean(inside > cut) + np.mean(outside <= cut) for cut in range(20)) / 2
    assert best_guess < 0.6


def test_an_old_file_loses_its_hashes_and_still_knows_its_patients():
    old, data = (Path(__file__).parent / "kept/format_1/cox.sojourn").read_bytes(), trial(200)
    hashes = np.sort(_hash_records(data))
    assert any(np.array_equal(array, hashes) for array in arrays_in(old))
    loaded = from_bytes(old, "old")
    assert not any(len(data) in array.shape for array in arrays_in(to_bytes(loaded)))
    with pytest.raises(sj.InputError, match="fitted to these patients"):
        sj.evaluate(loaded, data, **QUICK)


@pytest.mark.parametrize(
    ("n", "seen"), [(400, slice(0, 400)), (400, slice(0, 200)), (400, slice(0, 800)), (3000, slice(0, 1000))]
)
def test_a_loaded_regime_refuses_its_own_patients_and_takes_new_ones(n, seen):
    everyone = WORLD.trajectories(2 * n, 0)
    loaded = from_bytes(to_bytes(sj.BackwardAFT().fit(everyone.take(slice(n)))), "saved")
    with pytest.raises(sj.InputError, match="fitted to these patients"):
        sj.evaluate(loaded, everyone.take(seen), MEAN, **QUICK)
    assert len(sj.evaluate(loaded, everyone.take(slice(n, None)), MEAN, **QUICK).folds) == n
