"""Exact risk sets for evenly spaced entry, where a row gains at most one person at each arrival."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Ints
from sojourn.bandits.arrays import People, RiskTable, lean_kernel, unsigned

NOBODY = -1
#: A person's key is the bits of their duration, with their arm in place of the last seven, so that one load
#: gives both. Durations that differ only there, by 3 parts in 10^14, are tied.
ARM_BITS = 127
ADMITTED, N_ROWS = range(2)


class EvenEntrySets(NamedTuple):
    """What each row needs to find its next person, and the events due at each arrival.

    Attributes
    ----------
    sizes : ndarray
        At `ADMITTED` and `N_ROWS`.
    key, next_due : ndarray
        For each person, their key and the next whose event is due at the same arrival.
    first_due : ndarray
        For each arrival, the first person whose event it sees.
    age, lag, expiry, reaching : ndarray
        For each row, its age as a key and in arrivals, the arrival at which its stratum runs out of people,
        and the key of the person now reaching it.
    """

    sizes: Ints
    key: Ints
    next_due: Ints
    first_due: Ints
    age: Ints
    lag: Ints
    expiry: Ints
    reaching: Ints

    @classmethod
    def empty(cls, capacity: int) -> Self:
        """Make room for a number of people."""
        return cls(np.zeros(2, np.int64), *(np.full(capacity + 1, NOBODY, np.int64) for _ in range(7)))


@lean_kernel
def clear_even_entry(sets: EvenEntrySets) -> None:
    """Forget everyone."""
    sets.sizes[ADMITTED] = sets.sizes[N_ROWS] = 0
    sets.first_due.fill(NOBODY)


@lean_kernel
def even_entry_rows(
    sets: EvenEntrySets, people: People, seen: int, spacing: float, block: int, rows: RiskTable
) -> int:
    """Bring the rows up to the arrival that follows the first `seen` people, and return their number."""
    key, age, reaching, n_rows = sets.key, sets.age, sets.reaching, sets.sizes[N_ROWS]
    for step in range(sets.sizes[ADMITTED] + 1, seen + 1):
        newest = step - 1
        key[newest] = np.float64(abs(people.duration[newest])).view(np.int64) & ~ARM_BITS | people.arm[newest]
        wait = people.duration[newest] / spacing
        if people.event[newest] and wait <= len(key) - step:
            due = newest + max(1, ceil(wait))
            sets.next_due[newest], sets.first_due[due] = sets.first_due[due], newest

        # Gathering apart from counting leaves the counting loop free to vectorise.
        for row in range(n_rows):
            reaching[row] = key[unsigned(step - sets.lag[row])]
        for arm in range(len(rows.at_risk)):
            at_risk = rows.at_risk[arm]
            for row in range(n_rows):
                alive = (reaching[row] >= age[row]) & (step < sets.expiry[row])
                at_risk[row] += 1.0 if alive & (reaching[row] & ARM_BITS == arm) else 0.0

        person = sets.first_due[step]
        while person != NOBODY:
            start, lag, reached = person - person % block, step - person, key[person] & ~ARM_BITS
            age[n_rows], sets.lag[n_rows], sets.expiry[n_rows] = reached, lag, start + block + lag
            earlier = key[start : person + 1]
            for arm in range(len(rows.at_risk)):
                count = 0
                for other in range(len(earlier)):
                    count += (earlier[other] & ARM_BITS == arm) & (earlier[other] >= reached)
                rows.at_risk[arm, n_rows], rows.events[arm, n_rows] = count, people.arm[person] == arm
            n_rows += 1
            person = sets.next_due[person]
    sets.sizes[ADMITTED], sets.sizes[N_ROWS] = seen, n_rows
    return int(n_rows)
