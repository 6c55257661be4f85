"""From the posterior to one person's probabilities. Simulations and live experiments share it."""

from typing import NamedTuple, Self

import numpy as np

from sojourn.aliases import Better, Bools, Floats, Ints
from sojourn.bandits.allocation import Allocation, decide
from sojourn.bandits.estimators.arrays import ZERO, Posterior, lean_kernel, summing_kernel
from sojourn.bandits.personalised.posterior import Belief
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.bandits.rule import Rule, current_size

#: An arm that trails by more standard deviations than this is left out of the integral, and keeps its floor.
OUT_OF_REACH = 4.5


class Chooser(NamedTuple):
    """The settings and the working memory for deciding among one set of open arms.

    Attributes
    ----------
    rule : Rule
    bare : Rule
        The same without floors or narrowing, which are applied here.
    sharpness : float
    allocation : Allocation
        Its `probabilities` are those of the latest decision.
    person : Posterior
        Of the latest person's log hazard ratios against the first arm.
    close : ndarray of shape (n_arms,)
        Room for the rivals that are within reach.
    """

    rule: Rule
    bare: Rule
    sharpness: float
    allocation: Allocation
    person: Posterior
    close: Ints

    @classmethod
    def start(cls, policy: PersonalisedThompson, active: Bools, better: Better, assigned: Ints) -> Self:
        """Prepare to decide among the active arms."""
        rule, person = policy.to_rule(active, better), Posterior.empty(len(active))
        person.covariance.fill(0.0)
        bare = rule._replace(floor=0.0, control_share=0.0, urgency=0.0)
        allocation = Allocation.start(rule, active, assigned)
        return cls(rule, bare, float(policy.sharpness), allocation, person, np.zeros(len(active), np.int64))


@summing_kernel
def _project(belief: Belief, x: Floats, divisor: float, person: Posterior) -> None:
    n_others, n_terms = belief.mean.shape
    for arm in range(n_others):
        total = 0.0
        for term in range(n_terms):
            total += belief.mean[arm, term] * x[term]
        person.mean[arm + 1] = total
        for other in range(arm + 1):
            total = 0.0
            for term in range(n_terms):
                row, inner = belief.covariance[arm, term, other], 0.0
                for second in range(n_terms):
                    inner += row[second] * x[second]
                total += inner * x[term]
            person.covariance[arm + 1, other + 1] = person.covariance[other + 1, arm + 1] = total / divisor


@lean_kernel
def decide_for(chooser: Chooser, belief: Belief, x: Floats, arrivals: int) -> None:
    """Set the probabilities for the person with these terms, who follows `arrivals` others."""
    rule, allocation, close = chooser.rule, chooser.allocation, chooser.close
    rivals, mean, covariance = allocation.rivals, chooser.person.mean, chooser.person.covariance
    everyone = most = 0
    for arm in rivals:
        everyone, most = everyone + allocation.assigned[arm], max(most, allocation.assigned[arm])
    to_come = (current_size(rule.planned_size, arrivals) - arrivals) * max(1, len(rivals) - 1)
    _project(belief, x, chooser.sharpness + rule.urgency * (everyone - most) / to_come, chooser.person)

    leader, n_close = rivals[0], ZERO
    for arm in rivals:
        leader = arm if rule.direction * (mean[arm] - mean[leader]) > 0 else leader
    for arm in rivals:
        variance = covariance[arm, arm] + covariance[leader, leader] - 2 * covariance[arm, leader]
        close[n_close] = arm
        n_close += arm == leader or (mean[arm] - mean[leader]) ** 2 < OUT_OF_REACH**2 * variance
    probabilities = allocation.probabilities
    among_close = Allocation(
        close[:n_close],
        allocation.assigned,
        probabilities,
        allocation.chances[:n_close],
        allocation.width,
        allocation.work,
    )
    decide(chooser.bare, chooser.person, among_close, arrivals, True)
    free = max(0.0, 1 - rule.control_share - len(rivals) * rule.floor)
    for arm in rivals:
        probabilities[arm] = rule.floor + free * probabilities[arm]
    probabilities[0] += rule.control_share
