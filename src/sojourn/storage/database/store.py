"""Reading and appending to an experiment's log. What the entries mean is the business of `experiments`."""

import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import RLock
from typing import Any, Self, TypeVar

from sqlalchemy import Connection, bindparam, column, func, inspect, select, table
from sqlalchemy.exc import DBAPIError

from sojourn.errors import InputError
from sojourn.storage.database.backends import Backend, Stamp, locate
from sojourn.storage.database.schema import REVISION, VERSION_TABLE, EntryKind, log, settings

Result = TypeVar("Result")
#: The fields of an entry, in the order in which `Store.read` gives them.
FIELDS = tuple(log.columns.keys())
#: What `Store.try_assignment` takes after the position.
ASSIGNMENT_FIELDS = ("person", "moment", "arm", "probabilities", "complete_to")


class Store:
    """One connection to an experiment's database.

    Statements are compiled once and run on the driver's cursor, since SQLAlchemy's execution layer costs as
    much as a commit. Callers hold `guard` around every use.

    Attributes
    ----------
    name : str
        Where the database is, without any password.
    document : str
        The experiment's settings.
    guard : RLock
    """

    document: str

    def __init__(self, backend: Backend) -> None:
        self.name = backend.name
        self.guard = RLock()
        self._backend = backend
        self._cursor: Any = None
        self._close: Callable[[], object] = lambda: None
        dialect = backend.engine.dialect
        self._driver = dialect.loaded_dbapi
        # Both drivers take positional parameters, which are the fastest.
        positional = type(dialect)(paramstyle="qmark" if dialect.name == "sqlite" else "format")  # type: ignore[call-arg]
        names = ("position", "kind", "written", *ASSIGNMENT_FIELDS)
        self._insert_plain, self._insert_personal = (
            str(log.insert().values({name: bindparam(name) for name in each}).compile(dialect=positional))
            for each in (names, (*names, "open_arms", "covariates"))
        )
        span = log.c.position.between(bindparam("first"), bindparam("last"))
        self._select = str(select(log).where(span).order_by(log.c.position).compile(dialect=positional))
        self._select_end = str(select(func.max(log.c.position)).compile(dialect=positional))
        _STORES.add(self)

    @classmethod
    def create(cls, database: str | os.PathLike[str], document: str) -> Self:
        """Make the tables and write the settings, all or nothing; refuse an existing experiment."""
        from sojourn.storage.database.migrate import migrate

        store = cls(locate(database, create=True))

        def tables() -> list[str]:
            names = inspect(store._connection).get_table_names()
            if VERSION_TABLE in names:
                raise InputError(
                    f"{store.name} already holds an experiment. Open it, or choose another place."
                )
            return names

        def build() -> None:
            store._backend.prepare_new(store._cursor, tables())
            with store._transaction(store._backend.begin_migrating):
                tables()  # another process may have come first
                migrate(store._connection)
                store._connection.execute(settings.insert().values(id=1, document=document))

        store._start(build)
        store.document = document
        return store

    @classmethod
    def open(cls, database: str | os.PathLike[str]) -> Self:
        """Connect to an existing experiment, and migrate it if an earlier version of sojourn made it."""
        store = cls(locate(database, create=False))

        def load() -> None:
            connection = store._connection
            if not {VERSION_TABLE, settings.name, log.name} <= set(inspect(connection).get_table_names()):
                raise InputError(f"{store.name} holds no experiment. Check its name, or create one first.")
            revision = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
            if revision is None or revision > REVISION:
                raise InputError(
                    f"{store.name} has schema {revision}, and this sojourn knows only up to {REVISION}. "
                    "A newer version wrote it: upgrade sojourn."
                )
            if revision < REVISION:
                from sojourn.storage.database.migrate import migrate

                with store._transaction(store._backend.begin_migrating):
                    migrate(connection)
            store.document = connection.execute(select(settings.c.document)).scalar_one()

        store._start(load)
        return store

    def run(self, work: Callable[[], Result]) -> Result:
        """Call `work`, which may use the methods below, and explain any failure of the database.

        If the server has dropped the connection, as in a restart, `work` runs once more on a new one.
        """
        with self.guard:
            may_repeat = self._cursor is not None
            while True:
                try:
                    if self._cursor is None:
                        self._connect()
                    return work()
                except (self._driver.Error, DBAPIError) as error:
                    dropped = self._cursor is not None and getattr(self._cursor.connection, "broken", False)
                    failure = self._backend.explain(getattr(error, "orig", error))
                self.disconnect()
                if not (dropped and may_repeat):
                    raise failure  # outside the handler, so that no traceback carries the driver's text
                may_repeat = False

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Exclude other writers for a block, and commit it whole or not at all."""
        with self._transaction(self._backend.begin_writing):
            yield

    def end(self) -> int:
        """Return the position of the last entry, or 0."""
        return self._cursor.execute(self._select_end).fetchall()[0][0] or 0

    def read(self, first: int, last: int) -> list[tuple[Any, ...]]:
        """Return the entries from one position to another, both included."""
        rows: list[tuple[Any, ...]] = self._cursor.execute(self._select, (first, last)).fetchall()
        if len(rows) != last - first + 1:
            raise InputError(f"The log of {self.name} is damaged: entries are missing. Restore a backup.")
        return rows

    def append(self, after: int, kind: EntryKind, columns: dict[str, Sequence[Any]]) -> float:
        """Add entries of one kind, inside `writing`, and return the time written on them."""
        stamp = Stamp(after + 1, int(kind), time.time())
        self._backend.insert_many(self._cursor, stamp, columns)
        return stamp.written

    def try_assignment(
        self, after: int, values: tuple[Any, ...], open_arms: str | None, covariates: str | None
    ) -> float | None:
        """Commit one assignment in one statement, and return the time written on it.

        Returns None if the log has grown past `after`, or the database failed; the caller then goes through
        `run` and `writing`, which find out why.
        """
        if self._cursor is None:
            return None
        now = time.time()
        row = (after + 1, _ASSIGNMENT, now, *values)
        try:
            if open_arms is None and covariates is None:
                self._cursor.execute(self._insert_plain, row)
            else:
                self._cursor.execute(self._insert_personal, (*row, open_arms, covariates))
        except self._driver.Error:
            return None
        return now

    def disconnect(self) -> None:
        """Close the connection; the next use opens another. A database in memory stays connected."""
        with self.guard:
            if not self._backend.in_memory:
                self._cursor = None
                self._close()

    def _connect(self) -> None:
        self._connection: Connection = self._backend.engine.connect()
        # Closing moves SQLite's write-ahead log into the file, so it must happen even if nobody asks.
        self._close = weakref.finalize(self, self._connection.invalidate)
        cursor = self._connection.connection.cursor()
        self._backend.prepare(cursor)
        self._cursor = cursor

    def _start(self, work: Callable[[], None]) -> None:
        try:
            self.run(work)
        except BaseException:
            self.disconnect()
            raise

    @contextmanager
    def _transaction(self, begin: tuple[str, ...]) -> Iterator[None]:
        cursor = self._cursor
        try:
            for statement in begin:
                cursor.execute(statement)
            yield
            cursor.execute("COMMIT")
        except BaseException:
            with suppress(self._driver.Error):  # a full disk or a lost server has rolled back already
                cursor.execute("ROLLBACK")
            raise


_ASSIGNMENT = int(EntryKind.ASSIGNMENT)
_STORES: weakref.WeakSet[Store] = weakref.WeakSet()
_FORKING: list[Store] = []


def _before_fork() -> None:
    # A child that inherits a connection shares its socket, or believes that it holds SQLite's file locks.
    for store in sorted(_STORES, key=id):
        store.guard.acquire()
        _FORKING.append(store)
        store.disconnect()


def _after_fork() -> None:
    while _FORKING:
        _FORKING.pop().guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
