"""Records that are altered, copied, moved, overwritten or read by others."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sqlalchemy.exc import DBAPIError

from sojourn import Experiment, InputError
from sojourn.cli import main
from sojourn.storage import atomic
from sojourn.storage.database import sqlite
from sojourn.storage.database.backend import DamageError, StorageError
from sojourn.storage.database.checksums import Seal
from sojourn.storage.database.schema import Entries
from sojourn.storage.database.store import locate
from tests.experiments.test_experiment import create, eventful_run

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


def tamper(database, statement):
    """Run a statement as an administrator could, with the triggers off."""
    with locate(database, create=False).engine.connect() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET session_replication_role = replica")
        else:
            triggers = connection.exec_driver_sql("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            for name in triggers.scalars().all():
                connection.exec_driver_sql(f"DROP TRIGGER {name}")
        connection.exec_driver_sql(statement)


def small(database):
    experiment = create(database, covariates=["age"])
    experiment.assign_batch(pd.DataFrame({"id": range(12), "at": range(12), "age": range(40, 52)}))
    experiment.record(3, at=20)
    return experiment


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE sojourn_log SET person = 'x' WHERE person = '7'",
        "UPDATE sojourn_log SET covariates = '[99.0]' WHERE person = '11'",
        "UPDATE sojourn_log SET moment = 21, complete_to = 21 WHERE kind = 2",
        "UPDATE sojourn_log SET event = NOT event",
        "UPDATE sojourn_log SET written = written + 1 WHERE position = 2",
        "UPDATE sojourn_settings SET document = replace(document, 'letter', 'better')",
        "UPDATE sojourn_settings SET document = '{'",
        "DELETE FROM sojourn_log WHERE position = 5",
        "DELETE FROM sojourn_log WHERE position > 12",
        "DELETE FROM sojourn_log",
        "DELETE FROM sojourn_settings",
        "DELETE FROM sojourn_seal",
    ],
)
def test_any_altered_or_missing_entry_is_noticed_by_holders_and_on_opening(database, statement):
    holder = small(database)
    tamper(database, statement)
    for use in (holder.verify, holder.export_log, lambda: Experiment.open(database)):
        with pytest.raises(DamageError, match="damaged"):
            use()


def test_truncating_is_refused_and_if_forced_is_noticed(postgres):
    holder = small(database := postgres.new_database())
    with (
        locate(database, create=False).engine.connect() as connection,
        pytest.raises(DBAPIError, match="append-only"),
    ):
        connection.exec_driver_sql("TRUNCATE sojourn_log")
    tamper(database, "TRUNCATE sojourn_log")
    for use in (holder.verify, lambda: holder.assign("new", 30), lambda: Experiment.open(database)):
        with pytest.raises(DamageError, match="missing"):
            use()


def test_replay_notices_an_arm_that_was_altered_along_with_the_checksums(tmp_path):
    eventful_run(create(file := tmp_path / "e.db"))
    tamper(file, "UPDATE sojourn_log SET arm = 1 - arm WHERE person = '20'")
    with closing(sqlite3.connect(file)) as connection, connection:
        seal = Seal.of_settings(connection.execute("SELECT document FROM sojourn_settings").fetchone()[0])
        seal = seal.extended(Entries.of_rows(connection.execute("SELECT * FROM sojourn_log")))
        connection.execute("UPDATE sojourn_seal SET checksums = ?", [seal.checksums])
    with pytest.raises(InputError, match="does not replay: '20'"):
        Experiment.open(file).verify()


def flip_bits(folder, count):
    """Flip a bit in each of so many bytes that are in use. Returns the numbers tried and refused."""
    experiment = small(folder / "e.db")
    log, contents = experiment.export_log(), (folder / "e.db").read_bytes()
    random, refused = np.random.default_rng(0), 0
    in_use = np.union1d(np.arange(108), np.flatnonzero(np.frombuffer(contents, np.uint8)))
    for place in random.permutation(in_use)[:count]:
        flipped = bytearray(contents)
        flipped[place] ^= 1 << random.integers(8)
        (folder / "flipped.db").write_bytes(flipped)
        try:
            with Experiment.open(folder / "flipped.db") as opened:
                assert opened.export_log().equals(log)
                assert opened.export().equals(experiment.export())
        except (InputError, StorageError) as error:
            assert "flipped.db" in str(error) and "seed" not in str(error)
            refused += 1
    return min(count, len(in_use)), refused


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    assert flip_bits(tmp_path, 150)[1] > 50


def test_a_plain_copy_of_an_open_database_is_whole_and_costs_the_original_nothing(tmp_path):
    holder = small(tmp_path / "e.db")
    shutil.copy(tmp_path / "e.db", tmp_path / "copy.db")
    with pytest.raises(InputError):
        holder.assign_batch(tmp_path / "e.db", at=30)
    visit = "import sys, sojourn; sojourn.Experiment.open(sys.argv[1]).pause()"
    subprocess.run([sys.executable, "-c", visit, tmp_path / "e.db"], check=True)
    assert holder.resume()
    holder.assign("later", 30, covariates={})
    assert len(Experiment.open(tmp_path / "e.db")) == 13
    assert Experiment.open(tmp_path / "copy.db").verify() == 12


@posix
@pytest.mark.parametrize("mishap", ["moved", "deleted", "replaced", "overwritten", "diverged"])
@pytest.mark.parametrize("connected", [True, False])
def test_nothing_is_acknowledged_into_a_file_that_is_not_the_one_opened(tmp_path, mishap, connected):
    holder = create(file := tmp_path / "e.db")
    holder.assign("first", 0)
    backup = shutil.copy(file, tmp_path / "backup.db")
    holder.assign("second", 0)
    if not connected:
        holder.disconnect()
    if mishap == "diverged":  # as many writes, so that SQLite itself sees no change
        Experiment.open(backup).assign("another", 0)
    {
        "moved": lambda: file.rename(tmp_path / "away.db"),
        "deleted": file.unlink,
        "replaced": lambda: backup.replace(file),
    }.get(mishap, lambda: shutil.copy(backup, file))()
    for person in ("third", "third", "second"):
        with pytest.raises(DamageError, match=r"moved or deleted|replaced"):
            holder.assign(person, 1)


@posix
def test_a_file_replaced_during_a_commit_is_not_acknowledged_into(tmp_path, monkeypatch):
    holder = create(file := tmp_path / "e.db")
    backup, insert = shutil.copy(file, tmp_path / "backup.db"), sqlite.Sqlite.insert_many
    monkeypatch.setattr(sqlite.Sqlite, "insert_many", lambda *given: (insert(*given), backup.replace(file)))
    with pytest.raises(DamageError, match="replaced"):
        holder.pause()


@posix
def test_a_copy_in_mid_transaction_lets_no_other_process_in(tmp_path, monkeypatch):
    holder, insert = create(file := tmp_path / "e.db", clock="number"), sqlite.Sqlite.insert_many
    visit = (
        "import sys, sojourn.storage.database.sqlite as sqlite; sqlite.WAIT_SECONDS = 0.1;"
        "from sojourn.storage.database.store import Store; Store.open(sys.argv[1])"
    )

    def insert_and_copy(*given):
        insert(*given)
        shutil.copy(file, tmp_path / "copy.db")
        other = subprocess.run([sys.executable, "-c", visit, file], capture_output=True, text=True)
        assert "Another process has held" in other.stderr

    monkeypatch.setattr(sqlite.Sqlite, "insert_many", insert_and_copy)
    holder.assign("p", 0)
    assert len(Experiment.open(file)) == 1


@posix
@pytest.mark.parametrize(
    "out", ["e.db", "./sub/../e.db", "soft", "hard", "e.db-journal", "e.db-wal", "other.db"]
)
def test_no_output_overwrites_a_database(tmp_path, monkeypatch, capsys, out):
    monkeypatch.chdir(tmp_path)
    small("e.db")
    small("other.db")
    (tmp_path / "sub").mkdir()
    (tmp_path / "soft").symlink_to("e.db")
    (tmp_path / "hard").hardlink_to("e.db")
    before = {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    for words in (["export", "--out"], ["status", "--report"], ["assign", "--id", "x", "--out"]):
        assert main(["experiment", words[0], "sqlite+pysqlite:///e.db", *words[1:], out]) == 1
        assert "overwrite a database" in capsys.readouterr().err
    with pytest.raises(InputError, match="overwrite a database"), atomic.replacing(out):
        pass
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}


@posix
def test_the_database_and_its_exports_are_private_unless_their_owner_shares_them(tmp_path):
    file, out, umask = tmp_path / "e.db", tmp_path / "people.csv", os.umask(0o022)
    try:
        small(file)
        main(["experiment", "export", str(file), "--out", str(out)])
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, out)] == [0o600, 0o600]
    for given, left in ((0o644, 0o600), (0o664, 0o660), (0o640, 0o640)):
        file.chmod(given)
        Experiment.open(file)
        assert stat.S_IMODE(file.stat().st_mode) == left
        out.chmod(given)
        main(["experiment", "export", str(file), "--out", str(out)])
        assert stat.S_IMODE(out.stat().st_mode) == left


@posix
def test_the_folder_is_synced_once_the_new_file_has_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, out.exists())))
    with atomic.replacing(out := tmp_path / "out.csv"):
        pass
    assert synced == [(out.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
