"""Kills, copies, moves, full disks, restarts and races; the tests run a few rounds and the benchmark many.

Workers are forked, so they start with everything imported and compiled.
"""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd

from sojourn import Experiment, InputError
from sojourn.storage.database.backend import DamageError, StorageError
from tests.experiments.postgres import find_programs

BATCH = 200
#: Restoring and replaying a dump takes far longer than a round of kills, so few rounds have one.
ROUNDS_PER_DUMP = 10


def create(database):
    """Create an experiment, and run each path once so that forked workers need not compile it."""
    with Experiment.create(database, arms=["a", "b"], better="shorter", random_state=0) as experiment:
        for _ in zip(range(3), writes(experiment, "warm"), strict=False):
            pass
        experiment.verify()


def writes(experiment, name):
    """Write for ever, yielding each acknowledged fact as (id, arm, whether it has an outcome)."""
    for turn in count():
        person = experiment.assign(f"{name}-{turn}", at=0)
        yield [(person.id, person.arm, False)]
        experiment.record(person.id, at=turn)
        yield [(person.id, person.arm, True)]
        if turn % 5 == 0:
            ids = [f"batch-{name}-{turn}:{row}" for row in range(BATCH)]
            people = experiment.assign_batch(pd.DataFrame({"id": ids}), at=person.at)
            yield [(each, arm, False) for each, arm in zip(people["id"], people["arm"], strict=True)]


def check(database, acknowledged):
    """Assert that every fact is there, that batches are whole and that the log replays."""
    with Experiment.open(database) as experiment:
        people = experiment.export().set_index("id")
        assert experiment.verify() == len(people)
    assert people.index.is_unique
    ids, arms, ended = map(np.array, zip(*acknowledged, strict=True))
    assert (people.loc[ids, "arm"] == arms).all()
    assert people.loc[ids[ended], "outcome_at"].notna().all()
    batches = people.index[people.index.str.startswith("batch-")].str.split(":").str[0]
    assert set(batches.value_counts()) == {BATCH}
    if "://" not in database:
        with closing(sqlite3.connect(database)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def _copy_for_ever(database):
    """Closing the copy's source drops every lock that SQLite holds in this process, even in mid-commit."""
    while True:
        with suppress(FileNotFoundError):
            shutil.copy(database, f"{database}.copy")
        time.sleep(0.001)


def _write_and_tell(database, name, pipe):
    """Write, and go on when the file is back if it has been moved. A thread keeps copying it."""
    if "://" not in database:
        Thread(target=_copy_for_ever, args=(database,), daemon=True).start()
    experiment = Experiment.open(database)
    for attempt in count():
        with suppress(DamageError, StorageError):
            for facts in writes(experiment, f"{name}.{attempt}"):
                pipe.send(facts)


def _start_writer(database, name, target):
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=target, args=(database, name, writer))
    process.start()
    writer.close()
    return process, reader


def _drain(reader, facts):
    try:
        while True:
            facts += reader.recv()
    except (EOFError, OSError):  # the kill can cut a message short
        pass


def _dump(server, database, acknowledged):
    """Dump a database that is being written, and return a function that restores and checks the dump."""
    facts, programs = list(acknowledged), find_programs()
    dump = subprocess.check_output([programs / "pg_dump", "--format=custom", database])

    def restore():
        copy = server.new_database()
        subprocess.run([programs / "pg_restore", "--dbname", copy], input=dump, check=True)
        check(copy, facts)

    return restore


def kill_writers(database, rounds, server=None):
    """Kill one of two busy writers at a random moment, again and again, and the other a little later.

    Meanwhile a file is copied from within both and from outside, and is moved away and back; a database
    on the PostgreSQL `server` is dumped, to be restored elsewhere. Returns the numbers of facts checked, of
    copies that were whole and of copies that were refused, which a dump never may be.
    """
    create(database)
    random, acknowledged, whole, refused = np.random.default_rng(0), [], 0, 0
    for turn in range(rounds):
        writers = [_start_writer(database, f"{name}{turn}", _write_and_tell) for name in "vw"]
        restore = None
        try:
            for _, reader in writers:
                assert reader.poll(120)
                acknowledged += reader.recv()
            before_copy = {person for person, _, _ in acknowledged}
            if "://" not in database:
                time.sleep(random.uniform(0, 0.03))
                shutil.copy(database, f"{database}.backup")
                away = Path(database).rename(f"{database}.away")
                time.sleep(random.uniform(0, 0.01))
                away.rename(database)
            elif turn % ROUNDS_PER_DUMP == 0:
                restore = _dump(server, database, acknowledged)
        finally:
            for process, _ in writers:
                time.sleep(random.uniform(0, 0.03))
                os.kill(process.pid, signal.SIGKILL)
        for process, reader in writers:
            process.join()
            assert process.exitcode == -signal.SIGKILL
            _drain(reader, acknowledged)
        if "://" not in database:
            try:
                with Experiment.open(f"{database}.backup") as backup:
                    assert before_copy <= set(backup.export()["id"])
                whole += 1
            except InputError:
                refused += 1
        elif restore:
            restore()
            whole += 1
    check(database, acknowledged)
    return len(acknowledged), whole, refused


@contextmanager
def small_disk(folder):
    """Mount two megabytes on a folder; yields False where that is not permitted."""
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder]
    mounted = subprocess.run(mount, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill_disk(folder, rounds):
    """Write until the disk is full, make room, and go on with the same object."""
    checked = 0
    for turn in range(rounds):
        database, ballast = folder / "full.db", folder / "ballast"
        create(str(database))
        ballast.write_bytes(bytes(1_500_000 + 12_345 * turn))
        acknowledged = []
        with Experiment.open(database) as experiment:
            try:
                for facts in writes(experiment, "before"):
                    acknowledged += facts
            except StorageError as error:
                assert "full" in str(error)
            ballast.unlink()
            for _, facts in zip(range(5), writes(experiment, "after"), strict=False):
                acknowledged += facts
        check(str(database), acknowledged)
        checked += len(acknowledged)
        database.unlink()
    return checked


def _write_through_failures(database, _, pipe):
    experiment = Experiment.open(database)
    for name in count():
        try:
            for facts in writes(experiment, f"r{name}"):
                pipe.send(facts)
        except StorageError:
            pipe.send([])
            time.sleep(0.1)


def restart_server(server, rounds):
    """Crash PostgreSQL under a busy writer, which must carry on by itself."""
    database = server.new_database()
    create(database)
    process, reader = _start_writer(database, "", _write_through_failures)
    acknowledged = []
    try:
        for _ in range(rounds):
            for _ in range(10):
                acknowledged += reader.recv()
            server.stop()
            try:
                while facts := reader.recv():  # until the writer reports the failure
                    acknowledged += facts
            finally:
                server.start()
            while not (facts := reader.recv()):
                pass
            acknowledged += facts
    finally:
        process.kill()
        process.join()
    _drain(reader, acknowledged)
    check(database, acknowledged)
    return len(acknowledged)


def _ask(database, seed, n_ids, start, answers):
    experiment = Experiment.open(database)
    ids = np.random.default_rng(seed).permutation(n_ids)[: n_ids // 2].tolist()
    start.wait()
    told = [experiment.assign(each) for each in ids[20:]]
    for person in told[:10]:
        experiment.record(person.id, at=person.at)
    batch = experiment.assign_batch(pd.DataFrame({"id": ids[:20]}), at="now")
    answers.put(
        [(each.id, each.arm, each.new) for each in told] + batch[["id", "arm", "new"]].to_numpy().tolist()
    )


def race(database, n_ids, n_processes=8):
    """Let processes ask for overlapping ids at once. Returns the numbers of requests and of people."""
    create(":memory:")
    Experiment.create(database, arms=["a", "b"], better="shorter").disconnect()
    context = multiprocessing.get_context("fork")
    start, answers = context.Barrier(n_processes), context.Queue()
    processes = [
        context.Process(target=_ask, args=(database, seed, n_ids, start, answers))
        for seed in range(n_processes)
    ]
    for process in processes:
        process.start()
    told = pd.DataFrame(
        [row for _ in processes for row in answers.get(timeout=120)], columns=["id", "arm", "new"]
    )
    for process in processes:
        process.join()
    with Experiment.open(database) as experiment:
        people = experiment.export().set_index("id")
        assert experiment.verify() == len(people) == told["id"].nunique()
    assert (people.loc[told["id"], "arm"].to_numpy() == told["arm"].to_numpy()).all()
    assert (told.groupby("id")["new"].sum() == 1).all()
    return len(told), len(people)
