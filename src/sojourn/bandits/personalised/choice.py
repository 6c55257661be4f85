"""From the posterior to one person's probabilities. Simulations and live experiments share it."""

from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Floats, Ints
from sojourn.bandits.allocation import Allocation, apply_floors, people_to_come
from sojourn.bandits.arrays import ZERO, Posterior, lean_kernel, summing_kernel
from sojourn.bandits.personalised.posterior import Coefficients
from sojourn.bandits.thompson import contrast_variance, find_leader, normal_chances

#: An arm that trails by more standard deviations than this is left out of the integral, and keeps its floor.
OUT_OF_REACH = 4.5


class Chooser(NamedTuple):
    """The settings and the working memory for deciding among one set of open arms.

    Attributes
    ----------
    allocation : Allocation
        Its `probabilities` are those of the latest decision.
    sharpness : float
    person : Posterior
        Of the latest person's log hazard ratios against the first arm.
    close : ndarray of shape (n_arms,)
        Room for the rivals that are within reach.
    """

    allocation: Allocation
    sharpness: float
    person: Posterior
    close: Ints

    @classmethod
    def start(cls, allocation: Allocation, sharpness: float) -> Self:
        """Prepare to decide among the allocation's rivals."""
        n_arms = len(allocation.assigned)
        person = Posterior.empty(n_arms)
        person.covariance.fill(0.0)
        return cls(allocation, sharpness, person, np.zeros(n_arms, np.int64))


@summing_kernel
def _project(coefficients: Coefficients, x: Floats, divisor: float, person: Posterior) -> None:
    """Set each arm's mean to βₐ·x, and each covariance to xᵀ Σₐᵦ x / divisor."""
    n_others, n_terms = coefficients.mean.shape
    for arm in range(n_others):
        total = 0.0
        for term in range(n_terms):
            total += coefficients.mean[arm, term] * x[term]
        person.mean[arm + 1] = total
        for other in range(arm + 1):
            total = 0.0
            for term in range(n_terms):
                row, inner = coefficients.covariance[arm, term, other], 0.0
                for second in range(n_terms):
                    inner += row[second] * x[second]
                total += inner * x[term]
            person.covariance[arm + 1, other + 1] = person.covariance[other + 1, arm + 1] = total / divisor


@lean_kernel
def decide_for(chooser: Chooser, coefficients: Coefficients, x: Floats, arrivals: int) -> None:
    """Set the probabilities for the person with these terms, who follows `arrivals` others."""
    allocation, sharpness, person, close = chooser
    rule, direction, rivals, assigned = (
        allocation.rule,
        allocation.direction,
        allocation.rivals,
        allocation.assigned,
    )
    everyone = most = 0
    for arm in rivals:
        everyone, most = everyone + assigned[arm], max(most, assigned[arm])
    narrowing = rule.urgency * (everyone - most) / people_to_come(rule.planned_size, arrivals, len(rivals))
    _project(coefficients, x, sharpness + narrowing, person)

    leader, n_close = find_leader(direction, person.mean, rivals, assigned), ZERO
    for arm in rivals:
        gap, variance = (
            person.mean[arm] - person.mean[leader],
            contrast_variance(person.covariance, arm, leader),
        )
        close[n_close] = arm
        n_close += arm == leader or gap**2 < OUT_OF_REACH**2 * variance
    if n_close == 1:
        allocation.chances[0] = 1.0
    else:
        normal_chances(person, 1.0, direction, close[:n_close], assigned, allocation.work, allocation.chances)
    apply_floors(allocation, close[:n_close])
