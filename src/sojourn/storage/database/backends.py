"""What differs between SQLite and PostgreSQL: how to connect, to lock and to insert in bulk."""

import os
import re
import sqlite3
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import count, repeat
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sqlalchemy import URL, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from sojourn.errors import InputError
from sojourn.storage.database.schema import log

#: How long a writer waits for another.
WAIT_SECONDS = 60


class Stamp(NamedTuple):
    """The first position of some new entries, and what they all share."""

    position: int
    kind: int
    written: float


class Backend(Protocol):
    """A place for a database.

    Attributes
    ----------
    name : str
        The place as messages show it, without any password.
    engine : Engine
        Its connections commit each statement unless a transaction is begun by hand.
    in_memory : bool
        Whether closing the connection loses the data.
    begin_writing, begin_migrating : tuple of str
        Statements that begin a transaction and exclude other writers.
    """

    name: str
    engine: Engine
    in_memory: bool
    begin_writing: tuple[str, ...]
    begin_migrating: tuple[str, ...]

    def prepare(self, cursor: Any) -> None:
        """Set up a new connection, so that a commit is on disk when it returns."""

    def prepare_new(self, cursor: Any, tables: Sequence[str]) -> None:
        """Set up a database that is about to receive an experiment."""

    def insert_many(self, cursor: Any, stamp: Stamp, columns: dict[str, Sequence[Any]]) -> None:
        """Add rows to the log at consecutive positions."""

    def explain(self, error: Exception) -> Exception:
        """Turn the driver's error into one for the user."""


class StorageError(OSError):
    """The database could not be reached or written. Nothing was acknowledged; repeat the call."""


def locate(database: str | os.PathLike[str], *, create: bool) -> Backend:
    """Interpret a path, a URL or ":memory:"."""
    text = os.fspath(database)
    # A URL that lost a slash or its colon, or libpq's key=value form, must not be echoed or become a file.
    if not re.search(r"://|^(postgres|sqlite)[\w+]*:|\bpassword\s*=|:[^/\\]*@", text, re.IGNORECASE):
        return Sqlite(text, create=create)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url is not None and url.get_backend_name() == "sqlite":
        return Sqlite(url.database or ":memory:", create=create)
    if url is None or url.get_backend_name() not in ("postgresql", "postgres") or text.count("@") > 1:
        raise InputError(
            "The database must be the path of a SQLite file or a URL of the form "
            "postgresql://user:password@host:port/name, with any @, : or / in the password percent-encoded."
        )
    return Postgres(url)


@cache
def _sqlite_insert(names: tuple[str, ...], n_rows: int) -> str:
    """Return a statement that takes the stamp once and then the rows, since binding values is what costs."""
    rows = ", ".join(f"({row}{', ?' * len(names)})" for row in range(n_rows))
    fields = "".join(f", column{place + 2}" for place in range(len(names)))
    return (
        f"INSERT INTO {log.name} ({', '.join(Stamp._fields + names)}) "
        f"SELECT ? + column1, ?, ?{fields} FROM (VALUES {rows})"
    )


class Sqlite:
    """A file, or memory."""

    begin_writing: tuple[str, ...] = ("BEGIN IMMEDIATE",)
    begin_migrating = begin_writing
    #: Rows in one statement.
    ROWS = 80
    PAGE_BYTES = 4096

    def __init__(self, path: str, *, create: bool) -> None:
        self.name = path
        self.in_memory = path == ":memory:"
        file = Path(path).expanduser().resolve()
        if not self.in_memory:
            if file.exists() and not file.is_file():
                raise InputError(f"{path!r} is not an ordinary file, so it cannot hold an experiment.")
            if create and not file.parent.is_dir():
                raise InputError(f"Cannot create {path}: the folder {file.parent} does not exist.")
            if not create and not file.exists():
                raise InputError(f"There is no experiment at {path}. Check the path, or create one first.")
            # SQLite notices missing pages, but pads a partial last page with zeros. A write-ahead log left
            # by a crash may yet complete it.
            if file.exists() and file.stat().st_size % self.PAGE_BYTES and not Path(f"{file}-wal").exists():
                raise self._unreadable()
            if create and not file.exists():
                file.touch()
        target = path if self.in_memory else f"{file.as_uri()}?mode=rw"
        self.engine = create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(target, timeout=WAIT_SECONDS, check_same_thread=False, uri=True),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
        )

    def prepare(self, cursor: Any) -> None:
        """Make every commit wait for the disk."""
        cursor.execute("PRAGMA synchronous = FULL")
        cursor.execute("PRAGMA fullfsync = ON")

    def prepare_new(self, cursor: Any, tables: Sequence[str]) -> None:
        """Let readers and a writer work at once, in a file that is nobody else's."""
        if tables:
            raise InputError(f"{self.name} is a database of something else. Choose a new file.")
        cursor.execute(f"PRAGMA page_size = {self.PAGE_BYTES}")
        cursor.execute("PRAGMA journal_mode = WAL").fetchall()

    def insert_many(self, cursor: Any, stamp: Stamp, columns: dict[str, Sequence[Any]]) -> None:
        """Insert rows, many to a statement."""
        names, width, n_rows = tuple(columns), len(columns), len(next(iter(columns.values())))
        values: list[Any] = [None] * (width * n_rows)
        for offset, column in enumerate(columns.values()):
            values[offset::width] = column
        first, *shared = stamp
        whole = n_rows - n_rows % self.ROWS
        for size, rows in ((self.ROWS, range(0, whole, self.ROWS)), (1, range(whole, n_rows))):
            chunks = ([first + row, *shared, *values[row * width : (row + size) * width]] for row in rows)
            cursor.executemany(_sqlite_insert(names, size), chunks)

    def explain(self, error: Exception) -> Exception:
        """Tell a bad file from a passing failure."""
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
            return self._unreadable()
        return StorageError(f"Cannot use {self.name}: {error}.")

    def _unreadable(self) -> InputError:
        return InputError(
            f"{self.name} is not an experiment's database, or it is truncated or damaged. "
            "Check the path, or restore a backup."
        )


class Postgres:
    """A server."""

    in_memory = False
    begin_writing: tuple[str, ...] = (
        f"BEGIN ISOLATION LEVEL READ COMMITTED; LOCK TABLE {log.name} IN EXCLUSIVE MODE",
    )
    begin_migrating: tuple[str, ...] = (
        "BEGIN ISOLATION LEVEL READ COMMITTED",
        "SELECT pg_advisory_xact_lock(hashtext('sojourn'))",
    )

    def __init__(self, url: URL) -> None:
        if find_spec("psycopg") is None:
            raise InputError("PostgreSQL needs its driver: pip install 'sojourn[postgres]'.")
        # The query can hold passwords too.
        self.name = url.set(query={}).render_as_string(hide_password=True)
        in_query = [
            value for key, values in url.normalized_query.items() if "password" in key for value in values
        ]
        self._secrets = [secret for secret in (url.password, *in_query) if secret]
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query}),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
        )

    def prepare(self, cursor: Any) -> None:
        """Bound the wait for a lock, read doubles exactly, and overrule a server that commits lazily."""
        cursor.execute(
            f"SET lock_timeout = '{WAIT_SECONDS}s'; SET extra_float_digits = 3; "
            "SET client_encoding = 'UTF8'; "
            "SELECT set_config('synchronous_commit', 'on', false) "
            "WHERE current_setting('synchronous_commit') = 'off'"
        )

    def prepare_new(self, cursor: Any, tables: Sequence[str]) -> None:
        """Do nothing: our tables can stand beside others."""

    def insert_many(self, cursor: Any, stamp: Stamp, columns: dict[str, Sequence[Any]]) -> None:
        """Insert rows by a binary COPY."""
        types = {"position": "int8", "kind": "int2", "arm": "int2", "probabilities": "bytea", "event": "bool"}
        types |= dict.fromkeys(("written", "moment", "complete_to"), "float8")
        names = (*Stamp._fields, *columns)
        stamps = (count(stamp.position), repeat(stamp.kind), repeat(stamp.written))
        with cursor.copy(f"COPY {log.name} ({', '.join(names)}) FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types([types.get(name, "text") for name in names])
            for row in zip(*stamps, *columns.values(), strict=False):
                copy.write_row(row)

    def explain(self, error: Exception) -> Exception:
        """Keep the first line of the server's message, without passwords."""
        cause = str(error).partition("\n")[0]
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return StorageError(f"Cannot use {self.name}: {cause}")
