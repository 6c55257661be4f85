"""Every two arms' difference in a restricted mean or a share, with its limits, as of one moment.

A table of differences has the shape (n_arms, n_arms, N_FIELDS), and holds the row's arm less the column's.
"""

from math import nan
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import People
from sojourn.bandits.verdicts.boundaries import Boundary, critical_z
from sojourn.bandits.verdicts.confidence_sequence import BLOCK_SIZE
from sojourn.bandits.verdicts.pair_curves import PairCurves, limit, pair_curves, weighted_hazards
from sojourn.kernels import kernel
from sojourn.survival.ties import TIME_TOLERANCE

#: The estimate, the difference over the ages seen, and the lower limit for this pair alone and for it among
#: all those with one of its arms. An upper limit is minus the lower one of the arms the other way round.
N_FIELDS = 4
ESTIMATE, LEAD, LOWER, JOINT_LOWER = range(N_FIELDS)
#: There is no estimate while the ages not yet seen could change it by this share of the goal's whole range.
MOST_UNSEEN = 0.01


class Ranked(NamedTuple):
    """People, oldest first. An arm's own are at the `places` from its entry in `bounds` to the next."""

    age: Floats
    event: Bools
    order: Ints
    places: Ints
    bounds: Ints


@kernel()
def differences(
    people: People,
    seen: int,
    now: float,
    goal: tuple[float, bool],
    alone: Boundary,
    joint: Boundary,
    table: Floats,
) -> None:
    """Fill a table from what was known at `now` of the first `seen` people.

    `goal` is its time, and whether it is a share.
    """
    ranked = by_arm(people, seen, now, goal[0], len(table))
    for arm in range(len(table)):
        for other in range(arm):
            fill_pair(ranked, arm, other, goal, alone, joint, table)


@kernel()
def by_arm(people: People, seen: int, now: float, end: float, n_arms: int) -> Ranked:
    """Return what `oldest_first` does, and where each arm's people are in it."""
    age, event, order = oldest_first(people, seen, now, end)
    arms, bounds = people.arm[order], np.zeros(n_arms + 1, np.int64)
    for place in range(seen):
        bounds[arms[place] + 1] += 1
    bounds = np.cumsum(bounds)
    places, free = np.empty(seen, np.int64), bounds.copy()
    for place in range(seen):
        places[free[arms[place]]] = place
        free[arms[place]] += 1
    return Ranked(age, event, order, places, bounds)


@kernel()
def fill_pair(
    ranked: Ranked,
    one: int,
    two: int,
    goal: tuple[float, bool],
    alone: Boundary,
    joint: Boundary,
    table: Floats,
) -> None:
    """Fill in a table for two arms, both ways round."""
    (age, event, order, places, bounds), arm, other = ranked, max(one, two), min(one, two)
    both, side = _merged(places[bounds[arm] : bounds[arm + 1]], places[bounds[other] : bounds[other + 1]])
    curves = _curves(age[both], event[both], side, order[both], goal)
    estimate = curves.value[0] - curves.value[1] if is_known(curves, curves.unseen.sum()) else nan
    table[arm, other, ESTIMATE], table[other, arm, ESTIMATE] = estimate, -estimate
    table[arm, other, LEAD], table[other, arm, LEAD] = curves.lead, -curves.lead
    for field, boundary in ((LOWER, alone), (JOINT_LOWER, joint)):
        z = critical_z(boundary, curves.information)
        table[arm, other, field] = limit(curves, -z, 1.0)
        table[other, arm, field] = -limit(curves, z, 1.0)


@kernel()
def arm_value(
    ranked: Ranked, arm: int, goal: tuple[float, bool], joint: Boundary
) -> tuple[float, float, float]:
    """Return an arm's value and its limits. Its curve is put on a par with that of the rest."""
    age, event, order, places, bounds = ranked
    side = np.ones(len(age), np.int64)
    for place in places[bounds[arm] : bounds[arm + 1]]:
        side[place] = 0
    curves = _curves(age, event, side, order, goal)
    z = critical_z(joint, curves.information)
    value = curves.value[0] if is_known(curves, curves.unseen[0]) else nan
    return value, limit(curves, -z, 0.0), limit(curves, z, 0.0)


@kernel()
def oldest_first(people: People, seen: int, now: float, end: float) -> tuple[Floats, Bools, Ints]:
    """Return people's ages and events up to the goal's time, and their places in the order of entry."""
    age, event = np.empty(seen), np.empty(seen, np.bool_)
    for person in range(seen):
        followed = max(min(now - people.entry[person], end), 0.0)
        ended = people.duration[person] * (1 - TIME_TOLERANCE) <= followed
        age[person], event[person] = min(people.duration[person], followed), ended and people.event[person]
    order = np.argsort(-age, kind="mergesort")
    return age[order], event[order], order


@kernel()
def _merged(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Merge two increasing lists, and say from which each item came."""
    both, side = np.empty(len(first) + len(second), np.int64), np.zeros(len(first) + len(second), np.int64)
    taken = 0
    for place in range(len(both)):
        if taken < len(first) and (place - taken == len(second) or first[taken] < second[place - taken]):
            both[place] = first[taken]
            taken += 1
        else:
            both[place], side[place] = second[place - taken], 1
    return both, side


@kernel()
def _curves(age: Floats, event: Bools, side: Ints, entered: Ints, goal: tuple[float, bool]) -> PairCurves:
    in_block, weights = np.zeros((2, entered.max() // BLOCK_SIZE + 1 if len(age) else 0)), np.zeros(len(age))
    for person in range(len(age)):
        in_block[side[person], entered[person] // BLOCK_SIZE] += 1
    for person in range(len(age)):
        counts = in_block[:, entered[person] // BLOCK_SIZE]
        weights[person] = counts[1 - side[person]] / (counts[0] + counts[1])
    ages, hazard, at_risk = weighted_hazards(age, event, side, weights)
    return pair_curves(ages, hazard, at_risk, goal[0], goal[1])


@kernel()
def is_known(curves: PairCurves, unseen: float) -> bool:
    """Say whether the ages not yet seen matter so little that an estimate can be given."""
    return bool(unseen <= MOST_UNSEEN * curves.ceiling)
