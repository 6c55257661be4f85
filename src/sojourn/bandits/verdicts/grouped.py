"""The tables of `differences` and `log_ratio_table` for people in strata or clusters, or under a limit."""

from collections.abc import Iterable
from math import inf, sqrt
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import People
from sojourn.bandits.goals import Goal, HazardRatio, last_age
from sojourn.bandits.verdicts.adjustment import (
    Members,
    Spread,
    goal_curves,
    log_ratio_at,
    overlap_weights,
    score,
    spread_of,
    stratified_rows,
)
from sojourn.bandits.verdicts.boundaries import Boundary, critical_z
from sojourn.bandits.verdicts.confidence_sequence import BLOCK_SIZE
from sojourn.bandits.verdicts.differences import (
    ESTIMATE,
    JOINT_LOWER,
    LEAD,
    LOWER,
    N_FIELDS,
    is_known,
    oldest_first,
)
from sojourn.bandits.verdicts.pair_curves import limit
from sojourn.survival.criteria import Criterion

#: A block also holds at least so many clusters, or it would often have only one of two arms.
LEAST_CLUSTERS_IN_BLOCK = 10


class Groups(NamedTuple):
    """What else the comparison must know of each person, in order of entry. Codes count from 0.

    Attributes
    ----------
    block : ndarray
        Those who were randomised at about the same time, with about the same chances.
    stratum : ndarray
    cluster : ndarray or None
    competing : ndarray
        Marks those whose follow-up ends in a competing event, after which the event never comes.
    """

    block: Ints
    stratum: Ints
    cluster: Ints | None
    competing: Bools

    @classmethod
    def of(cls, competing: Bools, stratum: Ints | None, cluster: Ints | None, offer: Ints | None) -> Self:
        """Form the blocks. `offer` codes the chances of limited arms. A cluster goes by its first member."""
        n_people = len(competing)
        nobody = np.zeros(n_people, np.int64)
        block, offer = np.arange(n_people) // BLOCK_SIZE, nobody if offer is None else offer
        if cluster is not None and n_people:
            _, founders, cluster = np.unique(cluster, return_index=True, return_inverse=True)
            in_block = max(LEAST_CLUSTERS_IN_BLOCK, BLOCK_SIZE * len(founders) // n_people)
            block, offer = founders.argsort().argsort()[cluster] // in_block, offer[founders[cluster]]
        block = np.unique(block * (offer.max(initial=0) + 1) + offer, return_inverse=True)[1]
        return cls(block, nobody if stratum is None else stratum.astype(np.int64), cluster, competing)


class GroupedLook:
    """People as known at one moment, up to the goal's time."""

    def __init__(self, people: People, groups: Groups, now: float, goal: Goal) -> None:
        seen = int(people.entry.searchsorted(now, side="right"))
        ended = people._replace(event=people.event | groups.competing)
        self._age, has_ended, order = oldest_first(ended, seen, now, last_age(goal))
        self._competing = has_ended & groups.competing[order]
        self._event = has_ended & ~self._competing
        self._arm, self._block, self._stratum = people.arm[order], groups.block[order], groups.stratum[order]
        self._is_clustered = groups.cluster is not None
        self._cluster = order if groups.cluster is None else groups.cluster[order]
        self._goal = goal

    def table(
        self, n_arms: int, pairs: Iterable[tuple[int, int]], alone: Boundary, joint: Boundary
    ) -> Floats:
        """Return the table of differences, filled in for some pairs of arms."""
        table = np.zeros((n_arms, n_arms, N_FIELDS))
        for arm, other in pairs:
            members = self._members(self._arm == arm, self._arm == other)
            if isinstance(self._goal, HazardRatio):
                estimate, lead, limits = self._log_ratio(members, (alone, joint))
            else:
                estimate, lead, limits = self._difference(members, self._goal, (alone, joint))
            table[arm, other, ESTIMATE], table[other, arm, ESTIMATE] = estimate, -estimate
            table[arm, other, LEAD], table[other, arm, LEAD] = lead, -lead
            for field, (lower, upper) in zip((LOWER, JOINT_LOWER), limits, strict=True):
                table[arm, other, field], table[other, arm, field] = lower, -upper
        return table

    def value(self, arm: int, joint: Boundary) -> tuple[float, float, float]:
        """Return an arm's value and its limits, as `arm_value` does."""
        assert isinstance(self._goal, Criterion)
        members = self._members(self._arm == arm, self._arm != arm)
        curves, influence = goal_curves(members, self._goal.end, self._goal.is_probability)
        # Strata make a difference more precise, but not a level, which rests on one side's clusters alone.
        spread = spread_of(members._replace(stratum=0 * members.stratum), influence * (members.side == 0))
        z = self._z(joint, curves.information, spread._replace(freedom=spread.freedom / 2))
        value = curves.value[0] if is_known(curves, curves.unseen[0]) else np.nan
        return value, limit(curves, -z, 0.0), limit(curves, z, 0.0)

    def _members(self, first: Bools, second: Bools) -> Members:
        rows = np.flatnonzero(first | second)
        weight = overlap_weights(second[rows].astype(np.int64), self._block[rows], self._stratum[rows])
        rows, weight = rows[weight > 0], weight[weight > 0]
        outcomes = self._age[rows], self._event[rows], self._competing[rows]
        return Members(
            *outcomes, second[rows].astype(np.int64), weight, self._stratum[rows], self._cluster[rows]
        )

    def _z(self, boundary: Boundary, information: float, spread: Spread) -> float:
        """Return the boundary in the standard errors of independent people without strata."""
        design_effect = spread.strata * spread.clusters
        z = critical_z(boundary, information / design_effect) if boundary.alpha else inf
        if self._is_clustered and z < inf:
            from scipy.special import ndtr, stdtrit  # slow to load, and only clusters need it

            z = -float(stdtrit(spread.freedom, float(ndtr(-z)))) if spread.freedom >= 0.5 else inf
        return z * sqrt(design_effect)

    def _difference(
        self, members: Members, goal: Criterion, boundaries: Iterable[Boundary]
    ) -> tuple[float, float, list[tuple[float, float]]]:
        curves, influence = goal_curves(members, goal.end, goal.is_probability)
        spread = spread_of(members, influence)
        estimate = curves.value[0] - curves.value[1] if is_known(curves, curves.unseen.sum()) else np.nan
        zs = [self._z(boundary, curves.information, spread) for boundary in boundaries]
        return estimate, curves.lead, [(limit(curves, -z, 1.0), limit(curves, z, 1.0)) for z in zs]

    def _log_ratio(
        self, members: Members, boundaries: Iterable[Boundary]
    ) -> tuple[float, float, list[tuple[float, float]]]:
        """Return the second arm's log hazard ratio to the first within strata, with score limits."""
        events, at_risk, first, last = stratified_rows(members)
        if not events.any():
            return np.nan, 0.0, [(-inf, inf) for _ in boundaries]
        # A standard normal prior keeps the estimate finite while an arm has no event.
        estimate = log_ratio_at(events, at_risk, 0.0, 0.0 if events.any(axis=1).all() else 1.0)
        ratios = np.exp([0.0, estimate])
        baseline = events.sum(axis=0) / np.maximum(ratios @ at_risk, np.finfo(float).tiny)
        cumulative = np.append(0.0, baseline.cumsum())
        residual = members.event - ratios[members.side] * (cumulative[last + 1] - cumulative[first])
        spread = spread_of(members, residual)._replace(strata=1.0)  # the risk sets are within strata already
        zs = [self._z(boundary, score(events, at_risk, 0.0)[1], spread) for boundary in boundaries]
        limits = [
            (log_ratio_at(events, at_risk, z, 0.0), log_ratio_at(events, at_risk, -z, 0.0))
            if z < inf
            else (-inf, inf)
            for z in zs
        ]
        return estimate, estimate, limits
