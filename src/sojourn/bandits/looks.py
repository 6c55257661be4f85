"""The repeated looks that an analyst would take at a simulated run, as at a live experiment's status."""

from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.arrays import ZERO, People, RiskTable, lean_kernel
from sojourn.bandits.confidence_sequence import BLOCK_SIZE, compare_pairs
from sojourn.bandits.risk_sets.exact import ExactSets, clear_exact, exact_rows

#: The analyst looks after each such growth in arrivals, and once more at the end.
GROWTH_BETWEEN_LOOKS = 0.05


class Analyst(NamedTuple):
    """The arrivals at each look, the log evidence needed, the true log hazard ratios if any, and room."""

    looks: Ints
    threshold: float
    truth: Floats
    sets: ExactSets
    rows: RiskTable
    pair: RiskTable

    @classmethod
    def start(cls, n: int, n_arms: int, threshold: float, truth: Floats) -> Self:
        """Prepare to review runs of `n` people."""
        looks = [1]
        while looks[-1] < n:
            looks.append(min(n, looks[-1] + max(1, int(GROWTH_BETWEEN_LOOKS * looks[-1]))))
        room = ExactSets.empty(n, n // BLOCK_SIZE + 1), RiskTable.empty(n_arms, n), RiskTable.empty(2, n)
        return cls(np.array(looks, np.int64), threshold, truth, *room)

    def review(self, people: People, end: float, best: Bools, better: Better) -> tuple[bool, bool, bool]:
        """Tell if any look claimed a difference, if one showed all worse arms to be so, and if all covered.

        A claim is what a status report would state: a best arm, or an interval that excludes a ratio of 1.
        """
        n_arms = len(best)
        sooner = np.zeros((len(self.looks), n_arms, n_arms), bool)
        covered = _look(self, people, end, np.zeros((n_arms, n_arms)), sooner)
        if not sooner.any():
            return False, False, covered
        beats = sooner if better == "shorter" else sooner.transpose(0, 2, 1)  # look, winner, loser
        claimed = beats[:, 0].any() or beats[:, :, 0].any() or (beats.sum(axis=2) == n_arms - 1).any()
        shown_worse = beats[:, best][:, :, ~best].any(axis=1)
        return bool(claimed), bool(np.all(shown_worse, axis=1).any()), covered


@lean_kernel
def _look(analyst: Analyst, people: People, end: float, estimates: Floats, sooner: Bools) -> bool:
    looks, threshold, truth, sets, rows, pair = analyst
    clear_exact(sets)
    covered = True
    for look in range(len(looks)):
        seen = looks[look]
        now = people.entry[seen] if seen < len(people.entry) else end
        n_rows = exact_rows(sets, people, seen, now, ZERO + BLOCK_SIZE, rows)
        covered &= compare_pairs(rows, n_rows, threshold, truth, pair, estimates, sooner[look])
    return covered
