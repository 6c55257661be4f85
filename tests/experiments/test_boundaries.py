"""Where arrays grow, or are cut into pages, makes no difference to any answer."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment
from sojourn.bandits.resumable import PagedArray

GOAL = {"goal": sj.SurvivalAt(5)}
SETTINGS = {
    "plain": {},
    "goal": GOAL,
    "clusters": GOAL | {"clustered_by": "home"},
    "equal clusters": {"clustered_by": "home", "policy": sj.EqualAllocation()},
    "strata and limits": GOAL | {"strata": ["site"], "capacity": {"b": 3}, "capacity_period": 2},
    "personalised": {"covariates": ["age", "site"]},
    "regime": GOAL | {"covariates": ["age", "site"]},
}


def regime():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(200), "age": random.normal(50, 9, 200), "site": [*"NS"] * 100})
    pilot = Experiment.create(
        ":memory:", arms=["x", "y"], better="shorter", **SETTINGS["regime"], random_state=0
    )
    pilot.assign_batch(table, at=0)
    pilot.record_batch(table[["id"]].assign(at=random.exponential(5, 200)))
    return sj.RegimeLearner(sj.RestrictedMean(5), sj.CoxModel()).fit(pilot.trajectories())


def answers(current, seed, restricts):
    """Do things at random on whatever `current` returns."""
    random, size, waiting = np.random.default_rng(seed), 0, []
    for day in range(24):
        ids = size + np.arange(random.integers(1, 9))
        size, home = ids[-1] + 1, np.where(random.random(len(ids)) < 0.3, ids // 9, ids // 3)
        table = pd.DataFrame(
            {"id": ids, "age": 30 + ids % 41, "site": np.array([*"NS"])[home % 2], "home": home}
        )
        if restricts:
            table["open_arms"] = random.choice(["a;b", "a", "a;b"], len(ids))
        yield current().assign_batch(table, at=day).to_csv()
        waiting = random.permutation([*waiting, *ids]).tolist()
        yield current().record_many([{"id": waiting.pop(), "at": day} for _ in range(len(waiting) // 4)])
        if random.random() < 0.2:
            current().withdraw(waiting.pop())
        if day == 8:
            current().add_arm("late")
    yield str(current().status())
    yield current().export().to_csv()
    yield current().verify()


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(SETTINGS)))
def test_tiny_arrays_and_pages_give_the_same_answers(tmp_path, monkeypatch, seed, kind):
    settings = {"arms": ["a", "b"], "better": "shorter", "planned_size": 200, "random_state": seed}
    if kind == "regime":
        settings["regimes"] = {"b": regime()}
    settings |= SETTINGS[kind]
    restricts = kind in ("goal", "personalised")
    roomy = Experiment.create(":memory:", **settings)
    expected = list(answers(lambda: roomy, seed, restricts))
    monkeypatch.setattr("sojourn.bandits.live.LEAST_ROOM", 1)
    monkeypatch.setattr("sojourn.bandits.resumable.PAGE_BYTES", 16)
    monkeypatch.setattr("sojourn.experiments.log.replica.CHECKPOINT_EVERY", 7)
    unbroken = Experiment.create(":memory:", **settings)
    assert list(answers(lambda: unbroken, seed, restricts)) == expected
    Experiment.create(file := tmp_path / "e.db", **settings)
    assert list(answers(lambda: Experiment.open(file), seed, restricts)) == expected


def test_households_straddle_every_size_at_which_something_changes():
    experiment = Experiment.create(":memory:", arms=["a", "b"], better="shorter", clustered_by="home", **GOAL)
    for day, ids in enumerate(np.arange(6000).reshape(8, -1)):
        experiment.assign_batch(pd.DataFrame({"id": ids, "home": ids // 3}), at=day)
        experiment.record_batch(pd.DataFrame({"id": ids[::4], "at": day + 0.5}))
    assert experiment.export().groupby("home")["arm"].nunique().max() == 1
    assert experiment.verify() == 6000


@pytest.mark.parametrize(
    "rows", [-1, np.array([-2, 0]), np.arange(8) > 5, slice(-3, None), slice(None, None, -1)]
)
def test_a_saved_array_fetches_the_pages_of_any_rows(monkeypatch, rows):
    monkeypatch.setattr("sojourn.bandits.resumable.PAGE_BYTES", 16)
    whole = PagedArray.of(values := np.random.default_rng().random(8))
    saved = PagedArray.stored(*whole.layout, whole.checksums(), lambda numbers: map(whole.page, numbers))
    assert np.array_equal(saved[rows], values[rows])
