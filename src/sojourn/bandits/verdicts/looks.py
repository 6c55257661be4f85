"""The looks that an analyst would take at a simulated run, as at a live experiment's status."""

from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.arrays import ZERO, People, RiskTable, lean_kernel
from sojourn.bandits.goals import HazardRatio, follow_up_of
from sojourn.bandits.risk_sets.exact import ExactSets, clear_exact, exact_rows
from sojourn.bandits.verdicts.boundaries import Boundary
from sojourn.bandits.verdicts.confidence_sequence import BLOCK_SIZE, compare_pairs
from sojourn.bandits.verdicts.decisions import AnalysisPlan, Gains
from sojourn.bandits.verdicts.differences import JOINT_LOWER, LOWER, N_FIELDS, Ranked, by_arm, fill_pair
from sojourn.bandits.verdicts.grouped import Groups
from sojourn.bandits.verdicts.hazard_ratios import evidence_threshold
from sojourn.kernels import kernel, kernel_array

#: The analyst looks after each such growth in arrivals, and once more at the end of enrolment.
GROWTH_BETWEEN_LOOKS = 0.05
#: With a goal, so many more looks divide the wait for the final analysis.
LOOKS_WHILE_WAITING = 3
#: Looks at people in groups cost more, so there are only this many, evenly spaced up to the final analysis.
GROUPED_LOOKS = 20


class Findings(NamedTuple):
    """What the looks at one run showed.

    Attributes
    ----------
    claimed : bool
        A best arm, or a difference from the control, at any look.
    right, wrong : bool
        Every worse arm was shown to be so, with no wrong verdict before; the first verdict was wrong.
    covered : bool
        Every interval against the control held the truth.
    equivalent : bool
        All arms were shown to lie within the margin of each other.
    """

    claimed: bool
    right: bool
    wrong: bool
    covered: bool
    equivalent: bool = False

    @classmethod
    def of(cls, beats: Bools, differs: Bools, best: Bools, covered: bool, equivalent: bool = False) -> Self:
        """Judge `beats[look, winner, loser]`, and whether any arm `differs` from the control."""
        if not beats.any():
            return cls(False, False, False, covered, equivalent)
        named = beats.sum(axis=2) == len(best) - 1
        wrongly_named = np.any(named & ~(best & (best.sum() == 1)), axis=1)
        wrong = named.any() and wrongly_named[named.any(axis=1).argmax()]
        shown_worse = np.all(beats[:, best][:, :, ~best].any(axis=1), axis=1)
        return cls(
            bool(named.any() or differs.any()),
            bool(shown_worse.any() and not wrong),
            bool(wrong),
            covered,
            equivalent,
        )


class Winning(NamedTuple):
    """What it takes for one arm to beat another in a table of differences, as in `Gains.of`."""

    is_longer_better: bool
    costs: Floats


class Analyst(NamedTuple):
    """The arrivals at each look, the truth, and room to compare hazard ratios.

    `truth` is each arm's true value on the scale of `AnalysisPlan.compare`, or is empty if that is not known.
    """

    looks: Ints
    best: Bools
    truth: Floats
    sets: ExactSets
    rows: RiskTable
    pair: RiskTable

    @classmethod
    def start(cls, n: int, best: Bools, truth: Floats) -> Self:
        """Prepare to review runs of `n` people."""
        looks = [1]
        while looks[-1] < n:
            looks.append(min(n, looks[-1] + max(1, int(GROWTH_BETWEEN_LOOKS * looks[-1]))))
        room = ExactSets.empty(n, n // BLOCK_SIZE + 1), RiskTable.empty(len(best), n), RiskTable.empty(2, n)
        return cls(np.array(looks, np.int64), best, truth, *room)

    def review_hazards(self, people: People, end: float, alpha: float, better: Better) -> Findings:
        """Look at the hazard ratios, up to the end of enrolment."""
        beats, covered = self._hazard_looks(people, end, alpha, better)
        return Findings.of(beats, beats[:, 0] | beats[:, :, 0], self.best, covered)

    def review(
        self, people: People, end: float, plan: AnalysisPlan, better: Better, groups: Groups | None = None
    ) -> Findings:
        """Take a plan's running looks and its final analysis."""
        n, n_arms, goal = len(people.entry), len(self.best), plan.goal
        last = people.entry[-1] + follow_up_of(goal)
        tables = plan.compare(people, last, n_arms, plan.is_on_plan(n), groups)[None]
        earlier, covered = np.zeros((0, n_arms, n_arms), bool), True
        if plan.interim_looks and groups is not None:
            moments = np.linspace(people.entry[0], last if last < np.inf else end, GROUPED_LOOKS + 2)[1:-1]
            tables = np.array([*(plan.compare(people, at, n_arms, False, groups) for at in moments), *tables])
        elif plan.interim_looks and isinstance(goal, HazardRatio):
            earlier, covered = self._hazard_looks(people, min(end, last), plan.boundary(False).alpha, better)
        elif plan.interim_looks and not isinstance(goal, HazardRatio):
            waiting = np.linspace(people.entry[-1], last, LOOKS_WHILE_WAITING + 2)[1:-1]
            moments = np.append(np.unique(people.entry[self.looks - 1]), waiting)
            running = np.zeros((len(moments), n_arms, n_arms, N_FIELDS))
            boundaries = plan.boundary(False), plan.boundary(False, n_arms - 1)
            # Equivalence takes every pair, and the rest only those with the control or with a best arm.
            needed = self.best[:, None] != self.best
            needed[:, 0] = needed[0] = True
            needed |= plan.margin is not None
            costs = np.zeros(n_arms) if plan.costs is None else kernel_array(plan.costs)
            winning = Winning(better == "longer", costs)
            _goal_looks(
                people, moments, (goal.end, goal.is_probability), *boundaries, needed, winning, running
            )
            tables = np.concatenate([running, tables])
        if len(self.truth):
            true = self.truth - self.truth[0]
            covered &= bool(
                (tables[:, :, 0, JOINT_LOWER] <= true).all() and (tables[:, 0, :, JOINT_LOWER] <= -true).all()
            )
        gains, margin = Gains.of(tables, better, plan.costs), plan.margin_of_table
        jointly = np.concatenate([earlier, gains.joint_lower > 0])
        equivalent = margin is not None and bool((gains.lower > -margin).all(axis=(1, 2)).any())
        beats = np.concatenate([earlier, gains.lower > 0])
        return Findings.of(beats, jointly[:, 0] | jointly[:, :, 0], self.best, covered, equivalent)

    def _hazard_looks(self, people: People, end: float, alpha: float, better: Better) -> tuple[Bools, bool]:
        n_arms = len(self.best)
        sooner = np.zeros((len(self.looks), n_arms, n_arms), bool)
        threshold = evidence_threshold(alpha, n_arms)
        covered = _compare_at_looks(
            self, people, end, threshold, -self.truth, np.zeros((n_arms, n_arms)), sooner
        )
        return sooner if better == "shorter" else sooner.transpose(0, 2, 1), covered


@lean_kernel
def _compare_at_looks(
    analyst: Analyst,
    people: People,
    end: float,
    threshold: float,
    truth: Floats,
    estimates: Floats,
    sooner: Bools,
) -> bool:
    looks, _, _, sets, rows, pair = analyst
    clear_exact(sets)
    covered = True
    for look in range(len(looks)):
        seen = looks[look]
        now = people.entry[seen] if seen < len(people.entry) else end
        n_rows = exact_rows(sets, people, seen, now, ZERO + BLOCK_SIZE, rows)
        covered &= compare_pairs(rows, n_rows, threshold, truth, pair, estimates, sooner[look])
    return covered


@kernel()
def _goal_looks(
    people: People,
    moments: Floats,
    goal: tuple[float, bool],
    alone: Boundary,
    joint: Boundary,
    needed: Bools,
    winning: Winning,
    tables: Floats,
) -> None:
    """Fill in the pairs that are `needed`, and those that can show an arm to beat all others.

    Any such arm comes through a knockout, in which the holder stays only by beating the next arm. The pairs
    left out show nothing, so the cost grows with the number of arms and not with its square.
    """
    n_arms = len(needed)
    for look in range(len(moments)):
        table, seen = tables[look], np.searchsorted(people.entry, moments[look])
        ranked = by_arm(people, seen, moments[look], goal[0], n_arms)
        for arm in range(n_arms):
            for other in range(arm):
                table[arm, other] = table[other, arm] = np.nan
                if needed[arm, other]:
                    fill_pair(ranked, arm, other, goal, alone, joint, table)
        holder = ZERO
        for arm in range(1, n_arms):
            if not _beats(ranked, holder, arm, goal, alone, joint, winning, table):
                holder = arm
        for arm in range(holder):
            if not _beats(ranked, holder, arm, goal, alone, joint, winning, table):
                break


@kernel()
def _beats(
    ranked: Ranked,
    arm: int,
    other: int,
    goal: tuple[float, bool],
    alone: Boundary,
    joint: Boundary,
    winning: Winning,
    table: Floats,
) -> bool:
    if np.isnan(table[arm, other, LOWER]):
        fill_pair(ranked, arm, other, goal, alone, joint, table)
    lower = table[arm, other, LOWER] if winning.is_longer_better else table[other, arm, LOWER]
    return bool(lower - (winning.costs[arm] - winning.costs[other]) > 0)
