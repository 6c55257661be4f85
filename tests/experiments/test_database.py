import shutil
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import DBAPIError

from sojourn import Experiment, InputError
from sojourn.storage.database import migrate, schema, store
from sojourn.storage.database.backend import StorageError
from sojourn.storage.database.store import locate
from tests.experiments.test_experiment import create, eventful_run


def alter(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


@pytest.fixture
def file(tmp_path):
    eventful_run(create(tmp_path / "e.db")).disconnect()
    return tmp_path / "e.db"


def test_create_refuses_an_experiment_and_open_never_makes_one(database, tmp_path):
    with pytest.raises(InputError, match="no experiment"):
        Experiment.open(database)
    assert not list(tmp_path.iterdir())
    create(database).assign("p", at=0)
    with pytest.raises(InputError, match="already"):
        create(database)
    assert len(Experiment.open(database)) == 1


def test_the_migrations_give_the_schema(database):
    create(database)
    with locate(database, create=False).engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


def test_the_database_itself_refuses_to_rewrite_the_log(database):
    create(database).assign("p", at=0)
    with locate(database, create=False).engine.connect() as connection:
        for statement in (schema.log.delete(), schema.log.update().values(arm=1), schema.settings.delete()):
            with pytest.raises(DBAPIError, match="append-only"):
                connection.execute(statement)


@pytest.mark.parametrize("fails", [False, True])
def test_an_older_database_is_migrated_whole_or_not_at_all(database, tmp_path, monkeypatch, fails):
    create(database).assign("p", at=0)
    scripts = shutil.copytree(Path(migrate.__file__).with_name("migrations"), tmp_path / "migrations")
    (scripts / "versions" / "next.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', {schema.REVISION!r}\n"
        "def upgrade():\n    op.execute('CREATE TABLE added (x INT)')\n"
        f"    op.execute({'wrong' if fails else 'SELECT 1'!r})"
    )
    monkeypatch.setattr(migrate, "__file__", str(tmp_path / "migrate.py"))
    monkeypatch.setattr(store, "REVISION", "9999")
    if fails:
        with pytest.raises((InputError, StorageError)):
            Experiment.open(database)
    else:
        assert not Experiment.open(database).assign("p").new
    with locate(database, create=False).engine.connect() as connection:
        assert connection.dialect.has_table(connection, "added") != fails
        revision = connection.exec_driver_sql(f"SELECT * FROM {schema.VERSION_TABLE}").scalar()
        assert revision == (schema.REVISION if fails else "9999")


@pytest.mark.parametrize("cut", [1, 512, 4096, 20_000])
def test_a_truncated_file_is_refused(file, cut):
    file.write_bytes(file.read_bytes()[:-cut])
    with pytest.raises(InputError, match="truncated"):
        Experiment.open(file)


@pytest.mark.parametrize("kind", ["text", "pages", "database"])
def test_somebody_elses_file_is_refused_and_left_as_it_was(tmp_path, kind):
    file = tmp_path / "theirs"
    if kind == "database":
        alter(file, "CREATE TABLE patients (id)")
    else:
        file.write_bytes(b"id,arm\r\n" * (512 if kind == "pages" else 3))
    before, mode = file.read_bytes(), file.stat().st_mode
    for use in (Experiment.open, create):
        with pytest.raises(InputError, match="theirs"):
            use(file)
    assert file.stat().st_mode == mode
    assert file.read_bytes() == before
    assert list(tmp_path.iterdir()) == [file]


def test_a_newer_database_asks_for_an_upgrade(file):
    alter(file, "UPDATE sojourn_version SET version_num = '9999'")
    with pytest.raises(InputError, match="upgrade"):
        Experiment.open(file)


def test_a_password_is_never_shown(postgres):
    secret, good = postgres.PASSWORD, postgres.new_database()
    assert secret not in repr(create(good))
    wrong = [
        good,
        postgres.url("absent"),
        good.replace(secret, secret + "x"),
        good.replace(secret, "x@" + secret),
        good.replace("://", ":/"),
        good.replace("postgresql://", ""),
        good.replace("postgresql", "mysql"),
        good.replace("@/", "@:port/"),
        f"postgresql://sojourn@/absent?host={postgres.folder}&password={secret}",
        f"host={postgres.folder} password={secret}",
    ]
    for url in wrong:
        with pytest.raises((InputError, StorageError)) as caught:
            create(url)
        assert secret not in "".join(traceback.format_exception(caught.value))


def test_a_process_that_just_exits_leaves_one_file_and_loads_nothing_heavy(file):
    script = (
        "import sys, sojourn; experiment = sojourn.Experiment.open(sys.argv[1]);"
        "experiment.assign('last', 100);"
        "print(*{'sklearn', 'alembic', 'matplotlib', 'fastapi'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script, file], capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), done.stderr) == ("", "")
    assert list(file.parent.iterdir()) == [file]
    assert len(Experiment.open(file)) == 151


def test_awkward_ids_and_numbers_are_stored_exactly(database):
    ids = ["NULL", 'a"b', "c\\d\\", "{e,f}", "it's 100%s", "Žoë 😀\x7f", "\\x41"]
    moments = [-0.0, 5e-324, 0.1, 1 / 3, 2.0, 1e14 + 0.125, 1e15]
    people = [
        {"id": each, "at": at, "covariates": {"x": each}} for each, at in zip(ids, moments, strict=True)
    ]
    create(database, covariates=["x"]).assign_many(people)
    found = Experiment.open(database).export()
    assert (found["id"].tolist(), found["at"].tolist(), found["x"].tolist()[1:]) == (ids, moments, ids[1:])
