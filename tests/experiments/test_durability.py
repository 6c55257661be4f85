import multiprocessing
import shutil
import sys

import pytest

from sojourn import Experiment
from tests.experiments import stress

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, SIGKILL and tmpfs")


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    """Forked writers inherit this, so that failures also strike while a checkpoint is written."""
    monkeypatch.setattr("sojourn.experiments.log.replica.CHECKPOINT_EVERY", 50)


def test_killed_writers_lose_nothing_acknowledged(database, request):
    server = request.getfixturevalue("postgres") if "://" in database else None
    facts, whole, refused = stress.kill_writers(database, rounds=4, server=server)
    assert facts >= 8
    assert whole + refused == (1 if server else 4)


def test_a_full_disk_loses_nothing_and_work_goes_on_when_there_is_room(tmp_path):
    if shutil.which("mount") is None:
        pytest.skip("needs mount")
    with stress.small_disk(tmp_path) as mounted:
        if not mounted:
            pytest.skip("needs permission to mount a tmpfs")
        assert stress.fill_disk(tmp_path, rounds=2) > 0


def test_a_writer_carries_on_through_a_crash_of_postgresql(postgres):
    assert stress.restart_server(postgres, rounds=1) > 0


def test_a_restart_between_two_calls_goes_unnoticed(postgres):
    with Experiment.create(postgres.new_database(), arms=["a", "b"], better="longer") as experiment:
        experiment.assign("first", at=0)
        postgres.stop()
        postgres.start()
        assert experiment.assign("second", at=1).new


def test_eight_processes_give_each_id_one_arm(database):
    requests, people = stress.race(database, n_ids=100)
    assert requests > 3 * people


def test_an_open_experiment_can_be_used_on_both_sides_of_a_fork(database):
    with Experiment.create(database, arms=["a", "b"], better="longer") as experiment:
        experiment.assign("before", at=0)
        child = multiprocessing.get_context("fork").Process(target=experiment.assign, args=("child", 0))
        child.start()
        experiment.assign("parent", at=0)
        child.join()
        assert set(experiment.export()["id"]) == {"before", "child", "parent"}
