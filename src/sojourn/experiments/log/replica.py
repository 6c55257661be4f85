"""Keeping the state in memory level with a log that other processes also write."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from sojourn.experiments.log.checkpoint import Checkpoint
from sojourn.experiments.log.state import ExperimentState
from sojourn.experiments.settings import Settings
from sojourn.storage.database.backend import DamageError
from sojourn.storage.database.checksums import Seal
from sojourn.storage.database.pages import UnusableCheckpointError
from sojourn.storage.database.schema import AMENDMENTS, Entries, EntryKind
from sojourn.storage.database.store import MISREADINGS, Store

Result = TypeVar("Result")
#: A checkpoint is saved after so many entries, which take a few hundredths of a second to read.
CHECKPOINT_EVERY = 4000
#: In a log of this length, a new fit or measure of the delays takes long enough to be saved at once.
LONG_LOG = 100_000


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
        self._checkpoint = Checkpoint(store, self._empty)
        self._trusts_checkpoint = True
        self._fits_saved = self._fits()
        store.run(partial(self._checkpointing, self._catch_up), starting=True)

    def look(self, work: Callable[[ExperimentState], Result]) -> Result:
        """Call `work` on the state of everything committed so far."""
        return self.store.run(partial(self._checkpointing, lambda: work(self._catch_up())))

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

        return self.store.run(partial(self._checkpointing, transaction))

    def unsettle(self) -> None:
        """Say, within `change`, that the state is about to get ahead of what is committed."""
        self._sound = False

    def append(self, kind: EntryKind, **fields: Sequence[Any]) -> None:
        """Add entries of one kind, within `change`. After an amendment, `state` is a new object."""
        self.unsettle()
        entries, self._applied = self.store.append(self._applied, kind, fields)
        if kind in AMENDMENTS:
            self._rebuild(lambda: self._applied)
        else:
            self.state.apply(entries)

    def reopen(self, *, from_log: bool = False) -> ExperimentState:
        """Make the state anew as an opening would, or else from the log alone, within `look`."""
        self._sound, self._trusts_checkpoint = False, self._trusts_checkpoint and not from_log
        return self._catch_up()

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

    def _checkpointing(self, work: Callable[[], Result]) -> Result:
        """Call `work`, once more on the log alone if a page fails it, and save a checkpoint if one is due."""
        try:
            result = work()
        except UnusableCheckpointError:
            self._sound = self._trusts_checkpoint = False
            result = work()
        position = self._committed.position
        has_new_fit = position >= LONG_LOG and self._fits() != self._fits_saved
        if has_new_fit or position - self._checkpoint.position >= CHECKPOINT_EVERY:
            self._fits_saved = self._fits()
            with suppress(UnusableCheckpointError):
                self._checkpoint.save(self.state, self._committed)
                self._trusts_checkpoint = True
        return result

    def _fits(self) -> tuple[object, ...]:
        return self.state.live.fit_kept, self.state.delays.n_late_used, len(self.state.arms)

    def _catch_up(self) -> ExperimentState:
        goal = self.store.seal()
        if self._sound and goal == self._committed:
            return self.state
        is_opening = not self._committed.position
        if is_opening or not self._sound or self.store.amendments(self._committed.position, goal.position)[0]:
            self.unsettle()
            goal = self._rebuild(self.store.seal)
            if not is_opening:  # is it still the log that was opened?
                deque(self.store.read(self._committed, goal), maxlen=0)
        else:
            self._take_in(self._committed, goal)
        self._committed, self._applied, self._sound = goal, goal, True
        return self.state

    def _rebuild(self, seal: Callable[[], Seal]) -> Seal:
        """Make the state anew, from the checkpoint if that serves. Return the seal that it has reached."""
        if self._trusts_checkpoint:
            with suppress(UnusableCheckpointError, DamageError):  # the log alone will show any damage
                self.state = ExperimentState(self._settings, Entries.of_rows([]))
                saved = self._checkpoint.load(self.state)
                goal = seal()  # only now, since another process may just have saved a later checkpoint
                amendments = self.store.amendments(saved.position, goal.position)
                # Withdrawing people who came after the checkpoint changes nothing that it holds.
                if all(
                    person is not None and person not in self.state.people for person in amendments.person
                ):
                    self._fits_saved = self._fits()
                    self.state.expect_withdrawals(amendments)
                    self._take_in(saved, goal)
                    return goal
        goal = seal()
        self.state, self._checkpoint.position = self._blank_state(goal.position), 0
        self._take_in(self._empty, goal)
        return goal

    def _blank_state(self, position: int) -> ExperimentState:
        with self.store.distrusting():
            return ExperimentState(self._settings, self.store.amendments(0, position))

    def _take_in(self, known: Seal, goal: Seal) -> None:
        for entries in self.store.read(known, goal):
            self.unsettle()
            with self.store.distrusting():
                self.state.read(entries)
