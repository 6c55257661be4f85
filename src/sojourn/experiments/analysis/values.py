"""Each arm's own value of a goal, for one population even if the arms were open at different times."""

from functools import partial
from math import inf
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Floats
from sojourn.bandits.arrays import People
from sojourn.bandits.verdicts.boundaries import Boundary
from sojourn.bandits.verdicts.confidence_sequence import BLOCK_SIZE
from sojourn.bandits.verdicts.differences import ESTIMATE, LOWER, N_FIELDS, arm_value, by_arm, fill_pair
from sojourn.bandits.verdicts.grouped import GroupedLook, Groups
from sojourn.experiments.analysis.data_cut import DataCut
from sojourn.survival.criteria import RestrictedMean, SurvivalAt

#: Two arms' own values describe the same periods if the distributions of their weights over the order of
#: entry never differ by more than this. Chance alone seldom reaches it.
MOST_SHIFT = 0.1


class Staggering(NamedTuple):
    """Which arms were open at other times than the `reference`, whose periods of entry all values describe.

    The `linked` ones were open together with it for a while, and those `apart` never were.
    """

    reference: int
    linked: list[int]
    apart: list[int]

    @property
    def is_staggered(self) -> bool:
        """Whether there are any such arms."""
        return bool(self.linked or self.apart)

    @classmethod
    def of(cls, cut: DataCut) -> Self:
        """Take for reference the arm that met most others; then the one open longest; then the largest."""
        tried = np.flatnonzero(sizes := np.bincount(cut.arm))
        if len(tried) <= 2:  # each is weighted against the other, so they are on a par already
            return cls(0, [], [])
        starts = np.minimum([change.after_people for change in cut.steering], len(cut.arm))
        n_entrants = np.diff(starts, append=len(cut.arm))
        active = [np.pad(change.active, (0, len(cut.labels) - len(change.active))) for change in cut.steering]
        is_open = np.array(active)[:, tried]
        is_open &= (is_open.sum(axis=1) > 1)[:, None]  # those who had one arm only carry no weight
        together = (is_open.T * n_entrants) @ is_open
        best = np.lexsort((sizes[tried], together.diagonal(), np.count_nonzero(together, axis=1)))[-1]
        shared = together[best]
        differs = (shared < shared[best]) | (shared < together.diagonal())
        linked, apart = tried[differs & (shared > 0)], tried[differs & (shared == 0)]
        return cls(int(tried[best]), linked.tolist(), apart.tolist())


def comparable_values(
    cut: DataCut, people: People, groups: Groups | None, goal: RestrictedMean | SurvivalAt, boundary: Boundary
) -> Floats:
    """Return a row for each arm with its value and limits.

    That of an arm whose people came in other periods is the reference's plus their difference. The distances
    to the limits add in squares, which errs on the wide side: the reference's outcomes enter the two with
    opposite signs.
    """
    n_arms, measure = len(cut.labels), (float(goal.end), goal.is_probability)
    if groups is None:
        ranked = by_arm(people, len(people.arm), inf, measure[0], n_arms)
        parts = [partial(arm_value, ranked, arm, measure, boundary) for arm in range(n_arms)]
    else:
        look = GroupedLook(people, groups, inf, goal)
        parts = [partial(look.value, arm, boundary) for arm in range(n_arms)]
    values: Floats = np.array(cut.side_by_side(*parts))
    reference, linked, apart = Staggering.of(cut)
    linked = sorted({*linked, *_shifted(people, n_arms, reference)} - {*apart})
    values[apart + linked] = unknown = np.nan, 0.0, goal.ceiling
    if not linked:
        return values
    if groups is None:
        table: Floats = np.zeros((n_arms, n_arms, N_FIELDS))
        for arm in linked:
            fill_pair(ranked, arm, reference, measure, boundary, boundary, table)
    else:
        table = look.table(n_arms, [(arm, reference) for arm in linked], boundary, boundary)
    level, lower, upper = values[reference]
    for arm in linked:
        difference = table[arm, reference, ESTIMATE]
        below = np.hypot(level - lower, difference - table[arm, reference, LOWER])
        above = np.hypot(upper - level, -table[reference, arm, LOWER] - difference)
        value = level + difference
        values[arm] = (
            unknown if np.isnan(value) else np.clip([value, value - below, value + above], 0, goal.ceiling)
        )
    return values


def _shifted(people: People, n_arms: int, reference: int) -> list[int]:
    """Return the arms whose weight lies in other periods than the reference's, as allocation adapted."""
    if np.count_nonzero(np.bincount(people.arm)) <= 2:
        return []
    block = np.arange(len(people.arm)) // BLOCK_SIZE
    counts = np.bincount(block * n_arms + people.arm, minlength=(block[-1] + 1) * n_arms).reshape(-1, n_arms)
    weight_so_far = (counts * (1 - counts / counts.sum(axis=1, keepdims=True))).cumsum(axis=0)
    with np.errstate(invalid="ignore"):  # an arm without weight has no value anyway
        share_so_far = weight_so_far / weight_so_far[-1]
    shift = np.abs(share_so_far - share_so_far[:, [reference]]).max(axis=0)
    return [int(arm) for arm in np.flatnonzero(shift > MOST_SHIFT)]
