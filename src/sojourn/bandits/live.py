"""A policy's view of a running experiment, held in memory.

Its answers depend only on the records, never on the order in which they came or on earlier questions: tables
hold whole numbers, and every fit starts from zero. So a reopened experiment continues as an unbroken one.
"""

from collections.abc import Sequence
from math import inf, nan

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.allocation import Allocation, decide, pick
from sojourn.bandits.estimators.arrays import People, censor_at, lean_kernel
from sojourn.bandits.estimators.tracker import BINNED, MERGE, Tracker, refit, revise
from sojourn.bandits.policies.base import Policy
from sojourn.bandits.rule import COMMIT, Rule
from sojourn.errors import InputError
from sojourn.kernels import kernel_array

#: Beyond this many people the risk sets are binned, which bounds the cost of an assignment.
MOST_EXACT = 5_000
TOLERANCE = 1e-10


class LiveState:
    """The assignments and outcomes of an experiment, ready to decide the next assignment.

    Arms are codes from 0, people are positions in order of assignment, and times are moments on one calendar.
    It is not safe for use by two threads at once.

    Parameters
    ----------
    policy : Policy
    n_arms : int
    better : {"longer", "shorter"}

    Attributes
    ----------
    active : ndarray of shape (n_arms,)
        Whether each arm is open.
    assigned : ndarray of shape (n_arms,)
    """

    def __init__(self, policy: Policy, n_arms: int, better: Better) -> None:
        policy.check(n_arms)
        self.policy, self.better = policy, better
        self.assigned: Ints = np.zeros(n_arms, np.int64)
        self._max_age: float | None = policy.max_age
        self._size = 0
        self._people = People.empty(0)
        self._ends: Floats = np.zeros(0)
        self._events: Bools = np.zeros(0, bool)
        self._open_arms(np.ones(n_arms, bool))
        self._reserve(1024)

    def __len__(self) -> int:
        return self._size

    @property
    def n_arms(self) -> int:
        """The number of arms, retired ones included."""
        return len(self.active)

    @property
    def arms(self) -> Ints:
        """Each person's arm."""
        return self._people.arm[: self._size]

    @property
    def entries(self) -> Floats:
        """When each person entered."""
        return self._people.entry[: self._size]

    @property
    def ends(self) -> Floats:
        """When each person's follow-up ended; infinite if it has not."""
        return self._ends[: self._size]

    @property
    def events(self) -> Bools:
        """Whether each person's follow-up ended in the event."""
        return self._events[: self._size]

    def add_arm(self) -> int:
        """Open a new arm and return its code."""
        self.policy.check(self.n_arms + 1)
        self.assigned = np.append(self.assigned, 0)
        self._open_arms(np.append(self.active, True))
        self._start_tracker()
        return self.n_arms - 1

    def set_active(self, arm: int, active: bool) -> None:
        """Retire an arm or open it again. A retired arm's people still inform the model."""
        if active and not self.active[arm] and self._rule.choice == COMMIT:
            raise InputError("Under explore-then-commit, closing an arm commits to the other for good.")
        changed = self.active.copy()
        changed[arm] = active
        if not changed.any():
            raise InputError("The last open arm cannot be retired: close the experiment instead.")
        self._open_arms(changed)

    def describe(self, rows: Sequence[Sequence[float | str | None]], *, lasting: bool = True) -> None:
        """Give the covariates of the next people, which a blind policy ignores."""

    def extend(self, arms: ArrayLike, entries: ArrayLike, complete_to: ArrayLike = nan) -> None:
        """Append assignments that were already made, in their order."""
        codes = np.asarray(arms, np.int64).reshape(-1)
        if ((codes < 0) | (codes >= self.n_arms)).any():
            raise InputError(f"Arms must be codes from 0 to {self.n_arms - 1}.")
        new = self._stage(entries, len(codes))
        self._people.arm[new] = codes
        self.assigned += np.bincount(codes, minlength=self.n_arms)
        self._size = new.stop

    def record(
        self, people: ArrayLike, ends: ArrayLike, events: ArrayLike, after: Sequence[int] | None = None
    ) -> None:
        """Record outcomes in any order, replacing earlier ones. An infinite end withdraws an outcome."""
        who = kernel_array(people, np.int64).reshape(-1)
        if ((who < 0) | (who >= self._size)).any():
            raise InputError("An outcome can be recorded only for someone who has been assigned.")
        moments, happened = np.full(len(who), ends, float), np.full(len(who), events, bool)
        durations = moments - self._people.entry[who]
        if not (durations >= 0).all():
            raise InputError("An outcome cannot be undated or dated before the person's entry.")
        self._ends[who], self._events[who] = moments, happened
        durations, happened = censor_at(durations, happened, self._max_age)
        revise(self._tracker, self._rule, self._people, who, durations, happened)

    def probabilities(self, at: float, complete_to: float, previous: ArrayLike | None = None) -> Floats:
        """Return each arm's probability for someone arriving now, as `assign` would, and append nothing."""
        arms, probabilities = self.assign(0.0, at, complete_to, previous)
        self._size -= 1
        self.assigned[arms[0]] -= 1
        return kernel_array(probabilities[0])

    def assign(
        self, uniforms: ArrayLike, at: ArrayLike, complete_to: ArrayLike, previous: ArrayLike | None = None
    ) -> tuple[Ints, Floats]:
        """Assign and append people, exactly as if they came one at a time.

        Parameters
        ----------
        uniforms : array of shape (n_people,)
            A draw from [0, 1) for each person.
        at, complete_to : float or array of shape (n_people,)
            When they enter, and up to when outcomes are complete. Nothing later than either is used.
        previous : array of shape (n_arms,), optional
            The probabilities of the latest assignment, from which explore-then-commit knows that it has
            committed.

        Returns
        -------
        arms : ndarray of shape (n_people,)
        probabilities : ndarray of shape (n_people, n_arms)
        """
        draws = kernel_array(uniforms).reshape(-1)
        new = self._stage(at, len(draws))
        people, allocation = self._people, self._allocation
        known = np.minimum(people.entry[new], complete_to)
        # Those who enter at the very moment have no follow-up, so a batch cannot inform itself.
        seen = people.entry[: new.stop].searchsorted(known)
        if np.isnan(known).any():
            raise InputError("complete_to must be a moment, not NaN.")
        last = np.asarray(() if previous is None else previous, float)
        allocation.probabilities[:] = last if last.shape == (self.n_arms,) and last.sum() > 0 else 0
        probabilities = np.empty((len(draws), self.n_arms))
        done = 0
        while done < len(draws):
            method = BINNED if seen[done] > MOST_EXACT else MERGE
            if method != self._method:
                self._start_tracker(method)
            done += _assign(
                self._tracker,
                self._rule,
                people,
                allocation,
                new.start + done,
                seen[done:],
                known[done:],
                draws[done:],
                probabilities[done:],
            )
        self._size = new.stop
        return people.arm[new].astype(np.int64), probabilities

    def _open_arms(self, active: Bools) -> None:
        self._rule = self.policy.to_rule(active, self.better)
        self.active = active
        self._allocation = Allocation.start(self._rule, active, self.assigned)

    def _start_tracker(self, method: int = MERGE) -> None:
        capacity = len(self._ends) if method == BINNED else MOST_EXACT
        self._method, self._tracker = method, Tracker.empty(method, capacity, self.n_arms, self._rule.periods)

    def _reserve(self, capacity: int) -> None:
        people, ends, events = People.empty(capacity), np.full(capacity, inf), np.zeros(capacity, bool)
        people.duration[:] = self._max_age or inf
        for new, old in zip((*people, ends, events), (*self._people, self._ends, self._events), strict=True):
            new[: self._size] = old[: self._size]
        self._people, self._ends, self._events = people, ends, events
        self._start_tracker()

    def _stage(self, entries: ArrayLike, count: int) -> slice:
        """Write the entry times of new people, who do not count until the size is raised."""
        new = slice(self._size, self._size + count)
        if new.stop > len(self._ends):
            self._reserve(2 * new.stop)
        self._people.entry[new] = entries
        if not _in_order(self._people.entry[max(0, new.start - 1) : new.stop]):
            raise InputError("Entry times must be finite, and none may come before the one that precedes it.")
        return new


@lean_kernel
def _in_order(entries: Floats) -> bool:
    latest = -inf
    for position in range(len(entries)):
        if not (latest <= entries[position] and abs(entries[position]) < inf):
            return False
        latest = entries[position]
    return True


@lean_kernel
def _assign(
    tracker: Tracker,
    rule: Rule,
    people: People,
    allocation: Allocation,
    arrivals: int,
    seen: Ints,
    known: Floats,
    uniforms: Floats,
    probabilities: Floats,
) -> int:
    """Assign people until the other kind of table is called for, and return how many."""
    for new in range(len(uniforms)):
        if (seen[new] > MOST_EXACT) != (seen[0] > MOST_EXACT):
            return new
        refitted = new == 0 or known[new] != known[new - 1]
        if refitted:
            tracker.posterior.mean.fill(0.0)
            refit(tracker, rule, people, seen[new], known[new], TOLERANCE)
        decide(rule, tracker.posterior, allocation, arrivals + new, refitted)
        arm = people.arm[arrivals + new] = pick(allocation.probabilities, uniforms[new])
        allocation.assigned[arm] += 1
        for arm in range(len(allocation.assigned)):
            probabilities[new, arm] = allocation.probabilities[arm]
    return len(uniforms)
