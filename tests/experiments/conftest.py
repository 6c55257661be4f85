import pytest

from tests.experiments.postgres import find_programs, running_postgres


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if find_programs() is None:
        pytest.skip("needs PostgreSQL's initdb and pg_ctl")
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """An empty place for an experiment, of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "experiment.db")
    return request.getfixturevalue("postgres").new_database()
