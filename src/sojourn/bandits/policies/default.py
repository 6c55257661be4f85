"""The policy that an experiment runs unless told otherwise."""

from dataclasses import replace
from math import inf
from typing import Any

from sojourn.bandits.goals import Goal, last_age, require_goal
from sojourn.bandits.policies.base import Floor, Policy
from sojourn.bandits.policies.goal import EvidenceThompson, GoalThompson
from sojourn.bandits.policies.personalised import PersonalisedThompson
from sojourn.bandits.policies.survival import (
    DEFAULT_URGENCY,
    PLANNED_PERIODS,
    UNPLANNED_PERIODS,
    HorizonThompson,
    SurvivalThompson,
)
from sojourn.errors import InputError


def default_policy(
    planned_size: int | None = None,
    *,
    goal: Goal | None = None,
    verdict: bool = True,
    floor: Floor = "auto",
    control_share: float | None = None,
    max_age: float | None = None,
) -> Policy:
    """Return the policy that an experiment runs unless told otherwise.

    With a goal and a planned size it is `EvidenceThompson`, and with a goal alone `GoalThompson`. Without a
    goal it is `HorizonThompson`, or `SurvivalThompson` if no size is planned, until an experiment or a
    simulation gives it one. All compare people within periods of entry, so that drift is not taken for an
    effect.

    Parameters
    ----------
    planned_size : int, optional
        How many people are expected in all.
    goal : RestrictedMean, SurvivalAt or HazardRatio, optional
    verdict : bool, default True
        False asks for the least regret alone, which seldom leaves enough evidence for a verdict.
    floor : float or "auto", default "auto"
        The least probability of any arm. "auto" is 0.1, or for `EvidenceThompson` 0.02, over the arms.
    control_share : float, optional
        A fixed probability for the first arm.
    max_age : float, optional
        Without a goal, ignore what happens later than this after entry.

    Returns
    -------
    Policy
    """
    options: dict[str, Any] = {"floor": floor, "control_share": control_share}
    if goal is None and not verdict:
        raise InputError("verdict=False needs the goal on which to minimise regret. Give goal= as well.")
    if goal is None:
        if planned_size is None:
            return SurvivalThompson(periods=UNPLANNED_PERIODS, max_age=max_age, **options)
        return HorizonThompson(
            planned_size, DEFAULT_URGENCY, periods=PLANNED_PERIODS, max_age=max_age, **options
        )
    if max_age is not None:
        raise InputError("A goal says for itself which ages count. Leave out max_age.")
    if verdict and planned_size is not None:
        return EvidenceThompson(goal, planned_size, **options)
    return GoalThompson(goal, planned_size, **options)


def pursuing(policy: Policy, goal: Goal | None) -> Policy:
    """Give a goal to a default policy that has none. Any other stays as it is, unless its goal differs.

    A personalised policy that has no `max_age` ignores what happens after the goal's time.
    """
    if goal is None or policy.own_goal == goal:
        return policy
    require_goal(goal)
    if policy.own_goal is not None:
        raise InputError(f"The policy's goal is the {policy.own_goal}, not the {goal}. Give one goal.")
    if isinstance(policy, PersonalisedThompson) and policy.max_age is None and last_age(goal) < inf:
        return replace(policy, max_age=last_age(goal))
    planned_size = policy.own_size
    options: dict[str, Any] = {"floor": policy.floor, "control_share": policy.control_share}
    if policy == default_policy(planned_size, max_age=policy.max_age, **options):
        return default_policy(planned_size, goal=goal, **options)
    return policy
