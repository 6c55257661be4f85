"""Policies that use every censored time."""

from dataclasses import dataclass

from sojourn.bandits.allocation import BALANCE, COMMIT, THOMPSON, AllocationRule
from sojourn.bandits.policies.base import CoxPolicy

#: The default's settings, chosen on quasi-random scenarios outside the benchmark suite. Without a plan the
#: periods keep doubling, so between a half and all of them are in use.
PLANNED_PERIODS, UNPLANNED_PERIODS, DEFAULT_URGENCY = 4, 8, 40.0


@dataclass(frozen=True)
class SurvivalThompson(CoxPolicy):
    """Thompson sampling from a Cox model: give each arm with the posterior chance that it is the best.

    Parameters
    ----------
    floor, control_share, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "survival-thompson"
    rule = AllocationRule(THOMPSON)


@dataclass(frozen=True)
class HorizonThompson(CoxPolicy):
    """Survival Thompson sampling that explores less as fewer people remain to benefit.

    Parameters
    ----------
    planned_size : int
        How many people are expected in all. It doubles whenever it is reached.
    urgency : float, default 50
        The posterior's variance is divided by 1 + urgency × (people on an average trailing arm) / (people
        still to come).
    floor, control_share, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "horizon-thompson"

    planned_size: int
    urgency: float = 50.0

    @property
    def rule(self) -> AllocationRule:
        """Thompson sampling that narrows."""
        return AllocationRule(THOMPSON, self.planned_size, float(self.urgency))


@dataclass(frozen=True)
class BalanceRule(CoxPolicy):
    """Give the leading arm, unless another has had too few people for how little it trails.

    Without a floor the next assignment is predictable, so do not use it where that could sway who enrols.

    Parameters
    ----------
    planned_size : int
        How many people are expected in all. It doubles whenever it is reached.
    floor, control_share, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "balance"

    planned_size: int

    @property
    def rule(self) -> AllocationRule:
        """The leader, or an arm that is owed people."""
        return AllocationRule(BALANCE, self.planned_size)


@dataclass(frozen=True)
class SurvivalExploreThenCommit(CoxPolicy):
    """Split two arms evenly until the log hazard ratio is precise enough, then give the leader for good.

    Parameters
    ----------
    precision : float
        The target, as one over the estimate's variance. `Design` finds it from a planning effect.
    floor, max_age, periods
        See `Policy` and `CoxPolicy`.
    """

    name = "survival-etc"

    precision: float

    @property
    def rule(self) -> AllocationRule:
        """An even split, and then the leader."""
        return AllocationRule(COMMIT, precision=float(self.precision))
