"""What arms cost, and how many people each can take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from sojourn.aliases import Floats, Label
from sojourn.bandits.goals import Goal, HazardRatio
from sojourn.errors import InputError, require_between, require_count, require_positive
from sojourn.tables.labels import by_position


@dataclass(frozen=True)
class Resources:
    """The arguments `capacity`, `capacity_period` and `costs`, checked, with arms as codes."""

    capacity: Mapping[int, int] = field(default_factory=dict)
    period: float | None = None
    costs: Mapping[int, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        arms: Sequence[Label],
        goal: Goal | None,
        capacity: Mapping[Label, int] | None = None,
        capacity_period: float | None = None,
        costs: Mapping[Label, float] | None = None,
    ) -> Self:
        """Check the arguments."""
        limits, prices = by_position("capacity", capacity, arms, 40), by_position("costs", costs, arms, 0.02)
        for arm, limit in limits.items():
            require_count(f"The capacity of {arms[arm]!r}", limit)
        if bool(limits) != (capacity_period is not None):
            raise InputError("Give capacity together with capacity_period, such as 7 for a limit each week.")
        if capacity_period is not None:
            require_positive("capacity_period", capacity_period)
        if prices:
            if isinstance(goal, HazardRatio | None):
                raise InputError(
                    "costs are in the goal's unit, so they need a RestrictedMean or a SurvivalAt."
                )
            unit = "a share, such as 0.02 for 2 points" if goal.is_probability else "time"
            for arm, cost in prices.items():
                require_between(
                    f"The cost of {arms[arm]!r}, in the goal's unit ({unit}),", cost, 0, goal.ceiling
                )
        return cls(
            {arm: int(limit) for arm, limit in limits.items()},
            capacity_period and float(capacity_period),
            {arm: float(cost) for arm, cost in prices.items()},
        )

    def __bool__(self) -> bool:
        return bool(self.capacity or self.costs)

    def cost_of_each(self, n_arms: int) -> Floats:
        """Return every arm's cost, which is 0 unless it was given."""
        return np.array([self.costs.get(arm, 0.0) for arm in range(n_arms)])
