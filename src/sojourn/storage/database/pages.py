"""The table that holds a checkpoint, as numbered pages of named arrays."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sojourn.storage.database.backend import Backend
from sojourn.storage.database.schema import checkpoint


class UnusableCheckpointError(Exception):
    """The checkpoint cannot be read or written, or a page of it is not what was saved."""


class Page(NamedTuple):
    """A row of the table. `position` is the length of the log when it was written."""

    name: str
    number: int
    position: int
    checksum: int
    contents: Any


class Pages:
    """The table within one transaction, which `Store.pages` begins.

    Attributes
    ----------
    guards : str
        It changes when the triggers that guard the log do, as they must before anybody can edit it.
    """

    def __init__(self, backend: Backend, cursor: Any, guards: str) -> None:
        self._cursor, self._reader, self.guards = cursor, backend.blob_cursor(cursor), guards
        self._mark = backend.parameter_mark

    def listing(self) -> list[Page]:
        """Return every page, without its contents."""
        rows = self._cursor.execute(f"SELECT name, number, position, checksum, NULL FROM {checkpoint.name}")
        return list(map(Page._make, rows.fetchall()))

    def read(self, name: str, numbers: range) -> Iterable[Page]:
        """Return those of some pages that exist, in order."""
        statement = self._marked(
            f"SELECT * FROM {checkpoint.name} WHERE name = ? AND number >= ? AND number < ? ORDER BY number"
        )
        return map(Page._make, self._reader.execute(statement, (name, numbers.start, numbers.stop)))

    def write(self, outdated: Iterable[tuple[str, int]] | None, new: Iterable[Page]) -> None:
        """Delete some pages by name and number, or with None all of them, and add others."""
        if outdated is None:
            self._cursor.execute(f"DELETE FROM {checkpoint.name}")
        else:
            deletion = self._marked(f"DELETE FROM {checkpoint.name} WHERE name = ? AND number = ?")
            for key in outdated:
                self._cursor.execute(deletion, key)
        for page in new:
            self._cursor.execute(self._marked(f"INSERT INTO {checkpoint.name} VALUES (?, ?, ?, ?, ?)"), page)

    def _marked(self, statement: str) -> str:
        return statement.replace("?", self._mark)
