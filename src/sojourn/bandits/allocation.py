"""From a posterior to the probabilities of the next assignment. Simulations and live experiments share it."""

from math import inf, log, sqrt
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.estimators.arrays import EVENTS, INFORMATION, Posterior, inner_kernel, lean_kernel
from sojourn.bandits.quadrature import (
    CENTRE,
    FAILURES,
    N_WORK_ROWS,
    SPREAD,
    SUCCESSES,
    add_chances_of_largest,
    normal_below,
)
from sojourn.bandits.rule import BALANCE, COMMIT, EQUAL, SHARES, THOMPSON, Rule, current_size
from sojourn.kernels import kernel

#: Horizon Thompson sampling narrows in this many steps, so that a batch needs few integrals.
WIDTH_STEPS = 128
BALANCE_SCALE = 1.7
#: The nodes and weights of three-point Gauss-Hermite quadrature.
HERMITE = ((0.0, 2 / 3), (-sqrt(3), 1 / 6), (sqrt(3), 1 / 6))
#: A row of the work array after those of the quadrature.
SHIFT = N_WORK_ROWS


class Allocation(NamedTuple):
    """What a decision needs beside the posterior, and its result.

    Attributes
    ----------
    rivals : ndarray
        The arms that compete: those that are open, less a control with a fixed share.
    assigned : ndarray of shape (n_arms,)
    probabilities : ndarray of shape (n_arms,)
        Those of the latest decision.
    chances : ndarray of shape (n_rivals,)
        The same among the rivals, before floors.
    width : ndarray of shape (1,)
        The factor on the posterior's spread that the latest decision used.
    """

    rivals: Ints
    assigned: Ints
    probabilities: Floats
    chances: Floats
    width: Floats
    work: Floats

    @classmethod
    def start(cls, rule: Rule, active: Bools, assigned: Ints) -> Self:
        """Prepare to decide among the active arms."""
        rivals = np.flatnonzero(active)[int(rule.control_share > 0) :].astype(np.int64)
        n_arms = len(active)
        return cls(
            rivals,
            assigned,
            np.zeros(n_arms),
            np.zeros(len(rivals)),
            np.zeros(1),
            np.zeros((SHIFT + 1, n_arms)),
        )


@kernel(allocates=False, inline="always")
def decide(rule: Rule, posterior: Posterior, allocation: Allocation, arrivals: int, refitted: bool) -> None:
    """Set the probabilities for the person who follows `arrivals` others.

    `refitted` says whether the posterior has changed since the last decision; if not, most decisions stand.
    """
    width = 1.0
    if rule.urgency > 0:
        width = _width(rule, posterior.mean, allocation.rivals, allocation.assigned, arrivals)
    if refitted or rule.choice == BALANCE or width != allocation.width[0]:
        allocation.width[0] = width
        _set_probabilities(rule, posterior, allocation, arrivals)


@lean_kernel
def pick(probabilities: Floats, uniform: float) -> int:
    """Return the arm that a uniform draw from [0, 1) selects, which never has probability 0."""
    chosen, below = 0, 0.0
    for arm in range(len(probabilities)):
        chosen = arm if (probabilities[arm] > 0) & (uniform >= below) else chosen
        below += probabilities[arm]
    return chosen


@lean_kernel
def is_committed(rule: Rule, probabilities: Floats) -> bool:
    """Tell whether the latest decision was a commitment, which holds for good."""
    return bool(rule.choice == COMMIT and probabilities[0] != probabilities[1])


@inner_kernel
def _set_probabilities(rule: Rule, posterior: Posterior, allocation: Allocation, arrivals: int) -> None:
    rivals, chances, probabilities = allocation.rivals, allocation.chances, allocation.probabilities
    n_rivals = len(rivals)
    if rule.choice == EQUAL or n_rivals == 1:
        chances.fill(1 / n_rivals)
    elif rule.choice == THOMPSON and rule.model == SHARES:
        _beta_thompson(rule.direction, posterior.outcomes, allocation)
    elif rule.choice == THOMPSON and n_rivals == 2:
        lead = rule.direction * (posterior.mean[rivals[0]] - posterior.mean[rivals[1]])
        z = lead / (allocation.width[0] * sqrt(_variance(posterior.covariance, rivals[0], rivals[1])))
        trailing = normal_below(-abs(z))
        chances[0], chances[1] = (1 - trailing, trailing) if z > 0 else (trailing, 1 - trailing)
    elif rule.choice == THOMPSON:
        _normal_thompson(rule.direction, posterior, allocation)
    elif rule.choice == BALANCE:
        _balance(rule, posterior, allocation, arrivals)
    elif is_committed(rule, probabilities):
        return
    else:
        lead = rule.direction * (posterior.mean[0] - posterior.mean[1])
        exploring = lead == 0 or posterior.totals[INFORMATION] < rule.precision
        chances[0] = 0.5 if exploring else 1.0 * (lead > 0)
        chances[1] = 1 - chances[0]

    probabilities.fill(0.0)
    probabilities[0] = rule.control_share
    free = max(0.0, 1 - rule.control_share - n_rivals * rule.floor)
    for rival in range(n_rivals):
        probabilities[rivals[rival]] = rule.floor + free * chances[rival]


@inner_kernel
def _variance(covariance: Floats, arm: int, other: int) -> float:
    return float(covariance[arm, arm] + covariance[other, other] - 2 * covariance[arm, other])


@inner_kernel
def _leader(direction: float, mean: Floats, rivals: Ints, assigned: Ints) -> int:
    """Return the rival with the best estimate; of equals, the one given to the fewest."""
    leader = rivals[0]
    for position in range(1, len(rivals)):
        arm = rivals[position]
        lead = direction * (mean[arm] - mean[leader])
        if lead > 0 or (lead == 0 and assigned[arm] < assigned[leader]):
            leader = arm
    return int(leader)


@inner_kernel
def _width(rule: Rule, mean: Floats, rivals: Ints, assigned: Ints, arrivals: int) -> float:
    """Return 1/c, where c² = 1 + urgency · (people on an average trailing arm) / (people still to come)."""
    trailing = -assigned[_leader(rule.direction, mean, rivals, assigned)]
    for position in range(len(rivals)):
        trailing += assigned[rivals[position]]
    to_come = (current_size(rule.planned_size, arrivals) - arrivals) * max(1, len(rivals) - 1)
    return max(1, int(WIDTH_STEPS * sqrt(to_come / (to_come + rule.urgency * trailing)) + 0.5)) / WIDTH_STEPS


@inner_kernel
def _normal_thompson(direction: float, posterior: Posterior, allocation: Allocation) -> None:
    """Integrate over independent draws whose contrasts have the posterior's variances.

    Such draws always exist for three arms. With more, well-observed arms move together against those known
    mostly from the prior, so an outer integral runs over the error that they share.
    """
    mean, covariance, rivals, work = posterior.mean, posterior.covariance, allocation.rivals, allocation.work
    n_rivals, shift = len(rivals), work[SHIFT]
    shift.fill(0.0)
    shared = n_rivals > 3 and _shared_error(covariance, shift)
    leader = _leader(direction, mean, rivals, allocation.assigned)
    own = _leader_variance(posterior, shift, rivals, leader)
    allocation.chances.fill(0.0)
    for node, weight in HERMITE:
        for position in range(n_rivals):
            arm = rivals[position]
            moved = allocation.width[0] * node * (shift[arm] - shift[leader])
            variance = own if arm == leader else _residual(covariance, shift, leader, arm) - own
            work[CENTRE, position] = direction * (mean[arm] - mean[leader]) + moved
            work[SPREAD, position] = allocation.width[0] * sqrt(variance)
        add_chances_of_largest(work, n_rivals, weight if shared else 1.0, allocation.chances)
        if not shared:
            break


@inner_kernel
def _shared_error(covariance: Floats, shift: Floats) -> bool:
    """Set how far each arm moves with the error that the best-known arm shares, if it shares any."""
    anchor, shared = 0, 0.0
    for arm in range(len(shift)):
        anchor = arm if covariance[arm, arm] < covariance[anchor, anchor] else anchor
    for arm in range(len(shift)):
        shared = shared if arm == anchor else max(shared, covariance[arm, anchor])
    if shared > 0:
        for arm in range(len(shift)):
            shift[arm] = min(covariance[arm, anchor], shared) / sqrt(shared)
    return shared > 0


@inner_kernel
def _residual(covariance: Floats, shift: Floats, arm: int, other: int) -> float:
    return float(_variance(covariance, arm, other) - (shift[arm] - shift[other]) ** 2)


@inner_kernel
def _leader_variance(posterior: Posterior, shift: Floats, rivals: Ints, leader: int) -> float:
    """Return the leader's own part of its contrasts' variances, judged by its two closest challengers."""
    mean, covariance = posterior.mean, posterior.covariance
    second = third = leader
    second_z = third_z = least = inf
    for position in range(len(rivals)):
        arm = rivals[position]
        if arm != leader:
            variance = _residual(covariance, shift, leader, arm)
            z, least = abs(mean[leader] - mean[arm]) / sqrt(variance), min(least, variance)
            if z < second_z:
                third, third_z, second, second_z = second, second_z, arm, z
            elif z < third_z:
                third, third_z = arm, z
    both = _residual(covariance, shift, leader, second) + _residual(covariance, shift, leader, third)
    return min(max((both - _residual(covariance, shift, second, third)) / 2, 1e-4 * least), 0.9999 * least)


@inner_kernel
def _beta_thompson(direction: float, outcomes: Floats, allocation: Allocation) -> None:
    rivals, work, good = allocation.rivals, allocation.work, int(direction > 0)
    for position in range(len(rivals)):
        successes, failures = outcomes[rivals[position], good] + 1, outcomes[rivals[position], 1 - good] + 1
        work[SUCCESSES, position], work[FAILURES, position] = successes, failures
        work[CENTRE, position] = log(successes / failures)
        work[SPREAD, position] = sqrt(1 / successes + 1 / failures)
    allocation.chances.fill(0.0)
    add_chances_of_largest(work, len(rivals), 1.0, allocation.chances)


@inner_kernel
def _balance(rule: Rule, posterior: Posterior, allocation: Allocation, arrivals: int) -> None:
    """Choose the arm whose shortfall in people most outweighs its shortfall in z, or else the leader."""
    mean, rivals, assigned, chances = (
        posterior.mean,
        allocation.rivals,
        allocation.assigned,
        allocation.chances,
    )
    leader = _leader(rule.direction, mean, rivals, assigned)
    patience = log(current_size(rule.planned_size, arrivals) / (arrivals + 1))
    scale = BALANCE_SCALE * sqrt((posterior.totals[EVENTS] + 1) / (arrivals + 1) * patience)
    highest = 0.0
    for position in range(len(rivals)):
        arm = rivals[position]
        chances[position] = 0.0 if mean[arm] == mean[leader] and assigned[arm] == assigned[leader] else -inf
        if assigned[arm] < assigned[leader]:
            share = (assigned[arm] + 1) / (assigned[arm] + assigned[leader] + 2)
            z = abs(mean[leader] - mean[arm]) / sqrt(_variance(posterior.covariance, leader, arm))
            chances[position] = sqrt(-scale * log(4 * share * (1 - share))) - z
            highest = max(highest, chances[position])
    n_tied = 0
    for position in range(len(rivals)):
        n_tied += chances[position] == highest
    for position in range(len(rivals)):
        chances[position] = (chances[position] == highest) / n_tied
