"""An experiment in a SQLite file, kept clear of what sqlite.org/howtocorrupt.html warns against.

- It uses a rollback journal, so that between transactions the file alone is the whole database and no lock is
  held. A write-ahead log would keep acknowledged entries beside the file, under a lock that must never drop.
- SQLite's locks drop when any thread of the process closes any descriptor of the file, as a copy does. So
  each transaction also holds a lock on a file of its own.
- SQLite goes on using a file that has lost its name. So the name is checked before and after each one.
"""

import os
import sqlite3
import stat
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import NullPool, create_engine

from sojourn.errors import InputError
from sojourn.storage.atomic import PRIVATE_MODE, closed_to_others, is_beside_a_database
from sojourn.storage.database.backend import WAIT_SECONDS, Backend, DamageError, Stamp, StorageError
from sojourn.storage.database.schema import checkpoint, log

PAGE_BYTES = 4096
#: Binding values is what costs, so one statement takes many rows; these stay under the limit of 999 values.
_ROWS_IN_STATEMENT = 80
_POLL_SECONDS = 0.001
#: Cached pages are stale if another file was copied over this one.
_FORGET_PAGES = "PRAGMA shrink_memory"
#: Where a file's header says that it uses a write-ahead log, as those of schema 0001 did, and how.
_WAL_OFFSET, _WAL_MARK = 18, b"\2\2"
#: Failures of the surroundings. Our statements are fixed, so any other means that the file is wrong.
_PASSING = tuple(
    f"SQLITE_{name}" for name in ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "READONLY", "PERM", "NOMEM")
)


class Sqlite(Backend):
    """A database in memory, and what one in a file shares with it."""

    in_memory = True
    parameter_mark = "?"

    def __init__(self, name: str = ":memory:", uri: str = ":memory:") -> None:
        self.name = name
        self.engine = create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(uri, timeout=WAIT_SECONDS, check_same_thread=False, uri=True),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
        )

    def open_cursor(self, connection: Any) -> Any:
        """Return a cursor."""
        return connection.cursor()

    def is_sound(self, cursor: Any) -> bool:
        """Check every page. In a copy made while a checkpoint was written, one may be free and in use."""
        return bool(cursor.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)])

    def guards(self, cursor: Any) -> str | None:
        """Return the count of changes to the tables and the triggers."""
        query = "SELECT schema_version FROM pragma_schema_version, sqlite_master WHERE name = ?"
        return next((str(count) for (count,) in cursor.execute(query, [checkpoint.name]).fetchall()), None)

    def require_vacant(self, tables: Sequence[str]) -> None:
        """Refuse a file that is somebody else's."""
        if tables:
            raise InputError(f"{self.name} is a database of something else. Choose a new file.")

    def begin_reading(self, cursor: Any) -> None:
        """Begin without a lock."""
        cursor.execute(_FORGET_PAGES)
        cursor.execute("BEGIN")

    def begin_writing(self, cursor: Any, size: int) -> None:
        """Take the writer's lock at once, so that nothing changes between reading and writing."""
        cursor.execute(_FORGET_PAGES)
        cursor.execute("BEGIN IMMEDIATE")

    def begin_migrating(self, cursor: Any) -> None:
        """Begin as for writing."""
        self.begin_writing(cursor, 0)

    def insert_many(self, cursor: Any, stamp: Stamp, columns: Mapping[str, Sequence[Any]]) -> None:
        """Insert rows, many to a statement and the remainder one by one."""
        names, width = tuple(columns), len(columns)
        n_rows = len(columns[names[0]])
        values: list[Any] = [None] * (width * n_rows)
        for offset, column in enumerate(columns.values()):
            values[offset::width] = column

        def parameters(row: int, size: int) -> list[Any]:
            shared = [stamp.position + row, stamp.kind, stamp.written]
            return shared + values[row * width : (row + size) * width]

        whole = n_rows - n_rows % _ROWS_IN_STATEMENT
        for size, start, stop in ((_ROWS_IN_STATEMENT, 0, whole), (1, whole, n_rows)):
            if start < stop:
                rows = range(start, stop, size)
                cursor.executemany(_insert(names, size), (parameters(row, size) for row in rows))

    def explain(self, error: Exception) -> Exception:
        """Tell a bad file, whose contents the driver's message may quote, from a passing failure."""
        if (getattr(error, "sqlite_errorname", None) or "").startswith(_PASSING):
            return StorageError(f"Cannot use {self.name}: {error}.")
        return self._unreadable()

    def _unreadable(self) -> DamageError:
        return DamageError(
            f"{self.name} is not an experiment's database, or it is truncated, damaged or an incomplete "
            "copy. Check the path, or restore a backup."
        )


class SqliteFile(Sqlite):
    """A database in a file."""

    in_memory = False

    def __init__(self, path: str, *, create: bool) -> None:
        self._file = file = Path(path).expanduser().resolve()
        if (file.exists() and not file.is_file()) or is_beside_a_database(file):
            raise InputError(f"{path!r} is not an ordinary file, so it cannot hold an experiment.")
        if not file.exists():
            if not create:
                raise InputError(f"There is no experiment at {path}. Check the path, or create one first.")
            if not file.parent.is_dir():
                raise InputError(f"Cannot create {path}: the folder {file.parent} does not exist.")
            file.touch(PRIVATE_MODE)
        self._writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
        self._options = "mode=rw" if self._writable else _read_only_options(file)
        super().__init__(path, f"{file.as_uri()}?{self._options}")
        self._connected = file.stat()

    @contextmanager
    def guarded(self, *, connecting: bool = False) -> Iterator[None]:
        """Exclude other processes, and make sure that the file in use is the one under its name."""
        found = self._stat()
        if connecting:
            self._connected = found
        with _locked(Path(f"{self._file}-lock"), found):
            self._require_same_file()
            yield
            self._require_same_file()

    def open_cursor(self, connection: Any) -> Any:
        """Make each commit wait for the disk, including the removal of the journal that completes it."""
        cursor = connection.cursor()
        if "vfs=" in self._options:  # keeps the index of the write-ahead log in memory
            cursor.execute("PRAGMA locking_mode = EXCLUSIVE")
        cursor.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        cursor.execute("PRAGMA synchronous = EXTRA")
        cursor.execute("PRAGMA fullfsync = ON")
        cursor.execute("PRAGMA cell_size_check = ON")
        # SQLite notices missing pages, but pads a partial last one with zeros. A write-ahead log left by a
        # crash may yet complete it.
        if self._stat().st_size % PAGE_BYTES and not Path(f"{self._file}-wal").exists():
            raise self._unreadable()
        return cursor

    def may_upgrade(self, cursor: Any) -> bool:
        """Say whether both the file and a journal beside it can be written."""
        return self._writable

    def claim(self, cursor: Any) -> None:
        """Take in any write-ahead log, and close the file to other users. A group that may write stays."""
        mode = stat.S_IMODE(self._stat().st_mode)
        if mode & stat.S_IRWXO:
            with suppress(OSError):  # only its owner can, and only on a disk that has permissions
                self._file.chmod(closed_to_others(mode))
        try:
            cursor.execute("PRAGMA journal_mode = DELETE").fetchall()
        except sqlite3.OperationalError as error:
            raise StorageError(
                f"Cannot upgrade {self.name}: {error}. Stop any other program that has it open, or open a "
                "copy that you may write to."
            ) from None

    def _stat(self) -> os.stat_result:
        try:
            return self._file.stat()
        except FileNotFoundError:
            raise DamageError(
                f"{self.name} has been moved or deleted since it was opened. Put it back, or open it again "
                "where it now is."
            ) from None

    def _require_same_file(self) -> None:
        if not os.path.samestat(self._stat(), self._connected):
            raise DamageError(
                f"{self.name} has been replaced or restored since it was opened. Open it again."
            )


def _read_only_options(file: Path) -> str:
    """Say how to read a file without making the `-wal` and `-shm` files that SQLite may want beside it."""
    with file.open("rb") as contents:
        uses_wal = contents.read(_WAL_OFFSET + len(_WAL_MARK))[_WAL_OFFSET:] == _WAL_MARK
    if not uses_wal or Path(f"{file}-shm").exists():
        return "mode=ro"
    # Without a `-shm` file nobody has it open. An immutable database would ignore its write-ahead log.
    return "mode=ro&vfs=unix-none" if Path(f"{file}-wal").exists() else "immutable=1"


@contextmanager
def _locked(path: Path, database: os.stat_result) -> Iterator[None]:
    """Hold a lock that belongs to its descriptor, on an empty file that exists only meanwhile."""
    # Windows' own locks are of that kind, and nobody can write a database in a folder that is read-only.
    if sys.platform == "win32" or not os.access(path.parent, os.W_OK):
        yield
        return
    deadline = time.monotonic() + WAIT_SECONDS
    try:
        while (descriptor := _try_lock(path, database)) is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    except OSError as error:
        raise StorageError(f"Cannot lock {path}: {error.strerror}.") from None
    if descriptor is None:
        raise StorageError(f"Another process has held {path} for {WAIT_SECONDS} s. Let it end, or stop it.")
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        os.close(descriptor)


def _try_lock(path: Path, database: os.stat_result) -> int | None:
    import fcntl

    with ExitStack() as closing, suppress(BlockingIOError, FileNotFoundError, PermissionError):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, PRIVATE_MODE)
        closing.callback(os.close, descriptor)
        with suppress(OSError):  # if we are killed, whoever may use the database must be able to open it
            os.fchmod(descriptor, stat.S_IMODE(database.st_mode) | PRIVATE_MODE)
            os.fchown(descriptor, database.st_uid if os.geteuid() == 0 else -1, database.st_gid)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), path.stat()):  # its last holder may have removed it
            closing.pop_all()
            return descriptor
    return None


@cache
def _insert(names: tuple[str, ...], n_rows: int) -> str:
    """Return a statement that takes the stamp once and then the rows."""
    rows = ", ".join(f"({row}{', ?' * len(names)})" for row in range(n_rows))
    fields = "".join(f", column{place + 2}" for place in range(len(names)))
    return (
        f"INSERT INTO {log.name} ({', '.join(Stamp._fields + names)}) "
        f"SELECT ? + column1, ?, ?{fields} FROM (VALUES {rows})"
    )
