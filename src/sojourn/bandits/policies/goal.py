"""Policies that pursue a stated goal, and assume proportional hazards only until the data object."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from sojourn.bandits.allocation import EVIDENCE, THOMPSON, AllocationRule
from sojourn.bandits.estimators.tracker import GOAL, UNPLANNED_SIZE, Estimator
from sojourn.bandits.goals import Goal, goal_from_dict, goal_to_dict, last_age, measure_of, require_goal
from sojourn.bandits.policies.base import Floor, Policy
from sojourn.bandits.policies.survival import DEFAULT_URGENCY
from sojourn.survival.ties import TIME_TOLERANCE

#: People are compared within so many periods of entry, which divide the planned size evenly.
N_PERIODS = 10
#: How much of the worst case's leeway `EvidenceThompson` is allowed for: see `benchmarks/goals/errors.py`.
SHARE_OF_LEEWAY = 0.19


@dataclass(frozen=True)
class GoalThompson(Policy):
    """Thompson sampling on the goal: give each arm with the posterior chance that it is the best by it.

    Parameters
    ----------
    goal : RestrictedMean, SurvivalAt or HazardRatio
    planned_size : int, optional
        How many people are expected in all, which lets it explore less towards the end.
    floor : float or "auto", default "auto"
    control_share
        See `Policy`.
    """

    name = "goal-thompson"

    goal: Goal
    planned_size: int | None = None
    _: KW_ONLY
    floor: Floor = "auto"

    def __post_init__(self) -> None:
        if isinstance(self.goal, Mapping):
            object.__setattr__(self, "goal", goal_from_dict(self.goal))
        require_goal(self.goal)
        super().__post_init__()

    @property
    def estimator(self) -> Estimator:
        """Each arm's goal."""
        max_age = last_age(self.goal) * (1 + TIME_TOLERANCE)
        return Estimator(
            GOAL, N_PERIODS, self.planned_size or UNPLANNED_SIZE, max_age, 0.0, measure_of(self.goal)
        )

    @property
    def rule(self) -> AllocationRule:
        """Thompson sampling, which narrows if there is a plan."""
        return AllocationRule(
            THOMPSON, self.estimator.planned_size, DEFAULT_URGENCY if self.planned_size else 0.0
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the policy's name and settings."""
        return super().to_dict() | {"goal": goal_to_dict(self.goal)}


@dataclass(frozen=True)
class EvidenceThompson(GoalThompson):
    """Thompson sampling on the goal that keeps enough people on each arm for the final analysis.

    Each trailing arm gets its chance of being the best or, if that is more, the share of the people to come
    with which the final analysis would show the leader to be better.

    Parameters
    ----------
    goal : RestrictedMean, SurvivalAt or HazardRatio
    planned_size : int
        How many people are expected in all. It doubles whenever it is reached.
    floor : float or "auto", default "auto"
        "auto" is 0.02 divided by the number of open arms.
    control_share
        See `Policy`.
    """

    name = "evidence-thompson"
    auto_floor_total = 0.02

    planned_size: int = field()

    @property
    def rule(self) -> AllocationRule:
        """Thompson sampling, raised to what a verdict needs."""
        return AllocationRule(EVIDENCE, self.planned_size)

    def leeway(self, n_arms: int) -> float:
        """Return the part of the floor's leeway that this policy was found to use."""
        return SHARE_OF_LEEWAY * super().leeway(n_arms)
