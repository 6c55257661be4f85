"""The checkpoint is only a cache: with it, without it and with a broken one, the answers are the log's."""

import os
import sqlite3
from contextlib import closing
from zlib import crc32

import numpy as np
import pandas as pd
import pytest

import sojourn as sj
from sojourn import Experiment, InputError, SojournWarning
from sojourn.experiments.log.registers import Names
from sojourn.storage.database.backend import DamageError
from sojourn.storage.database.pages import Pages
from sojourn.storage.database.store import Store, locate
from tests.experiments.test_integrity import tamper
from tests.experiments.test_kept_databases import restored

pytestmark = pytest.mark.filterwarnings("error:The database's checkpoint")
GOAL = {"goal": sj.SurvivalAt(20)}
SETTINGS = {
    "plain": {},
    "goal": GOAL,
    "programme": GOAL
    | {"strata": ["site"], "clustered_by": "home", "capacity": {"kit": 4}, "capacity_period": 7},
    "personalised": {"covariates": ["age", "site"]},
}


@pytest.fixture(autouse=True)
def often(monkeypatch):
    monkeypatch.setattr("sojourn.experiments.log.replica.CHECKPOINT_EVERY", 20)
    monkeypatch.setattr("sojourn.bandits.resumable.PAGE_BYTES", 128)


@pytest.fixture
def n_read(monkeypatch):
    """Holds the number of entries that have been read from any log."""
    count, read = [0], Store.read

    def counted(store, known, goal):
        count[0] += goal.position - known.position
        return read(store, known, goal)

    monkeypatch.setattr(Store, "read", counted)
    return count


def create(database, kind="plain"):
    common = {"arms": ["letter", "kit"], "better": "shorter", "planned_size": 200, "random_state": 0}
    return Experiment.create(database, **common, **SETTINGS[kind])


def people(week):
    ids = np.arange(12) + 12 * week
    home = np.where(ids % 5, ids // 2, ids // 10)  # some join a household of weeks ago
    return pd.DataFrame(
        {"id": [f"{each:04}" for each in ids], "age": 30 + ids % 41, "site": [*"NSS"] * 4, "home": home}
    )


def weeks(current, n_weeks=10):
    """Do a little of everything on whatever `current` returns, and yield the answers."""
    random, due = np.random.default_rng(0), []
    for week in range(n_weeks):
        today = 7.0 * week
        yield current().record_many(report for known, report in due if today - 7 < known <= today)
        yield (given := current().assign_batch(people(week), at=today)).to_csv()
        for id, arm in zip(given["id"][2:], given["arm"][2:], strict=True):
            at = today + random.exponential(5)
            report = {"id": id, "at": at, "competing": None if int(id) % 9 else "death"}
            due.append((at + 10 * (arm == "kit"), report))
        if week == 2:
            current().withdraw(given["id"][0])
            current().add_arm("call")
        if week == 3:
            current().record("0000", at=20)
        if week == 5:
            current().record("0000", at=3, correction=True)
            current().withdraw("0001")
            current().record_many([], complete_to=20)
        if week == 6:
            current().retract("0000")
            current().set_goal(**GOAL)
            current().retire_arm("call")
            current().add_arm("call")
        yield current().assign("0002")
    yield str(current().status())
    yield current().export().to_csv()


def filled(database, size=96):
    experiment = create(database, "personalised")
    experiment.assign_batch(pd.concat(map(people, range(size // 12))), at=0)
    experiment.record("0003", at=2)
    return experiment


@pytest.mark.parametrize("kind", SETTINGS)
def test_reopening_at_every_call_gives_exactly_the_unbroken_answers(database, kind, n_read):
    unbroken = create(":memory:", kind)
    create(database, kind)
    assert list(weeks(lambda: Experiment.open(database))) == list(weeks(lambda: unbroken))
    n_read[0] = 0
    opened = Experiment.open(database)
    assert n_read[0] < 20
    assert opened.verify() == 120


def test_writers_that_stay_open_take_turns_with_each_others_checkpoints(database):
    unbroken = create(":memory:", "programme")
    writers = [create(database, "programme"), Experiment.open(database), Experiment.open(database)]
    random = np.random.default_rng(0)
    assert list(weeks(lambda: writers[random.integers(3)])) == list(weeks(lambda: unbroken))
    assert writers[0].verify() == 120


@pytest.mark.parametrize(
    "statement",
    [
        "DELETE FROM sojourn_checkpoint",
        "DELETE FROM sojourn_checkpoint WHERE name LIKE '%probabilities._data' AND number = 1",
        "UPDATE sojourn_checkpoint SET contents = substr(contents, 2) WHERE name = 'manifest'",
        "UPDATE sojourn_checkpoint SET contents = substr(contents, 2) WHERE name LIKE '%_ends'",
        "UPDATE sojourn_checkpoint SET contents = substr(contents, 2) WHERE name LIKE '%known%' AND number<1",
    ],
)
def test_a_missing_or_damaged_checkpoint_is_made_anew(database, statement, n_read):
    expected = filled(database).export()
    with locate(database, create=False).engine.connect() as connection:
        assert connection.exec_driver_sql(statement.replace("%", "%%")).rowcount
    assert Experiment.open(database).export().equals(expected)
    n_read[0] = 0
    assert Experiment.open(database).export().equals(expected)
    assert n_read[0] < 20


def test_a_dropped_table_or_another_version_costs_only_time(database, monkeypatch, n_read):
    expected = filled(database).export()
    monkeypatch.setattr("sojourn.experiments.log.checkpoint.VERSION", 0)
    n_read[0] = 0
    assert Experiment.open(database).export().equals(expected)
    assert n_read[0] > 96
    tamper(database, "DROP TABLE sojourn_checkpoint")
    assert Experiment.open(database).withdraw("0005")
    assert Experiment.open(database).verify() == 96


def test_an_entry_edited_behind_the_checkpoint_is_noticed_on_opening(database):
    holder = filled(database)
    tamper(database, "UPDATE sojourn_log SET arm = 1 - arm WHERE person = '0007'")
    holder.assign_batch(pd.concat([people(20), people(21)]), at=3)  # it must not vouch for the log again
    with pytest.raises(DamageError, match="damaged"):
        Experiment.open(database)


def test_the_checkpoint_of_another_log_is_not_used(tmp_path):
    for name, at in (("one.db", 0), ("other.db", 1)):
        create(tmp_path / name).assign_batch(pd.DataFrame({"id": range(30)}), at=at)
    with closing(sqlite3.connect(tmp_path / "one.db")) as connection, connection:
        connection.execute("ATTACH ? AS other", [str(tmp_path / "other.db")])
        connection.execute("REPLACE INTO sojourn_checkpoint SELECT * FROM other.sojourn_checkpoint")
    assert Experiment.open(tmp_path / "one.db").assign(5).at == 0


def test_verify_replaces_a_checkpoint_that_is_whole_but_wrong(tmp_path):
    filled(file := tmp_path / "e.db")
    with closing(sqlite3.connect(file)) as connection, connection:
        (text,) = connection.execute(
            "SELECT contents FROM sojourn_checkpoint WHERE name = 'manifest'"
        ).fetchone()
        text = text.replace(b'"running"', b'"paused"')
        update = "UPDATE sojourn_checkpoint SET contents = ?, checksum = ? WHERE name = 'manifest'"
        connection.execute(update, [text, crc32(text)])
    assert Experiment.open(file).status().state == "paused"
    with pytest.warns(SojournWarning, match="checkpoint differed"):
        Experiment.open(file).verify()
    assert Experiment.open(file).status().state == "running"


def test_verify_refuses_a_copy_whose_list_of_free_pages_is_of_another_moment(tmp_path):
    filled(file := tmp_path / "e.db")
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("DELETE FROM sojourn_checkpoint")
    free_list = file.read_bytes()[32:40]
    Experiment.open(file)
    contents = file.read_bytes()
    assert contents[32:40] != free_list
    file.write_bytes(contents[:32] + free_list + contents[40:])
    with pytest.raises(DamageError):
        Experiment.open(file).verify()


def test_a_role_that_could_write_before_the_upgrade_keeps_the_checkpoint(postgres, tmp_path, n_read):
    place = restored("0003_programme", postgres.new_database(), tmp_path)
    tamper(
        place,
        "CREATE ROLE clerk; GRANT SELECT ON ALL TABLES IN SCHEMA public TO clerk; "
        "GRANT INSERT, UPDATE ON sojourn_log TO clerk; GRANT UPDATE ON sojourn_seal TO clerk",
    )
    Store.open(place).disconnect()
    for _ in range(2):
        n_read[0] = 0
        assert len(Experiment.open(f"{place}&options=-crole%3Dclerk")) == 60
    assert n_read[0] == 0


def test_a_withdrawn_person_leaves_the_checkpoint(tmp_path):
    def n_copies():
        with closing(sqlite3.connect(file)) as connection:
            pages = connection.execute("SELECT contents FROM sojourn_checkpoint ORDER BY name, number")
            return b"".join(page for (page,) in pages).count(b"77.125")

    experiment = create(file := tmp_path / "e.db", "personalised")
    experiment.assign("mistake", 0, covariates={"age": 77.125})
    experiment.assign_batch(pd.concat([people(0), people(1)]), at=0)
    assert n_copies() == 1
    Experiment.open(file).withdraw("mistake")
    assert n_copies() == 0


def test_a_checkpoint_that_fails_midway_fails_no_call_and_leaves_the_last_one(database, monkeypatch, n_read):
    experiment, write = filled(database), Pages.write

    def fail(pages, outdated, new):
        write(pages, outdated, [*new[:3], new[0]])

    with monkeypatch.context() as patch:
        patch.setattr(Pages, "write", fail)
        assert experiment.assign_batch(pd.concat([people(20), people(21)]), at=3)["new"].all()
    n_read[0] = 0
    assert len(Experiment.open(database)) == 120
    assert n_read[0] == 25


@pytest.mark.parametrize("option", ["default_transaction_read_only%3Don", "role%3Dpg_read_all_data"])
def test_a_reader_uses_a_checkpoint_and_does_without_one(postgres, option, n_read):
    expected = filled(database := postgres.new_database()).export()
    for most_read in (1, 98):
        n_read[0] = 0
        assert Experiment.open(f"{database}&options=-c{option}").export().equals(expected)
        assert n_read[0] == most_read
        tamper(database, "DELETE FROM sojourn_checkpoint")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
def test_a_file_that_cannot_be_written_opens_without_a_checkpoint(tmp_path, monkeypatch):
    expected = filled(file := tmp_path / "e.db").export()
    tamper(file, "DELETE FROM sojourn_checkpoint")
    before = file.read_bytes()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert Experiment.open(file).export().equals(expected)
    assert file.read_bytes() == before


def test_ids_from_a_checkpoint_keep_their_guard_against_lost_zeros(tmp_path):
    filled(file := tmp_path / "e.db")
    with pytest.raises(InputError, match="'17' is new, but '0017' is enrolled"):
        Experiment.open(file).assign_many([{"id": 17, "at": 3, "covariates": {}}])


def test_names_with_one_hash_are_told_apart():
    assert crc32(b"plumless") == crc32(b"buckeroo")
    for held in (["plumless"], ["buckeroo", "é", "plumless"]):
        names, resumed = Names(), Names()
        names.extend(held)
        resumed.resume(names.saved() | {"_texts": names._texts.saved()})
        sought = ["buckeroo", "plumless", "é"]
        assert resumed.rows_of(sought) == [held.index(each) if each in held else None for each in sought]
