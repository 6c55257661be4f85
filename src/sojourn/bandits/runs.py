"""One simulated run of a policy on a cohort, and the looks that an analyst would take at it."""

from math import inf

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.allocation import Allocation, decide, is_committed, pick
from sojourn.bandits.estimators.arrays import ZERO, People, Rows, lean_kernel
from sojourn.bandits.estimators.merge import MergeTable, clear_merge, merge_rows
from sojourn.bandits.estimators.tracker import BLOCK, Tracker, refit
from sojourn.bandits.rule import Rule
from sojourn.bandits.sequences import BLOCK_SIZE, compare_pairs

#: The analyst looks after each such growth in arrivals, and once more at the end.
GROWTH_BETWEEN_LOOKS = 0.05


@lean_kernel
def run_policy(
    tracker: Tracker,
    rule: Rule,
    people: People,
    allocation: Allocation,
    durations: Floats,
    events: Bools,
    uniforms: Floats,
    growth: float,
    tolerance: float,
) -> None:
    """Assign everyone, filling `people`, with a refit after each `growth` in arrivals.

    `durations` and `events` hold what would happen to each person on each arm.
    """
    tracker.state[BLOCK] = 0
    tracker.posterior.mean.fill(0.0)
    allocation.assigned.fill(0)
    allocation.probabilities.fill(0.0)
    next_refit, fitted_at, seen = 0, -inf, ZERO
    for person in range(len(uniforms)):
        now = people.entry[person]
        if now > people.entry[seen]:
            seen = person
        refitted = (
            person >= next_refit and now > fitted_at and not is_committed(rule, allocation.probabilities)
        )
        if refitted:
            refit(tracker, rule, people, seen, now, tolerance)
            next_refit, fitted_at = person + int(growth * person), now
        decide(rule, tracker.posterior, allocation, person, refitted)
        arm = people.arm[person] = pick(allocation.probabilities, uniforms[person])
        people.duration[person], people.event[person] = durations[person, arm], events[person, arm]
        allocation.assigned[arm] += 1


class Analyst:
    """Takes repeated looks at finished runs, with the comparison that a live experiment reports."""

    def __init__(self, n: int, n_arms: int, threshold: float, truth: Floats) -> None:
        self._threshold, self._truth = threshold, truth
        self._table = MergeTable.empty(n, n // BLOCK_SIZE + 1)
        self._rows, self._pair = Rows.empty(n_arms, n), Rows.empty(2, n)
        looks = [1]
        while looks[-1] < n:
            looks.append(min(n, looks[-1] + max(1, int(GROWTH_BETWEEN_LOOKS * looks[-1]))))
        self._looks = np.array(looks, np.int64)

    def review(self, people: People, end: float) -> tuple[Bools, bool]:
        """Return which arm was shown sooner than which at each look, and whether all held the truth."""
        n_arms = len(self._rows.at_risk)
        sooner = np.zeros((len(self._looks), n_arms, n_arms), bool)
        covered = _review(
            self._table,
            people,
            self._looks,
            end,
            self._threshold,
            self._truth,
            self._rows,
            self._pair,
            np.zeros((n_arms, n_arms)),
            sooner,
        )
        return sooner, covered


@lean_kernel
def _review(
    table: MergeTable,
    people: People,
    looks: Ints,
    end: float,
    threshold: float,
    truth: Floats,
    rows: Rows,
    pair: Rows,
    estimates: Floats,
    sooner: Bools,
) -> bool:
    clear_merge(table)
    covered = True
    for look in range(len(looks)):
        seen = looks[look]
        now = people.entry[seen] if seen < len(people.entry) else end
        n_rows = merge_rows(table, people, seen, now, ZERO + BLOCK_SIZE, rows)
        covered &= compare_pairs(rows, n_rows, threshold, truth, pair, estimates, sooner[look])
    return covered
