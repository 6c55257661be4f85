"""Approximate risk sets at a cost that does not grow: exposure and events in bins of age.

Time is counted in whole ticks, so sums are exact and do not depend on the order in which outcomes were
reported.
"""

from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.arrays import ADD, REMOVE, ZERO, People, RiskTable, inner_kernel, lean_kernel

#: Ticks in the span of time. Sums over a hundred million people still fit in 64 bits.
TICKS = 2**36
N_BINS = 80
#: Four bins to each doubling of age, down to a millionth of the span.
EDGES = np.append(0, TICKS * 2 ** (np.arange(1 - N_BINS, 1) / 4)).astype(np.int64)

PEOPLE, FOLLOWED, AGE_SUM, BIN_EVENTS = range(4)
N_DUE, NOW, BLOCK = range(3)
ENDED = -1


class BinnedSets(NamedTuple):
    """Sums for each stratum, arm and bin, and what moves people between bins.

    Attributes
    ----------
    span : ndarray of shape (1,)
        The time from the first entry that the ticks cover.
    state : ndarray
        At `N_DUE`, `NOW` (in ticks) and `BLOCK`.
    cells : ndarray of shape (n_strata, n_arms, N_BINS, 4)
        People whose age is in the bin, those of them still followed, the sum of ended ages less the sum of
        entry times of those followed, and events.
    passed : ndarray of shape (N_BINS,)
        How many entrants are old enough for each bin.
    bin_of : ndarray of shape (capacity,)
        The bin of someone still followed, or `ENDED`.
    due : ndarray of shape (2 * capacity, 2)
        A heap of the ticks at which follow-up will end, and for whom. Half is room for corrections.
    """

    span: Floats
    state: Ints
    cells: Ints
    passed: Ints
    bin_of: Ints
    due: Ints

    @classmethod
    def empty(cls, capacity: int, n_strata: int, n_arms: int) -> Self:
        """Make room for a number of people, strata and arms."""
        return cls(
            np.zeros(1),
            np.zeros(3, np.int64),
            np.zeros((n_strata, n_arms, N_BINS, 4), np.int64),
            np.zeros(N_BINS, np.int64),
            np.zeros(capacity, np.int8),
            np.zeros((2 * capacity, 2), np.int64),
        )


@lean_kernel
def clear_binned(sets: BinnedSets, span: float, block: int) -> None:
    """Forget everyone, and set the time that the bins cover and the size of a stratum."""
    sets.span[0] = span
    sets.state[N_DUE], sets.state[NOW], sets.state[BLOCK] = 0, 0, block
    sets.passed.fill(0)
    sets.cells.fill(0)


@lean_kernel
def bin_edge(age_bin: int) -> float:
    """Return where a bin after the first begins, in ticks, even beyond the span."""
    return float(EDGES[age_bin] if age_bin <= N_BINS else TICKS * 2 ** ((age_bin - N_BINS) / 4))


@lean_kernel
def binned_rows(
    sets: BinnedSets, people: People, seen: int, now: float, rows: RiskTable, every_bin: bool
) -> int:
    """Bring the first `seen` people up to a moment in the span, write the rows and return their number.

    Bins without an event get a row only with `every_bin`.
    """
    span, origin, block = sets.span[0], people.entry[0], sets.state[BLOCK]
    tick = sets.state[NOW] = _ticks(now - origin, span)
    for person in range(sets.passed[0], seen):
        _place(sets, people, person)
    sets.passed[0] = seen

    while sets.state[N_DUE] and sets.due[0, 0] <= tick:
        person = _pop(sets.due, sets.state)
        # A correction leaves its old date in the heap.
        if sets.bin_of[person] != ENDED and _end(people, person, span) <= tick:
            _tally(sets, people, person, REMOVE)
            _place(sets, people, person)

    person = 0
    for age_bin in range(N_BINS - 1, 0, -1):
        person = max(person, sets.passed[age_bin])
        while person < seen and tick - _ticks(people.entry[person] - origin, span) >= EDGES[age_bin]:
            if ENDED < sets.bin_of[person] < age_bin:
                _tally(sets, people, person, REMOVE)
                sets.bin_of[person] = age_bin
                _tally(sets, people, person, ADD)
            person += 1
        sets.passed[age_bin] = person

    n_rows = ZERO
    for stratum in range((seen + block - 1) // block):
        n_rows += _write(sets.cells[stratum], tick, rows, n_rows, every_bin)
    return int(n_rows)


@lean_kernel
def revise_binned(sets: BinnedSets, people: People, person: int, duration: float, event: bool) -> bool:
    """Change an admitted person's outcome. Return False, having done nothing, if the heap is full."""
    if sets.state[N_DUE] >= len(sets.bin_of):
        return False
    _tally(sets, people, person, REMOVE)
    people.duration[person], people.event[person] = duration, event
    _place(sets, people, person)
    return True


@inner_kernel
def _ticks(time: float, span: float) -> int:
    return int(min(time / span, 2.0) * TICKS)


@inner_kernel
def _end(people: People, person: int, span: float) -> int:
    return _ticks(people.entry[person] - people.entry[0], span) + _ticks(people.duration[person], span)


@inner_kernel
def _bin(age: int) -> int:
    age_bin = 0
    for stride in (64, 32, 16, 8, 4, 2, 1):
        if age_bin + stride < N_BINS and EDGES[age_bin + stride] <= age:
            age_bin += stride
    return age_bin


@inner_kernel
def _place(sets: BinnedSets, people: People, person: int) -> None:
    """Count someone as they stand now, and note when their follow-up will end."""
    span, tick = sets.span[0], sets.state[NOW]
    end = _end(people, person, span)
    if end <= tick:
        sets.bin_of[person] = ENDED
    else:
        sets.bin_of[person] = _bin(tick - _ticks(people.entry[person] - people.entry[0], span))
        if end <= TICKS:
            _push(sets.due, sets.state, end, person)
    _tally(sets, people, person, ADD)


@inner_kernel
def _tally(sets: BinnedSets, people: People, person: int, sign: int) -> None:
    cells = sets.cells[person // sets.state[BLOCK], people.arm[person]]
    age_bin = int(sets.bin_of[person])
    if age_bin == ENDED:
        age = _ticks(people.duration[person], sets.span[0])
        age_bin = _bin(age)
        cells[age_bin, AGE_SUM] += sign * age
        cells[age_bin, BIN_EVENTS] += sign * people.event[person]
    else:
        cells[age_bin, AGE_SUM] -= sign * _ticks(people.entry[person] - people.entry[0], sets.span[0])
        cells[age_bin, FOLLOWED] += sign
    cells[age_bin, PEOPLE] += sign


@inner_kernel
def _write(cells: Ints, tick: int, rows: RiskTable, first: int, every_bin: bool) -> int:
    """Write a row for each of a stratum's bins, then keep those with an event.

    A bin's exposure is Σ (age − its lower edge) over the people in it, plus its width for everybody older.
    """
    for arm in range(len(cells)):
        older = 0
        for age_bin in range(N_BINS - 1, -1, -1):
            cell, edge = cells[arm, age_bin], EDGES[age_bin]
            # A bin's first tick counts as lived, so an event at its very edge has exposure.
            within = cell[AGE_SUM] + cell[FOLLOWED] * tick - cell[PEOPLE] * (edge - 1)
            rows.at_risk[arm, first + age_bin] = within + older * (EDGES[age_bin + 1] - edge)
            rows.events[arm, first + age_bin] = cell[BIN_EVENTS]
            older += cell[PEOPLE]
    if every_bin:
        return N_BINS
    kept = first
    for row in range(first, first + N_BINS):
        any_event = False
        for arm in range(len(cells)):
            any_event |= rows.events[arm, row] > 0
            rows.at_risk[arm, kept], rows.events[arm, kept] = rows.at_risk[arm, row], rows.events[arm, row]
        kept += any_event
    return kept - first


@inner_kernel
def _push(heap: Ints, state: Ints, tick: int, person: int) -> None:
    slot = state[N_DUE]
    state[N_DUE] += 1
    while slot and heap[(slot - 1) >> 1, 0] > tick:
        parent = (slot - 1) >> 1
        heap[slot, 0], heap[slot, 1] = heap[parent, 0], heap[parent, 1]
        slot = parent
    heap[slot, 0], heap[slot, 1] = tick, person


@inner_kernel
def _pop(heap: Ints, state: Ints) -> int:
    person, last = heap[0, 1], state[N_DUE] - 1
    state[N_DUE], slot = last, 0
    while 2 * slot + 1 < last:
        child = 2 * slot + 1
        child += heap[child + 1, 0] < heap[child, 0]
        if heap[child, 0] >= heap[last, 0]:
            break
        heap[slot, 0], heap[slot, 1] = heap[child, 0], heap[child, 1]
        slot = child
    heap[slot, 0], heap[slot, 1] = heap[last, 0], heap[last, 1]
    return int(person)
