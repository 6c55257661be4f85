"""Exact risk sets for evenly spaced entry, where a row gains at most one person at each arrival."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.estimator.arrays import People, Rows, lean_kernel, summing_kernel, unsigned

NOBODY = -1


class IncrementTable(NamedTuple):
    """Each row's age, that age in arrivals and the end of its stratum; and the events due at each arrival."""

    sizes: Ints
    age: Floats
    lag: Ints
    stop: Ints
    first_due: Ints
    next_due: Ints

    @classmethod
    def empty(cls, capacity: int) -> Self:
        """Make room for a number of people."""
        lists = (np.full(capacity + 1, NOBODY, np.int64) for _ in range(4))
        return cls(np.zeros(2, np.int64), np.zeros(capacity), *lists)


ADMITTED, N_ROWS = range(2)


@lean_kernel
def clear_increment(table: IncrementTable) -> None:
    """Forget everyone."""
    table.sizes[ADMITTED] = table.sizes[N_ROWS] = 0
    for step in range(len(table.first_due)):
        table.first_due[step] = NOBODY


@summing_kernel
def increment_rows(
    table: IncrementTable, people: People, seen: int, spacing: float, block: int, rows: Rows
) -> int:
    """Bring the rows up to the arrival that follows the first `seen` people, and return their number."""
    arm, duration, n_rows = people.arm, people.duration, table.sizes[N_ROWS]
    for step in range(table.sizes[ADMITTED] + 1, seen + 1):
        newest = step - 1
        wait = duration[newest] / spacing
        if people.event[newest] and wait <= len(table.age) - newest:
            due = newest + max(1, ceil(wait))
            table.next_due[newest], table.first_due[due] = table.first_due[due], newest

        for row in range(n_rows):
            reaching = step - table.lag[row]
            gained = (duration[unsigned(reaching)] >= table.age[row]) & (reaching < table.stop[row])
            rows.at_risk[unsigned(arm[unsigned(reaching)]), row] += gained

        person = table.first_due[step]
        while person != NOBODY:
            start, age = person - person % block, duration[person]
            table.age[n_rows], table.lag[n_rows], table.stop[n_rows] = age, step - person, start + block
            earlier_arm, earlier_duration = arm[start : person + 1], duration[start : person + 1]
            for counted in range(len(rows.at_risk)):
                at_risk = 0
                for other in range(len(earlier_arm)):
                    at_risk += (earlier_arm[other] == counted) & (earlier_duration[other] >= age)
                rows.at_risk[counted, n_rows] = at_risk
                rows.events[counted, n_rows] = arm[person] == counted
            n_rows += 1
            person = table.next_due[person]
    table.sizes[ADMITTED], table.sizes[N_ROWS] = seen, n_rows
    return int(n_rows)
