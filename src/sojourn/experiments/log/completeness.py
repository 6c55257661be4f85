"""How far outcomes are known to be complete.

Somebody without an outcome counts as event-free only up to that moment, and events after it are not counted
either. Otherwise late reports would make the arm with more recent entrants look slower than it is.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from math import inf

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.arrays import lean_kernel
from sojourn.bandits.resumable import PagedArray, Resumable, add_in_order
from sojourn.experiments.log.delays import DUE_PER_STRAGGLER, RECENT_OUTCOMES

#: Assignments take at most so many of the latest outcomes for stragglers, which bounds their cost.
MOST_STRAGGLERS_SKIPPED = 5


class Completeness(Resumable):
    """The rule, and the evidence in the log that it rests on.

    Outcomes are complete to the latest moment declared. Beyond that they are complete to a stated lag before
    the present or, with no lag stated, to the latest outcome recorded since the declaration.
    """

    def __init__(self, lag: float | None) -> None:
        self.lag = lag
        self.declared = -inf
        #: Declarations that a correction has moved back.
        self.taken_back: set[float] = set()
        self.declare(-inf)

    def declare(self, moment: float) -> None:
        """Take the user's word in place of the outcomes recorded so far."""
        if moment < self.declared:
            self.taken_back.add(self.declared)
        self.declared, self._moments = moment, array("d", [moment])
        # Every outcome is kept, so that correcting a mistyped date takes its evidence back.
        self._people, self._evidence = PagedArray(np.int64), PagedArray(float)

    def observe(
        self, people: Sequence[int], moments: Sequence[float | None], corrected: Sequence[int] = ()
    ) -> None:
        """Note people's outcomes; None is one that says nothing about completeness.

        `corrected` lists those among them who had an outcome before these.
        """
        if self.lag is not None:
            return
        if len(corrected):
            theirs = np.flatnonzero(np.isin(self._people[:], corrected))
            for moment in self._standing(self._people[theirs].tolist(), self._evidence[theirs].tolist()):
                del self._moments[bisect_left(self._moments, moment)]
        self._people.extend(people)
        self._evidence.extend(moments)
        add_in_order(self._moments, self._standing(people, moments))

    def _standing(self, people: Sequence[int], moments: Sequence[float | None]) -> list[float]:
        """Return each person's last moment, if it says more than the declaration."""
        latest = dict(zip(people, moments, strict=True))
        return [moment for moment in latest.values() if moment is not None and moment > self.declared]

    def stated(self, at: Floats) -> Floats:
        """Return how far the user has said that outcomes are complete at some moments."""
        by_lag = -inf if self.lag is None else at - self.lag
        return np.minimum(np.maximum(by_lag, self.declared), at)

    def for_decisions(self, at: Floats, *, wary: bool = False) -> Floats:
        """Return the limits for assignments in order, on which no outcome dated later has any bearing.

        If `wary`, nor has a straggler.
        """
        if self.lag is not None:
            return self.stated(at)
        moments = np.frombuffer(self._moments)
        latest = np.maximum(moments.searchsorted(at, side="right") - 1, 0)
        if wary:
            _skip_stragglers(moments, latest)
        return np.asarray(np.minimum(moments[latest], at))

    def seen_from(self, as_of: float, present: float) -> Floats:
        """Return whence to look back, since later outcomes show that earlier ones have come in.

        An outcome dated after the present shows nothing.
        """
        return np.array([max(present, as_of) if self.lag is None else as_of])


@lean_kernel
def _skip_stragglers(moments: Floats, latest: Ints) -> None:
    """Move each place among the sorted moments back before a silence that only a few outcomes follow.

    It is the rule of `delays.before_stragglers`, with outcomes due at their recent rate on the calendar.
    """
    for each in range(len(latest)):
        newest = latest[each]
        for n_later in range(1, min(MOST_STRAGGLERS_SKIPPED, newest - RECENT_OUTCOMES) + 1):
            last = newest - n_later
            silence = moments[last + 1] - moments[last]
            if silence > 0:
                # The recent outcomes are all those after an earlier date, which is at `opening`.
                opening = np.searchsorted(moments, moments[last - RECENT_OUTCOMES + 1]) - 1
                n_due = (last - opening) / (moments[last] - moments[opening]) * silence
                if n_due > DUE_PER_STRAGGLER * n_later:
                    latest[each] = last
