"""A policy's view of a running experiment, held in memory.

Its answers depend only on the records, never on the order in which they came or on earlier questions: risk
sets hold whole numbers, and every fit starts from zero. So a reopened experiment goes on as an unbroken one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import inf, nan, sqrt
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.allocation import COMMIT, IN_PYTHON, Allocation, apply_floors, decide, give_arm
from sojourn.bandits.arrays import UNIT, People, Posterior, censor_at, lean_kernel
from sojourn.bandits.estimators.tracker import BINNED, EXACT, GOAL, Estimator, Tracker, refit, revise
from sojourn.bandits.resumable import Resumable
from sojourn.errors import InputError
from sojourn.kernels import kernel_array

#: Starts a policy's allocation, given which arms are open and how many people each has had.
Allocator: TypeAlias = Callable[[Bools, Ints], Allocation]
#: Beyond this many people the risk sets are binned, which bounds the cost of an assignment.
MOST_EXACT = 5_000
TOLERANCE = 1e-10
#: The arrays start with room for so many people.
LEAST_ROOM = 1024
#: The working memory of so many sets of open arms is kept for the next person.
MOST_ALLOCATIONS = 64


class LiveState(Resumable, ABC):
    """The assignments and outcomes of an experiment, ready to decide the next. `Policy.start` makes one.

    Arms are codes from 0, people are positions in order of assignment, and times are moments on one calendar.
    It is not safe for use by two threads at once.

    Attributes
    ----------
    active : ndarray of shape (n_arms,)
        Whether each arm is open.
    assigned : ndarray of shape (n_arms,)
    """

    unsaved: ClassVar[tuple[str, ...]] = ("_allocator", "_allocation")

    def __init__(self, allocator: Allocator, n_arms: int) -> None:
        self.assigned: Ints = np.zeros(n_arms, np.int64)
        self._allocator, self._size = allocator, 0
        self._people = People.empty(0)
        self._ends: Floats = np.zeros(0)
        self._events: Bools = np.zeros(0, bool)
        self._open_arms(np.ones(n_arms, bool))
        self._reserve(LEAST_ROOM)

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

    @property
    def fit_kept(self) -> object:
        """What tells one costly fit from the next, if the policy keeps one for many people."""
        return None

    def saved(self) -> dict[str, Any]:
        """Return the attributes to save, without the room for more people."""
        people = [field[: self._size] for field in self._people]
        return super().saved() | {"_people": people, "_ends": self.ends, "_events": self.events}

    def resume(self, saved: dict[str, Any]) -> None:
        """Take over saved attributes."""
        super().resume(saved | {"_people": People(*saved["_people"])})
        self._open_arms(self.active)
        self._reserve(self._size + max(self._size // 16, LEAST_ROOM))

    def add_arm(self) -> int:
        """Open a new arm and return its code."""
        self.assigned = np.append(self.assigned, 0)
        self._open_arms(np.append(self.active, True))
        return self.n_arms - 1

    def set_active(self, arm: int, active: bool) -> None:
        """Retire an arm or open it again. A retired arm's people still inform the model."""
        if active and not self.active[arm] and self._allocation.rule.kind == COMMIT:
            raise InputError("Under explore-then-commit, closing an arm commits to the other for good.")
        changed = self.active.copy()
        changed[arm] = active
        if not changed.any():
            raise InputError("The last open arm cannot be retired: close the experiment instead.")
        self._open_arms(changed)

    def handed_to(self, successor: "LiveState") -> "LiveState":
        """Give these people and open arms to the empty state of a policy that sees no covariates."""
        successor.extend(self.arms, self.entries)
        ended = np.flatnonzero(self.ends < inf)
        successor.record(ended, self.ends[ended], self.events[ended])
        successor._open_arms(self.active)
        return successor

    def describe(self, rows: Sequence[Sequence[float | str | None]]) -> None:
        """Give the covariates of the next people, before they are assigned or appended.

        They are numbers, categories as text, and None where missing. A blind policy ignores them.
        """

    def extend(self, arms: ArrayLike, entries: ArrayLike, complete_to: ArrayLike = nan) -> None:
        """Append assignments in order, with how far outcomes were complete for those that were drawn."""
        codes = np.asarray(arms, np.int64).reshape(-1)
        if ((codes < 0) | (codes >= self.n_arms)).any():
            raise InputError(f"Arms must be codes from 0 to {self.n_arms - 1}.")
        new = self._stage(entries, len(codes))
        self._people.arm[new] = codes
        self.assigned += np.bincount(codes, minlength=self.n_arms)
        self._size = new.stop

    def record(
        self,
        people: ArrayLike,
        ends: ArrayLike,
        events: ArrayLike,
        after: Sequence[int] | None = None,
        competing: Bools | None = None,
        count: str = "any",
    ) -> None:
        """Record outcomes in any order, replacing earlier ones. An infinite end withdraws an outcome.

        Each was reported `after` so many assignments; by default, after all of them. The policy takes
        a `competing` event for the event if `count` is "any", and otherwise takes the person to
        wait for ever.
        """
        who = kernel_array(people, np.int64).reshape(-1)
        if ((who < 0) | (who >= self._size)).any():
            raise InputError("An outcome can be recorded only for someone who has been assigned.")
        moments, happened = np.full(len(who), ends, float), np.full(len(who), events, bool)
        if not (moments >= self._people.entry[who]).all():
            raise InputError("An outcome cannot be undated or dated before the person's entry.")
        self._ends[who], self._events[who] = moments, happened
        if competing is not None and count == "any":
            happened = happened | competing
        elif competing is not None:
            moments = np.where(competing, inf, moments)
        self._learn(who, moments, happened, after)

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
        known = np.minimum(self._people.entry[new], complete_to)
        if np.isnan(known).any():
            raise InputError("complete_to must be a moment, not NaN.")
        last = np.asarray(() if previous is None else previous, float)
        self._allocation.probabilities[:] = last if last.shape == (self.n_arms,) and last.sum() > 0 else 0
        probabilities = np.empty((len(draws), self.n_arms))
        self._draw(draws, known, probabilities)
        return self._people.arm[new].astype(np.int64), probabilities

    @abstractmethod
    def _learn(self, who: Ints, ends: Floats, events: Bools, after: Sequence[int] | None) -> None:
        """Take in outcomes that have been checked."""

    @abstractmethod
    def _draw(self, uniforms: Floats, known: Floats, probabilities: Floats) -> None:
        """Give arms to the people staged, append them, and fill in their probabilities."""

    def _open_arms(self, active: Bools) -> None:
        self.active, self._allocation = active, self._allocator(active, self.assigned)

    def _reserve(self, capacity: int) -> None:
        people, ends, events = People.empty(capacity), np.full(capacity, inf), np.zeros(capacity, bool)
        for new, old in zip((*people, ends, events), (*self._people, self._ends, self._events), strict=True):
            new[: self._size] = old[: self._size]
        self._people, self._ends, self._events = people, ends, events

    def _stage(self, entries: ArrayLike, count: int) -> slice:
        """Write the entry times of new people, who do not count until the size is raised."""
        new = slice(self._size, self._size + count)
        if new.stop > len(self._ends):
            self._reserve(2 * new.stop)
        self._people.entry[new] = entries
        if not _in_order(self._people.entry[max(0, new.start - 1) : new.stop]):
            raise InputError("Entry times must be finite, and none may come before the one that precedes it.")
        return new


class BlindState(LiveState):
    """The state of a policy that sees no covariates. It refits at every arrival."""

    unsaved = (
        *LiveState.unsaved,
        "_estimator",
        "_chances",
        "_proposed_from",
        "_method",
        "_tracker",
        "_allocations",
    )

    def __init__(
        self,
        estimator: Estimator,
        allocator: Allocator,
        chances: Callable[[Posterior, Allocation], ArrayLike],
        n_arms: int,
    ) -> None:
        self._estimator, self._chances = estimator, chances
        #: The people seen and the limit of the fit that `propose` last made, while that fit stands.
        self._proposed_from: tuple[int, float] | None = None
        super().__init__(allocator, n_arms)

    def add_arm(self) -> int:
        """Open a new arm and return its code."""
        code = super().add_arm()
        self._start_tracker(EXACT)
        return code

    def propose(
        self, at: float, complete_to: float, closed: frozenset[int], costs: Floats, design_effect: float
    ) -> tuple[list[float], float] | None:
        """Return the next person's probabilities and their floor, or None if no arm is left. Nobody is added.

        The arms are judged net of their `costs`, and as if every variance were `design_effect`
        times as large.
        """
        if (allocation := self._allocation_without(closed)) is None:
            return None
        self._stage(at, 1)
        known = min(at, complete_to)
        seen = int(self.entries.searchsorted(known))
        if (method := BINNED if seen > MOST_EXACT else EXACT) != self._method:
            self._start_tracker(method)
        if self._proposed_from != (seen, known):
            _refit_from_zero(self._tracker, self._people, seen, known)
            self._proposed_from = seen, known
        posterior = fitted = self._tracker.posterior
        if design_effect != 1 or np.count_nonzero(costs):
            net = fitted.mean - allocation.direction * costs / (fitted.totals[UNIT] or 1.0)
            scale = sqrt(design_effect)  # a larger unit leaves the covariance as it is
            posterior = fitted._replace(mean=net / scale, surplus=fitted.surplus / scale)
        if allocation.rule.kind == IN_PYTHON:
            self._decide_in_python(posterior, allocation)
        else:
            _decide(allocation, posterior, self._size)
        return allocation.probabilities.tolist(), allocation.floor

    def add(self, arm: int, at: float) -> None:
        """Append one assignment that `propose` led to, much sooner than `extend` does."""
        new = self._stage(at, 1)  # first, since it may replace the arrays with larger ones
        self._people.arm[new.start] = arm
        self.assigned[arm] += 1
        self._size += 1

    def _allocation_without(self, closed: frozenset[int]) -> Allocation | None:
        if closed not in self._allocations:
            if len(self._allocations) >= MOST_ALLOCATIONS:
                self._allocations.clear()
            active = self.active.copy()
            active[list(closed)] = False
            self._allocations[closed] = self._allocator(active, self.assigned) if active.any() else None
        return self._allocations[closed]

    def _open_arms(self, active: Bools) -> None:
        super()._open_arms(active)
        self._allocations: dict[frozenset[int], Allocation | None] = {}

    def _learn(self, who: Ints, ends: Floats, events: Bools, after: Sequence[int] | None) -> None:
        self._proposed_from = None
        outcomes = censor_at(ends - self._people.entry[who], events, self._estimator.max_age)
        revise(self._tracker, self._people, who, *outcomes)

    def _draw(self, uniforms: Floats, known: Floats, probabilities: Floats) -> None:
        first = self._size
        # Those who enter at the very moment have no follow-up, so a batch cannot inform itself.
        seen = self._people.entry[: first + len(known)].searchsorted(known)
        while (done := self._size - first) < len(known):
            method = BINNED if seen[done] > MOST_EXACT else EXACT
            if method != self._method:
                self._start_tracker(method)
            if self._allocation.rule.kind == IN_PYTHON:
                self._draw_in_python(seen[done], known[done], uniforms[done], probabilities[done])
            else:
                waiting = seen[done:], known[done:], uniforms[done:], probabilities[done:]
                self._size += _draw_arms(self._tracker, self._allocation, self._people, self._size, *waiting)

    def _draw_in_python(self, seen: int, known: float, uniform: float, probabilities: Floats) -> None:
        _refit_from_zero(self._tracker, self._people, seen, known)
        self._decide_in_python(self._tracker.posterior, self._allocation)
        self._people.arm[self._size] = give_arm(self._allocation, uniform, probabilities)
        self._size += 1

    def _decide_in_python(self, posterior: Posterior, allocation: Allocation) -> None:
        chances = np.asarray(self._chances(posterior, allocation), float)
        if chances.shape != allocation.rivals.shape or chances.min() < 0 or not np.isclose(chances.sum(), 1):
            raise InputError(f"The policy must give each rival arm a chance, summing to 1, not {chances}.")
        allocation.chances[:] = chances
        apply_floors(allocation, allocation.rivals)

    def _start_tracker(self, method: int) -> None:
        capacity = len(self._ends) if method == BINNED or self._estimator.quantity == GOAL else MOST_EXACT
        self._method, self._tracker = method, Tracker.empty(self._estimator, method, capacity, self.n_arms)
        self._proposed_from = None

    def _reserve(self, capacity: int) -> None:
        super()._reserve(capacity)
        self._people.duration[self._size :] = self._estimator.max_age
        self._start_tracker(EXACT)


@lean_kernel
def _in_order(entries: Floats) -> bool:
    latest = -inf
    for position in range(len(entries)):
        if not (latest <= entries[position] and abs(entries[position]) < inf):
            return False
        latest = entries[position]
    return True


@lean_kernel
def _refit_from_zero(tracker: Tracker, people: People, seen: int, known: float) -> None:
    tracker.posterior.mean.fill(0.0)
    refit(tracker, people, seen, known, TOLERANCE)


@lean_kernel
def _decide(allocation: Allocation, posterior: Posterior, arrivals: int) -> None:
    decide(allocation, posterior, arrivals, True)


@lean_kernel
def _draw_arms(
    tracker: Tracker,
    allocation: Allocation,
    people: People,
    arrivals: int,
    seen: Ints,
    known: Floats,
    uniforms: Floats,
    probabilities: Floats,
) -> int:
    """Assign people until the other kind of risk sets is called for, and return how many."""
    for new in range(len(uniforms)):
        if (seen[new] > MOST_EXACT) != (seen[0] > MOST_EXACT):
            return new
        refitted = new == 0 or known[new] != known[new - 1]
        if refitted:
            tracker.posterior.mean.fill(0.0)
            refit(tracker, people, seen[new], known[new], TOLERANCE)
        decide(allocation, tracker.posterior, arrivals + new, refitted)
        people.arm[arrivals + new] = give_arm(allocation, uniforms[new], probabilities[new])
    return len(uniforms)
