import os
import signal
import socket
import time
from pathlib import Path
from threading import get_ident

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import sojourn as sj
from sojourn.cli import main
from sojourn.parallel import in_parallel

WORLD = sj.TumourWorld()


def forest():
    return sj.RegimeLearner(sj.RestrictedMean(5), sj.SurvivalForest(8), random_state=0, n_jobs=2)


def simulated(**options):
    scenario = sj.Scenario.weibull(5000, rate=2.0, log_hazard_ratios=[0, 0.2], better="shorter")
    return sj.simulate(scenario, sj.SurvivalThompson(), replicates=160, random_state=0, **options)


def start(n_workers, **options):
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    return LocalCluster(n_workers=n_workers, threads_per_worker=1, silence_logs=50, **addresses, **options)


@pytest.fixture(scope="module")
def client():
    with start(2) as scheduler, Client(scheduler, set_as_default=False) as client:
        yield client


def tasks_run(client):
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


def test_progress_comes_in_order_in_the_callers_thread():
    seen = []
    assert in_parallel(abs, [-3, -1, -2], 2, lambda *counts: seen.append((*counts, get_ident()))) == [3, 1, 2]
    assert seen == [(done, 3, get_ident()) for done in (1, 2, 3)]


def test_tasks_leave_this_process_use_one_thread_and_pass_on_errors(client):
    def look(_):
        nested = set(in_parallel(lambda _: (os.getpid(), get_ident()), range(4), 4))
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return os.getpid(), nested == {(os.getpid(), get_ident())}, blas

    with sj.cluster(client):
        for process, alone, blas in in_parallel(look, range(4), None):
            assert (process != os.getpid(), alone, blas) == (True, True, {1})
        with pytest.raises(sj.InputError, match="time"):
            in_parallel(sj.SurvivalAt, [1, -1], None)
    assert in_parallel(lambda _: os.getpid(), range(2), 2) == [os.getpid()] * 2


def test_trees_grow_on_the_cluster_as_they_do_here_and_predict_here(client, tmp_path, capsys):
    trial, regime = tmp_path / "trial.csv", tmp_path / "regime.sojourn"
    WORLD.sample(150, 0).to_csv(trial, index=False)
    roles = "--id id --stage stage --arm arm --time time --event event --covariates z1,z2"
    learn = [
        "learn",
        str(trial),
        *f"{roles} --horizon 5 --model forest --n-estimators 8 --seed 0".split(),
        "--out",
        str(regime),
    ]
    assert main(learn) == 0
    expected, before = sj.load(regime).recommend(trial), tasks_run(client)
    assert main([*learn, "--cluster", client.scheduler.address]) == 0
    assert (after := tasks_run(client)) > before
    with sj.cluster(client):
        pd.testing.assert_frame_equal(sj.load(regime).recommend(trial), expected, check_exact=True)
    assert tasks_run(client) == after


def test_each_fold_is_one_task_with_the_local_result(client):
    data = WORLD.trajectories(150, 0)
    with pytest.warns(sj.SojournWarning):
        expected, before = sj.evaluate(forest(), data, folds=3, outcome_model="arm"), tasks_run(client)
        with sj.cluster(client):
            found = sj.evaluate(forest(), data, folds=3, outcome_model="arm", progress=lambda *_: None)
    assert tasks_run(client) == before + 3
    pd.testing.assert_frame_equal(found.summary, expected.summary, check_exact=True)


def test_replicates_give_the_local_result_though_a_worker_is_killed_midway(client):
    expected, processes, killed = simulated(), client.run(os.getpid), []

    def kill_a_busy_worker(done, total):
        if not killed and (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            os.kill(processes[busy[0]], signal.SIGKILL)
            killed.append(done < total)

    with sj.cluster(client):
        found = simulated(progress=kill_a_busy_worker)
    assert killed == [True]
    pd.testing.assert_frame_equal(found.summary, expected.summary, check_exact=True)


def test_a_cluster_without_workers_is_refused():
    with start(0) as scheduler, pytest.raises(sj.InputError, match="no worker"):
        sj.cluster(scheduler.scheduler_address, timeout=2).__enter__()


def test_a_scheduler_that_stops_midway_gives_an_error_and_no_endless_wait():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        start(1, processes=False, protocol="tcp") as doomed,
        pytest.raises(ConnectionError, match="scheduler"),
        sj.cluster(doomed.scheduler_address),
    ):
        in_parallel(time.sleep, [0.5] * 8, None, lambda *_: doomed.sync(doomed.scheduler.close))


def test_an_unreachable_scheduler_is_named_quickly():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address, began = f"tcp://127.0.0.1:{closed.getsockname()[1]}", time.monotonic()
        with pytest.raises(sj.InputError, match=f"No Dask scheduler answers at {address}"):
            sj.cluster(address, timeout=0.5).__enter__()
    assert time.monotonic() - began < 10


def test_only_in_parallel_divides_work():
    sources = Path(sj.__file__).parent.rglob("*.py")
    users = {path.name for path in sources if "from joblib" in path.read_text(encoding="utf-8")}
    assert users == {"parallel.py", "clusters.py"}
