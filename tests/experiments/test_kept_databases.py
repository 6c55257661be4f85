"""Databases of every schema so far, made by `kept/make.py` under the version that had that schema."""

import json
import multiprocessing
import os
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from base64 import b64decode
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import date
from io import BytesIO, StringIO
from pathlib import Path

import pandas as pd
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy.exc import DBAPIError

from sojourn import Experiment, InputError, SojournWarning
from sojourn.storage.database import migrate, schema
from sojourn.storage.database.backend import StorageError
from sojourn.storage.database.store import locate

FOLDER = Path(__file__).with_name("kept")
KEPT = sorted(file.stem for file in FOLDER.glob("*.db"))


def copied(name, folder):
    for file in FOLDER.glob(f"{name}.db*"):
        shutil.copy(file, folder)
    return folder / f"{name}.db"


def restored(name, database, folder):
    """Put a kept file's rows in a database of either kind, still under the schema that they had."""
    file = copied(name, folder)
    if "://" not in database:
        return file
    with closing(sqlite3.connect(file)) as old, locate(database, create=True).engine.connect() as new:
        old.row_factory = sqlite3.Row
        config = Config(attributes={"connection": new})
        config.set_main_option("script_location", str(Path(migrate.__file__).with_name("migrations")))
        new.exec_driver_sql("BEGIN")
        command.upgrade(config, name[:4])
        for table in (schema.settings, schema.seal, schema.log):
            if new.dialect.has_table(new, table.name):
                new.execute(table.insert(), list(map(dict, old.execute(f"SELECT * FROM {table.name}"))))
        new.exec_driver_sql("COMMIT")
    return database


@pytest.mark.filterwarnings("error:The database's checkpoint")  # its VERSION should have been raised
@pytest.mark.parametrize("name", KEPT)
def test_a_kept_database_opens_whole_replays_and_goes_on(name, database, tmp_path):
    place = restored(name, database, tmp_path)
    experiment = Experiment.open(place)
    expected = pd.read_csv(FOLDER / f"{name}.csv")
    found = pd.read_csv(StringIO(experiment.export("2024-03-15").to_csv()))
    pd.testing.assert_frame_equal(found[expected.columns], expected)
    assert experiment.verify() == len(experiment) == (260 if "ahead" in name else 60)
    if "ahead" in name:
        experiment.withdraw([f"ahead-{step}" for step in range(200)])
    n_drawn = experiment.verify()
    assert experiment.assign("new", at="2024-03-15", covariates={"age": 50, "site": None}).new
    assert Experiment.open(place).verify() == n_drawn + 1


def test_what_an_old_log_dates_ahead_does_not_count(tmp_path):
    experiment = Experiment.open(copied("0001_dated_ahead", tmp_path))
    written = experiment.export_log()["written"].max().date()
    with pytest.warns(SojournWarning, match="'4', 'ahead-"):
        status = experiment.status()
    assert status.complete_to == min(written, date.today())
    assert status.arms["assigned"].sum() == 60 + max((date.today() - written).days, 0) // 360
    with pytest.raises(InputError, match=r"'ahead-199'.*withdraw"):
        experiment.assign("new", covariates={})


def test_an_age_that_an_old_log_made_a_category_becomes_a_number_with_the_next_entrant(tmp_path):
    experiment = Experiment.open(copied("0001_unknown_age", tmp_path))
    assert experiment.export()["age"][:2].tolist() == ["unknown", "31"]
    experiment.assign("new", at="2024-03-15", covariates={"age": 50})
    assert experiment.export()["age"].fillna(-1)[[0, 1, 60]].tolist() == [-1, 31, 50]


def test_the_current_schema_has_a_kept_database():
    assert KEPT[-1].startswith(schema.REVISION)


def test_a_write_ahead_log_is_taken_in_once_no_other_program_has_it_open(tmp_path, monkeypatch):
    monkeypatch.setattr("sojourn.storage.database.sqlite.WAIT_SECONDS", 0.1)
    file = copied("0001_killed", tmp_path)
    with closing(sqlite3.connect(file)) as earlier_version:
        earlier_version.execute("SELECT * FROM sojourn_log").fetchall()
        with pytest.raises(StorageError, match="Stop any other program"):
            Experiment.open(file)
    holder = Experiment.open(copied("0001_killed", tmp_path))
    assert list(tmp_path.iterdir()) == [file]
    assert len(Experiment.open(shutil.copy(file, tmp_path / "copy.db"))) == len(holder) == 60


def test_an_earlier_version_that_is_still_running_cannot_write_after_the_upgrade(database, tmp_path):
    place = restored("0001_plain", database, tmp_path)
    position = len(Experiment.open(place).export_log()) + 1
    with locate(place, create=False).engine.connect() as old, pytest.raises(DBAPIError, match="upgrade"):
        old.execute(schema.log.insert().values(position=position, kind=5, written=0, detail='"paused"'))


def embedded_regime(place):
    with locate(place, create=False).engine.connect() as connection:
        document = connection.exec_driver_sql("SELECT document FROM sojourn_settings").scalar()
    (text,) = json.loads(document)["regimes"].values()
    return text, zipfile.ZipFile(BytesIO(b64decode(text))).read("regime.json")


def test_an_embedded_regime_loses_its_hashes_of_patients(database, tmp_path):
    place = restored("0001_regime", database, tmp_path)
    old_text, old_contents = embedded_regime(place)
    assert b"fingerprint_" in old_contents
    Experiment.open(place)
    new_text, new_contents = embedded_regime(place)
    assert b"fingerprint_" not in new_contents
    if isinstance(place, Path):
        pieces = [old_text[start : start + 60] for start in range(0, len(old_text), 60)]
        gone = [piece.encode() for piece in pieces if piece not in new_text]
        assert gone and not any(piece in place.read_bytes() for piece in gone)


def read_without_writing(place):
    experiment = Experiment.open(place)
    with pytest.raises(StorageError, match=r"only read|readonly"):
        experiment.pause()
    return experiment.export("2024-03-15").to_csv(), experiment.verify()


def give_up_root():
    if os.geteuid() == 0:
        os.setuid(65534)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and permissions")
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o555), (0o444, 0o777), (0o666, 0o555)])
@pytest.mark.parametrize(
    ("name", "keep_index"),
    [
        ("0001_regime", False),
        ("0001_killed", True),
        ("0001_killed", False),
        ("0002_personalised", False),
        ("0003_programme", False),
        ("0004_programme", False),
    ],
)
def test_an_archived_file_opens_whole_and_stays_as_it_was(name, keep_index, file_mode, folder_mode, tmp_path):
    with Experiment.open(copied(name, tmp_path)) as upgraded:
        expected = upgraded.export("2024-03-15").to_csv(), upgraded.verify()
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder)
        file = copied(name, archive)
        if not keep_index:
            Path(f"{file}-shm").unlink(missing_ok=True)
        before = {each: each.read_bytes() for each in archive.iterdir()}
        for each in before:
            each.chmod(file_mode)
        archive.chmod(folder_mode)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), give_up_root) as reader:
            assert reader.submit(read_without_writing, file).result() == expected
        assert set(archive.iterdir()) == set(before)
        assert all(each.read_bytes() == before[each] for each in before if each.suffix != ".db-shm")


@pytest.mark.parametrize("option", ["default_transaction_read_only%3Don", "role%3Dpg_read_all_data"])
def test_an_archived_postgresql_database_opens_whole(option, postgres, tmp_path):
    place = restored("0001_regime", postgres.new_database(), tmp_path)
    found = read_without_writing(f"{place}&options=-c{option}")
    assert found == (Experiment.open(place).export("2024-03-15").to_csv(), 60)
