"""Reading and appending to an experiment's log. What the entries mean is the business of `experiments`."""

import os
import re
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from threading import RLock
from typing import Any, Self, TypeVar

from sqlalchemy import Connection, bindparam, column, func, inspect, literal_column, make_url, select, table
from sqlalchemy.exc import ArgumentError, DBAPIError

from sojourn.errors import InputError
from sojourn.storage.database import schema
from sojourn.storage.database.backend import Backend, DamageError, Stamp, StorageError, damaged
from sojourn.storage.database.checksums import Seal
from sojourn.storage.database.pages import Pages, UnusableCheckpointError
from sojourn.storage.database.postgresql import Postgresql
from sojourn.storage.database.schema import ENTRIES_AT_ONCE, REVISION, VERSION_TABLE, Entries, EntryKind, log
from sojourn.storage.database.sqlite import Sqlite, SqliteFile

Result = TypeVar("Result")
#: What reading raises when a value is not of the kind that was written.
MISREADINGS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
# A URL that lost a slash or its colon, or libpq's key=value form, must not be echoed or become a file.
_LIKE_A_URL = re.compile(r"://|^(postgres|sqlite)[\w+]*:|\bpassword\s*=|:[^/\\]*@", re.IGNORECASE)


def locate(database: str | os.PathLike[str], *, create: bool) -> Backend:
    """Interpret a path, a URL or ":memory:"."""
    place = os.fspath(database)
    if _LIKE_A_URL.search(place):
        try:
            url = make_url(place)
        except (ArgumentError, ValueError):
            url = None
        if url and url.get_backend_name() in ("postgresql", "postgres") and place.count("@") <= 1:
            return Postgresql(url)
        if not url or url.get_backend_name() != "sqlite":
            raise InputError(
                "The database must be the path of a SQLite file or a URL of the form "
                "postgresql://user:password@host:port/name, with any @, : or / in the password "
                "percent-encoded."
            )
        place = url.database or ":memory:"
    return Sqlite() if place == ":memory:" else SqliteFile(place, create=create)


class Store:
    """One connection to an experiment's database. Everything but `disconnect` is used within `run`.

    Statements are compiled once and run on the driver's cursor, since SQLAlchemy's execution layer costs as
    much as a commit.
    """

    def __init__(self, backend: Backend) -> None:
        self._guard = RLock()
        self._backend = backend
        self._cursor: Any = None
        self._in_transaction = False
        #: Whether the database is of an earlier schema, and cannot be upgraded.
        self._is_archive = False
        #: Stands in for the stored seal in a database of schema 0001 that cannot be upgraded.
        self._computed_seal: Seal | None = None
        self._close: Callable[[], object] = lambda: None
        dialect = backend.engine.dialect
        self._driver = dialect.loaded_dbapi
        # Both drivers take positional parameters, which are the fastest.
        positional = type(dialect)(paramstyle="qmark" if dialect.name == "sqlite" else "format")  # type: ignore[call-arg]

        def compiled(statement: Any) -> str:
            return str(statement.compile(dialect=positional))

        seal, last = schema.seal, select(func.max(log.c.position)).scalar_subquery()
        span = select(log).where(log.c.position.between(bindparam("first"), bindparam("last")))
        self._select_entries = compiled(span.order_by(log.c.position))
        is_amendment = log.c.kind.in_([literal_column(str(kind.value)) for kind in schema.AMENDMENTS])
        self._select_amendments = compiled(span.where(is_amendment).order_by(log.c.position))
        self._select_document = compiled(select(schema.settings.c.document))
        self._select_seal = compiled(select(seal.c.position, seal.c.checksums, last))
        self._update_seal = compiled(seal.update().values({name: bindparam(name) for name in Seal._fields}))
        _STORES.add(self)

    @property
    def name(self) -> str:
        """Where the database is, without any password."""
        return self._backend.name

    @classmethod
    def create(cls, database: str | os.PathLike[str], document: str) -> Self:
        """Make the tables and write the settings, all or nothing; refuse an existing experiment."""
        store = cls(locate(database, create=True))
        store.run(partial(store._build, document), starting=True)
        return store

    @classmethod
    def open(cls, database: str | os.PathLike[str]) -> Self:
        """Connect to an existing experiment, and migrate it if an earlier version of sojourn made it."""
        store = cls(locate(database, create=False))
        store.run(store._upgrade, starting=True)
        return store

    def run(self, work: Callable[[], Result], *, starting: bool = False) -> Result:
        """Call `work`, and explain any failure of the database. When `starting`, any failure disconnects.

        If the server has dropped the connection, as in a restart, `work` runs once more on a new one.
        """
        with self._guard:
            may_repeat = self._cursor is not None
            while True:
                try:
                    if self._cursor is None:
                        self._connect()
                    return work()
                except (self._driver.Error, DBAPIError) as error:
                    dropped = self._cursor is not None and getattr(self._cursor.connection, "broken", False)
                    failure = self._backend.explain(getattr(error, "orig", error))
                except BaseException as error:
                    if starting or isinstance(error, DamageError):
                        self.disconnect()
                    raise
                self.disconnect()
                if not (dropped and may_repeat):
                    raise failure  # outside the handler, so that no traceback carries the driver's text
                may_repeat = False

    def writing(self, size: int) -> AbstractContextManager[None]:
        """Exclude other writers during work on so many entries, and commit it whole or not at all."""
        if self._is_archive:
            raise StorageError(
                f"{self.name} is of an earlier version, and you may only read it. Open it once as its owner, "
                "with the right to write, to upgrade it."
            )
        return self._transaction(lambda cursor: self._backend.begin_writing(cursor, size))

    @contextmanager
    def pages(self, *, writing: int | None = None) -> Iterator[Pages]:
        """Use the checkpoint's table in the open transaction or a new one, to write given the log's length.

        It is only a cache, so every way in which it fails raises `UnusableCheckpointError`.
        """
        if self._is_archive or self._backend.in_memory:
            raise UnusableCheckpointError
        reading = self._transaction(self._backend.begin_reading)
        try:
            with (
                nullcontext()
                if self._in_transaction
                else reading
                if writing is None
                else self.writing(writing)
            ):
                if (guards := self._backend.guards(self._cursor)) is None:
                    raise UnusableCheckpointError
                yield Pages(self._backend, self._cursor, guards)
        except (self._driver.Error, StorageError):
            raise UnusableCheckpointError from None

    @contextmanager
    def distrusting(self) -> Iterator[None]:
        """Report as damage whatever goes wrong with values that the checksums have yet to confirm."""
        try:
            yield
        except DamageError:
            raise
        except MISREADINGS:
            raise damaged(self.name, "it holds a value that cannot be read") from None

    def require_sound(self) -> None:
        """Refuse damage that no checksum covers, and that a later write could spread to the log."""
        with self._transaction(self._backend.begin_reading), self.distrusting():
            if not self._backend.is_sound(self._cursor):
                raise damaged(self.name, "its pages do not fit together")

    def document(self) -> str:
        """Return the settings, which only the seal can confirm."""
        rows = self._fetch(self._select_document)
        if len(rows) != 1 or not isinstance(rows[0][0], str):
            raise damaged(self.name, "its settings are missing")
        return str(rows[0][0])

    def seal(self) -> Seal:
        """Return the length and the checksums that the latest writer left."""
        if (seal := self._computed_seal) is not None:
            while rows := self._fetch(
                self._select_entries, seal.position + 1, seal.position + ENTRIES_AT_ONCE
            ):
                with self.distrusting():
                    self._computed_seal = seal = seal.extended(Entries.of_rows(rows))
            return seal
        rows = self._fetch(self._select_seal)
        if len(rows) != 1:
            raise damaged(self.name, "its checksums are missing")
        position, checksums, last_position = rows[0]
        if position != (last_position or 0):
            raise damaged(self.name, "entries are missing from the end of its log, or were added to it")
        return Seal(position, checksums)

    def read(self, known: Seal, goal: Seal) -> Iterator[Entries]:
        """Yield the entries between two seals in pieces, and raise at the end unless they add up."""
        reached = known
        while reached.position < goal.position:
            last = min(reached.position + ENTRIES_AT_ONCE, goal.position)
            rows = self._fetch(self._select_entries, reached.position + 1, last)
            if len(rows) != last - reached.position:
                raise damaged(self.name, "entries of its log are missing")
            entries = Entries.of_rows(rows)
            with self.distrusting():
                reached = reached.extended(entries)
            if last == goal.position and reached != goal:
                break
            yield entries
        if reached != goal and known.position:
            raise DamageError(
                f"{self.name} has been replaced, restored or damaged since it was opened. Open it again."
            )
        if reached != goal:
            raise damaged(self.name, "its settings or its log differ from their checksums")

    def amendments(self, after: int, last: int) -> Entries:
        """Return the amendments in a stretch of the log, which only `read` can confirm."""
        return Entries.of_rows(self._fetch(self._select_amendments, after + 1, last))

    def append(
        self, known: Seal, kind: EntryKind, fields: Mapping[str, Sequence[Any]]
    ) -> tuple[Entries, Seal]:
        """Add entries of one kind, inside `writing`, and return them with the new seal."""
        stamp = Stamp(known.position + 1, int(kind), time.time())
        size = len(next(iter(fields.values())))
        nulls = [None] * size
        entries = Entries(
            range(stamp.position, stamp.position + size),
            [stamp.kind] * size,
            [stamp.written] * size,
            *(fields.get(name, nulls) for name in Entries._fields[len(stamp) :]),
        )
        seal = known.extended(entries)
        self._cursor.execute(self._update_seal, seal)
        self._backend.insert_many(self._cursor, stamp, fields)
        return entries, seal

    def disconnect(self) -> None:
        """Close the connection; the next use opens another. A database in memory stays connected."""
        with self._guard:
            if not self._backend.in_memory:
                self._cursor = None
                self._close()

    def _connect(self) -> None:
        with self._backend.guarded(connecting=True), self.distrusting():
            self._connection: Connection = self._backend.engine.connect()
            self._close = weakref.finalize(self, self._connection.invalidate)
            self._cursor = self._backend.open_cursor(self._connection.connection.driver_connection)

    def _build(self, document: str) -> None:
        from sojourn.storage.database.migrate import migrate

        def require_vacant() -> None:
            tables = inspect(self._connection).get_table_names()
            if VERSION_TABLE in tables:
                raise InputError(
                    f"{self.name} already holds an experiment. Open it, or choose another place."
                )
            self._backend.require_vacant(tables)

        with self._transaction(self._backend.begin_reading):
            require_vacant()
        with self._backend.guarded():
            self._backend.claim(self._cursor)
        with self._transaction(self._backend.begin_migrating):
            require_vacant()  # another process may have come first
            migrate(self._connection)
            self._connection.execute(schema.settings.insert().values(id=1, document=document))
            self._connection.execute(
                schema.seal.insert().values(id=1, **Seal.of_settings(document)._asdict())
            )

    def _upgrade(self) -> None:
        with self._transaction(self._backend.begin_reading):
            with self.distrusting():
                tables = set(inspect(self._connection).get_table_names())
            if not {VERSION_TABLE, schema.settings.name, log.name} <= tables:
                raise InputError(f"{self.name} holds no experiment. Check its name, or create one first.")
            revision = self._connection.scalar(
                select(column("version_num")).select_from(table(VERSION_TABLE))
            )
            is_archive = revision in ("0001", "0002", "0003") and not self._backend.may_upgrade(self._cursor)
        if is_archive:  # its settings and its log are laid out as today's
            self._is_archive = True
            self._computed_seal = Seal.of_settings(self.document()) if revision == "0001" else None
            return
        if not (isinstance(revision, str) and re.fullmatch(r"(?!0000)[0-9]{4}", revision)):
            raise damaged(self.name, "its version cannot be read")
        if revision > REVISION:
            raise InputError(
                f"{self.name} has schema {revision}, and this sojourn knows only up to {REVISION}. "
                "A newer version wrote it: upgrade sojourn."
            )
        with self._backend.guarded():
            self._backend.claim(self._cursor)
        if revision < REVISION:
            from sojourn.storage.database.migrate import migrate

            with self._transaction(self._backend.begin_migrating), self.distrusting():
                migrate(self._connection)

    def _fetch(self, statement: str, *parameters: int) -> list[tuple[Any, ...]]:
        """Run a query. Outside `writing` it is a transaction by itself, so a long read holds nobody up."""
        if self._in_transaction:
            rows: list[tuple[Any, ...]] = self._cursor.execute(statement, parameters).fetchall()
            return rows
        with self._transaction(self._backend.begin_reading), self.distrusting():
            return self._fetch(statement, *parameters)

    @contextmanager
    def _transaction(self, begin: Callable[[Any], None]) -> Iterator[None]:
        cursor = self._cursor
        with self._backend.guarded():
            try:
                begin(cursor)
                self._in_transaction = True
                yield
                cursor.execute("COMMIT")
            except BaseException:
                with suppress(self._driver.Error):  # a full disk or a lost server has rolled back already
                    cursor.execute("ROLLBACK")
                raise
            finally:
                self._in_transaction = False


_STORES: weakref.WeakSet[Store] = weakref.WeakSet()
_FORKING: list[Store] = []


def _before_fork() -> None:
    # A child that inherits a connection shares its socket, or believes that it holds SQLite's file locks.
    for store in sorted(_STORES, key=id):
        store._guard.acquire()
        _FORKING.append(store)
        store.disconnect()


def _after_fork() -> None:
    while _FORKING:
        _FORKING.pop()._guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
