"""joblib's back ends give the results and the warnings of a plain run."""

import os
import subprocess
import sys
import time
import warnings
from threading import get_ident

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config

import sojourn as sj
from sojourn.errors import warn
from sojourn.parallel import in_parallel

PROCESSES = ["loky", "multiprocessing", "dask"]


@pytest.fixture(scope="module", params=["sequential", "threading", *PROCESSES])
def back_end(request):
    if request.param != "dask":
        yield request.param
        return
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, silence_logs=50, **addresses) as cluster,
        Client(cluster),
    ):
        yield request.param


def results(n_jobs):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), pd.DataFrame({"time": rng.exponential(size=200), "event": True})
    forest = sj.SurvivalForest(4, random_state=0, n_jobs=n_jobs).fit(X, y)

    world = sj.TumourWorld()
    data = world.trajectories(150, 0)
    learner = sj.RegimeLearner(sj.RestrictedMean(5), sj.SurvivalForest(2), random_state=0, n_jobs=n_jobs)
    scenario = sj.Scenario.weibull(5000, rate=2.0, log_hazard_ratios=[0, 0.2], better="shorter")
    with warnings.catch_warnings(record=True, action="always") as caught:
        advice = learner.fit(data).recommend(world.sample(20, 1))
        default = sj.RegimeLearner(sj.RestrictedMean(5), random_state=0, n_jobs=n_jobs).fit(data)
        evaluation = sj.evaluate(learner, data, folds=2, outcome_model="arm", random_state=0, n_jobs=n_jobs)
        simulation = sj.simulate(
            scenario, sj.SurvivalThompson(), replicates=24, random_state=0, n_jobs=n_jobs
        )
    said = sorted(str(warning.message) for warning in caught if warning.category is sj.SojournWarning)
    return {
        "forest": pd.DataFrame(forest.predict_survival_function(X)),
        "learner": advice,
        "default learner": default.recommend(world.sample(20, 1)),
        "evaluate": evaluation.summary,
        "simulate": simulation.summary,
        "warnings": pd.DataFrame(said),
    }


@pytest.fixture(scope="module")
def expected():
    return results(n_jobs=1)


def test_results_are_those_of_one_thread(back_end, expected):
    with parallel_config(back_end):
        found = results(n_jobs=2)
    for name, frame in expected.items():
        pd.testing.assert_frame_equal(found[name], frame, check_exact=True, obj=name)


@pytest.mark.parametrize(("configured", "given"), [(2, None), (None, 2)])
def test_the_chosen_back_end_does_the_work(back_end, configured, given):
    def place(_):
        time.sleep(0.1)  # or one thread could do it all before another starts
        return os.getpid(), get_ident()

    seen = []
    with parallel_config(back_end, n_jobs=configured):
        places = in_parallel(place, range(3), given, lambda *n: seen.append(n))
    assert all((process != os.getpid()) == (back_end in PROCESSES) for process, _ in places)
    assert (set(places) == {(os.getpid(), get_ident())}) == (back_end == "sequential")
    assert seen == [(1, 3), (2, 3), (3, 3)]


def test_workers_warnings_meet_the_users_filters_and_errors_arrive(back_end):
    def work(item):
        warn(f"ours {item}")
        warnings.warn(f"theirs {item}", RuntimeWarning, stacklevel=1)

    with parallel_config(back_end):
        with warnings.catch_warnings(record=True, action="always") as caught:
            warnings.filterwarnings("ignore", "ours 1")
            in_parallel(work, range(2), 2)
        with pytest.raises(sj.InputError, match="time"):
            in_parallel(sj.SurvivalAt, [1, -1], 2)
    kinds = (sj.SojournWarning, RuntimeWarning)
    assert sorted((str(each.message), each.category) for each in caught if each.category in kinds) == [
        ("ours 0", sj.SojournWarning),
        ("theirs 0", RuntimeWarning),
        ("theirs 1", RuntimeWarning),
    ]


def test_trees_and_threads_load_neither_scikit_learn_nor_joblib():
    program = (
        "import sys, sojourn.survival.forest.trainer\n"
        "from sojourn.parallel import in_parallel\n"
        "assert in_parallel(abs, [-1, -2], 2, local=True) == [1, 2]\n"
        "assert not {'sklearn', 'joblib', 'threadpoolctl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
