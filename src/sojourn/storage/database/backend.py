"""What a place for a database must offer, and the two ways in which it can fail."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import Engine

from sojourn.errors import InputError

#: How long a writer waits for another.
WAIT_SECONDS = 60


class StorageError(OSError):
    """The database could not be reached or written. Nothing was acknowledged; repeat the call."""


class DamageError(InputError):
    """The database is not what was written, or not the one that was opened. Repeating will not help."""


def damaged(name: str, cause: str) -> DamageError:
    """Return the error for a database whose contents cannot be trusted."""
    return DamageError(
        f"{name} is damaged: {cause}. It was altered, truncated or copied during a write. Restore a backup."
    )


class Stamp(NamedTuple):
    """The first position of some new entries, and what they all share."""

    position: int
    kind: int
    written: float


class Backend:
    """What differs between SQLite and PostgreSQL: how to connect, to lock and to insert in bulk.

    Attributes
    ----------
    name : str
        The place as messages show it, without any password.
    engine : Engine
        Its connections commit each statement unless a transaction is begun by hand.
    in_memory : bool
        Whether closing the connection loses the data.
    parameter_mark : str
        What stands for a value in a statement.
    """

    name: str
    engine: Engine
    in_memory = False
    parameter_mark: str

    @contextmanager
    def guarded(self, *, connecting: bool = False) -> Iterator[None]:
        """Surround a transaction, or the making of a connection."""
        yield

    def open_cursor(self, connection: Any) -> Any:
        """Set up the driver's new connection, and return the cursor to use."""
        raise NotImplementedError

    def blob_cursor(self, cursor: Any) -> Any:
        """Return the cursor that reads large values soonest."""
        return cursor

    def guards(self, cursor: Any) -> str | None:
        """Return what changes with the log's triggers; None if there is no table of checkpoints to read."""
        raise NotImplementedError

    def is_sound(self, cursor: Any) -> bool:
        """Say, within a transaction, whether the structure that holds the tables is whole."""
        return True

    def may_upgrade(self, cursor: Any) -> bool:
        """Say, within a transaction, whether this user can change the tables."""
        raise NotImplementedError

    def claim(self, cursor: Any) -> None:
        """Set up a database that is known to be an experiment's, outside any transaction."""

    def require_vacant(self, tables: Sequence[str]) -> None:
        """Refuse to start an experiment beside these tables, if the place cannot be shared."""

    def begin_reading(self, cursor: Any) -> None:
        """Begin a transaction that only reads."""
        raise NotImplementedError

    def begin_writing(self, cursor: Any, size: int) -> None:
        """Begin a transaction that excludes other writers, for work on so many entries."""
        raise NotImplementedError

    def begin_migrating(self, cursor: Any) -> None:
        """Do the same where the tables may not exist yet."""
        raise NotImplementedError

    def insert_many(self, cursor: Any, stamp: Stamp, columns: Mapping[str, Sequence[Any]]) -> None:
        """Add rows to the log at consecutive positions."""
        raise NotImplementedError

    def explain(self, error: Exception) -> Exception:
        """Turn the driver's error into one for the user."""
        raise NotImplementedError
