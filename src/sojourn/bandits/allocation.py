"""How arms are drawn: from a posterior to the next person's probabilities, in simulation and live alike."""

from math import inf, log, sqrt
from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Bools, Floats, Ints
from sojourn.bandits.arrays import EVENTS, INFORMATION, Posterior, current_size, inner_kernel, lean_kernel
from sojourn.bandits.evidence import raise_to_needs
from sojourn.bandits.thompson import N_WORK_ROWS, beta_chances, contrast_variance, find_leader, normal_chances
from sojourn.kernels import kernel

#: The kinds of rule. Under `IN_PYTHON` the policy's own `chances` method stands in for `decide`.
EQUAL, THOMPSON, BETA_THOMPSON, BALANCE, COMMIT, EVIDENCE, IN_PYTHON = range(7)
#: Horizon Thompson sampling narrows in this many steps, so that a batch needs few integrals.
WIDTH_STEPS = 128
#: How far the balance rule lets an arm trail, in squared z, for a given shortfall in people.
BALANCE_SCALE = 1.7


class AllocationRule(NamedTuple):
    """How a policy turns its estimate into chances. The policies document the settings."""

    kind: int
    planned_size: int = 1
    urgency: float = 0.0
    precision: float = 0.0


class Allocation(NamedTuple):
    """A rule at work on one set of open arms, and its latest decision.

    Attributes
    ----------
    direction : float
        1 if sooner events are better, and -1 if later ones are.
    floor, control_share : float
        0 if there is none.
    rivals : ndarray
        The arms that compete: those that are open, less a control with a fixed share.
    assigned, probabilities : ndarray of shape (n_arms,)
    chances : ndarray of shape (n_rivals,)
        The probabilities among the rivals, before floors.
    width : ndarray of shape (1,)
        The factor on the posterior's spread.
    """

    rule: AllocationRule
    direction: float
    floor: float
    control_share: float
    rivals: Ints
    assigned: Ints
    probabilities: Floats
    chances: Floats
    width: Floats
    work: Floats

    @classmethod
    def start(
        cls,
        rule: AllocationRule,
        direction: float,
        floor: float,
        control_share: float,
        active: Bools,
        assigned: Ints,
    ) -> Self:
        """Prepare to decide among the active arms."""
        rivals = np.flatnonzero(active)[int(control_share > 0) :].astype(np.int64)
        n_arms = len(active)
        room = np.zeros(n_arms), np.zeros(len(rivals)), np.zeros(1), np.zeros((N_WORK_ROWS, n_arms))
        return cls(rule, direction, floor, control_share, rivals, assigned, *room)


@kernel(allocates=False, inline="always")
def decide(allocation: Allocation, posterior: Posterior, arrivals: int, refitted: bool) -> None:
    """Set the probabilities for the person who follows `arrivals` others.

    `refitted` says whether the posterior has changed since the last decision; if not, most decisions stand.
    """
    rule, width = allocation.rule, 1.0
    if rule.urgency > 0:
        width = _width(
            rule, allocation.direction, posterior.mean, allocation.rivals, allocation.assigned, arrivals
        )
    if refitted or rule.kind == BALANCE or width != allocation.width[0]:
        allocation.width[0] = width
        _set_probabilities(allocation, posterior, arrivals)


@lean_kernel
def apply_floors(allocation: Allocation, contenders: Ints) -> None:
    """Give the control its share and each rival the floor, and divide the rest by the contenders' chances."""
    rivals, probabilities = allocation.rivals, allocation.probabilities
    probabilities.fill(0.0)
    probabilities[0] = allocation.control_share
    for position in range(len(rivals)):
        probabilities[rivals[position]] = allocation.floor
    rest = max(0.0, 1 - allocation.control_share - len(rivals) * allocation.floor)
    for position in range(len(contenders)):
        probabilities[contenders[position]] += rest * allocation.chances[position]


@lean_kernel
def pick(probabilities: Floats, uniform: float) -> int:
    """Return the arm that a uniform draw from [0, 1) selects, which never has probability 0."""
    chosen, below = 0, 0.0
    for arm in range(len(probabilities)):
        chosen = arm if (probabilities[arm] > 0) & (uniform >= below) else chosen
        below += probabilities[arm]
    return chosen


@lean_kernel
def give_arm(allocation: Allocation, uniform: float, logged: Floats) -> int:
    """Pick an arm by the latest decision and count it, and copy the probabilities to `logged`."""
    for arm in range(len(logged)):
        logged[arm] = allocation.probabilities[arm]
    chosen = pick(allocation.probabilities, uniform)
    allocation.assigned[chosen] += 1
    return chosen


@inner_kernel
def is_committed(rule: AllocationRule, probabilities: Floats) -> bool:
    """Tell whether the latest decision was a commitment, which holds for good."""
    return bool(rule.kind == COMMIT and probabilities[0] != probabilities[1])


@inner_kernel
def people_to_come(planned_size: int, arrivals: int, n_rivals: int) -> int:
    """Return the people still expected, times the number of trailing arms."""
    return (current_size(planned_size, arrivals) - arrivals) * max(1, n_rivals - 1)


@inner_kernel
def _set_probabilities(allocation: Allocation, posterior: Posterior, arrivals: int) -> None:
    rule, direction = allocation.rule, allocation.direction
    rivals, work, chances = allocation.rivals, allocation.work, allocation.chances
    if rule.kind == EQUAL or len(rivals) == 1:
        chances.fill(1 / len(rivals))
    elif rule.kind in (THOMPSON, EVIDENCE):
        normal_chances(posterior, allocation.width[0], direction, rivals, allocation.assigned, work, chances)
        if rule.kind == EVIDENCE and posterior.totals[EVENTS]:
            leader = find_leader(direction, posterior.mean, rivals, allocation.assigned)
            raise_to_needs(posterior, direction, rivals, leader, rule.planned_size, chances)
    elif rule.kind == BETA_THOMPSON:
        beta_chances(posterior.outcomes, direction, rivals, work, chances)
    elif rule.kind == BALANCE:
        _balance(allocation, posterior, arrivals)
    elif is_committed(rule, allocation.probabilities):
        return
    else:
        lead = direction * (posterior.mean[0] - posterior.mean[1])
        exploring = lead == 0 or posterior.totals[INFORMATION] < rule.precision
        chances[0] = 0.5 if exploring else 1.0 * (lead > 0)
        chances[1] = 1 - chances[0]
    apply_floors(allocation, rivals)


@inner_kernel
def _width(
    rule: AllocationRule, direction: float, mean: Floats, rivals: Ints, assigned: Ints, arrivals: int
) -> float:
    """Return 1/c, where c² = 1 + urgency · (people on an average trailing arm) / (people still to come)."""
    trailing = -assigned[find_leader(direction, mean, rivals, assigned)]
    for position in range(len(rivals)):
        trailing += assigned[rivals[position]]
    to_come = people_to_come(rule.planned_size, arrivals, len(rivals))
    steps = WIDTH_STEPS * sqrt(to_come / (to_come + rule.urgency * trailing))
    return max(1, int(steps + 0.5)) / WIDTH_STEPS


@inner_kernel
def _balance(allocation: Allocation, posterior: Posterior, arrivals: int) -> None:
    """Choose the arm whose shortfall in people most outweighs its shortfall in z, or else the leader.

    With s its share of the people on it and on the leader, an arm's claim is √(−scale · ln 4s(1 − s)) − z.
    """
    rivals, assigned, claims = allocation.rivals, allocation.assigned, allocation.chances
    mean = posterior.mean
    leader = find_leader(allocation.direction, mean, rivals, assigned)
    event_share = (posterior.totals[EVENTS] + 1) / (arrivals + 1)
    patience = log(current_size(allocation.rule.planned_size, arrivals) / (arrivals + 1))
    scale = BALANCE_SCALE * sqrt(event_share * patience)
    highest = 0.0
    for position in range(len(rivals)):
        arm = rivals[position]
        claims[position] = 0.0 if mean[arm] == mean[leader] and assigned[arm] == assigned[leader] else -inf
        if assigned[arm] < assigned[leader]:
            share = (assigned[arm] + 1) / (assigned[arm] + assigned[leader] + 2)
            z = abs(mean[leader] - mean[arm]) / sqrt(contrast_variance(posterior.covariance, leader, arm))
            claims[position] = sqrt(-scale * log(4 * share * (1 - share))) - z
            highest = max(highest, claims[position])
    n_tied = 0
    for position in range(len(rivals)):
        n_tied += claims[position] == highest
    for position in range(len(rivals)):
        allocation.chances[position] = (claims[position] == highest) / n_tied
