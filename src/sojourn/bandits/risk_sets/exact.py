"""Exact risk sets for any entry times, rebuilt by one merge and no sorting of old data.

Those whose follow-up has ended are kept from oldest to youngest, and those still followed are already in that
order, since they entered in it. Strata are blocks of consecutive entrants.
"""

from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Ints
from sojourn.bandits.arrays import ZERO, People, RiskTable, inner_kernel, lean_kernel, unsigned

# Ages are held as the bits of their floats, which sort alike and compare faster. These two guard the ends.
OLDEST, YOUNGEST = 2**63 - 1, -1
#: Two arms are counted at once, in the halves of an integer.
HALF_BITS, LOW_HALF = 32, 2**32 - 1
#: The rows of the work array: the ages and arms of those still followed, the ages and marks of the newly
#: ended, and packed counts. Once the newly ended are merged in, their rows are used again.
AGES, ARMS, NEW_AGES, NEW_MARKS, AT_RISK, EVENT_COUNTS = range(6)
RANK, REACHED = NEW_AGES, NEW_MARKS


class ExactSets(NamedTuple):
    """Each stratum's two lists, and room to work. A mark is twice the arm, plus one for an event."""

    admitted: Ints
    n_followed: Ints
    n_ended: Ints
    followed: Ints
    ended_age: Ints
    ended_mark: Ints
    work: Ints

    @classmethod
    def empty(cls, capacity: int, n_strata: int) -> Self:
        """Make room for a number of people and strata."""
        slots = capacity + 2 * n_strata
        shapes = (1, n_strata, n_strata, capacity, slots, slots, (6, capacity + 2))
        return cls(*(np.zeros(shape, np.int64) for shape in shapes))


@lean_kernel
def clear_exact(sets: ExactSets) -> None:
    """Forget everyone."""
    sets.admitted[0] = 0
    for stratum in range(len(sets.n_ended)):
        sets.n_followed[stratum] = sets.n_ended[stratum] = 0


@lean_kernel
def exact_rows(sets: ExactSets, people: People, seen: int, now: float, block: int, rows: RiskTable) -> int:
    """Bring the first `seen` people up to a moment, write the rows and return their number.

    Clear the sets first if time went back, the blocks changed or an outcome already used was corrected.
    """
    for person in range(sets.admitted[0], seen):
        stratum = person // block
        sets.followed[stratum * block + sets.n_followed[stratum]] = person
        sets.n_followed[stratum] += 1
    sets.admitted[0] = seen

    work = sets.work
    ages, arms, new_ages, new_marks = work[AGES], work[ARMS], work[NEW_AGES], work[NEW_MARKS]
    n_rows = ZERO
    for stratum in range((seen + block - 1) // block):
        followed = sets.followed[stratum * block :]
        n_followed = n_new = ZERO
        for slot in range(sets.n_followed[stratum]):
            who = unsigned(followed[slot])
            age = now - people.entry[who]
            if people.duration[who] <= age:
                new_ages[n_new] = np.float64(abs(people.duration[who])).view(np.int64)
                new_marks[n_new] = 2 * people.arm[who] + people.event[who]
                n_new += 1
            else:
                followed[unsigned(n_followed)] = who
                n_followed += 1
                ages[unsigned(n_followed)] = np.float64(age).view(np.int64)
                arms[unsigned(n_followed)] = people.arm[who]
        first = stratum * (block + 2)
        ended_age, ended_mark = sets.ended_age[first:], sets.ended_mark[first:]
        n_ended = sets.n_ended[stratum] + n_new
        sets.n_followed[stratum], sets.n_ended[stratum] = n_followed, n_ended
        ages[0] = ended_age[0] = OLDEST
        ages[n_followed + 1] = ended_age[n_ended + 1] = YOUNGEST
        _insert(ended_age, ended_mark, n_ended - n_new, new_ages, new_marks, n_new)
        _rank(ended_age, n_ended, ages, n_followed, work[RANK])
        n_rows += _count(ended_age, ended_mark, n_ended, n_followed, work, rows, n_rows)
    return int(n_rows)


@inner_kernel
def _insert(ages: Ints, marks: Ints, n_old: int, new_ages: Ints, new_marks: Ints, n_new: int) -> None:
    """Shell-sort the newly ended, then merge them in from the young end."""
    gap = n_new
    while gap > 1:
        gap = (gap + 1) // 3
        for start in range(gap, n_new):
            age, mark, slot = new_ages[start], new_marks[start], start
            while slot >= gap and new_ages[slot - gap] < age:
                new_ages[slot], new_marks[slot] = new_ages[slot - gap], new_marks[slot - gap]
                slot -= gap
            new_ages[slot], new_marks[slot] = age, mark
    old = n_old
    for shift in range(n_new, 0, -1):
        age = new_ages[shift - 1]
        while ages[unsigned(old)] < age:
            ages[unsigned(old + shift)] = ages[unsigned(old)]
            marks[unsigned(old + shift)] = marks[unsigned(old)]
            old -= 1
        ages[old + shift], marks[old + shift] = age, new_marks[shift - 1]


@inner_kernel
def _rank(ended: Ints, n_ended: int, followed: Ints, n_followed: int, rank: Ints) -> None:
    """Count, for each ended age, the people still followed who have reached it.

    The merge has no branches and runs from both ends at once, so that neither chain of loads waits alone.
    """
    front, reached, back, remaining = 1, 0, n_ended, n_followed
    for _ in range((n_ended + n_followed + 1) // 2):
        rank[unsigned(front)] = reached
        older = int(followed[unsigned(reached + 1)] >= ended[unsigned(front)])
        reached += older
        front += 1 - older
        rank[unsigned(back)] = remaining
        older = int(followed[unsigned(remaining)] >= ended[unsigned(back)])
        back -= older
        remaining -= 1 - older
    # Where the two ends meet, each may have left a count unfinished.
    if front <= n_ended:
        while followed[reached + 1] >= ended[front]:
            reached += 1
        rank[front] = reached
    if back >= 1:
        while followed[remaining] < ended[back]:
            remaining -= 1
        rank[back] = remaining


@inner_kernel
def _packed_one(arm: int, low: int) -> int:
    """Return 1 in the low half for the even arm `low`, 1 in the high half for the next, or else 0."""
    return int(arm >> 1 == low >> 1) << HALF_BITS * (arm & 1)


@inner_kernel
def _count(
    ages: Ints, marks: Ints, n_ended: int, n_followed: int, work: Ints, rows: RiskTable, first: int
) -> int:
    """Write a stratum's rows from `first` on. Those at risk have ended later, or have reached the age."""
    arms, rank, reached = work[ARMS], work[RANK], work[REACHED]
    at_risk, events = work[AT_RISK], work[EVENT_COUNTS]
    n_arms, n_rows = len(rows.at_risk), 0
    for low in range(0, n_arms, 2):
        total = reached[0] = 0
        for slot in range(1, n_followed + 1):
            total += _packed_one(arms[slot], low)
            reached[slot] = total
        total = tied = any_event = n_rows = 0
        for slot in range(1, n_ended + 1):
            one, is_event = _packed_one(marks[slot] >> 1, low), marks[slot] & 1
            total += one
            tied += one & -is_event  # without a branch: -1 has every bit set
            any_event |= is_event
            at_risk[unsigned(n_rows)] = total + reached[unsigned(rank[slot])]
            events[unsigned(n_rows)] = tied
            if ages[slot + 1] != ages[slot]:
                n_rows += any_event
                tied = any_event = 0
        for arm in range(low, min(low + 2, n_arms)):
            shift = HALF_BITS * (arm & 1)
            arm_at_risk, arm_events = rows.at_risk[arm, first:], rows.events[arm, first:]
            for row in range(n_rows):
                arm_at_risk[row] = np.int32(at_risk[row] >> shift & LOW_HALF)
                arm_events[row] = np.int32(events[row] >> shift & LOW_HALF)
    return n_rows
