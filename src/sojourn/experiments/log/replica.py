"""Keeping the state in memory level with a log that other processes also write."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.settings import Settings
from sojourn.storage.database.checksums import Seal
from sojourn.storage.database.schema import AMENDMENTS, Entries, EntryKind
from sojourn.storage.database.store import MISREADINGS, Store

Result = TypeVar("Result")


class Replica:
    """A store, and the state that the entries read from it add up to."""

    def __init__(self, store: Store) -> None:
        self.store = store
        #: As they were at creation. The state's own change when a goal is set.
        self._settings = store.run(self._read_settings, starting=True)
        self.state = ExperimentState(self._settings, Entries.of_rows([]))
        #: Of the entries known to be committed, and of those in the state, which within `change` are more.
        self._committed = self._applied = self._empty
        #: False while the state may hold something uncommitted or half applied. If a failure leaves it so,
        #: the state is rebuilt from the log before its next use.
        self._sound = True
        store.run(self._catch_up, starting=True)

    def look(self, work: Callable[[ExperimentState], Result]) -> Result:
        """Call `work` on the state of everything committed so far."""
        return self.store.run(lambda: work(self._catch_up()))

    def change(self, work: Callable[[ExperimentState], Result], size: int = 1) -> Result:
        """Do the same while no other writer can act, and commit all that `work` appends or none of it.

        `size` is the number of people in the request.
        """

        def transaction() -> Result:
            if not self._sound:
                self._catch_up()  # a long read should not hold up other writers
            with self.store.writing(self._committed.position + size):
                result = work(self._catch_up())
            self._committed, self._sound = self._applied, True
            return result

        return self.store.run(transaction)

    def unsettle(self) -> None:
        """Say, within `change`, that the state is about to get ahead of what is committed."""
        self._sound = False

    def append(self, kind: EntryKind, **fields: Sequence[Any]) -> None:
        """Add entries of one kind, within `change`. After an amendment, `state` is a new object."""
        self.unsettle()
        entries, self._applied = self.store.append(self._applied, kind, fields)
        if kind in AMENDMENTS:
            self.state = self.state_at(self._applied.position)
        else:
            self.state.apply(entries)

    def state_at(self, position: int) -> ExperimentState:
        """Return a new state of the log up to a position, within `look` or `change`."""
        state = self._blank_state(position)
        for entries in self.store.read(self._empty, self._applied):
            n_wanted = position - entries.position[0] + 1
            if n_wanted <= 0:
                break
            state.read(entries.take(range(min(n_wanted, len(entries.position)))))
        return state

    def entries(self) -> Iterator[Entries]:
        """Read the whole log again, within `look`, and check it and the settings against their checksums."""
        return self.store.read(Seal.of_settings(self.store.document()), self._applied)

    def _read_settings(self) -> Settings:
        document = self.store.document()
        self._empty = Seal.of_settings(document)
        try:
            return Settings.from_json(document)
        except MISREADINGS:
            # Is it damage, which reading to the end reveals, or a policy that is not known?
            deque(self.store.read(self._empty, self.store.seal()), maxlen=0)
            raise

    def _catch_up(self) -> ExperimentState:
        goal = self.store.seal()
        if self._sound and goal == self._committed:
            return self.state
        if not self._sound or self.store.amendments(self._committed.position, goal.position).position:
            self.unsettle()
            self.state = self._blank_state(goal.position)
            self._take_in(self._empty, self._committed)
        self._take_in(self._committed, goal)
        self._committed, self._applied, self._sound = goal, goal, True
        return self.state

    def _blank_state(self, position: int) -> ExperimentState:
        with self.store.distrusting():
            return ExperimentState(self._settings, self.store.amendments(0, position))

    def _take_in(self, known: Seal, goal: Seal) -> None:
        for entries in self.store.read(known, goal):
            self.unsettle()
            with self.store.distrusting():
                self.state.read(entries)
