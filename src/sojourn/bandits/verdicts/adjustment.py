"""Kernels that compare two arms among strata, clusters and competing events.

Strata enter the overlap weights, and competing events the hazards, which then go through `pair_curves` as any
others do. What strata and clusters do to the variance is one factor on it, the design effect, which comes
from each person's influence on the estimate. `side` is 0 or 1, and people come oldest first.
"""

from math import exp, inf, sqrt
from typing import NamedTuple

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.verdicts.confidence_sequence import FARTHEST
from sojourn.bandits.verdicts.pair_curves import PairCurves, pair_curves, weighted_hazards
from sojourn.kernels import kernel

#: The weights are fitted in at most so many sweeps, until both arms' totals agree to this share.
MOST_SWEEPS, BALANCE_TOLERANCE = 50, 1e-6
#: Strata are not believed to leave less than this share of the variance, which a few events could suggest.
LEAST_VARIANCE_LEFT = 0.2
#: A unit with this leverage is alone in its arm or stratum, and its residual shows nothing.
MOST_LEVERAGE = 0.99
#: The search for a log hazard ratio halves its range so many times.
N_HALVINGS = 36


class Members(NamedTuple):
    """The people on two sides of a comparison. `competing` marks those whose event will never come."""

    age: Floats
    event: Bools
    competing: Bools
    side: Ints
    weight: Floats
    stratum: Ints
    cluster: Ints


class Spread(NamedTuple):
    """The factors by which strata and then clusters change a variance, and the degrees of freedom."""

    strata: float
    clusters: float
    freedom: float


@kernel()
def overlap_weights(side: Ints, block: Ints, stratum: Ints) -> Floats:
    """Return each person's fitted chance of the other side, given their block and stratum.

    The log odds are a block's plus a stratum's. At the maximum of that likelihood the two sides
    weigh the same
    in every block and in every stratum. Where only one side is present, the weight is 0.
    """
    odds, counts = np.ones(len(side)), np.ones(len(side), np.bool_)
    for _ in range(MOST_SWEEPS):
        imbalance = _balance(side, block, odds, counts) + _balance(side, stratum, odds, counts)
        if imbalance < BALANCE_TOLERANCE:
            break
    weight = np.zeros(len(side))
    for person in range(len(side)):
        weight[person] = counts[person] * _other_side(side[person], odds[person])
    return weight


@kernel()
def _other_side(side: int, odds: float) -> float:
    return (1.0 if side else odds) / (1 + odds)


@kernel()
def _balance(side: Ints, level: Ints, odds: Floats, counts: Bools) -> float:
    """Scale the odds of side 1 at each level by the ratio of the sides' weights; return the worst gap."""
    totals, worst = np.zeros((2, level.max() + 1 if len(level) else 0)), 0.0
    for person in range(len(side)):
        totals[side[person], level[person]] += counts[person] * _other_side(side[person], odds[person])
    for person in range(len(side)):
        first, second = totals[0, level[person]], totals[1, level[person]]
        if counts[person] and first > 0 and second > 0:
            odds[person] *= second / first
            worst = max(worst, abs(second / first - 1))
        elif counts[person]:
            counts[person], worst = False, 1.0
    return worst


@kernel()
def _incidence(ages: Floats, own: Floats, other: Floats, at_risk: Floats) -> tuple[Floats, Floats, Floats]:
    """Turn the hazards of the event and of competing ones into the hazard of the cumulative incidence F.

    With S the share free of both, it is own · S / (1 − F), whose product gives Aalen and Johansen's estimate.
    Also returns the numbers at risk on that scale, and the last S / (1 − F).
    """
    hazard, enlarged, still_open = np.zeros_like(own), np.zeros_like(own), np.ones(2)
    for arm in range(2):
        for row in range(len(ages)):
            if at_risk[arm, row] > 0 and still_open[arm] > 0:
                hazard[arm, row] = own[arm, row] * still_open[arm]
                enlarged[arm, row] = at_risk[arm, row] / still_open[arm]
                if hazard[arm, row] < 1:
                    still_open[arm] *= max(1 - own[arm, row] - other[arm, row], 0.0) / (1 - hazard[arm, row])
    return hazard, enlarged, still_open


@kernel()
def goal_curves(members: Members, end: float, is_share: bool) -> tuple[PairCurves, Floats]:
    """Return the two sides' curves put through a goal, and how much each person's outcome moves their own."""
    ages, own, at_risk = weighted_hazards(members.age, members.event, members.side, members.weight)
    other = weighted_hazards(members.age, members.competing, members.side, members.weight)[1]
    hazard, enlarged, still_open = _incidence(ages, own, other, at_risk)
    curves = pair_curves(ages, hazard, enlarged, end, is_share)
    for arm in range(2):
        curves.unseen[arm] *= still_open[arm]
    loss = np.ones(len(ages)) if is_share else end - ages
    return curves, _influence(members, np.searchsorted(ages, members.age, side="right") - 1, own, other, loss)


@kernel()
def _influence(members: Members, row_of: Ints, own: Floats, other: Floats, loss: Floats) -> Floats:
    """Return each person's influence on their side's mean loss.

    With L the loss to an event at an age and R that still to come after it, the event there adds L − R and a
    competing one −R. Each is less its expectation, and over the share that is still followed.
    """
    n_rows = len(loss)
    at_risk, to_come = np.zeros((2, n_rows + 1)), np.zeros((2, n_rows))
    for person in range(len(row_of)):
        at_risk[members.side[person], row_of[person]] += members.weight[person]
    scale, expected = np.zeros((2, n_rows)), np.zeros((2, n_rows))
    for arm in range(2):
        later = 0.0
        for row in range(n_rows - 1, -1, -1):
            at_risk[arm, row] += at_risk[arm, row + 1]
            to_come[arm, row] = later
            later += own[arm, row] * (loss[row] - later) - other[arm, row] * later
        free, so_far = 1.0, 0.0
        for row in range(n_rows):
            if at_risk[arm, row] > 0:
                scale[arm, row] = free * at_risk[arm, 0] / at_risk[arm, row]
            gap = loss[row] - to_come[arm, row]
            so_far += scale[arm, row] * (own[arm, row] * gap - other[arm, row] * to_come[arm, row])
            expected[arm, row] = so_far
            free *= 1 - own[arm, row] - other[arm, row]
    influence = np.zeros(len(row_of))
    for person in range(len(row_of)):
        arm, row = members.side[person], row_of[person]
        ended = members.event[person] or members.competing[person]
        jump = members.event[person] * loss[row] - ended * to_come[arm, row]
        influence[person] = scale[arm, row] * jump - expected[arm, row]
    return influence


@kernel()
def spread_of(members: Members, influence: Floats) -> Spread:
    """Compare the influences' sum of squares with that left within strata, and that with the clusters' own.

    Each square is divided by one less its leverage, and the degrees of freedom are Satterthwaite's, after
    Bell and McCaffrey. Clusters are never taken to lower the variance.
    """
    side, weight, stratum, cluster = members.side, members.weight, members.stratum, members.cluster
    if side.sum() in (0, len(side)):
        return Spread(1.0, 1.0, 0.0)
    of_side, of_stratum = np.bincount(side, weight), np.bincount(stratum, weight)
    in_stratum, in_all = np.bincount(stratum, weight * influence), weight.sum()
    n_clusters = cluster.max() + 1
    sums, leverages, shares = np.zeros(n_clusters), np.zeros(n_clusters), np.zeros((2, n_clusters))
    plain = within = between = 0.0
    for person in range(len(side)):
        share = weight[person] / of_side[side[person]]
        residual = influence[person] - in_stratum[stratum[person]] / of_stratum[stratum[person]]
        leverage = share + weight[person] / of_stratum[stratum[person]] - weight[person] / in_all
        plain += (share * influence[person]) ** 2 / (1 - min(share, MOST_LEVERAGE))
        within += (share * residual) ** 2 / (1 - min(leverage, MOST_LEVERAGE))
        sums[cluster[person]] += share * residual * (1 - 2 * side[person])
        leverages[cluster[person]] += leverage
        shares[side[person], cluster[person]] += share
    for each in range(n_clusters):
        between += sums[each] ** 2 / (1 - min(leverages[each], MOST_LEVERAGE))
    freedom = _freedom(shares, int(np.count_nonzero(of_stratum)))
    if within == 0:
        return Spread(1.0, 1.0, freedom)
    return Spread(max(within / plain, LEAST_VARIANCE_LEFT), max(between / within, 1.0), freedom)


@kernel()
def _freedom(shares: Floats, n_strata: int) -> float:
    """Return the degrees of freedom, given each cluster's share of its side."""
    variance = variance_of_that = 0.0
    for arm in range(2):
        squares = (shares[arm] ** 2).sum()
        own_freedom = squares**2 / (shares[arm] ** 4).sum() - 1
        if own_freedom < 1e-9:
            return 0.0
        variance += squares
        variance_of_that += squares**2 / own_freedom
    spare = int(np.count_nonzero(shares)) - 2
    return float(variance**2 / variance_of_that * max(spare - (n_strata - 1), 0) / spare)


@kernel()
def stratified_rows(members: Members) -> tuple[Floats, Floats, Ints, Ints]:
    """Return both sides' effective events and numbers at risk at each age of each stratum.

    Also returns the first and the last row at which each person is at risk. Half of the tied events have left
    the risk set, which comes close to Efron's rule.
    """
    n_people = len(members.age)
    events, at_risk = np.zeros((2, n_people)), np.zeros((2, n_people))
    first, last, n_rows = np.zeros(n_people, np.int64), np.zeros(n_people, np.int64), 0
    order, start = np.argsort(members.stratum, kind="mergesort"), 0
    for size in np.bincount(members.stratum):
        who, start = order[start : start + size], start + size
        age, side, weight = members.age[who], members.side[who], members.weight[who]
        ages, own, effective = weighted_hazards(age, members.event[who], side, weight)
        other = weighted_hazards(age, members.competing[who], side, weight)[1]
        hazard, enlarged, _ = _incidence(ages, own, other, effective)
        for row in range(len(ages)):
            tied = hazard[0, row] * enlarged[0, row] + hazard[1, row] * enlarged[1, row]
            gone = (tied - 1) / tied / 2 if tied > 1 else 0.0
            for arm in range(2 * (enlarged[0, row] > 0 and enlarged[1, row] > 0)):
                events[arm, n_rows + row] = hazard[arm, row] * enlarged[arm, row]
                at_risk[arm, n_rows + row] = enlarged[arm, row] * (1 - gone * hazard[arm, row])
        rows = np.searchsorted(ages, age, side="right") - 1
        for place in range(size):
            first[who[place]] = n_rows
            last[who[place]] = n_rows + (len(ages) - 1 if members.competing[who[place]] else rows[place])
        n_rows += len(ages)
    return events, at_risk, first, last


@kernel()
def score(events: Floats, at_risk: Floats, log_ratio: float) -> tuple[float, float]:
    """Return Cox's score and information at a log hazard ratio of side 1 to side 0."""
    ratio, total, information = exp(log_ratio), 0.0, 0.0
    for row in range(events.shape[1]):
        both = events[0, row] + events[1, row]
        if both > 0:
            first, second = at_risk[0, row], ratio * at_risk[1, row]
            total += (events[1, row] * first - events[0, row] * second) / (first + second)
            information += both * first * second / (first + second) ** 2
    return total, information


@kernel()
def log_ratio_at(events: Floats, at_risk: Floats, z: float, prior: float) -> float:
    """Return the log hazard ratio at which the score lies z standard errors from 0: an upper limit if z < 0.

    `prior` is the precision of a normal prior about 0.
    """
    low, high = -FARTHEST, FARTHEST
    for _ in range(N_HALVINGS):
        middle = (low + high) / 2
        total, information = score(events, at_risk, middle)
        low, high = (middle, high) if total - prior * middle > z * sqrt(information) else (low, middle)
    return -inf if low == -FARTHEST else inf if high == FARTHEST else (low + high) / 2
