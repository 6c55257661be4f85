"""Keeping a state in memory level with a log that other processes also write."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from sojourn.errors import InputError
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.settings import Settings
from sojourn.storage.database.schema import EntryKind
from sojourn.storage.database.store import ASSIGNMENT_FIELDS, Store

Result = TypeVar("Result")
_ROWS_AT_ONCE = 20_000


class Replica:
    """A store and the state of what has been read from it.

    Attributes
    ----------
    sound : bool
        False while the state may hold something uncommitted or half applied. If a failure leaves it so, the
        state is rebuilt from the log before its next use.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.state = ExperimentState(Settings.from_json(store.document))
        self.sound = True

    def look(self, work: Callable[[ExperimentState], Result]) -> Result:
        """Call `work` on the state of everything committed so far."""
        return self.store.run(lambda: work(self._catch_up()))

    def change(self, work: Callable[[ExperimentState], Result]) -> Result:
        """Do the same while no other writer can act, and commit all that `work` appends or none of it."""

        def transaction() -> Result:
            if not self.sound:
                self._catch_up()  # a long read should not hold up other writers
            with self.store.writing():
                result = work(self._catch_up())
            self.sound = True
            return result

        return self.store.run(transaction)

    def append(self, kind: EntryKind, **entries: Sequence[Any]) -> None:
        """Add entries of one kind, within `change`."""
        self.sound = False
        self._apply(kind, entries, self.store.append(self.state.position, kind, entries))

    def try_assignment(self, values: tuple[Any, ...], open_arms: str | None, covariates: str | None) -> bool:
        """Commit one assignment without a lock or a read; False if behind the log, or on any failure."""
        written = self.store.try_assignment(self.state.position, values, open_arms, covariates)
        if written is None:
            return False
        entries: dict[str, Sequence[Any]] = dict(zip(ASSIGNMENT_FIELDS, zip(values), strict=True))
        entries["open_arms"], entries["covariates"] = (open_arms,), (covariates,)
        self.sound = False
        self._apply(EntryKind.ASSIGNMENT, entries, written)
        self.sound = True
        return True

    def rows(self, first: int, last: int) -> Iterator[list[tuple[Any, ...]]]:
        """Yield a stretch of the log in pieces, within `look` or `change`."""
        for start in range(first, last + 1, _ROWS_AT_ONCE):
            yield self.store.read(start, min(start + _ROWS_AT_ONCE - 1, last))

    def _apply(self, kind: EntryKind, entries: dict[str, Sequence[Any]], written: float) -> None:
        self.state.apply(kind, entries)
        self.state.position += len(next(iter(entries.values())))
        self.state.written = written

    def _catch_up(self) -> ExperimentState:
        if not self.sound:
            self.state = ExperimentState(self.state.settings)
        state, end = self.state, self.store.end()
        known = state.position
        if known and (end < known or self.store.read(known, known)[0][2] != state.written):
            self.store.disconnect()
            raise InputError(
                f"{self.store.name} has been replaced or restored since it was opened. Open it again."
            )
        self.sound = False
        for rows in self.rows(known + 1, end):
            state.read(rows)
        self.sound = True
        return state
