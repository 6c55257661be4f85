import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from sojourn import Experiment, InputError
from sojourn.storage.database import postgresql
from tests.experiments.postgres import find_pgbouncer, pooled
from tests.experiments.test_experiment import create


def run(database, statement):
    import psycopg

    with psycopg.connect(database, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.skipif(find_pgbouncer() is None, reason="needs PgBouncer")
def test_every_request_succeeds_behind_a_pooler_in_transaction_mode(postgres):
    run(direct := postgres.new_database(), "CREATE SCHEMA second")
    with pooled(postgres, direct) as url:
        places = [url, f"{url}&options=-csearch_path%3Dsecond"]
        for place in places:
            create(place).disconnect()

        def work(worker):
            with Experiment.open(places[worker % 2]) as experiment:
                for turn in range(15):
                    experiment.assign(f"{worker}-{turn}", at=0)
                    experiment.record(f"{worker}-{turn}", at=turn / 3)

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
        assert [Experiment.open(place).verify() for place in places] == [45, 45]
        for _ in range(2):  # nothing is left on either session for its next client
            assert run(url, "SHOW search_path") == [('"$user", public',)]


@pytest.mark.parametrize("by", ["url", "database"])
def test_only_the_first_schema_of_the_search_path_is_the_experiments(postgres, by):
    other = create(public := postgres.new_database())
    other.assign("theirs", at=0)
    mine = f"{public}&options=-c%20search_path%3D%22Mine%22,public" if by == "url" else public
    if by == "database":
        (name,) = run(public, "SELECT current_database()")[0]
        run(public, f'ALTER DATABASE {name} SET search_path = "Mine", public')
    for _ in ("before the schema exists", "and after"):
        with pytest.raises(InputError, match=r"schema Mine\) holds no experiment"):
            Experiment.open(mine)
        run(public, 'CREATE SCHEMA IF NOT EXISTS "Mine"')
    create(mine).assign("mine", at=0)
    other.disconnect()
    assert other.export()["id"].tolist() == ["theirs"]
    assert Experiment.open(mine).export()["id"].tolist() == ["mine"]
    run(public, 'ALTER SCHEMA "Mine" RENAME TO renamed')
    assert Experiment.open(f"{public}&options=-csearch_path%3Drenamed").assign("next", at=0).new


@pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGSTOP")
def test_a_stalled_writer_loses_its_lock_and_repeats_its_request_on_waking(postgres, monkeypatch):
    monkeypatch.setattr(postgresql, "STALL_SECONDS", 1)
    experiment = create(postgres.new_database())
    experiment.assign("first", at=0)

    def stall():
        insert = postgresql.Postgresql.insert_many

        def insert_and_stop(*given):
            postgresql.Postgresql.insert_many = insert
            insert(*given)
            os.kill(os.getpid(), signal.SIGSTOP)

        postgresql.Postgresql.insert_many = insert_and_stop
        experiment.refresh()
        experiment.assign("stalled", at=0)

    child = multiprocessing.get_context("fork").Process(target=stall)
    child.start()
    os.waitpid(child.pid, os.WUNTRACED)
    try:
        assert experiment.assign("waiting", at=0).new
    finally:
        os.kill(child.pid, signal.SIGCONT)
        child.join()
    assert experiment.export()["id"].tolist() == ["first", "waiting", "stalled"]
    assert experiment.verify() == 3
